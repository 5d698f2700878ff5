//! The shared Helm install, and the ways in which an exclusive test may disturb it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{Api, Pod, cluster, items, text, wait};

const SELECTOR: &str = "app.kubernetes.io/name=drainwell";

#[derive(Default)]
pub struct Install {
    changed: AtomicBool,
    stopped: std::sync::Mutex<Option<Value>>,
}

impl Install {
    /// The release's namespace, `drainwell`. Any test may read it.
    pub fn api() -> Api {
        Api::new("drainwell")
    }

    /// The coordinator pods that are not terminating.
    pub fn coordinators() -> Vec<Pod> {
        Self::api().pods(SELECTOR).into_iter().filter(|pod| !pod.is_terminating()).collect()
    }

    /// Waits for a coordinator pod to hold the Lease.
    #[track_caller]
    pub fn leader() -> Pod {
        wait("a leader", || {
            let leases = Self::api().list("Lease", "");
            let holds = |pod: &Pod| leases.iter().any(|l| text(&l["spec"]["holderIdentity"]).starts_with(pod.name()));
            Self::coordinators().into_iter().find(holds)
        })
    }

    fn deployment() -> Value {
        Self::api().list("Deployment", SELECTOR).pop().expect("the chart is installed; run `tests/cluster deploy`")
    }

    fn scale(replicas: &Value) {
        let deployment = Self::deployment();
        let scale = format!("{}/scale", text(&deployment["metadata"]["name"]));
        Self::api().patch("Deployment", &scale, &json!({"spec": {"replicas": replicas}}));
    }

    /// Upgrades the release to the tests' values plus these Helm flags, such as `["--set", "coordinator.replicas=2"]`.
    #[track_caller]
    pub fn upgrade(&self, flags: &[&str]) {
        self.reinstall_afterwards();
        Self::reinstall(flags);
    }

    /// A coordinator that is shutting down still answers on open connections, with the old values.
    #[track_caller]
    fn reinstall(flags: &[&str]) {
        cluster(&[&["install"], flags].concat());
        Self::wait_ready();
        wait("the old coordinators to stop", || !Self::api().pods(SELECTOR).iter().any(Pod::is_terminating));
    }

    /// For a test that changes or removes the release by other means.
    pub fn reinstall_afterwards(&self) {
        self.changed.store(true, Relaxed);
    }

    /// Scales the coordinator to zero, and waits until its pods are gone.
    #[track_caller]
    pub fn stop(&self) {
        self.stopped.lock().expect("not poisoned").get_or_insert(Self::deployment()["spec"]["replicas"].take());
        Self::scale(&json!(0));
        wait("the coordinators to stop", || Self::api().pods(SELECTOR).is_empty());
    }

    /// Undoes [`Install::stop`].
    #[track_caller]
    pub fn start(&self) {
        let replicas = self.stopped.lock().expect("not poisoned").take();
        if let Some(replicas) = replicas {
            Self::scale(&replicas);
        }
        Self::wait_ready();
    }

    /// Deletes every coordinator pod with no grace period. Replacements follow.
    #[track_caller]
    pub fn kill(&self) {
        for pod in Self::coordinators() {
            Self::api().delete("Pod", &format!("{}?gracePeriodSeconds=0", pod.name()));
        }
    }

    /// Waits until every coordinator is ready, the Service leads to just those, and one of them leads.
    #[track_caller]
    pub fn wait_ready() {
        wait("the coordinators to be ready", || {
            let (wanted, pods) = (Self::deployment()["spec"]["replicas"].take(), Self::coordinators());
            let slices = Self::api().list("EndpointSlice", "kubernetes.io/service-name=drainwell");
            let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
            let serving: Vec<_> = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true).collect();
            let serves = |pod: &Pod| serving.iter().any(|endpoint| endpoint["targetRef"]["uid"] == pod.uid());
            if wanted == pods.len() && wanted == serving.len() && pods.iter().all(serves) { Ok(()) } else { Err(pods) }
        });
        Self::leader();
    }

    pub(super) fn restore(&self) {
        if std::thread::panicking() && std::env::var_os("DRAINWELL_CLUSTER_DIR").is_some() {
            cluster(&["start", "kube-apiserver"]);
            cluster(&["mend"]);
        }
        if self.changed.load(Relaxed) {
            Self::reinstall(&[]);
        } else {
            self.start();
        }
    }
}
