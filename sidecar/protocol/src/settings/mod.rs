//! The sidecar's settings: read from a pod's annotations, and handed on as a [`SidecarSpec`].

mod application;
mod drained;
mod hooks;
mod host_ports;
mod in_flight;
mod intercept;
pub(crate) mod list;
mod metric;
mod ports;
mod resources;
mod routes;
mod series;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub use application::{ContainerSpec, PreStopKind};
pub(crate) use drained::DrainedWhen;
pub(crate) use hooks::{Endpoint, Hook, Hooks};
pub use in_flight::{Connections, InFlight, LateWrites, WriteGrace};
pub use intercept::{Intercept, PodNetwork};
pub use metric::Condition;
pub(crate) use ports::split_protocol;
pub use ports::{ContainerPort, FIRST_LISTENER, Gated, gated_udp_port};
pub use resources::{Amounts, Resource, Resources, quantity};
pub use routes::{GRPC_PROBE, Routes};
pub(crate) use series::{Selector, Sum, is_sample};

use crate::hooks::HookSettings;
use crate::presets::{self, Preset};
use crate::spec::{Address, PortPair, Proxied, RedirectSpec, SidecarSpec};
use crate::{ADMIN_PORT, duration, keys};

pub(crate) const DEFAULT_SHED_PERIOD: Duration = Duration::from_secs(2);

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
    pub intercept: Intercept,
    pub host_network: bool,
    pub routes: Routes,
    pub shed_period: Duration,
    pub in_flight: InFlight,
    /// `ingest-ports: none`: it is meant that nothing stops the intake.
    pub ungated: bool,
    /// The application's container, if it is named.
    pub container: Option<String>,
    pub hooks: HookSettings,
    /// As written. What it means for a pod depends on the workload's policy, so the injector adds the flags.
    pub delete_grace: Option<Duration>,
    pub resources: Resources,
}

impl Settings {
    /// Reads the keys in [`keys::SIDECAR`] and reports every bad one. The preset supplies those that are not written,
    /// and a blank value counts as absent, except that a blank `intercept` is `port`.
    pub fn from_annotations(
        annotations: &BTreeMap<String, String>,
        declared: &[ContainerPort],
        network: PodNetwork,
    ) -> Result<Self, Vec<Problem>> {
        // Whatever else seems to be wrong would follow from this.
        Preset::of(annotations).map_err(|problem| vec![problem])?;
        let expanded = presets::expand(annotations);
        Self::from_keys(&expanded, declared, network)
            .map_err(|problems| problems.into_iter().map(|problem| presets::attribute(problem, &expanded)).collect())
    }

    fn from_keys(
        annotations: &BTreeMap<String, String>,
        declared: &[ContainerPort],
        network: PodNetwork,
    ) -> Result<Self, Vec<Problem>> {
        let mut reader = Reader { annotations, problems: Vec::new() };
        let when_blank =
            if annotations.contains_key(keys::INTERCEPT) { Intercept::Port } else { network.default_intercept };
        let intercept = reader.read(keys::INTERCEPT, str::parse).unwrap_or(when_blank);
        let mut hooks = HookSettings::default();
        for key in HookSettings::KEYS {
            reader.read(key, |text| hooks.set(key, text, declared));
        }
        let written = |key| annotations.get(key).map_or("", |text| text.trim());
        // A port of that name was gated before the word had a meaning of its own.
        let ungated =
            written(keys::INGEST_PORTS).eq_ignore_ascii_case("none") && ports::resolve("none", declared).is_err();
        let ports = |text: &str| {
            if ungated { Ok(Vec::new()) } else { ports::parse(text, declared, intercept, network.host_network) }
        };
        let settings = Self {
            ports: reader.read(keys::INGEST_PORTS, ports).unwrap_or_default(),
            ungated,
            container: reader.read(keys::CONTAINER, |text| list::bounded(text).map(str::to_ascii_lowercase)),
            hooks,
            delete_grace: reader.read(keys::DELETE_GRACE, delete_grace),
            resources: reader.read(keys::SIDECAR_RESOURCES, Resources::parse).unwrap_or_default(),
            intercept,
            host_network: network.host_network,
            routes: reader.read(keys::INGEST_ROUTES, Routes::parse).unwrap_or_default(),
            shed_period: reader
                .read(keys::SHED_PERIOD, |text| duration::parse(text).map_err(|error| error.to_string()))
                .unwrap_or(DEFAULT_SHED_PERIOD),
            in_flight: InFlight {
                write_grace: reader.read(keys::WRITE_GRACE, str::parse),
                connections: reader.read(keys::CONNECTIONS, str::parse).unwrap_or_default(),
                late_writes: reader.read(keys::LATE_WRITES, str::parse).unwrap_or_default(),
            },
        };
        if reader.problems.is_empty() {
            settings.cross_check(declared, &mut reader);
        }
        if reader.problems.is_empty() { Ok(settings) } else { Err(reader.problems) }
    }

    /// As much of the spec as the annotations decide. The injector adds the API's port, the files, and the drain on deletion.
    pub fn spec(&self) -> SidecarSpec {
        let proxied = |&Gated { listen, target, tcp, .. }: &Gated| Proxied {
            listen: Address::of_pod(listen),
            target: Address::of_pod(target),
            tcp,
        };
        SidecarSpec {
            proxies: self.ports.iter().map(proxied).collect(),
            intercept: if self.redirects() { Intercept::Redirect } else { Intercept::Port },
            host_network: self.host_network,
            routes: self.routes.clone(),
            shed_period: self.shed_period,
            in_flight: self.in_flight,
            ungated: self.ungated,
            hooks: self.hooks.clone(),
            ..SidecarSpec::default()
        }
    }

    /// What the init container of `intercept: redirect` needs for the ingest ports.
    pub fn redirect_spec(&self) -> RedirectSpec {
        let ports = self.ports.iter().map(|port| PortPair { from: port.listen, to: port.target });
        RedirectSpec { ports: ports.collect(), ..RedirectSpec::default() }
    }

    fn cross_check(&self, declared: &[ContainerPort], reader: &mut Reader<'_>) {
        let stops_nothing = self.ports.is_empty() && self.hooks.on_prepare.is_empty();
        if stops_nothing && !self.ungated {
            let fix = format!("set it to the port that takes writes, or to none, or set {}", keys::ON_PREPARE);
            reader
                .report(keys::INGEST_PORTS, format!("with neither ports nor on-prepare, nothing stops ingest; {fix}"));
        } else if stops_nothing && self.hooks.drained_when.is_empty() {
            let message = format!("with none, only a check can tell when the pod may go; set {}", keys::DRAINED_WHEN);
            reader.report(keys::INGEST_PORTS, message);
        } else if self.ports.is_empty() {
            let in_flight = self.in_flight.written().into_iter().map(|(key, _)| key);
            for key in (!self.routes.is_default()).then_some(keys::INGEST_ROUTES).into_iter().chain(in_flight) {
                reader.report(key, format!("no port is gated; set {} or remove this key", keys::INGEST_PORTS));
            }
        }
        if declared.iter().any(|d| d.port == ADMIN_PORT) {
            let message = format!("the application uses port {ADMIN_PORT}, which the sidecar's API needs; move it");
            reader.report(keys::ENABLED, message);
        }
        for (key, port) in self.hooks.ports() {
            if port == ADMIN_PORT || self.ports.iter().any(|gated| gated.listen == port) {
                reader.report(key, format!("port {port} is the sidecar's own; use the application's port"));
            }
        }
        reader.problems.extend(self.hooks.conflicts());
    }
}

fn delete_grace(text: &str) -> Result<Duration, String> {
    if text.trim().eq_ignore_ascii_case("off") {
        return Ok(Duration::ZERO);
    }
    duration::parse(text).map_err(|error| format!("{error}; to turn it off, write 0s"))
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
