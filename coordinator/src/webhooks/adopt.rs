//! Labels a workload's running pods `open` before the write that opts it in has landed.
//!
//! Its controller starts to delete them within milliseconds, and only the label puts them behind the pod gate. A Service
//! that comes to select on the label gets the same, or it would have no endpoint until the workload is applied.
//!
//! No DaemonSet is watched, so its pods also get the template's keys, and get them again whenever those change.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::Ingest;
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

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let is_service = request.resource.resource == "services";
    let adopt = async {
        let refusal = if is_service { None } else { super::review::review(context, request).await?.refusal };
        if refusal.is_none() && !request.dry_run {
            label_pods(context, request, is_service).await?;
        }
        Ok(Verdict { refusal, ..Verdict::default() })
    };
    until(Instant::now() + TIME_LIMIT, adopt).await.unwrap_or_else(|error| {
        let why = format!("Drainwell could not label the running pods of {}; apply it again: {error}", request.name);
        Verdict::refuse(StatusCode::SERVICE_UNAVAILABLE, why)
    })
}

async fn label_pods(context: &Context, request: &Request, is_service: bool) -> Result<(), Error> {
    let (Some(object), namespace) = (request.object.as_ref().map(slim), request.namespace.as_deref()) else {
        return Ok(());
    };
    let chosen: Selector = if is_service {
        let labels = read::related::service(&object).selector.into_iter().filter(|(key, _)| key != keys::INGEST);
        labels.map(|(key, value)| Expression::Equal(key, value)).collect()
    } else {
        selector::read(&object.spec["selector"])?.unwrap_or_default()
    };
    if chosen.selects_all() {
        return Ok(());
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
    let template = (request.resource.resource == "daemonsets")
        .then(|| strings(&object.spec["template"]["metadata"]["annotations"]));
    let labels = match template {
        Some(_) => chosen.to_string(),
        None => selector::and(&chosen, Expression::DoesNotExist(keys::INGEST.to_owned())),
    };
    let wanted = |pod: ApiObject| {
        let patch =
            adoption(&pod, template.as_ref()).filter(|_| read::controller(&pod.metadata).is_some_and(is_its_own));
        Some((pod.name_any(), patch?))
    };
    let pods = context.api.list(ObjectKind::Pod, namespace, &labels, wanted).await?;
    let labelling = futures::stream::iter(pods).map(Ok).try_for_each_concurrent(WRITERS, async |(name, patch)| {
        match context.api.patch(&ObjectKind::Pod.path(namespace.unwrap_or_default(), &name), patch).await {
            Err(error) if !error.is_stale() => Err(error),
            Ok(_) | Err(_) => Ok(()),
        }
    });
    labelling.await
}

/// The merge patch that adopts the pod, unless it has a sidecar. `template` are a DaemonSet's pod annotations.
fn adoption(pod: &ApiObject, template: Option<&BTreeMap<String, String>>) -> Option<Value> {
    if read::items(&pod.spec["initContainers"]).any(|container| container["name"] == CONTAINER) {
        return None;
    }
    let mut metadata = json!({"uid": pod.uid()});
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
    Some(json!({"metadata": metadata}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_sets_old_pod_takes_the_templates_keys_and_keeps_the_state_of_its_drain() {
        let annotations = json!({keys::EPOCH: "1", "drainwell.dev/dealy": "1s", "team": "a"});
        let mut pod = json!({"metadata": {"labels": {keys::INGEST: "closed"}, "annotations": annotations}});
        let template = strings(&json!({keys::DELAY: "1s", "team": "b"}));
        let patch = |pod: &Value| adoption(&serde_json::from_value(pod.clone()).unwrap(), Some(&template));

        let adopted = patch(&pod).unwrap();
        json_patch::merge(&mut pod, &adopted);

        assert_eq!(pod["metadata"]["labels"], json!({keys::INGEST: "closed", keys::ENABLED: "true"}));
        assert_eq!(pod["metadata"]["annotations"], json!({keys::EPOCH: "1", keys::DELAY: "1s", "team": "a"}));
        assert_eq!(patch(&json!({"metadata": {}, "spec": {"initContainers": [{"name": CONTAINER}]}})), None);
    }
}
