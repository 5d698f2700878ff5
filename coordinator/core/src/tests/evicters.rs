//! Evicters that give up, come back, or are called off.

use super::world::{World, description};
use crate::{EvictionDetails, Kind, Phase, WorkloadConfig};

/// Tries every 10 s for `trying` seconds, stays away for `away`, and so on. Returns the round in which the pod went,
/// and how long its ingest had been stopped by then.
fn evict_in_rounds(world: &mut World, trying: u64, away: u64, rounds: u64) -> Option<(u64, u64)> {
    for round in 1..=rounds {
        for _ in 0..=trying / 10 {
            if world.try_evict(0) {
                let closed_at = world.sidecar(0).closed_at.expect("it went while it was open");
                return Some((round, world.now.since(closed_at).as_secs()));
            }
            world.pass(10);
        }
        world.pass(away);
    }
    None
}

/// Pod 0 has been asked for twice, 5 minutes apart, and is closed for the second time.
fn after_a_repeated_request() -> World {
    let mut world = World::deployment(3, &[]);
    world.try_evict(0);
    world.pass(300);
    assert_eq!(world.closed(), [0; 0]);
    world.try_evict(0);
    world.pass(300);
    assert_eq!(world.released(), [0]);
    world
}

#[test]
fn an_autoscaler_that_gives_up_after_two_minutes_gets_its_pod_in_the_third_round() {
    let mut world = World::stateful_set(2, &[("delay", "4m")]);
    assert_eq!(evict_in_rounds(&mut world, 110, 180, 3), Some((3, 300)));
}

#[test]
fn a_descheduler_that_tries_once_in_five_minutes_gets_its_pod_at_the_third_try() {
    assert_eq!(evict_in_rounds(&mut World::deployment(2, &[]), 0, 290, 3), Some((3, 300)));
}

#[test]
fn any_evicter_that_is_back_within_the_hour_gets_its_pod_and_never_before_the_delay() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..40 {
        let (delay, trying, away) = (random.u64(1..1200), random.u64(..200), random.u64(..3580));
        let mut world = World::deployment(2, &[("delay", &format!("{delay}s"))]);
        let went = evict_in_rounds(&mut world, trying, away, 3 + delay / (away + 10));
        assert!(went.is_some_and(|(_, closed_for)| closed_for >= delay), "{delay} {trying} {away}: {went:?}");
    }
}

#[test]
fn a_repeated_request_lapses_after_an_hour_and_is_then_forgotten() {
    let mut world = after_a_repeated_request();
    world.pass(3299);
    assert_eq!(world.closed(), [0]);
    world.pass(1);
    assert_eq!(world.closed(), [0; 0]);
    world.pass(120);
    world.try_evict(0);
    world.pass(120);
    assert_eq!(world.closed(), [0; 0]);
}

#[test]
fn retries_without_a_pause_are_one_request() {
    let mut world = World::deployment(2, &[("delay", "1h")]);
    assert_eq!(evict_in_rounds(&mut world, 600, 110, 1), None);
    assert_eq!(world.closed(), [0; 0]);
}

#[test]
fn a_cancel_reopens_the_pod_and_stands_against_the_next_tries() {
    let mut world = after_a_repeated_request();
    world.drain().cancelled = true;
    world.settle();
    assert_eq!(evict_in_rounds(&mut world, 0, 290, 3), None);
    assert_eq!((world.closed(), world.settle().report.phase), (vec![], Phase::Cancelled));
}

#[test]
fn an_uncordon_reopens_the_pod_and_the_next_request_is_a_first_one() {
    let mut world = after_a_repeated_request();
    world.pod(0).was_uncordoned = true;
    world.settle();
    assert_eq!((world.closed(), world.pod(0).eviction_seen), (vec![], None));
    assert!(!world.try_evict(0));
    world.pass(120);
    assert_eq!(world.closed(), [0; 0]);
}

#[test]
fn a_pod_whose_evicter_is_overdue_gives_way_to_a_node_drain_but_not_to_a_single_try() {
    let mut world = after_a_repeated_request();
    world.pass(300);
    world.try_evict(1);
    assert_eq!(world.closed(), [0]);
    world.pass(10);
    world.try_evict(1);
    assert_eq!(world.closed(), [1]);
}

#[test]
fn a_pod_whose_evicter_may_well_be_back_keeps_its_place() {
    let mut world = after_a_repeated_request();
    for _ in 0..29 {
        world.try_evict(1);
        world.pass(10);
    }
    assert!(world.try_evict(0));
}

#[test]
fn details_are_read_back_as_they_were_written() {
    for text in ["", "repeated", "retrying,no-workload", "repeated,retrying,cordoned,no-workload"] {
        assert_eq!(EvictionDetails::parse(&format!("later, {text}")).to_string(), text);
    }
}

#[test]
fn a_delay_that_node_upgrades_will_not_wait_for_is_warned_of_with_their_limits() {
    let cautions = |policy: &[(&str, &str)]| {
        let description = description(Kind::StatefulSet, policy);
        WorkloadConfig::read(&description, false).cautions(&description).concat()
    };
    let named = |delay| ["EKS", "AKS", "GKE"].map(|name| cautions(&[("delay", delay)]).contains(name));
    assert_eq!([named("14m"), named("15m"), named("13h")], [[false; 3], [true, false, false], [true; 3]]);
    assert_eq!(cautions(&[("delay", "13h"), ("drain-on", "scale-down, update")]), "");
}
