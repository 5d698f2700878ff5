//! `delete-grace`: its default, and whether a deleted pod drains at once or first waits for the coordinator's word.

use std::time::Duration;

use drainwell_protocol::deletion::{DeletionSpec, OnDeletion};
use drainwell_protocol::settings::PreStopKind;
use drainwell_protocol::{duration, keys};

use super::{Description, WorkloadConfig};
use crate::Cause;

pub const DEFAULT_DELETE_GRACE: Duration = Duration::from_secs(30);

/// What becomes of a pod's volume claims when the pod goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Claims {
    /// It has none that the next pod of its name would mount.
    #[default]
    None,
    Retained,
    /// They are deleted on a scale-down, or with the workload.
    MayBeDeleted,
}

impl WorkloadConfig {
    /// What the policy decides of a new pod's drain on deletion. `written` is the pod's `delete-grace`.
    pub fn deletion_spec(&self, written: Option<Duration>) -> DeletionSpec {
        // If the delay cannot be read, it is one that no deletion has time for, so that no pod is said to have sat it out.
        let is_unreadable = self.problems.iter().any(|problem| problem.key == keys::DELAY);
        DeletionSpec {
            grace: written.unwrap_or(DEFAULT_DELETE_GRACE),
            delay: if is_unreadable { duration::MAX } else { self.policy.delay },
            when: self.on_deletion(written),
            ..DeletionSpec::default()
        }
    }

    /// The same for the pods of its present template. `None` if they have no sidecar.
    pub fn next_deletion_spec(&self) -> Option<DeletionSpec> {
        Some(self.deletion_spec(self.settings.as_ref()?.delete_grace))
    }

    /// The sidecar cannot tell an update or an eviction from a removal for good, so it asks if that matters.
    fn on_deletion(&self, written: Option<Duration>) -> OnDeletion {
        let is_asked_for = written.is_some_and(|grace| !grace.is_zero());
        match (self.claims, self.policy.drains(Cause::Update), self.policy.drains(Cause::Eviction)) {
            (_, true, true) | (Claims::None, true, _) => OnDeletion::Always,
            (Claims::None, ..) if is_asked_for || !self.managed => OnDeletion::Always,
            (Claims::None | Claims::Retained, false, false) => OnDeletion::IfTold,
            (Claims::None | Claims::Retained | Claims::MayBeDeleted, ..) => OnDeletion::UnlessTold,
        }
    }

    pub(super) fn pre_stop_cautions(&self, description: &Description) -> Vec<String> {
        let is_on = self.next_deletion_spec().is_some_and(|spec| spec.is_on());
        let cautions = description.containers.iter().filter(|_| is_on).filter_map(|container| {
            let name = &container.name;
            match container.pre_stop {
                PreStopKind::Plain => None,
                PreStopKind::Command => Some(format!(
                    "the preStop command of {name} waits for the drain in a wrapper from an emptyDir, so kubectl drain \
                     needs --delete-emptydir-data"
                )),
                PreStopKind::OtherHost => Some(format!(
                    "the preStop of {name} calls another host, so that container cannot wait for the drain of a \
                     deleted pod; remove its host, or make it a command"
                )),
            }
        });
        cautions.collect()
    }
}
