//! A quick seeded run, and proof that it notices a missing safeguard.

use drainwell_simulation::{Count, Mutation, Tally, Violation, run};

const SCHEDULES: u64 = 1000;

#[test]
fn no_pod_goes_undrained_and_everything_settles() {
    let mut tally = Tally::default();
    for seed in 0..SCHEDULES {
        let outcome = run(seed, None, false);
        assert_eq!(outcome.violation, None, "replay it: cargo run -p drainwell-simulation -- --replay {seed}");
        tally += &outcome.tally;
    }
    for count in Count::ALL {
        assert!(tally[*count] > 0, "no schedule had any {count:?}");
    }
}

#[test]
fn a_seed_gives_the_same_schedule_with_or_without_a_trace() {
    for seed in 0..20 {
        let (traced, again, plain) = (run(seed, None, true), run(seed, None, true), run(seed, None, false));
        assert!(traced.trace.len() > 1);
        assert_eq!(traced.trace, again.trace);
        assert_eq!(traced.tally, plain.tally);
    }
}

/// `from` only shortens the search: after a change to the model or the core, another seed will do.
fn assert_loses_a_pod(mutation: Mutation, from: u64) {
    let loses = |seed: &u64| matches!(run(*seed, Some(mutation), false).violation, Some((Violation::Undrained, _)));
    let seed = (from..from + 20 * SCHEDULES)
        .find(loses)
        .unwrap_or_else(|| panic!("no pod went undrained without {mutation:?}"));
    assert_eq!(run(seed, None, false).violation, None, "seed {seed} fails with every safeguard in place");
}

#[test]
fn without_the_epoch_check_a_pod_goes_undrained() {
    assert_loses_a_pod(Mutation::EpochCheck, 4290);
}

#[test]
fn without_the_seal_a_pod_goes_undrained() {
    assert_loses_a_pod(Mutation::Seal, 217);
}

#[test]
fn without_write_preconditions_a_pod_goes_undrained() {
    assert_loses_a_pod(Mutation::Preconditions, 120);
}

#[test]
fn without_the_gates_live_read_a_pod_goes_undrained() {
    assert_loses_a_pod(Mutation::GateLiveRead, 771);
}
