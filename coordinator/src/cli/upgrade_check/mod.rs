//! `upgrade-check`: finds the workloads whose new pods this release would refuse, because `redirect` cannot work there.
//!
//! It runs before the release is applied, so it reads the cluster itself, and asks the injector about each template.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drainwell_core::Kind;
use drainwell_core::config::ENABLED;
use drainwell_protocol::keys;
use drainwell_protocol::settings::{Intercept, Problem};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::api::ApiResource;
use serde_json::{Value, json};

use crate::cache::reflector::{enabled, scopes};
use crate::k8s::{ApiObject, ApiServer, Error, ObjectKind};
use crate::webhooks::inject;

/// For each reason, the workloads that it applies to, each as `Kind namespace/name`.
pub(super) type Refusals = BTreeMap<String, BTreeSet<String>>;

/// `namespaces` is empty for all, and `intercept` is the new release's default.
pub(super) async fn refusals(api: &ApiServer, namespaces: &[String], intercept: Intercept) -> Result<Refusals, Error> {
    let mut survey = Survey { intercept, ..Survey::default() };
    // Each owner comes before what it owns.
    let workloads = Kind::ALL.into_iter().map(|kind| ObjectKind::Workload(kind).resource());
    let templates = workloads.chain([ApiResource::erase::<DaemonSet>(&()), ApiResource::erase::<CronJob>(&())]);
    let made = [ObjectKind::ReplicaSet, ObjectKind::Pod].map(|class| (class.resource(), enabled().to_string()));
    let lists: Vec<_> = templates.map(|resource| (resource, String::new())).chain(made).collect();

    for scope in scopes(namespaces) {
        if let Some(name) = &scope {
            survey.add_namespace(&api.get(&format!("/api/v1/namespaces/{name}")).await?);
        } else {
            api.for_each(&ApiResource::erase::<Namespace>(&()), None, "", |it| survey.add_namespace(&it)).await?;
        }
        for (resource, labels) in &lists {
            match api.for_each(resource, scope.as_deref(), labels, |it| survey.add(&resource.kind, &it)).await {
                // Argo Rollouts is not installed.
                Err(Error::Refused(status)) if status.is_not_found() => {}
                listed => listed?,
            }
        }
    }
    Ok(survey.refusals)
}

/// Names every workload, since each needs a decision. Helm prints a log as one quoted string, so this has few lines
/// and no quotes.
pub(super) fn explain(refusals: &Refusals) -> String {
    let mut lines =
        vec!["after this upgrade, these workloads could not create pods. Nothing has been changed.".to_owned()];
    for (reason, workloads) in refusals {
        let workloads: Vec<_> = workloads.iter().map(String::as_str).collect();
        lines.push(format!("  {}: {reason}.", workloads.join(", ")));
    }
    lines.push(
        "  While Drainwell 0.1.0 is installed, write the empty text in place of port: it means the same, and 0.1.0 \
         refuses the word. To choose port for every pod that does not say, upgrade with --set sidecar.intercept=port."
            .to_owned(),
    );
    lines.join(
        "
",
    )
}

#[derive(Default)]
struct Survey {
    intercept: Intercept,
    /// The labels of each namespace that is not being deleted.
    namespaces: HashMap<String, BTreeMap<String, String>>,
    /// By UID.
    owners: HashMap<String, Owner>,
    refusals: Refusals,
}

#[derive(Clone)]
struct Owner {
    /// The workload at the top, whose template a person would edit.
    name: String,
    /// All its future pods come from the template that was judged, so its present ones do not matter.
    has_one_template: bool,
}

impl Survey {
    fn add_namespace(&mut self, namespace: &ApiObject) {
        if namespace.metadata.deletion_timestamp.is_none() {
            self.namespaces.insert(namespace.name_any(), namespace.labels().clone());
        }
    }

    fn add(&mut self, kind: &str, object: &ApiObject) {
        let namespace = object.namespace().unwrap_or_default();
        let name = |kind: &str, name: &str| format!("{kind} {namespace}/{name}");
        let controller = object.owner_references().iter().find(|owner| owner.controller == Some(true));
        let above = controller.and_then(|controller| self.owners.get(&controller.uid)).cloned();

        let (workload, pod) = match (kind, above) {
            ("Pod", Some(owner)) if owner.has_one_template => return,
            ("Pod", _) if matches!(object.status["phase"].as_str(), Some("Succeeded" | "Failed")) => return,
            // Its owner may make it again as it is.
            ("Pod", owner) => {
                let other_owner = || controller.map(|controller| name(&controller.kind, &controller.name));
                let workload = owner.map(|owner| owner.name).or_else(other_owner);
                let pod = json!({"metadata": object.metadata, "spec": object.spec});
                (workload.unwrap_or_else(|| name(kind, &object.name_any())), pod)
            }
            ("ReplicaSet", Some(owner)) => {
                self.owners.insert(object.uid().unwrap_or_default(), owner);
                return;
            }
            // Some other controller keeps it as history.
            ("ReplicaSet", None) if controller.is_some() && object.spec["replicas"] == 0 => return,
            _ => {
                let owner =
                    Owner { name: name(kind, &object.name_any()), has_one_template: has_one_template(kind, object) };
                self.owners.insert(object.uid().unwrap_or_default(), owner.clone());
                let spec = object.spec.pointer("/jobTemplate/spec").unwrap_or(&object.spec);
                (owner.name, spec["template"].clone())
            }
        };
        let labels = self.namespaces.get(&namespace).filter(|_| object.metadata.deletion_timestamp.is_none());
        for problem in labels.map(|labels| new_problems(pod, self.intercept, labels)).unwrap_or_default() {
            self.refusals.entry(problem.to_string()).or_default().insert(workload.clone());
        }
    }
}

/// Otherwise an update may stand still for any length of time, and pods are then made from the earlier template.
fn has_one_template(kind: &str, workload: &ApiObject) -> bool {
    let partition = &workload.spec["updateStrategy"]["rollingUpdate"]["partition"];
    kind != "Rollout" && workload.spec["paused"] != true && partition.as_u64().unwrap_or(0) == 0
}

/// Empty for a pod that has some other mistake, which no upgrade would make worse.
fn new_problems(pod: Value, intercept: Intercept, namespace_labels: &BTreeMap<String, String>) -> Vec<Problem> {
    if !pod["metadata"]["labels"][keys::ENABLED].as_str().is_some_and(|value| ENABLED.contains(&value)) {
        return Vec::new();
    }
    match inject_in(pod.clone(), intercept, namespace_labels.clone()) {
        Err(problems) if inject_in(pod, Intercept::Port, BTreeMap::new()).is_ok() => problems,
        Err(_) | Ok(()) => Vec::new(),
    }
}

/// The reasons for a denial, if a pod made from this template would get one.
fn inject_in(
    template: Value,
    default_intercept: Intercept,
    labels: BTreeMap<String, String>,
) -> Result<(), Vec<Problem>> {
    let namespace = drainwell_core::keys::Meta { labels, annotations: BTreeMap::new() };
    let context = inject::PodContext { default_intercept, namespace, ..inject::PodContext::default() };
    inject::inject(template, &inject::SidecarTemplate::default(), "", &context).map(drop)
}

#[cfg(test)]
mod tests;
