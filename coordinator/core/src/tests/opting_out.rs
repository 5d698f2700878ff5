//! Opting out is an update: the pods that have a sidecar are drained under the policy that they had.

use drainwell_protocol::keys;

use super::world::{World, description, pod};
use crate::config::Description;
use crate::config::services::{self, Service};
use crate::keys::Meta;
use crate::{Change, DrainAnnotations, Ending, Endpoint, Kind, OptIn, Pod, Size, Step, WorkloadConfig, plan, verdict};

/// The manifest with nothing of Drainwell's in it.
fn plain() -> Description {
    let template = Meta { labels: [("app".to_owned(), "w".to_owned())].into(), ..Meta::default() };
    Description { workload: Meta::default(), template, ..description(Kind::StatefulSet, &[]) }
}

fn opted_out(policy: &[(&str, &str)]) -> World {
    let mut world = World::stateful_set(2, policy);
    world.ordinals().update_revision = "b".to_owned();
    world.apply(&plain());
    world
}

/// Its controller deletes the pod, and makes a plain one.
fn replace(world: &mut World, index: u32) {
    assert!(world.gate_passes(index));
    world.end(index, Ending::Missed);
    let (endpoint, annotations) = (Endpoint::Missing, DrainAnnotations::default());
    let mut next = Pod { revision: "b".to_owned(), endpoint, annotations, ..pod(index, Some(index)) };
    next.object_version.uid.push_str("-plain");
    world.workload.pods.push(next);
    world.settle();
}

#[test]
fn each_pod_with_a_sidecar_is_drained_and_then_the_drain_goes() {
    let mut world = opted_out(&[]);
    for index in [1, 0] {
        assert_eq!(world.workload.config.opt_in, OptIn::Withdrawn);
        world.pass(59);
        assert_eq!((world.closed(), world.gate_passes(index)), (vec![index], false));
        world.pass(1);
        replace(&mut world, index);
        world.apply(&plain());
    }
    assert!(!world.workload.config.managed && world.workload.drain.is_none());
    assert_eq!(world.which(|pod| pod.annotations.ingest.is_some()), [0; 0]);
}

#[test]
fn a_new_plain_pod_is_neither_held_nor_drained() {
    let mut world = opted_out(&[]);
    world.pass(60);
    replace(&mut world, 1);
    assert!(world.gate_passes(1) && world.try_evict(1));
}

#[test]
fn no_pod_is_closed_until_a_live_read_shows_that_the_cache_is_not_behind_an_opt_in() {
    let mut world = opted_out(&[]);
    *world.pod(1) = pod(1, Some(1));
    let closes = |step: &Step| matches!(step, Step::Mark { change: Change::Close, .. });
    for live in [false, true] {
        let plan = plan(std::slice::from_ref(&world.workload), live, world.now).remove(0);
        assert_eq!((plan.steps.iter().any(closes), plan.withheld.iter().any(closes)), (live, !live));
    }
}

#[test]
fn the_size_is_its_owners_again() {
    assert_eq!(opted_out(&[("replicas", "2")]).workload.config.policy.size, Size::Hold);
}

#[test]
fn the_keys_that_are_kept_are_the_last_valid_ones() {
    let mut world = World::stateful_set(2, &[]);
    world.configure(&[("delay", "soon")]);
    world.apply(&plain());
    assert_eq!(world.workload.config.policy.delay.as_secs(), 60);
}

#[test]
fn a_service_that_still_selects_open_pods_is_an_error() {
    let config = opted_out(&[]).workload.config;
    let problems = |selector: &[(&str, &str)]| {
        let selector = selector.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        services::review(&plain(), &config, [&Service { name: "write".to_owned(), selector, ..Service::default() }]).0
    };
    assert!(problems(&[("app", "w"), (keys::INGEST, "open")])[0].message.contains("write will have no endpoint"));
    assert_eq!(problems(&[("app", "w")]), []);
    assert_eq!(problems(&[("app", "other"), (keys::INGEST, "open")]), []);
}

#[test]
fn the_write_that_opts_out_is_told_what_becomes_of_the_pods() {
    let before = WorkloadConfig::read(&description(Kind::StatefulSet, &[]), false);
    let warning = verdict::opting_out(&before, &WorkloadConfig::read_with_kept(&plain(), false, &before.keys));
    assert!(warning.is_some_and(|text| text.contains("are drained as they are replaced")));
}

#[test]
fn a_pods_own_keys_stand_in_for_the_drains_only_if_they_or_its_sidecar_give_a_delay() {
    let kept = |told: Option<u64>, written: Option<&str>| {
        let mut pod = super::world::pod(0, None);
        pod.deletion.delay = told.map(std::time::Duration::from_secs);
        let own = written.map(|delay| (drainwell_protocol::keys::DELAY.to_owned(), delay.to_owned()));
        pod.keys_to_keep(own.as_slice()).map(|keys| keys.concat())
    };
    assert_eq!(kept(Some(5), Some("1h")).as_deref(), Some("drainwell.dev/delay=5s"));
    assert_eq!(kept(None, Some("1h")).as_deref(), Some("drainwell.dev/delay=1h"));
    assert_eq!([kept(None, Some("soon")), kept(None, None)], [None, None]);
}
