//! Pods from before the opt-in: they are held, and drained from outside where that can be done.

use drainwell_protocol::keys;
use drainwell_protocol::settings::ContainerPort;

use super::world::{World, description};
use crate::verdict::{self, Deletion, Owner};
use crate::{
    DrainAnnotations, Ending, Endpoint, Ingest, Kind, ObservedContainer, Outcome, Phase, Release, Wait, WorkloadConfig,
};

const CHECK: (&str, &str) = (keys::DRAINED_WHEN, "GET :8080/drained");

/// Three plain pods, whose workload opts in with these keys on its template.
fn opted_in(template: &[(&str, &str)]) -> World {
    let mut world = World::stateful_set(3, &[]);
    for pod in &mut world.workload.pods {
        (pod.endpoint, pod.annotations) = (Endpoint::Missing, DrainAnnotations::default());
    }
    world.workload.drain = None;
    let mut description = description(Kind::StatefulSet, &[]);
    description.template.annotations.extend(template.iter().map(|(key, text)| ((*key).to_owned(), (*text).to_owned())));
    assert_eq!(world.apply(&description).report.problems, []);
    world
}

#[test]
fn they_are_labelled_open_and_counted_as_without_a_sidecar() {
    let mut world = opted_in(&[CHECK]);
    assert_eq!(world.which(|pod| pod.annotations.ingest == Some(Ingest::Open)), [0, 1, 2]);
    let plan = world.settle();
    assert_eq!((plan.report.phase, plan.report.without_sidecar, plan.needs_all_pods), (Phase::Idle, 3, true));
    assert_eq!(plan.roster.pods().count(), 3);
}

#[test]
fn the_update_that_brings_the_sidecar_waits_for_their_check_and_their_outcome_is_ungated() {
    let mut world = opted_in(&[CHECK]);
    world.sidecar(2).check = Some(false);
    world.ordinals().update_revision = "b".to_owned();
    world.pass(600);
    assert_eq!((world.closed(), world.gate_passes(2)), (vec![2], false));

    world.sidecar(2).check = Some(true);
    world.pass(5);
    assert_eq!((world.pod(2).release(), world.gate_passes(2)), (Some(Release::Drained), true));
    assert_eq!(world.end(2, Ending::Missed).map(|end| end.outcome), Some(Outcome::Ungated));
}

#[test]
fn their_eviction_waits_for_the_delay() {
    let mut world = opted_in(&[]);
    assert!(!world.try_evict(0));
    world.pass(59);
    assert!(!world.try_evict(0));
    world.pass(1);
    assert!(world.try_evict(0));
}

#[test]
fn one_that_needs_a_sidecar_for_its_drain_is_kept_open_until_it_is_forced() {
    let needs = [
        ((keys::ON_PREPARE, "[{exec: [flush]}]"), "on-prepare runs a command"),
        ((keys::ON_SEAL, "[{exec: [flush]}]"), "on-seal runs a command"),
    ];
    for (key, words) in needs {
        let mut world = opted_in(&[key]);
        world.scale(2);
        assert_eq!(world.pass(3600).report.phase, Phase::Blocked);
        assert!(matches!(world.wait_of(2), Wait::NoSidecar { why } if why.contains(words)), "{words}");
        assert_eq!((world.closed(), world.gate_passes(2)), (vec![], false));

        world.pod(2).annotations.force = Some("by hand".into());
        world.settle();
        assert!(world.gate_passes(2));
    }
}

#[test]
fn an_on_start_that_needs_a_sidecar_does_not_keep_them() {
    let mut world = opted_in(&[(keys::ON_START, "[{exec: [warm-up]}]")]);
    world.scale(2);
    world.pass(60);
    assert_eq!(world.released(), [2]);
}

#[test]
fn pods_that_only_the_controller_has_counted_are_looked_for() {
    let mut world = World::deployment(2, &[]);
    (world.workload.all_pods, world.workload.counted) = (false, 3);
    assert!(!world.pass(1).needs_all_pods, "a count lags behind a pod that has gone");
    assert!(world.pass(1).needs_all_pods);
}

#[test]
fn keys_without_the_label_keep_no_pod_and_say_so() {
    let mut world = opted_in(&[]);
    let mut description = description(Kind::StatefulSet, &[]);
    description.template.labels.remove(keys::ENABLED);
    world.workload.config = WorkloadConfig::read(&description, false).into();
    let report = world.scale(1).report;
    assert!(report.phase == Phase::Invalid && report.reason.contains("no pod is drained or kept"), "{report:?}");
    assert!(world.gate_passes(2) && world.try_evict(1));
}

#[test]
fn their_application_is_the_container_that_the_template_points_to_and_its_restart_begins_the_delay_again() {
    let mut world = opted_in(&[]);
    let container = |name: &str, port| ObservedContainer {
        name: name.to_owned(),
        ports: vec![ContainerPort { name: None, port }],
        ..ObservedContainer::default()
    };
    world.pod(2).containers = vec![container("exporter", 9100), container("app", 8080)];
    world.scale(2);
    for restarted in [1, 0] {
        world.pass(30);
        world.pod(2).containers[restarted].restarts = 1;
        world.apply(&description(Kind::StatefulSet, &[]));
    }
    world.pass(29);
    assert_eq!(world.released(), [0; 0]);
    world.pass(5);
    assert_eq!(world.released(), [2]);
}

#[test]
fn they_stay_listed_and_watched_when_their_workload_is_deleted_so_that_their_end_is_reported() {
    let mut world = opted_in(&[]);
    (world.workload.is_deleted, world.workload.config) = (true, WorkloadConfig::default().into());
    world.workload.former_pods = std::mem::take(&mut world.workload.pods);
    for pod in &mut world.workload.former_pods {
        pod.endpoint = Endpoint::Missing;
    }
    let plan = world.settle();
    assert_eq!((plan.roster.pods().count(), plan.needs_all_pods, world.ends()), (3, true, vec![]));

    world.workload.former_pods.clear();
    world.settle();
    assert_eq!(world.ends().iter().filter(|end| end.outcome.may_be_a_loss()).count(), 3);
}

#[test]
fn a_new_leader_knows_from_the_roster_or_the_controllers_count_that_it_has_yet_to_see_them() {
    let mut world = opted_in(&[CHECK]);
    assert!(!world.workload.may_have_unlabelled_pods());
    world.remove(2);
    assert!(world.workload.may_have_unlabelled_pods());
    world.workload.drain = None;
    assert!(!world.workload.may_have_unlabelled_pods());
    world.workload.counted = 3;
    assert!(world.workload.may_have_unlabelled_pods());
}

#[test]
fn a_replica_that_has_yet_to_see_the_opt_in_does_not_take_their_release_on_trust() {
    let mut world = opted_in(&[CHECK]);
    world.scale(2);
    world.pass(61);
    let mut pod = world.pod(2).clone();
    assert_eq!(verdict::gate(&pod, Owner::Workload(&world.workload), false), Deletion::Pass);

    pod.endpoint = Endpoint::Missing;
    assert_eq!(verdict::gate(&pod, Owner::Absent, false), Deletion::ReadLive);
    assert_eq!(verdict::gate(&pod, Owner::Absent, true), Deletion::Pass);
}
