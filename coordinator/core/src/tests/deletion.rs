//! The drain on deletion: which pods get it, and what a terminating pod is told.

use std::time::Duration;

use drainwell_protocol::deletion::{OnDeletion, Terminating};
use drainwell_protocol::keys;

use super::world::{World, description};
use crate::config::{Claims, Description};
use crate::{Kind, Lifecycle, Release, WorkloadConfig};

/// A StatefulSet of three pods, each with what the injector would have given it.
pub(super) fn injected(claims: Claims, policy: &[(&str, &str)], delete_grace: Option<Duration>) -> World {
    let mut world = World::stateful_set(3, &[]);
    world.claim_templates = claims;
    world.configure(policy);
    let spec = world.workload.config.deletion_spec(delete_grace);
    for pod in &mut world.workload.pods {
        (pod.deletion.when, pod.deletion.grace_period) = (spec.is_on().then_some(spec.when), Duration::from_secs(100));
        pod.claims.extend((claims != Claims::None).then(|| format!("data-{}", pod.object_version.name)));
    }
    world
}

/// Deletes the pod, and returns what its sidecar was told last.
fn told(world: &mut World, index: u32) -> Option<Terminating> {
    world.pod(index).lifecycle = Lifecycle::Terminating;
    world.settle();
    world.sidecar(index).requests.last()?.terminating
}

#[test]
fn every_pod_has_it_and_waits_for_a_word_only_if_it_may_come_back_to_its_data() {
    for (claims, drain_on, written, expected) in [
        (Claims::None, None, "", Some((30, OnDeletion::Always))),
        (Claims::None, Some("scale-down"), "", Some((30, OnDeletion::IfTold))),
        (Claims::None, Some("scale-down"), "2m", Some((120, OnDeletion::Always))),
        (Claims::None, None, "0s", None),
        (Claims::Retained, None, "", Some((30, OnDeletion::IfTold))),
        (Claims::Retained, None, "2m", Some((120, OnDeletion::IfTold))),
        (Claims::Retained, Some("update"), "", Some((30, OnDeletion::UnlessTold))),
        (Claims::Retained, Some("update, eviction"), "", Some((30, OnDeletion::Always))),
        (Claims::MayBeDeleted, None, "", Some((30, OnDeletion::UnlessTold))),
    ] {
        let policy = drain_on.map(|causes| ("drain-on", causes));
        let mut description = Description { claims, ..description(Kind::StatefulSet, policy.as_slice()) };
        description.template.annotations.insert(keys::DELETE_GRACE.to_owned(), written.to_owned());
        let spec = WorkloadConfig::read(&description, false).next_deletion_spec().unwrap();
        assert_eq!(
            spec.is_on().then_some((spec.grace.as_secs(), spec.when)),
            expected,
            "{claims:?} {drain_on:?} {written}"
        );
    }
}

#[test]
fn a_delay_that_cannot_be_read_is_not_taken_for_none() {
    let read = |text| WorkloadConfig::read(&description(Kind::StatefulSet, &[("delay", text)]), false);
    let delays = ["5s", "soon"].map(|text| read(text).deletion_spec(None).delay);
    assert_eq!(delays, [Duration::from_secs(5), drainwell_protocol::duration::MAX]);
}

#[test]
fn a_released_pod_needs_no_drain_and_a_sealed_one_no_notice() {
    for (released, notice) in [
        (None, Some(Terminating::NeedsDrain)),
        (Some(Release::Forced), Some(Terminating::NeedsNoDrain)),
        (Some(Release::Drained), None),
    ] {
        let mut world = injected(Claims::None, &[], None);
        world.pod(0).annotations.released = released;
        assert_eq!(told(&mut world, 0), notice);
    }
}

#[test]
fn the_notice_says_what_the_remover_granted_and_is_repeated_only_until_it_is_heard() {
    let mut world = injected(Claims::None, &[], None);
    (world.pod(0).deletion.grace_period, world.sidecar(0).down) = (Duration::from_secs(30), true);
    assert_eq!(told(&mut world, 0), None);
    world.sidecar(0).down = false;
    world.pass(20);
    let granted: Vec<_> = world.sidecar(0).requests.iter().map(|request| request.granted_ms).collect();
    assert_eq!(granted, [Some(30_000)]);
}

#[test]
fn a_pod_with_claims_drains_only_if_it_will_not_come_back_to_them() {
    let world = || injected(Claims::MayBeDeleted, &[], None);
    assert_eq!(told(&mut world(), 2), Some(Terminating::NeedsNoDrain));

    let mut shrunk = world();
    shrunk.workload.replicas = 2;
    assert_eq!(told(&mut shrunk, 2), Some(Terminating::NeedsDrain));

    let mut deleted = world();
    deleted.workload.is_deleted = true;
    assert_eq!(told(&mut deleted, 0), Some(Terminating::NeedsDrain));
}

#[test]
fn the_word_changes_when_the_size_drops_while_the_pod_is_terminating() {
    let mut world = injected(Claims::MayBeDeleted, &[], None);
    assert_eq!(told(&mut world, 2), Some(Terminating::NeedsNoDrain));
    world.scale(2);
    assert_eq!(told(&mut world, 2), Some(Terminating::NeedsDrain));
}

/// As with the `loki` preset in zones, whose `on-prepare` stops a partition that other pods share.
#[test]
fn a_written_delete_grace_neither_drains_nor_alarms_on_an_update_that_drain_on_leaves_out() {
    let mut world = injected(Claims::Retained, &[("drain-on", "scale-down")], Some(Duration::from_secs(300)));
    world.ordinals().update_revision = "b".to_owned();
    let next = world.pod(2).clone();
    assert_eq!(told(&mut world, 2), Some(Terminating::NeedsNoDrain));
    assert_eq!(world.end(2, crate::Ending::Stopped(Box::default())), None, "it has not come back yet");
    let object_version = crate::ObjectVersion { uid: "its-successor".to_owned(), ..next.object_version.clone() };
    world.workload.pods.push(crate::Pod { object_version, revision: "b".to_owned(), ..next });
    world.settle();
    let ends: Vec<_> = world.ends().into_iter().map(|end| (end.cause, end.outcome)).collect();
    assert_eq!(ends, [(crate::EndCause::Update, crate::Outcome::Other)]);
}

#[test]
fn a_crashed_pod_with_no_volume_still_drains_if_another_container_may_hold_its_work() {
    for (has_other_containers, expected) in [(false, Terminating::NeedsNoDrain), (true, Terminating::NeedsDrain)] {
        let mut world = injected(Claims::None, &[], None);
        let pod = world.pod(0);
        (pod.deletion.was_down, pod.no_writable_volume, pod.has_other_containers) = (true, true, has_other_containers);
        assert_eq!(told(&mut world, 0), Some(expected));
    }
}
