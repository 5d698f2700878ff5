//! `on-start`, `on-cancel: replace`, exits, losses, corrections and the choice of idle pods.

use std::sync::Arc;

use drainwell_protocol::hooks::{Exit, UnprovenCheck};
use drainwell_protocol::keys;

use super::world::{START, World, description};
use crate::{Ending, Kind, Outcome, Phase, Step, Wait, WorkloadConfig, plan};

const TYPO: &str = "metric :8080/metrics qeueu <= 0";
const MENDED: &str = "metric :8080/metrics queue <= 0";

fn set_template(world: &mut World, key: &str, text: &str) {
    let mut description = description(world.workload.kind(), &[]);
    description.template.annotations.insert(key.to_owned(), text.to_owned());
    world.workload.config = Arc::new(WorkloadConfig::read(&description, false));
}

fn make_starting(world: &mut World, index: u32) {
    world.pod(index).hooks.has_on_start = true;
    world.sidecar(index).hooks.starting = true;
}

fn make_untried(world: &mut World, index: u32) {
    let mut unproven_check = UnprovenCheck::default();
    (unproven_check.check, unproven_check.missing) = (TYPO.to_owned(), "no series matches".to_owned());
    (world.sidecar(index).hooks.unproven_check, world.sidecar(index).check) = (Some(unproven_check), Some(false));
    (world.pod(index).hooks.has_check, world.pod(index).hooks.ready_since) = (true, Some(START));
}

fn was_told_to_start(world: &mut World, index: u32) -> bool {
    world.sidecar(index).requests.iter().any(|request| request.start)
}

fn replaced_on_cancel(mut world: World) -> World {
    world.workload.pods.iter_mut().for_each(|pod| pod.hooks.replace_on_cancel = true);
    world
}

#[test]
fn on_start_runs_in_a_pod_that_stays_and_not_in_one_that_came_back_to_leave() {
    let mut world = World::stateful_set(4, &[]);
    (0..4).for_each(|index| make_starting(&mut world, index));
    world.configure(&[("replicas", "2"), ("max-draining", "1")]);
    assert_eq!([0, 1, 2, 3].map(|index| was_told_to_start(&mut world, index)), [true, true, false, false]);
    let calls = world.sidecar(0).requests.len();
    world.pass(30);
    assert_eq!(world.sidecar(0).requests.len(), calls, "a pod that has started is left alone");
    world.declare(4);
    world.pass(2);
    assert!((0..4).all(|index| !world.sidecar(index).hooks.starting));
}

#[test]
fn a_pod_whose_on_start_fails_does_not_stand_in_for_another_and_is_warned_of() {
    let mut world = World::deployment(2, &[]);
    make_starting(&mut world, 1);
    world.sidecar(1).hooks.start_problem = Some("on-start failed: 503".to_owned());
    world.pod(0).eviction_seen = Some(START);
    assert_eq!(world.wait_of(0), Wait::LastOpen);
    assert_eq!(world.settle().report.warnings, ["not serving yet: w-1; on-start failed: 503"]);
    world.sidecar(1).hooks.start_problem = None;
    assert!(world.pass(2).report.warnings.is_empty());
    assert_eq!(world.closed(), [0]);
}

#[test]
fn a_pod_that_cannot_be_reopened_finishes_its_drain_and_is_replaced_without_lowering_the_size() {
    let cancels: [fn(&mut World); 2] = [|world| drop(world.declare(3)), |world| world.drain().cancelled = true];
    for cancel in cancels {
        for world in [World::stateful_set(3, &[]), World::deployment(3, &[])] {
            let mut world = replaced_on_cancel(world);
            world.declare(2);
            world.pass(20);
            cancel(&mut world);
            world.restart();
            world.pass(39);
            assert_eq!((world.closed(), world.released()), (vec![2], vec![]));
            world.pass(2);
            assert_eq!((world.which(|_| true), world.workload.replicas), (vec![0, 1], 3));
        }
    }
}

#[test]
fn a_cancelled_pod_that_nothing_would_replace_is_kept_until_the_size_is_raised() {
    let mut world = replaced_on_cancel(World::deployment(3, &[]));
    world.scale(2);
    world.drain().cancelled = true;
    assert_eq!(world.pass(300).report.phase, Phase::Cancelled);
    assert_eq!((world.closed(), world.released()), (vec![2], vec![]));
    world.scale(3);
    assert_eq!(world.which(|_| true), [0, 1]);
}

#[test]
fn the_sidecar_is_told_of_an_exit_and_losses_are_kept_with_the_release() {
    let mut world = World::stateful_set(2, &[]);
    world.scale(1);
    (world.pod(1).hooks.exit, world.sidecar(1).hooks.lost) = (Some(Exit::Clean), 1087);
    (world.pod(1).application_down, world.pod(1).no_writable_volume) = (true, true);
    world.sidecar(1).check = Some(true);
    world.pass(59);
    assert!(world.released().is_empty());
    world.pass(2);
    assert_eq!(world.sidecar(1).requests.last().unwrap().exit, Some(Exit::Clean));
    assert_eq!(world.pod(1).annotations.lost, 1087);
    assert_eq!(world.end(1, Ending::Removed).unwrap().outcome, Outcome::Lossy);
}

#[test]
fn a_check_that_stays_unknown_is_warned_of_within_two_minutes_until_it_is_corrected() {
    let mut world = World::stateful_set(2, &[]);
    set_template(&mut world, keys::DRAINED_WHEN, TYPO);
    (0..2).for_each(|index| make_untried(&mut world, index));
    assert!(world.pass(59).report.warnings.is_empty());
    let warnings = world.pass(30).report.warnings;
    assert!(warnings[0].contains("in w-0 and 1 more: no series matches"), "{warnings:?}");

    world.sidecar(1).hooks.unproven_check.as_mut().unwrap().refusal = Some("it runs a command".to_owned());
    set_template(&mut world, keys::DRAINED_WHEN, MENDED);
    let warnings = world.pass(60).report.warnings;
    assert!(warnings[0].contains("in w-1: ") && warnings[0].ends_with("since it runs a command"), "{warnings:?}");
    assert_eq!(world.sidecar(0).requests.iter().filter(|request| request.correction.is_some()).count(), 1);
}

#[test]
fn a_correction_frees_only_a_pod_whose_check_never_worked_and_never_removes_a_check() {
    let mut world = World::deployment(3, &[]);
    make_untried(&mut world, 2);
    world.sidecar(1).check = Some(false);
    world.scale(1);
    world.pass(100);
    assert_eq!(world.closed(), [1, 2], "the template has no check");
    set_template(&mut world, keys::DRAINED_WHEN, MENDED);
    world.pass(1);
    assert_eq!(world.which(|_| true), [0, 1]);
    assert!(world.sidecar(1).requests.iter().all(|request| request.correction.is_none()));
}

#[test]
fn after_the_owners_cost_idle_pods_go_first_then_those_with_less_in_flight() {
    let mut rng = fastrand::Rng::with_seed(14);
    for _ in 0..300 {
        let (size, mut worth) = (rng.u32(2..7), Vec::new());
        let mut world = World::deployment(size, &[]);
        for index in 0..size {
            let (cost, idle, in_flight, down) = (rng.i32(0..2), rng.bool(), rng.u64(..3), rng.u8(..8) == 0);
            world.pod(index).cost = cost;
            let sidecar = world.sidecar(index);
            (sidecar.hooks.idle, sidecar.in_flight, sidecar.down) = (Some(idle), in_flight, down);
            worth.push((cost, down || !idle, if down { u64::MAX } else { in_flight }, std::cmp::Reverse(index)));
        }
        let kept = rng.u32(1..size);
        world.declare(kept);
        worth.sort_unstable();
        let mut expected: Vec<_> = worth[..(size - kept) as usize].iter().map(|worth| worth.3.0).collect();
        expected.sort_unstable();
        assert_eq!(world.closed(), expected);
        world.pass(30);
        assert_eq!(world.closed(), expected);
        assert!((0..size).all(|index| world.sidecar(index).requests.iter().filter(|it| it.ask_idle).count() <= 1));
    }
}

#[test]
fn a_pod_that_does_not_answer_delays_the_choice_by_a_second() {
    let mut world = World::deployment(3, &[]);
    world.scale(2);
    let asked = world.pod(0).last_call.clone();
    let mut world = World::deployment(3, &[]);
    world.sets()[0].replicas = 2;
    (world.pod(0).last_call, world.pod(1).last_call) = (asked.clone(), asked);
    let plan_at = |ms| plan(std::slice::from_ref(&world.workload), true, crate::Time(START.0 + ms)).remove(0);
    let closes = |ms| plan_at(ms).steps.iter().any(|step| matches!(step, Step::Mark { .. }));
    assert_eq!((closes(999), closes(1000)), (false, true));
    assert_eq!(plan_at(0).wake, Some(crate::Time(START.0 + 1000)));
}

#[test]
fn where_there_is_no_choice_nobody_is_asked() {
    for (mut world, size) in [(World::stateful_set(3, &[]), 1), (World::deployment(3, &[]), 0)] {
        world.declare(size);
        assert!(!world.closed().is_empty());
        assert!((0..3).all(|index| world.sidecar(index).requests.iter().all(|request| !request.ask_idle)));
    }
}

#[test]
fn applying_hooks_that_may_not_do_what_is_meant_raises_a_caution() {
    for (key, text, caution) in [
        (keys::ON_CANCEL, "DELETE :http/partition", "no on-start"),
        (keys::ON_SEAL, "POST :8081/flush", "port 8081, which no container declares"),
        (keys::ON_SEAL, "POST :8080/$(POD_NAME)", "need the long form"),
        (keys::ON_SEAL, "- exec: [sync]", "--delete-emptydir-data"),
        (keys::DRAINED_WHEN, "exit", "Parallel"),
    ] {
        let mut description = description(Kind::StatefulSet, &[]);
        assert!(WorkloadConfig::read(&description, false).cautions(&description).is_empty());
        description.template.annotations.insert(key.to_owned(), text.to_owned());
        let cautions = WorkloadConfig::read(&description, false).cautions(&description);
        assert!(cautions.iter().any(|text| text.contains(caution)), "{cautions:?}");
    }
}
