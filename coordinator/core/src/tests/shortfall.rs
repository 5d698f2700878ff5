//! Pods that a controller fails to create: it is asked to try again, and the Drain says so.

use std::time::Duration;

use super::world::{World, pod};
use crate::{Phase, Step};

fn nudges(world: &World) -> usize {
    world.log.iter().filter(|step| matches!(step, Step::NudgeStatefulSet { .. } | Step::NudgeReplicaSet { .. })).count()
}

#[test]
fn a_stateful_set_is_nudged_three_times_within_15_s_and_blocked_until_the_pod_comes() {
    let mut world = World::stateful_set(2, &[]);
    world.scale(3);
    assert_eq!((world.pass(1).report.phase, nudges(&world)), (Phase::Idle, 0));
    let report = world.pass(14).report;
    assert!(report.phase == Phase::Blocked && report.reason.contains("pod w-2 is not being created"), "{report:?}");
    assert_eq!(nudges(&world), 3);
    assert_eq!((world.pass(3600).wake, nudges(&world)), (None, 3));

    world.workload.pods.push(pod(2, Some(2)));
    assert_eq!(world.settle().report.phase, Phase::Idle);
}

#[test]
fn the_end_of_an_earlier_stateful_sets_pod_brings_new_nudges() {
    let mut world = World::stateful_set(2, &[]);
    world.workload.former_pods.push(pod(2, Some(2)));
    world.scale(3);
    world.pass(60);
    assert_eq!(nudges(&world), 3);
    world.workload.former_pods.clear();
    world.pass(15);
    assert_eq!(nudges(&world), 6);
}

#[test]
fn a_replica_set_is_nudged_only_once_it_has_failed_and_the_drain_quotes_it() {
    let mut world = World::deployment(2, &[]);
    world.scale(3);
    assert_eq!((world.pass(60).report.phase, nudges(&world)), (Phase::Idle, 0));
    world.sets()[0].failure = Some("exceeded quota".to_owned());
    let report = world.pass(15).report;
    assert!(report.phase == Phase::Blocked && report.reason.contains("exceeded quota"), "{report:?}");
    assert_eq!(nudges(&world), 3);
}

#[test]
fn an_ordered_pod_that_waits_its_turn_is_no_shortfall() {
    let mut world = World::stateful_set(2, &[]);
    world.ordinals().min_ready = Duration::from_secs(60);
    world.pod(1).ready = false;
    world.scale(3);
    assert_eq!((world.pass(600).report.phase, nudges(&world)), (Phase::Idle, 0));
    world.pod(1).ready = true;
    assert_eq!((world.pass(60).report.phase, nudges(&world)), (Phase::Idle, 0));
}

#[test]
fn a_pod_that_only_the_snapshot_lacks_is_no_shortfall() {
    let mut world = World::stateful_set(2, &[]);
    (world.workload.all_pods, world.workload.counted) = (false, 3);
    world.scale(3);
    assert_eq!((world.pass(60).report.phase, nudges(&world)), (Phase::Idle, 0));
}
