//! The sidecar in real pods, with real clients. Run these with `tests/cluster test sidecar`.

mod applications;
mod checks;
mod examples;
mod hooks;
mod otlp;
mod paths;
mod prometheus;
mod restarts;
mod state;
mod workers;
