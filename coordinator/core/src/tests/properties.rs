//! Seeded random input against what must always hold.

use drainwell_protocol::keys;
use fastrand::Rng;

use super::world::{World, description};
use crate::{Kind, Phase, Pod, WorkloadConfig};

#[test]
fn no_value_of_a_policy_key_panics_or_reaches_a_url_unchecked() {
    let pieces =
        ["1", "0", "-", ".", "h", "s", "/", "..", "%2F", "?", " ", ",", "\n", "é", "drain", "update", "99999999999"];
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let key = &rng.choice(keys::POLICY).unwrap()[keys::PREFIX.len()..];
        let value: String = (0..rng.usize(..6)).map(|_| rng.choice(pieces).unwrap()).collect();
        let config = WorkloadConfig::read(&description(Kind::Deployment, &[(key, &value)]), false);
        assert!(config.problems.iter().all(|problem| problem.key.ends_with(key)), "seed {seed}");
        let is_plain = |text: &str| !text.starts_with('.') && !text.contains(['/', '%', '?', ' ', '\n']);
        let source = config.policy.size.source();
        assert!(source.is_none_or(|source| is_plain(&source.name) && is_plain(&source.kind)), "seed {seed}");
    }
}

#[test]
fn whatever_sizes_are_asked_for_only_drained_pods_are_given_up_and_the_rest_end_open() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::stateful_set(6, &[]);
        for _ in 0..12 {
            match rng.u8(..4) {
                0 => world.restart(),
                1 => world.sidecar(rng.u32(..6)).down ^= true,
                _ => drop(world.declare(rng.u32(..=6))),
            }
            let now = world.pass(rng.u64(..70)).report.wanted.max(world.workload.replicas);
            for pod in now..6 {
                let (closed_at, now) = (world.sidecar(pod).closed_at, world.now);
                assert!(closed_at.is_some_and(|at| now.since(at).as_secs() >= 60), "seed {seed}: pod {pod}");
            }
        }
        (0..6).for_each(|pod| world.sidecar(pod).down = false);
        world.declare(6);
        assert_eq!(world.pass(10).report.phase, Phase::Idle, "seed {seed}");
        assert!(world.workload.pods.iter().all(Pod::is_open), "seed {seed}");
    }
}
