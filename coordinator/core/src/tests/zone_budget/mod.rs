//! `max-unavailable`, in the plan and in the eviction webhook together.

mod model;
mod schedules;
mod translated;

use std::sync::Arc;

use drainwell_protocol::deletion::{OnDeletion, Terminating};

use self::model::{DELAY, UNDRAINED, Zones, description};
use crate::verdict::{self, Deletion, Owner};
use crate::{DisruptionBudget, Endpoint, Ingest, Wait, WorkloadConfig, compat};

const NONE: [&str; 0] = [];
const ONE: (&str, &str) = ("max-unavailable", "1");
const TWO: (&str, &str) = ("max-unavailable", "2");

#[test]
fn one_zones_pods_go_together_and_the_others_wait_until_it_is_whole() {
    let mut zones = Zones::new(&[TWO, UNDRAINED]);
    assert_eq!(zones.evict(&["a-0", "b-0", "a-1", "b-1", "a-2"]), ["a-0", "a-1"]);
    assert_eq!(zones.closed(), NONE, "a pod that waits goes on taking writes");
    let refusal = zones.review("b-0").unwrap_err();
    assert!(refusal.ends_with("max-unavailable: zone a is not whole: a-0 is terminating"), "{refusal}");
    zones.recreate();
    assert_eq!(zones.evict(&["b-0", "a-2"]), NONE);
    zones.mend();
    assert_eq!(zones.evict(&["b-0", "b-1", "a-2"]), ["a-2"]);
    zones.mend();
    assert_eq!(zones.evict(&["b-0", "b-1"]), ["b-0", "b-1"]);
}

#[test]
fn drained_evictions_close_pods_in_one_zone_only() {
    let mut zones = Zones::new(&[("max-unavailable", "50%")]);
    let all = ["b-0", "b-1", "b-2", "c-0"];
    assert_eq!(zones.evict(&all), NONE);
    assert_eq!((zones.closed(), zones.wait_of("c-0").word()), (vec!["b-0", "b-1"], "max-unavailable"));
    zones.evict(&["a-0"]);
    zones.pass(DELAY);
    assert_eq!(zones.evict(&all), ["b-0", "b-1"]);
    assert_eq!(zones.closed(), NONE);
}

#[test]
fn a_pod_that_is_not_ready_is_never_held() {
    for policy in [&[ONE][..], &[ONE, UNDRAINED]] {
        let mut zones = Zones::new(policy);
        let sick = ["a-0", "b-0", "c-0"];
        for name in sick {
            zones.pod(name).ready = false;
        }
        zones.review("a-1").unwrap_err();
        let mut gone = zones.evict(&sick);
        zones.pass(DELAY);
        gone.extend(zones.evict(&sick[gone.len()..]));
        assert_eq!((gone, zones.evict(&["a-1"])), (sick.to_vec(), vec![]));
    }
}

#[test]
fn a_missing_pod_counts_as_down() {
    let mut zones = Zones::new(&[ONE, UNDRAINED]);
    zones.zones[2].pods.pop();
    assert!(zones.review("a-0").unwrap_err().ends_with("zone c is not whole: it has 3 of 4 pods"));
    assert_eq!(zones.evict(&["c-0"]), NONE);
    zones.zones[2].replicas = 3;
    assert_eq!(zones.evict(&["a-0"]), ["a-0"]);
}

#[test]
fn a_drain_keeps_its_clock_while_another_zone_is_sick() {
    let mut zones = Zones::new(&[ONE]);
    zones.evict(&["a-0"]);
    zones.pass(DELAY);
    zones.pod("b-0").ready = false;
    zones.review("a-0").expect_err("the webhook sees it before the leader does");
    assert_eq!(zones.evict(&["a-0"]), NONE);
    assert_eq!((zones.pod("a-0").annotations.epoch, zones.pod("a-0").annotations.released), (1, None));
    zones.mend();
    assert_eq!(zones.evict(&["a-0"]), ["a-0"]);
}

#[test]
fn of_two_pods_that_two_leaders_released_neither_goes_until_one_has_given_way() {
    let mut zones = Zones::new(&[ONE, UNDRAINED]);
    zones.review("b-0").unwrap_err();
    let late = zones.steps();
    zones.review("a-0").unwrap_err();
    zones.settle();
    for (zone, step) in late {
        zones.take(zone, step);
    }
    assert_eq!(zones.which(|pod| pod.release().is_some()), ["a-0", "b-0"]);
    assert!(zones.review("a-0").is_err() && zones.review("b-0").is_err());
    assert_eq!(zones.evict(&["a-0", "b-0"]), ["a-0"]);
}

#[test]
fn a_closing_in_flight_takes_its_room() {
    let mut zones = Zones::new(&[ONE]);
    zones.pod("b-0").close_in_flight = true;
    zones.evict(&["a-0"]);
    assert_eq!(zones.closed(), NONE);
}

#[test]
fn force_skips_the_drain_and_not_the_budget() {
    let mut zones = Zones::new(&[ONE]);
    for name in ["a-0", "b-0"] {
        zones.pod(name).annotations.force = Some("stuck".to_owned());
    }
    assert_eq!(zones.evict(&["a-0", "b-0"]), ["a-0"]);
}

#[test]
fn neither_a_long_scale_down_nor_its_cancel_holds_an_eviction() {
    for cancelled in [false, true] {
        let mut zones = Zones::new(&[ONE, UNDRAINED, ("replicas", "3")]);
        zones.settle();
        assert_eq!(zones.closed(), ["a-3", "b-3", "c-3"]);
        zones.zones[0].drain.as_mut().unwrap().cancelled = cancelled;
        assert_eq!(zones.evict(&["b-0", "c-3"]), ["b-0"]);
    }
}

#[test]
fn a_scale_down_waits_for_a_pod_that_is_being_evicted() {
    let mut zones = Zones::new(&[ONE, UNDRAINED]);
    zones.zones[0].replicas = 3;
    zones.review("b-0").unwrap_err();
    zones.settle();
    zones.pass(DELAY);
    assert_eq!(zones.wait_of("a-3"), Wait::ZoneNotWhole { zone: "b".into(), why: "b-0 is being evicted".into() });
}

#[test]
fn room_for_an_eviction_lets_no_scale_down_skip_its_drain() {
    let mut zones = Zones::new(&[ONE, UNDRAINED]);
    zones.review("a-3").unwrap_err();
    zones.settle();
    zones.zones[0].replicas = 3;
    let pod = zones.pod("a-3").clone();
    assert!(pod.release().is_some());
    assert!(matches!(verdict::gate(&pod, Owner::Workload(&zones.zones[0]), true), Deletion::Refuse(_)));
    zones.review("a-3").unwrap_err();
    zones.settle();
    assert_eq!(zones.wait_of("a-3").word(), "delay");
}

#[test]
fn room_for_an_eviction_is_no_release_from_the_drain_on_deletion() {
    let mut zones = Zones::new(&[ONE, UNDRAINED]);
    zones.evict(&["a-0"]);
    let pod = zones.pod("a-0").clone();
    for (when, notice) in
        [(OnDeletion::IfTold, Terminating::NeedsNoDrain), (OnDeletion::Always, Terminating::NeedsDrain)]
    {
        let pod =
            crate::Pod { deletion: crate::PodDeletion { when: Some(when), ..pod.deletion.clone() }, ..pod.clone() };
        assert_eq!(crate::end::notice(&pod, true, &zones.zones[0], 4), notice);
    }
}

#[test]
fn a_pod_that_a_disruption_budget_keeps_takes_no_room() {
    let mut zones = Zones::new(&[ONE, UNDRAINED]);
    let pods = vec!["a-0".to_owned()];
    zones.zones[0].budgets.push(DisruptionBudget { name: "none".to_owned(), allowed: 0, closed: 0, pods });
    assert_eq!(zones.evict(&["a-0", "b-0"]), ["b-0"]);
}

#[test]
fn an_evicter_that_does_not_come_back_gives_its_room_up() {
    let mut zones = Zones::new(&[ONE, UNDRAINED]);
    zones.review("a-0").unwrap_err();
    zones.settle();
    assert_eq!(zones.evict(&["b-0"]), NONE);
    zones.pass(crate::EVICTION_LAPSE.as_secs());
    assert_eq!(zones.evict(&["b-0"]), ["b-0"]);
    assert_eq!(zones.pod("a-0").annotations.ingest, Some(Ingest::Open));
}

#[test]
fn updates_go_zone_by_zone_and_share_the_room_with_evictions() {
    let mut zones = Zones::new(&[TWO, UNDRAINED]);
    zones.review("c-0").unwrap_err();
    zones.settle();
    zones.new_revision();
    assert_eq!(zones.evict(&["c-0"]), ["c-0"]);
    zones.mend();
    let mut batches = Vec::new();
    for _ in 0..6 {
        zones.settle();
        batches.push(zones.terminating().join(" "));
        zones.mend();
    }
    assert_eq!(batches, ["a-0 a-1", "a-2 a-3", "b-0 b-1", "b-2 b-3", "c-1 c-2", "c-3"]);
}

#[test]
fn an_update_reaches_the_pods_that_are_not_ready_in_every_zone() {
    let mut zones = Zones::new(&[ONE, UNDRAINED]);
    for name in ["a-2", "b-1", "b-3"] {
        zones.pod(name).ready = false;
    }
    zones.new_revision();
    zones.settle();
    assert_eq!(zones.terminating(), ["a-2", "b-1", "b-3"]);
}

#[test]
fn an_update_drains_a_pod_from_before_the_opt_in_before_it_brings_the_sidecar() {
    let mut zones = Zones::new(&[ONE]);
    let pod = zones.pod("a-0");
    (pod.endpoint, pod.annotations.ingest) = (Endpoint::Adopted, None);
    zones.new_revision();
    zones.settle();
    assert_eq!((zones.closed(), zones.terminating()), (vec!["a-0"], vec![]));
    zones.pass(DELAY);
    assert_eq!(zones.terminating(), ["a-0"]);
}

#[test]
fn lowering_the_limit_lets_the_closed_pods_go_one_by_one() {
    let mut zones = Zones::new(&[TWO]);
    zones.evict(&["a-0", "a-1"]);
    zones.pass(DELAY);
    zones.zones[0].config = Arc::new(WorkloadConfig::read(&description(&[ONE]), false));
    assert_eq!(zones.evict(&["a-0", "a-1"]), ["a-0"]);
    zones.mend();
    assert_eq!(zones.evict(&["a-1"]), ["a-1"]);
}

#[test]
fn a_bad_value_or_a_second_updater_makes_the_workload_invalid() {
    let problems = |text| WorkloadConfig::read(&description(&[("max-unavailable", text)]), false).problems;
    for good in ["1", " 3 ", "25%", "100 %"] {
        assert_eq!(problems(good), [], "{good}");
    }
    for bad in ["0", "0%", "101%", "-1", "half", ""] {
        assert_eq!(problems(bad)[0].key, "drainwell.dev/max-unavailable", "{bad}");
    }
    let mut both = description(&[ONE]);
    both.workload.labels.insert(compat::GROUP.to_owned(), "ingester".to_owned());
    assert_eq!(WorkloadConfig::read(&both, false).problems[0].key, compat::GROUP);
    assert_eq!(WorkloadConfig::read(&both, true).problems, []);
}
