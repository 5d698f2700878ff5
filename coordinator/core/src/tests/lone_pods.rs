//! With no other pod to take the writes, a drain is an outage. It is accepted if the delay fits in `delete-grace`.

use std::time::Duration;

use drainwell_protocol::keys;

use super::min_open::lone_pod;
use super::world::{World, description};
use crate::{Kind, Wait, WorkloadConfig};

const SHORT: (&str, &str) = ("delay", "5s");

#[test]
fn a_lone_pod_with_a_short_delay_drains_and_is_evicted() {
    for kind in Kind::ALL {
        let mut world = lone_pod(kind, &[SHORT]);
        assert!(!world.try_evict(0));
        world.pass(4);
        assert!(!world.try_evict(0));
        world.pass(1);
        assert!(world.try_evict(0), "{kind:?}");
    }
}

#[test]
fn a_lone_pod_with_a_short_delay_is_updated() {
    let mut world = World::stateful_set(1, &[SHORT]);
    world.ordinals().update_revision = "b".to_owned();
    world.pass(5);
    assert_eq!(world.released(), [0]);
}

#[test]
fn a_min_open_that_was_written_keeps_it_however_short_the_delay() {
    let mut world = World::deployment(1, &[SHORT, ("min-open", "1")]);
    assert!(!world.try_evict(0));
    assert_eq!(world.wait_of(0), Wait::LastOpen);
}

#[test]
fn a_longer_delete_grace_lets_a_longer_delay_through() {
    let mut world = World::deployment(1, &[]);
    let mut description = description(Kind::Deployment, &[]);
    description.template.annotations.insert(keys::DELETE_GRACE.to_owned(), "60s".to_owned());
    world.apply(&description);
    assert!(!world.try_evict(0));
    assert_eq!(world.closed(), [0]);
}

#[test]
fn the_last_ready_pod_of_several_is_no_lone_pod() {
    let mut world = World::deployment(2, &[SHORT]);
    world.pod(1).ready = false;
    assert!(!world.try_evict(0));
    assert_eq!(world.wait_of(0), Wait::LastOpen);
}

#[test]
fn a_delay_that_cannot_be_read_is_not_taken_for_a_short_one() {
    let mut world = World::deployment(1, &[("delay", "soon")]);
    world.pod(0).deletion.delay = Some(Duration::from_secs(3600));
    assert!(!world.try_evict(0));
    assert_eq!(world.wait_of(0), Wait::LastOpen);
}

#[test]
fn only_a_lone_pod_that_would_be_kept_is_warned_of() {
    let warning = |policy| {
        WorkloadConfig::read(&description(Kind::Deployment, policy), false).lone_pod_warning(Kind::Deployment, 1)
    };
    assert_eq!(warning(&[SHORT]), None);
    assert!(warning(&[]).is_some_and(|text| text.contains(keys::DELETE_GRACE)));
}
