//! Where the API server keeps each kind of object.

const NAMESPACED: &[(&str, &[&str])] = &[
    ("v1", &["ConfigMap", "Event", "PersistentVolumeClaim", "Pod", "Secret", "Service", "ServiceAccount"]),
    ("v1", &["ResourceQuota"]),
    ("apps/v1", &["ControllerRevision", "Deployment", "ReplicaSet", "StatefulSet"]),
    ("argoproj.io/v1alpha1", &["AnalysisRun", "Rollout"]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"]),
    ("batch/v1", &["Job"]),
    ("coordination.k8s.io/v1", &["Lease"]),
    ("discovery.k8s.io/v1", &["EndpointSlice"]),
    ("drainwell.dev/v1alpha1", &["Drain"]),
    ("networking.k8s.io/v1", &["NetworkPolicy"]),
    ("policy/v1", &["PodDisruptionBudget"]),
    ("rbac.authorization.k8s.io/v1", &["Role", "RoleBinding"]),
];

const CLUSTER_WIDE: &[(&str, &[&str])] = &[
    ("v1", &["Namespace", "Node", "PersistentVolume"]),
    ("admissionregistration.k8s.io/v1", &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]),
    ("admissionregistration.k8s.io/v1", &["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"]),
    ("apiextensions.k8s.io/v1", &["CustomResourceDefinition"]),
    ("rbac.authorization.k8s.io/v1", &["ClusterRole", "ClusterRoleBinding"]),
];

fn find(table: &[(&'static str, &[&str])], kind: &str) -> Option<&'static str> {
    table.iter().find(|(_, kinds)| kinds.contains(&kind)).map(|(version, _)| *version)
}

/// Splits `Pod` or `example.com/v1/Widget` into its API version and bare kind.
pub fn split(kind: &str) -> (&str, &str) {
    kind.rsplit_once('/').unwrap_or_else(|| {
        let version = find(NAMESPACED, kind).or(find(CLUSTER_WIDE, kind));
        (version.unwrap_or_else(|| panic!("write the kind {kind} as GROUP/VERSION/{kind}")), kind)
    })
}

pub fn collection(kind: &str, namespace: &str) -> String {
    let (version, kind) = split(kind);
    let root = if version == "v1" { "api" } else { "apis" };
    let name = kind.to_lowercase();
    let plural = match name.strip_suffix("cy") {
        Some(stem) => format!("{stem}cies"),
        None if name.ends_with('s') => format!("{name}es"),
        None => format!("{name}s"),
    };
    if namespace.is_empty() || find(CLUSTER_WIDE, kind).is_some() {
        format!("/{root}/{version}/{plural}")
    } else {
        format!("/{root}/{version}/namespaces/{namespace}/{plural}")
    }
}
