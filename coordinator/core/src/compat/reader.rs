//! Reads the values of rollout-operator's keys: the endpoints, the size and the group.

use drainwell_protocol::{ADMIN_PORT, keys};

use super::{
    DELAY, DELAY_URL, FORCE_REPLICAS, GAP, GROUP, LAST_DOWNSCALE, LEADER, LEADER_READY, MAX_UNAVAILABLE, MIRROR_KIND,
    MIRROR_NAME, MIRROR_VERSION, MaxUnavailable, PAUSED, PREPARE, PREPARE_PATH, PREPARE_PORT, Updates, WRITE_BACK,
    spelling,
};
use crate::Problem;
use crate::compat::endpoints::Url;
use crate::config::value::{self, Parsed};
use crate::config::{Description, Size, Source, Strategy, WorkloadConfig};

pub(super) fn read(description: &Description, config: &mut WorkloadConfig) {
    let mut reader = Reader { description, config };
    reader.endpoints();
    reader.size();
    reader.group();
}

/// Tempo's block builder mirrors a StatefulSet. To write back there would be to fight that kind's controller.
fn keeps_own_status(source: &Source) -> bool {
    let is_workload = matches!(source.kind.as_str(), "statefulset" | "deployment" | "replicaset" | "rollout");
    source.is_drain() || is_workload && matches!(source.group.as_deref(), None | Some("apps" | "argoproj.io"))
}

struct Reader<'a> {
    description: &'a Description,
    config: &'a mut WorkloadConfig,
}

impl Reader<'_> {
    fn text(&self, key: &str) -> Option<&String> {
        spelling::find(&self.description.workload, key)
    }

    fn read<T>(&mut self, key: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Option<T> {
        let text = self.text(key).cloned();
        value::read(key, text.as_ref(), parse, &mut self.config.problems)
    }

    fn flag(&mut self, key: &str, message: String) {
        self.config.problems.push(Problem { key: key.to_owned(), message });
    }

    /// Flags each of `keys` that is missing although `by` is set.
    fn require(&mut self, by: &str, keys: &[&str]) {
        for key in keys {
            if self.text(by).is_some() && self.text(key).is_none() {
                self.flag(key, format!("is missing, and {by} does nothing without it"));
            }
        }
    }

    fn endpoints(&mut self) {
        self.require(DELAY, &[DELAY_URL]);
        self.require(DELAY_URL, &[DELAY]);
        let delay = self.read(DELAY, value::duration);
        // A delay of zero is how rollout-operator's users switch the endpoint off. One that cannot be read leaves it
        // on, or a pod that is reopened meanwhile would never be told.
        let delayed = self.read(DELAY_URL, Url::parse).filter(|_| !delay.is_some_and(|delay| delay.is_zero()));
        let prepares = self.read(PREPARE, value::boolean) == Some(true);
        let marker = if prepares { self.marker() } else { None };
        if delayed.as_ref().is_some_and(|url| url.port != ADMIN_PORT) {
            self.require_hook(DELAY_URL, keys::ON_PREPARE);
        }
        if prepares {
            self.require_hook(PREPARE, keys::ON_SEAL);
        }
        let policy = &mut self.config.policy;
        policy.delay = policy.delay.max(delay.unwrap_or_default());
        (policy.grafana.delayed, policy.grafana.marker) = (delayed, marker);
    }

    /// Where pods have the sidecar, only its hooks call the application.
    fn require_hook(&mut self, key: &str, hook: &str) {
        if !self.config.policy.grafana.direct && !self.description.template.annotations.contains_key(hook) {
            self.flag(key, format!("is not called on pods that have the sidecar; put the call in {hook}"));
        }
    }

    fn marker(&mut self) -> Option<Url> {
        self.require(PREPARE, &[PREPARE_PORT, PREPARE_PATH]);
        let (port, path) = (self.read(PREPARE_PORT, Url::port), self.read(PREPARE_PATH, Url::path));
        Some(Url { port: port?, path: path? })
    }

    fn size(&mut self) {
        self.require(MIRROR_NAME, &[MIRROR_KIND]);
        self.require(MIRROR_KIND, &[MIRROR_NAME]);
        self.require(LEADER, &[GROUP]);
        let Some(key) = [MIRROR_NAME, MIRROR_KIND, LEADER].into_iter().find(|key| self.text(key).is_some()) else {
            if self.text(FORCE_REPLICAS).is_some() {
                self.config.warnings.push(format!("{FORCE_REPLICAS} has no effect without {LEADER} or {MIRROR_NAME}"));
            }
            return;
        };
        let follows_and_mirrors = key != LEADER && self.text(LEADER).is_some();
        let size = if self.config.policy.size != Size::Hold || follows_and_mirrors {
            self.flag(key, "is one of two keys that set this workload's size; remove one".to_owned());
            None
        } else if key == LEADER {
            let when_ready = self.read(LEADER_READY, value::boolean) == Some(true);
            self.read(LEADER, value::name).map(|name| Size::Leader { name, when_ready })
        } else {
            let (source, write_back) = (self.mirror(), self.read(WRITE_BACK, value::boolean).unwrap_or(true));
            self.config.policy.grafana.write_back =
                write_back && source.as_ref().is_some_and(|source| !keeps_own_status(source));
            source.map(Size::From)
        };
        let forced = self.read(FORCE_REPLICAS, value::count);
        let readable = forced.is_some() || self.text(FORCE_REPLICAS).is_none();
        self.config.policy.size = size.filter(|_| readable).unwrap_or(Size::Unreadable);
        self.config.policy.grafana.forced = forced;
    }

    fn mirror(&mut self) -> Option<Source> {
        let group =
            self.read(MIRROR_VERSION, |text| value::name(text.split_once('/').map_or(text, |(group, _)| group)));
        let (kind, name) = (self.read(MIRROR_KIND, value::name), self.read(MIRROR_NAME, value::name));
        Some(Source { key: MIRROR_NAME, kind: kind?, group: group.filter(|group| group != "v1"), name: name? })
    }

    fn group(&mut self) {
        let Some(group) = self.read(GROUP, value::name) else { return };
        let gap = self.read(GAP, value::duration).unwrap_or_default();
        let paused = self.read(PAUSED, |text| Ok(text.eq_ignore_ascii_case("true"))) == Some(true);
        let max_unavailable = self.max_unavailable();
        self.config.policy.grafana.notes_downscale = self.text(LAST_DOWNSCALE).is_some();
        let policy = &mut self.config.policy;
        policy.group.get_or_insert(group);
        policy.group_gap = policy.group_gap.max(gap);
        if self.description.strategy == Strategy::OnDelete {
            policy.grafana.updates = Some(Updates { max_unavailable, paused });
        } else {
            self.config.warnings.push(format!(
                "the update strategy is not OnDelete, so no pod of this {GROUP} is updated zone by zone"
            ));
        }
    }

    fn max_unavailable(&mut self) -> MaxUnavailable {
        let Some(text) = self.text(MAX_UNAVAILABLE).map(|text| text.trim()) else { return MaxUnavailable::Pods(1) };
        MaxUnavailable::parse(text).unwrap_or_else(|why| {
            self.config.warnings.push(format!("{MAX_UNAVAILABLE}: {why}; 1 is used"));
            MaxUnavailable::Pods(1)
        })
    }
}
