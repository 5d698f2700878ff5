//! Counts what happened, to show that the schedules reach the cases that they are meant to.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    DrainedRemovals,
    DrainedEvictions,
    DrainedRestarts,
    DrainedFromOutside,
    ForcedRemovals,
    ExemptRemovals,
    DrainedOnDeletion,
    OutOfTime,
    FlushedOnSigterm,
    AnnouncedLosses,
    LossesAnnouncedUnseen,
    LossesAnnouncedByKubelet,
    LossesBeforeListing,
    NeedlessWarnings,
    EvictionsWithinZoneBudget,
    EvictionsRefusedByPolicy,
    ReturningEvicters,
    DeletedWorkloads,
    Rehearsals,
    Reopenings,
    ManualCancels,
    TrueBlocks,
    ArgoStalls,
    ApiCalls,
    PodCalls,
    Admissions,
    SlowMessages,
    LostMessages,
    LateMessages,
    LateDeletes,
    StaleEpochs,
    StalledWatches,
    Crashes,
    DeposedLeaders,
    SidecarRestarts,
    LostStates,
    ApplicationCrashes,
    ClockJumps,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<Count, u64>);

impl Tally {
    pub fn get(&self, count: Count) -> u64 {
        self.0.get(&count).copied().unwrap_or(0)
    }

    pub(crate) fn add(&mut self, count: Count) {
        *self.0.entry(count).or_default() += 1;
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        for (count, times) in &other.0 {
            *self.0.entry(*count).or_default() += times;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(count, times)| writeln!(f, "{times:>12} {count:?}"))
    }
}
