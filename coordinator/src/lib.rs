//! The coordinator: it caches the cluster, carries out the core's plans, reports on them, and answers the webhooks.
//!
//! Each module uses only those that are declared below it.

pub mod cli;

mod server;

pub mod replica;

mod webhooks;

mod reconcile;

mod pods;
mod status;

mod cache;

mod k8s;

pub mod causes;
mod clock;
pub mod drain;
