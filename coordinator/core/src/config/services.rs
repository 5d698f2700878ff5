//! Finds Services that reach a gated port around the sidecar, or that send writes to closed pods.

use std::collections::BTreeMap;

use drainwell_protocol::keys;
use drainwell_protocol::settings::{Gated, LateWrites, Settings};

use super::{Description, OptIn, WorkloadConfig};
use crate::{Ingest, Problem};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub name: String,
    pub headless: bool,
    pub selector: BTreeMap<String, String>,
    /// Its TCP `targetPort`s.
    pub targets: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Name(String),
    Number(u16),
}

impl Service {
    /// Whether it selects pods with these labels, once they are open. Labels that a controller adds to each pod match.
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let mut chosen = self.template_labels().peekable();
        chosen.peek().is_some() && chosen.all(|(key, value)| labels.get(key) == Some(value))
    }

    /// The part of its selector that a pod template must have.
    pub fn template_labels(&self) -> impl Iterator<Item = (&String, &String)> {
        let added = |key: &str| key == keys::INGEST || key.ends_with("pod-template-hash");
        self.selector.iter().filter(move |(key, _)| !added(key))
    }
}

/// The problems, and the warnings. A headless Service that goes around the sidecar is only warned of, since peers often
/// use one for other traffic.
pub fn review<'a>(
    description: &Description,
    config: &WorkloadConfig,
    services: impl IntoIterator<Item = &'a Service>,
) -> (Vec<Problem>, Vec<String>) {
    let selecting: Vec<_> = services.into_iter().filter(|it| it.selects(&description.template.labels)).collect();
    let unmatched = selecting.iter().filter_map(|service| unmatched(service, description));
    let (mut problems, mut warnings) = (Vec::new(), Vec::new());
    let settings = match (config.opt_in, &config.settings) {
        // Its old pods are the Service's last endpoints.
        (OptIn::Withdrawn, _) => return (unmatched.collect(), warnings),
        (OptIn::Yes, Some(settings)) => settings,
        (OptIn::Yes | OptIn::KeysOnly, _) => return (problems, warnings),
    };
    for service in &selecting {
        match goes_around(service, description, settings) {
            Some(message) if service.headless => warnings.push(format!("headless {message}")),
            Some(message) => problems.push(Problem { key: keys::INGEST_PORTS.to_owned(), message }),
            None => warnings.extend(sends_to_closed_pods(service, &selecting, description, settings)),
        }
    }
    (problems, warnings)
}

/// The problem of a Service that selects on a label which these pods will not get.
pub fn unmatched(service: &Service, description: &Description) -> Option<Problem> {
    let wanted = service.selector.get(keys::INGEST).filter(|_| service.selects(&description.template.labels))?;
    let why = if !description.is_enabled() {
        format!("which only pods with {} get; take it out of the selector", keys::ENABLED)
    } else if !Ingest::ALL.iter().any(|value| value.as_str() == wanted) {
        "with a value that no pod gets; select open".to_owned()
    } else {
        return None;
    };
    let message = format!("Service {} will have no endpoint: it selects this label, {why}", service.name);
    Some(Problem { key: keys::INGEST.to_owned(), message })
}

/// What is wrong with one Service, which is about to join the others.
pub fn warnings_about<'a>(
    service: &Service,
    description: &Description,
    settings: &Settings,
    others: impl IntoIterator<Item = &'a Service>,
) -> Option<String> {
    let labels = &description.template.labels;
    if !service.selects(labels) {
        return None;
    }
    let others: Vec<_> = others.into_iter().filter(|other| other.selects(labels)).collect();
    goes_around(service, description, settings)
        .or_else(|| sends_to_closed_pods(service, &others, description, settings))
}

fn goes_around(service: &Service, description: &Description, settings: &Settings) -> Option<String> {
    if settings.redirects() {
        return None;
    }
    let gated = service.targets.iter().find_map(|target| bypassed(description, settings, target))?;
    Some(format!(
        "Service {} reaches port {} around the sidecar; set its targetPort to {}, or set {} to redirect",
        service.name,
        gated.target,
        gated.name.clone().unwrap_or_else(|| gated.listen.to_string()),
        keys::INTERCEPT
    ))
}

/// Where another Service takes a port's writes to open pods only, this one is taken to be for its reads. A headless
/// Service is mostly there to name the pods.
fn sends_to_closed_pods(
    service: &Service,
    all: &[&Service],
    description: &Description,
    settings: &Settings,
) -> Option<String> {
    let skips_closed_pods = |service: &Service| service.selector.contains_key(keys::INGEST);
    if service.headless || skips_closed_pods(service) || settings.in_flight.late_writes == LateWrites::Forward {
        return None;
    }
    let reaches = |service: &Service, gated: &Gated| {
        service.targets.iter().any(|target| match target {
            Target::Name(name) if gated.name.as_ref() == Some(name) => true,
            _ => number(description, target).is_some_and(|port| port == gated.listen || port == gated.target),
        })
    };
    let has_write_service = |gated| all.iter().any(|other| skips_closed_pods(other) && reaches(other, gated));
    settings.ports.iter().find(|gated| reaches(service, gated) && !has_write_service(gated))?;
    Some(format!(
        "Service {} also selects draining pods, which refuse writes; add {}: open to its selector, or set {} to forward",
        service.name,
        keys::INGEST,
        keys::LATE_WRITES
    ))
}

fn number(description: &Description, target: &Target) -> Option<u16> {
    match target {
        Target::Number(number) => Some(*number),
        Target::Name(name) => Some(description.ports.iter().find(|port| port.name.as_ref() == Some(name))?.port),
    }
}

fn bypassed<'a>(description: &Description, settings: &'a Settings, target: &Target) -> Option<&'a Gated> {
    let number = match target {
        Target::Name(name) if settings.ports.iter().any(|gated| gated.name.as_ref() == Some(name)) => return None,
        _ => number(description, target)?,
    };
    settings.ports.iter().find(|gated| gated.target == number)
}
