//! `intercept`: how connections to an ingest port reach the sidecar.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{Problem, Settings, list};
use crate::keys;

/// The label of a namespace that sets its Pod Security level.
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const COST_OF_PORT: &str =
    "the application sees every client as the pod's own address, and so do its allow lists and trusted networks";

/// What decides how a pod's ports are gated, besides its annotations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodNetwork {
    /// The chart's `sidecar.intercept`.
    pub default_intercept: Intercept,
    pub host_network: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Intercept {
    /// An init container sends the port through the sidecar. Nothing moves, and the application sees its clients.
    #[default]
    Redirect,
    /// The port's name moves to the sidecar, or clients use `LISTEN`. The application sees the pod's own address.
    Port,
}

impl Settings {
    /// Whether the pod gets the init container.
    pub fn redirects(&self) -> bool {
        self.intercept == Intercept::Redirect && !self.ports.is_empty()
    }

    /// Why the pod cannot have that init container, in a namespace with these labels.
    pub fn redirect_refusal(&self, namespace_labels: &BTreeMap<String, String>) -> Option<Problem> {
        if !self.redirects() {
            return None;
        }
        let level = namespace_labels.get(ENFORCE).filter(|level| *level != "privileged");
        let (cause, keep_redirect) = match (self.host_network, level) {
            (true, _) => (
                "would change the node's own rules, since the pod has hostNetwork".to_owned(),
                "remove hostNetwork".to_owned(),
            ),
            (false, Some(level)) => (
                format!(
                    "needs an init container with NET_ADMIN, which the namespace's Pod Security level, {level}, forbids"
                ),
                format!("label the namespace {ENFORCE}=privileged"),
            ),
            (false, None) => return None,
        };
        let message = format!(
            "redirect {cause}. Either {keep_redirect}, or set {}: port in the pod template's annotations. With port, {COST_OF_PORT}",
            keys::INTERCEPT
        );
        Some(Problem { key: keys::INTERCEPT.to_owned(), message })
    }

    /// What somebody who applies a pod under `port` must know.
    pub fn port_caution(&self) -> Option<String> {
        let applies = self.intercept == Intercept::Port && !self.ports.is_empty();
        applies.then(|| format!("{} is port, so {COST_OF_PORT}", keys::INTERCEPT))
    }
}

impl FromStr for Intercept {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match list::bounded(text)?.to_ascii_lowercase().as_str() {
            "redirect" => Ok(Self::Redirect),
            "port" | "none" | "" => Ok(Self::Port),
            other => Err(format!("{other:?} is not a way to intercept; write redirect or port")),
        }
    }
}

impl fmt::Display for Intercept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Redirect => "redirect",
            Self::Port => "port",
        })
    }
}
