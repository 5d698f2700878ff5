//! What one plan hands to the next: enough to notice a writer that keeps undoing the declared size or a controller
//! that stays stuck, and to make a deleted Drain again.

use std::time::Duration;

use crate::size::{DesiredSize, count};
use crate::{Drain, Time, Workload, backoff};

/// From this many overwrites in a row, it is a fight and not a slip.
const FIGHT: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Overwrites are forgotten once the size has held this long after the last answer could have ended.
const PEACE: Duration = Duration::from_secs(900);

/// The fields about the size are also kept in the Drain's status, for the next leader. No pod's safety rests on that copy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct History {
    /// The size that the last plan wanted.
    pub wanted: Option<u32>,
    /// The last declared size that the workload reached.
    pub applied: Option<u32>,
    /// The workload has kept that size since.
    pub holds: bool,
    /// A higher size than that, which the workload has had in an update that goes on. Until the update ends, any
    /// surplus may be a scale-down's.
    pub peak: Option<u32>,
    /// In hold mode, the workload's generation up to which its Drain has recorded every size.
    pub generation: Option<i64>,
    pub overwrites: u32,
    pub overwritten_at: Option<Time>,
    /// The workload's Drain as it was last seen.
    pub drain: Option<SavedDrain>,
    /// Since when its controller has looked stuck on a known fault, without a break.
    pub stalled_since: Option<Time>,
    /// Since when its controller has counted more pods than the snapshot has.
    pub uncounted_since: Option<Time>,
    pub shortfall: Option<Shortfall>,
    /// No call of this leader's has reached any of its pods yet.
    pub is_unreached: bool,
}

/// A time in which the controller was due to create a pod, and no pod came or went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    pub since: Time,
    pub pods: u32,
    /// How often the controller has been asked to try again.
    pub nudges: usize,
}

/// What would be lost with a Drain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SavedDrain {
    pub replicas: u32,
    pub cancelled: bool,
    pub turn_until: Option<Time>,
}

impl History {
    /// The history after the coordinator's own write of `replicas`, which a quick rival may undo before any plan sees it.
    pub fn scaled(self, replicas: u32) -> Self {
        if self.wanted == Some(replicas) { Self { applied: Some(replicas), holds: true, ..self } } else { self }
    }

    pub fn nudged(self) -> Self {
        Self { shortfall: self.shortfall.map(|it| Shortfall { nudges: it.nudges + 1, ..it }), ..self }
    }

    /// The history with one more snapshot taken into account.
    pub(crate) fn updated(self, workload: &Workload, size: DesiredSize, now: Time) -> Self {
        let controller = workload.controller();
        let history = match size {
            DesiredSize::Declared(size) => Self { wanted: Some(size), ..self.under_declared(size, workload, now) },
            DesiredSize::Hold => Self::default(),
            DesiredSize::Unknown => self,
        };
        let stalled_since = controller.stall().map(|_| self.stalled_since.unwrap_or(now));
        let pods = count(&workload.pods);
        let uncounted_since = (workload.counted > pods).then(|| self.uncounted_since.unwrap_or(now));
        let knows_every_pod = workload.all_pods || uncounted_since.is_none();
        let shortfall = controller.uncreated().filter(|_| knows_every_pod && workload.config.managed).map(|_| {
            // An earlier workload's pod may have had the name, and its end does not wake this one's controller.
            let pods = pods + count(workload.former_pods.iter().filter(|pod| !pod.has_ended(now)));
            self.shortfall.filter(|known| known.pods == pods).unwrap_or(Shortfall { since: now, pods, nudges: 0 })
        });
        let (drain, is_unreached) = (self.saved_drain(workload.drain.as_ref(), workload), self.is_unreached);
        let generation = self.recorded_generation(workload, size);
        Self { generation, drain, stalled_since, uncounted_since, shortfall, is_unreached, ..history }
    }

    fn recorded_generation(self, workload: &Workload, size: DesiredSize) -> Option<i64> {
        let earlier = self.generation.or(Some(workload.generation));
        if !workload.config.problems.is_empty() {
            earlier
        } else if size != DesiredSize::Hold || !workload.controller().needs_earlier_size() {
            None
        } else if workload.drain.as_ref().is_some_and(|drain| drain.replicas >= workload.size_to_record()) {
            Some(workload.generation)
        } else {
            earlier
        }
    }

    /// The history with a Drain as it was when it was deleted, which no plan need have seen.
    pub fn with_deleted(self, drain: &Drain, workload: &Workload) -> Self {
        Self { drain: self.saved_drain(Some(drain), workload), ..self }
    }

    fn saved_drain(self, drain: Option<&Drain>, workload: &Workload) -> Option<SavedDrain> {
        match drain {
            _ if !workload.config.managed => None,
            Some(drain) if drain.owner.as_deref() == Some(workload.uid()) => {
                // A Drain that was made again has no status, so the last turn is carried over.
                let turn_until = drain.turn_until.max(self.drain.and_then(|saved| saved.turn_until));
                Some(SavedDrain { replicas: drain.replicas, cancelled: drain.cancelled, turn_until })
            }
            Some(_) | None => self.drain,
        }
    }

    fn under_declared(self, size: u32, workload: &Workload, now: Time) -> Self {
        let controller = workload.controller();
        let observed = self.observe(size, workload.replicas, workload.config.policy.delay, now);
        let is_needed = controller.needs_earlier_size() && controller.has_pending_update();
        let greatest = self.peak.max(self.applied).max(Some(workload.replicas));
        // `applied` is no record of a size above the declared one, since the next scale replaces it.
        let is_on_record = greatest == observed.applied && greatest <= Some(size);
        Self { peak: greatest.filter(|_| is_needed && !is_on_record), ..observed }
    }

    /// The history after seeing the workload at `replicas` with `declared` asked for.
    fn observe(self, declared: u32, replicas: u32, delay: Duration, now: Time) -> Self {
        let forgotten = Self { overwrites: 0, overwritten_at: None, ..self };
        if replicas == declared {
            let has_had_peace = self.forgotten_at(delay).is_some_and(|at| now >= at);
            Self { applied: Some(declared), holds: true, ..if has_had_peace { forgotten } else { self } }
        } else if self.applied != Some(declared) {
            // A new size is declared, and has not been reached yet.
            Self { holds: false, ..forgotten }
        } else if self.holds {
            // The workload had reached it, so someone has written another.
            Self { holds: false, overwrites: self.overwrites.saturating_add(1), overwritten_at: Some(now), ..self }
        } else {
            self
        }
    }

    pub(crate) fn forgotten_at(self, delay: Duration) -> Option<Time> {
        self.overwritten_at.map(|at| at + LONGEST_PAUSE + delay + PEACE)
    }

    pub(crate) fn is_fight(self) -> bool {
        self.overwrites >= FIGHT
    }

    /// Until when the declared size is left undone. A time far ahead came from another clock and counts for nothing.
    pub(crate) fn paused_until(self, now: Time) -> Option<Time> {
        let at = self.overwritten_at.filter(|at| self.is_fight() && !self.holds && *at <= now + FIRST_PAUSE)?;
        Some(at + backoff(FIRST_PAUSE, self.overwrites - FIGHT + 1, LONGEST_PAUSE)).filter(|until| now < *until)
    }
}
