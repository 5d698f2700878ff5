//! Evictions as departures.

use super::world::World;
use crate::{DisruptionBudget, Step, Wait, plan};

fn evict(world: &mut World, pods: &[u32]) {
    for pod in pods {
        world.pod(*pod).eviction_seen = Some(world.now);
    }
    world.settle();
}

#[test]
fn evictions_are_drained_one_at_a_time_unless_max_draining_says_more() {
    for (policy, closed) in [(&[][..], vec![0]), (&[("max-draining", "2")], vec![0, 1])] {
        let mut world = World::stateful_set(4, policy);
        evict(&mut world, &[0, 1, 2]);
        world.pass(60);
        assert_eq!((world.closed(), world.released()), (closed.clone(), closed));
    }
}

#[test]
fn an_abandoned_eviction_reopens_its_pod() {
    let mut world = World::deployment(2, &[]);
    evict(&mut world, &[0]);
    world.pass(119);
    assert_eq!(world.released(), [0]);
    world.pass(1);
    assert_eq!((world.closed(), world.released()), (vec![], vec![]));
}

#[test]
fn the_last_open_ready_pod_is_never_closed() {
    let mut world = World::stateful_set(3, &[("max-draining", "3")]);
    world.pod(2).ready = false;
    evict(&mut world, &[0, 1]);
    assert_eq!((world.closed(), world.wait_of(1)), (vec![0], Wait::LastOpen));
}

#[test]
fn a_budget_counts_closed_pods_as_down() {
    let mut world = World::stateful_set(3, &[]);
    let name = "budget".to_owned();
    world.workload.budgets.push(DisruptionBudget {
        name: name.clone(),
        allowed: 2,
        closed: 2,
        pods: vec!["w-0".to_owned()],
    });
    evict(&mut world, &[0]);
    assert_eq!(world.wait_of(0), Wait::Budget { name });
    world.workload.budgets[0].allowed = 3;
    world.settle();
    assert_eq!(world.closed(), [0]);
}

#[test]
fn a_pod_keeps_its_clock_when_its_cause_changes() {
    let mut world = World::stateful_set(3, &[]);
    evict(&mut world, &[2]);
    world.pass(50);
    world.declare(2);
    world.pass(10);
    assert_eq!(world.workload.replicas, 2);
}

#[test]
fn a_closed_pod_keeps_its_place_when_it_turns_out_to_need_no_drain() {
    let mut world = World::stateful_set(4, &[]);
    evict(&mut world, &[0, 1]);
    world.pod(0).annotations.force = Some("stuck".to_owned());
    world.settle();
    assert_eq!((world.released(), world.pod(1).annotations.epoch), (vec![0], 0));
}

#[test]
fn a_closing_that_may_have_been_lost_is_resent_only_while_the_pod_can_be_spared() {
    for (is_other_ready, allowed, is_resent) in [(true, 1, true), (false, 1, false), (true, 0, false)] {
        let mut world = World::stateful_set(2, &[]);
        let budget = DisruptionBudget { name: "budget".to_owned(), allowed, closed: 1, pods: vec!["w-0".to_owned()] };
        world.workload.budgets.push(budget);
        world.pod(0).close_in_flight = true;
        world.pod(1).ready = is_other_ready;
        evict(&mut world, &[0]);
        assert_eq!(world.pod(0).annotations.is_leaving(), is_resent, "{is_other_ready} {allowed}");
    }
}

#[test]
fn the_next_evicted_pod_is_closed_only_once_an_abandoned_one_has_reopened() {
    let mut world = World::stateful_set(3, &[]);
    evict(&mut world, &[0]);
    world.pass(100);
    evict(&mut world, &[1]);
    world.sidecar(0).down = true;
    world.pass(30);
    assert_eq!((world.closed(), world.wait_of(1)), (vec![0], Wait::Slot { limit: 1 }));
    world.sidecar(0).down = false;
    world.pass(5);
    assert_eq!(world.closed(), [1]);
}

#[test]
fn a_crashed_pod_that_a_cancel_could_not_reopen_keeps_its_place_when_the_drain_resumes() {
    let mut world = World::stateful_set(3, &[]);
    evict(&mut world, &[0]);
    (world.sidecar(0).down, world.drain().cancelled) = (true, true);
    (world.pod(0).application_down, world.pod(0).no_writable_volume) = (true, true);
    evict(&mut world, &[1]);
    world.drain().cancelled = false;
    let steps = plan(std::slice::from_ref(&world.workload), true, world.now).remove(0).steps;
    let marked: Vec<_> = steps.iter().filter(|step| matches!(step, Step::Mark { .. })).filter_map(Step::pod).collect();
    assert_eq!(marked, [&world.pod(0).object_version]);
}

#[test]
fn a_pod_that_can_never_reopen_holds_no_eviction_up() {
    let mut world = World::stateful_set(3, &[]);
    world.sidecar(0).irreversible = true;
    evict(&mut world, &[0]);
    world.pass(100);
    evict(&mut world, &[1]);
    world.pass(30);
    assert_eq!(world.closed(), [0, 1]);
}

#[test]
fn a_pod_that_is_evicted_again_while_it_reopens_gets_the_place_before_an_open_one() {
    let mut world = World::stateful_set(3, &[]);
    evict(&mut world, &[1]);
    world.sidecar(1).down = true;
    world.pass(130);
    evict(&mut world, &[0, 1]);
    assert_eq!(world.closed(), [1]);
}

#[test]
fn a_pod_whose_closing_may_yet_land_keeps_its_place_when_it_turns_out_to_need_no_drain() {
    let mut world = World::stateful_set(4, &[]);
    for pod in [0, 1] {
        world.pod(pod).eviction_seen = Some(world.now);
    }
    (world.pod(0).close_in_flight, world.pod(0).annotations.force) = (true, Some("stuck".to_owned()));
    let steps = plan(std::slice::from_ref(&world.workload), true, world.now).remove(0).steps;
    let closes = |step: &Step| matches!(step, Step::Mark { pod, annotations, .. } if pod.name == "w-1" && annotations.is_leaving());
    assert!(!steps.iter().any(closes), "{steps:?}");
}
