//! The keys as Mimir's, Loki's and Tempo's manifests write them, and as people mistype them.

use std::time::Duration;

use drainwell_protocol::settings::PodNetwork;

use super::endpoints::Url;
use super::*;
use crate::config::{Claims, Size, Source, Strategy};

type Pairs<'a> = &'a [(&'a str, &'a str)];

const HOUR: Duration = Duration::from_secs(3600);
const IN_GROUP: (&str, &str) = (GROUP, "ingester");
const MARKER: Pairs = &[(PREPARE_PATH, "ingester/prepare-shutdown"), (PREPARE_PORT, "80")];
const MIRROR: Pairs =
    &[(MIRROR_NAME, "zone-a"), (MIRROR_KIND, "ReplicaTemplate"), (MIRROR_VERSION, "rollout-operator.grafana.com/v1")];
const DELAYED: Pairs = &[(DELAY, "13h"), (DELAY_URL, "http://pod/ingester/prepare-partition-downscale")];

fn describe(labels: Pairs, annotations: &[Pairs]) -> Description {
    let map = |pairs: Pairs| pairs.iter().map(|(key, text)| ((*key).to_owned(), (*text).to_owned())).collect();
    Description {
        kind: Kind::StatefulSet,
        workload: Meta { labels: map(labels), annotations: map(&annotations.concat()) },
        template: Meta::default(),
        selector_keys: Vec::new(),
        ports: Vec::new(),
        containers: Vec::new(),
        network: PodNetwork::default(),
        claims: Claims::Retained,
        spread_keys: Vec::new(),
        strategy: Strategy::OnDelete,
        progress_deadline: None,
    }
}

fn autoscaled() -> Description {
    describe(&[IN_GROUP, (PREPARE, "true"), (GAP, "0")], &[MARKER, MIRROR, DELAYED])
}

fn with(mut description: Description, key: &str, text: &str) -> Description {
    let workload = &mut description.workload;
    let map = if LABELS.contains(&key) { &mut workload.labels } else { &mut workload.annotations };
    map.insert(key.to_owned(), text.to_owned());
    description
}

fn with_sidecar(mut description: Description, annotations: Pairs) -> Description {
    description.template.labels.insert("drainwell.dev/enabled".to_owned(), "true".to_owned());
    for (name, text) in [&[("ingest-ports", "9000=8080"), ("delay", "1h")], annotations].concat() {
        description.template.annotations.insert(format!("drainwell.dev/{name}"), text.to_owned());
    }
    description
}

#[track_caller]
fn valid(description: &Description) -> WorkloadConfig {
    let config = WorkloadConfig::read(description, true);
    assert!(config.managed && config.problems.is_empty(), "{config:?}");
    config
}

fn bad_keys(description: &Description, grafana: bool) -> Vec<String> {
    WorkloadConfig::read(description, grafana).problems.into_iter().map(|problem| problem.key).collect()
}

#[test]
fn mimirs_autoscaled_zone_is_mirrored_delayed_and_marked() {
    let WorkloadConfig { policy, warnings, .. } = valid(&autoscaled());
    let group = Some("rollout-operator.grafana.com".to_owned());
    let source = Source { key: MIRROR_NAME, kind: "replicatemplate".to_owned(), group, name: "zone-a".to_owned() };
    let url = |path: &str| Some(Url { port: 80, path: format!("/ingester/{path}") });
    let grafana = CompatPolicy {
        direct: true,
        delayed: url("prepare-partition-downscale"),
        marker: url("prepare-shutdown"),
        write_back: true,
        updates: Some(Updates { max_unavailable: MaxUnavailable::Pods(1), paused: false }),
        ..CompatPolicy::default()
    };
    assert_eq!((policy.size, policy.delay, policy.grafana), (Size::From(source), 13 * HOUR, grafana));
    assert_eq!((policy.drain_on, warnings), (vec![Cause::ScaleDown], vec![]));
}

#[test]
fn a_follower_has_its_gap_from_a_label_or_an_annotation_or_has_none() {
    let follows: Pairs = &[(LEADER, "zone-a"), (LEADER_READY, "true")];
    let mimir = describe(&[IN_GROUP, (PREPARE, "true"), (GAP, "12h")], &[MARKER, follows]);
    let loki = describe(&[IN_GROUP, (PREPARE, "true")], &[MARKER, follows, &[(GAP, "12h")]]);
    let frozen = describe(&[IN_GROUP, (NO_DOWNSCALE, "true")], &[MARKER, follows]);
    for (description, gap) in [(mimir, 12 * HOUR), (loki, 12 * HOUR), (frozen, Duration::ZERO)] {
        let policy = valid(&description).policy;
        assert_eq!(policy.size, Size::Leader { name: "zone-a".to_owned(), when_ready: true });
        assert_eq!((policy.group_gap, policy.grafana.no_downscale), (gap, gap.is_zero()));
    }
}

#[test]
fn a_mirrored_zone_has_both_its_delay_and_its_gap() {
    let policy = valid(&describe(&[IN_GROUP, (GAP, "1h")], &[MIRROR, DELAYED])).policy;
    assert_eq!((policy.delay, policy.group_gap), (13 * HOUR, HOUR));
}

#[test]
fn a_group_alone_is_updated_and_not_drained() {
    let policy = valid(&describe(&[IN_GROUP], &[&[(MAX_UNAVAILABLE, "50"), (PAUSED, "true")]])).policy;
    assert_eq!(policy.grafana.updates, Some(Updates { max_unavailable: MaxUnavailable::Pods(50), paused: true }));
    assert_eq!((policy.size, policy.drain_on), (Size::Hold, vec![]));
}

#[test]
fn nothing_is_written_back_when_switched_off_or_to_a_statefulset() {
    let tempo = describe(&[], &[&[(MIRROR_NAME, "zone-a"), (MIRROR_KIND, "StatefulSet"), (MIRROR_VERSION, "apps/v1")]]);
    for description in [tempo, with(autoscaled(), WRITE_BACK, "false")] {
        let policy = valid(&description).policy;
        assert!(policy.size.source().is_some() && !policy.grafana.write_back);
    }
}

#[test]
fn a_delay_of_zero_switches_the_delayed_endpoint_off() {
    assert_eq!(valid(&with(autoscaled(), DELAY, "0s")).policy.grafana.delayed, None);
}

#[test]
fn a_delay_that_cannot_be_read_leaves_the_endpoint_through_which_pods_are_reopened() {
    let config = WorkloadConfig::read(&with(autoscaled(), DELAY, "soon"), true);
    assert_eq!(config.problems.len(), 1);
    assert_eq!(config.policy.grafana.delayed, valid(&autoscaled()).policy.grafana.delayed);
}

#[test]
fn max_unavailable_is_rounded_down_and_a_bad_one_is_one_with_a_warning() {
    let good = [("3", 3), ("50%", 5), (" 25% ", 2), ("1%", 1), ("100%", 11)].map(|(text, pods)| (text, pods, 0));
    let bad = ["0", "-2", "0%", "101%", "half"].map(|text| (text, 1, 1));
    for (text, pods, warnings) in good.into_iter().chain(bad) {
        let config = valid(&with(autoscaled(), MAX_UNAVAILABLE, text));
        let limit = config.policy.grafana.updates.unwrap().max_unavailable;
        assert_eq!((limit.of(11), config.warnings.len()), (pods, warnings), "{text}");
    }
}

#[test]
fn a_bad_value_is_named_and_puts_the_pods_behind_the_gate() {
    let values = [
        (DELAY, "13"),
        (DELAY_URL, "https://pod/prepare"),
        (PREPARE, "yes"),
        (PREPARE_PORT, "http-metrics"),
        (PREPARE_PATH, "a b"),
        (GAP, "soon"),
        (MIRROR_NAME, "../secrets"),
        (WRITE_BACK, "no"),
        (FORCE_REPLICAS, "-1"),
    ];
    for (key, text) in values {
        let description = with(autoscaled(), key, text);
        assert_eq!(bad_keys(&description, true), [key]);
        assert!(WorkloadConfig::read(&description, true).policy.drains(Cause::ScaleDown));
    }
}

#[test]
fn a_key_that_needs_another_names_the_missing_one() {
    for key in [DELAY, DELAY_URL, MIRROR_NAME, MIRROR_KIND, PREPARE_PATH, PREPARE_PORT] {
        let mut description = autoscaled();
        description.workload.annotations.remove(key);
        assert_eq!(bad_keys(&description, true), [key]);
    }
    assert_eq!(bad_keys(&describe(&[], &[&[(LEADER, "zone-a")]]), true), [GROUP]);
}

#[test]
fn two_keys_that_set_the_size_are_refused() {
    let declared = with(with_sidecar(describe(&[], &[MIRROR]), &[]), "drainwell.dev/replicas", "3");
    for description in [with(autoscaled(), LEADER, "zone-b"), declared] {
        assert_eq!(bad_keys(&description, true), [MIRROR_NAME]);
        assert_eq!(WorkloadConfig::read(&description, true).policy.size, Size::Unreadable);
    }
}

#[test]
fn a_misplaced_key_is_refused_and_a_spare_copy_is_not() {
    assert_eq!(bad_keys(&describe(&[], &[MARKER, &[(PREPARE, "true")]]), true), [PREPARE]);
    valid(&describe(&[IN_GROUP, (PREPARE, "true")], &[MARKER, &[IN_GROUP, (PREPARE, "true")]]));
}

#[test]
fn other_keys_of_grafana_opt_nothing_in() {
    let others: Pairs = &[("grafana.com/namespace", "a"), ("grafana_dashboard", "1"), (PREPARE, "false")];
    assert!(!WorkloadConfig::read(&describe(others, &[]), true).managed);
    assert!(!WorkloadConfig::read(&autoscaled(), false).managed);
}

#[test]
fn with_the_value_off_both_tools_scaling_keys_are_invalid() {
    assert_eq!(bad_keys(&with_sidecar(describe(&[IN_GROUP], &[DELAYED]), &[]), false), [DELAY]);
    assert!(bad_keys(&with_sidecar(describe(&[IN_GROUP], &[&[(MAX_UNAVAILABLE, "2")]]), &[]), false).is_empty());
}

#[test]
fn pods_with_the_sidecar_need_hooks_in_place_of_the_endpoints() {
    assert_eq!(bad_keys(&with_sidecar(autoscaled(), &[]), true), [DELAY_URL, PREPARE]);
    let hooks = [("on-prepare", "POST :80/a"), ("on-seal", "POST :80/b")];
    assert!(!valid(&with_sidecar(autoscaled(), &hooks)).policy.grafana.direct);
    let driven = with(describe(&[], &[MIRROR, DELAYED]), DELAY_URL, "http://pod:9820/prepare-downscale");
    assert_eq!(valid(&with_sidecar(driven, &[])).policy.delay, 13 * HOUR);
}

#[test]
fn no_slip_of_one_letter_switches_a_safety_off_unnoticed() {
    let mut random = fastrand::Rng::with_seed(7);
    let safeties = [DELAY, DELAY_URL, PREPARE, PREPARE_PATH, PREPARE_PORT, GAP, MIRROR_NAME, MIRROR_KIND];
    for _ in 0..300 {
        let key = safeties[random.usize(..safeties.len())];
        let (mut typed, at) = (key.as_bytes().to_vec(), random.usize(1..key.len() - 1));
        match random.u8(..3) {
            0 => drop(typed.remove(at)),
            1 => typed.insert(at, b'x'),
            _ => typed.swap(at, at + 1),
        }
        let typed = String::from_utf8(typed).unwrap();
        let mut description = autoscaled();
        let workload = &mut description.workload;
        let map = if LABELS.contains(&key) { &mut workload.labels } else { &mut workload.annotations };
        let text = map.remove(key).unwrap();
        map.insert(typed.clone(), text);
        let config = WorkloadConfig::read(&description, true);
        assert_eq!(config.problems.is_empty(), typed == key, "{typed}");
        assert!(config.policy.drains(Cause::ScaleDown), "{typed}");
    }
}

#[test]
fn a_key_of_a_later_rollout_operator_is_warned_of_and_stops_nothing() {
    let warnings = |description: &Description| valid(description).warnings.join("\n");
    let later = "grafana.com/rollout-health-check";
    for description in [autoscaled(), with_sidecar(describe(&[], &[]), &[])] {
        assert!(!warnings(&with(description.clone(), "grafana.com/dashboard", "a")).contains("ignores"));
        assert!(warnings(&with(description, later, "a")).contains(&format!("{later}: is not a key of")));
    }
    let misspelled = with(describe(&[IN_GROUP], &[]), "grafana.com/rollout-pasued", "true");
    let config = WorkloadConfig::read(&misspelled, true);
    assert_eq!((config.problems.len(), config.warnings.len()), (1, 0), "{config:?}");
}
