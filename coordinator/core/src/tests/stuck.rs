//! Pods that cannot drain, and configuration that cannot be read.

use super::world::{World, object_version};
use crate::{Endpoint, Lifecycle, Phase, Release, Step, Time, VolumeClaim, Wait};

#[test]
fn an_unreachable_pod_blocks_until_it_is_forced() {
    let mut world = World::stateful_set(2, &[]);
    world.sidecar(1).down = true;
    world.declare(1);
    let report = world.pass(3600).report;
    assert!(report.phase == Phase::Blocked && report.reason.contains("connection refused"), "{report:?}");
    assert_eq!(world.workload.replicas, 2);
    world.pod(1).annotations.force = Some("the node is gone".to_owned());
    world.settle();
    assert_eq!((world.workload.replicas, world.pod(1).annotations.released), (1, Some(Release::Forced)));
}

#[test]
fn force_after_counts_from_the_wish_even_without_a_sidecar() {
    let mut world = World::stateful_set(2, &[]);
    world.pod(1).endpoint = Endpoint::Missing;
    world.configure(&[("replicas", "1"), ("force-after", "10m")]);
    world.pass(599);
    assert_eq!((world.workload.replicas, world.wait_of(1).word()), (2, "no-sidecar"));
    world.pass(1);
    assert_eq!(world.workload.replicas, 1);
}

#[test]
fn a_failed_pod_that_stalls_an_ordered_scale_down_is_not_taken_for_progress() {
    let mut world = World::stateful_set(3, &[]);
    (world.pod(2).lifecycle, world.pod(2).ready, world.pod(1).ready) = (Lifecycle::Finished, false, false);
    world.scale(1);
    let report = world.pass(3600).report;
    assert_eq!((report.phase, world.wait_of(1)), (Phase::Blocked, Wait::PodNotReady { pod: "w-1".to_owned() }));
}

fn with_claim(created: Time) -> World {
    let mut world = World::stateful_set(2, &[]);
    world.ordinals().claim_templates = vec!["data".to_owned()];
    world.pod(1).claims = vec!["data-w-1".to_owned()];
    world.claims.push(VolumeClaim {
        object_version: object_version("data-w-1"),
        created,
        bound: true,
        owner_pod: None,
    });
    world
}

#[test]
fn a_pod_that_never_started_goes_at_once_unless_its_volume_is_older() {
    for (created, replicas) in [(Time::from_secs(101), 1), (Time::from_secs(50), 2)] {
        let mut world = with_claim(created);
        (world.pod(1).started, world.sidecar(1).down) = (false, true);
        world.declare(1);
        assert_eq!(world.workload.replicas, replicas);
    }
}

#[test]
fn a_pod_that_starts_after_all_loses_its_release() {
    let mut world = World::stateful_set(2, &[]);
    world.pod(1).started = false;
    world.scale(1);
    assert_eq!(world.released(), [1]);
    world.pod(1).started = true;
    world.pass(59);
    assert_eq!((world.closed(), world.released()), (vec![1], vec![]));
}

#[test]
fn a_missing_pod_is_waited_for_only_if_it_left_a_volume() {
    let mut world = with_claim(Time(0));
    world.remove(1);
    world.declare(1);
    assert_eq!((world.workload.replicas, world.wait_of(1)), (2, Wait::Missing));
    world.claims.clear();
    world.pass(30);
    assert_eq!(world.workload.replicas, 1);
}

#[test]
fn a_failed_pod_that_ran_on_a_volume_is_waited_for_whatever_was_read_of_its_claim() {
    let mut world = with_claim(Time(0));
    (world.claims[0].bound, world.pod(1).lifecycle) = (false, Lifecycle::Finished);
    world.declare(1);
    assert_eq!((world.workload.replicas, world.wait_of(1)), (2, Wait::Missing));
}

#[test]
fn a_pod_that_went_undrained_for_an_update_is_waited_for() {
    for (release, replicas) in [(Release::Exempt, 2), (Release::Drained, 1)] {
        let mut world = with_claim(Time(0));
        (world.pod(1).lifecycle, world.pod(1).annotations.released) = (Lifecycle::Terminating, Some(release));
        world.declare(1);
        assert_eq!(world.workload.replicas, replicas);
    }
}

#[test]
fn a_pod_that_the_cache_cannot_see_is_looked_for_before_the_scale() {
    let mut world = World::stateful_set(2, &[]);
    world.remove(1);
    world.workload.all_pods = false;
    assert!(world.declare(1).needs_all_pods);
    assert_eq!(world.workload.replicas, 2);
}

#[test]
fn a_bad_key_in_mid_drain_keeps_the_pod_and_its_clock() {
    for bad in [&[("replicas", "1"), ("delai", "1s")][..], &[("replicas", "one")], &[("replicas", "1"), ("delay", "5")]]
    {
        let mut world = World::stateful_set(2, &[("replicas", "1")]);
        world.configure(bad);
        assert_eq!(world.pass(600).report.phase, Phase::Invalid);
        assert_eq!((world.workload.replicas, world.closed(), world.sidecar(1).sealed), (2, vec![1], false));
        world.declare(1);
        assert_eq!(world.workload.replicas, 1);
    }
}

#[test]
fn a_bad_key_closes_no_pod_and_delays_no_scale_up() {
    let mut world = World::stateful_set(3, &[("replicas", "1"), ("delai", "1s")]);
    assert_eq!(world.closed(), [0; 0]);
    world.configure(&[("replicas", "4"), ("delai", "1s")]);
    assert_eq!(world.workload.replicas, 4);
}

#[test]
fn force_after_is_warned_of_exactly_where_it_would_take_a_healthy_pod() {
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (pods, limit, after) = (rng.u32(1..6), rng.u32(1..4).to_string(), format!("{}s", 90 + 60 * rng.u32(..5)));
        let mut world = World::deployment(pods, &[("max-draining", &limit), ("force-after", &after)]);
        let warning = world.workload.config.policy.forced_queue_warning(pods);
        world.scale(0);
        world.pass(400);
        let forces = |step: &Step| matches!(step, Step::Mark { annotations, .. } if annotations.released == Some(Release::Forced));
        assert_eq!(warning.is_some(), world.log.iter().any(forces), "seed {seed}: {warning:?}");
    }
}
