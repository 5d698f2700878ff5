//! Measures the coordinator on a real control plane with simulated pods. `tests/scale` runs it.

mod cost;
mod drains;
mod fleet;
mod large;
mod peer;
mod process;
mod sidecars;

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use drainwell_tests::harness::{Api, secs};

use crate::fleet::{Fleet, SIZE};
use crate::process::{Audit, Coordinator};
use crate::sidecars::Sidecars;

const IDLE: Duration = secs(20);

#[derive(Parser)]
struct Flags {
    /// The coordinator's program.
    #[arg(long, value_parser = program)]
    coordinator: PathBuf,
    /// Another coordinator's program, to measure its costs on the same objects.
    #[arg(long, value_parser = program)]
    baseline: Option<PathBuf>,
    /// How many StatefulSets, of ten pods each.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(4..=5000))]
    workloads: u16,
    /// rollout-operator's program, to measure it on the same objects.
    #[arg(long, value_parser = program)]
    peer: Option<PathBuf>,
    /// A folder for `perf` profiles.
    #[arg(long)]
    profile: Option<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "steady,cost,large,unmanaged")]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Idling, and single drains.
    Steady,
    /// A start and a burst of drains.
    Cost,
    /// One workload of 2,000 pods, scaled to half.
    Large,
    /// As many pods again that are not managed.
    Unmanaged,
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
    let coordinator = Coordinator::install();
    let empty = coordinator.start(&flags.coordinator);
    println!("Creating {workloads} StatefulSets with {} pods", workloads * SIZE);
    let (fleet, at_rest) = (Fleet::new("fleet", workloads, SIZE, 0), empty.memory());
    let injected = fleet.injected_pod();
    drop(empty);
    fleet.populate(&injected);

    println!("The first start");
    row("Memory with no workload", at_rest);
    let (started, running) = (Instant::now(), coordinator.start(&flags.coordinator));
    fleet.wait_idle();
    row("From start until every Drain is made and Idle", format!("{:.0?}", started.elapsed()));
    drop(running);

    if flags.parts.contains(&Part::Steady) {
        steady(&coordinator, &flags.coordinator, &fleet, &sidecars);
    }
    if flags.parts.contains(&Part::Cost) {
        let bench = cost::Bench {
            coordinator: &coordinator,
            fleet: &fleet,
            sidecars: &sidecars,
            profiles: flags.profile.as_deref(),
        };
        bench.compare(&flags.coordinator, flags.baseline.as_deref());
    }
    if flags.parts.contains(&Part::Large) {
        large::halve(
            &coordinator,
            &flags.coordinator,
            &sidecars,
            &injected,
            workloads * SIZE,
            flags.profile.as_deref(),
        );
    }
    if flags.parts.contains(&Part::Unmanaged) {
        unmanaged(&coordinator, &flags.coordinator, workloads * SIZE);
    }
    if let Some(program) = flags.peer {
        println!("rollout-operator, with its default flags");
        peer::measure(&program, &fleet, &sidecars);
    }
}

fn steady(coordinator: &Coordinator, program: &Path, fleet: &Fleet, sidecars: &Sidecars) {
    println!("At rest, and one drain at a time");
    let running = coordinator.start(program);
    sleep(secs(5));
    let (audit, calls, cpu) = (Audit::from_now(), sidecars.calls(), running.cpu());
    sleep(IDLE);
    row(&format!("Idle for {IDLE:?}: calls to pods"), sidecars.calls() - calls);
    row(&format!("Idle for {IDLE:?}: calls to the API"), audit.calls_by(process::ACCOUNT));
    row(&format!("Idle for {IDLE:?}: CPU time"), format!("{:?}", running.cpu().saturating_sub(cpu)));
    row("Memory when idle", running.memory());

    drains::one_by_one(fleet, sidecars);
    fleet.wait_idle();
}

fn unmanaged(coordinator: &Coordinator, program: &Path, pods: usize) {
    println!("{pods} pods that are not managed");
    let running = coordinator.start(program);
    sleep(secs(5));
    row("Memory before they are made", running.memory());
    fleet::create_unmanaged(&Api::new("unmanaged"), pods);
    row("Memory after", running.memory());
}
