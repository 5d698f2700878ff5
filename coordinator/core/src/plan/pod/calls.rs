//! Calls to a pod: what the token says, and how often it is sent.

use std::time::Duration;

use drainwell_protocol::status::Status;
use drainwell_protocol::token::{Action, Claims};

use crate::departure::{Departure, Readiness};
use crate::plan::actions::Actions;
use crate::time::millis;
use crate::{LastCall, Pod, Step, Time, backoff};

/// The pause after a first failed call. It doubles with each further one.
const FIRST_RETRY: Duration = Duration::from_millis(200);

/// How long after the last call the next one is made.
#[derive(Clone, Copy)]
pub(in crate::plan) struct Pace {
    after_success: Duration,
    longest_retry: Duration,
}

impl Pace {
    pub const AT_ONCE: Self = Self::millis(0, 2000);
    pub const SOON: Self = Self::millis(200, 2000);
    /// The sidecar holds a prepare open, and answers the moment that it is draining.
    pub const LONG_POLL: Self = Self::millis(200, 200);
    /// For a draining pod, so that a cancel by hand is noticed.
    pub const POLL: Self = Self::millis(2000, 2000);
    /// Once only the drained check is left.
    pub const POLL_CHECK: Self = Self::millis(500, 2000);
    /// For an open pod that is running `on-start`.
    pub const STARTING: Self = Self::millis(1000, 2000);
    /// For an open pod whose check has never worked.
    pub const SELDOM: Self = Self::millis(20_000, 20_000);
    pub const CANCEL: Self = Self::millis(200, 3000);
    /// For a terminating pod, whose drain may be waiting for the word.
    pub const NOTICE: Self = Self::millis(200, 1000);
    /// For an application that refuses for good, in case it was restarted or mended.
    pub const RARELY: Self = Self::millis(200, 60_000);

    const fn millis(after_success: u64, longest_retry: u64) -> Self {
        Self {
            after_success: Duration::from_millis(after_success),
            longest_retry: Duration::from_millis(longest_retry),
        }
    }

    fn next_call(self, pod: &Pod, now: Time) -> Time {
        // A call that lies ahead was made before this clock was set back.
        match pod.last_call.as_ref().filter(|last| last.epoch == pod.annotations.epoch && last.at <= now) {
            None => now,
            Some(last) => self.after(last),
        }
    }

    pub fn after(self, last: &LastCall) -> Time {
        last.at
            + if last.accepted { self.after_success } else { backoff(FIRST_RETRY, last.failures, self.longest_retry) }
    }
}

pub(super) fn to_departing(departure: &Departure, action: Action, pace: Pace, now: Time) -> Actions {
    let pod = departure.pod;
    Actions::step_at(pace.next_call(pod, now), now, || {
        let delay_ms = departure.delay.map_or(0, millis);
        let claims = Claims { delay_ms, held: fails_readiness(departure), ..claims(pod, action) };
        Step::Call { pod: pod.object_version.clone(), claims }
    })
}

pub(in crate::plan) fn to_staying(pod: &Pod, action: Action, pace: Pace, now: Time) -> Actions {
    Actions::step_at(pace.next_call(pod, now), now, || step(pod, action))
}

/// A call to a pod that is not draining.
pub(in crate::plan) fn step(pod: &Pod, action: Action) -> Step {
    Step::Call { pod: pod.object_version.clone(), claims: claims(pod, action) }
}

pub(in crate::plan) fn notice(pod: &Pod, rests_on_workload: bool) -> Step {
    Step::Notify { pod: pod.object_version.clone(), claims: claims(pod, Action::Status), rests_on_workload }
}

/// Whether the next token would tell the sidecar something that it must act on.
pub(super) fn is_uninformed(departure: &Departure, status: &Status) -> bool {
    status.restarts < departure.pod.restarts || status.held != fails_readiness(departure)
}

/// On the wire this is called `held`.
fn fails_readiness(departure: &Departure) -> bool {
    departure.readiness == Readiness::Withdrawn
}

fn claims(pod: &Pod, action: Action) -> Claims {
    let (uid, epoch) = (pod.uid().to_owned(), pod.annotations.epoch);
    Claims { uid, epoch, action, delay_ms: 0, restarts: pod.restarts, held: false }
}
