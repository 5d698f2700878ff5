//! Resizes workloads and removes their pods at random, under live writes and while things break, and counts lost
//! writes. `tests/chaos` runs it.

mod removers;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Parser;
use drainwell_tests::harness::{App, Install, Pod, Seen, Test, Workload, cluster, json, secs, text};
use fastrand::Rng;

use self::removers::Removers;

const DELAY: Duration = secs(4);
const LEASE: Duration = secs(4);
/// A run in which hardly any pod was removed has shown nothing.
const FAULTS_PER_REMOVAL: usize = 10;

#[derive(Parser)]
struct Flags {
    /// How many faults to inject.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=5000))]
    faults: u16,
    /// Decides the sizes and the order of the faults, but not their timing [default: random].
    #[arg(long)]
    seed: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillLeader,
    KillAllCoordinators,
    DeleteLeader,
    /// For longer than the Lease, so that it wakes up deposed.
    FreezeLeader,
    KillSidecar,
    CutOffPod,
    CutOffAllPods,
    KillApiServer,
    KillControllerManager,
}

const WEIGHTS: [(Fault, usize); 9] = [
    (Fault::KillLeader, 6),
    (Fault::KillAllCoordinators, 2),
    (Fault::DeleteLeader, 2),
    (Fault::FreezeLeader, 2),
    (Fault::KillSidecar, 20),
    (Fault::CutOffPod, 10),
    (Fault::CutOffAllPods, 4),
    (Fault::KillApiServer, 2),
    (Fault::KillControllerManager, 1),
];

fn main() {
    let flags = Flags::parse();
    let seed = flags.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("Seed {seed}");
    let (mut rng, t) = (Rng::with_seed(seed), Test::exclusive());
    let lease = format!("coordinator.extraArgs={{--lease-duration={}s,--shutdown-delay=1s}}", LEASE.as_secs());
    t.install().upgrade(&["--set", "coordinator.replicas=2", "--set", &lease]);
    let workloads = workloads();
    let apps = workloads.each_ref().map(|workload| t.start(workload));
    let agent = start_daemon_set(&t);
    let writes = t.write_to(&apps.iter().chain([&agent]).collect::<Vec<_>>());
    let mut removers = Removers::new(&t, &workloads, &apps, &agent);

    let menu: Vec<_> = WEIGHTS.iter().flat_map(|&(fault, weight)| std::iter::repeat_n(fault, weight)).collect();
    let (started, mut injected, mut resizes) = (Instant::now(), BTreeMap::new(), 0);
    let mut count = 0;
    for _ in 0..u32::from(flags.faults) * 5 {
        if rng.u8(..3) > 0 {
            resizes += u32::from(resize(&apps[rng.usize(..apps.len())], rng.usize(1..=4)));
        }
        removers.act(&mut rng);
        let fault = menu[rng.usize(..menu.len())];
        if inject(fault, &t, &mut rng) {
            count += 1;
            *injected.entry(fault).or_insert(0) += 1;
            println!("{count:>4} {:>4} s  {fault:?}", started.elapsed().as_secs());
        }
        if count == flags.faults {
            break;
        }
        sleep(Duration::from_millis(rng.u64(500..2000)));
    }
    assert_eq!(count, flags.faults, "the faults found nothing to strike");

    println!("The faults are over; every workload must now settle at 2 open pods");
    Install::wait_ready();
    for app in &apps {
        assert!(resize(app, 2));
    }
    removers.finish();
    writes.wait_for_writes_to(&agent.wait_open(1));
    for app in &apps {
        app.wait_replicas(2);
        writes.wait_for_writes_to(&app.wait_open(2));
        app.wait_phase("Idle");
    }
    let (tally, history) = (writes.finish(), t.history());
    let has_served = |seen: &&Seen| seen.deleted.is_some() && tally.by_pod.contains_key(seen.pod.name());
    let removed: Vec<_> = history.iter().filter(has_served).collect();
    let drained = removed.iter().filter(|seen| seen.pod.annotation("released") == Some("drained")).count();
    println!("\n{count} faults in {} s: {injected:?}", started.elapsed().as_secs());
    let unreleased = removed.iter().filter(|seen| seen.pod.annotation("released").is_none()).count();
    println!("{}", removers.summary());
    println!("{resizes} resizes; {drained} pods were removed after a drain, and {unreleased} had to drain on deletion");
    println!("{} writes acknowledged, {} lost", tally.acknowledged, tally.unflushed);
    for (name, lost) in &tally.unflushed_by_pod {
        explain_loss(&t, &removed, name, *lost);
    }
    assert_eq!(tally.unflushed, 0, "writes were lost");
    assert!(drained >= usize::from(count) / FAULTS_PER_REMOVAL, "too few pods were removed for the run to count");
}

/// Prints how each pod of this name went, and what Drainwell warned of.
fn explain_loss(t: &Test, removed: &[&Seen], name: &str, lost: u64) {
    println!("{name} lost {lost}");
    for Seen { pod, .. } in removed.iter().filter(|seen| seen.pod.name() == name) {
        let (release, status) = (pod.annotation("released"), &pod["status"]);
        // The sidecar comes after the init container of `redirect`.
        let (sidecar, application) =
            (&status["initContainerStatuses"][1]["state"], &status["containerStatuses"][0]["state"]);
        println!("  released: {release:?}; sidecar: {sidecar}; application: {application}");
    }
    let is_about_it = |line: &&String| line.starts_with("Warning") && line.contains("Drain/") && line.contains(name);
    t.events().iter().filter(is_about_it).for_each(|line| println!("  {line}"));
}

/// Each write stays in memory for 3 s, so a pod that goes undrained loses some.
fn workloads() -> [Workload; 4] {
    let workloads = [
        Workload::stateful_set("declared-set", 3).ordered().declared().without("drained-when"),
        Workload::stateful_set("held-set", 3),
        Workload::deployment("declared-deployment", 3).declared(),
        Workload::deployment("held-deployment", 3).without("drained-when"),
    ];
    workloads.map(|workload| {
        // One workload is protected by its drained check alone, and two by their delay alone.
        let delay = if workload.name() == "held-set" { 0 } else { DELAY.as_secs() };
        workload.env("FLUSH_AFTER_MS", "3000").policy("delay", &format!("{delay}s")).without("delete-grace")
    })
}

fn start_daemon_set(t: &Test) -> App {
    let workload = Workload::daemon_set("agent").env("FLUSH_AFTER_MS", "3000").without("delete-grace");
    t.apply(&workload.service());
    let app = t.create(&workload);
    app.wait_open(1);
    app
}

fn resize(app: &App, size: usize) -> bool {
    if app.name.starts_with("held") {
        return app.try_scale(size).is_ok();
    }
    let patch = json!({"metadata": {"annotations": {"drainwell.dev/replicas": size.to_string()}}});
    app.api.call("PATCH", &app.kind, &app.name, &patch).is_ok()
}

/// Says whether the fault found something to strike.
fn inject(fault: Fault, t: &Test, rng: &mut Rng) -> bool {
    let outage = Duration::from_millis(rng.u64(500..3000));
    match fault {
        Fault::KillLeader => leader().is_some_and(|pod| pod.signal("coordinator", "SIGKILL")),
        Fault::KillAllCoordinators => {
            Install::coordinators().iter().filter(|pod| pod.signal("coordinator", "SIGKILL")).count() > 0
        }
        Fault::DeleteLeader => leader().map(|pod| Install::api().delete("Pod", pod.name())).is_some(),
        Fault::FreezeLeader => leader().filter(|pod| pod.signal("coordinator", "SIGSTOP")).is_some_and(|pod| {
            sleep(LEASE + outage);
            pod.signal("coordinator", "SIGCONT")
        }),
        Fault::KillSidecar => victim(t, rng).is_some_and(|pod| pod.signal(pod.sidecar(), "SIGKILL")),
        Fault::CutOffPod => victim(t, rng).is_some_and(|pod| {
            let _cut = pod.cut_off();
            sleep(outage);
            true
        }),
        Fault::CutOffAllPods => {
            cluster(&["cut"]);
            sleep(outage);
            cluster(&["mend"]);
            true
        }
        Fault::KillApiServer | Fault::KillControllerManager => {
            let component = if fault == Fault::KillApiServer { "kube-apiserver" } else { "kube-controller-manager" };
            cluster(&["stop", component]);
            cluster(&["start", component]);
            true
        }
    }
}

/// The holder of the Lease, if it still exists.
fn leader() -> Option<Pod> {
    let leases = Install::api().list("Lease", "");
    let holds = |pod: &Pod| leases.iter().any(|lease| text(&lease["spec"]["holderIdentity"]).starts_with(pod.name()));
    Install::coordinators().into_iter().find(holds)
}

/// An ingester; one that is draining, if there is any.
fn victim(t: &Test, rng: &mut Rng) -> Option<Pod> {
    let mut pods: Vec<_> = t.pods("app").into_iter().filter(|pod| pod.is_ready() && !pod.is_terminating()).collect();
    rng.shuffle(&mut pods);
    pods.into_iter().min_by_key(|pod| !pod.is_closed())
}
