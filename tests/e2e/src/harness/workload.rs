//! Builds manifests of the test ingester.

use serde_json::{Value, json};

use super::{Test, image, key, text};

/// A container that passes the `restricted` Pod Security level.
pub fn container(name: &str, image: &str, args: &[&str]) -> Value {
    json!({
        "name": name,
        "image": image,
        "args": args,
        "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

/// A pod spec with this one container, which passes the `restricted` Pod Security level.
pub fn pod_spec(container: &Value) -> Value {
    json!({
        "containers": [container],
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 5,
    })
}

/// A managed workload in hold mode: a delay of 3 s, `POST /push` gated on the port `http` (8080), a shed period of
/// 1 s, and `/drained` as its drained check. Its pods have the label `app=NAME`, and stop at once when they are
/// deleted: `.without("delete-grace")` gives them the drain on deletion.
#[derive(Clone, Debug)]
pub struct Workload {
    pub manifest: Value,
}

impl Workload {
    /// With the `Parallel` policy, which starts sooner.
    pub fn stateful_set(name: &str, replicas: u32) -> Self {
        Self::of_kind("apps/v1", "StatefulSet", name, replicas)
            .set("/spec/serviceName", json!(name))
            .set("/spec/podManagementPolicy", json!("Parallel"))
    }

    pub fn deployment(name: &str, replicas: u32) -> Self {
        Self::of_kind("apps/v1", "Deployment", name, replicas)
    }

    /// Its delay is on the pod template, where the pods of other owners have their policy.
    pub fn daemon_set(name: &str) -> Self {
        let workload = Self::of_kind("apps/v1", "DaemonSet", name, 0).set("/spec/replicas", Value::Null);
        workload.without("delay").template("delay", "3s")
    }

    pub fn of_kind(api_version: &str, kind: &str, name: &str, replicas: u32) -> Self {
        let mut ingester = container("ingester", &image("testbed"), &["ingester"]);
        ingester["ports"] = json!([{"name": "http", "containerPort": 8080}]);
        ingester["readinessProbe"] = json!({
            "httpGet": {"path": "/ready", "port": "http"}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 1,
        });
        let manifest = json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name, key("enabled"): "true"}}, "spec": pod_spec(&ingester)},
            },
        });
        Self { manifest }
            .policy("delay", "3s")
            .template("ingest-ports", "http")
            .template("ingest-routes", "POST /push")
            .template("shed-period", "1s")
            .template("drained-when", "GET :8080/drained")
            .template("delete-grace", "0s")
    }

    pub fn name(&self) -> &str {
        text(&self.manifest["metadata"]["name"])
    }

    /// Sets the field at a JSON pointer, making what is missing on the way. Null removes it.
    pub fn set(mut self, pointer: &str, value: Value) -> Self {
        let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
        let (parents, last) = pointer.rsplit_once('/').expect("a pointer starts with /");
        let parent = parents.split('/').skip(1).fold(&mut self.manifest, |parent, step| match step.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[unescape(step)],
        });
        if !value.is_null() {
            parent[unescape(last)] = value;
        } else if let Some(fields) = parent.as_object_mut() {
            fields.remove(&unescape(last));
        }
        self
    }

    /// Sets a Drainwell annotation of the workload, by its short name.
    pub fn policy(self, name: &str, value: &str) -> Self {
        self.set(&format!("/metadata/annotations/drainwell.dev~1{name}"), json!(value))
    }

    /// Sets a Drainwell annotation of the pod template, by its short name.
    pub fn template(self, name: &str, value: &str) -> Self {
        self.set(&format!("/spec/template/metadata/annotations/drainwell.dev~1{name}"), json!(value))
    }

    /// Removes a Drainwell annotation from both places.
    pub fn without(self, name: &str) -> Self {
        self.set(&format!("/metadata/annotations/drainwell.dev~1{name}"), Value::Null)
            .set(&format!("/spec/template/metadata/annotations/drainwell.dev~1{name}"), Value::Null)
    }

    /// Declares the present size.
    pub fn declared(self) -> Self {
        let replicas = self.manifest["spec"]["replicas"].to_string();
        self.policy("replicas", &replicas)
    }

    pub fn ordered(self) -> Self {
        self.set("/spec/podManagementPolicy", json!("OrderedReady"))
    }

    /// Gives each pod of a StatefulSet the claim `data`, and makes so many volumes for them.
    pub fn with_claims(self, t: &Test, count: usize) -> Self {
        let (size, modes) = (json!({"storage": "1Mi"}), json!(["ReadWriteOnce"]));
        for index in 0..count {
            let name = format!("{}-{index}", t.namespace);
            let folder = json!({"path": format!("/run/test-volumes/{name}"), "type": "DirectoryOrCreate"});
            let spec =
                json!({"storageClassName": t.namespace, "capacity": size, "accessModes": modes, "hostPath": folder});
            t.apply_owned(json!({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}));
        }
        let claim = json!({"storageClassName": t.namespace, "accessModes": modes, "resources": {"requests": size}});
        self.set("/spec/volumeClaimTemplates", json!([{"metadata": {"name": "data"}, "spec": claim}]))
            .set("/spec/template/spec/containers/0/volumeMounts", json!([{"name": "data", "mountPath": "/data"}]))
    }

    /// Removes all trace of Drainwell.
    pub fn unmanaged(self) -> Self {
        self.set("/metadata/annotations", Value::Null)
            .set("/spec/template/metadata/annotations", Value::Null)
            .set("/spec/template/metadata/labels/drainwell.dev~1enabled", Value::Null)
    }

    /// Adds a variable to the ingester: `FLUSH_AFTER_MS` (2000), `FLUSH_ON_TERM_MS`, `BIND_ADDRESS`, `PORT` or `SINK`.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        let variables = &mut self.manifest["spec"]["template"]["spec"]["containers"][0]["env"];
        *variables = json!([super::items(variables), &[json!({"name": name, "value": value})]].concat());
        self
    }

    pub fn is_managed(&self) -> bool {
        self.manifest["spec"]["template"]["metadata"]["labels"][key("enabled")] == "true"
    }

    /// The write Service, `NAME-write:8080`, which selects open pods.
    pub fn service(&self) -> Value {
        let mut selector = json!({"app": self.name()});
        if self.is_managed() {
            selector[key("ingest")] = json!("open");
        }
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": format!("{}-write", self.name())},
            "spec": {"selector": selector, "ports": [{"port": 8080, "targetPort": "http"}]},
        })
    }
}
