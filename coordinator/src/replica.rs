//! One coordinator replica, put together from what it is given: it opens no socket and reads no file or clock itself.
//!
//! The program gives it a real cluster. The simulation gives it a fake one, on a paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use drainwell_protocol::token::Signer;
use prometheus::Registry;
use tokio::sync::watch;

pub use crate::cache::ReadOptions;
use crate::cache::{Cache, WorkloadKey, reflector};
pub use crate::clock::Clock;
use crate::k8s::{ApiServer, WriteLimiter};
use crate::pods::PodClient;
pub use crate::pods::{Body, Outside, PodTransport};
use crate::reconcile::{self, Executor};
use crate::status::Reporter;
pub use crate::webhooks::inject::SidecarTemplate;
use crate::webhooks::{self, inject};

/// What the flags choose.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub options: ReadOptions,
    /// This replica's name in Events, which is that of its pod.
    pub identity: String,
    pub sidecar: SidecarTemplate,
}

/// Everything outside the replica that it touches.
pub struct Environment {
    pub client: kube::Client,
    pub clock: Clock,
    pub pods: Arc<dyn PodTransport>,
    /// The key that signs calls to sidecars.
    pub signer: watch::Receiver<Arc<Signer>>,
    pub registry: Registry,
}

#[derive(Clone)]
pub struct Replica {
    namespaces: Vec<String>,
    executor: Arc<Executor>,
    reporter: Arc<Reporter>,
    signer: watch::Receiver<Arc<Signer>>,
    webhooks: Router,
    synced: Arc<AtomicBool>,
}

impl Replica {
    /// Starts nothing.
    pub fn new(settings: Settings, environment: Environment) -> prometheus::Result<Self> {
        let Settings { namespaces, options, identity, sidecar } = settings;
        let Environment { client, clock, pods, signer, registry } = environment;
        let api = ApiServer(client);
        let cache = Cache::new(options, clock);
        let pods = Arc::new(PodClient::new(pods, signer.clone(), clock));
        let limiter = Arc::new(WriteLimiter::new(clock));
        let reporter =
            Arc::new(Reporter::new(api.clone(), cache.clone(), limiter.clone(), clock, &identity, &registry)?);
        let context = webhooks::Context {
            api: api.clone(),
            cache: cache.clone(),
            sidecar: Arc::new(sidecar),
            reporter: reporter.clone(),
            clock,
            eviction_notes: webhooks::EvictionNotes::default(),
            recent_evictions: Arc::default(),
            identity,
        };
        let injector = inject::router(context.clone(), signer.clone(), &registry)?;
        let webhooks = webhooks::router(context).merge(injector);
        let executor = Arc::new(Executor { api, cache, pods, limiter, reporter: reporter.clone(), clock });
        Ok(Self { namespaces, executor, reporter, signer, webhooks, synced: Arc::default() })
    }

    /// Watches the cluster, and acts whenever `leading` is true. Dropping the future ends every task of the replica.
    pub async fn run(&self, leading: watch::Receiver<bool>) {
        let Executor { api, cache, .. } = &*self.executor;
        let reflectors = reflector::start_all(api, cache, &self.namespaces);
        let reconcile = async {
            while !cache.lock().waiting_for().is_empty() {
                cache.changed().await;
            }
            self.synced.store(true, Ordering::Relaxed);
            reconcile::run(self.executor.clone(), self.reporter.clone(), self.signer.clone(), leading).await;
        };
        tokio::select! {
            biased;
            () = reflectors => {}
            () = reconcile => {}
            () = self.reporter.run() => {}
        }
    }

    /// Answers an AdmissionReview that is posted to `/inject`, `/gate`, `/eviction` or another of the chart's paths.
    pub fn webhooks(&self) -> Router {
        self.webhooks.clone()
    }

    /// What keeps the replica from being ready. Watches that start after the first sync do not count.
    pub fn waiting_for(&self) -> Vec<String> {
        if self.synced.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let unsynced = self.executor.cache.lock().waiting_for();
        if unsynced.is_empty() { vec!["the watches".to_owned()] } else { unsynced }
    }

    /// The Drains of this one's group, itself included.
    pub(crate) fn group(&self, namespace: &str, drain: &str) -> Vec<String> {
        let key = WorkloadKey::of_drain(namespace, drain);
        self.executor.cache.lock().group(&key).iter().map(WorkloadKey::drain_name).collect()
    }
}
