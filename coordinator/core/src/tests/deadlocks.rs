//! Waits that must not form a circle, or last for good.

use std::sync::Arc;
use std::time::Duration;

use super::sidecar::Sidecar;
use super::world::{World, object_version, pod};
use crate::{
    Cause, Change, DisruptionBudget, DrainAnnotations, DrainEdit, History, Ingest, Phase, Plan, Pod, Release,
    ReplicaSet, Step, Time, Workload, plan,
};

#[test]
fn a_lower_pod_that_was_closed_for_an_earlier_update_makes_way_for_the_next() {
    let mut world = World::stateful_set(2, &[]);
    (world.ordinals().update_revision, world.pod(1).revision) = ("b".to_owned(), "b".to_owned());
    world.settle();
    assert_eq!(world.closed(), [0]);
    world.ordinals().update_revision = "c".to_owned();
    world.settle();
    assert_eq!(world.closed(), [1]);
}

#[test]
fn an_update_gives_its_only_place_to_the_surplus_that_must_go_first() {
    let mut world = World::stateful_set(3, &[("max-draining", "1")]);
    world.ordinals().ordered = false;
    (world.ordinals().update_revision, world.pod(2).revision) = ("b".to_owned(), "b".to_owned());
    world.settle();
    assert_eq!(world.closed(), [1]);
    world.scale(2);
    assert_eq!(world.closed(), [2]);
}

#[test]
fn a_pod_whose_release_is_being_withdrawn_keeps_its_place_until_it_has_reopened() {
    let mut world = World::stateful_set(3, &[("max-draining", "2"), ("drain-on", "scale-down")]);
    let annotations = &mut world.pod(0).annotations;
    (annotations.epoch, annotations.cause, annotations.released) = (1, Some(Cause::Update), Some(Release::Exempt));
    world.workload.replicas = 0;
    let steps = plan(std::slice::from_ref(&world.workload), true, world.now).remove(0).steps;
    assert_eq!(steps.iter().filter(|step| matches!(step, Step::Mark { change: Change::Close, .. })).count(), 1);
    world.settle();
    assert_eq!(world.closed(), [1, 2]);
}

#[test]
fn a_released_pod_that_stays_after_all_keeps_its_place_until_it_has_reopened() {
    let mut world = World::stateful_set(3, &[("max-draining", "1"), ("drain-on", "scale-down")]);
    let annotations = &mut world.pod(0).annotations;
    (annotations.epoch, annotations.cause, annotations.released) = (1, Some(Cause::Update), Some(Release::Exempt));
    world.workload.replicas = 2;
    let steps = plan(std::slice::from_ref(&world.workload), true, world.now).remove(0).steps;
    assert!(!steps.iter().any(|step| matches!(step, Step::Mark { change: Change::Close, .. })), "{steps:?}");
    world.settle();
    assert_eq!(world.closed(), [2]);
}

#[test]
fn a_clock_that_is_set_back_does_not_put_the_next_call_off() {
    let mut world = World::stateful_set(2, &[("replicas", "1")]);
    world.sidecar(1).closed_at = None;
    world.now = Time(world.now.0 - 3_600_000);
    world.settle();
    assert!(world.drain().cancelled);
}

/// Plans two worlds as the zones of one group.
fn plan_together(mut worlds: [World; 2]) -> Vec<Plan> {
    let now = worlds[0].now.max(worlds[1].now);
    for (world, name) in worlds.iter_mut().zip(["a", "b"]) {
        let policy = &mut Arc::make_mut(&mut world.workload.config).policy;
        (policy.group, policy.group_gap) = (Some("g".to_owned()), Duration::from_secs(60));
        world.workload.object_version = object_version(name);
        world.drain().owner = Some(object_version(name).uid);
    }
    plan(&worlds.map(|world| world.workload), true, now)
}

fn takes_a_turn(plan: &Plan) -> bool {
    plan.steps.iter().any(|step| matches!(step, Step::EditDrain { edit: DrainEdit::TurnUntil(_), .. }))
}

/// A zone whose surplus pod has waited out its delay, and has not been sealed.
fn ripe() -> World {
    let mut world = World::stateful_set(2, &[]);
    world.scale(1);
    world.now = world.now + Duration::from_secs(60);
    world
}

/// A zone whose pod 1 is forced out, behind a pod 2 that still drains.
fn forced_behind_another() -> World {
    let mut world = World::stateful_set(3, &[("delay", "1h")]);
    world.scale(1);
    let annotations = &mut world.pod(1).annotations;
    *annotations =
        DrainAnnotations { force: Some("stuck".to_owned()), released: Some(Release::Forced), ..annotations.clone() };
    world
}

#[test]
fn a_forced_pod_that_cannot_go_yet_neither_holds_its_zones_turn_nor_counts_as_a_hole() {
    let plans = plan_together([forced_behind_another(), ripe()]);
    assert_eq!((takes_a_turn(&plans[0]), takes_a_turn(&plans[1])), (false, true), "{plans:#?}");
}

#[test]
fn pods_that_were_released_for_an_update_behind_a_scale_down_do_not_make_two_zones_wait_for_each_other() {
    let overtaken = || {
        let mut world = World::stateful_set(2, &[]);
        world.ordinals().update_revision = "b".to_owned();
        world.pod(1).revision = "b".to_owned();
        world.pass(60);
        assert_eq!(world.released(), [0]);
        world.scale(0);
        world.pass(59);
        world.now = world.now + Duration::from_secs(1);
        world
    };
    let plans = plan_together([overtaken(), overtaken()]);
    assert_eq!((takes_a_turn(&plans[0]), takes_a_turn(&plans[1])), (true, false), "{plans:#?}");
}

#[test]
fn a_zone_is_blocked_and_not_merely_waiting_behind_one_whose_turn_cannot_end() {
    for (seal_fails, is_ready, named) in
        [(false, true, "after the removals"), (true, true, "on-seal"), (false, false, "a-0")]
    {
        let mut first = World::stateful_set(2, &[]);
        first.sidecar(1).seal_fails = seal_fails;
        first.scale(1);
        first.pass(60);
        first.pod(0).ready = is_ready;
        first.drain().turn_until = Some(first.now + Duration::from_secs(4));
        let report = plan_together([first, ripe()]).remove(1).report;
        assert_eq!(report.phase == Phase::Blocked, seal_fails || !is_ready, "{report:?}");
        assert!(report.reason.contains(named), "{report:?}");
    }
}

#[test]
fn a_zone_is_blocked_behind_one_whose_controller_waits_for_a_stuck_surplus_pod() {
    let mut first = World::stateful_set(2, &[]);
    (first.pod(0).ready, first.sidecar(0).check) = (false, Some(false));
    first.declare(0);
    first.pass(60);
    assert_eq!((first.released(), first.workload.replicas), (vec![1], 1));
    first.drain().turn_until = Some(first.now + Duration::from_secs(4));
    let report = plan_together([first, ripe()]).remove(1).report;
    assert!(report.phase == Phase::Blocked && report.reason.contains("w-0 is not Ready"), "{report:?}");
}

#[test]
fn a_budget_over_two_zones_lets_one_plan_close_only_as_many_as_it_has_room_for() {
    for allowed in 0..=2 {
        let zones = [(); 2].map(|()| {
            let mut world = World::stateful_set(2, &[]);
            world.pod(0).eviction_seen = Some(world.now);
            let (name, pods) = ("all-zones".to_owned(), vec!["w-0".to_owned()]);
            world.workload.budgets.push(DisruptionBudget { name, allowed, closed: 0, pods });
            world
        });
        let steps = plan_together(zones).into_iter().flat_map(|plan| plan.steps);
        assert_eq!(steps.filter(|step| matches!(step, Step::Mark { .. })).count(), allowed as usize);
    }
}

#[test]
fn a_zones_gap_outlasts_the_deletion_of_its_drain() {
    for is_remembered in [true, false] {
        let mut first = World::stateful_set(2, &[]);
        first.drain().turn_until = Some(first.now + Duration::from_secs(30));
        if is_remembered {
            first.settle();
        }
        first.drain().turn_until = None;
        assert_eq!(takes_a_turn(&plan_together([first, ripe()])[1]), !is_remembered);
    }
}

#[test]
fn a_forgotten_drain_comes_back_at_a_size_that_shrinks_no_zone() {
    let follower =
        |size| World::stateful_set(size, &[("replicas-from", "Drain/statefulset-a"), ("group", "g")]).workload;
    let zones = [
        Workload { object_version: object_version("a"), drain: None, history: History::default(), ..follower(3) },
        follower(4),
    ];
    assert_eq!(plan(&zones, true, Time(0))[0].steps, [Step::CreateDrain { replicas: 4 }]);
}

#[test]
fn a_deployments_update_keeps_no_other_zone_from_its_turn() {
    let mut updating = World::deployment(2, &[("delay", "1h")]);
    updating.sets()[0].replicas = 1;
    updating.sets().push(ReplicaSet {
        name: "b".to_owned(),
        revision: 2,
        replicas: 1,
        observed: true,
        ..ReplicaSet::default()
    });
    updating.workload.pods.push(Pod { revision: "b".to_owned(), ..pod(9, None) });
    updating.settle();
    assert_eq!(updating.closed(), [1]);
    assert!(takes_a_turn(&plan_together([updating, ripe()])[1]));
}

/// What the StatefulSet controller does: it deletes surplus pods from the top until one is refused, and only with none
/// left replaces the highest outdated pod.
fn run_controller(world: &mut World) {
    let replicas = world.workload.replicas;
    let is_released = |pod: &Pod| pod.annotations.released.is_some();
    while world.workload.pods.last().is_some_and(|top| top.ordinal >= Some(replicas)) {
        if world.workload.pods.pop_if(|top| is_released(top)).is_none() {
            return;
        }
    }
    let next = world.which(|pod| pod.revision != "b").pop();
    if let Some(index) = next.filter(|index| is_released(world.pod(*index))) {
        *world.pod(index) = Pod { revision: "b".to_owned(), ..pod(index, Some(index)) };
        *world.sidecar(index) = Sidecar::default();
    }
}

#[test]
fn a_scale_down_at_any_moment_of_an_update_ends_and_keeps_to_max_draining() {
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (limit, size) = (rng.usize(1..=2), rng.u32(2..5));
        let mut world = World::stateful_set(5, &[("max-draining", &limit.to_string())]);
        (world.ordinals().ordered, world.ordinals().update_revision) = (rng.bool(), "b".to_owned());
        let scale_at = rng.u32(..12);
        for round in 0..40 {
            if round == scale_at {
                world.scale(size);
            }
            world.pass(31);
            assert!(world.closed().len() <= limit, "seed {seed}: {:?} are closed", world.closed());
            run_controller(&mut world);
        }
        assert_eq!(world.which(|pod| pod.revision == "b"), (0..size).collect::<Vec<_>>(), "seed {seed}");
        assert_eq!(world.settle().report.phase, Phase::Idle, "seed {seed}");
    }
}

#[test]
fn a_surplus_pod_that_holds_nothing_waits_for_the_gap_but_not_for_another_zone_to_be_whole() {
    let crashing = || {
        let mut world = World::stateful_set(2, &[]);
        world.workload.replicas = 1;
        for pod in &mut world.workload.pods {
            (pod.ready, pod.application_down, pod.no_writable_volume) = (false, true, true);
        }
        world
    };
    let turns = |zones| plan_together(zones).iter().map(takes_a_turn).collect::<Vec<_>>();
    assert_eq!(turns([crashing(), crashing()]), [true, false]);
    assert_eq!(turns([ripe(), crashing()]), [false, true]);

    let mut just_finished = World::stateful_set(2, &[]);
    just_finished.drain().turn_until = Some(just_finished.now);
    assert_eq!(turns([just_finished, crashing()]), [false, false]);
}

#[test]
fn a_crashing_pod_of_a_superseded_replica_set_is_no_hole_in_its_zone() {
    for (revision, is_hole) in [(0, false), (2, true)] {
        let mut first = World::deployment(1, &[]);
        first.sets().push(ReplicaSet { name: "b".to_owned(), revision, replicas: 1, ..ReplicaSet::default() });
        first.workload.pods.push(Pod { revision: "b".to_owned(), ready: false, ..pod(1, None) });
        assert_eq!(takes_a_turn(&plan_together([first, ripe()])[1]), !is_hole);
    }
}

#[test]
fn a_pod_that_is_released_for_an_update_does_not_make_an_empty_pods_removal_wait_for_a_whole_group() {
    let mut first = World::stateful_set(2, &[("replicas", "2")]);
    first.ordinals().update_revision = "b".to_owned();
    first.pass(60);
    assert_eq!(first.released(), [1]);
    let annotations = DrainAnnotations {
        ingest: Some(Ingest::Closed),
        epoch: 1,
        cause: Some(Cause::ScaleDown),
        released: Some(Release::NeverStarted),
        ..DrainAnnotations::default()
    };
    first.workload.pods.push(Pod {
        started: false,
        ready: false,
        revision: "b".to_owned(),
        annotations,
        ..pod(2, Some(2))
    });
    (first.workload.replicas, first.workload.history) = (3, History::default());
    first.drain().turn_until = Some(first.now + Duration::from_secs(4));
    let mut broken = World::stateful_set(2, &[]);
    broken.pod(0).ready = false;
    let plans = plan_together([first, broken]);
    assert!(plans[0].steps.iter().any(|step| matches!(step, Step::Scale { replicas: 2, .. })), "{:#?}", plans[0]);
}

#[test]
fn a_drained_pod_that_has_crashed_since_does_not_wait_for_a_whole_group() {
    for is_down in [false, true] {
        let mut first = World::stateful_set(2, &[]);
        first.scale(1);
        first.pass(60);
        assert_eq!(first.released(), [1]);
        (first.pod(1).application_down, first.pod(1).no_writable_volume) = (is_down, true);
        let mut broken = World::stateful_set(2, &[]);
        broken.pod(0).ready = false;
        assert_eq!(takes_a_turn(&plan_together([first, broken])[0]), is_down);
    }
}

#[test]
fn pods_that_a_scale_down_takes_after_their_release_for_an_eviction_do_not_wait_for_each_other() {
    let released_and_overtaken = || {
        let mut world = World::stateful_set(2, &[("max-unavailable", "1")]);
        for _ in 0..2 {
            world.pod(1).eviction_seen = Some(world.now);
            world.pass(31);
        }
        assert_eq!(world.released(), [1]);
        world.workload.replicas = 1;
        world
    };
    let revokes = |step: &Step| matches!(step, Step::Mark { change: Change::Revoke, .. });
    for plan in plan_together([released_and_overtaken(), released_and_overtaken()]) {
        assert!(plan.steps.iter().any(revokes), "{plan:#?}");
    }
}
