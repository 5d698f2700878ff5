//! `delete-grace`: its default, and what keeps it from doing its work.

use std::time::Duration;

use drainwell_protocol::deletion::WAIT_PATH;
use drainwell_protocol::{ADMIN_PORT, CONTAINER, duration, keys};

use super::{Description, Policy, WorkloadConfig};
use crate::Cause;

const DEFAULT: Duration = Duration::from_secs(30);

impl Policy {
    /// Where updates are not drained, a pod's data outlives it, and a deletion is no different.
    pub fn default_delete_grace(&self) -> Duration {
        if self.drains(Cause::Update) { DEFAULT } else { Duration::ZERO }
    }
}

impl WorkloadConfig {
    /// How long the workload's next pods may drain when they are deleted. Zero is off.
    pub fn delete_grace(&self) -> Duration {
        let resolved = self.settings.as_ref().map(|it| it.delete_grace.unwrap_or(self.policy.default_delete_grace()));
        resolved.unwrap_or_default()
    }

    /// The delay that the workload's next pods are created with. If the key cannot be read, it is one that no deletion
    /// has time for, so that none of them is ever said to have sat it out.
    pub fn delay_on_deletion(&self) -> Duration {
        let is_unreadable = self.problems.iter().any(|problem| problem.key == keys::DELAY);
        if is_unreadable { duration::MAX } else { self.policy.delay }
    }

    /// A container has one `preStop`, and the application's own is never replaced.
    pub(super) fn own_pre_stop_caution(&self, description: &Description) -> Option<String> {
        let settings = self.settings.as_ref()?;
        let application = settings.application(&description.containers).ok()?;
        let port =
            if settings.host_network { format!("<the pod's port named {CONTAINER}>") } else { ADMIN_PORT.to_string() };
        (application.has_own_pre_stop && !self.delete_grace().is_zero()).then(|| {
            format!(
                "the container {} has its own preStop, so a deleted pod drains only while that runs; remove it, have \
                 it call GET :{port}{WAIT_PATH} first, or set {} to 0s",
                application.name,
                keys::DELETE_GRACE
            )
        })
    }
}
