//! Runs one program without Drainwell, under its default keys, and in a closed pod that forwards.

use drainwell_tests::harness::*;

/// A container, and the ports of it that Drainwell is to gate.
pub struct Server {
    workload: Workload,
    ingest_ports: &'static str,
}

/// A closed pod, and the open one to which it hands late writes.
pub struct Forwarding {
    pub closed: Pod,
    pub peer: Pod,
}

impl Server {
    /// The files appear in `/config`. The pod is ready once its first port is.
    pub fn new(t: &Test, mut container: Value, ingest_ports: &'static str, files: &Value) -> Self {
        t.apply(&json!({"kind": "ConfigMap", "metadata": {"name": "config"}, "data": files}));
        container["volumeMounts"] = json!([{"name": "config", "mountPath": "/config"}]);
        let port = &container["ports"][0]["containerPort"];
        container["startupProbe"] = json!({"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 90});
        let workload = Workload::stateful_set("server", 1)
            .unmanaged()
            .set("/spec/template/spec/containers", json!([container]))
            .set("/spec/template/spec/securityContext/runAsNonRoot", Value::Null)
            .set("/spec/template/spec/volumes", json!([{"name": "config", "configMap": {"name": "config"}}]));
        Self { workload, ingest_ports }
    }

    /// A pod without Drainwell, and one that sets nothing but `ingest-ports`.
    pub fn plain_and_managed(&self, t: &Test) -> [Pod; 2] {
        plain_and_managed(t, &self.managed())
    }

    pub fn forwarding(&self, t: &Test) -> Forwarding {
        Forwarding::start(t, &self.managed())
    }

    pub fn managed(&self) -> Workload {
        let enabled = self.workload.clone().set("/spec/template/metadata/labels/drainwell.dev~1enabled", json!("true"));
        enabled.template("ingest-ports", self.ingest_ports)
    }
}

/// One pod of a StatefulSet without Drainwell, and one with it.
pub fn plain_and_managed(t: &Test, managed: &Workload) -> [Pod; 2] {
    let apps = [renamed(managed, "plain").unmanaged(), renamed(managed, "managed")].map(|workload| t.create(&workload));
    let [plain, managed] = apps.map(|app| app.wait_open(1).remove(0));
    assert_eq!(managed.sidecar(), "drainwell");
    [plain, managed]
}

impl Forwarding {
    pub fn start(t: &Test, managed: &Workload) -> Self {
        let workload = renamed(managed, "forwarding").set("/spec/replicas", json!(2)).declared().policy("delay", "1h");
        let keys = [("late-writes", "forward"), ("shed-period", "0s"), ("delete-grace", "0s")];
        let app = t.create(&keys.iter().fold(workload, |workload, (name, value)| workload.template(name, value)));
        let peer = app.wait_open(2).remove(0);
        app.declare(1);
        Self { closed: app.wait_draining(1).remove(0), peer }
    }
}

pub fn renamed(workload: &Workload, name: &str) -> Workload {
    let places = ["/metadata/name", "/spec/selector/matchLabels/app", "/spec/template/metadata/labels/app"];
    places.iter().fold(workload.clone(), |workload, place| workload.set(place, json!(name)))
}
