//! Empties the nodes of a cluster under live writes, and counts what is lost. `tests/nodes` runs it.

mod descheduler;
mod drainers;
mod fleet;
mod spread;

use std::path::PathBuf;

use clap::Parser;
use drainwell_tests::harness::{Api, Test, text};

use self::fleet::{Fleet, Outcome};

#[derive(Parser)]
struct Flags {
    /// Run this descheduler, and not the node drains.
    #[arg(long)]
    descheduler: Option<PathBuf>,
    /// Scale a workload down that is spread over the zones, and empty no node.
    #[arg(long)]
    spread: bool,
}

fn main() {
    let (flags, t) = (Flags::parse(), Test::exclusive());
    // The coordinators are evicted along with the rest.
    t.install().upgrade(&["--set", "coordinator.replicas=2"]);
    match flags.descheduler {
        Some(program) => descheduler::run(&t, &program),
        None if flags.spread => spread::run(&t),
        None => drain_every_node(&t),
    }
}

fn nodes() -> Vec<String> {
    Api::new("").list("Node", "").iter().map(|node| text(&node["metadata"]["name"]).to_owned()).collect()
}

fn drain_every_node(t: &Test) {
    assert_eq!(nodes().len(), 3, "start the cluster with --nodes 3");
    let [control, managed] = [false, true].map(|is_managed| {
        let fleet = Fleet::start(t.beside(), is_managed);
        let kubectl = fleet.empty_every_node(drainers::kubectl);
        // No eviction can now finish before the deadline.
        fleet.set_delay("1h");
        let outcomes = [kubectl, fleet.empty_every_node(drainers::karpenter)];
        fleet.remove();
        outcomes
    });

    println!("\nDrainer    Drainwell  Seconds  Pods removed  Acknowledged   Lost  Most zones down");
    for (outcomes, with) in [(&control, "without"), (&managed, "with")] {
        for (outcome, drainer) in outcomes.iter().zip(["kubectl", "Karpenter"]) {
            let Outcome { seconds, removed, acknowledged, lost, zones_down } = outcome;
            println!("{drainer:10} {with:9} {seconds:8} {removed:13} {acknowledged:13} {lost:6} {zones_down:16}");
        }
    }
    assert!(control.iter().all(|outcome| outcome.lost > 0), "the control lost nothing, so the run shows nothing");
    assert!(control[0].zones_down > 1, "the control had one zone down at a time, so the run shows nothing");
    assert!(managed.iter().all(|outcome| outcome.lost == 0), "writes were lost");
    assert_eq!(managed[0].zones_down, 1, "zones were down together");
}
