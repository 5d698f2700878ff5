//! `container`: which container is the application, and whether it has the variables that hooks and checks use.

use std::collections::BTreeMap;

use super::{ContainerPort, Problem, Settings};
use crate::hooks::{BUILT_IN_VARIABLES, nearest};
use crate::{keys, presets};

/// A container that stays running, before injection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerSpec {
    pub name: String,
    /// Its TCP ports.
    pub ports: Vec<u16>,
    pub udp_ports: Vec<ContainerPort>,
    /// The names in its `env`.
    pub variables: Vec<String>,
    /// It has an `envFrom`, whose names cannot be known without reading a Secret.
    pub has_further_variables: bool,
    pub pre_stop: PreStopKind,
}

/// What a container's own `preStop` means for the drain on deletion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PreStopKind {
    /// It has none, or one that the sidecar can put off by itself.
    #[default]
    Plain,
    /// A command, which needs a wrapper from a volume.
    Command,
    /// A call to another host, to which the kubelet follows no redirect.
    OtherHost,
}

impl Settings {
    /// The container that is named, else the one whose ports are gated or called, else the pod's default container,
    /// which must come first.
    pub fn application<'a>(&self, containers: &'a [ContainerSpec]) -> Result<&'a ContainerSpec, Problem> {
        let found = if let Some(name) = &self.container {
            containers.iter().find(|container| container.name == *name)
        } else {
            let gated: Vec<_> = self.ports.iter().map(|gated| gated.target).collect();
            let owners = self.hooks.application_containers(&gated, containers, |it, port| it.ports.contains(&port));
            owners.first().copied().or(containers.first())
        };
        found.ok_or_else(|| {
            let (name, known) = (self.container.as_deref().unwrap_or_default(), containers.iter().map(|c| &*c.name));
            let fix = match nearest(name, known.clone()) {
                Some(near) => format!("did you mean {near}?"),
                None => format!("use one of: {}", known.collect::<Vec<_>>().join(", ")),
            };
            let message = format!("no container that stays running is named {name:?}; {fix}");
            Problem { key: keys::CONTAINER.to_owned(), message }
        })
    }

    /// Each variable that the application cannot have, with the line of the annotation that first uses it.
    pub fn unknown_variables(
        &self,
        annotations: &BTreeMap<String, String>,
        application: &ContainerSpec,
    ) -> Vec<Problem> {
        let annotations = presets::expand(annotations);
        let known = BUILT_IN_VARIABLES.into_iter().chain(application.variables.iter().map(String::as_str));
        let is_known = |name: &str| application.has_further_variables || known.clone().any(|known| known == name);
        let mut problems = Vec::new();
        for (key, entry) in self.hooks.entries() {
            for name in entry.variables().filter(|name| !is_known(name)) {
                let written = format!("$({name})");
                let line = annotations.get(key).and_then(|text| text.lines().position(|line| line.contains(&written)));
                let fix = match nearest(name, known.clone()) {
                    Some(near) => format!("did you mean $({near})?"),
                    None => format!("add it there, or write ${written} to pass the text on"),
                };
                let (line, container) = (line.unwrap_or_default() + 1, &application.name);
                let message = format!("line {line}: {name} is not in the env of the container {container}; {fix}");
                let problem = presets::attribute(Problem { key: key.to_owned(), message }, &annotations);
                if !problems.contains(&problem) {
                    problems.push(problem);
                }
            }
        }
        problems
    }
}
