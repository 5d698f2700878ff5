//! Warns, when a Service is applied, of what it will do to the writes of the workloads that it selects.

use drainwell_core::Kind;
use drainwell_core::config::services;

use super::Context;
use crate::cache::read::manifest::WorkloadFacts;
use crate::cache::{WorkloadKey, read};
use crate::k8s::{ApiObject, ObjectKind};

pub(super) fn warnings(context: &Context, namespace: &str, object: &ApiObject) -> Vec<String> {
    let (applied, store) = (read::related::service(object), context.cache.lock());
    let objects = store.namespace(namespace);
    let mut warnings = Vec::new();
    for kind in Kind::ALL {
        for workload in objects.all(ObjectKind::Workload(kind)) {
            let key = WorkloadKey::new(namespace, kind, &workload.object_version.name);
            let selected = |facts: &&WorkloadFacts| {
                applied.selects(&objects.template_of(facts).unwrap_or(facts).description.template.labels)
            };
            let Some(facts) = workload.workload().filter(selected) else { continue };
            let description = objects.describe(&key.name, facts);
            let settings = objects.config(&key).and_then(|config| config.settings.as_ref());
            let others = objects.services_for(&description.template.labels).filter(|it| it.name != applied.name);
            let found = services::unmatched(&applied, &description)
                .map(|problem| problem.to_string())
                .or_else(|| services::warnings_about(&applied, &description, settings?, others));
            warnings.extend(found.into_iter().map(|warning| format!("{} {}: {warning}", kind.as_str(), key.name)));
        }
    }
    warnings
}
