//! A workload in the cluster: changing its size, and watching its pods and its Drain.

use serde_json::{Value, json};

use super::{Api, Pod, Response, Workload, items, key, text, wait, wait_eq};

#[derive(Clone, Debug)]
pub struct App {
    pub api: Api,
    pub name: String,
    /// As `GROUP/VERSION/Kind`.
    pub kind: String,
    pub drain_name: String,
}

impl Api {
    /// Applies a workload, and does not wait for its pods.
    #[track_caller]
    pub fn create(&self, workload: &Workload) -> App {
        self.apply(&workload.manifest);
        self.app(workload)
    }

    /// A workload that something else has applied.
    pub fn app(&self, workload: &Workload) -> App {
        let (name, kind) = (workload.name(), text(&workload.manifest["kind"]));
        App {
            api: self.clone(),
            name: name.to_owned(),
            kind: format!("{}/{kind}", text(&workload.manifest["apiVersion"])),
            drain_name: format!("{}-{name}", kind.to_lowercase()),
        }
    }

    /// Applies a workload and its write Service, and waits until all its pods are ready.
    #[track_caller]
    pub fn start(&self, workload: &Workload) -> App {
        self.apply(&workload.service());
        let app = self.create(workload);
        app.wait_open(app.replicas());
        app
    }
}

fn count(value: &Value) -> usize {
    value.as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

impl App {
    #[track_caller]
    pub fn get(&self) -> Value {
        self.api.get(&self.kind, &self.name)
    }

    #[track_caller]
    pub fn patch(&self, patch: &Value) {
        self.api.patch(&self.kind, &self.name, patch);
    }

    /// `spec.replicas`.
    #[track_caller]
    pub fn replicas(&self) -> usize {
        count(&self.get()["spec"]["replicas"])
    }

    /// Writes to `/scale`, as `kubectl scale` does.
    pub fn try_scale(&self, replicas: usize) -> Response {
        self.api.call("PATCH", &self.kind, &format!("{}/scale", self.name), &json!({"spec": {"replicas": replicas}}))
    }

    #[track_caller]
    pub fn scale(&self, replicas: usize) {
        self.try_scale(replicas).ok();
    }

    /// Sets a Drainwell annotation, by its short name.
    #[track_caller]
    pub fn policy(&self, name: &str, value: &str) {
        self.patch(&json!({"metadata": {"annotations": {key(name): value}}}));
    }

    #[track_caller]
    pub fn declare(&self, replicas: usize) {
        self.policy("replicas", &replicas.to_string());
    }

    /// The pods that are not terminating, in order of name and ordinal.
    #[track_caller]
    pub fn pods(&self) -> Vec<Pod> {
        self.api.pods(&format!("app={}", self.name)).into_iter().filter(|pod| !pod.is_terminating()).collect()
    }

    /// A StatefulSet's pod.
    #[track_caller]
    pub fn pod(&self, ordinal: usize) -> Pod {
        self.api.pod(&format!("{}-{ordinal}", self.name))
    }

    #[track_caller]
    pub fn closed(&self) -> Vec<Pod> {
        self.pods().into_iter().filter(Pod::is_closed).collect()
    }

    /// Waits until there are just so many pods, terminating ones counted, and all are open and ready.
    #[track_caller]
    pub fn wait_open(&self, count: usize) -> Vec<Pod> {
        wait(&format!("{} to have just {count} pods, all open and ready", self.name), || {
            let pods = self.api.pods(&format!("app={}", self.name));
            let serves = |pod: &Pod| pod.is_ready() && !pod.is_closed() && !pod.is_terminating();
            if pods.len() == count && pods.iter().all(serves) { Ok(pods) } else { Err(pods) }
        })
    }

    /// Waits until just so many pods are closed, each with its `prepared-at`, and returns them.
    #[track_caller]
    pub fn wait_draining(&self, count: usize) -> Vec<Pod> {
        wait(&format!("{count} pods of {} to be draining", self.name), || {
            let closed = self.closed();
            let prepared = closed.iter().all(|pod| pod.annotation("prepared-at").is_some());
            if closed.len() == count && prepared { Ok(closed) } else { Err(closed) }
        })
    }

    /// The Drain, or null.
    #[track_caller]
    pub fn drain(&self) -> Value {
        self.api.find("Drain", &self.drain_name).unwrap_or_default()
    }

    /// The Drain's status, or null.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.drain()["status"].take()
    }

    /// Waits for the Drain's status to pass a check, and returns it.
    #[track_caller]
    pub fn wait_status(&self, what: &str, check: &dyn Fn(&Value) -> bool) -> Value {
        wait(&format!("the Drain {} to show {what}", self.drain_name), || {
            let status = self.status();
            if check(&status) { Ok(status) } else { Err(status.to_string()) }
        })
    }

    /// The pod's entry in `status.removed`.
    #[track_caller]
    pub fn wait_removed(&self, pod: &Pod) -> Value {
        let entry = |status: &Value| {
            let is_its = |entry: &&Value| entry["pod"] == pod.name() && pod.uid().ends_with(text(&entry["tag"]));
            items(&status["removed"]).iter().find(is_its).cloned()
        };
        entry(&self.wait_status(&format!("the record of {pod:?}"), &|status| entry(status).is_some()))
            .expect("it is there")
    }

    #[track_caller]
    pub fn wait_phase(&self, phase: &str) -> Value {
        self.wait_status(phase, &|status| status["phase"] == phase)
    }

    /// Waits for a condition of the Drain to be true, and returns it.
    #[track_caller]
    pub fn wait_condition(&self, name: &str) -> Value {
        let find = |status: &Value| {
            items(&status["conditions"]).iter().find(|c| c["type"] == name && c["status"] == "True").cloned()
        };
        find(&self.wait_status(name, &|status| find(status).is_some())).expect("the wait saw it")
    }

    #[track_caller]
    pub fn wait_replicas(&self, replicas: usize) {
        wait_eq(&format!("spec.replicas of {}", self.name), &replicas, || self.replicas());
    }
}
