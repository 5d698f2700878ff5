//! Which of a ReplicaSet's pods leave: they keep the spread that the template asks for.

use super::world::{World, description};
use crate::config::Description;
use crate::{Kind, Placement};

const ZONE: &str = "topology.kubernetes.io/zone";

/// Each pod as its zone's letter and its node's digit. The later pods are the newer ones.
fn placed(nodes: &[&str], spread_keys: &[&str]) -> World {
    let mut world = World::deployment(u32::try_from(nodes.len()).unwrap(), &[]);
    for (pod, node) in world.workload.pods.iter_mut().zip(nodes) {
        pod.placement = Placement { node: (*node).into(), labels: format!("{ZONE}={},", &node[..1]).into() };
    }
    let spread_keys = spread_keys.iter().map(|key| (*key).to_owned()).collect();
    world.apply(&Description { spread_keys, ..description(Kind::Deployment, &[]) });
    world
}

/// The nodes of the pods that are left at this size.
fn shrink(world: &mut World, size: u32) -> Vec<String> {
    world.scale(size);
    world.pass(61);
    world.workload.pods.iter().map(|pod| pod.placement.node.to_string()).collect()
}

#[test]
fn each_zone_keeps_a_pod_whether_the_size_falls_step_by_step_or_at_once() {
    for sizes in [&[5, 4, 3][..], &[3]] {
        let mut world = placed(&["a1", "a2", "b1", "b2", "c1", "c2"], &[ZONE]);
        let left = sizes.iter().map(|size| shrink(&mut world, *size)).collect::<Vec<_>>();
        assert_eq!(left[sizes.len() - 1], ["a1", "b1", "c1"]);
    }
}

#[test]
fn a_size_that_falls_again_in_mid_drain_keeps_the_spread_too() {
    let mut world = placed(&["a1", "a2", "b1", "b2", "c1", "c2"], &[ZONE]);
    world.scale(5);
    world.scale(4);
    assert_eq!(shrink(&mut world, 3), ["a1", "b1", "c1"]);
}

#[test]
fn no_placement_is_left_more_skewed_than_it_need_be() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let nodes: Vec<_> = (0..9).map(|_| ["a1", "a2", "b1", "b2", "c1"][rng.usize(..5)]).collect();
        let left = shrink(&mut placed(&nodes, &["kubernetes.io/hostname", ZONE]), rng.u32(1..9));
        let counts = ['a', 'b', 'c'].map(|zone| {
            let before = nodes.iter().filter(|node| node.starts_with(zone)).count();
            (before, left.iter().filter(|node| node.starts_with(zone)).count())
        });
        let most = counts.iter().map(|(_, after)| *after).max().unwrap();
        assert!(counts.iter().all(|(before, after)| after == before || after + 1 >= most), "seed {seed}: {counts:?}");
    }
}

#[test]
fn the_users_deletion_cost_comes_before_the_spread() {
    let mut world = placed(&["a1", "b1", "b2"], &[ZONE]);
    world.pod(0).cost = -1;
    assert_eq!(shrink(&mut world, 2), ["b1", "b2"]);
}

#[test]
fn without_a_spread_a_crowded_node_gives_up_a_pod_before_the_newest_goes() {
    assert_eq!(shrink(&mut placed(&["a1", "a1", "b1"], &[]), 2), ["a1", "b1"]);
    assert_eq!(shrink(&mut placed(&["a1", "b1", "b2"], &[]), 2), ["a1", "b1"]);
}

#[test]
fn under_a_cancel_the_choice_holds_although_both_pods_are_given_room_for_an_eviction() {
    let mut world = World::deployment(2, &[("drain-on", "scale-down"), ("max-unavailable", "2")]);
    world.scale(1);
    world.drain().cancelled = true;
    for pod in &mut world.workload.pods {
        pod.eviction_seen = Some(world.now);
    }
    world.pass(10);
    assert_eq!(world.closed().len(), 1);
}
