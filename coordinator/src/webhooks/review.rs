//! Reads a written workload's neighbours from the cluster, and turns its [`findings`] into warnings or a refusal.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::config::Description;
use drainwell_core::{Kind, OptIn, WorkloadConfig};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::core::admission::AdmissionRequest;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::findings::{Findings, Install, Neighbours, Pods, Subject, findings};
use super::{Context, Verdict, namespace_meta, until};
use crate::cache::WorkloadKey;
use crate::cache::read::manifest::describe_template;
use crate::cache::read::{self, number};
use crate::k8s::{ApiObject, Error, ObjectKind, in_time};

pub(super) type Request = AdmissionRequest<DynamicObject>;

const READ_LIMIT: Duration = Duration::from_secs(2);
/// Each as its group, version, kind and plural.
const NEIGHBOURS: [[&str; 4]; 4] = [
    ["autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"],
    ["", "v1", "ResourceQuota", "resourcequotas"],
    ["", "v1", "LimitRange", "limitranges"],
    ["networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies"],
];

pub(super) fn slim(object: &DynamicObject) -> ApiObject {
    ApiObject {
        metadata: object.metadata.clone(),
        spec: object.data["spec"].clone(),
        status: object.data["status"].clone(),
    }
}

/// Only the write that brings an outage is refused. Any later one is warned, since it may scale, delete or mend.
pub(super) async fn review(context: &Context, request: &Request) -> Result<Verdict, Error> {
    let Some(object) =
        request.object.as_ref().filter(|_| request.sub_resource.as_deref().unwrap_or_default().is_empty())
    else {
        return Ok(Verdict::default());
    };
    let Some(new) = Written::read(context, request, object)? else { return Ok(Verdict::default()) };
    let old = request.old_object.as_ref().map(|old| Written::read(context, request, old)).transpose()?.flatten();
    let (namespace, mut verdict) = (request.namespace.as_deref().unwrap_or_default(), Verdict::default());

    let (mut labels, mut lists) = Default::default();
    if new.config.settings.is_some() {
        let deadline = Instant::now() + READ_LIMIT;
        let listing = futures::future::try_join_all(NEIGHBOURS.map(|names| list(context, namespace, names)));
        let (meta, listed) = futures::join!(namespace_meta(context, namespace, deadline), until(deadline, listing));
        let mut note =
            |what: &str, error: Error| verdict.warnings.push(format!("Drainwell could not read {what}: {error}"));
        labels = meta
            .map(|meta| meta.labels)
            .map_err(|error| note("the namespace's Pod Security level", error))
            .unwrap_or_default();
        lists = listed.map_err(|error| note("the quotas, policies and autoscalers", error)).unwrap_or_default();
    }
    let services: Vec<_> =
        context.cache.lock().namespace(namespace).services_for(&new.description.template.labels).cloned().collect();
    let listed = |index: usize| Vec::<Vec<Value>>::as_slice(&lists).get(index).into_iter().flatten().collect();
    let neighbours = Neighbours {
        namespace_labels: labels,
        services: services.iter().collect(),
        autoscalers: listed(0),
        quotas: listed(1),
        limit_ranges: listed(2),
        network_policies: listed(3),
    };
    let install = Install { namespace: context.api.0.default_namespace(), sidecar: &context.sidecar };
    let pods = match &old {
        None => Pods::None,
        Some(old) if old.description.is_enabled() => Pods::WithSidecar,
        Some(_) => Pods::WithoutSidecar,
    };
    let found = new.findings(pods, &neighbours, &install);
    for outage in found.outages {
        let before =
            old.as_ref().filter(|_| pods == Pods::WithSidecar).map(|old| old.findings(pods, &neighbours, &install));
        if before.is_some_and(|before| before.outages.iter().any(|known| known.key == outage.key)) {
            verdict.warnings.push(format!("no new pod can be created: {outage}"));
        } else {
            verdict.refusal = Some((StatusCode::FORBIDDEN, outage.to_string()));
        }
    }
    let keeps_pods = new.config.managed && new.config.opt_in != OptIn::KeysOnly && new.description.kind != Kind::Other;
    let consequence = if keeps_pods { " (Drainwell holds scale-downs and updates until this is fixed)" } else { "" };
    verdict.warnings.extend(found.errors.iter().map(|problem| format!("{problem}{consequence}")).chain(found.warnings));
    Ok(verdict)
}

async fn list(
    context: &Context,
    namespace: &str,
    [group, version, kind, plural]: [&str; 4],
) -> Result<Vec<Value>, Error> {
    let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
    let listed =
        in_time(context.api.api::<DynamicObject>(&resource, Some(namespace)).list(&ListParams::default())).await?;
    Ok(listed.items.iter().map(|item| json!(item)).collect())
}

/// One version of the object, as the coordinator would read it.
struct Written {
    object: Value,
    description: Description,
    config: WorkloadConfig,
}

impl Written {
    /// `None` for what a controller made. That was reviewed when its owner was applied, and nobody would read a warning.
    fn read(context: &Context, request: &Request, object: &DynamicObject) -> Result<Option<Self>, Error> {
        let (store, slim) = (context.cache.lock(), slim(object));
        let kind = Kind::ALL
            .into_iter()
            .find(|kind| ObjectKind::Workload(*kind).resource().plural == request.resource.resource);
        let (mut description, config) = match kind {
            Some(kind) => {
                let key = WorkloadKey::new(request.namespace.as_deref().unwrap_or_default(), kind, &request.name);
                let Some(found) = store.config_of(&key, &read::object(ObjectKind::Workload(kind), &slim)?) else {
                    return Ok(None);
                };
                found
            }
            None if object.metadata.owner_references.is_some() => return Ok(None),
            None => {
                let description = describe_template(&slim, store.options.intercept)?;
                let config = WorkloadConfig::read(&description, false);
                (description, config)
            }
        };
        description.network.default_intercept = store.options.intercept;
        Ok(Some(Self { object: json!(object), description, config }))
    }

    fn findings(&self, pods: Pods, neighbours: &Neighbours, install: &Install) -> Findings {
        let spec = self.object.pointer("/spec/jobTemplate/spec").unwrap_or(&self.object["spec"]);
        let replicas = if spec["replicas"].is_null() { 1 } else { number(&spec["replicas"]) };
        let Self { object, description, config } = self;
        findings(
            &Subject { object, template: &spec["template"], replicas, description, config, pods },
            neighbours,
            install,
        )
    }
}
