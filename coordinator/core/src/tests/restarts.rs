//! Evictions that `kubectl drainwell restart` asks for.

use super::world::World;
use crate::{Cause, EvictionDetails, Release, Wait};

const ONLY_SCALE_DOWNS: &[(&str, &str)] = &[("drain-on", "scale-down")];

fn ask(world: &mut World, index: u32, words: &str) {
    let now = world.now;
    let pod = world.pod(index);
    (pod.eviction_seen, pod.eviction) = (Some(now), EvictionDetails::parse(words));
    world.settle();
}

#[test]
fn a_restart_is_drained_although_the_workload_does_not_drain_evictions() {
    let mut world = World::stateful_set(3, ONLY_SCALE_DOWNS);
    ask(&mut world, 1, "restart");
    assert_eq!((world.closed(), world.released()), (vec![1], vec![]));
    assert!(!world.try_evict(1), "another evicter took the pod halfway");
    world.pass(60);
    assert_eq!(world.pod(1).annotations.released, Some(Release::Drained));
    assert!(world.try_evict(1));
}

#[test]
fn an_abandoned_restart_reopens_its_pod_and_leaves_later_evictions_as_they_were() {
    for (policy, passes_at_once) in [(ONLY_SCALE_DOWNS, true), (&[][..], false)] {
        let mut world = World::stateful_set(3, policy);
        ask(&mut world, 1, "restart,downtime");
        world.pass(120);
        assert_eq!((world.closed(), world.released()), (vec![], vec![]));
        let now = world.now;
        assert_eq!(world.pod(1).next_eviction(now), EvictionDetails::default());
        assert_eq!(world.try_evict(1), passes_at_once);
    }
}

#[test]
fn a_lone_pod_is_restarted_only_if_downtime_is_accepted() {
    let mut world = World::deployment(1, &[]);
    ask(&mut world, 0, "restart");
    assert_eq!((world.closed(), world.wait_of(0)), (vec![], Wait::LastOpen));
    ask(&mut world, 0, "restart,downtime");
    assert_eq!(world.closed(), [0]);
}

#[test]
fn a_cancel_stops_a_restart() {
    let mut world = World::stateful_set(3, ONLY_SCALE_DOWNS);
    ask(&mut world, 1, "restart");
    world.drain().cancelled = true;
    let plan = world.settle();
    assert_eq!((world.closed(), plan.report.cancelled_by.as_deref()), (vec![], Some("statefulset-w")));
}

#[test]
fn a_pod_that_was_released_for_an_update_which_is_then_undone_says_that_it_leaves_for_its_restart() {
    let mut world = World::stateful_set(3, &[]);
    world.ordinals().update_revision = "b".to_owned();
    world.pass(60);
    ask(&mut world, 2, "restart");
    assert_eq!((world.released(), world.pod(2).annotations.cause), (vec![2], Some(Cause::Update)));
    world.ordinals().update_revision = "a".to_owned();
    world.settle();
    assert_eq!((world.released(), world.pod(2).annotations.cause), (vec![2], Some(Cause::Eviction)));
}
