//! Puts the controllers' DELETEs and the evictions through the real verdicts.

use drainwell_core::verdict::{Gate, Owner, eviction, gate};

use crate::objects::zone_of;
use crate::oracle::Remover;
use crate::world::{Event, World};
use crate::{Count, Mutation, snapshot};

/// As `kubectl drain` does.
const EVICTION_RETRY: u64 = 5000;

impl World {
    /// A controller's DELETE names no UID, so it hits whichever pod has the name. Says whether that pod is going.
    pub fn admit_delete(&mut self, key: u32) -> bool {
        let Some(entry) = self.cluster.pods.get(key).filter(|pod| pod.life != drainwell_core::Life::Terminating) else {
            return true;
        };
        let pod = snapshot::pod(&self.scenario, entry);
        self.webhooks.follow(&self.cluster, self.now);
        let mut ask = |workload: Option<_>, live| {
            let workload = workload.expect("each zone has its workload");
            let workload = snapshot::workload(&self.scenario, &mut self.configs, &self.webhooks, workload);
            gate(&pod, Owner::Workload(&workload), live)
        };
        let mut verdict = ask(self.webhooks.workloads.get(zone_of(key)), self.mutation == Some(Mutation::GateLiveRead));
        if verdict == Gate::ReadLive {
            verdict = ask(self.cluster.workloads.get(zone_of(key)), true);
        }
        let passes = verdict == Gate::Pass && self.now >= self.webhooks_down_until;
        trace!(self, "the controller's DELETE of {} passes={passes}", pod.seen.name);
        if passes {
            self.remove_pod(key, Remover::Controller);
        } else {
            self.tally.add(Count::RefusedDeletes);
        }
        passes
    }

    pub fn admit_eviction(&mut self, uid: usize, retries: u8) {
        let Some(entry) = self.pod(uid).filter(|pod| pod.is_active()).cloned() else { return };
        if self.now < self.webhooks_down_until {
            // This webhook fails open.
            return self.remove_pod(entry.key, Remover::Outside);
        }
        self.webhooks.follow(&self.cluster, self.now);
        let (view, now) = (&self.webhooks, self.wall(0));
        let snapshots = view.workloads.objects.iter().map(|zone| {
            let pods = view.pods.objects.iter().filter(|pod| zone_of(pod.key) == zone.key);
            let pods = pods.map(|pod| snapshot::pod(&self.scenario, pod)).collect();
            drainwell_core::Workload { pods, ..snapshot::workload(&self.scenario, &mut self.configs, view, zone) }
        });
        let group: Vec<_> = snapshots.collect();
        let pod = snapshot::pod(&self.scenario, &entry);
        let verdict = eviction(&pod, &group[zone_of(entry.key) as usize], &group, now);
        trace!(self, "eviction of {}: {verdict:?}", pod.seen.name);
        if verdict.note {
            self.cluster.pods.edit(entry.key, self.now, |pod| pod.evictions += 1);
        }
        if verdict.refusal.is_none() {
            self.remove_pod(entry.key, Remover::Eviction);
        } else if retries > 0 {
            self.after(EVICTION_RETRY, Event::Evict(uid, retries - 1));
        }
    }
}
