//! Which of a pod's containers are its application, and what their states say about it.

use std::collections::BTreeMap;

use drainwell_protocol::hooks::HookSettings;
use drainwell_protocol::keys;
use drainwell_protocol::settings::{ContainerPort, Settings};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// Added to the restart count of an application that shares its pod. A sidecar stores the count that it was last told,
/// and acts only on a higher one. Running pods have stored counts with this in them, so without it their next restart
/// would go unnoticed.
const SHARED_POD_OFFSET: u32 = 1_000_000;

/// A container that stays running, native sidecars included, and is not one of Drainwell's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservedContainer {
    pub name: String,
    pub ports: Vec<ContainerPort>,
    pub restarts: u32,
    pub state: ContainerState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ContainerState {
    /// Also where the pod's status does not say.
    #[default]
    Running,
    Waiting,
    Terminated,
}

/// The containers that take the pod's work. Nearly always there is one.
pub struct Application<'a> {
    containers: Vec<&'a ObservedContainer>,
    shares_its_pod: bool,
}

impl<'a> Application<'a> {
    /// `containers` has the ordinary ones first, and `gated` the ports that the pod's sidecar forwards to.
    pub fn find(containers: &'a [ObservedContainer], gated: &[u16], annotations: &BTreeMap<String, String>) -> Self {
        let shares_its_pod = containers.len() > 1;
        let containers =
            if shares_its_pod { choose(containers, gated, annotations) } else { containers.iter().collect() };
        Self { containers, shares_its_pod }
    }

    /// The same for a pod that is older than its template's `settings`. `None` if they point to none of its containers.
    pub(crate) fn under(settings: &Settings, containers: &'a [ObservedContainer]) -> Option<Self> {
        let gated: Vec<_> = settings.ports.iter().map(|gated| gated.target).collect();
        let chosen = match settings.container.as_deref().and_then(|name| named(containers, name)) {
            Some(named) => vec![named],
            None => settings.hooks.application_containers(&gated, containers, has_port),
        };
        (!chosen.is_empty()).then_some(Self { containers: chosen, shares_its_pod: containers.len() > 1 })
    }

    /// For [`Pod::restarts`](crate::Pod::restarts).
    pub fn restarts(&self) -> u32 {
        let restarts = self.containers.iter().map(|container| container.restarts).fold(0, u32::saturating_add);
        if restarts > 0 && self.shares_its_pod { restarts.saturating_add(SHARED_POD_OFFSET) } else { restarts }
    }

    /// For [`Pod::application_down`](crate::Pod::application_down).
    pub fn is_down(&self) -> bool {
        let is_down = |container: &&ObservedContainer| match container.state {
            ContainerState::Running => false,
            ContainerState::Waiting => true,
            // The first restart comes at once, so the application may be back at work before its status says so.
            ContainerState::Terminated => container.restarts > 0,
        };
        !self.containers.is_empty() && self.containers.iter().all(is_down)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.containers.iter().map(|container| container.name.as_str())
    }
}

fn choose<'a>(
    containers: &'a [ObservedContainer],
    gated: &[u16],
    annotations: &BTreeMap<String, String>,
) -> Vec<&'a ObservedContainer> {
    let named_by = |key: &str| named(containers, annotations.get(key)?);
    if let Some(named) = named_by(keys::CONTAINER) {
        return vec![named];
    }
    let declared: Vec<_> = containers.iter().flat_map(|container| container.ports.iter().cloned()).collect();
    let mut hooks = HookSettings::default();
    for key in HookSettings::KEYS {
        // The injector has accepted each key. One fails here only if it names a gated port, which is counted anyway.
        let _ = annotations.get(key).map(|text| hooks.set(key, text, &declared));
    }
    let owners = hooks.application_containers(gated, containers, has_port);
    if !owners.is_empty() {
        return owners;
    }
    named_by(DEFAULT_CONTAINER).or(containers.first()).into_iter().collect()
}

fn named<'a>(containers: &'a [ObservedContainer], name: &str) -> Option<&'a ObservedContainer> {
    containers.iter().find(|container| container.name.eq_ignore_ascii_case(name.trim()))
}

fn has_port(container: &ObservedContainer, port: u16) -> bool {
    container.ports.iter().any(|own| own.port == port)
}
