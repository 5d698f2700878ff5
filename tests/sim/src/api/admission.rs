//! The writes that pass through Drainwell's webhooks, with the timeouts and failure policies of the chart.

use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Body;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drainwell_protocol::{CONTAINER, keys};
use serde_json::{Value, json};
use tower::ServiceExt;

use super::store::NAMESPACE;
use super::{Kind, Object, Writer, number};
use crate::world::Sim;
use crate::{Count, Violation, manifests};

/// The chart's webhooks, as it renders them.
static WEBHOOKS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../../deploy/manifests/drainwell.yaml"))
            .expect("the manifests are YAML");
    documents.iter().filter_map(|document| document["webhooks"].as_array()).flatten().cloned().collect()
});

enum Admission {
    Allowed(Value),
    /// No coordinator answered, and the webhook's failure policy is `Ignore`.
    Unreviewed,
    Denied,
}

/// The parts of an AdmissionRequest that vary.
struct Request<'a> {
    operation: &'static str,
    kind: Kind,
    name: &'a str,
    subresource: Option<&'static str>,
    object: Option<&'a Value>,
    old: Option<&'a str>,
}

impl Sim {
    /// A controller's POST. Says whether the pod was created.
    pub async fn create_pod(&self, mut pod: Value) -> bool {
        if pod["metadata"]["labels"][keys::ENABLED] == "true" {
            let name = pod["metadata"]["name"].as_str().unwrap_or_default();
            let request = Request {
                operation: "CREATE",
                kind: Kind::Pod,
                name,
                subresource: None,
                object: Some(&pod),
                old: None,
            };
            match self.admit("/inject", &request).await {
                Admission::Allowed(response) => apply_injection(&mut pod, &response),
                Admission::Unreviewed => {}
                Admission::Denied => return false,
            }
        }
        self.lock().add_pod(pod)
    }

    /// A controller's DELETE, which names no UID. Says whether it went through.
    pub async fn delete_pod(&self, name: &str) -> bool {
        loop {
            let Some(pod) = self.lock().get(Kind::Pod, name) else { return true };
            let asked_at = self.lock().now();
            let is_ours = pod.label(keys::ENABLED).is_some() || pod.label(keys::INGEST).is_some();
            if is_ours && pod.is_active() && pod.is_scheduled() {
                let old = Some(pod.text());
                let request =
                    Request { operation: "DELETE", kind: Kind::Pod, name, subresource: None, object: None, old };
                if let Admission::Denied = self.admit("/gate", &request).await {
                    return false;
                }
            }
            // Admission runs inside the storage's retry loop, so a pod that has changed is reviewed again.
            let mut world = self.lock();
            if world.get(Kind::Pod, name).is_some_and(|now| now.version == pod.version) {
                world.delete_pod(name, &Writer::Deletion { asked_at });
                return true;
            }
        }
    }

    /// One try to evict the pod. The budget comes after admission, and the deletion skips the pod gate.
    pub async fn evict(&self, pod: &Object) {
        let (name, asked_at) = (pod.name.as_str(), self.lock().now());
        let mut eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let (subresource, object) = (Some("eviction"), Some(&eviction));
        let request = Request { operation: "CREATE", kind: Kind::Pod, name, subresource, object, old: None };
        match self.admit("/eviction", &request).await {
            Admission::Allowed(response) => apply_patch(&mut eviction, &response),
            Admission::Unreviewed => {}
            Admission::Denied => return,
        }
        let is_reviewed = eviction["metadata"]["labels"]["drainwell.dev/reviewed"].is_string();
        let mut world = self.lock();
        if !is_reviewed && world.pod(pod.id).is_some_and(|pod| is_kept_by_policy(&pod)) {
            world.tally.add(Count::EvictionsRefusedByPolicy);
            trace!(world, "the admission policy refuses to evict {name}");
            return;
        }
        if world.pod(pod.id).is_some_and(|pod| world.spend_budget(&pod)) {
            world.delete_pod(name, &Writer::Eviction { asked_at, is_reviewed });
        }
    }

    /// A person's write to a workload.
    pub async fn update_workload(&self, zone: usize, change: impl Fn(&mut Value)) {
        let old = self.lock().workload(zone);
        let mut new = old.json.clone();
        change(&mut new);
        let (kind, name) = (old.kind, old.name.as_str());
        let (object, old) = (Some(&new), Some(old.text()));
        let request = Request { operation: "UPDATE", kind, name, subresource: None, object, old };
        if kind == Kind::DaemonSet || !matches!(self.admit("/workload", &request).await, Admission::Denied) {
            self.lock().edit(kind, name, &Writer::Person, change);
        }
    }

    /// Opts every workload in, as a GitOps tool would: it applies each until it is admitted.
    pub async fn opt_in(&self) {
        let scenario = self.lock().scenario;
        for zone in 0..scenario.zones {
            let old = self.lock().workload(zone);
            let (patch, mut new) = (manifests::opt_in(&scenario, zone, old.replicas()), old.json.clone());
            json_patch::merge(&mut new, &patch);
            let (kind, name) = (old.kind, old.name.as_str());
            let request = Request {
                operation: "UPDATE",
                kind,
                name,
                subresource: None,
                object: Some(&new),
                old: Some(old.text()),
            };
            while let Admission::Denied = self.admit("/adopt", &request).await {
                self.pause(500..1000).await;
            }
            self.lock().edit(kind, name, &Writer::Person, |json| json_patch::merge(json, &patch));
        }
    }

    /// `kubectl rollout undo`, which gives a Deployment the template and the annotations of an old ReplicaSet.
    pub async fn undo(&self, set: &Object) {
        let old = self.lock().workload(set.zone());
        let mut new = old.json.clone();
        new["spec"]["template"] = set.spec("template").clone();
        json_patch::merge(
            &mut new,
            &json!({"spec": {"template": {"metadata": {"labels": {"pod-template-hash": null}}}}}),
        );
        new["metadata"]["annotations"] = set.json["metadata"]["annotations"].clone();
        new["metadata"]["annotations"]
            .as_object_mut()
            .expect("it has a revision")
            .retain(|key, _| key.starts_with(keys::PREFIX));
        let (kind, name) = (old.kind, old.name.as_str());
        let request =
            Request { operation: "UPDATE", kind, name, subresource: None, object: Some(&new), old: Some(old.text()) };
        match self.admit("/undo", &request).await {
            Admission::Allowed(response) => apply_patch(&mut new, &response),
            Admission::Unreviewed => {}
            Admission::Denied => return,
        }
        let mut world = self.lock();
        if world.workload(set.zone()).version == old.version && !old.is_terminating() {
            world.check_undo(&old, &new);
            world.edit(kind, name, &Writer::Person, |json| *json = new);
        }
    }

    async fn admit(&self, path: &str, request: &Request<'_>) -> Admission {
        let is_it = |webhook: &&Value| webhook["clientConfig"]["service"]["path"] == path;
        let webhook = WEBHOOKS.iter().find(is_it).expect("the chart has this webhook");
        self.pause(1..8).await;
        let response = self.call_webhook(path, number(&webhook["timeoutSeconds"]) as u64, request).await;
        let (mut world, name) = (self.lock(), request.name);
        world.tally.add(Count::Admissions);
        match response {
            Some(response) if response["allowed"] == true => Admission::Allowed(response),
            Some(response) => {
                trace!(world, "{path} refuses {name}: {}", response["status"]["message"]);
                if matches!(path, "/gate" | "/eviction") {
                    world.check_refusal(name);
                }
                Admission::Denied
            }
            None => {
                trace!(world, "{path} is not answered for {name}");
                if webhook["failurePolicy"] == "Ignore" { Admission::Unreviewed } else { Admission::Denied }
            }
        }
    }

    /// `None` if no replica is ready, or the one that was called crashes or takes too long.
    async fn call_webhook(&self, path: &str, timeout_seconds: u64, request: &Request<'_>) -> Option<Value> {
        let (router, crashed) = self.lock().webhook_endpoint()?;
        let post = http::Request::post(format!("{path}?timeout={timeout_seconds}s"))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(Body::from(request.review()))
            .expect("the path is a URI");
        let response = tokio::select! {
            biased;
            () = crashed => return None,
            () = tokio::time::sleep(Duration::from_secs(timeout_seconds)) => {
                let detail = format!("{path} took more than {timeout_seconds} s over {}", request.name);
                self.lock().fail(Violation::WebhookTimedOut, detail);
                return None;
            }
            Ok(response) = router.oneshot(post) => response,
        };
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.expect("the body is in memory");
        let mut review: Value = serde_json::from_slice(&body)
            .unwrap_or_else(|_| panic!("{path} answered {}", String::from_utf8_lossy(&body)));
        Some(review["response"].take())
    }
}

impl Request<'_> {
    fn review(&self) -> String {
        let Self { operation, name, .. } = self;
        let [group, version, kind, plural] = self.kind.names();
        let (subresource, object, old) = (json!(self.subresource), self.object.unwrap_or(&Value::Null), self.old);
        format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{{"uid":"review",
            "kind":{{"group":"{group}","version":"{version}","kind":"{kind}"}},
            "resource":{{"group":"{group}","version":"{version}","resource":"{plural}"}},"subResource":{subresource},
            "operation":"{operation}","namespace":"{NAMESPACE}","name":"{name}","userInfo":{{}},
            "object":{object},"oldObject":{}}}}}"#,
            old.unwrap_or("null")
        )
    }
}

/// The chart's policy on evictions that no coordinator has passed.
fn is_kept_by_policy(pod: &Object) -> bool {
    let is_forced = pod.annotation(keys::FORCE_REMOVE).is_some();
    pod.label(keys::INGEST).is_some() && pod.is_active() && pod.is_scheduled() && !is_forced
}

fn apply_patch(object: &mut Value, response: &Value) {
    // Go reads bytes from either form.
    let patch: Vec<u8> = match &response["patch"] {
        Value::Null => return,
        Value::String(text) => BASE64_STANDARD.decode(text).expect("a patch is base64"),
        list => serde_json::from_value(list.clone()).expect("a patch is bytes"),
    };
    let patch: json_patch::Patch = serde_json::from_slice(&patch).expect("it is a JSON Patch");
    json_patch::patch(object, &patch).expect("the patch applies");
}

/// What only a container runtime reads of the sidecar is left out, since it would double every message about a pod.
fn apply_injection(pod: &mut Value, response: &Value) {
    apply_patch(pod, response);
    let mut containers = pod["spec"]["initContainers"].as_array_mut().into_iter().flatten();
    if let Some(Value::Object(sidecar)) = containers.find(|container| container["name"] == CONTAINER) {
        sidecar.retain(|field, _| ["name", "restartPolicy", "args"].contains(&field.as_str()));
    }
    if let Some(volumes) = pod["spec"]["volumes"].as_array_mut() {
        volumes.retain(|volume| volume["name"].as_str().is_some_and(|name| !name.starts_with(CONTAINER)));
    }
}
