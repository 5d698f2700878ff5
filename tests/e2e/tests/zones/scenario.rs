//! A namespace in which one of the two controllers acts on rollout-operator's keys.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::Duration;

use drainwell_tests::harness::*;

use crate::manifests::{self, DELAYED};
use crate::peer::Peer;

/// How long a controller is given to do what it must not.
pub const QUIET: Duration = secs(3);

/// Read by scenarios that need the workload check, which fails open while the coordinator restarts.
static COORDINATOR: RwLock<()> = RwLock::new(());

/// Fields are dropped in order, so the install outlives the namespace.
pub struct Scenario {
    pub peer: Option<Peer>,
    test: Test,
    install: Option<Arc<Test>>,
}

impl Scenario {
    /// Scenarios run side by side. The first sets `grafanaAnnotations`, and the last to end restores the install.
    pub fn new() -> Self {
        static SHARED: Mutex<Weak<Test>> = Mutex::new(Weak::new());
        if Peer::is_given() {
            let test = Test::new();
            manifests::define_resources(&test);
            return Self { peer: Some(Peer::start(&test)), test, install: None };
        }
        let mut shared = SHARED.lock().expect("the chart could be upgraded");
        let install = shared.upgrade().unwrap_or_else(|| {
            let install = Test::exclusive();
            manifests::define_resources(&install);
            install.install().upgrade(&["--set", "grafanaAnnotations=true"]);
            Arc::new(install)
        });
        *shared = Arc::downgrade(&install);
        drop(shared);
        Self { peer: None, test: install.beside(), install: Some(install) }
    }

    pub fn is_peer(&self) -> bool {
        self.peer.is_some()
    }

    /// Starts the zones together, and waits until the controller has them all.
    pub fn zones<const N: usize>(&self, zones: [Workload; N]) -> [App; N] {
        let apps = manifests::start(self, zones);
        if !self.is_peer() {
            for app in &apps {
                app.wait_status("a phase", &|status| status["phase"].is_string());
            }
        }
        apps
    }

    /// Waits until a write to `spec.replicas` cannot remove the zone's pods behind the controller's back.
    pub fn wait_guarded(&self, zone: &App) {
        let is_adopted = |pod: &Pod| pod["metadata"]["labels"][key("ingest")].is_string();
        wait("the pods to be behind the pod gate", || self.is_peer() || zone.pods().iter().all(is_adopted));
    }

    /// Asserts that the zone keeps these very pods for a while, and that Drainwell gives this reason.
    #[track_caller]
    pub fn keeps(&self, zone: &App, pods: &[Pod], reason: &str) {
        if !self.is_peer() {
            zone.wait_status(reason, &|status| text(&status["reason"]).contains(reason));
        }
        stays(QUIET, "the zone keeps its pods", || zone.pods() == pods);
    }

    /// The time from the first of one zone's pods being deleted to the first of another's.
    pub fn time_between(&self, earlier: &Pod, later: &Pod) -> Duration {
        let [earlier, later] = [earlier, later].map(|pod| self.wait_deleted(pod.uid()).deleted.expect("it went"));
        later.saturating_duration_since(earlier)
    }

    pub fn with_webhooks<T>(calls: impl FnOnce() -> T) -> T {
        let _up = COORDINATOR.read().unwrap_or_else(PoisonError::into_inner);
        calls()
    }

    /// The other scenarios go on meanwhile, and must not mind.
    pub fn restart_coordinator(&self) {
        let _down = COORDINATOR.write().unwrap_or_else(PoisonError::into_inner);
        let install = self.install.as_ref().expect("Drainwell is under test").install();
        install.stop();
        install.start();
    }
}

impl Deref for Scenario {
    type Target = Test;
    fn deref(&self) -> &Test {
        &self.test
    }
}

/// What the application's delayed endpoint says; 0 while it takes writes.
pub fn timestamp(pod: &Pod) -> u64 {
    pod.http("GET", 8080, DELAYED, "").ok()["timestamp"].as_u64().expect("it answers with a timestamp")
}

#[track_caller]
pub fn wait_prepared(pod: &Pod) -> u64 {
    wait(&format!("{} to be prepared", pod.name()), || Some(timestamp(pod)).filter(|timestamp| *timestamp > 0))
}

/// Whether the pod has had this call, as `METHOD /path`.
pub fn was_called(pod: &Pod, method: &str, path: &str) -> bool {
    items(&pod.state()["calls"]).contains(&json!(format!("{method} {path}")))
}
