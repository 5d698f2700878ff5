//! What removes pods besides a resize: deletions, which cannot be refused, and evicters.

use std::collections::BTreeMap;

use drainwell_protocol::{ADMIN_PORT, PREPARE_PATH};
use drainwell_tests::harness::{App, Pod, Test, Workload, wait};
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Remover {
    DeletePod,
    /// And creates it again.
    DeleteWorkload,
    /// Asks once, and comes back only when the run is over.
    EvictAndGiveUp,
    /// Asks for a DaemonSet's pod until it has gone.
    EvictOtherOwnersPod,
}

const MENU: [Remover; 8] = [
    Remover::DeletePod,
    Remover::DeletePod,
    Remover::DeletePod,
    Remover::DeleteWorkload,
    Remover::EvictAndGiveUp,
    Remover::EvictAndGiveUp,
    Remover::EvictOtherOwnersPod,
    Remover::EvictOtherOwnersPod,
];

pub struct Removers<'a> {
    t: &'a Test,
    workloads: Vec<(&'a Workload, &'a App)>,
    daemon_set: &'a App,
    /// The DaemonSet's pod that is being asked for.
    awaited: Option<Pod>,
    done: BTreeMap<Remover, u32>,
}

impl<'a> Removers<'a> {
    pub fn new(t: &'a Test, workloads: &'a [Workload], apps: &'a [App], daemon_set: &'a App) -> Self {
        Self { t, workloads: workloads.iter().zip(apps).collect(), daemon_set, awaited: None, done: BTreeMap::new() }
    }

    /// Retries the eviction that is waited for, and one time in three lets a remover strike.
    pub fn act(&mut self, rng: &mut Rng) {
        self.awaited.take_if(|pod| !self.daemon_set.pods().contains(pod) || can_drain(pod) && pod.evict().is_ok());
        let remover = MENU[rng.usize(..MENU.len())];
        if rng.u8(..3) == 0 && self.strike(remover, rng) {
            *self.done.entry(remover).or_default() += 1;
            println!("             {remover:?}");
        }
    }

    /// Says whether it found something to remove.
    fn strike(&mut self, remover: Remover, rng: &mut Rng) -> bool {
        let (workload, app) = self.workloads[rng.usize(..self.workloads.len())];
        let mut one_of = |pods: Vec<Pod>| rng.choice(pods).filter(can_drain);
        match remover {
            Remover::DeletePod => {
                let pod = one_of([app.pods(), self.daemon_set.pods()].concat());
                pod.map(|pod| self.t.delete("Pod", pod.name())).is_some()
            }
            Remover::DeleteWorkload => {
                let pods = app.pods();
                if !pods.iter().all(can_drain) {
                    return false;
                }
                self.t.delete(&app.kind, &app.name);
                wait("the garbage collector", || app.pods().iter().all(|pod| !pods.contains(pod)));
                self.t.create(workload);
                true
            }
            Remover::EvictAndGiveUp => one_of(app.pods()).map(|pod| pod.evict()).is_some(),
            Remover::EvictOtherOwnersPod if self.awaited.is_some() => false,
            Remover::EvictOtherOwnersPod => {
                self.awaited = one_of(self.daemon_set.pods());
                self.awaited.is_some()
            }
        }
    }

    /// The evicters come back, and each must get its pod.
    pub fn finish(&self) {
        wait("every pod that an evicter asked for to go", || {
            let mut pods = self.t.pods("app");
            pods.retain(|pod| !pod.is_terminating() && pod.annotation("eviction-requested").is_some());
            for pod in pods.iter().filter(|pod| can_drain(pod)) {
                pod.evict();
            }
            if pods.is_empty() { Ok(()) } else { Err(pods) }
        });
    }

    pub fn summary(&self) -> String {
        format!("{} removals: {:?}", self.done.values().sum::<u32>(), self.done)
    }
}

/// Nothing drains a pod that is deleted while its sidecar is dead. The kubelet must know of the running sidecar too.
fn can_drain(pod: &Pod) -> bool {
    pod.is_ready() && pod.http("GET", ADMIN_PORT, PREPARE_PATH, "").status == 401
}
