//! A write to `spec.replicas`: may it remove pods under `direct-scale`, and will it stand?

use std::time::Duration;

use drainwell_protocol::status::State;
use drainwell_protocol::{duration, keys};

use super::is_free;
use crate::config::DirectScale;
use crate::size::{DesiredSize, count};
use crate::{Pod, Size, Workload};

#[derive(Clone, Debug, PartialEq)]
pub enum Lowering {
    Allow,
    Warn(String),
    Refuse(String),
}

/// The pods that the write could remove. A ReplicaSet may take any, so there it is all of them.
/// `start` is the first ordinal after the write.
pub fn removed_by(workload: &Workload, replicas: u32, start: u32) -> Vec<&Pod> {
    let Some(shape) = workload.ordinals() else {
        return workload.active().filter(|_| replicas < workload.replicas).collect();
    };
    let stays =
        |pod: &Pod| pod.ordinal.is_some_and(|ordinal| (start..start.saturating_add(replicas)).contains(&ordinal));
    workload.active().filter(|pod| shape.keeps(workload.replicas, pod) && !stays(pod)).collect()
}

/// `workload` has its size from before the write, and its pods have their sidecars' present word as their contact.
pub fn lowering(workload: &Workload, replicas: u32, start: u32) -> Lowering {
    let policy = &workload.config.policy;
    let pods = removed_by(workload, replicas, start);
    let undrained = count(pods.iter().filter(|pod| !has_waited(pod, policy.delay)));
    let undrained = if workload.ordinals().is_some() { undrained } else { undrained.saturating_sub(replicas) };
    let name = format!("{} {}", workload.kind().as_str(), workload.seen.name);
    if undrained == 0 || !workload.config.managed {
        Lowering::Allow
    } else if policy.direct_scale == Some(DirectScale::Refuse) {
        Lowering::Refuse(format!(
            "{name} has {}: refuse, and this write would remove {undrained} pods whose {} delay has not passed; \
             set {} to the size that you want instead",
            keys::DIRECT_SCALE,
            duration::format(policy.delay),
            keys::REPLICAS
        ))
    } else if policy.size != Size::Hold && replicas < workload.replicas {
        Lowering::Warn(format!("{name} has a declared size, so Drainwell will keep its pods and restore spec.replicas"))
    } else {
        Lowering::Allow
    }
}

/// The warning for a write that raises `spec.replicas` to a size that Drainwell will not leave there.
/// `workload` has its keys from after the write.
pub fn raising(workload: &Workload, before: u32, after: u32) -> Option<String> {
    if after <= before || !workload.config.managed {
        return None;
    }
    let declared = match DesiredSize::of(workload, &[]) {
        DesiredSize::Hold => return None,
        DesiredSize::Declared(size) if size == after => return None,
        DesiredSize::Declared(size) => format!("the declared size {size}"),
        DesiredSize::Unknown => "a declared size".to_owned(),
    };
    let source = match &workload.config.policy.size {
        Size::OwnDrain => format!("scale the Drain {}", workload.drain_name()),
        Size::From(source) => format!("scale {}/{}", source.kind, source.name),
        Size::Leader { name, .. } => format!("scale {name}"),
        Size::Hold | Size::Fixed(_) | Size::Unreadable => format!("set {}", keys::REPLICAS),
    };
    let name = format!("{} {}", workload.kind().as_str(), workload.name());
    Some(format!("{name} has {declared}, and Drainwell will bring spec.replicas back to that; {source} instead"))
}

fn has_waited(pod: &Pod, delay: Duration) -> bool {
    is_free(pod)
        || pod.status().is_some_and(|status| {
            matches!(status.state, State::Draining | State::Sealing | State::Sealed)
                && Duration::from_millis(status.elapsed_ms) >= delay
        })
}
