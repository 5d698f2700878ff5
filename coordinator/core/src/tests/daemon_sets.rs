//! The update that opts a DaemonSet in. Its controller asks for another old pod at each try.

use std::sync::Arc;

use drainwell_protocol::keys;
use drainwell_protocol::settings::ContainerPort;

use super::world::World;
use crate::verdict::{self, Replacement};
use crate::{Cause, Endpoint, EvictionDetails, ObservedContainer, PodLayout, Release, Wait, WorkloadConfig};

/// Three pods without a sidecar, which have been given a delay of a minute and these keys.
fn opted_in(more: &[(&str, &str)]) -> World {
    let mut world = World::other_owner(&[&[("delay", "1m")][..]; 3]);
    let ports = vec![ContainerPort { name: Some("http".to_owned()), port: 8080 }];
    let annotations = [(keys::DELAY, "1m"), (keys::INGEST_PORTS, "http")].iter().chain(more);
    let annotations = annotations.map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    let config = WorkloadConfig::of_adopted_pod(annotations, &[ObservedContainer { ports, ..Default::default() }]);
    let PodLayout::Other(owner) = &mut world.workload.layout else { panic!("it has another owner") };
    for pod in &mut world.workload.pods {
        pod.endpoint = Endpoint::Missing;
        config.adopt(pod);
        owner.configs.insert(pod.uid().to_owned(), Arc::new(config.clone()));
    }
    world
}

/// One try of the controller, as the webhook takes it. Says which pod went.
fn ask_for(world: &mut World, index: u32) -> Option<u32> {
    let (pod, now) = (world.pod(index).clone(), world.now);
    let index_of = |name: &str| name[2..].parse().unwrap();
    let gone = match verdict::replacement(&pod, &world.workload, now) {
        Replacement::Pass => Some(index),
        Replacement::Delete(other) => Some(index_of(&other.name)),
        Replacement::Drain(other) => {
            let other = world.pod(index_of(&other.name));
            (other.eviction_seen, other.eviction) = (Some(now), EvictionDetails::parse("daemonset"));
            None
        }
    };
    if let Some(index) = gone {
        world.remove(index);
    }
    world.settle();
    gone
}

#[test]
fn whichever_pods_it_asks_for_one_drains_at_a_time_and_goes_only_when_it_is_drained_and_there_is_room() {
    let mut world = opted_in(&[]);
    assert_eq!([1, 0, 2].map(|pod| ask_for(&mut world, pod)), [None; 3]);
    assert_eq!((world.closed(), world.pod(1).annotations.cause), (vec![1], Some(Cause::Update)));
    world.pass(59);
    assert_eq!(ask_for(&mut world, 1), None);
    world.pass(1000);
    assert_eq!((world.pod(1).release(), world.workload.pods.len()), (Some(Release::Drained), 3));
    assert_eq!((ask_for(&mut world, 2), world.closed()), (Some(1), vec![]));
}

#[test]
fn a_request_for_a_pod_that_is_not_ready_shows_no_room_for_another() {
    let mut world = opted_in(&[]);
    ask_for(&mut world, 1);
    world.pass(60);
    world.pod(0).ready = false;
    assert_eq!((ask_for(&mut world, 0), world.released()), (None, vec![1]));
}

#[test]
fn requests_that_come_all_at_once_close_one_pod_and_later_ones_keep_that_pod_closed() {
    let mut world = opted_in(&[(keys::DELAY, "3h")]);
    for pod in &mut world.workload.pods {
        (pod.eviction_seen, pod.eviction) = (Some(world.now), EvictionDetails::parse("daemonset"));
    }
    for _ in 0..4 {
        world.pass(1800);
        ask_for(&mut world, 2);
    }
    assert_eq!([0, 1, 2].map(|pod| world.pod(pod).annotations.epoch), [1, 0, 0]);
}

#[test]
fn a_key_that_names_a_port_which_the_old_pod_lacks_is_named() {
    let mut world = opted_in(&[(keys::INGEST_PORTS, "renamed")]);
    ask_for(&mut world, 0);
    assert!(matches!(world.wait_of(0), Wait::NoSidecar { .. }));
    let pod = world.pod(0).clone();
    assert!(world.workload.config_of(&pod).warnings.concat().contains("renamed"));
}

#[test]
fn a_long_delay_outlasts_the_controllers_back_off_and_a_request_that_is_not_made_again_lapses() {
    let mut world = opted_in(&[(keys::DELAY, "3h"), (keys::MAX_DRAINING, "2")]);
    for pod in [0, 1, 2, 2, 2, 2, 2, 2] {
        ask_for(&mut world, pod);
        world.pass(1000);
    }
    assert_eq!([0, 1, 2].map(|pod| world.pod(pod).annotations.epoch), [1, 1, 0]);
    world.pass(3600);
    assert!(world.closed().is_empty());
}

#[test]
fn a_pod_that_cannot_be_drained_from_outside_is_kept_unless_updates_are_not_drained() {
    let mut world = opted_in(&[(keys::ON_PREPARE, "- exec: [flush]")]);
    ask_for(&mut world, 0);
    assert!(matches!(world.wait_of(0), Wait::NoSidecar { why } if why.contains("runs a command")));
    assert_eq!(ask_for(&mut opted_in(&[(keys::DRAIN_ON, "eviction")]), 0), Some(0));
}
