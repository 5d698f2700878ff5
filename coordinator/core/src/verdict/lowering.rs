//! A write to `spec.replicas`: may it remove pods under `direct-scale`, and will it stand?

use drainwell_protocol::keys;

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

/// The pods that the write could remove: all of them, where the controller may take any.
/// `start` is the first ordinal after the write.
fn removed_by(workload: &Workload, replicas: u32, start: u32) -> Vec<&Pod> {
    match workload.controller().condemned_by(replicas, start) {
        Some(pods) => pods,
        None if replicas < workload.replicas => workload.active().collect(),
        None => Vec::new(),
    }
}

/// `workload` has its size from before the write.
pub fn lowering(workload: &Workload, replicas: u32, start: u32) -> Lowering {
    let policy = &workload.config.policy;
    let mut undrained = count(removed_by(workload, replicas, start).iter().filter(|pod| !is_free(pod)));
    if workload.controller().condemned_by(replicas, start).is_none() {
        // The drained pods are the ones that go, so this many of the others stay.
        undrained = undrained.saturating_sub(replicas);
    }
    let name = workload.title();
    if undrained == 0 || !workload.config.managed {
        Lowering::Allow
    } else if policy.direct_scale == Some(DirectScale::Refuse) {
        Lowering::Refuse(format!(
            "{name} has {}: refuse, and this write would remove {undrained} pods that are not drained; \
             set {} to the size that you want instead",
            keys::DIRECT_SCALE,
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
    let name = workload.title();
    Some(format!("{name} has {declared}, and Drainwell will bring spec.replicas back to that; {source} instead"))
}
