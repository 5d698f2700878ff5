//! A declared size: the coordinator drains, then scales.

use super::world::World;
use crate::{Phase, ReplicaSet, Step, Wait, plan};

#[test]
fn each_pod_has_its_own_clock() {
    for mut world in [World::stateful_set(10, &[]), World::deployment(10, &[])] {
        world.declare(8);
        world.pass(40);
        world.declare(6);
        let mut sizes = Vec::new();
        for seconds in [19, 1, 39, 1] {
            world.pass(seconds);
            sizes.push(world.workload.replicas);
        }
        assert_eq!(sizes, [10, 8, 8, 6]);
    }
}

#[test]
fn a_finished_scale_ignores_no_new_size_not_even_zero() {
    let mut world = World::stateful_set(2, &[]);
    for size in [1, 0, 3] {
        world.declare(size);
        world.pass(60);
        assert_eq!(world.workload.replicas, size);
    }
}

#[test]
fn a_restart_neither_restarts_nor_shortens_a_clock() {
    let mut world = World::stateful_set(3, &[("replicas", "2")]);
    world.pass(30);
    world.restart();
    world.pass(29);
    assert_eq!(world.workload.replicas, 3);
    world.pass(1);
    assert_eq!(world.workload.replicas, 2);
}

#[test]
fn an_idle_workload_needs_no_step_and_no_timer() {
    let mut world = World::stateful_set(3, &[("replicas", "3")]);
    let plan = world.pass(3600);
    assert_eq!((plan.report.phase, plan.wake, world.log.len()), (Phase::Idle, None, 0));
}

#[test]
fn a_failing_check_outlasts_the_delay_and_keeps_lower_pods_unsealed() {
    let mut world = World::stateful_set(4, &[]);
    world.sidecar(3).check = Some(false);
    world.declare(2);
    let report = world.pass(600).report;
    assert!(report.phase == Phase::Blocked && report.reason.contains("queue_size is 7"), "{report:?}");
    assert_eq!(world.wait_of(2), Wait::HigherOrdinal { pod: "w-3".to_owned() });
    assert!(!world.sidecar(2).sealed);
    world.sidecar(3).check = Some(true);
    world.pass(1);
    assert_eq!(world.workload.replicas, 2);
}

#[test]
fn a_seal_waits_for_a_live_read() {
    let mut world = World::stateful_set(2, &[("replicas", "1")]);
    world.pass(59);
    let stale = plan(&[world.workload], false, world.now + std::time::Duration::from_secs(1)).remove(0);
    assert!(!stale.withheld.is_empty() && stale.steps.is_empty(), "{stale:?}");
}

#[test]
fn an_application_restart_takes_a_release_back() {
    let mut world = World::stateful_set(2, &[]);
    world.scale(1);
    world.pass(60);
    assert_eq!(world.released(), [1]);
    world.pod(1).restarts = 1;
    world.pass(59);
    assert_eq!(world.released(), [0; 0]);
    world.pass(2);
    assert_eq!(world.released(), [1]);
}

#[test]
fn a_direct_lowering_is_undone_and_closes_nothing() {
    let mut world = World::stateful_set(4, &[("replicas", "4")]);
    world.scale(1);
    assert_eq!((world.workload.replicas, world.closed()), (4, vec![]));
}

#[test]
fn a_writer_that_keeps_fighting_is_reported_and_answered_ever_more_slowly() {
    let mut world = World::stateful_set(3, &[("replicas", "3")]);
    let mut pauses = Vec::new();
    for _ in 0..4 {
        world.scale(1);
        pauses.push((0..600).take_while(|_| world.workload.replicas == 1 && world.pass(1).steps.is_empty()).count());
    }
    assert_eq!(pauses, [0, 5, 10, 20]);
    assert!(world.settle().report.conflict.is_some());
    assert_eq!(world.pass(3600).report.conflict, None);
}

#[test]
fn a_deployment_shrinks_only_once_it_has_one_replica_set() {
    let mut world = World::deployment(4, &[]);
    world.sets().push(ReplicaSet {
        name: "b".to_owned(),
        revision: 2,
        replicas: 1,
        observed: true,
        ..ReplicaSet::default()
    });
    let report = world.declare(2).report;
    assert!(report.phase == Phase::Blocked && report.reason.contains("settled"), "{report:?}");
    assert_eq!(world.closed(), [0; 0]);
    world.sets().pop();
    world.pass(60);
    assert_eq!(world.workload.replicas, 2);
}

#[test]
fn max_draining_closes_from_the_top_one_after_another() {
    let mut world = World::stateful_set(4, &[("replicas", "1"), ("max-draining", "1")]);
    for pod in [3, 2, 1] {
        assert_eq!(world.closed(), [pod]);
        world.pass(60);
        world.remove(pod);
        world.settle();
    }
    assert_eq!(world.workload.replicas, 1);
}

#[test]
fn the_drain_follows_the_size_until_it_is_the_source() {
    let mut world = World::stateful_set(3, &[("replicas", "5")]);
    assert_eq!(world.drain().replicas, 5);
    world.configure(&[("replicas-from", "drain")]);
    world.drain().replicas = 7;
    world.settle();
    assert!(matches!(world.log.last(), Some(Step::Scale { replicas: 7, .. })));
}

#[test]
fn a_size_is_not_lowered_while_its_replica_set_is_still_creating_pods() {
    let mut world = World::deployment(3, &[]);
    (world.workload.replicas, world.sets()[0].replicas, world.sets()[0].observed) = (5, 5, false);
    world.declare(3);
    assert_eq!(world.workload.replicas, 5);
    world.sets()[0].observed = true;
    world.settle();
    assert_eq!(world.workload.replicas, 3);
}

#[test]
fn a_new_leader_lists_the_pods_only_where_it_could_choose_others_than_the_last_one_did() {
    assert!(World::deployment(3, &[]).workload.needs_pods_listed());
    assert!(!World::stateful_set(3, &[]).workload.needs_pods_listed());
    assert!(!World::other_owner(&[&[]]).workload.needs_pods_listed());
}
