//! A `ZoneAwarePodDisruptionBudget`, by zone and by partition.

use std::time::Duration;

use super::model::{Zones, description};
use super::{NONE, ONE};
use crate::compat::ZoneAwareBudget;
use crate::keys::Meta;
use crate::{WorkloadConfig, plan};

fn by_zone() -> ZoneAwareBudget {
    let match_labels = Some([("app".to_owned(), "w".to_owned())].into());
    ZoneAwareBudget { name: "ingester".to_owned(), match_labels, ..ZoneAwareBudget::default() }
}

fn by_partition() -> ZoneAwareBudget {
    ZoneAwareBudget { pod_name_partition_regex: r"[a-z\-]+-([0-9]+)".to_owned(), ..by_zone() }
}

fn read(budgets: &[ZoneAwareBudget], policy: &[(&str, &str)]) -> WorkloadConfig {
    let mut config = WorkloadConfig::read(&description(policy), true);
    config.add_zone_aware_budgets(&description(policy), budgets);
    config
}

#[test]
fn by_zone_it_allows_a_count_or_a_share() {
    for (max_unavailable, max_unavailable_percentage, going) in [
        (None, None, 1),
        (Some(3), None, 3),
        (None, Some(74), 2),
        (None, Some(1), 1),
        (Some(0), None, 0),
        (None, Some(0), 0),
    ] {
        let mut zones = Zones::under(&ZoneAwareBudget { max_unavailable, max_unavailable_percentage, ..by_zone() });
        let all = ["a-0", "a-1", "a-2", "a-3", "b-0"];
        assert_eq!(zones.evict(&all), all[..going]);
    }
}

#[test]
fn by_partition_zones_lose_pods_together_but_never_of_one_partition() {
    let mut zones = Zones::under(&by_partition());
    zones.pod("c-2").ready = false;
    assert_eq!(zones.evict(&["a-0", "b-0", "a-1", "b-2", "b-3", "c-3"]), ["a-0", "a-1", "b-3"]);
    let refusal = zones.review("b-2").unwrap_err();
    assert!(refusal.contains("ZoneAwarePodDisruptionBudget ingester: ") && refusal.ends_with("c-2 is not Ready"));

    let mut zones = Zones::under(&ZoneAwareBudget { max_unavailable: Some(2), ..by_partition() });
    assert_eq!(zones.evict(&["a-0", "b-0", "c-0"]), ["a-0", "b-0"]);
}

#[test]
fn a_partition_that_cannot_be_told_or_that_a_zone_lacks_keeps_its_pod() {
    let mut zones = Zones::under(&by_partition());
    zones.zones[2].pods.pop();
    assert!(zones.review("a-3").unwrap_err().ends_with("zone c has none"));
    assert_eq!(zones.evict(&["a-2"]), ["a-2"]);
    zones.zones.truncate(1);
    assert!(zones.review("a-0").unwrap_err().ends_with("no other zone serves partition 0"));

    let pod_name_partition_regex = "(a|b)-([0-9])".to_owned();
    let mut zones =
        Zones::under(&ZoneAwareBudget { pod_name_partition_regex, pod_name_regex_group: Some(2), ..by_zone() });
    assert!(zones.review("c-0").unwrap_err().contains("finds no partition"));
}

#[test]
fn a_pod_counts_as_down_until_the_cross_zone_delay_is_over() {
    let mut zones = Zones::under(&ZoneAwareBudget { cross_zone_eviction_delay: "20m".to_owned(), ..by_partition() });
    zones.evict(&["a-0"]);
    zones.mend();
    zones.pass(1199);
    assert!(zones.review("b-0").unwrap_err().ends_with("a-0 has been Ready for less than 20m"));

    zones.new_revision();
    for pod in &mut zones.zones[0].pods {
        "b".clone_into(&mut pod.revision);
    }
    zones.settle();
    assert_eq!(zones.terminating(), NONE);
    assert_eq!(plan(&zones.zones, true, zones.now)[1].wake, Some(zones.now + Duration::from_secs(1)));
    zones.pass(1);
    assert_eq!(zones.terminating(), ["b-0"]);
}

#[test]
fn a_budget_of_zero_leaves_updates_on() {
    for budget in [by_zone(), by_partition()] {
        let mut zones = Zones::under(&ZoneAwareBudget { max_unavailable: Some(0), ..budget });
        zones.new_revision();
        zones.settle();
        assert_eq!(zones.terminating(), ["a-0"]);
    }
}

#[test]
fn what_rollout_operator_would_have_refused_makes_the_zone_invalid() {
    let pattern = |text: &str, pod_name_regex_group| ZoneAwareBudget {
        pod_name_partition_regex: text.to_owned(),
        pod_name_regex_group,
        ..by_zone()
    };
    for (budgets, cause) in [
        (vec![by_zone(), by_partition()], "selects the same pods"),
        (vec![ZoneAwareBudget { max_unavailable: Some(-1), ..by_zone() }], "cannot be -1"),
        (vec![ZoneAwareBudget { max_unavailable: Some(1), max_unavailable_percentage: Some(1), ..by_zone() }], "both"),
        (vec![ZoneAwareBudget { max_unavailable_percentage: Some(101), ..by_zone() }], "from 0 to 100"),
        (vec![ZoneAwareBudget { max_unavailable_percentage: Some(50), ..by_partition() }], "cannot be combined"),
        (vec![ZoneAwareBudget { cross_zone_eviction_delay: "1m".to_owned(), ..by_zone() }], "needs podName"),
        (vec![ZoneAwareBudget { cross_zone_eviction_delay: "soon".to_owned(), ..by_partition() }], "soon"),
        (vec![pattern("a-(", None)], "not a regular expression"),
        (vec![pattern("(((a{99}){99}){99})", Some(1))], "usable size"),
        (vec![pattern("a-[0-9]", None)], "needs a group"),
        (vec![pattern("(a)-([0-9])", None)], "which of the 2 groups"),
        (vec![pattern("a-([0-9])", Some(2))], "podNameRegexGroup"),
    ] {
        let problems = read(&budgets, &[]).problems;
        assert!(problems.len() == 1 && problems[0].message.contains(cause), "{cause}: {problems:?}");
        assert_eq!(problems[0].key, "ZoneAwarePodDisruptionBudget ingester");
    }
}

#[test]
fn it_applies_to_what_it_selects_unless_drainwells_own_key_is_set() {
    let elsewhere = ZoneAwareBudget { match_labels: Some([("app".to_owned(), "x".to_owned())].into()), ..by_zone() };
    assert_eq!(read(&[elsewhere, ZoneAwareBudget::default()], &[]).policy.zone_budget, None);

    let own = read(&[by_partition()], &[ONE]);
    assert_eq!(own.policy, read(&[], &[ONE]).policy);
    assert!(own.warnings.iter().any(|warning| warning.contains("passed over")));

    let mut plain = description(&[]);
    plain.workload = Meta::default();
    plain.template = Meta { labels: by_zone().match_labels.unwrap(), ..Meta::default() };
    let mut config = WorkloadConfig::read(&plain, true);
    assert!(!config.managed);
    config.add_zone_aware_budgets(&plain, [&by_zone()]);
    assert!(config.managed && config.policy.group.is_some() && config.policy.drain_on.is_empty());
}
