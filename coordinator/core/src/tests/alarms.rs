//! A healthy drain raises no alarm.

use std::time::Duration;

use super::world::World;
use crate::Phase;

fn finishing_a_task() -> World {
    let mut world = World::deployment(2, &[("delay", "5s")]);
    world.pod(1).deletion.delete_grace = Duration::from_secs(300);
    world.sidecar(1).check = Some(false);
    world.scale(1);
    world
}

#[test]
fn a_task_that_outlasts_the_delay_blocks_only_once_it_outlasts_delete_grace_too() {
    let mut world = finishing_a_task();
    let report = world.pass(300).report;
    assert!(report.phase == Phase::Draining && report.reason.contains("queue_size is 7"), "{report:?}");
    assert_eq!(world.pass(15).report.phase, Phase::Blocked);
}

#[test]
fn a_sidecar_that_cannot_be_reached_is_warned_of_before_any_drain_but_not_at_the_first_failure() {
    let mut world = World::deployment(2, &[]);
    (world.sidecar(0).down, world.workload.history.is_unreached) = (true, true);
    assert_eq!(world.settle().report.warnings, [""; 0]);
    assert!(world.pass(600).report.warnings[0].contains("cannot reach the sidecar of w-0"));
}
