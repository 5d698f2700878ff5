//! Warns, when a Service is applied, of what it will do to the writes of the managed workloads that it selects.

use drainwell_core::Kind;
use drainwell_core::config::services;

use super::Context;
use crate::cache::{WorkloadKey, read};
use crate::k8s::{ApiObject, ObjectKind};

pub(super) fn warnings(context: &Context, namespace: &str, object: &ApiObject) -> Vec<String> {
    let (applied, store) = (read::related::service(object), context.cache.lock());
    let objects = store.namespace(namespace);
    let mut warnings = Vec::new();
    for kind in Kind::ALL {
        for workload in objects.all(ObjectKind::Workload(kind)) {
            let key = WorkloadKey::new(namespace, kind, &workload.object_version.name);
            let settings = objects.config(&key).and_then(|config| config.settings.as_ref());
            let Some((settings, facts)) = settings.zip(workload.workload()) else { continue };
            let description = objects.describe(&key.name, facts);
            let others = objects.services_for(&description.template.labels).filter(|it| it.name != applied.name);
            let found = services::warnings_about(&applied, &description, settings, others);
            warnings.extend(found.into_iter().map(|warning| format!("{} {}: {warning}", kind.as_str(), key.name)));
        }
    }
    warnings
}
