//! Those who drain nodes. Each asks for its pods at once, and they differ in how long they go on asking.

use std::sync::Arc;

use crate::Count;
use crate::api::{Kind, Object, Writer};
use crate::world::{Sim, World, sleep};

/// How often `kubectl drain` asks again.
const RETRY_MS: u64 = 5000;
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
}

impl Sim {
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
        let evictions = &mut self.lock().truth.evictions;
        evictions.remove(evictions.iter().position(|it| *it == (pod.id, evicter)).expect("it was noted at the start"));
    }
}
