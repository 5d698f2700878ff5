//! A pod as the coordinator sees it.

mod annotations;
mod application;
mod deletion;
mod emptiness;
mod eviction;
mod hooks;
mod last_call;
mod placement;
mod rehearsal;

use drainwell_protocol::status::{State, Status};

pub use self::annotations::{Cause, DrainAnnotations, Ingest, Release};
pub use self::application::{Application, ContainerState, ObservedContainer};
pub use self::deletion::{Ending, LastStatus, PodDeletion};
pub(crate) use self::emptiness::Emptiness;
pub use self::eviction::{EVICTION_LAPSE, EvictionDetails, Requester};
pub use self::hooks::PodHooks;
pub use self::last_call::LastCall;
pub use self::placement::Placement;
pub use self::rehearsal::PodRehearsal;
use crate::{ObjectVersion, Time};

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Pod {
    /// Its name, its UID, and the version that this snapshot shows.
    pub object_version: ObjectVersion,
    /// In a StatefulSet.
    pub ordinal: Option<u32>,
    /// Its controller revision in a StatefulSet; else the name of its ReplicaSet.
    pub revision: String,
    pub created: Time,
    pub lifecycle: Lifecycle,
    /// It ended by itself, as a Job's pod does, and nothing stopped it.
    pub completed: bool,
    pub ready: bool,
    /// When it last became Ready, on its node's clock.
    pub ready_since: Time,
    /// The application has run in this pod at some time.
    pub started: bool,
    /// The application is not running, and is not about to be: the kubelet is backing off, or cannot start it.
    pub application_down: bool,
    /// It is known never to have been Ready.
    pub never_ready: bool,
    /// Nothing in it can write to a volume, so its application's data ends with the process.
    pub no_writable_volume: bool,
    /// It has containers beside its application and its sidecar.
    pub has_other_containers: bool,
    /// Rises with each restart of the application, and with no other container's.
    pub restarts: u32,
    /// Empty unless it has no sidecar, and has several containers or keys of its own. The keys say which is the application.
    pub containers: Vec<ObservedContainer>,
    /// How often its sidecar has restarted, if that keeps its state in memory. Any restart may have found the state gone.
    pub volatile_sidecar_restarts: u32,
    pub endpoint: Endpoint,
    /// It has a sidecar and no `on-seal`, so a cancel undoes all that a seal does.
    pub seal_is_reversible: bool,
    /// Only hooks stop its intake, so an application that restarts takes work again.
    pub is_stopped_by_hooks_alone: bool,
    /// Its sidecar has `late-writes: forward`.
    pub forwards_late_writes: bool,
    /// The names of the claims that it mounts.
    pub claims: Vec<String>,
    /// The deletion cost that its owner gave it.
    pub cost: i32,
    /// Its sidecar does not have the present public key.
    pub stale_key: bool,
    /// When this coordinator last saw an eviction asked for. Its own clock, whoever noted the request.
    pub eviction_seen: Option<Time>,
    pub eviction: EvictionDetails,
    /// Its node was cordoned at that request, and is not now.
    pub was_uncordoned: bool,
    /// When this coordinator last saw an eviction refused without starting a drain, and why.
    pub eviction_refused: Option<(Time, Box<str>)>,
    pub placement: Placement,
    pub hooks: PodHooks,
    pub deletion: PodDeletion,
    pub rehearsal: PodRehearsal,
    /// Drainwell's annotations on it.
    pub annotations: DrainAnnotations,
    /// A write that closes it has been sent and may have taken effect, although `annotations` does not show it yet.
    pub close_in_flight: bool,
    /// `None` until this leader has called it.
    pub last_call: Option<LastCall>,
}

impl Pod {
    pub fn name(&self) -> &str {
        &self.object_version.name
    }

    pub fn uid(&self) -> &str {
        &self.object_version.uid
    }

    /// Its controller counts it.
    pub fn is_active(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Unscheduled | Lifecycle::Scheduled)
    }

    pub fn is_ready(&self) -> bool {
        self.ready && self.is_active()
    }

    /// Takes writes, as far as the coordinator is concerned.
    pub fn is_open(&self) -> bool {
        !self.annotations.is_leaving() && self.annotations.ingest != Some(Ingest::Closed)
    }

    /// It is closed, or may be by now. Every limit counts it so.
    pub(crate) fn counts_as_closed(&self) -> bool {
        !self.is_open() || self.close_in_flight
    }

    /// Its last drain was cancelled.
    pub(crate) fn was_reopened(&self) -> bool {
        self.annotations.epoch > 0 && !self.annotations.is_leaving()
    }

    pub(crate) fn is_leaving_for(&self, cause: Cause) -> bool {
        self.annotations.is_leaving() && self.annotations.cause == Some(cause)
    }

    /// Its release, unless the pod itself shows that the reason no longer holds.
    pub fn release(&self) -> Option<Release> {
        // Once its containers are being stopped, their states no longer tell a crash from that.
        let is_down = if self.is_active() { self.application_down } else { self.deletion.was_down };
        self.annotations.released.filter(|release| match release {
            Release::NeverStarted => !self.started,
            Release::Empty => is_down && (self.no_writable_volume || self.never_ready || !self.is_active()),
            Release::NoWrites => is_down,
            Release::Drained => !(self.is_stopped_by_hooks_alone && self.has_restarted_since_marked()),
            Release::Exempt | Release::ZoneRoom | Release::Forced => true,
        })
    }

    /// Its application has restarted since the pod was closed, or since it was released.
    pub(crate) fn has_restarted_since_marked(&self) -> bool {
        self.annotations.restarts.is_some_and(|restarts| restarts < self.restarts)
    }

    /// Whether its application has crashed since it was closed. Only a claim is taken to keep data through that.
    pub(crate) fn has_crashed_in_its_drain(&self, is_down: bool) -> bool {
        let has_run = self.started && self.annotations.restarts.is_some_and(|restarts| restarts <= self.restarts);
        let had_work = has_run && (!self.never_ready || self.may_have_worked_unready()) && self.claims.is_empty();
        let lost_its_memory = is_down && self.no_writable_volume && !self.exited_in_its_drain();
        self.annotations.crashed || had_work && (self.has_restarted_since_marked() || lost_its_memory)
    }

    fn may_have_worked_unready(&self) -> bool {
        if self.is_stopped_by_hooks_alone {
            // It fetches its own work, and `on-prepare` has shown that it was up.
            self.annotations.prepared_at.is_some()
        } else {
            self.endpoint == Endpoint::Sidecar && self.status().is_none_or(|status| status.has_passed_a_write)
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.started && !self.application_down
    }

    /// What its sidecar last said, if the last call got through.
    pub fn status(&self) -> Option<&Status> {
        self.last_call.as_ref().and_then(|last_call| last_call.answer.as_ref().ok())
    }

    /// The same, if the sidecar was at the pod's present epoch.
    pub(crate) fn current_status(&self) -> Option<&Status> {
        self.status().filter(|status| status.epoch == self.annotations.epoch)
    }

    /// Its sidecar took the draining epoch, and is open all the same. The coordinator's own cancels use even epochs.
    pub(crate) fn is_cancelled_by_hand(&self) -> bool {
        let is_open = |status: &Status| matches!(status.state, State::Open | State::Reopening);
        self.annotations.is_leaving() && self.current_status().is_some_and(is_open)
    }

    pub(crate) fn seal_has_begun(&self) -> bool {
        self.status().is_some_and(|status| matches!(status.state, State::Sealing | State::Sealed))
    }

    /// The epoch of a new drain.
    pub(crate) fn next_odd_epoch(&self) -> u64 {
        let next = self.next_epoch();
        if next.is_multiple_of(2) { next + 1 } else { next }
    }

    /// The epoch of a new cancel.
    pub(crate) fn next_even_epoch(&self) -> u64 {
        let next = self.next_epoch();
        if next.is_multiple_of(2) { next } else { next.saturating_add(1) }
    }

    /// The first epoch above both the pod's and its sidecar's.
    fn next_epoch(&self) -> u64 {
        self.annotations.epoch.max(self.status().map_or(0, |status| status.epoch)).saturating_add(1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lifecycle {
    Unscheduled,
    #[default]
    Scheduled,
    /// Failed or Succeeded.
    Finished,
    Terminating,
}

/// What answers the coordinator's calls to a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endpoint {
    #[default]
    Sidecar,
    /// The application's own prepare endpoints, which have no epoch and no seal.
    Application,
    /// It is older than the opt-in, so the coordinator runs the template's hooks and check from outside.
    Adopted,
    Missing,
}
