//! A pod is sealed only when nothing else stands before its removal.

use super::world::World;
use crate::{DisruptionBudget, Phase, Step, Wait, plan};

fn not_ready(pod: &str) -> Wait {
    Wait::PodNotReady { pod: pod.to_owned() }
}

#[test]
fn no_pod_is_asked_to_seal_behind_one_whose_seal_fails() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut world, failing) = (World::stateful_set(6, &[]), rng.u32(1..6));
        world.ordinals().ordered = rng.bool();
        world.sidecar(failing).seal_fails = true;
        if rng.bool() {
            world.declare(1)
        } else {
            world.scale(1)
        };
        let report = world.pass(120).report;
        assert!(report.phase == Phase::Blocked && report.reason.contains("on-seal"), "seed {seed}: {report:?}");
        assert!((0..failing).all(|pod| world.sidecar(pod).seals_asked == 0), "seed {seed}");

        world.sidecar(failing).seal_fails = false;
        world.pass(5);
        assert_eq!(world.released(), [1, 2, 3, 4, 5], "seed {seed}");
    }
}

#[test]
fn only_seals_that_can_be_undone_are_asked_for_together() {
    for (is_reversible, calls) in [(true, 3), (false, 1)] {
        let mut world = World::stateful_set(4, &[("replicas", "1")]);
        world.workload.pods.iter_mut().for_each(|pod| pod.seal_is_reversible = is_reversible);
        world.pass(59);
        let withheld = plan(&[world.workload], false, world.now + std::time::Duration::from_secs(1)).remove(0).withheld;
        assert_eq!(withheld.iter().filter(|step| matches!(step, Step::Call { .. })).count(), calls);
    }
}

#[test]
fn an_ordered_scale_down_seals_nothing_while_a_pod_that_stays_is_not_ready() {
    let mut world = World::stateful_set(3, &[("replicas", "2")]);
    world.pod(0).ready = false;
    assert_eq!(world.pass(120).report.phase, Phase::Blocked);
    assert_eq!((world.wait_of(2), world.sidecar(2).seals_asked), (not_ready("w-0"), 0));
    world.ordinals().ordered = false;
    world.pass(2);
    assert_eq!(world.workload.replicas, 2);
}

#[test]
fn an_ordered_scale_down_seals_no_unready_pod_above_another() {
    let mut world = World::stateful_set(3, &[]);
    (world.pod(1).ready, world.pod(2).ready) = (false, false);
    world.scale(1);
    world.pass(120);
    assert_eq!(world.wait_of(2), not_ready("w-1"));
    world.pod(2).ready = true;
    world.pass(2);
    assert_eq!(world.released(), [1, 2]);
}

#[test]
fn an_update_seals_nothing_while_the_controller_waits_for_another_pod() {
    let mut world = World::stateful_set(3, &[]);
    (world.ordinals().ordered, world.ordinals().update_revision) = (false, "b".to_owned());
    world.pod(2).revision = "b".to_owned();
    world.pass(30);
    world.pod(2).ready = false;
    world.pass(60);
    assert_eq!((world.wait_of(1), world.sidecar(1).seals_asked), (not_ready("w-2"), 0));

    world.scale(2);
    assert_eq!(world.wait_of(1), Wait::HigherOrdinal { pod: "w-2".to_owned() });
    world.remove(2);
    world.pass(2);
    assert_eq!(world.released(), [1]);
}

#[test]
fn an_evicted_pod_is_not_sealed_once_its_budget_has_run_out() {
    let mut world = World::deployment(3, &[]);
    let (name, pods) = ("budget".to_owned(), vec!["w-0".to_owned()]);
    world.workload.budgets.push(DisruptionBudget { name: name.clone(), allowed: 1, closed: 0, pods });
    world.pod(0).eviction_seen = Some(world.now);
    world.pass(30);
    world.workload.budgets[0].allowed = 0;
    world.pass(60);
    assert_eq!((world.wait_of(0), world.sidecar(0).seals_asked), (Wait::Budget { name }, 0));
}

#[test]
fn a_released_pod_that_the_controller_leaves_for_an_unready_one_says_so() {
    let mut world = World::stateful_set(3, &[("replicas", "1"), ("max-draining", "1")]);
    world.pod(1).ready = false;
    assert_eq!(world.pass(120).report.phase, Phase::Blocked);
    assert_eq!((world.released(), world.wait_of(2)), (vec![2], not_ready("w-1")));
    world.declare(1);
    world.pass(60);
    assert_eq!(world.workload.replicas, 1, "with a place of its own, the unready pod drains and goes too");
}
