//! Which pods a restart replaces, in what order, and when the workload has made up for one.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use drainwell_protocol::keys;

use crate::cluster::{Cluster, Error, Resource};
use crate::drains::Drain;
use crate::pod::{Controller, Pod};

/// The workload's own pods, terminating ones included. Selectors can overlap, so the owners decide.
pub async fn of(cluster: &Cluster, drain: &Drain) -> Result<Vec<Pod>, Error> {
    let (namespace, selector) = (Some(cluster.namespace.as_str()), selector(drain));
    let pods: Vec<_> = cluster.list(Resource::PODS, namespace, &selector).await?.into_iter().map(Pod).collect();
    let is_ours = |owner: &Controller| owner.drain_name() == drain.name;
    let mut sets = BTreeSet::new();
    if drain.name.starts_with("deployment-") || drain.name.starts_with("rollout-") {
        let all = cluster.list(Resource::REPLICA_SETS, namespace, &selector).await?;
        let own = all.iter().filter(|set| Controller::of(set).as_ref().is_some_and(is_ours));
        sets.extend(own.filter_map(|set| set["metadata"]["name"].as_str().map(str::to_owned)));
    }
    let belongs = |pod: &Pod| match pod.controller() {
        Some(owner) => is_ours(&owner) || owner.kind == "replicaset" && sets.contains(&owner.name),
        None => drain.name.strip_prefix("pod-") == Some(pod.name()),
    };
    Ok(pods.into_iter().filter(belongs).collect())
}

/// The status selects only the open pods. It has no selector for the pods of other owners.
fn selector(drain: &Drain) -> String {
    if drain.status.selector.is_empty() {
        return keys::ENABLED.to_owned();
    }
    let open = format!("{}=open", keys::INGEST);
    drain.status.selector.split(',').filter(|term| *term != open).collect::<Vec<_>>().join(",")
}

/// Pods that are down go first, since that costs nothing and may mend them. They go from the lowest ordinal, as an
/// ordered StatefulSet starts them. The others go from the highest, as in a rolling update.
pub fn in_turn(pods: &[Pod], only: Option<&String>) -> Vec<Pod> {
    let chosen = pods.iter().filter(|pod| pod.is_active() && only.is_none_or(|name| name == pod.name()));
    let (mut ready, mut down): (Vec<_>, Vec<_>) = chosen.cloned().partition(Pod::is_ready);
    let ordinal = |pod: &Pod| (pod.name().len(), pod.name().to_owned());
    down.sort_by_key(ordinal);
    ready.sort_by_key(|pod| Reverse(ordinal(pod)));
    [down, ready].concat()
}

pub fn can_be_restarted(pod: &Pod) -> anyhow::Result<()> {
    let name = pod.name();
    match pod.controller() {
        None => bail!("the pod {name} has no controller, so nothing would replace it"),
        Some(owner) if owner.kind == "job" => {
            bail!("the pod {name} belongs to a Job, which would count its eviction as a failure")
        }
        Some(_) => {}
    }
    ensure!(
        pod.label(keys::INGEST).is_some(),
        "the pod {name} is older than its workload's opt-in, and cannot be drained; delete it yourself, then try again"
    );
    Ok(())
}

/// What the workload had when the restart began.
pub struct Goal {
    /// The UIDs of the active pods.
    originals: BTreeSet<String>,
}

impl Goal {
    pub fn new(pods: &[Pod]) -> Self {
        Self { originals: pods.iter().filter(|pod| pod.is_active()).map(|pod| pod.uid().to_owned()).collect() }
    }

    /// Why the next pod must wait; `None` once `old` has been made up for.
    pub fn awaits(&self, old: &Pod, pods: &[Pod], drain: &Drain) -> Option<String> {
        if pods.iter().any(|pod| pod.uid() == old.uid()) {
            return Some(format!("{} is terminating", old.name()));
        }
        // The size may be lowered meanwhile. Of another owner, `wanted` is only how many pods there are.
        let wanted = usize::try_from(drain.status.wanted).ok().filter(|_| !drain.status.selector.is_empty());
        let expected = self.originals.len().min(wanted.unwrap_or(usize::MAX));
        let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
        if let Some(starting) = active.iter().find(|pod| !self.originals.contains(pod.uid()) && !pod.is_ready()) {
            return Some(format!("the new pod {} is not Ready", starting.name()));
        }
        (active.len() < expected).then(|| format!("no pod has been made in the place of {}", old.name()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, uid: &str, ready: bool) -> Pod {
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
        Pod(json!({"metadata": {"name": name, "uid": uid}, "status": {"conditions": [condition]}}))
    }

    fn drain(selector: &str, wanted: u32) -> Drain {
        Drain::read(&json!({"status": {"selector": selector, "wanted": wanted}})).unwrap()
    }

    #[test]
    fn pods_that_are_down_go_first_and_the_others_from_the_highest_ordinal() {
        let pods =
            [("a-10", true), ("a-11", false), ("a-2", false), ("a-9", true)].map(|(name, up)| pod(name, name, up));
        let order: Vec<_> = in_turn(&pods, None).iter().map(|pod| pod.name().to_owned()).collect();
        assert_eq!(order, ["a-2", "a-11", "a-10", "a-9"]);
    }

    #[test]
    fn the_next_pod_waits_until_a_new_one_is_ready() {
        let (stays, old) = (pod("a-0", "0", true), pod("a-1", "1", true));
        let goal = Goal::new(&[stays.clone(), old.clone()]);
        let awaits = |second: Option<Pod>, drain: Drain| {
            goal.awaits(&old, &[Some(stays.clone()), second].into_iter().flatten().collect::<Vec<_>>(), &drain)
        };
        assert_eq!(awaits(Some(old.clone()), drain("app=a", 2)).unwrap(), "a-1 is terminating");
        assert_eq!(awaits(None, drain("app=a", 2)).unwrap(), "no pod has been made in the place of a-1");
        assert_eq!(awaits(Some(pod("a-1", "2", false)), drain("app=a", 2)).unwrap(), "the new pod a-1 is not Ready");
        assert_eq!(awaits(Some(pod("a-1", "2", true)), drain("app=a", 2)), None);
        assert_eq!(awaits(None, drain("app=a", 1)), None, "it was scaled down");
        assert!(awaits(None, drain("", 1)).is_some(), "another owner's size is only its count of pods");
    }

    #[test]
    fn closed_pods_are_selected_too() {
        assert_eq!(selector(&drain("app in (a,b),drainwell.dev/ingest=open,tier=x", 1)), "app in (a,b),tier=x");
    }
}
