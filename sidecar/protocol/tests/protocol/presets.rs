//! The files in `presets/`, and how they meet the keys that a user writes.

use std::collections::BTreeMap;

use drainwell_protocol::keys;
use drainwell_protocol::presets::Preset;
use drainwell_protocol::settings::{ContainerPort, LateWrites, PodNetwork, Settings};

fn read(annotations: &[(&str, &str)], ports: &[ContainerPort]) -> Result<Settings, String> {
    let annotations: BTreeMap<_, _> = annotations.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Settings::from_annotations(&annotations, ports, PodNetwork::default()).map_err(|problems| format!("{problems:?}"))
}

/// As the charts name them.
fn ports() -> Vec<ContainerPort> {
    [("http", 8429), ("http-forward", 24224)].map(|(name, port)| ContainerPort { name: Some(name.into()), port }).into()
}

#[test]
fn every_preset_is_a_valid_set_of_ordinary_keys_with_a_delay() {
    assert!(!Preset::all().is_empty());
    for Preset { name, keys, needs, run_against, .. } in Preset::all() {
        let is_ordinary = |key: &str| key != keys::PRESET && [keys::POLICY, keys::SIDECAR].concat().contains(&key);
        assert!(keys.keys().all(|key| is_ordinary(key)) && keys.contains_key(keys::DELAY), "{name}");
        assert!(!needs.is_empty() && run_against.contains(|c: char| c.is_ascii_digit()), "{name}");
        let by_name = read(&[(keys::PRESET, name)], &ports()).unwrap_or_else(|problems| panic!("{name}: {problems}"));
        assert_eq!(Settings::from_annotations(keys, &ports(), PodNetwork::default()), Ok(by_name), "{name}");
    }
}

#[test]
fn a_need_with_a_test_has_a_fix_and_is_for_sidecar_keys_of_its_preset() {
    for preset in Preset::all() {
        for need in &preset.needs {
            assert_eq!(need.test.is_some(), !need.fix.is_empty(), "{}: {}", preset.name, need.that);
            for key in need.keys.iter().map(|key| format!("{}{key}", keys::PREFIX)) {
                assert!(preset.keys.contains_key(&key) && keys::SIDECAR.contains(&&*key), "{}: {key}", preset.name);
            }
        }
    }
}

#[test]
fn a_written_key_wins_and_a_blank_one_switches_the_preset_s_off() {
    let preset = (keys::PRESET, " VMagent\n");
    let plain = read(&[preset], &ports()).unwrap();
    assert!(plain.in_flight.late_writes == LateWrites::Forward && !plain.hooks.drained_when.is_empty());
    let own = read(&[preset, (keys::LATE_WRITES, "refuse"), (keys::DRAINED_WHEN, "")], &ports()).unwrap();
    assert!(own.in_flight.late_writes == LateWrites::Refuse && own.hooks.drained_when.is_empty());
    assert_eq!(own.ports, plain.ports);
}

#[test]
fn an_unknown_name_is_the_only_problem_and_suggests_the_nearest() {
    for (name, fix) in [("vm-agent", "did you mean vmagent?"), ("celery-worker", "mean celery?"), ("x", "one of: ")] {
        let problems = read(&[(keys::PRESET, name)], &[]).unwrap_err();
        assert!(problems.contains(fix) && problems.matches("key:").count() == 1, "{problems}");
    }
}

#[test]
fn a_problem_with_a_key_that_the_user_never_wrote_names_the_preset() {
    let problems = read(&[(keys::PRESET, "vmagent"), (keys::INTERCEPT, "port")], &[]).unwrap_err();
    assert!(problems.contains("8429 has no name") && problems.contains("the preset vmagent sets"), "{problems}");
    let problems = read(&[(keys::PRESET, "vmagent"), (keys::INGEST_PORTS, "web")], &[]).unwrap_err();
    assert!(!problems.contains("preset"), "{problems}");
}

/// Unlike the sidecar keys they are not written onto pods, so a change would reach drains under way at an upgrade.
#[test]
fn the_policy_keys_of_a_preset_never_change() {
    let released = [
        ("celery", "delay=5s"),
        ("cortex", "delay=6h group=cortex-ingester max-unavailable=1"),
        ("etcd", "delay=0s max-draining=1"),
        ("fluent-bit", "delay=10s"),
        ("fluent-bit-agent", "delay=10s"),
        ("fluentd", "delay=10s"),
        ("kafka", "delay=0s max-draining=1"),
        ("loki", "delay=30m"),
        ("loki-classic", "delay=10m group=loki-ingester group-gap=6m max-draining=1"),
        ("nats", "delay=0s max-draining=1"),
        ("opensearch", "delay=0s max-draining=1"),
        ("opensearch-secure", "delay=0s max-draining=1"),
        ("opentelemetry-collector", "delay=10s"),
        ("pgbouncer", "delay=0s"),
        ("postfix", "delay=0s"),
        ("prometheus", "delay=45s"),
        ("rabbitmq", "delay=0s max-draining=1"),
        ("redis-cluster", "delay=0s max-draining=1"),
        ("sidekiq", "delay=0s"),
        ("tempo", "delay=35m drain-on=scale-down group=tempo group-order=1"),
        ("tempo-block-builder", "delay=10m drain-on=scale-down group=tempo"),
        ("temporal-worker", "delay=0s"),
        ("vmagent", "delay=5s"),
    ];
    for (name, expected) in released {
        let policy = Preset::named(name).unwrap().keys.iter().filter(|(key, _)| keys::POLICY.contains(&key.as_str()));
        let policy: Vec<_> = policy.map(|(key, value)| format!("{}={value}", &key[keys::PREFIX.len()..])).collect();
        assert_eq!(policy.join(" "), expected, "{name}");
    }
}
