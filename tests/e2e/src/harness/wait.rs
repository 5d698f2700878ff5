//! Waits with limits.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// The limit of a wait that names none. It only matters when a test fails, so it allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What a wait's closure returns: `true`, `Some` or `Ok` ends it, and an `Err` is shown if time runs out.
pub trait Outcome {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|seen| format!("; last saw {seen:?}"))
    }
}

/// Long waits look less often, to leave the CPU to the cluster.
fn pause(started: Instant) {
    std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(200), secs(1)));
}

#[track_caller]
pub fn wait<O: Outcome>(what: &str, look: impl FnMut() -> O) -> O::Value {
    wait_within(PATIENCE, what, look)
}

#[track_caller]
pub fn wait_within<O: Outcome>(limit: Duration, what: &str, mut look: impl FnMut() -> O) -> O::Value {
    let started = Instant::now();
    loop {
        match look().into_result() {
            Ok(value) => return value,
            Err(seen) => assert!(started.elapsed() < limit, "waited {limit:?} for {what}{seen}"),
        }
        pause(started);
    }
}

#[track_caller]
pub fn wait_eq<T: PartialEq<U> + Debug, U: Debug + ?Sized>(what: &str, wanted: &U, mut look: impl FnMut() -> T) {
    wait(&format!("{what} to be {wanted:?}"), || {
        let seen = look();
        if seen == *wanted { Ok(()) } else { Err(seen) }
    });
}

/// Asserts that something holds now, and throughout the period.
#[track_caller]
pub fn stays<O: Outcome>(period: Duration, what: &str, mut look: impl FnMut() -> O) {
    let started = Instant::now();
    loop {
        if let Err(seen) = look().into_result() {
            panic!("after {:.1?} it no longer held that {what}{seen}", started.elapsed());
        }
        if started.elapsed() >= period {
            return;
        }
        pause(started);
    }
}
