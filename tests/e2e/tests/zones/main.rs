//! Groups of zones, and rollout-operator's labels and annotations.
//!
//! `tests/compare-rollout-operator` runs the same scenarios against rollout-operator itself. Where the two differ, a
//! scenario asserts what each does, and `docs/migration.md` lists the difference.

mod budget;
mod endpoints;
mod groups;
mod leader;
mod manifests;
mod mirror;
mod mistakes;
mod peer;
mod scenario;
mod switch;
mod updates;
