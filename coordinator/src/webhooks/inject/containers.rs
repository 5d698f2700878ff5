//! The containers and volumes that the injector adds.

use drainwell_protocol::settings::Settings;
use drainwell_protocol::spec::SidecarSpec;
use drainwell_protocol::{CONTAINER, keys};
use k8s_openapi::api::core::v1::ResourceRequirements;
use serde_json::{Value, json};

use super::resources::Sizing;
use crate::cache::read::items;
use crate::cache::read::related::ARGO_HASH;

pub const REDIRECT: &str = "drainwell-redirect";
pub const IDENTITY: &str = "drainwell-identity";
const IDENTITY_PATH: &str = "/etc/drainwell";
/// Holds the image that was asked for, since a later webhook may point `image` at a mirror.
const IMAGE_MARK: &str = "INJECTED_IMAGE";
const USER: u64 = 65532;
/// A pod's `/dev/shm` outlives its containers and is no volume, so nothing that drains a node objects to it. The name
/// has the UID because `hostIPC` shares it, and the dot keeps it out of an application's `rm /dev/shm/*`.
const STATE_DIR: &str = "/dev/shm/.drainwell-$(DRAINWELL_POD_UID)";

/// What is the same for every sidecar.
#[derive(Clone, Debug, Default)]
pub struct SidecarTemplate {
    pub image: String,
    pub resources: ResourceRequirements,
    pub pull_secrets: Vec<String>,
}

impl SidecarTemplate {
    /// The chart's requests and limits.
    pub const RESOURCES: &str = r#"{"requests":{"cpu":"10m","memory":"16Mi"},"limits":{"cpu":"1","memory":"128Mi"}}"#;
    pub const IMAGE: &str = concat!("drainwell-sidecar:", env!("CARGO_PKG_VERSION"));

    /// What an install with the default values injects.
    pub fn of_the_chart() -> Self {
        let resources = serde_json::from_str(Self::RESOURCES).expect("they are valid");
        Self { image: Self::IMAGE.to_owned(), resources, pull_secrets: Vec::new() }
    }
}

/// The containers come without `args`.
impl SidecarTemplate {
    pub(super) fn sidecar(&self, pod: &Value, settings: &Settings, admin_port: u16, sizing: &Sizing) -> Value {
        let mut ports = vec![json!({"name": CONTAINER, "containerPort": admin_port})];
        // Under `redirect` no client names a listener, and Prometheus would take a declared one for a further target.
        ports.extend(settings.ports.iter().filter(|_| !settings.redirects()).map(|port| match &port.name {
            Some(name) => json!({"name": name, "containerPort": port.listen}),
            None => json!({"containerPort": port.listen}),
        }));
        // Argo's steps wait for a held pod to turn not-Ready. Elsewhere a long period delays nothing: the kubelet also
        // probes a container that is not yet Ready whenever another in its pod starts.
        let (period, failures) = if pod["metadata"]["labels"][ARGO_HASH].is_string() { (1, 1) } else { (5, 3) };
        let mut security = json!({
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        });
        let user_of = |holder: &Value| holder["securityContext"]["runAsUser"].as_u64().filter(|&user| user != 0);
        if user_of(&pod["spec"]).is_none() {
            // OpenShift gives each container a user from the namespace's range, and admits no other.
            security["runAsUser"] = user_of(sizing.application).unwrap_or(USER).into();
        }
        let mut container = self.container(CONTAINER, &security);
        sizing.fit_own(&mut container, settings.resources);
        let env = [
            json!({"name": IMAGE_MARK, "value": self.image}),
            json!({"name": "DRAINWELL_POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}),
            pod_ips(),
            json!({"name": "DRAINWELL_STATE_DIR", "value": STATE_DIR}),
            // With no limit of its own, this is its pod's, or else the node's memory.
            json!({"name": "DRAINWELL_MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}),
        ];
        json_patch::merge(
            &mut container,
            &json!({
                "restartPolicy": "Always",
                "ports": ports,
                "env": env,
                "readinessProbe": {
                    "httpGet": {"path": "/ready", "port": admin_port},
                    "periodSeconds": period, "failureThreshold": failures, "timeoutSeconds": 5,
                },
                "livenessProbe": {
                    "httpGet": {"path": "/healthz", "port": admin_port},
                    "periodSeconds": 30, "failureThreshold": 4, "timeoutSeconds": 10,
                },
                "volumeMounts": [
                    {"name": IDENTITY, "mountPath": IDENTITY_PATH, "readOnly": true},
                    // Kubernetes mounts the pod's API token in every container that leaves this path free.
                    {"name": IDENTITY, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
                ],
            }),
        );
        container
    }

    pub(super) fn redirect(&self, settings: &Settings, sizing: &Sizing) -> Value {
        // Kubernetes gives added capabilities only to root.
        let security = json!({
            "runAsUser": 0,
            "runAsNonRoot": false,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]},
        });
        let mut container = self.container(REDIRECT, &security);
        container["env"] = json!([pod_ips()]);
        sizing.fit_own(&mut container, settings.resources);
        container
    }

    fn container(&self, name: &str, security: &Value) -> Value {
        json!({
            "name": name,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "resources": self.resources,
            "securityContext": security,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }
}

fn pod_ips() -> Value {
    json!({"name": "DRAINWELL_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIPs"}}})
}

pub(super) fn image_asked_for(sidecar: &Value) -> Option<&Value> {
    items(&sidecar["env"]).find(|entry| entry["name"] == IMAGE_MARK).map(|entry| &entry["value"])
}

/// Tells the sidecar where the files of [`volumes`] are.
pub(super) fn add_identity(spec: &mut SidecarSpec) {
    spec.epoch_file = Some(format!("{IDENTITY_PATH}/epoch").into());
    spec.public_key_file = Some(format!("{IDENTITY_PATH}/public-key").into());
}

pub(super) fn volumes() -> [Value; 1] {
    let item = |path, key| json!({"path": path, "fieldRef": {"fieldPath": format!("metadata.annotations['{key}']")}});
    let items = [item("public-key", keys::PUBLIC_KEY), item("epoch", keys::EPOCH)];
    [json!({"name": IDENTITY, "downwardAPI": {"items": items}})]
}
