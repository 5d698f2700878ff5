//! One workload of 2,000 pods is scaled to half, while evictions that must all be refused keep coming.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use drainwell_tests::harness::{Value, json, secs, wait_within};

use crate::fleet::{self, Fleet};
use crate::process::{self, Coordinator};
use crate::sidecars::Sidecars;
use crate::{drains, row};

const PODS: usize = 2000;
const HALF: usize = PODS / 2;
const LIMIT: Duration = secs(300);

/// `addresses_taken` is how many pods have an address already.
pub fn halve(
    coordinator: &Coordinator,
    program: &Path,
    sidecars: &Sidecars,
    injected: &Value,
    addresses_taken: usize,
    profiles: Option<&Path>,
) {
    println!("One StatefulSet of {PODS} pods, scaled to {HALF}");
    let fleet = Fleet::new("large", 1, PODS, addresses_taken);
    fleet.populate(injected);
    let lost_before = leases_lost();
    let running = coordinator.start(program);
    fleet.wait_idle();
    let _profile = running.profile(profiles, "large");
    let (cpu, name) = (running.cpu(), fleet::name(0));

    // The delay is an hour, so none of the leaving pods may go.
    let started = Instant::now();
    drains::declare(&fleet, 0, HALF, secs(3600));
    let leaving = |index| format!("{name}-{}", HALF + index * 37 % HALF);
    let closing = evicting(&fleet, leaving, "", || {
        wait_within(LIMIT, "the upper half to be draining", || {
            sleep(secs(1));
            (HALF..PODS).all(|ordinal| sidecars.prepared(&fleet.address(0, ordinal)).is_some())
        });
    });
    row("Until all are draining", format!("{:.0?}", started.elapsed()));

    // Now they may. A pod that stays may not, and a dry run asks for it without starting its drain.
    let started = Instant::now();
    drains::declare(&fleet, 0, HALF, secs(1));
    let staying = |index| format!("{name}-{}", index * 37 % HALF);
    let removing = evicting(&fleet, staying, "?dryRun=All", || {
        wait_within(LIMIT, "the upper half to be gone", || {
            sleep(secs(1));
            fleet.api.get("StatefulSet", &name)["status"]["replicas"] == HALF
        });
    });
    row("From the end of the delay until all are gone", format!("{:.0?}", started.elapsed()));
    row("CPU time", format!("{:?}", running.cpu().saturating_sub(cpu)));
    row("Memory", running.memory());

    let answers = [closing, removing].concat();
    let not_refused: Vec<_> = answers.iter().map(|(status, _)| status).filter(|status| **status != 429).collect();
    let slowest = answers.iter().map(|(_, took)| *took).max().expect("some were sent");
    let lost = leases_lost() - lost_before;
    row(
        "Evictions: sent, not refused, slowest answer",
        format!("{}, {}, {slowest:.1?}", answers.len(), not_refused.len()),
    );
    row("Times that the Lease was lost", lost);
    assert!(not_refused.is_empty(), "evictions were answered with {not_refused:?}");
    assert_eq!(lost, 0, "the Lease was lost");
}

fn leases_lost() -> usize {
    process::log().matches("no longer leading").count()
}

/// Asks for the eviction of one pod after another during `work`. Returns each answer's status and how long it took.
fn evicting(
    fleet: &Fleet,
    pod: impl Fn(usize) -> String + Sync,
    query: &str,
    work: impl FnOnce(),
) -> Vec<(u16, Duration)> {
    let (done, started) = (AtomicBool::new(false), Instant::now());
    let evict = |index| {
        sleep(Duration::from_millis(200));
        let (name, sent) = (pod(index), Instant::now());
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        (fleet.api.call("POST", "Pod", &format!("{name}/eviction{query}"), &eviction).status, sent.elapsed())
    };
    std::thread::scope(|scope| {
        let goes_on = |_: &usize| !done.load(Relaxed) && started.elapsed() < LIMIT;
        let evicter = scope.spawn(move || (0..usize::MAX).take_while(goes_on).map(evict).collect());
        work();
        done.store(true, Relaxed);
        evicter.join().expect("it does not panic")
    })
}
