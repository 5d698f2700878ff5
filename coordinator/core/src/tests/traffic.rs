//! Writes in flight and late writes: what the status says, who is named as a peer, and what is warned of.

use std::collections::BTreeSet;
use std::time::Duration;

use drainwell_protocol::keys;
use drainwell_protocol::settings::{ContainerPort, ContainerSpec};

use super::world::{World, description};
use crate::config::WorkloadConfig;
use crate::config::services::{self, Service, Target};
use crate::{Change, Kind, Step, Time, Wait, plan};

fn forwarding(replicas: u32) -> World {
    let mut world = World::stateful_set(replicas, &[]);
    world.workload.pods.iter_mut().for_each(|pod| pod.forwards_late_writes = true);
    world
}

/// The ordinals that go with the next call to a closed pod.
fn peers_of(world: &mut World, index: u32) -> Vec<u32> {
    let (uid, later) = (world.pod(index).uid().to_owned(), Time(world.now.0 + 3000));
    let peers = plan(std::slice::from_ref(&world.workload), true, later).remove(0).peers.remove(&uid);
    let ordinal =
        |peer: &crate::ObjectVersion| world.workload.pods.iter().find(|pod| pod.object_version == *peer)?.ordinal;
    peers.unwrap_or_default().iter().filter_map(ordinal).collect()
}

#[test]
fn a_closed_pod_is_told_of_open_ready_pods_whose_sidecars_forward_too() {
    let mut world = forwarding(5);
    world.scale(3);
    assert_eq!(peers_of(&mut world, 4), [0, 1, 2]);
    world.pod(0).ready = false;
    world.pod(1).forwards_late_writes = false;
    assert_eq!(peers_of(&mut world, 4), [2]);
    world.pod(4).forwards_late_writes = false;
    assert_eq!(peers_of(&mut world, 4), [0; 0]);
}

#[test]
fn peers_are_few_open_and_spread_out() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let (replicas, staying) = (rng.u32(13..20), rng.u32(0..9));
        let mut world = forwarding(replicas);
        world.scale(staying);
        let lists: Vec<_> = world.closed().into_iter().map(|index| peers_of(&mut world, index)).collect();
        assert!(lists.iter().all(|peers| peers.len() == staying.min(3) as usize));
        assert_eq!(BTreeSet::from_iter(lists.concat()), (0..staying).collect());
    }
}

#[test]
fn a_pod_whose_own_turn_is_coming_is_a_peer_only_if_no_other_is() {
    for (staying, peers) in [(1, vec![0]), (0, vec![0, 1])] {
        let mut world = forwarding(3);
        world.configure(&[("max-draining", "1")]);
        world.scale(staying);
        assert_eq!(peers_of(&mut world, 2), peers);
    }
}

#[test]
fn a_cut_is_recorded_once_outlasts_the_sidecars_memory_and_is_no_clean_drain() {
    let mut world = World::stateful_set(2, &[]);
    world.sidecar(1).writes_cut = 3;
    world.scale(1);
    world.sidecar(1).writes_cut = 0;
    world.pass(60);
    let cuts = world.log.iter().filter(|step| matches!(step, Step::Mark { change: Change::Cut, .. })).count();
    assert_eq!((cuts, world.pod(1).annotations.writes_cut, world.released()), (1, 3, vec![1]));
    let cut = world.pod(1).clone();
    world.scale(2);
    assert_eq!(world.pod(1).annotations.writes_cut, 0);
    *world.pod(1) = cut;
    assert_eq!(world.end(1, crate::Ending::Removed).unwrap().outcome, crate::Outcome::Lossy);
}

#[test]
fn the_status_gives_the_age_of_a_long_write_in_coarse_steps() {
    let wait = |seconds| Wait::for_writes(2, Duration::from_secs(seconds));
    assert_eq!(wait(9), Wait::Closing { in_flight: 2 });
    assert_eq!(wait(47).to_string(), "is stopping its ingest, with 2 writes open, the oldest for over 40s");
    assert_eq!((wait(130), wait(130).word(), wait(130).blocks()), (wait(179), "closing", false));
}

#[test]
fn a_service_that_selects_draining_pods_is_warned_of_unless_they_forward_or_it_is_for_reads() {
    let service = |name: &str, open_only: bool| {
        let mut selector = std::collections::BTreeMap::from([("app".to_owned(), "w".to_owned())]);
        selector.extend(open_only.then(|| (keys::INGEST.to_owned(), "open".to_owned())));
        Service { name: name.to_owned(), headless: false, selector, targets: vec![Target::Name("http".to_owned())] }
    };
    let warnings = |late_writes: &str, all: &[Service]| {
        let mut description = description(Kind::Deployment, &[]);
        description.template.annotations.insert(keys::LATE_WRITES.to_owned(), late_writes.to_owned());
        let config = WorkloadConfig::read(&description, false);
        let warnings = services::review(&description, &config, all).1;
        let settings = config.settings.unwrap();
        assert_eq!(services::warnings_about(&all[0], &description, &settings, &all[1..]).as_ref(), warnings.first());
        warnings
    };
    assert!(warnings("refuse", &[service("all", false)])[0].contains("Service all also selects draining pods"));
    assert!(warnings("forward", &[service("all", false)]).is_empty());
    assert!(warnings("refuse", &[service("read", false), service("write", true)]).is_empty());
    assert!(warnings("refuse", &[Service { headless: true, ..service("names", false) }]).is_empty());
}

#[test]
fn a_udp_port_cannot_be_gated_and_the_error_says_why() {
    let problems = |ports: &str| {
        let mut description = description(Kind::Deployment, &[]);
        let udp_ports =
            [("syslog", 514), ("quic", 8080)].map(|(name, port)| ContainerPort { name: Some(name.to_owned()), port });
        description.containers =
            vec![ContainerSpec { ports: vec![8080], udp_ports: udp_ports.into(), ..ContainerSpec::default() }];
        description.template.annotations.insert(keys::INGEST_PORTS.to_owned(), ports.to_owned());
        WorkloadConfig::read(&description, false).problems
    };
    for ports in ["syslog", "http, Syslog/tcp", "1514=514", "514/udp", "quic"] {
        assert!(problems(ports)[0].message.contains("is UDP, which cannot be gated"), "{ports}");
    }
    assert_eq!(problems("8080"), []);
}
