//! The DaemonSet controller, which stands for every other owner. The pod gate is not asked about its deletions.

use super::Pass;
use crate::api::Writer;
use crate::world::Sim;

impl Sim {
    /// Keeps one pod for each node, and replaces outdated ones one at a time.
    pub(super) async fn sync_daemon_set(&self, zone: usize) -> Pass {
        let missing = {
            let mut world = self.lock();
            let (set, pods) = (world.workload(zone), world.pods(zone).cloned().collect::<Vec<_>>());
            let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
            let is_whole = pods.len() == set.replicas() && pods.iter().all(|pod| pod.is_ready());
            let outdated = active.iter().find(|pod| pod.template() != set.template() && (is_whole || !pod.is_ready()));
            for pod in active.iter().skip(set.replicas()).chain(outdated) {
                world.delete_pod(&pod.name, &Writer::Ungated);
            }
            (pods.len() < set.replicas()).then(|| world.new_pod_of(&set))
        };
        match missing {
            Some(pod) => {
                if self.create_pod(pod).await {
                    Pass::Done
                } else {
                    Pass::Failed
                }
            }
            None => Pass::Done,
        }
    }
}
