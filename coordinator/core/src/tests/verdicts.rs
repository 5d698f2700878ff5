//! The webhooks' answers.

use std::time::Duration;

use super::world::{World, description};
use crate::verdict::{self, Deletion, Eviction, Lowering, Owner, Zones};
use crate::{DisruptionBudget, Kind, Lifecycle, Release, WorkloadConfig};

fn gate(world: &mut World, pod: u32, live: bool) -> Deletion {
    verdict::gate(&world.pod(pod).clone(), Owner::Workload(&world.workload), live)
}

fn is_refused(gate: &Deletion) -> bool {
    matches!(gate, Deletion::Refuse(_))
}

#[test]
fn the_gate_passes_a_pod_only_once_it_is_released() {
    for mut world in [World::stateful_set(2, &[]), World::deployment(2, &[])] {
        world.workload.observed = false;
        world.scale(1);
        assert!(is_refused(&gate(&mut world, 1, true)));
        world.pod(1).annotations.released = Some(Release::Drained);
        assert_eq!(gate(&mut world, 1, false), Deletion::Pass);
        world.pod(1).annotations.released = Some(Release::NeverStarted);
        assert!(is_refused(&gate(&mut world, 1, true)), "it has started since");
    }
}

#[test]
fn the_gate_passes_a_pod_that_can_hold_nothing() {
    for lifecycle in [Lifecycle::Unscheduled, Lifecycle::Finished, Lifecycle::Terminating] {
        let mut world = World::stateful_set(1, &[("delay", "bad")]);
        assert!(is_refused(&gate(&mut world, 0, true)));
        world.pod(0).lifecycle = lifecycle;
        assert_eq!(gate(&mut world, 0, false), Deletion::Pass);
    }
}

#[test]
fn a_late_delete_for_an_earlier_size_is_not_taken_for_an_update() {
    let mut world = World::stateful_set(5, &[("drain-on", "scale-down")]);
    assert!(is_refused(&gate(&mut world, 4, true)));
    world.ordinals().update_revision = "b".to_owned();
    assert_eq!([gate(&mut world, 4, false), gate(&mut world, 4, true)], [Deletion::ReadLive, Deletion::Pass]);
    world.workload.observed = false;
    assert!(is_refused(&gate(&mut world, 4, true)));
    (world.workload.observed, world.workload.replicas) = (true, 4);
    assert!(is_refused(&gate(&mut world, 4, true)));
}

/// Whether it passes, and whether it is noted.
fn eviction(world: &mut World, pod: u32) -> (bool, bool) {
    match verdict::eviction(&world.pod(pod).clone(), &world.workload, &[], Zones::Cached, world.now) {
        Eviction::Pass => (true, false),
        Eviction::PassOnceNoted => (true, true),
        Eviction::Refuse(_) => (false, false),
        Eviction::RefuseAndNote(_) => (false, true),
        Eviction::ListZones | Eviction::AwaitRoom(_) => panic!("it has no zone budget"),
    }
}

#[test]
fn an_eviction_passes_while_its_node_still_has_time_for_the_drain_on_deletion() {
    let mut world = World::stateful_set(3, &[("delay", "5m")]);
    let node_ends = world.now + Duration::from_secs(120);
    for pod in &mut world.workload.pods {
        (pod.deletion.node_ends, pod.deletion.grace_period) = (Some(node_ends), Duration::from_secs(60));
    }
    // Karpenter asks again at most 10 s later.
    while !world.workload.pods.is_empty() {
        assert!(world.now + Duration::from_secs(60) <= node_ends, "they no longer have their whole grace period");
        for index in world.which(|_| true) {
            assert_eq!(world.try_evict(index), node_ends.since(world.now).as_secs() <= 75);
        }
        world.pass(10);
    }
}

#[test]
fn an_eviction_is_noted_and_refused_until_the_release() {
    let mut world = World::stateful_set(2, &[]);
    assert_eq!(eviction(&mut world, 0), (false, true));
    world.pod(0).eviction_seen = Some(world.now);
    world.pass(60);
    assert_eq!(eviction(&mut world, 0), (true, true));
}

#[test]
fn an_eviction_that_is_not_drained_still_respects_a_leaving_pod_and_the_budget() {
    let mut world = World::stateful_set(3, &[("drain-on", "scale-down")]);
    world.scale(2);
    assert_eq!([eviction(&mut world, 0), eviction(&mut world, 2)], [(true, false), (false, false)]);
    world.workload.budgets.push(DisruptionBudget {
        allowed: 1,
        closed: 1,
        pods: vec!["w-0".to_owned()],
        ..DisruptionBudget::default()
    });
    assert_eq!(eviction(&mut world, 0), (false, false));
}

#[test]
fn refuse_admits_a_lowering_only_as_far_as_pods_are_released() {
    for mut world in [World::stateful_set(3, &[]), World::deployment(3, &[])] {
        world.sidecar(2).check = Some(false);
        world.configure(&[("replicas", "2"), ("direct-scale", "refuse")]);
        assert!(matches!(verdict::lowering(&world.workload, 2, 0), Lowering::Refuse(_)));
        world.pass(61);
        assert!(matches!(verdict::lowering(&world.workload, 2, 0), Lowering::Refuse(_)));
        world.pod(2).annotations.released = Some(crate::Release::Drained);
        assert_eq!(verdict::lowering(&world.workload, 2, 0), Lowering::Allow);
        assert!(matches!(verdict::lowering(&world.workload, 1, 0), Lowering::Refuse(_)));
    }
}

#[test]
fn allow_warns_only_where_a_size_is_declared() {
    let lowering = |policy| verdict::lowering(&World::stateful_set(3, policy).workload, 1, 0);
    assert_eq!(lowering(&[]), Lowering::Allow);
    assert!(matches!(lowering(&[("replicas", "3")]), Lowering::Warn(_)));
}

#[test]
fn a_raise_is_warned_of_unless_it_will_stand() {
    let raising = |policy, after| verdict::raising(&World::stateful_set(3, policy).workload, 2, after);
    assert_eq!(
        [raising(&[], 5), raising(&[("replicas", "3")], 3), raising(&[("replicas", "3")], 2)],
        [None, None, None]
    );
    let cases: [(&[_], _); 3] = [
        (&[("replicas", "3")], "set drainwell.dev/replicas instead"),
        (&[("replicas-from", "drain")], "scale the Drain statefulset-w instead"),
        (&[("replicas-from", "Widget/w")], "scale widget/w instead"),
    ];
    for (policy, advice) in cases {
        assert!(raising(policy, 5).unwrap().ends_with(advice), "{policy:?}");
    }
}

#[test]
fn whatever_an_undo_brings_back_the_policy_stays_and_other_annotations_do_not() {
    let choices = [("replicas", "1"), ("replicas", "3"), ("replicas-from", "drain"), ("delay", "3s"), ("delay", "1h")];
    let choices = [&choices[..], &[("drain-on", "eviction"), ("force-after", "2h"), ("group", "g")]].concat();
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [before, mut after] =
            [(); 2].map(|()| description(Kind::Deployment, &rng.choose_multiple(choices.clone(), 3)));
        after.workload.annotations.insert("team".to_owned(), "old".to_owned());
        for (key, value) in verdict::changed_policy(&before.workload.annotations, &after.workload.annotations) {
            after.workload.annotations.remove(key);
            after.workload.annotations.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        }
        assert_eq!(WorkloadConfig::read(&after, false), WorkloadConfig::read(&before, false), "seed {seed}");
        assert_eq!(after.workload.annotations["team"], "old");
    }
}

#[test]
fn a_pod_that_was_released_undrained_is_kept_once_its_replica_set_has_none_too_many() {
    let mut world = World::deployment(3, &[("drain-on", "scale-down")]);
    world.pod(2).annotations.released = Some(Release::Exempt);
    assert!(matches!(gate(&mut world, 2, false), Deletion::Refuse(_)));
    assert_eq!(verdict::gate(world.pod(2), Owner::Absent, false), Deletion::ReadLive);

    world.sets()[0].replicas = 2;
    assert_eq!(gate(&mut world, 2, false), Deletion::Pass);
}
