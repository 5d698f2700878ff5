//! Limits the steps that talk to the API server at once, and has reports give way to a burst of them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use drainwell_core::Time;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::clock::Clock;

const WRITERS: usize = 32;
/// The workloads' controllers need the API server for a while after the last step of a burst.
const AFTERMATH: Duration = Duration::from_millis(1500);
const GIVE_WAY_LIMIT: Duration = Duration::from_secs(5);

pub struct WriteLimiter {
    permits: Semaphore,
    /// When more than half of the permits were last in use, as a [`Time`].
    busy_at: AtomicU64,
    clock: Clock,
}

impl WriteLimiter {
    pub fn new(clock: Clock) -> Self {
        Self { permits: Semaphore::new(WRITERS), busy_at: AtomicU64::new(0), clock }
    }

    pub async fn acquire(&self) -> SemaphorePermit<'_> {
        let permit = self.permits.acquire().await.expect("the semaphore is never closed");
        if self.permits.available_permits() < WRITERS / 2 {
            self.busy_at.store(self.clock.now().0, Ordering::Relaxed);
        }
        permit
    }

    /// When a report that has waited since `since` may be written, if no further steps come.
    pub fn burst_end(&self, since: Time) -> Time {
        (Time(self.busy_at.load(Ordering::Relaxed)) + AFTERMATH).min(since + GIVE_WAY_LIMIT)
    }

    pub async fn wait_out_burst(&self, since: Time) {
        while self.clock.now() < self.burst_end(since) {
            tokio::time::sleep(self.burst_end(since).since(self.clock.now())).await;
        }
    }
}
