//! The blue-green fault of Argo before 1.7.2. `a` is the stable ReplicaSet, and `b` the new one, which is active.

use fastrand::Rng;

use super::argo::{argo, rollout, update};
use super::world::{World, object_version};
use crate::{Cause, Problem, Step, plan};

const STABLE: usize = 0;
const NEW: usize = 1;

fn in_analysis(policy: &[(&str, &str)]) -> World {
    let mut world = rollout(2, policy);
    update(&mut world, 2);
    argo(&mut world).active_hash = Some("b".to_owned());
    for set in world.sets() {
        (set.object_version, set.sized_for) = (object_version(&set.name), Some(2));
    }
    world
}

/// Argo sizes one ReplicaSet for the Rollout's present size, and its pods follow.
fn size(world: &mut World, index: usize) {
    let replicas = world.workload.replicas;
    let set = &mut world.sets()[index];
    (set.replicas, set.available, set.sized_for) = (replicas, replicas, Some(replicas));
}

fn stuck_at(replicas: u32, policy: &[(&str, &str)]) -> World {
    let mut world = in_analysis(policy);
    world.workload.replicas = replicas;
    size(&mut world, NEW);
    world
}

fn repairs(world: &World) -> Vec<Step> {
    world.log.iter().filter(|step| matches!(step, Step::ResizeStable { .. })).cloned().collect()
}

#[test]
fn a_stable_replica_set_that_stays_behind_for_five_seconds_is_resized_once() {
    for replicas in [0, 1, 3] {
        let mut world = stuck_at(replicas, &[]);
        assert_eq!((world.pass(4).report.stable_short, repairs(&world)), (None, vec![]));
        assert_eq!(world.pass(1).report.stable_short, None);
        assert_eq!(repairs(&world), [Step::ResizeStable { set: object_version("a"), replicas }]);
        world.pass(600);
        assert_eq!(repairs(&world).len(), 1);
    }
}

#[test]
fn the_repair_waits_for_a_live_read_and_the_stall_is_named_until_then() {
    let mut world = stuck_at(3, &[]);
    world.pass(4);
    let later = world.now + std::time::Duration::from_secs(1);
    let plan = plan(std::slice::from_ref(&world.workload), false, later).remove(0);
    assert_eq!(
        (plan.steps, plan.withheld),
        (vec![], vec![Step::ResizeStable { set: object_version("a"), replicas: 3 }])
    );
    assert!(plan.report.stable_short.unwrap().contains("ReplicaSet a at 2 replicas instead of 3"));
}

#[test]
fn the_pods_that_a_repair_gives_up_are_drained_as_a_scale_down() {
    let mut world = stuck_at(1, &[("drain-on", "scale-down")]);
    world.pass(5);
    assert_eq!((world.closed(), world.pod(1).annotations.cause), (vec![1, 11], Some(Cause::ScaleDown)));
    world.pass(59);
    assert!(!world.released().contains(&1));
    world.pass(1);
    assert_eq!((world.which(|_| true), world.sidecar(1).sealed), (vec![0, 10], true));
}

/// Argo would take its analysis for passed, and promote a revision that it has not judged.
#[test]
fn the_repair_waits_until_the_new_replica_set_has_just_its_size_available_or_is_aborted() {
    let endings: [fn(&mut World); 2] = [|world| size(world, NEW), |world| argo(world).aborted = true];
    for replicas in [1, 3] {
        for end_the_wait in endings {
            let mut world = stuck_at(replicas, &[]);
            world.sets()[NEW].available = 2;
            world.pass(600);
            assert_eq!(repairs(&world), []);

            end_the_wait(&mut world);
            world.pass(5);
            assert_eq!(repairs(&world), [Step::ResizeStable { set: object_version("a"), replicas }]);
        }
    }
}

#[test]
fn no_other_state_is_repaired() {
    type Change = fn(&mut World);
    let states: [(&str, Change); 8] = [
        ("a canary", |world| argo(world).active_hash = None),
        ("before the switch", |world| argo(world).active_hash = Some("a".to_owned())),
        ("promoted", |world| "b".clone_into(&mut argo(world).stable_hash)),
        ("Argo has not seen the size", |world| world.workload.observed = false),
        ("Argo has resized nothing", |world| world.sets()[NEW].sized_for = Some(2)),
        ("Argo does not wait for an empty one", |world| world.sets()[STABLE].replicas = 0),
        ("someone else resized it", |world| world.sets()[STABLE].sized_for = Some(3)),
        ("invalid", |world| world.workload.problems.push(Problem { key: "key".into(), message: "wrong".into() })),
    ];
    for (name, change) in states {
        let mut world = stuck_at(3, &[]);
        change(&mut world);
        world.pass(600);
        assert_eq!(repairs(&world), [], "{name}");
    }
}

/// The Rollout's watch may lag behind that of its ReplicaSets, and Argo may take any time between its two writes.
#[test]
fn a_controller_that_resizes_the_stable_one_first_is_never_repaired() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut world = in_analysis(&[]);
        for _ in 0..6 {
            let (earlier, replicas) = (world.workload.replicas, rng.u32(..5));
            world.workload.replicas = replicas;
            size(&mut world, STABLE);
            world.workload.replicas = earlier;
            world.pass(rng.u64(..5));
            (world.workload.replicas, world.workload.observed) = (replicas, rng.bool());
            world.pass(rng.u64(..30));
            size(&mut world, NEW);
            world.workload.observed = true;
            world.pass(rng.u64(..30));
        }
        assert_eq!(repairs(&world), [], "seed {seed}");
    }
}
