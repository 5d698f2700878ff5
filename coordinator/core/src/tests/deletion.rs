//! The drain on deletion: its default, what a terminating pod is told, and how it is counted.

use std::time::Duration;

use drainwell_protocol::deletion::{DeletionReport, Terminating, Unfinished};
use drainwell_protocol::settings::ContainerSpec;
use drainwell_protocol::{hooks, keys};

use super::world::{World, description, pod};
use crate::verdict::{self, Exit};
use crate::{Kind, Lifecycle, Pod, PodDeletion, Release, WorkloadConfig};

const DRAINED: DeletionReport =
    DeletionReport { unfinished: None, ended_at: 100, took_ms: 20_000, elapsed_ms: 60_000, lost: 0, writes_cut: 0 };

fn terminating() -> Pod {
    let deletion = PodDeletion { has_grace: true, ..PodDeletion::default() };
    Pod { lifecycle: Lifecycle::Terminating, deletion, ..pod(0, Some(0)) }
}

fn ended(report: Option<DeletionReport>, application_ended_at: u64) -> Pod {
    let (deleted_at, application_ended_at) = (Some(80), Some(application_ended_at));
    let deletion = PodDeletion { has_grace: true, deleted_at, has_ended: true, report, application_ended_at };
    Pod { deletion, ..terminating() }
}

fn unfinished(part: Unfinished) -> DeletionReport {
    DeletionReport { unfinished: Some(part), ..DRAINED }
}

#[test]
fn it_is_on_where_updates_are_drained_unless_the_key_says_otherwise() {
    for (has_claims, drain_on, written, seconds) in [
        (false, None, "", 30),
        (true, None, "", 0),
        (true, Some("update"), "", 30),
        (false, Some("scale-down, eviction"), "", 0),
        (true, None, "2m", 120),
        (false, None, "0s", 0),
    ] {
        let mut description = description(Kind::StatefulSet, drain_on.map(|causes| ("drain-on", causes)).as_slice());
        description.has_claims = has_claims;
        description.template.annotations.insert(keys::DELETE_GRACE.to_owned(), written.to_owned());
        description.containers = vec![ContainerSpec { has_own_pre_stop: true, ..ContainerSpec::default() }];
        let config = WorkloadConfig::read(&description, false);
        assert_eq!(config.delete_grace(), Duration::from_secs(seconds));
        assert_eq!(config.cautions(&description).concat().contains("its own preStop"), seconds > 0);
    }
}

#[test]
fn a_delay_that_cannot_be_read_is_not_taken_for_none() {
    let delay =
        |text| WorkloadConfig::read(&description(Kind::StatefulSet, &[("delay", text)]), false).delay_on_deletion();
    assert_eq!((delay("5s"), delay("soon")), (Duration::from_secs(5), drainwell_protocol::duration::MAX));
}

#[test]
fn drained_is_said_only_where_it_is_known() {
    let workload = World::stateful_set(1, &[]).workload;
    for (report, application_ended_at, expected) in [
        (Some(DRAINED), 100, Exit::DrainedOnDeletion),
        (Some(DeletionReport { writes_cut: 2, ..DRAINED }), 101, Exit::LossyOnDeletion { lost: 0, writes_cut: 2 }),
        (Some(unfinished(Unfinished::Check)), 100, Exit::OutOfTime(Unfinished::Check)),
        // The delay was raised after the pod was created.
        (Some(DeletionReport { elapsed_ms: 5000, ..DRAINED }), 100, Exit::OutOfTime(Unfinished::Delay)),
        // The application died while the sidecar sat out the delay.
        (Some(DRAINED), 90, Exit::Vanished),
        // A forced deletion, or a lost node.
        (None, 100, Exit::Vanished),
    ] {
        assert_eq!(verdict::exit(&ended(report, application_ended_at), &workload, false), expected, "{report:?}");
    }
}

#[test]
fn a_leader_that_missed_the_deletion_tells_an_application_that_it_stopped_from_one_that_had_crashed() {
    for (application_ended_at, expected) in [(70, Exit::Ordinary), (80, Exit::Ordinary), (82, Exit::Vanished)] {
        let pod = Pod { application_down: true, ..ended(None, application_ended_at) };
        assert_eq!(verdict::exit_without_workload(&pod, false), expected, "{application_ended_at}");
    }
}

#[test]
fn an_exit_counts_only_if_it_was_clean_and_came_before_the_application_was_stopped() {
    for (exit, at, is_drained) in
        [(hooks::Exit::Clean, 90, true), (hooks::Exit::Clean, 100, false), (hooks::Exit::Failed, 90, false)]
    {
        let mut pod = ended(Some(unfinished(Unfinished::Exit)), at);
        pod.hooks.exit = Some(exit);
        assert_eq!(verdict::exit_without_workload(&pod, true) == Exit::DrainedOnDeletion, is_drained);
    }
}

#[test]
fn a_pod_that_finished_its_work_has_lost_nothing_however_late_its_sidecar_was_stopped() {
    for report in [None, Some(unfinished(Unfinished::Check))] {
        let pod = Pod { lifecycle: Lifecycle::Finished, ..ended(report, 79) };
        assert_eq!(verdict::exit_without_workload(&pod, false), Exit::Ordinary);
    }
}

#[test]
fn only_an_unreleased_pod_is_waited_for_and_a_sealed_one_needs_no_notice() {
    for (released, is_awaited, notice) in [
        (None, true, Some(Terminating::NeedsDrain)),
        (Some(Release::Forced), false, Some(Terminating::NeedsNoDrain)),
        (Some(Release::Drained), false, None),
    ] {
        let mut pod = terminating();
        pod.annotations.released = released;
        assert_eq!((pod.awaits_deletion_outcome(), pod.terminating_notice()), (is_awaited, notice));
        pod.deletion.has_grace = false;
        assert_eq!((pod.awaits_deletion_outcome(), pod.terminating_notice()), (false, None));
    }
}
