//! Those who drain nodes. Each asks for its pods at once, and they differ in how long they go on asking.

use std::sync::Arc;

use drainwell_protocol::keys;
use serde_json::{Value, json};

use crate::Count;
use crate::api::{Kind, Object, Writer};
use crate::world::{Sim, World, sleep};

/// How often `kubectl drain` asks again.
const RETRY_MS: u64 = 5000;
/// How often a restart looks at its pod, and how often it renews its note.
const LOOK_MS: u64 = 1000;
const RENEW_MS: u64 = 20_000;
/// How long an evicter that gives up stays away. By then its request has lapsed.
pub const AWAY_MS: u64 = 140_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Evicter {
    /// `kubectl drain`.
    Persistent,
    /// Somebody who presses Ctrl-C after this many tries.
    GivesUp(usize),
    /// The descheduler and the cluster autoscaler, which make this many tries on each visit.
    ComesBack(usize),
    /// Karpenter, which sends a plain DELETE after this many tries.
    HasDeadline(usize),
    /// `kubectl drainwell restart`, which notes the request itself and evicts the pod once it is released.
    Restart,
}

impl World {
    pub fn drain_node(&mut self) {
        let mut pods: Vec<_> =
            self.store.objects.all(Kind::Pod).iter().filter(|pod| pod.is_active()).cloned().collect();
        self.rng.shuffle(&mut pods);
        pods.truncate(self.rng.usize(1..=3));
        let tries = self.rng.usize(1..=2);
        let evicter = match self.rng.u8(..10) {
            0 => Evicter::GivesUp(tries),
            1 => Evicter::ComesBack(tries),
            2 => Evicter::HasDeadline(tries),
            _ => Evicter::Persistent,
        };
        for pod in pods {
            self.truth.evictions.push((pod.id, evicter));
            tokio::spawn(self.sim().run_evicter(pod, evicter));
        }
    }

    pub fn restart(&mut self, pod: &Object) {
        self.truth.evictions.push((pod.id, Evicter::Restart));
        tokio::spawn(self.sim().run_restart(pod.id));
    }

    fn note_request(&mut self, pod: &Object, at: &Value, details: &Value) {
        let note =
            json!({"metadata": {"annotations": {keys::EVICTION_REQUESTED: at, keys::EVICTION_DETAILS: details}}});
        self.edit(Kind::Pod, &pod.name, &Writer::Person, |json| json_patch::merge(json, &note));
    }

    fn end_evicter(&mut self, id: usize, evicter: Evicter) {
        let evictions = &mut self.truth.evictions;
        evictions.remove(evictions.iter().position(|it| *it == (id, evicter)).expect("it was noted at the start"));
    }
}

impl Sim {
    /// It withdraws its request if the Drain is cancelled or Invalid.
    async fn run_restart(self, id: usize) {
        let mut renew_at = 0;
        loop {
            let pod = {
                let mut world = self.lock();
                let Some(pod) = world.pod(id).filter(|pod| pod.is_active()) else { break };
                let is_halted =
                    |drain: Arc<Object>| drain.spec("cancelled") == true || drain.status("phase") == "Invalid";
                if world.drain(pod.zone()).is_some_and(is_halted) {
                    if pod.is_to_restart() {
                        world.note_request(&pod, &Value::Null, &Value::Null);
                    }
                    break;
                }
                if world.now() >= renew_at || !pod.is_to_restart() {
                    renew_at = world.now() + RENEW_MS;
                    let at = json!(world.timestamp());
                    world.note_request(&pod, &at, &json!("retrying,restart"));
                }
                pod
            };
            if pod.cause() == Some("eviction") && pod.release().is_some_and(|release| release != "exempt") {
                self.evict(&pod).await;
            }
            sleep(LOOK_MS).await;
        }
        self.lock().end_evicter(id, Evicter::Restart);
    }

    async fn run_evicter(self, pod: Arc<Object>, evicter: Evicter) {
        let is_gone = || self.lock().pod(pod.id).is_none_or(|pod| pod.is_terminating());
        let mut asked = 0;
        while !is_gone() {
            self.evict(&pod).await;
            asked += 1;
            match evicter {
                _ if is_gone() => {}
                Evicter::GivesUp(tries) if asked == tries => break,
                Evicter::HasDeadline(tries) if asked == tries => {
                    self.lock().delete_pod(&pod.name, &Writer::Ungated);
                }
                Evicter::ComesBack(tries) if asked % tries == 0 => {
                    sleep(AWAY_MS).await;
                    self.lock().tally.add(Count::ReturningEvicters);
                }
                _ => sleep(RETRY_MS).await,
            }
        }
        self.lock().end_evicter(pod.id, evicter);
    }
}
