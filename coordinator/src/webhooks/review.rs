//! Reads a written workload's neighbours from the cluster, and turns its [`findings`] into warnings or a refusal.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::config::Description;
use drainwell_core::{Kind, OptIn, Size, WorkloadConfig};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::core::admission::AdmissionRequest;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::findings::needs::Outcome;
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

/// Only the write that brings an outage or an unmet need is refused.
/// Any later one is warned, since it may scale, delete or mend.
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
    if new.config.settings.is_some() && !old.as_ref().is_some_and(|old| new.is_declared_scale_down_of(old)) {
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
        config_maps: None,
    };
    let install = Install { namespace: context.api.0.default_namespace(), sidecar: &context.sidecar };
    let pods = match &old {
        None => Pods::None,
        Some(old) if old.description.is_enabled() => Pods::WithSidecar,
        Some(_) => Pods::WithoutSidecar,
    };
    let found = new.findings(pods, &neighbours, &install);
    let before = old.filter(|_| pods == Pods::WithSidecar).map(|old| old.findings(pods, &neighbours, &install));
    add_refusal(&mut verdict, &found, &before.unwrap_or_default());
    let keeps_pods = new.config.managed && new.config.opt_in != OptIn::KeysOnly && new.description.kind != Kind::Other;
    let consequence = if keeps_pods { " (Drainwell holds scale-downs and updates until this is fixed)" } else { "" };
    verdict.warnings.extend(found.errors.iter().map(|problem| format!("{problem}{consequence}")).chain(found.warnings));
    Ok(verdict)
}

/// Refuses what is new in `found`, and warns of what the workload had `before` as well.
fn add_refusal(verdict: &mut Verdict, found: &Findings, before: &Findings) {
    let mut reasons = Vec::new();
    for outage in &found.outages {
        if before.outages.iter().any(|known| known.key == outage.key) {
            verdict.warnings.push(format!("no new pod can be created: {outage}"));
        } else {
            reasons.push(outage.to_string());
        }
    }
    let known = before.unmet_needs();
    for need in found.unmet_needs() {
        if known.contains(&need) { &mut verdict.warnings } else { &mut reasons }.push(need.to_string());
    }
    verdict.refusal = (!reasons.is_empty()).then(|| (StatusCode::FORBIDDEN, reasons.join(" ")));

    // Said once, when the preset is chosen.
    let is_new = |preset| before.needs.iter().all(|known| known.preset != preset);
    verdict.warnings.extend(found.needs.iter().find_map(|need| match &need.outcome {
        Outcome::Untested(why) if is_new(need.preset) => Some(format!(
            "not every need of the preset {} was tested, since {why}; run kubectl drainwell check",
            need.preset
        )),
        _ => None,
    }));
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

    /// The neighbours bear on new pods and on where the size comes from, so a declared scale-down reads none.
    fn is_declared_scale_down_of(&self, old: &Self) -> bool {
        let sizes = (&old.config.policy.size, &self.config.policy.size);
        matches!(sizes, (Size::Fixed(before), Size::Fixed(after)) if after < before)
            && self.object["spec"]["template"] == old.object["spec"]["template"]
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
