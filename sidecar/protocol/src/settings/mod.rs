//! The sidecar's settings: read from a pod's annotations, and handed on as flags.

mod drained;
mod hooks;
mod in_flight;
mod list;
mod metric;
mod ports;
mod routes;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub use drained::DrainedWhen;
pub use hooks::{Endpoint, Hook, Hooks};
pub use in_flight::{Connections, InFlight, LateWrites, WriteGrace};
pub use metric::{Condition, Tally};
pub use ports::{ContainerPort, Gated, split_protocol};
pub use routes::Routes;

use crate::{ADMIN_PORT, duration, keys};

pub const DEFAULT_SHED_PERIOD: Duration = Duration::from_secs(2);

/// A key that cannot be used as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub key: String,
    /// What is wrong, and the likely fix.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.message)
    }
}

/// Everything that a pod's annotations say about its sidecar.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Empty for a pod that is drained by hooks alone.
    pub ports: Vec<Gated>,
    pub redirect: bool,
    pub routes: Routes,
    pub shed_period: Duration,
    pub in_flight: InFlight,
    pub drained_when: Option<DrainedWhen>,
    pub on_prepare: Hooks,
    pub on_cancel: Hooks,
    pub on_seal: Hooks,
}

impl Settings {
    /// Reads the keys in [`keys::SIDECAR`] and reports every bad one. A blank value counts as absent.
    pub fn from_annotations(
        annotations: &BTreeMap<String, String>,
        declared: &[ContainerPort],
    ) -> Result<Self, Vec<Problem>> {
        let mut reader = Reader { annotations, problems: Vec::new() };
        let redirect = reader.read(keys::INTERCEPT, intercept).unwrap_or_default();
        let mut hooks = |key| reader.read(key, |text| Hooks::parse(text, declared)).unwrap_or_default();
        let settings = Self {
            on_prepare: hooks(keys::ON_PREPARE),
            on_cancel: hooks(keys::ON_CANCEL),
            on_seal: hooks(keys::ON_SEAL),
            ports: reader.read(keys::INGEST_PORTS, |text| ports::parse(text, declared, redirect)).unwrap_or_default(),
            redirect,
            routes: reader.read(keys::INGEST_ROUTES, Routes::parse).unwrap_or_default(),
            shed_period: reader
                .read(keys::SHED_PERIOD, |text| duration::parse(text).map_err(|error| error.to_string()))
                .unwrap_or(DEFAULT_SHED_PERIOD),
            in_flight: InFlight {
                write_grace: reader.read(keys::WRITE_GRACE, str::parse),
                connections: reader.read(keys::CONNECTIONS, str::parse).unwrap_or_default(),
                late_writes: reader.read(keys::LATE_WRITES, str::parse).unwrap_or_default(),
            },
            drained_when: reader.read(keys::DRAINED_WHEN, |text| DrainedWhen::parse(text, declared)),
        };
        if reader.problems.is_empty() {
            settings.cross_check(declared, &mut reader);
        }
        if reader.problems.is_empty() { Ok(settings) } else { Err(reader.problems) }
    }

    /// The sidecar's flags for these settings, unescaped.
    pub fn args(&self) -> Vec<String> {
        let mut args = vec![format!("--admin=:{ADMIN_PORT}")];
        for Gated { listen, target, tcp, .. } in &self.ports {
            args.push(format!("--proxy=:{listen}=:{target}{}", if *tcp { "/tcp" } else { "" }));
        }
        if !self.routes.is_default() {
            args.push(format!("--ingest-routes={}", self.routes));
        }
        if self.shed_period != DEFAULT_SHED_PERIOD {
            args.push(format!("--shed-period={}", duration::format(self.shed_period)));
        }
        for (key, value) in self.in_flight.written() {
            args.push(format!("--{}={value}", &key[keys::PREFIX.len()..]));
        }
        args.extend(self.drained_when.iter().map(|check| format!("--drained-when={check}")));
        for (key, hooks) in self.hooks().into_iter().filter(|(_, hooks)| !hooks.is_empty()) {
            args.push(format!("--{}={hooks}", &key[keys::PREFIX.len()..]));
        }
        args
    }

    /// The arguments of the init container that installs `intercept: redirect`.
    pub fn redirect_args(&self) -> Vec<String> {
        let pairs = self.ports.iter().map(|port| format!("{}={}", port.listen, port.target));
        std::iter::once("redirect".to_owned()).chain(pairs).collect()
    }

    fn hooks(&self) -> [(&'static str, &Hooks); 3] {
        [(keys::ON_PREPARE, &self.on_prepare), (keys::ON_CANCEL, &self.on_cancel), (keys::ON_SEAL, &self.on_seal)]
    }

    fn cross_check(&self, declared: &[ContainerPort], reader: &mut Reader<'_>) {
        if self.ports.is_empty() && self.on_prepare.is_empty() {
            let fix = format!("set it to the port that takes writes, or set {}", keys::ON_PREPARE);
            reader
                .report(keys::INGEST_PORTS, format!("with neither ports nor on-prepare, nothing stops ingest; {fix}"));
        } else if self.ports.is_empty() {
            let in_flight = self.in_flight.written().into_iter().map(|(key, _)| (key, true));
            let others = [(keys::INTERCEPT, self.redirect), (keys::INGEST_ROUTES, !self.routes.is_default())];
            for (key, set) in others.into_iter().chain(in_flight) {
                if set {
                    reader.report(key, format!("no port is gated; set {} or remove this key", keys::INGEST_PORTS));
                }
            }
        }
        if declared.iter().any(|d| d.port == ADMIN_PORT) {
            let message = format!("the application uses port {ADMIN_PORT}, which the sidecar's API needs; move it");
            reader.report(keys::ENABLED, message);
        }
        let hooks = self.hooks().into_iter().flat_map(|(key, hooks)| hooks.iter().map(move |h| (key, &h.endpoint)));
        for (key, endpoint) in hooks.chain(self.drained_when.iter().map(|c| (keys::DRAINED_WHEN, c.endpoint()))) {
            if endpoint.port == ADMIN_PORT || self.ports.iter().any(|gated| gated.listen == endpoint.port) {
                reader.report(key, format!("port {} is the sidecar's own; use the application's port", endpoint.port));
            }
        }
    }
}

fn intercept(text: &str) -> Result<bool, String> {
    match list::bounded(text)?.to_ascii_lowercase().as_str() {
        "redirect" => Ok(true),
        "none" => Ok(false),
        other => Err(format!("{other:?} is not a way to intercept; write redirect, or remove the key")),
    }
}

struct Reader<'a> {
    annotations: &'a BTreeMap<String, String>,
    problems: Vec<Problem>,
}

impl Reader<'_> {
    fn read<T>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let text = self.annotations.get(key).filter(|text| !text.trim().is_empty())?;
        parse(text).map_err(|message| self.report(key, message)).ok()
    }

    fn report(&mut self, key: &str, message: String) {
        self.problems.push(Problem { key: key.to_owned(), message });
    }
}
