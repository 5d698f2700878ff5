//! Commands and signals. In a cluster they happen in the runner, a container made from the application's image; a
//! sidecar that runs alone carries them out itself.

mod exec;
mod reaper;
mod runner;
mod signal;

use drainwell_protocol::hooks::{Signal, Variables};
pub use runner::{install, send, serve};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// A program and its arguments.
    Exec(Vec<String>),
    Signal(Signal),
}

/// How a command ended. A signal that was sent counts as the exit code 0.
#[derive(Default, Serialize, Deserialize)]
pub struct Ended {
    pub code: i32,
    /// The standard output, which is cut one byte past the limit.
    pub output: String,
    /// The end of the standard error.
    pub complaint: String,
    /// What the command could have echoed, so that the sidecar can hide it.
    pub environment: Variables,
}

/// Dropping the future ends the command.
pub async fn carry_out(order: &Order) -> Result<Ended, String> {
    match order {
        Order::Exec(words) => exec::run(words).await,
        Order::Signal(signal) => signal::send(signal).map(|()| Ended::default()),
    }
}
