//! Keeps the kubelet's probes and hooks out of the sidecar under `intercept: redirect`.
//!
//! They would be redirected like any client, and a sidecar that is overloaded, frozen or dead would then get the
//! application killed. So each is pointed at a further port, which the kernel sends straight to the application.

use std::collections::BTreeSet;

use drainwell_protocol::settings::{ContainerPort, FIRST_LISTENER, GRPC_PROBE, Gated, Settings};
use drainwell_protocol::spec::PortPair;
use serde_json::Value;

use super::ports::{HANDLERS, number_in, running};
use crate::cache::read::text;

const ACTIONS: [&str; 3] = ["httpGet", "tcpSocket", "grpc"];

/// Returns the bypasses that the pod needs. Those of an `earlier` injection stay even if nothing is seen to use them,
/// since Istio moves a probe into its agent, which goes on calling the port that it found.
pub fn bypass(
    spec: &mut Value,
    settings: &Settings,
    declared: &[ContainerPort],
    earlier: &[PortPair],
) -> Vec<PortPair> {
    let mut taken: BTreeSet<_> = declared.iter().map(|declared| declared.port).collect();
    taken.extend(settings.ports.iter().flat_map(|gated| [gated.listen, gated.target]));
    taken.extend(settings.hooks.ports().map(|(_, port)| port));
    repoint(spec, |call| {
        taken.insert(call.port);
        None
    });
    let free = (FIRST_LISTENER..=u16::MAX).filter(|port| !taken.contains(port));
    let mut pairs: Vec<_> =
        free.zip(&settings.ports).map(|(from, gated)| PortPair { from, to: gated.target }).collect();

    let mut used = earlier.to_vec();
    repoint(spec, |call| {
        let (gated, pair) = settings.ports.iter().zip(&pairs).find(|(gated, _)| gated.target == call.port)?;
        if call.stays_as_written(gated, settings) {
            return None;
        }
        used.push(*pair);
        Some(pair.from)
    });
    pairs.retain(|pair| used.contains(pair));
    pairs
}

/// Undoes [`bypass`]. A port that was given by its name comes back as its number.
pub fn restore(spec: &mut Value, pairs: &[PortPair]) {
    repoint(spec, |call| pairs.iter().find(|pair| pair.from == call.port).map(|pair| pair.to));
}

/// A probe or a lifecycle hook that connects to the pod's own address.
struct Call<'a> {
    handler: &'a str,
    action: &'a str,
    path: String,
    port: u16,
}

impl Call<'_> {
    /// Load balancers derive their health checks from a readiness probe, and its failure kills nothing. So it keeps
    /// its port if a closed gate lets it through.
    fn stays_as_written(&self, gated: &Gated, settings: &Settings) -> bool {
        let is_read = match self.action {
            "httpGet" => !settings.routes.is_write("GET", format!("/{}", self.path.trim_start_matches('/')).as_bytes()),
            "grpc" => !settings.routes.is_write("POST", GRPC_PROBE),
            _ => false,
        };
        self.handler == "/readinessProbe" && !gated.tcp && is_read
    }
}

/// Gives each call the port that `new_port` returns, if any.
fn repoint(spec: &mut Value, mut new_port: impl FnMut(&Call) -> Option<u16>) {
    for container in running(spec) {
        for (handler, action) in HANDLERS.into_iter().flat_map(|handler| ACTIONS.map(|action| (handler, action))) {
            let pointer = format!("{handler}/{action}");
            let Some(fields) = container.pointer(&pointer).filter(|it| text(&it["host"]).is_empty()) else { continue };
            let Some(port) = number_in(container, &fields["port"]) else { continue };
            let call = Call { handler, action, path: text(&fields["path"]), port };
            if let Some((port, fields)) = new_port(&call).zip(container.pointer_mut(&pointer)) {
                fields["port"] = port.into();
            }
        }
    }
}
