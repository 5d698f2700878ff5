//! Whatever a webhook refuses has a reason on the Drain, and an Invalid workload does not hold up a node drain.

use std::time::Duration;

use super::world::World;
use crate::{DisruptionBudget, Phase, Problem};

#[test]
fn an_eviction_that_is_refused_without_a_drain_shows_for_as_long_as_it_is_asked_for() {
    let mut world = World::stateful_set(3, &[("drain-on", "scale-down")]);
    let budget = DisruptionBudget { name: "shared".to_owned(), allowed: 1, closed: 1, pods: vec!["w-0".to_owned()] };
    world.workload.budgets.push(budget);
    assert!(!world.try_evict(0));
    let report = world.pass(29).report;
    assert!(report.phase == Phase::Blocked && report.reason.contains("PodDisruptionBudget shared"), "{report:?}");
    assert_eq!(world.pass(1).report.phase, Phase::Idle);
}

#[test]
fn the_drain_is_never_idle_while_the_gate_keeps_a_surplus_pod() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let policy = [("replicas", "3"), ("max-draining", "1"), ("drain-on", "scale-down"), ("min-open", "3")];
        let policy: Vec<_> = policy.into_iter().filter(|_| rng.bool()).collect();
        let mut world = World::stateful_set(3, &policy);
        for _ in 0..6 {
            world.drain().cancelled = rng.u8(..4) == 0;
            world.scale(rng.u32(..=3));
            let phase = world.pass(rng.u64(..40)).report.phase;
            let is_kept = (world.workload.replicas..3).any(|index| !world.gate_passes(index));
            assert!(!is_kept || phase != Phase::Idle, "seed {seed}");
        }
    }
}

#[test]
fn a_service_that_makes_the_workload_invalid_lets_an_eviction_drain_and_pass() {
    let mut world = World::deployment(3, &[]);
    world
        .workload
        .problems
        .push(Problem { key: "drainwell.dev/ingest-ports".to_owned(), message: "is bypassed".to_owned() });
    assert!(!world.try_evict(0));
    assert_eq!(world.pass(59).report.phase, Phase::Invalid);
    assert!(!world.try_evict(0));
    world.pass(1);
    assert!(world.try_evict(0));
}

#[test]
fn a_delay_that_cannot_be_read_gives_way_to_the_pods_own() {
    let mut world = World::stateful_set(3, &[("delay", "soon")]);
    world.pod(0).deletion.delay = Some(Duration::from_secs(20));
    assert!(!world.try_evict(0) && !world.try_evict(1));
    world.pass(19);
    assert!(!world.try_evict(0));
    world.pass(1);
    assert!(world.try_evict(0));
    world.pass(60);
    assert_eq!((world.try_evict(1), world.closed()), (false, vec![]), "nothing tells its delay");
}
