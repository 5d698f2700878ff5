//! Random schedules of evicters, failing probes, and a deposed leader whose releases land late.

use std::collections::BTreeSet;

use super::model::{UNDRAINED, Zones};
use crate::{Cause, DrainAnnotations, Ingest, Lifecycle, Pod, Release, Step};

const LIMIT: usize = 2;

/// `passed` have been let through by a webhook, and the API server has not deleted them yet.
fn assert_within_budget(zones: &Zones, passed: &BTreeSet<String>, seed: u64) {
    let down = zones.which(|pod| !pod.is_ready() || passed.contains(pod.name()));
    let is_one_zone = down.iter().all(|name| name[..1] == down[0][..1]);
    assert!(is_one_zone && down.len() <= LIMIT, "seed {seed}: {down:?} are down together");
}

/// The write of a deposed leader that knew nothing of the other zones.
fn release_unasked(zones: &mut Zones, name: &str) {
    let now = zones.now;
    let pod = zones.pod(name);
    if pod.is_open() {
        pod.annotations = DrainAnnotations {
            ingest: Some(Ingest::Closed),
            epoch: pod.next_odd_epoch(),
            released: Some(Release::Exempt),
            cause: Some(Cause::Eviction),
            since: Some(now),
            ..DrainAnnotations::default()
        };
        pod.eviction_seen = Some(now);
        pod.object_version.version.push('+');
    }
}

#[test]
fn no_schedule_exceeds_the_budget_and_every_eviction_ends() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let limit = LIMIT.to_string();
        let policy = [("max-unavailable", limit.as_str()), UNDRAINED];
        let mut zones = Zones::new(&policy[..random.usize(1..=2)]);
        let names: Vec<String> = zones.pods().map(|pod| pod.name().to_owned()).collect();
        let (mut wanted, mut late) = (BTreeSet::new(), Vec::new());
        for _ in 0..60 {
            wanted.extend(random.choice(&names).cloned());
            // Every webhook answers before any of the deletions is done.
            let mut passed = BTreeSet::new();
            for name in &wanted {
                if random.bool() && zones.review(name).is_ok() {
                    passed.insert(name.clone());
                    if zones.pod(name).is_ready() {
                        assert_within_budget(&zones, &passed, seed);
                    }
                }
                if random.u8(..12) == 0 {
                    release_unasked(&mut zones, name);
                }
                if random.u8(..4) == 0
                    && let Some((zone, step)) = late.pop()
                {
                    zones.take(zone, step);
                }
            }
            for name in &passed {
                zones.pod(name).lifecycle = Lifecycle::Terminating;
                wanted.remove(name);
            }
            match random.u8(..10) {
                0..=2 => late.extend(zones.steps().into_iter().filter(|(_, step)| matches!(step, Step::Mark { .. }))),
                3..=5 => zones.pass(random.u64(1..40)),
                6 => zones.pod(&names[random.usize(..names.len())]).ready = false,
                7 => zones.recreate(),
                _ => zones.mend(),
            }
        }
        for _ in 0..40 {
            zones.mend();
            let asked: Vec<_> = wanted.iter().map(String::as_str).collect();
            let gone: Vec<_> = zones.evict(&asked).into_iter().map(str::to_owned).collect();
            wanted.retain(|name| !gone.contains(name));
            if wanted.is_empty() {
                break;
            }
            zones.pass(61);
        }
        assert!(
            wanted.is_empty(),
            "seed {seed}: {wanted:?} never go; {:?} are closed",
            zones.which(Pod::counts_as_closed)
        );
    }
}
