//! The decisions, case by case. The simulation package runs them under faults.

mod application;
mod argo;
mod cancel;
mod causes;
mod clocks;
mod configuration;
mod crashing;
mod deadlocks;
mod declared;
mod evictions;
mod hold;
mod hooks;
mod layout;
mod properties;
mod seals;
mod stuck;
mod traffic;
mod verdicts;
pub(crate) mod world;
mod zones;
