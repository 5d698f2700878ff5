//! Labels a workload's running pods `open` before the write that opts it in has landed.
//!
//! Its controller starts to delete them within milliseconds, and only the label puts them behind the pod gate. A Service
//! that comes to select on the label gets the same, or it would have no endpoint until the workload is applied.
//!
//! No DaemonSet is watched, so its pods also get the template's keys, and get them again whenever those change.
//! If it opts out again, they lose them.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::Ingest;
use drainwell_core::config::opts_in;
use drainwell_core::keys::is_ours;
use drainwell_protocol::{CONTAINER, keys};
use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::core::{Expression, Selector};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::inject::strings;
use super::review::{Request, slim};
use super::{Context, Verdict, until};
use crate::cache::read::{self, Controller, selector};
use crate::k8s::{ApiObject, Error, ObjectKind};

/// The chart's timeout is 30 s.
const TIME_LIMIT: Duration = Duration::from_secs(25);
const WRITERS: usize = 16;
/// How often to look whether an opt-out has landed, and its closed pods have reopened.
const OPT_OUT_POLL: Duration = Duration::from_millis(500);

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let is_service = request.resource.resource == "services";
    let template = request.object.as_ref().map(|object| &object.data["spec"]["template"]["metadata"]);
    let is_daemon_set = request.resource.resource == "daemonsets";
    if is_daemon_set && !template.is_some_and(|template| opts_in(&strings(&template["labels"]))) {
        if !request.dry_run {
            tokio::spawn(let_go(context.clone(), request.clone()));
        }
        return Verdict::default();
    }
    let keys = template.filter(|_| is_daemon_set).map(|template| strings(&template["annotations"]));
    let adopt = async {
        let refusal = if is_service { None } else { super::review::review(context, request).await?.refusal };
        if refusal.is_none() && !request.dry_run {
            patch_pods(context, request, |pod| adoption(pod, keys.as_ref())).await?;
        }
        Ok(Verdict { refusal, ..Verdict::default() })
    };
    until(Instant::now() + TIME_LIMIT, adopt).await.unwrap_or_else(|error| {
        let why = format!("Drainwell could not label the running pods of {}; apply it again: {error}", request.name);
        Verdict::refuse(StatusCode::SERVICE_UNAVAILABLE, why)
    })
}

/// Takes a DaemonSet's keys off its old pods, once its controller has seen the opt-out. Until then it would delete them.
async fn let_go(context: Context, request: Request) {
    let namespace = request.namespace.as_deref().unwrap_or_default();
    let path = format!("/apis/apps/v1/namespaces/{namespace}/daemonsets/{}", request.name);
    let let_go = async {
        loop {
            tokio::time::sleep(OPT_OUT_POLL).await;
            let Some(live) = context.api.find(&path).await? else { return Ok(()) };
            let has_opted_out = !opts_in(&strings(&live.spec["template"]["metadata"]["labels"]))
                && live.status["observedGeneration"].as_i64() >= live.metadata.generation;
            if has_opted_out && patch_pods(&context, &request, abandonment).await? == 0 {
                return Ok(());
            }
        }
    };
    if let Err(error) = until(Instant::now() + TIME_LIMIT, let_go).await {
        tracing::warn!(namespace, name = request.name, %error, "the DaemonSet's old pods keep their keys, and will be drained");
    }
}

/// Patches the pods of the written object that have no sidecar, and says how many those were.
async fn patch_pods(
    context: &Context,
    request: &Request,
    patch_of: impl Fn(&ApiObject) -> Option<Value>,
) -> Result<usize, Error> {
    let is_service = request.resource.resource == "services";
    let (Some(object), namespace) = (request.object.as_ref().map(slim), request.namespace.as_deref()) else {
        return Ok(0);
    };
    let chosen: Selector = if is_service {
        let labels = read::related::service(&object).selector.into_iter().filter(|(key, _)| key != keys::INGEST);
        labels.map(|(key, value)| Expression::Equal(key, value)).collect()
    } else {
        selector::read(&object.spec["selector"])?.unwrap_or_default()
    };
    if chosen.selects_all() {
        return Ok(0);
    }
    // A Rollout that takes its template from this Deployment gives its own name to the ReplicaSets.
    let mut names = vec![request.name.clone()];
    if request.resource.resource == "deployments" {
        let store = context.cache.lock();
        let rollouts = store.namespace(namespace.unwrap_or_default()).rollouts_of(&request.name);
        names.extend(rollouts.map(|rollout| rollout.object_version.name.clone()));
    }
    // Whoever writes a workload need have no right over other pods. For a Service, the chart has asked for that right.
    let is_its_own = |owner: Controller| match owner.class {
        _ if is_service => true,
        Some(ObjectKind::ReplicaSet) => {
            owner.name.rsplit_once('-').is_some_and(|(name, _hash)| names.iter().any(|it| it == name))
        }
        _ => Some(owner.uid) == object.uid(),
    };
    let wanted = |pod: ApiObject| {
        let has_sidecar = read::items(&pod.spec["initContainers"]).any(|container| container["name"] == CONTAINER);
        let is_wanted = !has_sidecar && read::controller(&pod.metadata).is_some_and(is_its_own);
        let mut metadata = patch_of(&pod).filter(|_| is_wanted)?;
        metadata["uid"] = json!(pod.uid());
        Some((pod.name_any(), json!({"metadata": metadata})))
    };
    let pods = context.api.list(ObjectKind::Pod, namespace, &chosen.to_string(), wanted).await?;
    let count = pods.len();
    let patching = futures::stream::iter(pods).map(Ok).try_for_each_concurrent(WRITERS, async |(name, patch)| {
        match context.api.patch(&ObjectKind::Pod.path(namespace.unwrap_or_default(), &name), patch).await {
            Err(error) if !error.is_stale() => Err(error),
            Ok(_) | Err(_) => Ok(()),
        }
    });
    patching.await.map(|()| count)
}

/// The change to a pod's metadata that adopts it. `template` are a DaemonSet's pod annotations.
fn adoption(pod: &ApiObject, template: Option<&BTreeMap<String, String>>) -> Option<Value> {
    let mut metadata = Value::Null;
    if !pod.labels().contains_key(keys::INGEST) {
        metadata["labels"][keys::INGEST] = Ingest::Open.as_str().into();
    }
    if let Some(template) = template {
        metadata["labels"][keys::ENABLED] = "true".into();
        let is_a_key =
            |key: &&String| is_ours(key) && ![keys::WRITTEN, keys::REQUESTS].concat().contains(&key.as_str());
        for key in pod.annotations().keys().chain(template.keys()).filter(is_a_key) {
            metadata["annotations"][key] = json!(template.get(key));
        }
    }
    Some(metadata).filter(Value::is_object)
}

/// The next change that undoes [`adoption`]. A closed pod first loses its request, so that the leader reopens it.
/// The `ingest` label stays, since a Service may select on it.
fn abandonment(pod: &ApiObject) -> Option<Value> {
    if !opts_in(pod.labels()) || pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    if pod.labels().get(keys::INGEST).is_some_and(|ingest| ingest == Ingest::Closed.as_str()) {
        return Some(json!({"annotations": {keys::EVICTION_REQUESTED: null, keys::EVICTION_DETAILS: null}}));
    }
    let ours: Value = pod.annotations().keys().filter(|key| is_ours(key)).map(|key| (key, Value::Null)).collect();
    Some(json!({"resourceVersion": pod.resource_version(), "labels": {keys::ENABLED: null}, "annotations": ours}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(metadata: &mut Value, change: impl Fn(&ApiObject) -> Option<Value>) -> bool {
        let change = change(&serde_json::from_value(json!({"metadata": metadata})).unwrap());
        change.inspect(|change| json_patch::merge(metadata, change)).is_some()
    }

    #[test]
    fn a_daemon_sets_old_pod_takes_the_templates_keys_and_loses_them_only_once_it_has_reopened() {
        let annotations =
            json!({keys::EPOCH: "1", keys::EVICTION_DETAILS: "daemonset", "drainwell.dev/dealy": "1s", "team": "a"});
        let mut pod = json!({"labels": {keys::INGEST: "closed"}, "annotations": annotations});
        let template = strings(&json!({keys::DELAY: "1s", "team": "b"}));
        assert!(!changed(&mut pod, |pod| adoption(pod, None)), "another workload's pod needs only the label");

        changed(&mut pod, |pod| adoption(pod, Some(&template)));
        changed(&mut pod, abandonment);
        assert_eq!(pod["labels"], json!({keys::INGEST: "closed", keys::ENABLED: "true"}));
        assert_eq!(pod["annotations"], json!({keys::EPOCH: "1", keys::DELAY: "1s", "team": "a"}));

        pod["labels"][keys::INGEST] = json!("open");
        assert_eq!([(); 2].map(|()| changed(&mut pod, abandonment)), [true, false]);
        assert_eq!(pod, json!({"labels": {keys::INGEST: "open"}, "annotations": {"team": "a"}}));
    }
}
