//! Counts what the schedules did, so that a run which exercises nothing cannot pass for a good one.

use std::fmt;
use std::ops::{AddAssign, Index};

macro_rules! counts {
    ($($name:ident),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Count { $($name),+ }

        impl Count {
            pub const ALL: &[Self] = &[$(Self::$name),+];
        }
    };
}

counts! {
    Plans, DrainedRemovals, DrainedEvictions, ExemptRemovals, ForcedRemovals, Reopenings, RefusedDeletes, Conflicts,
    StaleEpochs, DisownedClaims, CrashesBeforeStep, CrashesAfterStep, DeposedLeaders, LateMessages, RepeatedMessages,
    LostMessages, LostReplies, LateDeletes, StalledWatches, ClockJumps, SidecarRestarts, LostStates,
    ApplicationRestarts, KilledPods, ManualCancels, Resizes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally([u64; Count::ALL.len()]);

impl Tally {
    pub(crate) fn add(&mut self, count: Count) {
        self.0[count as usize] += 1;
    }
}

impl Index<Count> for Tally {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum += more);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Count::ALL.iter().try_for_each(|count| writeln!(f, "{:>12} {count:?}", self[*count]))
    }
}
