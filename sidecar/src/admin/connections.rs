//! Limits the connections to the API, so that no crowd can keep the kubelet or the coordinator out.

use std::cell::Cell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::rc::Rc;

use tokio::task::JoinHandle;

const MAX_CONNECTIONS: usize = 128;
/// Of those, how many may be `preStop` hooks that wait for a drain. The rest are left for calls.
const MAX_WAITING: usize = 64;

/// What is known of whoever is at the other end.
pub struct Caller {
    pub peer: IpAddr,
    /// The address at which it reached this pod.
    pub local: IpAddr,
    /// It waits for the drain on deletion. If the kubelet's connection were closed, a container would be stopped.
    pub is_waiting: Cell<bool>,
}

/// Oldest first.
#[derive(Default)]
pub struct Connections(Vec<(Rc<Caller>, JoinHandle<()>)>);

impl Connections {
    pub fn add(&mut self, caller: Rc<Caller>, task: JoinHandle<()>) {
        self.0.retain(|(_, task)| !task.is_finished());
        if self.0.len() >= MAX_CONNECTIONS {
            self.0.remove(self.least_needed()).1.abort();
        }
        self.0.push((caller, task));
    }

    /// The oldest that does not wait. If too many wait, it is the newest of those from the address that has the most.
    fn least_needed(&self) -> usize {
        let waiting = || self.0.iter().enumerate().filter(|(_, (caller, _))| caller.is_waiting.get());
        if waiting().count() <= MAX_WAITING {
            return self.0.iter().position(|(caller, _)| !caller.is_waiting.get()).expect("the rest do not wait");
        }
        let mut counts = HashMap::<IpAddr, usize>::new();
        for (_, (caller, _)) in waiting() {
            *counts.entry(caller.peer).or_default() += 1;
        }
        waiting().max_by_key(|(_, (caller, _))| counts[&caller.peer]).expect("some wait").0
    }
}
