//! What the sidecar and the coordinator agree on. Nothing here does I/O or reads a clock.

pub mod deletion;
pub mod duration;
pub mod held;
pub mod hooks;
pub mod keys;
pub mod machine;
pub mod presets;
pub mod rehearsal;
pub mod settings;
pub mod spec;
pub mod status;
pub mod token;

/// The port of the sidecar's API, except in a pod with `hostNetwork`.
pub const ADMIN_PORT: u16 = 9820;
/// GET shows the drain, POST prepares and DELETE cancels.
pub const PREPARE_PATH: &str = "/prepare-downscale";
/// POST seals.
pub const SEAL_PATH: &str = "/prepare-downscale/seal";
/// The name of the injected sidecar container.
pub const CONTAINER: &str = "drainwell";

/// Reads a pod's `epoch` annotation. Any other text counts as 0, and so does a number that would leave no room above it.
pub fn parse_epoch(text: &str) -> u64 {
    text.trim().parse().ok().filter(|epoch| *epoch < 1 << 62).unwrap_or(0)
}
