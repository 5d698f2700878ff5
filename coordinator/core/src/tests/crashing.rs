//! Pods whose application is down.

use super::world::{World, object_version};
use crate::verdict::{self, Deletion, Owner};
use crate::{DrainAnnotations, Ingest, Phase, Release, Time, VolumeClaim};

/// Pod 1 is surplus once the size is 1. Its application is down, so its check fails.
fn crashing() -> World {
    let mut world = World::stateful_set(2, &[]);
    (world.pod(1).application_down, world.pod(1).ready, world.sidecar(1).check) = (true, false, Some(false));
    world
}

fn passes_the_gate(world: &mut World) -> bool {
    verdict::gate(&world.pod(1).clone(), Owner::Workload(&world.workload), true) == Deletion::Pass
}

#[test]
fn a_pod_goes_undrained_exactly_when_it_holds_nothing() {
    for case in 0..128 {
        let [down, no_volume, never_ready, no_writes, unreachable, has_claim, claim_is_old] =
            std::array::from_fn(|bit| case >> bit & 1 == 1);
        let mut world = crashing();
        let pod = world.pod(1);
        (pod.application_down, pod.no_writable_volume, pod.never_ready) = (down, no_volume, never_ready);
        if has_claim {
            pod.claims = vec!["data".to_owned()];
            let created = if claim_is_old { Time(0) } else { pod.created };
            world.claims.push(VolumeClaim {
                object_version: object_version("data"),
                created,
                bound: true,
                owner_pod: None,
            });
        }
        (world.sidecar(1).no_writes, world.sidecar(1).down) = (no_writes, unreachable);
        world.scale(1);

        let never_had_work = (never_ready || no_writes) && !unreachable;
        let holds_nothing = down && (no_volume || never_had_work && !(has_claim && claim_is_old));
        assert_eq!(passes_the_gate(&mut world), holds_nothing, "case {case:07b}, at once");
        world.pass(65);
        assert_eq!(passes_the_gate(&mut world), holds_nothing, "case {case:07b}, later");
    }
}

#[test]
fn a_pod_that_took_writes_without_being_ready_is_kept() {
    let mut world = crashing();
    (world.pod(1).never_ready, world.sidecar(1).has_passed_a_write) = (true, true);
    world.scale(1);
    world.pass(65);
    assert!(!passes_the_gate(&mut world));
}

#[test]
fn the_crash_of_a_pod_that_was_never_ready_is_a_loss_unless_its_gate_passed_nothing() {
    for has_passed_a_write in [false, true] {
        let mut world = World::stateful_set(2, &[]);
        (world.pod(1).ready, world.pod(1).never_ready, world.pod(1).no_writable_volume) = (false, true, true);
        world.sidecar(1).has_passed_a_write = has_passed_a_write;
        world.scale(1);
        world.pod(1).application_down = true;
        world.settle();
        let annotations = &world.pod(1).annotations;
        assert_eq!((annotations.released, annotations.crashed), (Some(Release::Empty), has_passed_a_write));
    }
}

#[test]
fn no_writes_is_not_believed_of_a_sidecar_that_may_have_lost_its_state() {
    let mut world = crashing();
    (world.pod(1).volatile_sidecar_restarts, world.sidecar(1).no_writes) = (1, true);
    world.scale(1);
    world.pass(65);
    assert!(!passes_the_gate(&mut world));
}

#[test]
fn where_a_volume_may_hold_data_the_reason_gives_the_way_out() {
    let mut world = crashing();
    world.scale(1);
    let report = world.pass(61).report;
    assert_eq!((report.phase, world.wait_of(1).word()), (Phase::Blocked, "application-down"));
    assert!(report.reason.contains("drainwell.dev/force-remove"), "{}", report.reason);
}

#[test]
fn the_release_ends_the_moment_that_the_application_runs_again() {
    for release in [Release::Empty, Release::NoWrites] {
        let mut world = crashing();
        (world.pod(1).no_writable_volume, world.sidecar(1).no_writes) = (release == Release::Empty, true);
        world.scale(1);
        assert_eq!(world.pod(1).annotations.released, Some(release));
        world.pod(1).application_down = false;
        assert!(!passes_the_gate(&mut world), "{release:?}");
        world.settle();
        assert_eq!((world.released(), world.closed()), (vec![], vec![1]));
    }
}

#[test]
fn what_the_gate_said_before_a_restart_is_asked_again() {
    let mut world = crashing();
    world.sidecar(1).no_writes = true;
    world.scale(1);
    (world.pod(1).restarts, world.sidecar(1).no_writes) = (1, false);
    world.pass(5);
    assert_eq!(world.released(), [0; 0]);
}

#[test]
fn the_fix_of_a_crashing_stateful_set_is_not_kept_waiting() {
    let mut world = World::stateful_set(2, &[("delay", "1h")]);
    for pod in &mut world.workload.pods {
        (pod.application_down, pod.never_ready, pod.ready) = (true, true, false);
    }
    (world.ordinals().ordered, world.ordinals().update_revision) = (false, "b".to_owned());
    world.settle();
    assert_eq!(world.released(), [1]);
    // Its sidecar is asked first.
    assert!(!world.try_evict(0));
    world.settle();
    assert!(world.try_evict(0));
}

#[test]
fn a_closed_pod_that_crashes_does_not_keep_the_one_ahead_of_it_from_its_place() {
    let mut world = World::stateful_set(3, &[("max-draining", "1")]);
    let pod = world.pod(1);
    pod.annotations = DrainAnnotations { ingest: Some(Ingest::Closed), epoch: 1, ..DrainAnnotations::default() };
    (pod.application_down, pod.ready, pod.no_writable_volume) = (true, false, true);
    world.scale(1);
    assert_eq!(world.closed(), [1, 2]);
}
