//! What users write.

use std::time::Duration;

use drainwell_protocol::keys;

use super::world::description;
use crate::config::services::{self, Service, Target};
use crate::config::{Claims, Description, DirectScale};
use crate::workloads::rollout;
use crate::{Cause, Kind, Size, WorkloadConfig};

fn read(edit: impl FnOnce(&mut Description)) -> WorkloadConfig {
    let mut description = description(Kind::Deployment, &[]);
    edit(&mut description);
    WorkloadConfig::read(&description, false)
}

#[track_caller]
fn assert_only_problem(config: &WorkloadConfig, key: &str, fix: &str) {
    let [problem] = config.problems.as_slice() else { panic!("{:?}", config.problems) };
    assert!(problem.key.ends_with(key) && problem.message.contains(fix), "{problem}");
}

#[test]
fn ordinary_variations_are_accepted() {
    let policy = [
        ("delay", " 1.5H "),
        ("replicas-from", " ReplicaTemplate.Example.com / Ingester\n"),
        ("direct-scale", "Refuse"),
        ("drain-on", "Scale-Down,\n eviction,"),
    ];
    let WorkloadConfig { policy, problems, .. } = WorkloadConfig::read(&description(Kind::Deployment, &policy), false);
    assert_eq!(problems, []);
    assert_eq!((policy.delay, policy.direct_scale), (Duration::from_secs(5400), Some(DirectScale::Refuse)));
    assert_eq!(policy.drain_on, [Cause::ScaleDown, Cause::Eviction]);
    let source = policy.size.source().unwrap();
    assert_eq!(
        (&*source.kind, source.group.as_deref(), &*source.name),
        ("replicatemplate", Some("example.com"), "ingester")
    );
}

#[test]
fn a_bad_key_or_value_is_named_with_its_fix() {
    let cases = [
        ("replica", "3", "did you mean drainwell.dev/replicas?"),
        ("replicas", "-1", "whole number"),
        ("replicas", "2147483648", "whole number"),
        ("replicas-from", "Deployment/../secrets", "Kind[.group]/name"),
        ("max-draining", "0", "1 or more"),
        ("drain-on", "scale-down, restart", "\"restart\" is not"),
        ("direct-scale", "deny", "allow or refuse"),
        ("ingest-routes", "POST /push", "move it to spec.template.metadata.annotations"),
    ];
    for (key, value, fix) in cases {
        assert_only_problem(&WorkloadConfig::read(&description(Kind::Deployment, &[(key, value)]), false), key, fix);
    }
}

#[test]
fn a_key_in_the_wrong_place_or_under_a_mistyped_prefix_is_named() {
    let moved = read(|it| it.workload.labels = std::mem::take(&mut it.workload.annotations));
    assert_only_problem(&moved, "delay", "metadata.annotations");
    let moved = read(|it| it.template.annotations.extend(it.template.labels.remove_entry(keys::ENABLED)));
    assert_only_problem(&moved, "enabled", "spec.template.metadata.labels");
    let mistyped = read(|it| drop(it.workload.annotations.insert("drainwell.io/replicas".into(), "1".into())));
    assert_only_problem(&mistyped, "drainwell.io/replicas", "did you mean drainwell.dev/replicas?");
}

#[test]
fn what_is_missing_or_contradictory_is_named() {
    assert_only_problem(&read(|it| it.workload.annotations.clear()), "delay", "required");
    assert_only_problem(&read(|it| it.template.annotations.clear()), "ingest-ports", "on-prepare");
    assert_only_problem(&read(|it| it.selector_keys.push(keys::INGEST.into())), "ingest", "Service");
}

#[test]
fn policy_may_stand_on_the_template_and_keys_may_be_copied_to_both_levels() {
    let config = read(|it| {
        it.template.annotations.append(&mut it.workload.annotations);
        it.workload.labels = it.template.labels.clone();
    });
    assert_eq!((config.problems, config.policy.delay), (vec![], Duration::from_secs(60)));
}

#[test]
fn a_workload_that_says_nothing_or_says_false_is_not_managed() {
    assert!(!read(|it| (it.workload, it.template) = Default::default()).managed);
    assert!(!read(|it| drop(it.template.labels.insert(keys::ENABLED.into(), "false".into()))).managed);
}

#[test]
fn volume_claims_leave_only_scale_downs_drained() {
    assert_eq!(read(|it| it.claims = Claims::Retained).policy.drain_on, [Cause::ScaleDown]);
    assert_eq!(read(|_| ()).policy.drain_on, Cause::ALL);
}

#[test]
fn a_delay_that_outlasts_the_progress_deadline_is_warned_of() {
    assert_eq!(read(|_| ()).warnings, [""; 0]);
    assert!(read(|it| it.progress_deadline = Some(Duration::from_secs(60))).warnings[0].contains("progressDeadline"));
}

#[test]
fn under_port_a_service_that_targets_the_number_goes_around_the_gate() {
    let mut description = description(Kind::Deployment, &[]);
    description.network.default_intercept = drainwell_protocol::settings::Intercept::Port;
    let config = WorkloadConfig::read(&description, false);
    let check = |app: &str, headless, target| {
        let selector = [("app".to_owned(), app.to_owned()), (keys::INGEST.to_owned(), "open".to_owned())].into();
        let service = Service { name: "write".to_owned(), headless, selector, targets: vec![target] };
        let (problems, warnings) = services::review(&description, &config, [&service]);
        (problems.len(), warnings.len())
    };
    assert_eq!(check("w", false, Target::Number(8080)), (1, 0));
    assert_eq!(check("w", true, Target::Number(8080)), (0, 1));
    assert_eq!(check("w", false, Target::Name("http".to_owned())), (0, 0));
    assert_eq!(check("other", false, Target::Number(8080)), (0, 0));
}

#[test]
fn a_deployment_that_lends_its_template_takes_the_rollouts_delay_but_not_its_size() {
    let mut deployment = description(Kind::Deployment, &[]);
    deployment.workload.annotations.clear();
    let owner = description(Kind::Rollout, &[("replicas", "3"), ("direct-scale", "refuse")]);
    let WorkloadConfig { policy, problems, .. } =
        WorkloadConfig::read(&rollout::as_template(&deployment, &owner), false);
    assert_eq!((problems, policy.delay), (vec![], Duration::from_secs(60)));
    assert_eq!((policy.size, policy.direct_scale), (Size::Hold, None));
}

#[test]
fn a_force_after_that_cuts_a_planned_wait_short_is_warned_of() {
    let cases: [(&[_], _); 3] = [
        (&[("delay", "10m"), ("drain-on", "eviction")], "delay"),
        (&[("retry-window", "10m")], "retry-window"),
        (&[("group", "g"), ("group-gap", "9m")], "group-gap"),
    ];
    for (policy, named) in cases {
        let warnings = |after| {
            WorkloadConfig::read(&description(Kind::Rollout, &[policy, &[("force-after", after)]].concat()), false)
                .warnings
        };
        assert!(warnings("10m").concat().contains(named), "{policy:?}");
        assert_eq!(warnings("11m"), [""; 0]);
    }
}

#[test]
fn a_preset_supplies_the_delay_unless_the_workload_has_its_own() {
    let with = |preset: &str, delay: Option<&str>| {
        read(|description| {
            description.template.annotations = [(keys::PRESET.to_owned(), preset.to_owned())].into();
            description.workload.annotations = delay.iter().map(|&delay| (keys::DELAY.into(), delay.into())).collect();
        })
    };
    let config = with("celery", None);
    assert_eq!((config.problems, config.policy.delay), (vec![], Duration::from_secs(5)));
    assert!(config.settings.unwrap().hooks.needs_runner());
    assert_eq!(with("celery", Some("1h")).policy.delay, Duration::from_secs(3600));
    assert_only_problem(&with("selery", None), "preset", "did you mean celery?");
}
