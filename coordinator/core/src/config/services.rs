//! Finds Services that reach a gated port around the sidecar.

use std::collections::BTreeMap;

use drainwell_protocol::keys;
use drainwell_protocol::settings::{Gated, Settings};

use super::Description;
use crate::Problem;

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

/// The problems, and the warnings for headless Services, which peers often use for other traffic.
pub fn bypasses<'a>(
    description: &Description,
    settings: &Settings,
    services: impl IntoIterator<Item = &'a Service>,
) -> (Vec<Problem>, Vec<String>) {
    let (mut problems, mut warnings) = (Vec::new(), Vec::new());
    if settings.redirect {
        return (problems, warnings);
    }
    for service in services.into_iter().filter(|service| service.selects(&description.template.labels)) {
        let Some(gated) = service.targets.iter().find_map(|target| bypassed(description, settings, target)) else {
            continue;
        };
        let message = format!(
            "Service {} reaches port {} around the sidecar; set its targetPort to {}, or set {} to redirect",
            service.name,
            gated.target,
            gated.name.clone().unwrap_or_else(|| gated.listen.to_string()),
            keys::INTERCEPT
        );
        if service.headless {
            warnings.push(format!("headless {message}"));
        } else {
            problems.push(Problem { key: keys::INGEST_PORTS.to_owned(), message });
        }
    }
    (problems, warnings)
}

fn bypassed<'a>(description: &Description, settings: &'a Settings, target: &Target) -> Option<&'a Gated> {
    let number = match target {
        Target::Number(number) => *number,
        Target::Name(name) if settings.ports.iter().any(|gated| gated.name.as_ref() == Some(name)) => return None,
        Target::Name(name) => description.ports.iter().find(|port| port.name.as_ref() == Some(name))?.port,
    };
    settings.ports.iter().find(|gated| gated.target == number)
}
