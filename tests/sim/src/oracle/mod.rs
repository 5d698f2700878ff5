//! Judges the coordinator from outside: `safety` and `limits` after each write, `progress` once the faults have stopped.

mod deletion;
mod diagnosis;
mod ends;
mod history;
mod limits;
mod memory;
mod progress;
mod refusals;
mod safety;
mod zone_budget;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drainwell_protocol::keys;

use crate::api::{Kind, Object, Writer};
use crate::coordinator::Sent;
use crate::evicters::Evicter;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A pod was removed, or stood free to be, before it was drained.
    Undrained,
    /// A deleted pod was stopped before a drain for which it had time.
    UndrainedOnDeletion,
    /// The drain on deletion took the time in which the application would have flushed by itself.
    WorseThanPlain,
    /// A pod ended holding data, and no Warning says so.
    SilentLoss,
    /// A pod ended holding data, and is recorded with a good outcome.
    FalseOutcome,
    /// A deleted pod was kept for longer than its drain needed.
    SlowDeletion,
    /// The size was lowered past a volume whose pod was away and had not been drained.
    VolumeLeftBehind,
    /// A pod was labelled open, and so was sent writes, while its sidecar was closed.
    ClosedBehindOpenLabel,
    /// A pod was sealed although one that must go before it could not.
    SealedTooEarly,
    WebhookTimedOut,
    /// More pods were closed than `max-draining` allows.
    TooManyClosed,
    /// An update or an eviction left fewer pods serving than `min-open`.
    LastPodClosed,
    /// An eviction closed a pod for which the disruption budget had no room.
    BudgetExceeded,
    /// Evictions took more pods of a zone down than `max-unavailable` allows, or pods of two zones.
    ZoneBudgetExceeded,
    /// Two zones released pods less than the gap apart.
    GapCut,
    /// A cancel was recorded that no person had made.
    PhantomCancel,
    /// The coordinator cleared a cancel while a pod was still wanted gone.
    CancelErased,
    /// A pod was closed during a cancel, or was still closed long after it.
    CancelIgnored,
    /// An undo changed the size, the delay or another of the policy's keys.
    UndoChangedPolicy,
    /// A deleted Drain came back without its cancel or its size.
    DrainForgotten,
    /// The metrics do not count each pod that ended exactly once.
    Miscounted,
    /// Nothing moves, and the Drain's status gives no true reason for that.
    StuckWithoutReason,
    /// A webhook goes on refusing a pod whose Drain is Idle.
    RefusedWithoutReason,
    NeverSettles,
    CoordinatorEnded,
    /// The coordinator made a request that the model has to learn.
    NotModelled,
}

/// What has really happened, whatever anybody believes.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Truth {
    /// By pod name: how many changes of pods there had been when the last one on that volume went undrained.
    pub undrained_volumes: BTreeMap<String, usize>,
    /// The zones in which a person has called a sidecar's DELETE.
    pub cancelled_by_hand: Vec<usize>,
    /// The IDs of the pods that somebody is trying to evict, and who.
    pub evictions: Vec<(usize, Evicter)>,
    pub coordinator_clock_wrong: bool,
    pub leaders_overlapped: bool,
    /// The first leader has been replaced, or a watch may have skipped changes.
    pub leader_missed_something: bool,
    /// By zone: the last Drain that a person deleted.
    deleted_drains: BTreeMap<usize, Arc<Object>>,
    ended_pods: u32,
    /// By zone: how many Ready pods were evicted under the zone budget, and have not been made up for.
    evicted_and_down: BTreeMap<usize, usize>,
    ends: ends::Ends,
    /// The zones in which a person has ever deleted the Drain.
    zones_that_lost_a_drain: BTreeSet<usize>,
    /// A person has changed a size, a template or anything else that is not a pod.
    spec_was_edited: bool,
    /// The IDs of the StatefulSets' pods that were let go undrained while an update was due for them.
    released_for_update: BTreeSet<usize>,
    /// By a ReplicaSet's UID: how many of its pods updates have taken away, less those that then went undrained.
    taken_by_updates: BTreeMap<String, usize>,
    /// The UIDs of the ReplicaSets that were last lowered by an update.
    lowered_by_updates: BTreeSet<String>,
    /// By ID: the request that closed each pod that is leaving, and the pod as that left it.
    closings: BTreeMap<usize, (Arc<Sent>, Arc<Object>)>,
    /// By ID: when each pod was last free to go.
    last_free_at: BTreeMap<usize, u64>,
    /// The zone and time of the last release for a scale-down.
    last_release: Option<(usize, u64)>,
    /// By zone and pod ID: since when it has been refused with its Drain Idle throughout.
    unexplained_refusals: BTreeMap<(usize, usize), u64>,
    /// When a pod last came, went or was marked, or a spec changed.
    last_progress_at: u64,
}

impl Truth {
    /// A deleted workload is no longer a zone of its group, and owes nothing to its Drain if it is applied again.
    fn forget_workload(&mut self, zone: usize) {
        self.deleted_drains.remove(&zone);
        self.evicted_and_down.remove(&zone);
        self.last_release.take_if(|(last, _)| *last == zone);
    }

    /// A ReplicaSet's size is lowered by this many pods.
    pub fn note_lowering(&mut self, set: &Object, pods: usize, is_update: bool) {
        if is_update {
            self.note_update(set, pods);
            self.lowered_by_updates.insert(set.uid().to_owned());
        } else {
            self.lowered_by_updates.remove(set.uid());
        }
    }

    /// A controller that has yet to see its ReplicaSet's lower size replaces a pod which an update took. The update
    /// then takes that one too.
    pub fn note_late_replacement(&mut self, set: &Object) {
        self.note_update(set, usize::from(self.lowered_by_updates.contains(set.uid())));
    }

    fn note_update(&mut self, set: &Object, pods: usize) {
        *self.taken_by_updates.entry(set.uid().to_owned()).or_default() += pods;
    }
}

impl World {
    pub fn fail(&mut self, violation: Violation, detail: String) {
        trace!(self, "VIOLATION {violation:?}: {detail}");
        self.violation.get_or_insert((violation, detail));
    }

    /// `old` is `None` for a creation, and `new` for a removal.
    pub fn check_write(&mut self, old: Option<&Arc<Object>>, new: Option<&Object>, writer: &Writer) {
        if old.zip(new).is_none_or(|(old, new)| is_progress(old, new)) {
            self.truth.last_progress_at = self.now();
        }
        let Some(old) = old else { return new.into_iter().for_each(|new| self.check_creation(new)) };
        if old.kind == Kind::Drain && new.is_none() {
            if matches!(writer, Writer::Person) {
                // What an earlier workload of that name left behind says nothing of this one.
                let workload = self.workload(old.zone());
                if workload.kind == Kind::DaemonSet || old.owner_uid() == Some(workload.uid()) {
                    self.truth.deleted_drains.insert(old.zone(), old.clone());
                }
                self.truth.zones_that_lost_a_drain.insert(old.zone());
            } else {
                self.truth.deleted_drains.remove(&old.zone());
            }
        }
        if old.kind == self.scenario.kind() && new.is_none_or(Object::is_terminating) {
            self.truth.forget_workload(old.zone());
        }
        self.check_zone_budget(old, new, writer);
        if old.kind == Kind::Pod && old.is_active() {
            self.note_if_free(old);
            if new.is_none_or(|new| !new.is_active()) {
                self.note_removal(old, writer);
                return self.check_removal(old, writer);
            }
        }
        let Some(new) = new else { return };
        self.truth.spec_was_edited |= new.kind != Kind::Pod && matches!(writer, Writer::Person);
        match (new.kind, writer) {
            (Kind::Deployment | Kind::Rollout, _) => self.note_raise(old, new),
            (Kind::Pod, Writer::Coordinator(sent)) if new.is_active() => {
                self.check_marks(old, new, sent);
                self.check_limits(old, new, sent);
            }
            (Kind::Pod, _) => self.check_pod(new.id),
            (Kind::StatefulSet, Writer::Coordinator(sent)) => self.check_scale(old, new, sent),
            (Kind::StatefulSet, Writer::Person) => self.note_template(new),
            (Kind::Drain, Writer::Coordinator(sent)) => {
                self.check_cancel(old, new, sent);
                self.note_record(new);
                self.note_phase(new);
            }
            _ => {}
        }
    }
}

fn is_progress(old: &Object, new: &Object) -> bool {
    let marks = [keys::EPOCH, keys::PREPARED_AT, keys::RELEASED, keys::FORCE_REMOVE, keys::REPLICAS];
    old.generation() != new.generation()
        || old.is_active() != new.is_active()
        || old.is_closed() != new.is_closed()
        || marks.iter().any(|key| old.annotation(key) != new.annotation(key))
}
