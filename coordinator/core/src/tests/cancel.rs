//! Every way of taking a drain back.

use std::sync::Arc;

use super::world::{World, pod};
use crate::{DrainAnnotations, Ingest, Phase, Pod, ReplicaSet};

#[test]
fn a_failed_cancel_is_retried_and_the_label_waits_for_it() {
    let mut world = World::stateful_set(5, &[]);
    world.sidecar(4).down = true;
    world.declare(2);
    (world.sidecar(4).down, world.sidecar(3).down) = (false, true);
    world.declare(5);
    assert_eq!((world.closed(), world.wait_of(3).word()), (vec![3], "unreachable"));
    world.sidecar(3).down = false;
    assert_eq!(world.pass(5).report.phase, Phase::Idle);
    assert!((0..5).all(|pod| world.sidecar(pod).closed_at.is_none() && world.pod(pod).is_open()));
}

#[test]
fn a_drain_that_never_ends_delays_no_scale_up_and_leaves_no_mark() {
    let mut world = World::stateful_set(3, &[]);
    world.sidecar(2).check = Some(false);
    world.declare(2);
    world.pass(600);
    world.declare(4);
    assert_eq!(world.workload.replicas, 4);
    assert_eq!(
        world.pod(2).annotations,
        DrainAnnotations { ingest: Some(Ingest::Open), epoch: 2, ..DrainAnnotations::default() }
    );
}

#[test]
fn a_seal_that_cannot_be_undone_blocks_and_is_retried_ever_more_rarely() {
    let mut world = World::stateful_set(2, &[]);
    world.sidecar(1).irreversible = true;
    world.scale(1);
    world.pass(60);
    world.scale(2);
    let steps = world.log.len();
    let report = world.pass(600).report;
    assert!(report.phase == Phase::Blocked && report.reason.contains("405"), "{report:?}");
    assert_eq!((world.closed(), world.released()), (vec![1], vec![]));
    assert!(world.log.len() - steps < 20);
}

#[test]
fn our_own_cancel_is_not_taken_for_a_manual_one() {
    let mut world = World::stateful_set(3, &[]);
    for size in [2, 3, 2] {
        world.declare(size);
        world.restart();
    }
    world.pass(60);
    assert_eq!((world.drain().cancelled, world.workload.replicas), (false, 2));
}

#[test]
fn a_delete_by_hand_before_the_stamp_is_a_manual_cancel() {
    let mut world = World::stateful_set(3, &[("replicas", "1")]);
    world.pod(2).annotations.prepared_at = None;
    world.sidecar(2).closed_at = None;
    world.restart();
    assert_eq!(world.settle().report.phase, Phase::Cancelled);
    assert_eq!(world.closed(), [0; 0]);
}

#[test]
fn a_manual_cancel_sticks_until_nothing_is_wanted_gone() {
    let mut world = World::stateful_set(3, &[("replicas", "1")]);
    world.sidecar(1).closed_at = None;
    world.pass(5);
    assert!(world.drain().cancelled);
    world.declare(2);
    world.pass(600);
    assert_eq!((world.workload.replicas, world.closed()), (3, vec![]));
    world.declare(3);
    assert!(!world.drain().cancelled);
}

#[test]
fn resuming_starts_a_new_clock() {
    let mut world = World::stateful_set(2, &[("replicas", "1")]);
    world.pass(50);
    for cancelled in [true, false] {
        world.drain().cancelled = cancelled;
        world.settle();
    }
    world.pass(59);
    assert_eq!(world.workload.replicas, 2);
    world.pass(1);
    assert_eq!(world.workload.replicas, 1);
}

#[test]
fn a_pod_whose_annotations_were_wiped_is_brought_past_its_sidecars_epoch() {
    let mut world = World::stateful_set(2, &[("replicas", "1")]);
    world.pod(1).annotations = DrainAnnotations::default();
    world.declare(2);
    world.pass(1);
    assert!(world.pod(1).is_open() && world.sidecar(1).closed_at.is_none());
}

#[test]
fn a_sidecar_that_says_open_but_could_not_save_that_keeps_its_closed_label() {
    let mut world = World::stateful_set(2, &[("replicas", "1")]);
    world.sidecar(1).cannot_save = true;
    world.declare(2);
    assert_eq!((world.closed(), world.sidecar(1).closed_at), (vec![1], None));
    world.sidecar(1).cannot_save = false;
    assert_eq!(world.pass(5).report.phase, Phase::Idle);
}

#[test]
fn a_cancel_outlasts_the_moment_in_which_a_workload_has_not_adopted_its_pods() {
    let mut world = World::stateful_set(2, &[]);
    world.scale(1);
    world.drain().cancelled = true;
    world.settle();
    world.workload.former_pods = std::mem::take(&mut world.workload.pods);
    world.workload.observed = false;
    let plans = crate::plan(std::slice::from_ref(&world.workload), true, world.now);
    assert_eq!(plans[0].steps, []);
}

#[test]
fn a_cancel_stands_for_a_surplus_pod_that_only_the_controller_has_counted() {
    let mut world = World::stateful_set(2, &[]);
    world.workload.counted = 3;
    world.drain().cancelled = true;
    world.settle();
    assert!(world.drain().cancelled);

    world.workload.counted = 2;
    world.settle();
    assert!(!world.drain().cancelled);
}

#[test]
fn opting_out_reopens_the_pods_and_then_deletes_the_drain() {
    let mut world = World::stateful_set(2, &[("replicas", "1")]);
    world.workload.config = Arc::default();
    world.settle();
    assert_eq!((world.closed(), world.sidecar(1).closed_at), (vec![], None));
    assert_eq!(world.workload.drain, None);
}

#[test]
fn deleting_the_drain_at_any_moment_changes_nothing() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut twins = [(); 2].map(|()| World::stateful_set(5, &[("replicas-from", "drain")]));
        for _ in 0..8 {
            let (size, cancelled, seconds) = (rng.u32(1..=5), rng.bool(), rng.u64(..50));
            for (world, is_deleted) in twins.iter_mut().zip([false, rng.bool()]) {
                (world.drain().replicas, world.drain().cancelled) = (size, cancelled);
                world.settle();
                world.workload.drain.take_if(|_| is_deleted);
                world.pass(seconds);
            }
            let [kept, deleted] = twins.each_ref().map(|it| (it.workload.replicas, it.closed(), &it.workload.drain));
            assert_eq!(deleted, kept, "seed {seed}");
        }
    }
}

#[test]
fn a_cancelled_drain_that_was_deleted_while_no_coordinator_ran_comes_back_cancelled() {
    for is_cancelled in [true, false] {
        let mut world = World::stateful_set(2, &[("replicas", "1")]);
        world.drain().cancelled = is_cancelled;
        world.settle();
        world.restart();
        world.workload.drain = None;
        world.pass(600);
        assert_eq!((world.drain().cancelled, world.workload.replicas == 2), (is_cancelled, is_cancelled));
    }
}

#[test]
fn a_cancelled_update_of_a_deployment_outlasts_a_moment_without_surplus() {
    let mut world = World::deployment(3, &[]);
    world.sets()[0].replicas = 2;
    world.sets().push(ReplicaSet { name: "b".to_owned(), revision: 2, replicas: 1, ..ReplicaSet::default() });
    world.workload.pods.push(Pod { revision: "b".to_owned(), ..pod(9, None) });
    world.drain().cancelled = true;
    world.remove(0);
    world.settle();
    assert!(world.drain().cancelled);

    (world.sets()[0].revision, world.sets()[1].replicas) = (3, 0);
    world.remove(9);
    world.settle();
    assert!(!world.drain().cancelled, "the update was undone");
}
