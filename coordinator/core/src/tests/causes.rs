//! Telling a scale-down from an update, where only the first is drained.

use super::world::{World, pod};
use crate::{Cause, Pod, PodLayout, ReplicaSet, Rollout, plan};

const POLICY: [(&str, &str); 1] = [("drain-on", "scale-down")];

/// An update from the ReplicaSet `a` to `b`, whose pods are numbered from 10.
fn mid_update(size: u32, [old, new]: [u32; 2], is_rollout: bool) -> World {
    let mut world = World::deployment(old, &POLICY);
    let set = ReplicaSet {
        name: "b".to_owned(),
        hash: "b".to_owned(),
        revision: 2,
        replicas: new,
        observed: true,
        ..ReplicaSet::default()
    };
    world.sets().push(set);
    world.workload.pods.extend((10..10 + new).map(|index| Pod { revision: "b".to_owned(), ..pod(index, None) }));
    (world.workload.replicas, world.drain().replicas) = (size, size);
    if is_rollout {
        let status = Rollout { stable_hash: "a".to_owned(), current_hash: "b".to_owned(), ..Rollout::default() };
        world.workload.layout = PodLayout::Sets { sets: world.sets().clone(), argo: Some(status) };
    }
    world
}

#[test]
fn a_scale_down_at_any_point_of_an_update_drains_every_pod_that_it_takes() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let sizes = [rng.u32(2..=6), rng.u32(1..=5)];
        let mut world = mid_update(6, sizes, rng.bool());
        if rng.bool() {
            world.configure(&[POLICY[0], ("max-draining", "1")]);
        }
        // The cache sees the workload's new size first, and the ReplicaSets' a little later.
        (world.workload.replicas, world.workload.observed) = (rng.u32(1..6), false);
        world.settle();
        let lowered = [rng.u32(..sizes[0]), rng.u32(..=sizes[1])];
        (world.sets()[0].replicas, world.sets()[1].replicas) = lowered.into();
        world.workload.observed = true;
        if rng.bool() {
            world.restart();
        }
        let before = world.which(|_| true);
        world.pass(59);
        assert_eq!(world.which(|_| true), before, "seed {seed}");
        world.pass(700);
        assert_eq!(world.workload.pods.len(), (lowered[0] + lowered[1]) as usize, "seed {seed}");
        let gone = before.into_iter().filter(|index| !world.which(|_| true).contains(index)).collect::<Vec<_>>();
        assert!(gone.into_iter().all(|index| world.sidecar(index).sealed), "seed {seed}");
    }
}

#[test]
fn once_a_scale_down_has_closed_its_pods_the_update_goes_on_undrained() {
    let mut world = mid_update(4, [4, 1], false);
    world.scale(2);
    assert_eq!(
        (world.which(|pod| pod.annotations.cause == Some(Cause::ScaleDown)), world.drain().replicas),
        (vec![2, 3], 2)
    );
    world.sets()[0].replicas = 1;
    world.settle();
    assert_eq!(world.which(|_| true), [0, 2, 3, 10]);
}

#[test]
fn the_earlier_size_is_forgotten_only_on_a_live_read() {
    let mut world = mid_update(4, [4, 1], false);
    world.workload.replicas = 2;
    let stale = plan(&[world.workload], false, world.now).remove(0);
    assert_eq!((stale.steps.len(), stale.withheld.len()), (0, 1));
}

#[test]
fn a_scale_down_that_is_cancelled_and_resumed_after_an_update_has_begun_is_still_drained() {
    let mut world = mid_update(4, [4, 1], false);
    world.scale(2);
    world.drain().cancelled = true;
    world.settle();
    assert_eq!((world.closed(), world.drain().replicas), (vec![], 2));
    world.drain().cancelled = false;
    world.pass(59);
    assert_eq!(world.closed(), [2, 3]);

    world.scale(4);
    assert_eq!(world.which(|pod| pod.annotations.cause.is_some()), [0; 0]);
}

#[test]
fn a_direct_write_of_a_declared_size_that_was_waiting_for_an_update_is_still_drained() {
    let mut world = mid_update(4, [4, 1], false);
    world.configure(&[POLICY[0], ("replicas", "1")]);
    assert_eq!(world.closed(), [0; 0]);
    world.scale(1);
    assert_eq!(world.which(|pod| pod.is_leaving_for(Cause::ScaleDown)), [1, 2, 3]);
}

#[test]
fn a_size_that_rose_and_fell_while_the_workload_was_invalid_is_still_a_scale_down() {
    let mut world = mid_update(2, [2, 1], false);
    world.configure(&[POLICY[0], ("delay", "soon")]);
    world.workload.pods.push(pod(2, None));
    world.scale(2);
    world.configure(&POLICY);
    assert_eq!(world.which(|pod| pod.is_leaving_for(Cause::ScaleDown)), [2]);
}

#[test]
fn a_declared_size_that_is_overwritten_and_put_back_in_mid_update_is_still_a_scale_down() {
    let mut world = mid_update(2, [2, 2], false);
    world.configure(&[POLICY[0], ("replicas", "2")]);
    world.workload.replicas = 4;
    world.settle();
    world.workload.replicas = 2;
    (world.sets()[0].replicas, world.sets()[1].replicas) = (1, 1);
    world.pass(59);
    assert_eq!((world.workload.pods.len(), world.closed().len()), (4, 2));
}

#[test]
fn putting_a_declared_size_back_does_not_forget_that_it_was_higher_in_this_update() {
    let mut world = mid_update(4, [2, 2], true);
    world.configure(&[POLICY[0], ("replicas", "4")]);
    world.configure(&[POLICY[0], ("replicas", "2")]);
    // Somebody writes the size 1, Argo shrinks both ReplicaSets, and the coordinator writes 2.
    (world.sets()[0].replicas, world.sets()[1].replicas) = (1, 1);
    (world.workload.replicas, world.workload.history) = (2, world.workload.history.scaled(2));
    world.pass(59);
    assert_eq!(world.which(|pod| pod.is_leaving_for(Cause::ScaleDown)), [1, 11]);
}

#[test]
fn a_size_that_rose_and_fell_with_no_leader_drains_the_canary_s_surplus_too() {
    for policy in [&POLICY[..], &[POLICY[0], ("max-draining", "1")]] {
        let mut world = mid_update(3, [3, 2], true);
        world.configure(policy);
        // Only the stable ReplicaSet's third pod shows that the size was ever more than 2.
        (world.workload.replicas, world.drain().replicas) = (2, 2);
        (world.sets()[0].replicas, world.sets()[1].replicas) = (2, 1);
        world.pass(59);
        assert_eq!(world.workload.pods.len(), 5);
        world.pass(200);
        let left = world.which(|_| true);
        let gone: Vec<_> = [0, 1, 2, 10, 11].into_iter().filter(|index| !left.contains(index)).collect();
        assert!(gone.len() == 2 && gone.iter().all(|index| world.sidecar(*index).sealed), "{gone:?}");
        assert_eq!(world.drain().replicas, 2);
    }
}

#[test]
fn a_scale_down_that_is_taken_back_before_argo_has_seen_that_is_no_update() {
    let mut world = mid_update(2, [2, 2], true);
    "b".clone_into(&mut super::argo::argo(&mut world).stable_hash);
    (world.sets()[1].replicas, world.sets()[1].sized_for) = (1, Some(1));
    world.pass(59);
    assert_eq!(world.which(|pod| pod.is_leaving_for(Cause::ScaleDown)), [11]);
}
