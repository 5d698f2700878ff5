//! A deterministic simulation: the real coordinator and sidecar state machine, in a model of a faulty cluster.
//!
//! A seed decides the workloads (`scenario`), what people do to them (`people`) and what breaks (`faults`). Coordinator
//! replicas run unchanged on tokio's paused clock, and speak HTTP to the model's API server and pods. `oracle` judges
//! them from outside, by the objects that they write and by what the applications really hold.

/// Adds a line to the trace, and costs nothing when none is kept.
macro_rules! trace {
    ($world:expr, $($line:tt)+) => {
        if $world.trace.is_some() {
            let line = format!($($line)+);
            $world.add_to_trace(&line);
        }
    };
}

mod api;
mod controllers;
mod coordinator;
mod evicters;
mod faults;
mod manifests;
mod node;
mod oracle;
mod people;
mod scenario;
mod tally;
mod world;

pub use oracle::Violation;
pub use tally::{Count, Tally};

/// How one schedule went.
pub struct Outcome {
    pub violation: Option<(Violation, String)>,
    pub tally: Tally,
    /// Empty unless it was asked for.
    pub trace: Vec<String>,
}

/// What the seed fixes, as the first line of its trace gives it.
pub fn scenario_of(seed: u64) -> String {
    format!("{:?}", scenario::Scenario::draw(&mut fastrand::Rng::with_seed(seed)))
}

/// Runs the schedule of this seed.
pub fn run(seed: u64, trace: bool) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O needs nothing of the system").block_on(async {
        let sim = world::Sim::new(seed, trace);
        sim.lock().start_coordinators();
        sim.lock().install();
        sim.until_installed().await;
        if sim.lock().scenario.adopts {
            sim.opt_in().await;
        }
        sim.lock().script_people();
        sim.lock().script_faults();
        sim.until_settled().await;
        sim.lock().finish()
    })
}
