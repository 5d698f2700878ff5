//! Rehearsals: they time the check, always end, and never seal or remove.

use drainwell_protocol::rehearsal::{Finding, Outcome, Record};
use drainwell_protocol::token::Action;

use super::argo::{rollout, update};
use super::world::World;
use crate::{Cause, DisruptionBudget, Phase, Step};

/// Pod 1 of three has a check that fails, and is asked to rehearse for this long.
fn asked(limit: &str) -> World {
    let mut world = World::stateful_set(3, &[("force-after", "2m")]);
    world.pod(1).hooks.has_check = true;
    world.sidecar(1).check = Some(false);
    world.pod(1).rehearsal.request = Some(limit.into());
    world
}

fn last_finding(world: &World) -> Finding {
    let finding = |step: &Step| match step {
        Step::Rehearsal { record: Record::Ended(finding), .. } => Some(finding.clone()),
        _ => None,
    };
    world.log.iter().rev().find_map(finding).expect("a rehearsal has ended")
}

#[track_caller]
fn assert_ended(world: &mut World, outcome: Outcome, words: &str) {
    world.pass(1);
    let finding = last_finding(world);
    assert!(finding.outcome == outcome && finding.message.contains(words), "{finding:?}");
    assert!(world.pod(1).is_open() && world.pod(1).rehearsal.request.is_none());
    assert_eq!((world.sidecar(1).closed_at, world.sidecar(1).seals_asked), (None, 0));
}

#[test]
fn the_check_is_timed_and_the_pod_is_neither_sealed_nor_forced_however_long_that_takes() {
    let mut world = asked("10m");
    assert_eq!(world.pass(300).report.phase, Phase::Draining);
    assert_eq!((world.closed(), world.released()), (vec![1], vec![]));
    world.sidecar(1).check = Some(true);
    world.sidecar(1).hooks.lost = 4;
    assert_ended(&mut world, Outcome::Passed, "queue_size");
    let finding = last_finding(&world);
    assert_eq!((finding.check_ms, finding.closing_ms, finding.lost), (Some(300_500), Some(0), 4));
    assert_eq!(world.settle().report.phase, Phase::Idle);
}

#[test]
fn it_ends_at_its_limit_with_nobody_watching_and_across_a_new_leader() {
    let mut world = asked("2m");
    world.pass(100);
    world.restart();
    world.pass(19);
    assert_eq!(world.closed(), [1]);
    assert_ended(&mut world, Outcome::OutOfTime, "after 2m still does not pass");
}

#[test]
fn a_pod_without_a_check_is_reopened_once_its_ingest_has_stopped() {
    let mut world = asked("2m");
    world.pod(1).hooks.has_check = false;
    assert_ended(&mut world, Outcome::Unchecked, "has no drainwell.dev/drained-when");
    assert!(world.log.iter().any(|step| matches!(step, Step::Call { claims, .. } if claims.action == Action::Prepare)));
}

type Happening = fn(&mut World);

#[test]
fn it_stops_when_a_person_says_so_or_the_pod_is_needed() {
    let happenings: [(Happening, &str); 5] = [
        (|world| world.pod(1).rehearsal.request = None, "withdrawn"),
        (|world| world.drain().cancelled = true, "cancelled"),
        (|world| world.sidecar(1).closed_at = None, "cancelled"),
        (|world| assert!(!world.try_evict(0)), "w-0 is to leave (eviction)"),
        (|world| [0, 2].into_iter().for_each(|pod| world.pod(pod).ready = false), "min-open is 1"),
    ];
    for (happen, words) in happenings {
        let mut world = asked("10m");
        world.pass(5);
        happen(&mut world);
        assert_ended(&mut world, Outcome::Stopped, words);
        assert!(!world.drain().cancelled);
    }
}

#[test]
fn it_is_refused_where_it_could_not_be_undone_or_the_pod_cannot_be_spared() {
    let obstacles: [(Happening, &str); 8] = [
        (|world| world.pod(1).hooks.replace_on_cancel = true, "replace"),
        (|world| world.pod(1).hooks.waits_for_exit = true, "exits"),
        (|world| world.pod(1).hooks.has_hook_to_undo = true, "no on-cancel"),
        (|world| world.pod(1).ready = false, "not an open, Ready pod"),
        (|world| drop(world.configure(&[("min-open", "3")])), "min-open is 3"),
        (|world| drop(world.declare(2)), "w-2 is to leave (scale-down)"),
        (|world| world.pod(1).rehearsal.request = Some("2h".into()), "at most 1h"),
        (|world| world.pod(1).rehearsal.request = Some("yes".into()), "cannot be read"),
    ];
    for (obstruct, words) in obstacles {
        let mut world = asked("10m");
        obstruct(&mut world);
        assert_ended(&mut world, Outcome::Refused, words);
        assert_eq!(world.pod(1).annotations.epoch, 0);
    }
}

#[test]
fn two_that_are_asked_for_together_do_not_close_two_pods() {
    let mut world = asked("10m");
    world.pod(0).rehearsal.request = Some("10m".into());
    assert_ended(&mut world, Outcome::Stopped, "is closed too");
    assert_eq!(world.which(|pod| pod.annotations.epoch > 0), [0; 0]);
}

#[test]
fn a_pod_that_comes_to_be_wanted_gone_still_waits_for_its_delay_and_its_check() {
    let mut world = asked("10m");
    world.pass(5);
    world.scale(1);
    assert_eq!(last_finding(&world).outcome, Outcome::Stopped);
    world.pass(100);
    assert_eq!((world.closed(), world.released()), (vec![1, 2], vec![2]));
}

#[test]
fn an_eviction_that_is_not_drained_does_not_wait_for_it() {
    let mut world = asked("10m");
    world.configure(&[("drain-on", "scale-down")]);
    assert_eq!(world.closed(), [1]);
    assert!(world.try_evict(1));
}

#[test]
fn a_preview_pod_is_no_stand_in_for_the_only_active_one() {
    let mut world = rollout(1, &[("delay", "5s")]);
    update(&mut world, 1);
    world.pod(0).rehearsal.request = Some("10m".into());
    world.pass(1);
    let finding = last_finding(&world);
    assert!(finding.outcome == Outcome::Refused && finding.message.contains("min-open is 1"), "{finding:?}");
    assert_eq!(world.pod(0).annotations.epoch, 0);
}

#[test]
fn it_is_refused_under_a_disruption_budget_that_has_no_room() {
    let mut world = asked("10m");
    let budget = DisruptionBudget { name: "spent".to_owned(), allowed: 0, closed: 0, pods: vec!["w-1".to_owned()] };
    world.workload.budgets.push(budget);
    assert_ended(&mut world, Outcome::Refused, "PodDisruptionBudget spent");
}

#[test]
fn a_pod_that_has_yet_to_reopen_after_its_rehearsal_takes_room_in_the_zone_budget() {
    let mut world = World::stateful_set(3, &[("max-unavailable", "1")]);
    let now = world.now;
    (world.pod(0).annotations.epoch, world.pod(0).annotations.ingest) = (1, Some(crate::Ingest::Closed));
    world.pod(1).eviction_seen = Some(now);
    let steps = crate::plan(std::slice::from_ref(&world.workload), true, now).remove(0).steps;
    assert_eq!(steps.iter().filter_map(Step::pod).map(|pod| &pod.name).collect::<Vec<_>>(), ["w-0"]);
    world.settle();
    assert_eq!(world.closed(), [1]);
}

#[test]
fn a_pod_that_rehearses_when_a_scale_down_takes_it_in_mid_update_is_drained_for_that() {
    let mut world = rollout(3, &[("drain-on", "scale-down")]);
    world.workload.replicas = 4;
    update(&mut world, 1);
    world.pod(1).hooks.has_check = true;
    world.sidecar(1).check = Some(false);
    world.pod(1).rehearsal.request = Some("10m".into());
    world.pass(1);
    assert_eq!(world.closed(), [1]);

    world.workload.replicas = 3;
    world.sets()[0].replicas = 2;
    world.pass(10);
    assert_eq!((world.which(|pod| pod.is_leaving_for(Cause::ScaleDown)), world.released()), (vec![1], vec![]));
}
