//! The API server's side of a coordinator's request: each write holds only for the version that it names.

use drainwell_core::{Change, Claims, Edit, Marks, Seen, Step};

use crate::engine::{Answer, Request};
use crate::objects::Drain;
use crate::oracle::Remover;
use crate::snapshot::{self, key_in, uid_in};
use crate::store::Entry;
use crate::world::World;
use crate::{Count, Mutation};

impl World {
    pub fn serve(&mut self, Request { sender, zone, step, pods_seen }: Request) {
        let Some(step) = step else {
            let cluster = &self.cluster;
            let (workloads, sets) = (cluster.workloads.objects.clone(), cluster.sets.objects.clone());
            return self.reply(sender, Answer::Live(workloads, sets, cluster.drains.objects.clone()));
        };
        if let Step::Call { pod, claims } = step {
            return self.call(uid_in(&pod), claims, sender);
        }
        trace!(self, "arrives for z{zone}: {step:?}");
        let answer = self.write(zone, step, pods_seen).unwrap_or_else(|| {
            trace!(self, "  conflict");
            self.tally.add(Count::Conflicts);
            Answer::Failed
        });
        self.reply(sender, answer);
    }

    /// Versions are never reused within a kind, so comparing them compares UIDs too.
    fn is_current<T>(&self, seen: &Seen, entry: &Entry<T>) -> bool {
        self.mutation == Some(Mutation::Preconditions) || seen.version.parse() == Ok(entry.version)
    }

    fn write(&mut self, zone: u32, step: Step, pods_seen: usize) -> Option<Answer> {
        let now = self.now;
        match step {
            Step::Mark { pod, change, marks } => self.mark(&pod, change, marks),
            Step::Delete { pod } => {
                let key = self.cluster.pods.get(key_in(&pod.name)).filter(|entry| self.is_current(&pod, entry))?.key;
                self.remove_pod(key, Remover::Coordinator);
                self.cluster.pods.get(key).cloned().map(Answer::Pod)
            }
            Step::Scale { workload, replicas } => {
                self.cluster.workloads.get(zone).filter(|entry| self.is_current(&workload, entry))?;
                self.check_scale(zone, replicas, pods_seen);
                self.edit_spec(zone, |workload| workload.replicas = replicas);
                self.cluster.workloads.get(zone).cloned().map(Answer::Workload)
            }
            Step::ReadClaims { names } => {
                let list = names.iter().filter_map(|name| self.cluster.claims.get(key_in(name))).map(snapshot::claim);
                Some(Answer::Claims(Some(Claims { list: list.collect(), asked: names, ..Claims::default() })))
            }
            Step::Disown { claim, .. } => {
                let claims = &self.cluster.claims;
                let key = claims.get(key_in(&claim.name)).filter(|entry| self.is_current(&claim, entry))?.key;
                self.tally.add(Count::DisownedClaims);
                self.cluster.claims.edit(key, now, |claim| claim.owner = None).map(|_| Answer::Claims(None))
            }
            Step::CreateDrain { replicas } | Step::RestoreDrain { replicas, .. } => {
                let (drains, drain) = (&mut self.cluster.drains, Drain { replicas, ..Drain::default() });
                drains.get(zone).is_none().then(|| Answer::Drain(drains.put(zone, drain, now)))
            }
            Step::EditDrain { drain, edit } => self.edit_drain(zone, &drain, edit),
            Step::Call { .. }
            | Step::Rekey { .. }
            | Step::WriteBack { .. }
            | Step::NoteDownscale { .. }
            | Step::FinishUpdate { .. } => unreachable!("nothing in the model leads to {step:?}"),
        }
    }

    fn mark(&mut self, seen: &Seen, change: Change, marks: Marks) -> Option<Answer> {
        let key = self.cluster.pods.get(key_in(&seen.name)).filter(|entry| self.is_current(seen, entry))?.key;
        let pod = self.cluster.pods.edit(key, self.now, |pod| pod.marks = marks)?;
        if change == Change::Open {
            self.tally.add(Count::Reopenings);
        }
        self.check_marks(&pod, change);
        Some(Answer::Pod(pod))
    }

    fn edit_drain(&mut self, zone: u32, seen: &Seen, edit: Edit) -> Option<Answer> {
        self.cluster.drains.get(zone).filter(|entry| self.is_current(seen, entry))?;
        if edit == Edit::Cancelled(true) {
            self.check_cancel(zone);
        }
        let drain = self.cluster.drains.edit(zone, self.now, |drain| match edit {
            Edit::Cancelled(cancelled) => drain.cancelled = cancelled,
            Edit::Replicas(replicas) | Edit::ForgetEarlierSize(replicas) => drain.replicas = replicas,
            Edit::TurnUntil(until) => drain.turn_until = Some(until),
            Edit::Adopt | Edit::Delete => unreachable!("each Drain keeps its owner"),
        });
        drain.map(Answer::Drain)
    }

    pub fn edit_spec(&mut self, zone: u32, change: impl FnOnce(&mut crate::objects::Workload)) {
        self.cluster.workloads.edit(zone, self.now, |workload| {
            let before = workload.clone();
            change(workload);
            workload.generation += u32::from(*workload != before);
        });
    }
}
