//! Rollouts. Each test makes Argo's moves itself: `a` is the stable ReplicaSet, and `b` the new one.

use super::world::{World, description, pod};
use crate::{Cause, Kind, Phase, Pod, PodLayout, ReplicaSet, Rollout, Wait, WorkloadConfig};

pub(super) fn rollout(replicas: u32, policy: &[(&str, &str)]) -> World {
    let mut world = World::deployment(replicas, &[]);
    let status = Rollout { stable_hash: "a".to_owned(), current_hash: "a".to_owned(), ..Rollout::default() };
    world.workload.layout = PodLayout::Sets { sets: world.sets().clone(), argo: Some(status) };
    world.configure(policy);
    world
}

pub(super) fn argo(world: &mut World) -> &mut Rollout {
    let PodLayout::Sets { argo: Some(argo), .. } = &mut world.workload.layout else { panic!("not a Rollout") };
    argo
}

/// Starts `b`, with pods numbered from 10.
pub(super) fn update(world: &mut World, replicas: u32) {
    "b".clone_into(&mut argo(world).current_hash);
    world.sets().push(ReplicaSet {
        name: "b".to_owned(),
        hash: "b".to_owned(),
        revision: 2,
        replicas,
        observed: true,
        ..ReplicaSet::default()
    });
    world.workload.pods.extend((10..10 + replicas).map(|index| Pod { revision: "b".to_owned(), ..pod(index, None) }));
    world.settle();
}

fn resize(world: &mut World, sizes: [u32; 2]) {
    world.sets().iter_mut().zip(sizes).for_each(|(set, size)| set.replicas = size);
    world.settle();
}

#[test]
fn the_retry_window_keeps_an_aborted_canary_through_the_steps_of_its_retry() {
    let mut world = rollout(3, &[("retry-window", "10m")]);
    update(&mut world, 3);
    argo(&mut world).aborted = true;
    resize(&mut world, [3, 0]);
    world.pass(300);
    assert_eq!(world.closed(), [10, 11, 12]);

    argo(&mut world).aborted = false;
    resize(&mut world, [3, 1]);
    world.pass(299);
    assert_eq!((world.closed().len(), world.workload.pods.len()), (2, 6));
    world.pass(1);
    assert_eq!((world.closed().len(), world.workload.pods.len()), (0, 4));
}

#[test]
fn max_draining_leaves_no_pod_ready_that_argo_has_let_go() {
    let mut world = rollout(3, &[("max-draining", "1")]);
    update(&mut world, 3);
    argo(&mut world).aborted = true;
    resize(&mut world, [3, 0]);
    assert_eq!(world.closed(), [10, 11, 12]);
    assert!((10..13).all(|index| world.sidecar(index).held));
}

#[test]
fn max_draining_still_paces_a_declared_scale_down_whose_pods_stay_ready() {
    let mut world = rollout(3, &[("max-draining", "1"), ("replicas", "1")]);
    assert_eq!(world.closed(), [2]);
    assert!(!world.sidecar(2).held);
}

#[test]
fn a_scale_down_in_mid_update_is_drained_as_one_and_has_no_retry_window() {
    let mut world = rollout(2, &[("drain-on", "scale-down"), ("retry-window", "1h")]);
    update(&mut world, 2);
    world.workload.replicas = 1;
    resize(&mut world, [1, 1]);
    world.pass(59);
    assert_eq!(world.which(|pod| pod.annotations.cause == Some(Cause::ScaleDown)), [1, 11]);
    world.pass(1);
    assert_eq!(world.which(|_| true), [0, 10]);
}

#[test]
fn a_scale_down_does_not_cut_the_retry_window_short() {
    let mut world = rollout(3, &[("retry-window", "1h")]);
    update(&mut world, 3);
    resize(&mut world, [3, 2]);
    world.pass(120);
    world.workload.replicas = 2;
    world.pass(120);
    assert_eq!(world.closed(), [12]);
}

#[test]
fn a_declared_scale_down_reopens_its_pods_for_an_update_and_chooses_again_after_it() {
    let mut world = rollout(2, &[("replicas", "1")]);
    assert_eq!(world.closed(), [1]);
    update(&mut world, 2);
    assert_eq!(world.pass(600).report.phase, Phase::Blocked);
    assert_eq!((world.closed(), world.workload.replicas), (vec![], 2));

    "b".clone_into(&mut argo(&mut world).stable_hash);
    resize(&mut world, [0, 2]);
    assert_eq!(world.closed(), [0, 1, 11]);
}

#[test]
fn an_eviction_does_not_close_the_only_active_pod_because_a_preview_is_up() {
    let mut world = rollout(1, &[]);
    update(&mut world, 1);
    world.pod(0).eviction_seen = Some(world.now);
    assert_eq!(world.wait_of(0), Wait::LastOpen);

    resize(&mut world, [0, 1]);
    assert_eq!(world.closed(), [0]);
}

#[test]
fn the_deadline_is_warned_of_wherever_argo_would_wait_for_held_pods() {
    let warns = |policy: &[(&str, &str)]| {
        let description = description(Kind::Rollout, &[&[("delay", "10m")], policy].concat());
        WorkloadConfig::read(&description, false).warnings.concat().contains("progressDeadlineSeconds")
    };
    assert!(warns(&[("replicas", "2")]));
    assert!(warns(&[("drain-on", "scale-down")]));
    assert!(!warns(&[("drain-on", "scale-down"), ("replicas", "2")]));
    assert!(!warns(&[("delay", "9m")]));
}

#[test]
fn an_experiments_pod_is_drained_for_either_cause_and_never_taken_for_the_canary() {
    for drain_on in ["update", "scale-down"] {
        let mut world = rollout(2, &[("drain-on", drain_on), ("retry-window", "1h")]);
        let (name, hash) = ("experiment".to_owned(), "b".to_owned());
        world.sets().insert(
            0,
            ReplicaSet {
                name,
                hash,
                revision: 0,
                replicas: 1,
                observed: true,
                is_experiment: true,
                ..ReplicaSet::default()
            },
        );
        world.workload.pods.push(Pod { revision: "experiment".to_owned(), ..pod(7, None) });
        update(&mut world, 1);
        assert_eq!(world.closed(), [0; 0]);

        world.sets()[0].replicas = 0;
        world.pass(59);
        assert_eq!(world.closed(), [7]);
        world.pass(1);
        assert_eq!((world.which(|_| true), world.sidecar(7).sealed), (vec![0, 1, 10], true));
    }
}

#[test]
fn the_surplus_after_generations_that_no_plan_saw_is_drained_since_a_size_may_have_come_and_gone() {
    for (edits, closed) in [(1, vec![]), (2, vec![11])] {
        let mut world = rollout(3, &[("drain-on", "scale-down")]);
        update(&mut world, 2);
        world.workload.generation += edits;
        resize(&mut world, [3, 1]);
        assert_eq!(world.closed(), closed);
        assert_eq!((world.drain().replicas, world.workload.has_missed_a_generation()), (3, false));
        world.pass(61);
        assert_eq!(world.which(|_| true), [0, 1, 2, 10]);
    }
}
