//! What happens on nodes: the kubelet, the sidecar's real state machine, and the application behind it.

mod application;
mod endpoints;
mod kubelet;
mod sidecar;
mod status;
mod termination;

pub use application::{Application, Defect};
pub use status::describe_status;
pub use termination::{Termination, deletion_spec};

use self::sidecar::Sidecar;
use self::status::ContainerState;

/// What runs in one pod.
pub struct Containers {
    pub application: Application,
    pub sidecar: Sidecar,
    /// How far the node's wall clock is off.
    pub skew: i64,
    /// No call reaches the pod before this time.
    pub cut_off_until: u64,
    /// The application's readiness probe fails until this time.
    pub unready_until: u64,
    /// Present from when the pod is deleted.
    termination: Option<Termination>,
    application_state: ContainerState,
    helper_state: ContainerState,
}

impl Containers {
    pub fn has_heard_of_a_restart(&self) -> bool {
        self.sidecar.restarts_told > 0
    }

    /// The application has restarted more often than the sidecar has been told.
    pub fn has_restarted_unseen(&self) -> bool {
        self.sidecar.restarts_told + 1 < self.application_state.starts
    }
}
