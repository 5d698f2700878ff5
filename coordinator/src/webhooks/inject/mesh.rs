//! Keeps the sidecar's API out of Istio's and Linkerd's proxies, and finds the user of Linkerd's.
//!
//! A mesh's policy would refuse the coordinator and the kubelet's hook. Webhooks are called in the order of their
//! names, so a mesh's injector reads our annotations, and we are invoked again after it.

use drainwell_core::keys::Meta;
use serde_json::Value;

use super::pod::list;
use crate::cache::read::{items, text};

const ISTIO_EXCLUDED: &str = "traffic.sidecar.istio.io/excludeInboundPorts";
const LINKERD_SKIPPED: &str = "config.linkerd.io/skip-inbound-ports";
/// What Linkerd's chart skips where the annotation is absent.
const LINKERD_SKIPPED_BY_DEFAULT: &str = "4567,4568";
const LINKERD_INJECT: &str = "linkerd.io/inject";
const LINKERD_PROXY: &str = "linkerd-proxy";
const LINKERD_USER: u32 = 2102;
/// The init containers of a mesh that was injected before us, each with the flag that lists the ports which it leaves.
const RULE_WRITERS: [(&str, &str); 2] = [("istio-init", "-d"), ("linkerd-init", "--inbound-ports-to-ignore")];

pub fn exclude(pod: &mut Value, namespace: &Meta, port: u16) {
    let own_or_inherited =
        |key: &str| pod["metadata"]["annotations"][key].as_str().or(namespace.annotations.get(key).map(String::as_str));
    // An annotation replaces Linkerd's own list, so it is written only where Linkerd will read it.
    let has_linkerd =
        matches!(own_or_inherited(LINKERD_INJECT), Some("enabled" | "ingress")) || linkerd_proxy(pod).is_some();
    let skipped =
        has_linkerd.then(|| with_port(own_or_inherited(LINKERD_SKIPPED).unwrap_or(LINKERD_SKIPPED_BY_DEFAULT), port));
    let annotations = &mut pod["metadata"]["annotations"];
    if let Some(skipped) = skipped {
        annotations[LINKERD_SKIPPED] = skipped.into();
    }
    // Istio can be set to inject every pod, with no sign of it on the pod or its namespace.
    annotations[ISTIO_EXCLUDED] = with_port(&text(&annotations[ISTIO_EXCLUDED]), port).into();

    for container in list(&mut pod["spec"], "initContainers") {
        let Some((_, flag)) = RULE_WRITERS.iter().find(|(name, _)| container["name"] == *name) else { continue };
        let args = container.get_mut("args").and_then(Value::as_array_mut).into_iter().flatten();
        if let Some(ports) = args.skip_while(|arg| *arg != flag).nth(1) {
            *ports = with_port(&text(ports), port).into();
        }
    }
}

/// Linkerd's proxy delivers from the pod's own address, so only its user tells it from the application.
pub fn user(pod: &Value) -> Option<u32> {
    let written = linkerd_proxy(pod)?["securityContext"]["runAsUser"].as_u64();
    Some(written.and_then(|user| user.try_into().ok()).unwrap_or(LINKERD_USER))
}

fn linkerd_proxy(pod: &Value) -> Option<&Value> {
    let mut containers = items(&pod["spec"]["containers"]).chain(items(&pod["spec"]["initContainers"]));
    containers.find(|container| container["name"] == LINKERD_PROXY)
}

fn with_port(ports: &str, port: u16) -> String {
    if ports.trim().is_empty() {
        port.to_string()
    } else if ports.split(',').any(|listed| listed.trim().parse() == Ok(port)) {
        ports.to_owned()
    } else {
        format!("{ports},{port}")
    }
}
