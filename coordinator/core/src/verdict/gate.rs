//! The pod gate: may a workload's controller delete this pod?

use super::{invalid, is_free};
use crate::wait::HOW_TO_FORCE;
use crate::{Cause, Endpoint, Pod, Release, Workload};

/// What the pod belongs to.
#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    Workload(&'a Workload),
    /// Any other owner. Its deletions are not held, so the pod has only the drain on deletion.
    Other,
    /// A ReplicaSet whose Deployment or Rollout has left it behind, or cannot be read, and may be back.
    Unsupported,
    /// Not in the cache; after a live read, deleted or being deleted.
    Absent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Deletion {
    Pass,
    Refuse(String),
    /// The cache would let an unreleased pod go. Read the owner from the API server and ask again.
    ReadLive,
}

/// `live` says that the owner was read from the API server just now.
/// `pod` is the request's `oldObject`, which the API server holds still until the delete is done.
pub fn gate(pod: &Pod, owner: Owner, live: bool) -> Deletion {
    let name = &pod.object_version.name;
    let pass_if_live = if live { Deletion::Pass } else { Deletion::ReadLive };
    match (pod.release().filter(|_| pod.is_active()), owner) {
        (Some(Release::ZoneRoom), _) => {}
        // Two leaders may each have released a pod for the same surplus, or the update may have been taken back.
        (Some(Release::Exempt), Owner::Workload(workload)) if workload.controller().has_no_surplus_beside(pod) => {
            return Deletion::Refuse(format!("pod {name} is kept: its ReplicaSet no longer has a pod too many"));
        }
        (Some(Release::Exempt), Owner::Absent) => return pass_if_live,
        // Without a sidecar, only the workload's keys say whether a restart has undone the drain.
        (Some(Release::Drained), _) if pod.endpoint == Endpoint::Missing => return pass_if_live,
        _ if is_free(pod) => return Deletion::Pass,
        _ => {}
    }
    let workload = match owner {
        Owner::Absent | Owner::Other => return pass_if_live,
        Owner::Unsupported if pod.annotations.force.is_some() => return Deletion::Pass,
        Owner::Unsupported => {
            return Deletion::Refuse(format!(
                "pod {name} is kept: its ReplicaSet has no Deployment or Rollout that Drainwell can read; \
                 to remove it undrained, {HOW_TO_FORCE}"
            ));
        }
        Owner::Workload(workload) => workload,
    };
    if !workload.config.managed || workload.leaves_alone(pod) {
        return pass_if_live;
    }
    if let Some(problem) = workload.all_problems().first() {
        return Deletion::Refuse(format!("pod {name} is kept because {}", invalid(workload, problem)));
    }
    // A DELETE from an earlier, lower size can arrive after the size was raised, and looks just like an update's.
    let is_update = workload.observed && workload.controller().updates_in_place(pod);
    let loses_its_drain = pod.is_draining_to_leave() && pod.claims.is_empty();
    if is_update && !workload.config.policy.drains(Cause::Update) && !loses_its_drain {
        return pass_if_live;
    }
    Deletion::Refuse(format!("pod {name} is kept until Drainwell has drained it; see kubectl get drains"))
}
