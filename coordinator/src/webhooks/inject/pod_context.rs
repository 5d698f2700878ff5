//! Looks up what injection needs to know besides the pod: its workload's policy, its namespace, and the LimitRanges
//! there.
//!
//! None of them keeps a pod from being created. Without them, it gets what its own annotations and the chart say.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use drainwell_core::config::Claims;
use drainwell_core::keys::Meta;
use drainwell_core::{Time, WorkloadConfig};
use drainwell_protocol::settings::Intercept;
use k8s_openapi::api::core::v1::LimitRange;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::resources::QosClass;
use crate::cache::WorkloadKey;
use crate::cache::read::manifest::describe_template;
use crate::cache::read::{self, Object, items};
use crate::k8s::{PAGE, in_time};
use crate::webhooks::owner::{Found, live_owner};
use crate::webhooks::{Context, is_name, namespace_meta, until};

/// Well inside the webhook's timeout of 10 s.
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// So that a wave of new pods lists LimitRanges once.
const REMEMBERED: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct PodContext {
    pub default_intercept: Intercept,
    pub namespace: Meta,
    /// For [`Settings::admin_port`](drainwell_protocol::settings::Settings::admin_port).
    pub port_seed: u16,
    /// Its workload's, or else what its own annotations say.
    pub workload: Arc<WorkloadConfig>,
    /// The `spec.limits` of every LimitRange.
    pub limit_ranges: Vec<Value>,
    /// For a pod with no workload, on which they would have been said.
    pub cautions: Vec<String>,
}

type Remembered = HashMap<String, (Time, Vec<Value>)>;

pub struct Lookup {
    context: Context,
    /// By namespace.
    limit_ranges: Mutex<Remembered>,
}

impl Lookup {
    pub fn new(context: Context) -> Self {
        Self { context, limit_ranges: Mutex::default() }
    }

    pub async fn pod_context(&self, namespace: &str, pod: &Value, request: &str) -> PodContext {
        let default_intercept = self.context.cache.lock().options.intercept;
        if namespace.is_empty() || !is_name(namespace) {
            return PodContext { default_intercept, ..PodContext::default() };
        }
        let deadline = Instant::now() + TIME_LIMIT;
        let (config, limit_ranges, meta) = futures::join!(
            self.workload_config(namespace, pod, deadline),
            self.limit_ranges(namespace, pod, deadline),
            self.namespace(namespace, deadline)
        );
        let (config, cautions) = match config {
            Some(config) => (config, Vec::new()),
            None => own_config(pod, default_intercept).unwrap_or_default(),
        };
        PodContext {
            default_intercept,
            namespace: meta,
            port_seed: port_seed(namespace, pod, request),
            workload: config,
            limit_ranges,
            cautions,
        }
    }

    async fn namespace(&self, namespace: &str, deadline: Instant) -> Meta {
        namespace_meta(&self.context, namespace, deadline).await.unwrap_or_else(|error| {
            tracing::warn!(namespace, %error, "cannot read a new pod's namespace; taking it to have no labels");
            Meta::default()
        })
    }

    async fn workload_config(&self, namespace: &str, pod: &Value, deadline: Instant) -> Option<Arc<WorkloadConfig>> {
        let pod = read::pod(&serde_json::from_value(json!({"metadata": pod["metadata"]})).ok()?);
        if let Some(config) = self.cached_config(namespace, &pod) {
            return Some(config);
        }
        // A workload's first pods are created before a watch has brought it.
        match until(deadline, live_owner(&self.context, namespace, &pod)).await {
            Ok(Found::Workload(_, workload)) => Some(workload.config).filter(|config| config.managed),
            Ok(Found::Other | Found::Orphaned | Found::Unsupported | Found::Absent) => None,
            Err(error) => {
                tracing::warn!(namespace, %error, "cannot read a new pod's workload; using the pod's own annotations");
                None
            }
        }
    }

    fn cached_config(&self, namespace: &str, pod: &Object) -> Option<Arc<WorkloadConfig>> {
        let store = self.context.cache.lock();
        let objects = store.namespace(namespace);
        let owner = objects.owner_of(pod)?;
        objects
            .config(&WorkloadKey::new(namespace, owner.workload()?.description.kind, &owner.object_version.name))
            .cloned()
    }

    async fn limit_ranges(&self, namespace: &str, pod: &Value, deadline: Instant) -> Vec<Value> {
        if !QosClass::of(&pod["spec"]).takes_resources() {
            return Vec::new();
        }
        if let Some((_, limits)) = self.remembered().get(namespace) {
            return limits.clone();
        }
        let api = Api::<LimitRange>::namespaced(self.context.api.0.clone(), namespace);
        match until(deadline, in_time(api.list(&ListParams::default().limit(PAGE)))).await {
            Ok(listed) => {
                let limits = listed.items.into_iter().filter_map(|range| range.spec).flat_map(|spec| spec.limits);
                let limits: Vec<_> = limits.map(|limit| json!(limit)).collect();
                self.remembered().insert(namespace.to_owned(), (self.context.clock.now(), limits.clone()));
                limits
            }
            Err(error) => {
                tracing::warn!(namespace, %error, "cannot list LimitRanges; sizing a sidecar without them");
                Vec::new()
            }
        }
    }

    fn remembered(&self) -> MutexGuard<'_, Remembered> {
        let mut remembered = self.limit_ranges.lock().expect("a panic ends the process");
        let now = self.context.clock.now();
        remembered.retain(|_, (at, _)| now < *at + REMEMBERED);
        remembered
    }
}

/// The configuration and the cautions of a workload that has this pod as its template, and no keys of its own.
fn own_config(pod: &Value, default_intercept: Intercept) -> Option<(Arc<WorkloadConfig>, Vec<String>)> {
    let workload = serde_json::from_value(json!({"metadata": {}, "spec": {"selector": {}, "template": pod}})).ok()?;
    let mut description = describe_template(&workload, default_intercept).ok()?;
    let has_claims = items(&pod["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == "StatefulSet")
        && items(&pod["spec"]["volumes"]).any(|volume| volume["persistentVolumeClaim"].is_object());
    // Its StatefulSet could not be read, so nothing says that the claims are kept.
    description.claims = if has_claims { Claims::MayBeDeleted } else { Claims::None };
    let config = WorkloadConfig::read(&description, false);
    let cautions = config.cautions(&description);
    Some((Arc::new(config), cautions))
}

/// Replicas may share a node, so each gets its own. A DaemonSet's pods never do, and cannot move from a node where
/// their port is taken, so they all get the same.
#[expect(clippy::cast_possible_truncation, reason = "any part of a hash will do")]
fn port_seed(namespace: &str, pod: &Value, request: &str) -> u16 {
    let daemon_set = items(&pod["metadata"]["ownerReferences"]).find(|owner| owner["kind"] == "DaemonSet");
    let name = daemon_set.and_then(|owner| owner["name"].as_str()).unwrap_or(request);
    BuildHasherDefault::<DefaultHasher>::default().hash_one((namespace, name)) as u16
}
