//! Elects the one replica that acts, through a Lease.
//!
//! No two clocks are compared: a standby takes over once the Lease has not changed for its duration on the standby's
//! own monotonic clock, and the leader stops well before that, counting from when it sent its last good renewal.

#[cfg(test)]
mod tests;

use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::causes::with_causes;

/// The Lease's name, which the chart's Role repeats.
pub const NAME: &str = "drainwell";
const RETRY: Duration = Duration::from_millis(500);
const RELEASE_LIMIT: Duration = Duration::from_secs(2);

/// One replica's part in the election.
pub struct Election {
    pub api: Api<Lease>,
    pub identity: String,
    pub duration: Duration,
    pub leading: watch::Sender<bool>,
}

impl Election {
    /// Takes part until `stop`, and then hands the Lease over. `changes` follows the Lease.
    pub async fn run(self, mut changes: impl Stream<Item = Option<Lease>> + Unpin, stop: impl Future<Output = ()>) {
        let campaign = async {
            loop {
                let (lease, sent) = self.acquire(&mut changes).await;
                tracing::info!(identity = self.identity, "leading");
                self.leading.send_replace(true);
                tokio::select! {
                    () = self.hold(lease, sent) => {}
                    () = async { while changes.next().await.is_some() {} } => {}
                }
                self.leading.send_replace(false);
                tracing::warn!(identity = self.identity, "no longer leading: the Lease was not renewed");
            }
        };
        tokio::select! {
            () = campaign => {}
            () = stop => {}
        }
        self.leading.send_replace(false);
        if !matches!(timeout(RELEASE_LIMIT, self.release()).await, Ok(Ok(()))) {
            tracing::warn!("could not hand the Lease over; if this replica held it, the next waits for it to expire");
        }
    }

    /// Waits to become the holder. Gives the Lease, and when the write that won it was sent.
    async fn acquire(&self, changes: &mut (impl Stream<Item = Option<Lease>> + Unpin)) -> (Lease, Instant) {
        let mut seen = ObservedLease { version: None, expires: Instant::now() };
        loop {
            let sent = Instant::now();
            let attempt = async {
                let lease = self.api.get_opt(NAME).await?;
                if seen.held_by_another(lease.as_ref(), &self.identity, self.duration) {
                    return Ok(None);
                }
                self.write(lease).await.map(Some)
            };
            match timeout(self.duration / 3, attempt).await {
                Ok(Ok(Some(lease))) => return (lease, sent),
                Ok(Ok(None)) => loop {
                    tokio::select! {
                        () = sleep_until(seen.expires) => break,
                        Some(lease) = changes.next() => {
                            if !seen.held_by_another(lease.as_ref(), &self.identity, self.duration) {
                                break;
                            }
                        }
                    }
                },
                Ok(Err(kube::Error::Api(status))) if status.is_conflict() || status.is_already_exists() => {
                    sleep(RETRY).await;
                }
                Ok(Err(error)) => {
                    tracing::warn!(error = with_causes(&error), "cannot take part in the election; retrying");
                    sleep(RETRY * 2).await;
                }
                Err(_) => tracing::warn!("the API server did not answer about the Lease; retrying"),
            }
        }
    }

    /// Renews until another replica holds the Lease, or it could soon expire.
    async fn hold(&self, mut lease: Lease, mut sent: Instant) {
        loop {
            let renewal = async {
                sleep_until(sent + self.duration / 5).await;
                let mut known = Some(lease);
                loop {
                    let sent = Instant::now();
                    match timeout(self.duration / 4, self.renew(known.take())).await {
                        Ok(Ok(lease)) => return lease.map(|lease| (lease, sent)),
                        Ok(Err(error)) => {
                            tracing::warn!(error = with_causes(&error), "cannot renew the Lease; retrying");
                        }
                        Err(_) => tracing::warn!("the API server did not answer the Lease's renewal; retrying"),
                    }
                    sleep(RETRY).await;
                }
            };
            let Ok(Some(renewed)) = timeout_at(sent + self.duration * 2 / 3, renewal).await else { return };
            (lease, sent) = renewed;
        }
    }

    /// `None` when the Lease is no longer ours.
    async fn renew(&self, known: Option<Lease>) -> kube::Result<Option<Lease>> {
        let lease = match known {
            Some(lease) => Some(lease),
            None => self.api.get_opt(NAME).await?,
        };
        match lease {
            Some(lease) if holder(&lease) == Some(&self.identity) => self.write(Some(lease)).await.map(Some),
            _ => Ok(None),
        }
    }

    /// Names this replica as the holder, provided that the Lease is still as it was read.
    async fn write(&self, read: Option<Lease>) -> kube::Result<Lease> {
        let exists = read.is_some();
        let metadata = ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() };
        let mut lease = read.unwrap_or(Lease { metadata, spec: None });
        let now = Some(MicroTime(jiff::Timestamp::now()));
        let spec = lease.spec.get_or_insert_with(LeaseSpec::default);
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(i32::try_from(self.duration.as_millis().div_ceil(1000)).unwrap_or(i32::MAX));
        if exists {
            self.api.replace(NAME, &PostParams::default(), &lease).await
        } else {
            self.api.create(&PostParams::default(), &lease).await
        }
    }

    async fn release(&self) -> kube::Result<()> {
        loop {
            let ours = self.api.get_opt(NAME).await?.filter(|lease| holder(lease) == Some(&self.identity));
            let Some(mut lease) = ours else { return Ok(()) };
            lease.spec.get_or_insert_with(LeaseSpec::default).holder_identity = None;
            match self.api.replace(NAME, &PostParams::default(), &lease).await {
                // Our own last renewal was still in flight.
                Err(kube::Error::Api(status)) if status.is_conflict() || status.is_already_exists() => {}
                result => return result.map(|_| tracing::info!("handed the Lease over")),
            }
        }
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

/// The version of the Lease that a standby last saw, and when that version runs out.
struct ObservedLease {
    version: Option<String>,
    expires: Instant,
}

impl ObservedLease {
    /// A Lease in our own name is left from before this pod's container restarted, and is ours to take.
    fn held_by_another(&mut self, lease: Option<&Lease>, identity: &str, default_duration: Duration) -> bool {
        let Some(lease) = lease.filter(|lease| holder(lease).is_some_and(|holder| holder != identity)) else {
            return false;
        };
        if self.version != lease.resource_version() {
            let seconds = lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
            self.version = lease.resource_version();
            self.expires = Instant::now() + seconds.map_or(default_duration, Duration::from_secs);
        }
        Instant::now() < self.expires
    }
}
