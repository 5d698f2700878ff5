//! `min-open`: how many pods an update or an eviction must leave, and the warning for a workload that has no more.

use super::world::{World, description};
use crate::{Kind, PodLayout, Rollout, Wait, WorkloadConfig};

pub(super) fn lone_pod(kind: Kind, policy: &[(&str, &str)]) -> World {
    let mut world =
        if kind == Kind::StatefulSet { World::stateful_set(1, policy) } else { World::deployment(1, policy) };
    if let (Kind::Rollout, PodLayout::Sets { argo, .. }) = (kind, &mut world.workload.layout) {
        *argo = Some(Rollout { stable_hash: "a".to_owned(), current_hash: "a".to_owned(), ..Rollout::default() });
    }
    world
}

/// Argo restarts a Rollout by evicting its pods, and asks again every 30 s.
#[test]
fn a_lone_pod_of_any_kind_is_evicted_only_with_0_and_then_after_its_delay() {
    for kind in Kind::ALL {
        for (policy, goes_at_try) in [(&[][..], None), (&[("min-open", "0")], Some(2))] {
            let mut world = lone_pod(kind, policy);
            let went = (0..10).find(|_| {
                world.pass(30);
                world.try_evict(0)
            });
            assert_eq!(went, goes_at_try, "{kind:?}");
        }
    }
}

#[test]
fn an_update_of_a_lone_pod_that_is_blocked_goes_on_once_it_is_0() {
    let mut world = lone_pod(Kind::StatefulSet, &[]);
    world.ordinals().update_revision = "b".to_owned();
    assert_eq!(world.wait_of(0), Wait::LastOpen);
    world.configure(&[("min-open", "0")]);
    world.pass(60);
    assert_eq!(world.released(), [0]);
}

#[test]
fn evictions_leave_just_that_many_pods_open_and_a_scale_down_ignores_it() {
    for limit in 0..=5 {
        let mut world = World::stateful_set(4, &[("min-open", &limit.to_string()), ("max-draining", "4")]);
        assert!((0..4).all(|pod| !world.try_evict(pod)));
        assert_eq!(4 - world.closed().len(), limit.min(4));
        world.scale(0);
        assert_eq!(world.closed().len(), 4);
    }
}

#[test]
fn a_workload_with_no_pod_to_spare_is_warned_of() {
    let warning = |kind, policy: &[(&str, &str)], replicas| {
        WorkloadConfig::read(&description(kind, policy), false).lone_pod_warning(kind, replicas).unwrap_or_default()
    };
    for (kind, policy, replicas, words) in [
        (
            Kind::StatefulSet,
            &[][..],
            1,
            "an update or a node drain will be blocked; add a replica, or accept the outage",
        ),
        (Kind::Deployment, &[("replicas", "1")], 5, "at 1, a node drain"),
        (Kind::Rollout, &[], 1, "restartAt"),
        (Kind::Deployment, &[("min-open", "3")], 2, "with 2 pods"),
    ] {
        assert!(warning(kind, policy, replicas).contains(words), "{}", warning(kind, policy, replicas));
    }
    for (policy, replicas) in [(&[][..], 0), (&[], 2), (&[("min-open", "0")], 1), (&[("drain-on", "scale-down")], 1)] {
        assert_eq!(warning(Kind::StatefulSet, policy, replicas), "");
    }
}
