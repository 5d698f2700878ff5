//! A rehearsal closes one pod, times its check, and reopens it.
//!
//! A person asks with the pod annotation [`keys::REHEARSE`](crate::keys::REHEARSE), whose value is the longest that the
//! pod may be closed. The coordinator answers in [`keys::REHEARSAL`](crate::keys::REHEARSAL), and removes the request
//! when the rehearsal ends. Whoever removes it sooner stops the rehearsal.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::duration;

/// The longest limit that a request may give.
const LONGEST: Duration = Duration::from_secs(3600);

/// Reads a request's limit.
pub fn limit(text: &str) -> Result<Duration, String> {
    match duration::parse(text) {
        Ok(limit) if limit.is_zero() || limit > LONGEST => {
            Err(format!("its time limit must be more than 0s and at most {}", duration::format(LONGEST)))
        }
        Ok(limit) => Ok(limit),
        Err(error) => Err(format!("its time limit cannot be read: {error}")),
    }
}

/// What the coordinator keeps on the pod, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Record {
    /// Since this Unix time, on the coordinator's clock.
    Running {
        since_ms: u64,
    },
    Ended(Finding),
}

/// What a rehearsal showed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub outcome: Outcome,
    /// A sentence that reads on from the pod's name.
    pub message: String,
    /// From the start until ingest had stopped and `on-prepare` had run, if it came so far.
    pub closing_ms: Option<u64>,
    /// From then until the check passed.
    pub check_ms: Option<u64>,
    /// How much the `losses` counters rose.
    pub lost: u64,
    pub writes_cut: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    /// Ingest stopped, and the pod has no check to time.
    Unchecked,
    OutOfTime,
    /// A person ended it, or the pod was needed.
    Stopped,
    /// The pod was never closed.
    Refused,
}

impl Finding {
    /// Twice what the check took, since one rehearsal sees only one load, rounded up to a figure that people write.
    pub fn suggested_delay(&self) -> Option<Duration> {
        let seconds = self.check_ms?.saturating_mul(2).div_ceil(1000).max(1);
        let step = if seconds <= 60 { 10 } else { 60 };
        Some(Duration::from_secs(seconds.next_multiple_of(step)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suggested_delay_is_a_round_figure_of_at_least_twice_the_time() {
        let stored = r#"{"state":"ended","outcome":"passed","message":"","lost":0,"writesCut":0}"#;
        let Ok(Record::Ended(finding)) = serde_json::from_str(stored) else { panic!("{stored} is not read") };
        let suggested = |check_ms| Finding { check_ms, ..finding.clone() }.suggested_delay().map(duration::format);
        assert_eq!(suggested(None), None);
        for (check_ms, delay) in [(0, "10s"), (5001, "20s"), (30_000, "1m"), (31_000, "2m")] {
            assert_eq!(suggested(Some(check_ms)).unwrap(), delay);
        }
    }
}
