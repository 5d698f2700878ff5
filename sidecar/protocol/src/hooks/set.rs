//! All of a pod's hooks and its check, and the rules that span more than one key.

use std::collections::BTreeSet;

use super::handler::Handler;
use super::{Entries, Entry, Purpose};
use crate::keys;
use crate::settings::{ContainerPort, Problem};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HookSettings {
    pub on_start: Entries,
    pub on_close: Entries,
    pub on_prepare: Entries,
    pub on_cancel: Entries,
    pub on_seal: Entries,
    pub drained_when: Entries,
    /// `on-cancel: replace`: the prepare cannot be undone, so a cancelled pod finishes its drain and is replaced.
    pub replace_on_cancel: bool,
}

impl HookSettings {
    /// The keys that [`HookSettings::set`] takes, in the order of a pod's life.
    pub const KEYS: [&str; 6] =
        [keys::ON_START, keys::ON_CLOSE, keys::ON_PREPARE, keys::DRAINED_WHEN, keys::ON_CANCEL, keys::ON_SEAL];

    /// Reads the text of one key.
    pub fn set(&mut self, key: &str, text: &str, declared: &[ContainerPort]) -> Result<(), String> {
        let (entries, purpose) = match key {
            keys::ON_CANCEL if Self::means_replace(text) => {
                self.replace_on_cancel = true;
                return Ok(());
            }
            keys::ON_START => (&mut self.on_start, Purpose::Hook),
            keys::ON_CLOSE => (&mut self.on_close, Purpose::Hook),
            keys::ON_PREPARE => (&mut self.on_prepare, Purpose::Hook),
            keys::ON_CANCEL => (&mut self.on_cancel, Purpose::Hook),
            keys::ON_SEAL => (&mut self.on_seal, Purpose::Hook),
            keys::DRAINED_WHEN => (&mut self.drained_when, Purpose::Check),
            _ => return Err(format!("{key} is neither a hook nor a check")),
        };
        *entries = Entries::parse(text, purpose, declared)?;
        Ok(())
    }

    /// Whether this text of `on-cancel` is the word `replace`.
    pub(crate) fn means_replace(text: &str) -> bool {
        text.trim().eq_ignore_ascii_case("replace")
    }

    /// Every entry, with its key.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &Entry)> {
        self.lists().into_iter().flat_map(|(key, entries)| entries.iter().map(move |entry| (key, entry)))
    }

    /// The ports that are called, each with its key.
    pub fn ports(&self) -> impl Iterator<Item = (&'static str, u16)> {
        self.entries().filter_map(|(key, entry)| match &entry.handler {
            Handler::Http(request) => Some((key, request.port)),
            Handler::Exec(_) | Handler::Signal(_) | Handler::Exit => None,
        })
    }

    /// The containers that take the pod's work, going by the ports that are `gated` or called. Nearly always there is one.
    pub fn application_containers<'a, C>(
        &self,
        gated: &[u16],
        containers: &'a [C],
        has_port: impl Fn(&C, u16) -> bool,
    ) -> Vec<&'a C> {
        let owner = |port| containers.iter().find(|container| has_port(container, port));
        let prepared = self.ports().filter(|(key, _)| *key == keys::ON_PREPARE).map(|(_, port)| port);
        // A check may well ask a metrics exporter, so the ports at which ingest is stopped decide first.
        let mut owners: Vec<_> = gated.iter().copied().chain(prepared).filter_map(owner).collect();
        if owners.is_empty() {
            owners = self.ports().filter_map(|(_, port)| owner(port)).collect();
        }
        let mut seen = BTreeSet::new();
        owners.retain(|container| seen.insert(std::ptr::from_ref(*container)));
        owners
    }

    pub fn variables(&self) -> BTreeSet<&str> {
        self.entries().flat_map(|(_, entry)| entry.variables()).collect()
    }

    /// Whether anything has to happen as the application's user, in its image.
    pub fn needs_runner(&self) -> bool {
        self.entries().any(|(_, entry)| entry.handler.needs_runner())
    }

    pub fn sends_signals(&self) -> bool {
        self.entries().any(|(_, entry)| matches!(entry.handler, Handler::Signal(_)))
    }

    /// The sidecar's flags for these keys.
    pub fn args(&self) -> Vec<String> {
        let check = (!self.drained_when.is_empty()).then(|| format!("--drained-when={}", self.drained_when));
        let hooks = self.lists().into_iter().filter(|(key, hook)| *key != keys::DRAINED_WHEN && !hook.is_empty());
        let hooks = hooks.map(|(key, hook)| format!("--{}={}", &key[keys::PREFIX.len()..], hook.write(Purpose::Hook)));
        check.into_iter().chain(hooks).chain(self.replace_on_cancel.then(|| "--on-cancel=replace".to_owned())).collect()
    }

    /// Keys that are each valid, and cannot work together.
    pub fn conflicts(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut report = |key: &str, message: &str| problems.push(Problem { key: key.into(), message: message.into() });
        if self.drained_when.waits_for_exit() {
            if self.on_seal.iter().any(|entry| !matches!(entry.handler, Handler::Exec(_))) {
                report(keys::ON_SEAL, "the application will have exited by then; use a command, or remove this key");
            }
            if self.drained_when.iter().any(|entry| matches!(entry.handler, Handler::Http(_))) {
                report(keys::DRAINED_WHEN, "an application that has exited answers no call; keep exit or the call");
            }
        }
        if self.replace_on_cancel && self.on_close.is_empty() && self.on_prepare.is_empty() {
            report(
                keys::ON_CANCEL,
                "with no on-close or on-prepare there is nothing that a cancel cannot undo; remove this key",
            );
        }
        problems
    }

    fn lists(&self) -> [(&'static str, &Entries); 6] {
        let lists =
            [&self.on_start, &self.on_close, &self.on_prepare, &self.drained_when, &self.on_cancel, &self.on_seal];
        std::array::from_fn(|index| (Self::KEYS[index], lists[index]))
    }
}
