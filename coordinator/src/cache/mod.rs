//! What is known of the cluster. Reflectors fill a store with slim facts, and the core's snapshots are made from it.

mod changes;
pub mod discovery;
mod ends;
mod key;
pub mod live;
mod namespace;
mod nodes;
pub mod other_owner;
pub mod read;
pub mod reflector;
pub mod scale_source;
pub mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod zone_budget;

use std::sync::{Arc, Mutex, MutexGuard};

use drainwell_protocol::settings::Intercept;
use tokio::sync::Notify;

pub use self::key::WorkloadKey;
pub use self::namespace::NamespaceCache;
pub use self::store::Store;
use crate::clock::Clock;

/// The store, as the reflectors, the reconciler and the webhooks share it.
#[derive(Clone)]
pub struct Cache {
    store: Arc<Mutex<Store>>,
    changed: Arc<Notify>,
}

impl Cache {
    pub fn new(options: ReadOptions, clock: Clock) -> Self {
        Self { store: Arc::new(Mutex::new(Store::new(options, clock))), changed: Arc::default() }
    }

    /// Never held across an await.
    pub fn lock(&self) -> MutexGuard<'_, Store> {
        self.store.lock().expect("a panic ends the process")
    }

    /// Changes the store and wakes the reconciler.
    pub fn update<T>(&self, change: impl FnOnce(&mut Store) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_one();
        result
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}

/// The install's settings that decide what a manifest means.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct ReadOptions {
    /// Also read rollout-operator's labels and annotations
    #[arg(long = "grafana-annotations")]
    pub grafana: bool,
    /// What a pod gets that does not set drainwell.dev/intercept; the chart's sidecar.intercept
    #[arg(long = "sidecar-intercept", value_name = "redirect|port", default_value = "redirect")]
    pub intercept: Intercept,
}
