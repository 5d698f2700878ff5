//! A standby's webhooks, against an API server in memory that lists and watches, and fails to read single objects.

use std::sync::Arc;
use std::time::Duration;

use axum::{Json, Router};
use bytes::Bytes;
use drainwell_core::Time;
use drainwell_protocol::token::Signer;
use futures::future::BoxFuture;
use http::{Request, Response, StatusCode, Uri, header};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::replica::{Clock, Environment, PodTransport, Replica, Settings};

struct NoPods;

impl PodTransport for NoPods {
    fn send(&self, _: Request<Bytes>) -> BoxFuture<'_, Result<Response<crate::pods::Body>, String>> {
        panic!("a standby calls no pod")
    }
}

/// Its pods have no sidecar, so only the leader watches them.
fn stateful_set_with_rollout_operators_keys() -> Value {
    let annotations = json!({
        "grafana.com/rollout-delayed-downscale": "1h",
        "grafana.com/rollout-prepare-delayed-downscale-url": "http://pod/prepare",
    });
    json!({
        "metadata": {"name": "ingester", "namespace": "n", "uid": "1", "resourceVersion": "1", "annotations": annotations},
        "spec": {"replicas": 2, "template": {}},
    })
}

fn daemon_sets_pod() -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "2", "controller": true});
    json!({"metadata": {
        "name": "agent-old", "namespace": "n", "uid": "3", "resourceVersion": "1",
        "labels": {"drainwell.dev/enabled": "true"}, "ownerReferences": [owner],
    }})
}

async fn api_server(uri: Uri) -> (StatusCode, Json<Value>) {
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        std::future::pending::<()>().await;
    }
    if uri.path().contains("/pods/") || uri.path().ends_with("/namespaces/unreadable") {
        let failure = json!({"status": "Failure", "code": 500, "message": "etcd is down"});
        return (StatusCode::INTERNAL_SERVER_ERROR, Json(failure));
    }
    let items = match uri.path().rsplit('/').next() {
        Some("statefulsets") => Some(stateful_set_with_rollout_operators_keys()),
        Some("pods") => Some(daemon_sets_pod()),
        _ => None,
    };
    (StatusCode::OK, Json(json!({"metadata": {"resourceVersion": "1"}, "items": items.as_slice()})))
}

/// The response to the pod's eviction.
async fn evict(replica: &Replica, pod: &str) -> Value {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review", "operation": "CREATE", "namespace": "n", "name": pod, "userInfo": {},
        "kind": {"group": "policy", "version": "v1", "kind": "Eviction"},
        "resource": {"group": "", "version": "v1", "resource": "pods"}, "subResource": "eviction",
    }});
    respond(replica, "/eviction", &review).await
}

async fn respond(replica: &Replica, path: &str, review: &Value) -> Value {
    let post = Request::post(path).header(header::CONTENT_TYPE, "application/json");
    let post = post.body(review.to_string().into_bytes()).unwrap();
    kube::Client::new(replica.webhooks(), "n").request::<Value>(post).await.unwrap()["response"].take()
}

async fn standby() -> (Replica, watch::Sender<bool>) {
    let (_signer, signer) = watch::channel(Arc::new(Signer::from_pkcs8(&Signer::generate().unwrap()).unwrap()));
    let environment = Environment {
        client: kube::Client::new(Router::new().fallback(api_server), "drainwell"),
        clock: Clock::starting_at(Time(0)),
        pods: Arc::new(NoPods),
        signer,
        registry: prometheus::Registry::new(),
    };
    let replica = Replica::new(
        Settings { options: crate::cache::ReadOptions { grafana: true, ..Default::default() }, ..Settings::default() },
        environment,
    )
    .unwrap();
    let ((leading, is_leading), running) = (watch::channel(false), replica.clone());
    tokio::spawn(async move { running.run(is_leading).await });
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(replica.waiting_for(), [""; 0]);
    (replica, leading)
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_neither_cached_nor_readable_is_kept_if_it_is_named_after_a_managed_workload() {
    let (replica, _leading) = standby().await;

    let ours = evict(&replica, "ingester-1").await;
    assert_eq!((&ours["allowed"], &ours["status"]["code"]), (&json!(false), &json!(429)), "{ours}");
    assert!(ours["status"]["message"].as_str().unwrap().contains("etcd is down"), "{ours}");
    assert_eq!(evict(&replica, "agent-new").await["allowed"], false);
    let unknown = evict(&replica, "database-1").await;
    assert_eq!((&unknown["allowed"], &unknown["patch"]), (&json!(true), &Value::Null), "the policy must decide");
}

/// A StatefulSet with a preset, and these fields in its pod's spec.
fn with_preset(preset: &str, pod: &Value) -> Value {
    let metadata =
        json!({"labels": {"drainwell.dev/enabled": "true"}, "annotations": {"drainwell.dev/preset": preset}});
    let spec = json!({"replicas": 3, "template": {"metadata": metadata, "spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "app", "namespace": "n"}, "spec": spec})
}

/// The refusal, which is empty if the write is allowed, and the warnings.
async fn apply(replica: &Replica, old: Option<&Value>, new: &Value) -> (String, String) {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review", "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "namespace": new["metadata"]["namespace"], "name": "app", "userInfo": {}, "object": new, "oldObject": old,
        "kind": {"group": "apps", "version": "v1", "kind": "StatefulSet"},
        "resource": {"group": "apps", "version": "v1", "resource": "statefulsets"},
    }});
    let response = respond(replica, "/workload", &review).await;
    let refusal = response["status"]["message"].as_str().unwrap_or_default();
    assert_eq!(response["allowed"], refusal.is_empty(), "{response}");
    (refusal.to_owned(), response["warnings"].to_string())
}

#[tokio::test(start_paused = true)]
async fn only_the_write_that_brings_an_unmet_need_is_refused() {
    let (replica, _leading) = standby().await;
    let on = |address: &str| {
        with_preset("vmagent", &json!({"containers": [{"name": "app", "args": ["-httpListenAddr", address]}]}))
    };
    let (good, bad, value) = (on(":8429"), on(":80"), "extraArgs.httpListenAddr");

    assert_eq!(apply(&replica, None, &good).await.0, "");
    assert!(apply(&replica, None, &bad).await.0.contains(value));
    assert!(apply(&replica, Some(&good), &bad).await.0.contains(value));
    let (refusal, warnings) = apply(&replica, Some(&bad), &on(":81")).await;
    assert!(refusal.is_empty() && warnings.contains(value), "{refusal} {warnings}");
}

#[tokio::test(start_paused = true)]
async fn a_need_that_lives_in_a_config_map_is_said_once_to_be_untested() {
    let (replica, _leading) = standby().await;
    let container =
        json!({"name": "app", "args": ["--config.file=/a/b"], "volumeMounts": [{"name": "a", "mountPath": "/a"}]});
    let pod = json!({"containers": [container], "volumes": [{"name": "a", "configMap": {"name": "a"}}]});
    let (workload, words) =
        (with_preset("prometheus", &pod), "the coordinator reads no ConfigMap; run kubectl drainwell check");

    let (refusal, warnings) = apply(&replica, None, &workload).await;
    assert!(refusal.is_empty() && warnings.contains(words), "{refusal} {warnings}");
    assert!(!apply(&replica, Some(&workload), &workload).await.1.contains(words));
}

#[tokio::test(start_paused = true)]
async fn a_workload_for_windows_is_refused() {
    let (replica, _leading) = standby().await;
    let workload = with_preset("sidekiq", &json!({"os": {"name": "windows"}, "containers": [{"name": "app"}]}));
    assert!(apply(&replica, None, &workload).await.0.contains("the sidecar runs only on Linux"));
}

#[tokio::test(start_paused = true)]
async fn the_neighbours_are_read_for_any_write_but_a_declared_scale_down() {
    let (replica, _leading) = standby().await;
    let workload = |declared: Option<&str>, replicas: u32, image: &str| {
        let mut workload = with_preset("vmagent", &json!({"containers": [{"name": "app", "image": image}]}));
        workload["metadata"]["namespace"] = json!("unreadable");
        workload["metadata"]["annotations"] = declared.into_iter().map(|it| ("drainwell.dev/replicas", it)).collect();
        workload["spec"]["replicas"] = json!(replicas);
        workload
    };
    let reads = async |old: Value, new: Value| apply(&replica, Some(&old), &new).await.1.contains("could not read");

    assert!(!reads(workload(Some("3"), 3, "v1"), workload(Some("2"), 3, "v1")).await);
    assert!(reads(workload(Some("3"), 3, "v1"), workload(Some("4"), 3, "v1")).await, "it needs a new pod");
    assert!(reads(workload(None, 3, "v1"), workload(None, 3, "v1")).await, "applying it again repeats its warnings");
    assert!(reads(workload(Some("3"), 3, "v1"), workload(Some("2"), 3, "v2")).await);
    assert!(reads(workload(None, 3, "v1"), workload(Some("2"), 3, "v1")).await, "it may now fight an autoscaler");
}
