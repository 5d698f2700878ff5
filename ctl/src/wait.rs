//! Waiting for the coordinator: polls with a deadline, and the signals that end a wait.

use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use crate::cluster;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Paces a loop that looks at the cluster until a deadline: quickly at first, then once a second.
pub struct Poll {
    limit: Duration,
    deadline: Instant,
    pause: Duration,
}

impl Poll {
    pub fn within(limit: Duration) -> Self {
        Self { limit, deadline: Instant::now() + limit, pause: FIRST_PAUSE }
    }

    /// Lets the limit count from that much later than now.
    pub fn restart_after(&mut self, time: Duration) {
        self.deadline = Instant::now() + time + self.limit;
    }

    /// Pauses, and says whether there is time for another look.
    pub async fn again(&mut self) -> bool {
        if Instant::now() >= self.deadline {
            return false;
        }
        tokio::time::sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 3 / 2);
        true
    }

    /// Repeats a request for as long as the API server is away, within the deadline.
    pub async fn retry<T>(
        &mut self,
        request: impl AsyncFn() -> Result<T, cluster::Error>,
    ) -> Result<T, cluster::Error> {
        loop {
            match request().await {
                Err(error) if error.is_transient() && self.again().await => {}
                result => return result,
            }
        }
    }
}

/// The error of a command that a signal ended. The program then exits with 130.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Ctrl-C, a closed terminal and `kill`. Once this exists they no longer end the program, so it can tidy up.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn catch() -> anyhow::Result<Self> {
        let catch = |kind| signal(kind).context("cannot catch signals");
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::hangup())?, catch(SignalKind::terminate())?]))
    }

    /// Does the work, unless a signal comes first.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let [interrupt, hangup, terminate] = &mut self.0;
        tokio::select! {
            result = work => return result,
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
            _ = terminate.recv() => {}
        }
        Err(Interrupted.into())
    }
}
