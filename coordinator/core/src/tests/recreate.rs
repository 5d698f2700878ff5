//! `Recreate`: the old ReplicaSet is emptied before the new one is made.

use std::time::Duration;

use super::world::{START, World, description, object_version};
use crate::config::{Description, Strategy};
use crate::{Cause, Kind, Phase, Wait, plan};

/// A Deployment of three pods, whose controller has just begun an update.
fn recreating(policy: &[(&str, &str)]) -> World {
    let mut world = World::deployment(3, &[]);
    let description = Description { strategy: Strategy::Recreate, ..description(Kind::Deployment, policy) };
    assert_eq!(world.apply(&description).report.problems, []);
    world.sets()[0].replicas = 0;
    world.settle();
    world
}

#[test]
fn with_a_short_delay_every_pod_is_drained_for_the_update_and_goes() {
    for size in [None, Some(("replicas", "3"))] {
        let mut world = recreating(&[("delay", "5s")].into_iter().chain(size).collect::<Vec<_>>());
        assert_eq!(world.pass(4).report.phase, Phase::Draining);
        assert_eq!(world.which(|pod| pod.is_leaving_for(Cause::Update)), [0, 1, 2]);
        world.pass(1);
        assert_eq!((world.workload.pods.len(), world.workload.replicas), (0, 3));
        assert!((0..3).all(|index| world.sidecar(index).sealed));
    }
}

#[test]
fn where_updates_are_not_drained_the_pods_go_at_once_under_a_declared_size_too() {
    let world = recreating(&[("drain-on", "scale-down, eviction"), ("replicas", "3")]);
    assert_eq!((world.workload.pods.len(), world.workload.replicas), (0, 3));
}

#[test]
fn with_a_long_delay_the_last_pod_is_kept_and_both_the_drain_and_apply_say_so() {
    let mut world = recreating(&[]);
    assert_eq!(world.pass(600).report.phase, Phase::Blocked);
    assert_eq!((world.which(|_| true), world.wait_of(0)), (vec![0], Wait::LastOpen));
    assert!(world.workload.config.lone_pod_warning(Kind::Deployment, 3).is_some_and(|text| text.contains("Recreate")));
}

#[test]
fn a_min_open_of_0_accepts_a_long_outage() {
    let mut world = recreating(&[("min-open", "0")]);
    world.pass(60);
    assert_eq!(world.workload.pods.len(), 0);
    assert_eq!(world.workload.config.lone_pod_warning(Kind::Deployment, 3), None);
}

#[test]
fn two_zones_whose_last_pods_are_a_scale_downs_do_not_wait_for_each_other_to_be_whole() {
    let policy = [("group", "app"), ("group-gap", "0s")];
    let zones = ["a", "b"].map(|name| {
        let mut world = World::deployment(3, &[]);
        world.apply(&Description { strategy: Strategy::Recreate, ..description(Kind::Deployment, &policy) });
        world.scale(2);
        world.pass(59);
        world.workload.pods.drain(..2);
        (world.workload.object_version, world.sets()[0].replicas) = (object_version(name), 0);
        world.pod(2).last_call.as_mut().unwrap().answer.as_mut().unwrap().elapsed_ms = 60_000;
        world.workload
    });
    let waits =
        plan(&zones, true, START + Duration::from_secs(60)).into_iter().map(|plan| plan.report.pods[0].wait.word());
    assert_eq!(waits.collect::<Vec<_>>(), ["seal", "group-gap"]);
}

#[test]
fn a_request_to_restart_the_last_pod_does_not_hold_the_update_up() {
    let mut world = World::deployment(1, &[]);
    world.apply(&Description { strategy: Strategy::Recreate, ..description(Kind::Deployment, &[("delay", "5s")]) });
    (world.pod(0).eviction_seen, world.pod(0).eviction) = (Some(START), crate::EvictionDetails::parse("restart"));
    assert_eq!(world.wait_of(0), Wait::LastOpen);
    world.sets()[0].replicas = 0;
    world.pass(5);
    assert!(world.workload.pods.is_empty());
}
