//! How the end of a pod is judged, and how the roster brings it to a leader that did not see it.

use std::collections::BTreeSet;
use std::time::Duration;

use drainwell_protocol::deletion::{DeletionReport, Unfinished};
use drainwell_protocol::hooks::Exit;

use super::deletion::injected;
use super::world::{World, object_version, pod};
use crate::config::Claims;
use crate::{EndCause, Ending, LastStatus, Lifecycle, ObjectVersion, Outcome, Pod, PodRef, Roster, Time, VolumeClaim};

fn drained() -> DeletionReport {
    DeletionReport { ended_at: 100, took_ms: 60_000, elapsed_ms: 60_000, ..DeletionReport::default() }
}

fn unfinished(part: Unfinished) -> DeletionReport {
    DeletionReport { unfinished: Some(part), ..drained() }
}

fn stopped(report: Option<DeletionReport>, application_stopped_at: u64) -> Ending {
    let application_stopped_at = Some(application_stopped_at);
    Ending::Stopped(Box::new(LastStatus { report, application_stopped_at, ..LastStatus::default() }))
}

fn world() -> World {
    injected(Claims::None, &[], None)
}

fn outcome(world: &mut World, index: u32, ending: Ending) -> Outcome {
    world.end(index, ending).expect("its end is reported").outcome
}

fn outcomes(world: &World) -> Vec<(String, Outcome)> {
    world.ends().into_iter().map(|end| (end.pod, end.outcome)).collect()
}

/// A started pod that takes the place of one that has gone.
fn successor(index: u32, created: Time) -> Pod {
    let first = pod(index, Some(index));
    let object_version = ObjectVersion { uid: "its-successor".to_owned(), ..first.object_version.clone() };
    Pod { object_version, created, claims: vec![format!("data-w-{index}")], ..first }
}

#[test]
fn drained_on_deletion_is_said_only_where_it_is_known() {
    let second_container_stopped_early =
        LastStatus { report: Some(drained()), others_stopped_at: vec![70], ..LastStatus::default() };
    for (ending, expected) in [
        (stopped(Some(drained()), 100), Outcome::DrainedOnDeletion),
        (stopped(Some(DeletionReport { writes_cut: 2, ..drained() }), 101), Outcome::Lossy),
        (stopped(Some(unfinished(Unfinished::Check)), 100), Outcome::OutOfTime),
        // The delay was raised after the pod was created.
        (stopped(Some(DeletionReport { elapsed_ms: 5000, ..drained() }), 100), Outcome::OutOfTime),
        // The application died while the sidecar sat out the delay.
        (stopped(Some(drained()), 90), Outcome::Vanished),
        (Ending::Stopped(Box::new(second_container_stopped_early)), Outcome::Vanished),
        // The sidecar was dead.
        (stopped(None, 100), Outcome::Vanished),
        (Ending::Removed, Outcome::Vanished),
        (Ending::Missed, Outcome::Unknown),
    ] {
        assert_eq!(outcome(&mut world(), 0, ending.clone()), expected, "{ending:?}");
    }
}

#[test]
fn an_exit_counts_only_if_it_was_clean_and_came_before_the_application_was_stopped() {
    for (exit, at, is_drained) in [(Exit::Clean, 90, true), (Exit::Clean, 100, false), (Exit::Failed, 90, false)] {
        let mut world = world();
        world.pod(0).hooks.exit = Some(exit);
        let outcome = outcome(&mut world, 0, stopped(Some(unfinished(Unfinished::Exit)), at));
        assert_eq!(outcome == Outcome::DrainedOnDeletion, is_drained);
    }
}

#[test]
fn a_leaving_pod_is_drained_only_once_it_is_released() {
    for (seconds, expected) in [(59, Outcome::Vanished), (60, Outcome::Drained)] {
        let mut world = world();
        world.scale(2);
        world.pass(seconds);
        let end = world.end(2, Ending::Removed).unwrap();
        assert_eq!(
            (end.outcome, end.cause, end.took),
            (expected, EndCause::ScaleDown, Some(Duration::from_secs(seconds)))
        );
    }
}

#[test]
fn an_application_that_crashed_in_its_drain_and_came_back_empty_was_not_drained() {
    let mut world = world();
    world.sidecar(2).check = Some(false);
    world.scale(2);
    world.pass(70);
    (world.pod(2).restarts, world.sidecar(2).check) = (1, Some(true));
    world.pass(70);
    assert_eq!(world.released(), [2]);
    let end = world.end(2, Ending::Removed).unwrap();
    assert!(end.outcome == Outcome::Lossy && end.message.contains("crashed"), "{end:?}");
}

#[test]
fn an_application_that_started_after_its_pod_was_closed_and_then_crashed_was_not_empty() {
    for (has_started, expected) in [(true, Outcome::Lossy), (false, Outcome::NeverStarted)] {
        let mut world = world();
        let pod = world.pod(2);
        (pod.started, pod.ready, pod.application_down, pod.no_writable_volume) = (false, false, true, true);
        world.scale(2);
        // No plan saw it run.
        world.pod(2).started = has_started;
        world.settle();
        assert_eq!(outcome(&mut world, 2, Ending::Removed), expected);
    }
}

#[test]
fn a_crash_looping_pod_that_is_deleted_warns_if_it_has_a_volume() {
    for (no_writable_volume, expected) in [(false, Outcome::Vanished), (true, Outcome::Empty)] {
        let mut world = world();
        (world.pod(0).application_down, world.pod(0).no_writable_volume) = (true, no_writable_volume);
        assert_eq!(outcome(&mut world, 0, stopped(Some(drained()), 10)), expected);
    }
}

#[test]
fn a_forced_pod_is_recorded_with_who_forced_it_and_why() {
    let mut world = world();
    world.scale(2);
    (world.pod(2).annotations.force, world.pod(2).deletion.forced_by) =
        (Some("stuck".to_owned()), Some("on-call".into()));
    world.settle();
    let end = world.end(2, Ending::Removed).unwrap();
    assert_eq!((end.outcome, end.forced_by.as_deref()), (Outcome::Forced, Some("on-call: \"stuck\"")));
}

#[test]
fn a_pod_on_a_lost_node_is_reported_although_it_stays_terminating() {
    let mut world = world();
    let now = world.now;
    (world.pod(0).lifecycle, world.pod(0).deletion.seen_at) = (Lifecycle::Terminating, Some(now));
    world.sidecar(0).down = true;
    world.pass(200);
    assert_eq!(outcomes(&world), []);
    world.pass(3600);
    assert_eq!(outcomes(&world), [("w-0".to_owned(), Outcome::Vanished)]);
}

#[test]
fn a_pod_that_went_while_nobody_led_is_reported_once_even_if_its_name_is_in_use_again() {
    for is_replaced in [false, true] {
        let mut world = world();
        world.remove(1);
        world.workload.pods.extend(is_replaced.then(|| Pod { claims: Vec::new(), ..successor(1, world.now) }));
        for _ in 0..2 {
            world.restart();
            world.settle();
        }
        assert_eq!(outcomes(&world), [("w-1".to_owned(), Outcome::Unknown)]);
    }
}

#[test]
fn a_pod_that_went_unseen_is_a_loss_unless_its_claim_is_known_to_have_stayed() {
    // A claim of middle age may have been made for a pod in between.
    for (age, expected) in [(None, Outcome::Other), (Some(0), Outcome::Unknown), (Some(5000), Outcome::Unknown)] {
        let mut world = injected(Claims::MayBeDeleted, &[], None);
        world.remove(2);
        world.workload.pods.push(successor(2, world.now));
        let created = age.map_or(Time(0), |age| Time(world.now.0 - age));
        world.claims.push(VolumeClaim {
            object_version: object_version("data-w-2"),
            created,
            ..VolumeClaim::default()
        });
        world.restart();
        world.settle();
        assert_eq!(outcomes(&world), [("w-2".to_owned(), expected)]);
    }
}

#[test]
fn an_undrained_eviction_becomes_a_loss_when_the_size_drops_before_the_pod_is_back() {
    let mut world = injected(Claims::MayBeDeleted, &[], None);
    world.pod(2).deletion.is_evicted = true;
    assert_eq!(world.end(2, stopped(None, 100)), None);
    world.scale(2);
    assert_eq!(outcomes(&world), [("w-2".to_owned(), Outcome::Vanished)]);
}

#[test]
fn the_roster_changes_only_with_the_pods_and_is_small_for_two_thousand() {
    let name = |index| format!("opentelemetry-collector-gateway-6d4b75cb6d-{index:05x}");
    let names: Vec<_> = (0..2000).map(name).collect();
    let pods: BTreeSet<_> = names.iter().map(|name| PodRef::new(name, "9f3a01")).collect();
    let roster = Roster::of(&pods);
    assert!(roster.0.concat().len() < 27_000);
    assert_eq!(roster.pods().collect::<BTreeSet<_>>(), pods);

    let mut world = world();
    let before = world.settle().roster;
    world.pod(0).ready = false;
    assert_eq!((world.pass(3600).roster, before.pods().count()), (before.clone(), 3));
}

#[test]
fn what_somebody_else_wrote_in_the_roster_is_never_taken_for_a_name() {
    let lines = ["", "w-{", "../{a:1}", "w-{..:1,a/b:1,0,1:tag}", "{:}"];
    assert_eq!(Roster(lines.map(str::to_owned).to_vec()).pods().collect::<Vec<_>>(), [PodRef::new("w-1", "tag")]);
}

#[test]
fn whatever_leaders_come_and_go_each_pod_that_ends_undrained_is_warned_of_exactly_once() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut world = World::deployment(6, &[]);
        for index in 0..6 {
            if rng.bool() {
                world.restart();
            }
            match rng.u8(..4) {
                0 => world.remove(index),
                1 => drop(world.end(index, Ending::Removed)),
                2 => drop(world.end(index, Ending::Missed)),
                _ => drop(world.end(index, stopped(None, 100))),
            }
            if rng.bool() {
                world.pass(rng.u64(..100));
            }
        }
        world.settle();
        let mut warned: Vec<_> =
            outcomes(&world).into_iter().filter(|end| end.1.may_be_a_loss()).map(|end| end.0).collect();
        warned.sort();
        assert_eq!(warned, (0..6).map(|index| format!("w-{index}")).collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn an_end_is_reported_although_the_next_pod_of_that_name_has_ended_too() {
    let mut world = World::stateful_set(2, &[]);
    world.claim_templates = crate::config::Claims::MayBeDeleted;
    world.configure(&[("drain-on", "scale-down")]);
    world.pod(1).claims = vec!["data-w-1".to_owned()];
    let mut next = world.pod(1).clone();
    assert_eq!(world.end(1, Ending::Missed), None);

    (next.object_version.uid, next.created) = ("uid-again".to_owned(), world.now);
    (next.lifecycle, next.deletion.ending) = (crate::Lifecycle::Terminating, Ending::Missed);
    world.workload.former_pods.push(next);
    world.scale(1);
    assert_eq!(world.ends().iter().map(|end| end.tag.as_str()).collect::<Vec<_>>(), ["id-w-1"]);
    assert_eq!(world.drain().roster.pods().count(), 1);
}

#[test]
fn the_other_containers_of_a_crashed_pod_that_had_work_get_the_delay_or_there_is_a_warning() {
    let hurried = DeletionReport { took_ms: 59_000, ..unfinished(Unfinished::Check) };
    for (never_ready, report, expected) in [
        (false, Some(unfinished(Unfinished::Check)), Outcome::Empty),
        (false, Some(hurried), Outcome::OutOfTime),
        (false, None, Outcome::OutOfTime),
        (true, None, Outcome::Empty),
    ] {
        let mut world = world();
        let pod = world.pod(2);
        (pod.application_down, pod.no_writable_volume) = (true, true);
        (pod.has_other_containers, pod.never_ready) = (true, never_ready);
        world.scale(2);
        assert_eq!(world.released(), [2], "its fix must not wait");
        // It crashed before it was closed, so that is no loss of the drain's.
        assert_eq!(outcome(&mut world, 2, stopped(report, 10)), expected);
    }
}

#[test]
fn an_update_that_is_not_drained_does_not_excuse_a_drain_on_deletion_that_had_begun() {
    for (report, expected) in [(Some(unfinished(Unfinished::Start)), Outcome::OutOfTime), (None, Outcome::Other)] {
        let mut world = injected(Claims::None, &[("drain-on", "scale-down, eviction")], None);
        world.ordinals().update_revision = "b".to_owned();
        assert_eq!(outcome(&mut world, 0, stopped(report, 100)), expected);
    }
}
