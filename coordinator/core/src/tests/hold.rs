//! Hold mode and drained updates: someone else changes the workload, and the pod gate waits for the release.

use super::world::{World, object_version, pod};
use crate::{Cause, DrainAnnotations, Ingest, Pod, PodLayout, ReplicaSet, Step, VolumeClaim, Wait, plan};

#[test]
fn held_pods_are_released_after_their_delay_and_the_workload_is_never_written() {
    let mut world = World::stateful_set(5, &[]);
    world.scale(2);
    world.pass(59);
    assert_eq!((world.closed(), world.released()), (vec![2, 3, 4], vec![]));
    world.pass(1);
    assert_eq!(world.released(), [2, 3, 4]);
    assert!(!world.log.iter().any(|step| matches!(step, Step::Scale { .. } | Step::Delete { .. })));
}

#[test]
fn the_pods_of_a_scale_up_that_the_cache_has_not_heard_of_are_not_closed() {
    let closes = |steps: &[Step]| steps.iter().any(|step| matches!(step, Step::Mark { .. }));
    for mut world in [World::stateful_set(2, &[]), World::deployment(2, &[])] {
        world.workload.pods.push(Pod { ready: false, ..pod(2, Some(2)) });
        let cached = |world: &World| plan(std::slice::from_ref(&world.workload), false, world.now).remove(0);
        assert!(!closes(&cached(&world).steps) && closes(&cached(&world).withheld));

        // Once the controller has counted the pod, it is a surplus, and closing it costs no read.
        world.workload.counted = 3;
        if let PodLayout::Sets { sets, .. } = &mut world.workload.layout {
            sets[0].counted = 3;
        }
        assert!(closes(&cached(&world).steps));
    }
}

#[test]
fn raising_the_first_ordinal_drains_the_pods_below_it() {
    let mut world = World::stateful_set(4, &[]);
    world.ordinals().start = 2;
    world.settle();
    assert_eq!(world.closed(), [0, 1]);
}

#[test]
fn under_parallel_too_a_stuck_pod_keeps_those_below_it() {
    let mut world = World::stateful_set(4, &[]);
    world.ordinals().ordered = false;
    world.sidecar(3).down = true;
    world.scale(2);
    world.pass(60);
    assert_eq!((world.released(), world.wait_of(2)), (vec![], Wait::HigherOrdinal { pod: "w-3".to_owned() }));
}

#[test]
fn a_bystander_that_turns_not_ready_does_not_take_the_drained_pods_place() {
    let mut world = World::deployment(3, &[]);
    world.scale(2);
    assert_eq!(world.closed(), [2]);
    world.pod(0).ready = false;
    world.pass(60);
    assert_eq!(world.which(Pod::is_open), [0, 1]);
    assert_eq!(world.workload.pods.len(), 2);
}

#[test]
fn a_held_pod_reopens_when_an_open_one_dies() {
    let mut world = World::deployment(4, &[]);
    world.scale(3);
    world.pass(10);
    world.scale(2);
    world.remove(0);
    world.settle();
    assert_eq!(world.closed(), [3], "the pod whose clock is further along stays closed");
}

#[test]
fn a_released_pod_is_deleted_only_once_its_replica_set_has_seen_the_size() {
    let mut world = World::deployment(2, &[]);
    world.sets()[0].observed = false;
    world.scale(1);
    world.pass(60);
    assert_eq!(world.released(), [1]);
    world.sets()[0].observed = true;
    world.settle();
    assert_eq!(world.workload.pods.len(), 1);
}

fn mid_update(policy: &[(&str, &str)]) -> World {
    let mut world = World::deployment(2, policy);
    world.sets()[0].replicas = 1;
    world.sets().push(ReplicaSet {
        name: "b".to_owned(),
        revision: 2,
        replicas: 1,
        observed: true,
        ..ReplicaSet::default()
    });
    world.workload.pods.push(Pod { revision: "b".to_owned(), ..pod(9, None) });
    world.settle();
    world
}

#[test]
fn an_update_drains_the_old_pods_and_an_undo_reuses_them() {
    let mut world = mid_update(&[]);
    assert_eq!((world.closed(), world.pod(1).annotations.cause), (vec![1], Some(Cause::Update)));
    (world.sets()[0].replicas, world.sets()[0].revision, world.sets()[1].replicas) = (2, 3, 0);
    world.settle();
    assert_eq!(world.closed(), [9]);
}

#[test]
fn an_update_that_is_not_drained_waits_for_nothing() {
    assert_eq!(mid_update(&[("drain-on", "scale-down")]).which(|_| true), [0, 9]);
}

#[test]
fn a_stateful_set_update_drains_from_the_top_and_never_its_last_open_pod() {
    let mut world = World::stateful_set(3, &[]);
    world.ordinals().update_revision = "b".to_owned();
    world.settle();
    assert_eq!(world.closed(), [2]);
    let mut single = World::stateful_set(1, &[]);
    single.ordinals().update_revision = "b".to_owned();
    assert_eq!(single.wait_of(0), Wait::LastOpen);
}

#[test]
fn a_pod_that_is_back_in_range_stops_owning_its_claim() {
    let mut world = World::stateful_set(3, &[]);
    world.ordinals().deletes_claims = true;
    world.pod(2).claims = vec!["data-w-2".to_owned()];
    world.claims.push(VolumeClaim {
        object_version: object_version("data-w-2"),
        owner_pod: Some(object_version("w-2").uid),
        ..VolumeClaim::default()
    });
    world.scale(2);
    assert!(world.claims[0].owner_pod.is_some(), "a pod that goes takes its claim along, as asked");
    world.scale(3);
    assert_eq!(world.claims[0].owner_pod, None);
}

#[test]
fn a_closing_that_was_lost_is_not_resent_beside_a_pod_that_has_been_closed_since() {
    let mut world = World::stateful_set(3, &[("max-draining", "1")]);
    world.pod(2).close_in_flight = true;
    world.pod(1).annotations =
        DrainAnnotations { ingest: Some(Ingest::Closed), epoch: 1, ..DrainAnnotations::default() };
    world.sidecar(1).down = true;
    world.scale(1);
    assert!(world.pod(2).is_open());
}
