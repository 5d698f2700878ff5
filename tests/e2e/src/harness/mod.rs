//! What cluster tests are written with. Calls block, and panic with the cause; `docs/development.md` has an example.
//!
//! A [`Test`] is a namespace, and an [`Api`] into it. It starts a [`Workload`],
//! which gives an [`App`] with its [`Pod`]s, and sends it [`Writes`]. An exclusive test may also disturb the
//! [`Install`]. A test that fails prints its Drains, pods, Events and coordinator log, and keeps its namespace if
//! `DRAINWELL_KEEP` is set. `DRAINWELL_PARALLEL` says how many tests run at once.
//!
//! A target's executable `setup`, if it has one, runs first and on the host, where it can fetch programs and load images.

mod api;
mod app;
mod commands;
mod history;
mod install;
mod kinds;
mod pod;
mod report;
mod test;
mod turns;
mod wait;
mod workload;
mod writes;

pub use api::{Api, Response, client, runtime};
pub use app::App;
pub use commands::{Forward, Output, cluster, cluster_dir, image, repository, run};
pub use history::Seen;
pub use install::Install;
pub use pod::Pod;
pub use serde_json::{Value, json};
pub use test::Test;
pub use wait::{Outcome, PATIENCE, secs, stays, wait, wait_eq, wait_within};
pub use workload::{Workload, container, pod_spec};
pub use writes::{Tally, Writes};

/// The full name of a Drainwell label or annotation.
pub fn key(name: &str) -> String {
    format!("drainwell.dev/{name}")
}

/// A JSON string's text; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array's items; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
