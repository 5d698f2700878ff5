//! What is wrong, or worth a second look, in a template's hooks and check.

use drainwell_protocol::hooks::{Entry, Handler};
use drainwell_protocol::keys;
use drainwell_protocol::settings::Settings;

use super::{Description, WorkloadConfig};
use crate::{Kind, Problem};

/// A container or a variable that the pod will not have.
pub(super) fn problems(description: &Description, settings: &Settings) -> Vec<Problem> {
    if description.containers.is_empty() {
        return Vec::new();
    }
    match settings.application(&description.containers) {
        Ok(application) => settings.unknown_variables(&description.template.annotations, application),
        Err(problem) => vec![problem],
    }
}

impl WorkloadConfig {
    /// Things to say when the workload is applied. Each may be just what its author wants, so the Drain is silent.
    pub fn cautions(&self, description: &Description) -> Vec<String> {
        let Some(hooks) = self.settings.as_ref().map(|settings| &settings.hooks) else { return Vec::new() };
        let mut cautions = self.remover_cautions(description.kind);
        // What a preset supplies has been run against its program, which may well use ports that its chart omits.
        let is_written = |key: &str| description.template.annotations.contains_key(key);
        if is_written(keys::ON_CANCEL) && !hooks.on_cancel.is_empty() && hooks.on_start.is_empty() {
            cautions.push(format!(
                "there is an on-cancel and no on-start: if on-prepare changes anything outside the pod, such as a \
                 ring, a pod that replaces a drained one finds it so; set {} to the same as on-cancel",
                keys::ON_START
            ));
        }
        for (key, port) in hooks.ports().filter(|(key, _)| is_written(key)) {
            let declared: Vec<_> = description.ports.iter().map(|declared| declared.port.to_string()).collect();
            if !declared.is_empty() && !declared.contains(&port.to_string()) {
                let declared = declared.join(", ");
                cautions.push(format!("{key} calls port {port}, which no container declares; they have {declared}"));
            }
        }
        for (key, _) in hooks.entries().filter(|(_, entry)| has_unread_variable(entry)) {
            cautions
                .push(format!("{key} sends $( as it stands; variables need the long form, - http: METHOD :PORT/PATH"));
        }
        let waits_for_exit = hooks.drained_when.waits_for_exit();
        if hooks.needs_runner() || waits_for_exit {
            cautions.push(
                "commands, signals and exit take an emptyDir, so kubectl drain needs --delete-emptydir-data".to_owned(),
            );
        }
        if waits_for_exit && description.kind == Kind::StatefulSet && self.policy.max_draining != Some(1) {
            cautions.push(format!(
                "a pod that has exited is not Ready, and two of them stall a StatefulSet unless its \
                 podManagementPolicy is Parallel; otherwise set {} to 1",
                keys::MAX_DRAINING
            ));
        }
        cautions.extend(self.settings.as_ref().and_then(Settings::port_caution));
        cautions.extend(self.pre_stop_cautions(description));
        cautions.dedup();
        cautions
    }
}

/// The one-line form has no variables, and is shown with `$(` escaped.
fn has_unread_variable(entry: &Entry) -> bool {
    matches!(entry.handler, Handler::Http(_)) && entry.handler.to_string().contains("$$(")
}
