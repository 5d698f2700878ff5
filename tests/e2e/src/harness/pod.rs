//! A pod as it was when read, and calls to the programs in it.

use std::fmt;
use std::ops::Deref;

use serde_json::{Value, json};

use super::{Api, Response, cluster, cluster_dir, items, key, run, text, wait};

/// Dereferences to the pod's JSON.
#[derive(Clone)]
pub struct Pod {
    api: Api,
    object: Value,
}

impl Api {
    #[track_caller]
    pub fn pod(&self, name: &str) -> Pod {
        Pod::new(self, self.get("Pod", name))
    }

    /// The pods that match a label selector, terminating ones included, in order of name and ordinal.
    #[track_caller]
    pub fn pods(&self, selector: &str) -> Vec<Pod> {
        let mut pods: Vec<_> = self.list("Pod", selector).into_iter().map(|object| Pod::new(self, object)).collect();
        pods.sort_by_key(|pod| (pod.name().len(), pod.name().to_owned()));
        pods
    }
}

impl Pod {
    pub fn new(api: &Api, object: Value) -> Self {
        Self { api: api.clone(), object }
    }

    pub fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    pub fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    pub fn ip(&self) -> &str {
        text(&self["status"]["podIP"])
    }

    /// A Drainwell annotation, by its short name.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self["metadata"]["annotations"][key(name)].as_str()
    }

    pub fn is_closed(&self) -> bool {
        self["metadata"]["labels"][key("ingest")] == "closed"
    }

    pub fn is_ready(&self) -> bool {
        items(&self["status"]["conditions"]).iter().any(|c| c["type"] == "Ready" && c["status"] == "True")
    }

    pub fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// The pod as it is now.
    #[track_caller]
    pub fn reread(&self) -> Pod {
        self.api.pod(self.name())
    }

    /// Sets a Drainwell annotation, by its short name.
    #[track_caller]
    pub fn annotate(&self, name: &str, value: &str) {
        self.api.patch("Pod", self.name(), &json!({"metadata": {"annotations": {key(name): value}}}));
    }

    pub fn evict(&self) -> Response {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.name()}});
        self.api.call("POST", "Pod", &format!("{}/eviction", self.name()), &eviction)
    }

    pub fn log(&self, container: &str) -> String {
        self.api
            .call("GET", "Pod", &format!("{}/log?container={container}&tailLines=5000", self.name()), &Value::Null)
            .body
    }

    /// The number that a Service finds for this name. Under `intercept: port` a gated one is the sidecar's.
    #[track_caller]
    pub fn port(&self, name: &str) -> u16 {
        let containers = ["initContainers", "containers"].into_iter().flat_map(|list| items(&self["spec"][list]));
        let port = containers.flat_map(|container| items(&container["ports"])).find(|port| port["name"] == name);
        port.and_then(|port| port["containerPort"].as_u64()?.try_into().ok()).expect("the pod has a port of that name")
    }

    /// Calls a port through the API server's proxy. The pod sees a remote caller without a token.
    pub fn http(&self, method: &str, port: u16, path: &str, body: &str) -> Response {
        let path = self.api.path("Pod", &format!("{}:{port}/proxy{path}", self.name()));
        Api::request(method, &path, &[("content-type", "application/json")], body)
    }

    /// Calls the sidecar's `/prepare-downscale` as a person does, through `kubectl port-forward`.
    #[track_caller]
    pub fn by_hand(&self, method: &str) -> Response {
        self.api.forward(&format!("pod/{}", self.name()), self.port("drainwell")).http(method, "/prepare-downscale")
    }

    /// The status of a write to the port named `http`: 200 when open, 503 when closed.
    /// Without a ledger to flush it to, an accepted write keeps `/drained` failing.
    pub fn push(&self) -> u16 {
        self.http("POST", self.port("http"), "/push", "probe").status
    }

    /// Sets the test ingester's switches: `ready`, `sinkDown`, `hideMetric`, `fill`, `exit`, and `faults` such as
    /// `{"POST /hooks/a": {"status": 500, "times": 1}, "DELETE /hooks/a": {"hang": true}}`, which replace earlier ones.
    #[track_caller]
    pub fn control(&self, switches: &Value) {
        self.http("POST", 8080, "/control", &switches.to_string()).ok();
    }

    /// The test ingester's `queued`, `accepted`, `lastWriteMs`, and hook `calls` as `METHOD /path`.
    #[track_caller]
    pub fn state(&self) -> Value {
        let read = || self.http("GET", 8080, "/state", "");
        // A pod that closes ends its idle connections, and the API server may be just about to use one.
        let first = read();
        if first.status == 503 { read().ok() } else { first.ok() }
    }

    /// Makes the test ingester pass or fail its probe, and waits until the pod shows it.
    #[track_caller]
    pub fn set_ready(&self, ready: bool) {
        self.control(&json!({"ready": ready}));
        wait("the pod's readiness to change", || self.reread().is_ready() == ready);
    }

    /// The name of the injected container.
    #[track_caller]
    pub fn sidecar(&self) -> &str {
        text(&self.sidecar_spec()["name"])
    }

    /// The injected container.
    #[track_caller]
    pub fn sidecar_spec(&self) -> &Value {
        let sidecar = items(&self["spec"]["initContainers"]).iter().find(|container| {
            container["restartPolicy"] == "Always" && text(&container["name"]).starts_with("drainwell")
        });
        sidecar.expect("the pod has a sidecar")
    }

    #[track_caller]
    pub fn container_status(&self, container: &str) -> &Value {
        let all = ["initContainerStatuses", "containerStatuses"].map(|list| items(&self["status"][list]));
        all.into_iter().flatten().find(|status| status["name"] == container).expect("the pod has that container")
    }

    /// Sends a container SIGKILL. Local cluster only.
    #[track_caller]
    pub fn kill(&self, container: &str) {
        cluster_dir();
        let pod = self.reread();
        let id = text(&pod.container_status(container)["containerID"]).trim_start_matches("containerd://");
        run("ctr", &["--namespace", "k8s.io", "tasks", "kill", "--signal", "SIGKILL", id]).ok();
    }

    /// Signals a container as it was when the pod was read, and says whether it still ran. Local cluster only.
    #[track_caller]
    pub fn signal(&self, container: &str, signal: &str) -> bool {
        cluster_dir();
        let all = ["initContainerStatuses", "containerStatuses"].map(|list| items(&self["status"][list]));
        all.into_iter().flatten().find(|status| status["name"] == container).is_some_and(|status| {
            let id = text(&status["containerID"]).trim_start_matches("containerd://");
            run("ctr", &["--namespace", "k8s.io", "tasks", "kill", "--signal", signal, id]).success
        })
    }

    /// Kills a container, and waits until it is back and ready. Local cluster only.
    #[track_caller]
    pub fn restart(&self, container: &str) {
        let restarts = |pod: &Pod| pod.container_status(container)["restartCount"].as_u64();
        let before = restarts(&self.reread());
        self.kill(container);
        wait("the container to restart", || {
            let pod = self.reread();
            restarts(&pod) > before && pod.container_status(container)["ready"] == true
        });
    }

    /// Drops the coordinator's calls to this pod's sidecar until the guard is dropped. Local cluster only.
    #[track_caller]
    pub fn cut_off(&self) -> impl Drop + use<> {
        struct Cut(String);
        impl Drop for Cut {
            fn drop(&mut self) {
                let _ = std::panic::catch_unwind(|| cluster(&["mend", &self.0]));
            }
        }
        assert!(!self.ip().is_empty(), "{} has no address yet", self.name());
        cluster(&["cut", self.ip()]);
        Cut(self.ip().to_owned())
    }
}

impl Deref for Pod {
    type Target = Value;
    fn deref(&self) -> &Value {
        &self.object
    }
}

/// Two readings of one pod are equal.
impl PartialEq for Pod {
    fn eq(&self, other: &Self) -> bool {
        self.uid() == other.uid()
    }
}

impl fmt::Debug for Pod {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({:.8}, {}", self.name(), self.uid(), text(&self["status"]["phase"]))?;
        for (shown, word) in
            [(!self.is_ready(), "not ready"), (self.is_closed(), "closed"), (self.is_terminating(), "terminating")]
        {
            if shown {
                write!(out, ", {word}")?;
            }
        }
        write!(out, ")")
    }
}
