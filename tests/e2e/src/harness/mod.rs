//! What cluster tests are written with. Calls block, and panic with the cause; `docs/development.md` has an example.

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
