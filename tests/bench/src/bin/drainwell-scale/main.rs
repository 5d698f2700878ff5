//! Measures the coordinator on a real control plane with simulated pods. `tests/scale` runs it.

mod drains;
mod fleet;
mod peer;
mod process;
mod sidecars;

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Parser;
use drainwell_tests::harness::{Api, secs, wait_within};

use crate::fleet::{Fleet, SIZE};
use crate::process::{Audit, Coordinator};
use crate::sidecars::Sidecars;

const IDLE: Duration = secs(20);

#[derive(Parser)]
struct Flags {
    /// The coordinator's program.
    #[arg(long, value_parser = program)]
    coordinator: PathBuf,
    /// How many StatefulSets, of ten pods each.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=5000))]
    workloads: u16,
    /// rollout-operator's program, to measure it on the same objects.
    #[arg(long, value_parser = program)]
    peer: Option<PathBuf>,
}

fn program(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

fn row(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<52}{figure}");
}

fn main() {
    let flags = Flags::parse();
    let (workloads, sidecars) = (usize::from(flags.workloads), Sidecars::serve());
    let pods = workloads * SIZE;
    let coordinator = Coordinator::install(flags.coordinator);
    let empty = coordinator.start();
    println!("Creating {workloads} StatefulSets with {pods} pods");
    let (fleet, at_rest) = (Fleet::new(workloads), empty.memory());
    let injected = fleet.injected_pod();
    drop(empty);
    fleet.populate(&injected);

    println!("Drainwell");
    row("Memory with no workload", at_rest);
    let (started, running) = (Instant::now(), coordinator.start());
    row("From start to ready", format!("{:.1?}", started.elapsed()));
    wait_within(secs(600), "a Drain for each workload", || {
        sleep(secs(1));
        fleet.api.list("Drain", "").iter().filter(|drain| drain["status"]["phase"] == "Idle").count() == workloads
    });
    row("From start until every Drain is made and Idle", format!("{:.0?}", started.elapsed()));
    sleep(secs(5));

    let (audit, calls, cpu) = (Audit::from_now(), sidecars.calls(), running.cpu());
    sleep(IDLE);
    row(&format!("Idle for {IDLE:?}: calls to pods"), sidecars.calls() - calls);
    row(&format!("Idle for {IDLE:?}: calls to the API"), audit.calls_by(process::ACCOUNT));
    row(&format!("Idle for {IDLE:?}: CPU time"), format!("{:?}", running.cpu().saturating_sub(cpu)));
    row("Memory when idle", running.memory());

    drains::one_by_one(&fleet, &sidecars);
    sleep(secs(2));
    let (audit, cpu, control_plane) = (Audit::from_now(), running.cpu(), process::control_plane_cpu());
    drains::all_at_once(&fleet, &sidecars);
    row("  their calls to the API", audit.calls_by(process::ACCOUNT));
    row("  the coordinator's CPU time", format!("{:?}", running.cpu().saturating_sub(cpu)));
    row("  the control plane's CPU time", format!("{:?}", process::control_plane_cpu().saturating_sub(control_plane)));
    row("Memory after the drains", running.memory());

    drop(running);
    let running = coordinator.start();
    sleep(secs(5));
    row("Memory after a restart", running.memory());
    fleet::create_unmanaged(&Api::new("unmanaged"), pods);
    row(&format!("Memory after {pods} unmanaged pods are added"), running.memory());
    drop(running);
    let running = coordinator.start();
    sleep(secs(5));
    row("Memory after a restart with those", running.memory());
    drop(running);

    if let Some(program) = flags.peer {
        println!("rollout-operator, with its default flags");
        peer::measure(&program, &fleet, &sidecars);
    }
}
