//! The coordinator's time, and its written form.

use std::time::{Duration, SystemTime};

use drainwell_core::Time;
use jiff::Timestamp;
use tokio::time::Instant;

/// A replica's only source of time. It advances with tokio's clock, so a jump of the system's moves no timer.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    started: Instant,
    time_at_start: Time,
    follows_system: bool,
}

impl Clock {
    pub fn system() -> Self {
        Self { follows_system: true, ..Self::starting_at(system_time()) }
    }

    /// A clock that never reads the system's, for a runtime whose time is paused.
    pub fn starting_at(time: Time) -> Self {
        Self { started: Instant::now(), time_at_start: time, follows_system: false }
    }

    pub fn now(&self) -> Time {
        self.time_at_start + self.started.elapsed()
    }

    /// The time of day, jumps included, to compare with one that an application gave.
    pub(crate) fn wall(&self) -> Time {
        if self.follows_system { system_time() } else { self.now() }
    }
}

fn system_time() -> Time {
    Time(0) + SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO)
}

/// RFC 3339, with a fraction only if there is one.
pub fn format(time: Time) -> String {
    timestamp(time).to_string()
}

pub fn timestamp(time: Time) -> Timestamp {
    i64::try_from(time.0).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok()).unwrap_or(Timestamp::MAX)
}

/// Without the fraction of a second.
pub fn whole(time: Time) -> Time {
    Time::from_secs(time.0 / 1000)
}

pub fn parse(text: &str) -> Option<Time> {
    text.trim().parse().ok().map(from_timestamp)
}

pub fn from_timestamp(timestamp: Timestamp) -> Time {
    Time(u64::try_from(timestamp.as_millisecond()).unwrap_or(0))
}
