//! A quick seeded share of the schedules.

use drainwell_simulation::{Count, Tally, run};

const SCHEDULES: u64 = 300;

#[test]
fn no_pod_goes_undrained_no_limit_is_broken_and_everything_settles() {
    let mut tally = Tally::default();
    for seed in 0..SCHEDULES {
        let outcome = run(seed, false);
        assert_eq!(outcome.violation, None, "replay it: cargo run --bin drainwell-simulation -- --replay {seed}");
        tally += &outcome.tally;
    }
    let reached = [
        Count::DrainedRemovals,
        Count::DrainedEvictions,
        Count::DrainedOnDeletion,
        Count::OutOfTime,
        Count::FlushedOnSigterm,
        Count::AnnouncedLosses,
        Count::EvictionsRefusedByPolicy,
        Count::ReturningEvicters,
        Count::DeletedWorkloads,
        Count::EvictionsWithinZoneBudget,
        Count::Rehearsals,
        Count::DrainedRestarts,
        Count::DrainedFromOutside,
        Count::Reopenings,
        Count::TrueBlocks,
        Count::LostMessages,
        Count::LateMessages,
        Count::LateDeletes,
        Count::StalledWatches,
        Count::Crashes,
        Count::DeposedLeaders,
        Count::ApplicationCrashes,
    ];
    for count in reached {
        assert!(tally.get(count) > 0, "no schedule had any {count:?}");
    }
}

#[test]
fn a_seed_gives_the_same_schedule_with_or_without_a_trace() {
    for seed in 0..10 {
        let (traced, again, plain) = (run(seed, true), run(seed, true), run(seed, false));
        assert!(traced.trace.len() > 1);
        assert_eq!(traced.trace, again.trace);
        assert_eq!(traced.tally, plain.tally);
    }
}
