//! A deterministic simulation: the real `plan`, verdicts and sidecar state machine, in a model of a faulty cluster.
//!
//! A seed decides the workloads, what people do to them and what breaks. `oracle` checks the promise after each step,
//! from what the applications really did. Once the faults stop, it checks that everything settles.

/// Adds a line to the trace, and costs nothing when none is kept.
macro_rules! trace {
    ($world:expr, $($line:tt)+) => {
        if let Some(trace) = &mut $world.trace {
            trace.push(format!("{:>7} {}", $world.now, format_args!($($line)+)));
        }
    };
}

mod admission;
mod api;
mod application;
mod controllers;
mod engine;
mod faults;
mod kubelet;
mod objects;
mod oracle;
mod people;
mod scenario;
mod sidecar;
mod snapshot;
mod store;
mod tally;
mod world;

pub use oracle::Violation;
pub use scenario::Mutation;
pub use tally::{Count, Tally};

/// How one schedule went.
pub struct Outcome {
    pub violation: Option<(Violation, String)>,
    pub tally: Tally,
    /// Empty unless it was asked for.
    pub trace: Vec<String>,
}

/// Runs the schedule of this seed, with one safeguard taken out if `mutation` names one.
pub fn run(seed: u64, mutation: Option<Mutation>, trace: bool) -> Outcome {
    world::World::new(seed, mutation, trace).run()
}
