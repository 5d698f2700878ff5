//! Stands in for Argo Rollouts' controller in one namespace.
//!
//! It resizes real ReplicaSets by whole-object updates, as Argo does, and moves a Rollout on only when the counts that
//! Argo waits for are met, so whatever would stall Argo stalls a test. It knows `setWeight` and untimed `pause` steps,
//! abort and retry, blue-green with post-promotion analysis, and `workloadRef`. It has no traffic router, progress
//! deadline or restart, and rounds canary weights up.

mod blue_green;
mod canary;
mod changes;
mod pass;
mod sets;
mod write;

use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use drainwell_tests::harness::{Api, Value, items};

use self::changes::Changes;
use self::write::Stop;

/// How late a deadline may be noticed, or a change to anything but a Rollout or a ReplicaSet.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The label by which Argo's Services and ReplicaSets tell one revision's pods from another's.
pub const HASH: &str = "rollouts-pod-template-hash";

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    /// As 1.9.1.
    Current,
    /// After a blue-green switch it no longer resizes the stable ReplicaSet, yet waits for that.
    Before172,
}

/// Runs until it is dropped.
pub struct Driver {
    faults: Arc<Mutex<Vec<String>>>,
    running: Option<(Changes, JoinHandle<()>)>,
}

impl Driver {
    pub fn start(api: &Api, version: Version) -> Self {
        let (api, faults) = (api.clone(), Arc::<Mutex<Vec<String>>>::default());
        let (changes, wakes) = Changes::watch(&api);
        let found = Arc::clone(&faults);
        let thread = std::thread::spawn(move || {
            while wakes.recv_timeout(LONGEST_PAUSE) != Err(RecvTimeoutError::Disconnected) {
                for rollout in items(&api.call("GET", "Rollout", "", &Value::Null).json()["items"]) {
                    let Err(Stop::Fault(fault)) = pass::run(&api, version, rollout) else {
                        continue;
                    };
                    let mut found = found.lock().expect("not poisoned");
                    if !found.contains(&fault) {
                        println!("the driver: {fault}");
                        found.push(fault);
                    }
                }
            }
        });
        Self { faults, running: Some((changes, thread)) }
    }

    /// Its writes that were refused, or stored otherwise than they were sent.
    pub fn faults(&self) -> Vec<String> {
        assert!(self.running.as_ref().is_some_and(|(_, thread)| !thread.is_finished()), "the driver has panicked");
        self.faults.lock().expect("not poisoned").clone()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some((changes, thread)) = self.running.take() {
            drop(changes);
            let _ = thread.join();
        }
    }
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}
