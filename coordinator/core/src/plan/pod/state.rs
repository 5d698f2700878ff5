//! Where a departing pod stands, from its annotations and the last answer of its sidecar.

use std::time::Duration;

use drainwell_protocol::status::{State as Sidecar, Status};
use drainwell_protocol::token::Action;

use super::calls;
use super::skip::{SkipDrain, skip_drain_reason};
use crate::departure::Departure;
use crate::plan::context::Context;
use crate::plan::hooks;
use crate::{Endpoint, Pod, Release, Time, Wait};

/// How long a seal vouches for the drained check.
const SEAL_HOLDS: Duration = Duration::from_secs(5);

pub(in crate::plan) enum State {
    /// It must be drained, and for this reason cannot be.
    CannotDrain(Wait),
    /// It may be released as it is.
    NeedsNoDrain(Release),
    Open,
    Closed(Closed),
    Released(Released),
}

/// A pod that is annotated as leaving, and not released.
pub(in crate::plan) enum Closed {
    /// Its cause has changed, or something has rolled its annotations back behind its sidecar's epoch.
    AnnotationsOutdated,
    /// Its sidecar has not answered at this epoch, with the error if a call failed.
    Unconfirmed(Option<String>),
    CancelledByHand,
    /// Its sidecar has cut more writes than the pod says.
    CutUnrecorded {
        writes_cut: u64,
        wait: Wait,
    },
    /// Its sidecar's timestamp is not on the pod yet.
    Unstamped {
        prepared_at: Option<u64>,
        wait: Wait,
    },
    /// Its sidecar has not heard of a restart of the application, a change in readiness, or a corrected check.
    SidecarUninformed(Wait),
    /// Its sidecar is moving clients away, finishing writes or running `on-prepare`.
    StoppingIngest(Wait),
    InDelay {
        ends: Time,
        wait: Wait,
    },
    CheckFailing(Wait),
    /// Its delay is over and its check passes.
    ReadyToSeal,
    Sealed,
}

/// A pod that is annotated as released. A release stands only while its reason does.
pub(in crate::plan) enum Released {
    /// Its sidecar must be asked whether it is still sealed.
    Unconfirmed,
    /// Its claims must be read again.
    ClaimsUnread,
    Lapsed,
    Standing(Release),
}

impl State {
    pub fn of(context: Context, departure: &Departure) -> Self {
        let pod = departure.pod;
        let skip = skip_drain_reason(context, departure);
        let is_leaving = pod.annotations.is_leaving();
        if is_leaving && let Some(release) = pod.annotations.released {
            return Self::Released(Released::of(context, departure, release, skip));
        }
        match skip {
            SkipDrain::Yes(release) => Self::NeedsNoDrain(release),
            SkipDrain::ClaimsUnread if !is_leaving => Self::CannotDrain(Wait::Claims),
            _ if pod.endpoint == Endpoint::Missing => Self::CannotDrain(Wait::NoSidecar {
                why: context.workload.config_of(pod).why_not_from_outside().unwrap_or_default(),
            }),
            _ if is_leaving => Self::Closed(Closed::of(context, departure)),
            // Its delay would pass before the application had begun on what its claim holds.
            _ if !pod.started && pod.is_down_with_no_check() => Self::CannotDrain(down_with_no_check()),
            _ => Self::Open,
        }
    }

    /// The release with which the pod goes, once nothing of its own is left to wait for.
    pub fn goes_as(&self) -> Option<Release> {
        match self {
            Self::Closed(Closed::ReadyToSeal | Closed::Sealed) => Some(Release::Drained),
            Self::NeedsNoDrain(release) | Self::Released(Released::Standing(release)) => Some(*release),
            Self::CannotDrain(_) | Self::Open | Self::Closed(_) | Self::Released(_) => None,
        }
    }

    pub fn standing_release(&self) -> Option<Release> {
        if let Self::Released(Released::Standing(release)) = self { Some(*release) } else { None }
    }
}

impl Closed {
    fn of(context: Context, departure: &Departure) -> Self {
        let (pod, now) = (departure.pod, context.now);
        if super::leave::closed_annotations(departure, now) != pod.annotations {
            return Self::AnnotationsOutdated;
        }
        let Some(status) = pod.current_status() else {
            return Self::Unconfirmed(pod.last_call.as_ref().and_then(|call| call.answer.clone().err()));
        };
        if pod.is_cancelled_by_hand() {
            return Self::CancelledByHand;
        }
        let progress = Self::progress(departure, status, now);
        let prepared_at = (status.timestamp > 0).then_some(status.timestamp);
        if status.writes_cut > pod.annotations.writes_cut {
            Self::CutUnrecorded { writes_cut: status.writes_cut, wait: progress.into_wait() }
        } else if prepared_at != pod.annotations.prepared_at {
            Self::Unstamped { prepared_at, wait: progress.into_wait() }
        } else if calls::is_uninformed(departure, status) || hooks::awaits_correction(context, pod) {
            Self::SidecarUninformed(progress.into_wait())
        } else {
            progress
        }
    }

    /// How far the sidecar says that the drain has come.
    fn progress(departure: &Departure, status: &Status, now: Time) -> Self {
        let Some(ends) = delay_ends(departure) else {
            return Self::StoppingIngest(match &status.problem {
                Some(problem) => Wait::Hook { problem: problem.clone() },
                None => Wait::for_writes(status.in_flight, Duration::from_millis(status.oldest_write_ms)),
            });
        };
        if now < ends {
            return Self::InDelay { ends, wait: Wait::Delay { delay: departure.delay.unwrap_or_default() } };
        }
        match &status.check {
            Some(check) if !check.passing && is_in_usual_time(departure, status) => {
                Self::CheckFailing(Wait::Finishing { detail: check.detail.clone() })
            }
            Some(check) if !check.passing => Self::CheckFailing(Wait::Check { detail: check.detail.clone() }),
            // Time empties only an application that runs.
            None if departure.pod.is_down_with_no_check() => Self::CheckFailing(down_with_no_check()),
            _ if was_just_sealed(departure.pod, status, now) => Self::Sealed,
            _ => Self::ReadyToSeal,
        }
    }

    fn into_wait(self) -> Wait {
        match self {
            Self::StoppingIngest(wait) | Self::InDelay { wait, .. } | Self::CheckFailing(wait) => wait,
            _ => Wait::Seal,
        }
    }
}

impl Released {
    fn of(context: Context, departure: &Departure, release: Release, skip: SkipDrain) -> Self {
        if release != Release::Drained {
            return match skip {
                SkipDrain::Yes(reason) if reason == release => Self::Standing(release),
                SkipDrain::ClaimsUnread => Self::ClaimsUnread,
                SkipDrain::Yes(_) | SkipDrain::No => Self::Lapsed,
            };
        }
        let pod = departure.pod;
        if !context.is_valid_for(departure) || pod.release().is_none() {
            return Self::Lapsed;
        }
        let Some(call) = pod.last_call.as_ref().filter(|call| call.epoch == pod.annotations.epoch) else {
            return Self::Unconfirmed;
        };
        match &call.answer {
            Ok(status) if calls::is_uninformed(departure, status) => Self::Unconfirmed,
            Ok(status) if status.state != Sidecar::Sealed => Self::Lapsed,
            // Only the coordinator can reopen a sealed pod, so one that does not answer is still drained.
            Ok(_) | Err(_) => Self::Standing(release),
        }
    }
}

/// When the pod's delay ends, from the time that its sidecar says has passed. `None` until its ingest has stopped.
pub(in crate::plan) fn delay_ends(departure: &Departure) -> Option<Time> {
    let (call, status) = (departure.pod.last_call.as_ref()?, departure.pod.current_status()?);
    let left = departure.delay?.saturating_sub(Duration::from_millis(status.elapsed_ms));
    matches!(status.state, Sidecar::Draining | Sidecar::Sealing | Sidecar::Sealed).then(|| call.at + left)
}

/// `delete-grace` is what its owner expects the pod's work to take, so until then a failing check is no alarm.
fn is_in_usual_time(departure: &Departure, status: &Status) -> bool {
    let usual = departure.delay.unwrap_or_default() + departure.pod.deletion.delete_grace;
    Duration::from_millis(status.elapsed_ms) < usual && departure.pod.is_running()
}

fn down_with_no_check() -> Wait {
    Wait::ApplicationDown { detail: "it has no drained-when".to_owned() }
}

fn was_just_sealed(pod: &Pod, status: &Status, now: Time) -> bool {
    let is_fresh_seal =
        |call: &crate::LastCall| call.action == Action::Seal && call.accepted && now < call.at + SEAL_HOLDS;
    status.state == Sidecar::Sealed && pod.last_call.as_ref().is_some_and(is_fresh_seal)
}
