//! A pod from before the opt-in has no sidecar. The coordinator runs the template's hooks and check for it from outside.

use drainwell_protocol::hooks::{BUILT_IN_VARIABLES, Entry, Handler};

use super::WorkloadConfig;
use crate::{Application, Endpoint, Pod, PodHooks};

impl WorkloadConfig {
    /// Says what answers for a pod that has no sidecar, and gives it the hooks that are run for it.
    pub fn adopt(&self, pod: &mut Pod) {
        if pod.endpoint != Endpoint::Missing {
            return;
        }
        if self.policy.calls_application() {
            pod.endpoint = Endpoint::Application;
        } else if let Some(settings) = self.settings.as_ref().filter(|_| self.why_not_from_outside().is_none()) {
            let hooks = &settings.hooks;
            pod.endpoint = Endpoint::Adopted;
            pod.hooks = PodHooks { has_on_start: false, ..PodHooks::of(hooks) };
            pod.seal_is_reversible = hooks.on_seal.is_empty();
            pod.is_stopped_by_hooks_alone = !hooks.on_prepare.is_empty();
            pod.deletion.delete_grace = self.deletion_spec(settings.delete_grace).grace;
            if let Some(application) = Application::under(settings, &pod.containers) {
                (pod.restarts, pod.application_down) = (application.restarts(), application.is_down());
            }
        }
    }

    /// What the drain needs that only a sidecar can do, in words that follow "its".
    pub fn why_not_from_outside(&self) -> Option<String> {
        let Some(settings) = &self.settings else { return Some("keys give no way to drain it".to_owned()) };
        let mut entries = settings.hooks.entries().filter(|(key, _)| *key != drainwell_protocol::keys::ON_START);
        entries.find_map(|(key, entry)| Some(format!("{key} {}", Self::needs_a_sidecar(entry)?)))
    }

    /// The same for one call, in words that follow its name.
    pub fn needs_a_sidecar(entry: &Entry) -> Option<String> {
        match entry.handler {
            Handler::Exec(_) => Some("runs a command".to_owned()),
            Handler::Signal(_) => Some("sends a signal".to_owned()),
            Handler::Exit => Some("waits for an exit".to_owned()),
            Handler::Http(_) => {
                let name = entry.variables().find(|name| !BUILT_IN_VARIABLES.contains(name))?;
                Some(format!("uses the variable {name}"))
            }
        }
    }
}
