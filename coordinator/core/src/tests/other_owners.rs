//! Pods of a DaemonSet, a Job, a custom resource or no owner.

use super::world::{World, description};
use crate::verdict::{self, Deletion, Owner};
use crate::{Ending, Kind, Outcome, Phase, Release, Wait, WorkloadConfig};

const MINUTE: &[(&str, &str)] = &[("delay", "1m")];

#[test]
fn an_eviction_is_refused_until_the_pods_own_delay_is_over_and_its_check_passes() {
    let mut world = World::other_owner(&[MINUTE, &[("delay", "100s")], &[("delay", "0s")]]);
    for (pod, delay) in [(0, 60), (1, 100)] {
        assert!(!world.try_evict(pod));
        world.pass(delay - 1);
        assert!(!world.try_evict(pod), "{pod}");
        world.pass(1);
        assert!(world.try_evict(pod), "{pod}");
    }
    world.sidecar(2).check = Some(false);
    assert!(!world.try_evict(2) && !world.try_evict(2));
    world.sidecar(2).check = Some(true);
    world.pass(1);
    assert!(world.try_evict(2), "the last pod goes too");
}

#[test]
fn each_pod_has_its_own_causes_limits_and_deadline() {
    let mut world = World::other_owner(&[
        &[("delay", "1h"), ("drain-on", "scale-down")],
        &[("delay", "1h"), ("force-after", "30s")],
        &[("delay", "1h"), ("max-draining", "3"), ("min-open", "2")],
        &[("delay", "1h")],
    ]);
    assert_eq!([0, 1, 2, 3].map(|pod| world.try_evict(pod)), [true, false, false, false]);
    assert_eq!([world.wait_of(2), world.wait_of(3)], [Wait::MinOpen { limit: 2 }, Wait::Slot { limit: 1 }]);
    world.pass(30);
    assert_eq!((world.released(), world.pod(1).release()), (vec![1], Some(Release::Forced)));
}

#[test]
fn a_cancel_reopens_the_pod_and_clears_itself_when_the_evicter_has_gone() {
    let mut world = World::other_owner(&[MINUTE]);
    world.try_evict(0);
    world.pass(60);
    world.drain().cancelled = true;
    assert_eq!((world.settle().report.phase, world.closed()), (Phase::Cancelled, vec![]));
    assert!(!world.try_evict(0));
    world.pass(120);
    assert!(!world.drain().cancelled);
}

#[test]
fn a_pod_without_a_delay_is_named_and_kept_until_it_is_forced() {
    let mut world = World::other_owner(&[MINUTE, &[("dealy", "1m")]]);
    let report = world.settle().report;
    assert!(report.phase == Phase::Invalid && report.reason.contains("the pod w-1"), "{report:?}");
    assert!(!world.try_evict(1) && world.closed().is_empty());
    world.pod(1).annotations.force = Some("it holds nothing".to_owned());
    world.settle();
    assert!(world.try_evict(1));
}

#[test]
fn keys_that_need_a_workload_are_warned_of_and_remove_no_pod() {
    let mut world = World::other_owner(&[&[("delay", "1m"), ("replicas", "0"), ("group", "a")]]);
    assert_eq!((world.workload.config.warnings.len(), world.pass(600).report.phase), (2, Phase::Idle));
}

#[test]
fn pods_that_come_and_go_cause_no_step_but_their_report() {
    let mut world = World::other_owner(&[MINUTE, MINUTE]);
    world.log.clear();
    world.remove(1);
    world.workload.replicas = 1;
    assert_eq!((world.settle().report.current, world.ends().len(), world.log.len()), (1, 1, 1));
}

#[test]
fn its_owner_may_delete_it_and_a_job_that_completes_in_mid_drain_has_not_vanished() {
    for (completed, outcome) in [(false, Outcome::Vanished), (true, Outcome::Other)] {
        let mut world = World::other_owner(&[MINUTE]);
        world.try_evict(0);
        assert_eq!(verdict::gate(world.pod(0), Owner::Other, true), Deletion::Pass);
        world.pod(0).completed = completed;
        assert_eq!(world.end(0, Ending::Removed).unwrap().outcome, outcome);
    }
}

#[test]
fn a_policy_key_on_the_owner_is_an_error_unless_the_template_has_it_too() {
    let mut written = description(Kind::Other, &[]);
    let problems = WorkloadConfig::read(&written, false).problems;
    assert!(
        matches!(&problems[..], [problem] if problem.message.contains("move it to the pod template")),
        "{problems:?}"
    );
    written.template.annotations.extend(written.workload.annotations.clone());
    let config = WorkloadConfig::read(&written, false);
    assert_eq!(config.problems, []);
    assert!(config.cautions(&written).concat().contains("only an eviction waits for the 1m delay"));
}

#[test]
fn a_preset_gives_a_pod_its_delay_and_its_deletion_is_drained_by_default() {
    let preset = drainwell_protocol::presets::Preset::all()[0].name;
    let config = WorkloadConfig::of_pod([(drainwell_protocol::keys::PRESET.to_owned(), preset.to_owned())].into());
    assert_eq!((config.deletion_spec(None).grace.as_secs(), config.problems), (30, vec![]));
}
