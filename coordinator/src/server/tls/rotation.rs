//! When the coordinator's own certificate is replaced, as a pure function of what is stored and the time.
//!
//! A certificate is trusted before any replica serves it, and for a while after the last one has stopped, so that no
//! admission fails during a rotation.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The version of [`Stored`]'s format.
pub const VERSION: u32 = 1;
/// How many settling periods a replaced certificate stays trusted, for a replica that is slow to see the change.
const RETIREMENT: u32 = 10;

/// A self-signed certificate and its key, in PEM. Times are Unix seconds.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
    pub issued: i64,
    pub expires: i64,
}

/// What the replicas share through a Secret.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub version: u32,
    pub serving: Pair,
    pub next: Option<Pair>,
    pub retired: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Make the next certificate, and have it trusted.
    Issue,
    /// Serve the next certificate.
    Promote,
    /// Stop trusting the previous one.
    Forget,
    Wait(Duration),
}

impl Stored {
    pub fn new(serving: Pair, next: Option<Pair>) -> Self {
        Self { version: VERSION, serving, next, retired: None }
    }

    /// Every certificate that some replica may be serving, now or soon.
    pub fn bundle(&self) -> String {
        let next = self.next.as_ref().map(|pair| pair.certificate.as_str());
        [Some(self.serving.certificate.as_str()), next, self.retired.as_deref()].into_iter().flatten().collect()
    }

    /// `trusted_for` is how long the webhook configurations have held this state's bundle, and `settle` how long API
    /// servers are given to notice.
    pub fn step(&self, now: i64, trusted_for: Duration, settle: Duration) -> Step {
        let until = |time: i64| Duration::from_secs(u64::try_from(time.saturating_sub(now)).unwrap_or(0));
        let Pair { issued, expires, .. } = self.serving;
        let after = |wait: Duration, step| if wait.is_zero() { step } else { Step::Wait(wait) };
        if let Some(next) = &self.next {
            // An expired certificate fails every admission. If that is near, the API servers get half the time that
            // is left to trust the next one, and the replicas the other half to serve it.
            return after(settle.saturating_sub(trusted_for).min(until(next.issued.midpoint(expires))), Step::Promote);
        }
        let renewal = until(expires - (expires - issued) / 3);
        let retirement = (settle * RETIREMENT).saturating_sub(trusted_for);
        if self.retired.is_some() && retirement < renewal {
            after(retirement, Step::Forget)
        } else {
            after(renewal, Step::Issue)
        }
    }

    pub fn promote(&mut self) {
        if let Some(next) = self.next.take() {
            self.retired = Some(std::mem::replace(&mut self.serving, next).certificate);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTLE: Duration = Duration::from_secs(60);
    const LIFETIME: i64 = 9000;

    fn pair(issued: i64) -> Pair {
        Pair { certificate: format!("<{issued}>"), key: String::new(), issued, expires: issued + LIFETIME }
    }

    #[test]
    fn every_certificate_is_trusted_before_it_is_served_and_after() {
        let mut stored = Stored::new(pair(0), None);
        let (mut now, mut changed, mut promotions) = (0, 0, 0);
        let mut replaced: Option<(String, i64)> = None;
        while now < 10 * LIFETIME {
            assert!(now < stored.serving.expires);
            let trusted_for = Duration::from_secs((now - changed).cast_unsigned());
            match stored.step(now, trusted_for, SETTLE) {
                Step::Wait(wait) => {
                    now += wait.as_secs().cast_signed();
                    continue;
                }
                Step::Issue => stored.next = Some(pair(now)),
                Step::Promote => {
                    assert!(trusted_for >= SETTLE);
                    assert!(stored.bundle().contains(&stored.next.as_ref().unwrap().certificate));
                    replaced = Some((stored.serving.certificate.clone(), now));
                    stored.promote();
                    promotions += 1;
                }
                Step::Forget => stored.retired = None,
            }
            changed = now;
            if let Some((certificate, since)) = &replaced {
                assert_eq!(stored.bundle().contains(certificate), now - since < 600);
            }
        }
        assert_eq!(promotions, 14);
    }

    #[test]
    fn a_certificate_that_is_about_to_expire_is_replaced_before_it_does() {
        let stored = Stored::new(pair(0), Some(pair(LIFETIME - 20)));
        assert_eq!(stored.step(LIFETIME - 20, Duration::ZERO, SETTLE), Step::Wait(Duration::from_secs(10)));
        assert_eq!(stored.step(LIFETIME - 10, Duration::from_secs(10), SETTLE), Step::Promote);
    }

    #[test]
    fn a_certificate_that_expired_during_an_outage_is_replaced_without_waiting() {
        let mut stored = Stored::new(pair(0), None);
        assert_eq!(stored.step(2 * LIFETIME, Duration::ZERO, SETTLE), Step::Issue);
        stored.next = Some(pair(2 * LIFETIME));
        assert_eq!(stored.step(2 * LIFETIME, Duration::ZERO, SETTLE), Step::Promote);
    }
}
