//! `kubectl rollout undo` gives a Deployment the annotations that an old ReplicaSet copied from it, long ago.
//! That would bring back an old size and an old delay, so the policy keys are kept as they were.

use std::collections::BTreeMap;

use drainwell_protocol::keys;

use crate::{OptIn, WorkloadConfig};

type Annotations = BTreeMap<String, String>;

/// The policy keys that a write changes, each with its value from before; `None` where it had none.
pub fn changed_policy<'a>(before: &'a Annotations, after: &Annotations) -> Vec<(&'static str, Option<&'a str>)> {
    let changed = keys::POLICY.iter().filter(|key| before.get(**key) != after.get(**key));
    changed.map(|key| (*key, before.get(*key).map(String::as_str))).collect()
}

/// The warning for an undo whose [`changed_policy`] was put back.
pub fn undo_warning(kept: &[(&str, Option<&str>)]) -> String {
    let names: Vec<_> = kept.iter().map(|(key, _)| *key).collect();
    format!("the rollback leaves {} unchanged; set that separately if you want the old values", names.join(", "))
}

/// The warning for a write that ends Drainwell's care of a workload, as an undo to a revision from before it does.
pub fn opting_out(before: &WorkloadConfig, after: &WorkloadConfig) -> Option<String> {
    let pods = match (before.opt_in, after.opt_in) {
        (OptIn::Yes, OptIn::Withdrawn) => "those with a sidecar are drained as they are replaced",
        _ if before.managed && !after.managed => "none is drained",
        _ => return None,
    };
    Some(format!("Drainwell no longer manages this workload, and of its present pods {pods}"))
}
