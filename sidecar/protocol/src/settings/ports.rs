//! `ingest-ports`: which of the application's ports are gated, and where the sidecar listens for each.

use std::collections::BTreeMap;

use super::{ContainerSpec, Intercept, Problem, host_ports, list};
use crate::{ADMIN_PORT, keys};

/// The first port that the sidecar picks for itself.
pub const FIRST_LISTENER: u16 = 9821;

/// One of the application's container ports, before injection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerPort {
    pub name: Option<String>,
    pub port: u16,
}

/// A port that the sidecar stands in front of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gated {
    /// The port name that moves from the application to the sidecar, under `intercept: port`.
    pub name: Option<String>,
    pub listen: u16,
    pub target: u16,
    /// The stream is not plain HTTP, so all of it counts as ingest.
    pub tcp: bool,
}

pub(super) fn parse(
    text: &str,
    declared: &[ContainerPort],
    intercept: Intercept,
    host_network: bool,
) -> Result<Vec<Gated>, String> {
    let mut gated = list::parse(text, |item| one(item, declared, intercept))?;
    let in_use =
        |port: u16, gated: &[Gated]| declared.iter().any(|d| d.port == port) || gated.iter().any(|g| g.target == port);
    for (i, port) in gated.iter().enumerate() {
        let Gated { listen, target, .. } = *port;
        if listen == ADMIN_PORT || target == ADMIN_PORT {
            return Err(format!("{ADMIN_PORT} is the sidecar's own API port; use another"));
        }
        if in_use(listen, &gated) {
            return Err(format!(
                "the sidecar cannot listen on {listen}, which the application uses; write LISTEN=TARGET with a free port first"
            ));
        }
        for earlier in &gated[..i] {
            if listen != 0 && earlier.listen == listen {
                return Err(format!("two entries listen on {listen}; give each its own port"));
            }
            if earlier.target == target && ((listen == 0 && earlier == port) || earlier.tcp != port.tcp) {
                return Err(format!("port {target} is listed twice; keep one entry"));
            }
        }
    }
    for i in 0..gated.len() {
        if gated[i].listen == 0 {
            let first = if host_network { host_ports::first_listener(gated[i].target) } else { FIRST_LISTENER };
            gated[i].listen = (first..=u16::MAX)
                .find(|&port| !in_use(port, &gated) && gated.iter().all(|g| g.listen != port))
                .ok_or("no port is free for the sidecar to listen on")?;
        }
    }
    Ok(gated)
}

/// Reads one entry, leaving `listen` at 0 where the sidecar is to pick it.
fn one(item: &str, declared: &[ContainerPort], intercept: Intercept) -> Result<Gated, String> {
    let (ports, tcp) = split_protocol(item)?;
    if let Some((listen, target)) = ports.split_once('=') {
        return Ok(Gated {
            name: None,
            listen: number(listen.trim())?,
            target: resolve(target.trim(), declared)?,
            tcp,
        });
    }
    if let Some((listen, target)) = ports.split_once(':') {
        return Err(format!(
            "{item:?} has a colon; write {listen}={target} to listen on one port and forward to another"
        ));
    }
    let target = resolve(ports, declared)?;
    if intercept == Intercept::Redirect {
        return Ok(Gated { name: None, listen: 0, target, tcp });
    }
    let name = if is_number(ports) {
        declared.iter().filter(|d| d.port == target).find_map(|d| d.name.clone())
    } else {
        Some(ports.to_ascii_lowercase())
    };
    if name.is_none() {
        return Err(format!(
            "port {target} has no name that could move to the sidecar; name the container port, or write \
             {FIRST_LISTENER}={target} and point the Service at {FIRST_LISTENER}, or set drainwell.dev/intercept: redirect"
        ));
    }
    Ok(Gated { name, listen: 0, target, tcp })
}

/// An entry of `ingest-ports` that names a port which the containers have only for UDP.
pub fn gated_udp_port(
    annotations: &BTreeMap<String, String>,
    tcp: &[ContainerPort],
    containers: &[ContainerSpec],
) -> Option<Problem> {
    let items = list::parse(annotations.get(keys::INGEST_PORTS)?, |item| Ok(item.to_owned())).ok()?;
    let item = items.iter().find(|item| {
        let target = item.split('/').next().and_then(|ports| ports.rsplit('=').next()).unwrap_or_default().trim();
        let is_it = |port: &ContainerPort| {
            target.parse() == Ok(port.port) || port.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(target))
        };
        containers.iter().flat_map(|container| &container.udp_ports).any(is_it) && !tcp.iter().any(is_it)
    })?;
    Some(Problem { key: keys::INGEST_PORTS.to_owned(), message: udp(item) })
}

fn udp(item: &str) -> String {
    format!(
        "{item:?} is UDP, which cannot be gated, since its senders would never learn of a refusal; \
         leave it out, and stop that input with on-prepare"
    )
}

/// Takes the `/tcp` suffix off an entry, and says whether it had one.
pub(crate) fn split_protocol(item: &str) -> Result<(&str, bool), String> {
    let Some((ports, protocol)) = item.split_once('/') else { return Ok((item.trim(), false)) };
    match protocol.trim().to_ascii_lowercase().as_str() {
        "tcp" => Ok((ports.trim(), true)),
        "http" | "grpc" => Ok((ports.trim(), false)),
        "udp" => Err(udp(item)),
        _ => Err(format!("{item:?} has an unknown suffix; write /tcp for a raw stream, and nothing for HTTP or gRPC")),
    }
}

/// Finds a port given by number or by the name of a container port.
pub(super) fn resolve(port: &str, declared: &[ContainerPort]) -> Result<u16, String> {
    if is_number(port) {
        return number(port);
    }
    let named = || declared.iter().filter_map(|d| Some((d.name.as_deref()?, d.port)));
    let mut matches = named().filter(|(name, _)| name.eq_ignore_ascii_case(port)).map(|(_, number)| number);
    match matches.next() {
        Some(first) if matches.all(|other| other == first) => Ok(first),
        Some(_) => Err(format!("two containers have a port named {port:?}; rename one")),
        None => {
            let known: Vec<_> = named().map(|(name, _)| name).collect();
            let fix = if known.is_empty() {
                "use its number".to_owned()
            } else {
                format!("use one of: {}", known.join(", "))
            };
            Err(format!("no TCP container port is named {port:?}; {fix}"))
        }
    }
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|b| b.is_ascii_digit())
}

fn number(text: &str) -> Result<u16, String> {
    text.parse()
        .ok()
        .filter(|&port| port != 0)
        .ok_or_else(|| format!("{text:?} is not a port; use a number from 1 to 65535"))
}
