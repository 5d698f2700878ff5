//! The leader's work: it plans a workload whenever something changes or a timer ends, and takes the plan's steps.

mod annotations;
mod executor;
mod leader;
mod state;
mod tracker;

use std::sync::Arc;

use drainwell_protocol::token::Signer;
use tokio::sync::watch;

pub use self::executor::Executor;
use self::leader::Leader;

use crate::status::Reporter;

/// Reconciles whenever `leading` says so, until its sender is dropped. The cache must have synced.
pub async fn run(
    executor: Arc<Executor>,
    reporter: Arc<Reporter>,
    signer: watch::Receiver<Arc<Signer>>,
    mut leading: watch::Receiver<bool>,
) {
    let cache = &executor.cache;
    loop {
        let is_leading = *leading.borrow_and_update();
        cache.lock().restart_changes(is_leading);
        let is_open = if is_leading {
            // Dropping the leader aborts its steps and forgets all that it remembered.
            let mut leader = Leader::new(executor.clone(), reporter.clone());
            tokio::select! {
                biased;
                lost = leading.wait_for(|leading| !leading) => lost.is_ok(),
                () = leader.run(signer.clone()) => false,
            }
        } else {
            tokio::select! {
                biased;
                changed = leading.changed() => changed.is_ok(),
                () = cache.changed() => true,
            }
        };
        if !is_open {
            return;
        }
    }
}
