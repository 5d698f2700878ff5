//! How a restart asks for a pod's drain: with the note that the eviction webhook would write, and the word `restart`.
//!
//! Asking with an eviction would not do. That webhook passes what the workload does not drain.
//! The note lapses unless it is renewed, so the pod reopens by itself if this program is killed.

use drainwell_core::{EVICTION_LAPSE, EvictionDetails, Requester};
use drainwell_protocol::keys;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::pod::Pod;

/// Renewals that may fail in a row before the note lapses, and one.
const RENEWALS_PER_LAPSE: u32 = 6;

pub struct Request {
    pub allows_downtime: bool,
}

impl Request {
    /// The annotations to write; `None` if those on the pod will still do.
    pub fn note_due(&self, pod: &Pod, now: Timestamp) -> Option<Value> {
        let requester = if self.allows_downtime { Requester::RestartWithDowntime } else { Requester::Restart };
        let noted_at = pod.annotation(keys::EVICTION_REQUESTED).and_then(|time| time.parse::<Timestamp>().ok());
        let age = noted_at.map(|time| now.duration_since(time).unsigned_abs());
        let is_fresh = age.is_some_and(|age| age < EVICTION_LAPSE / RENEWALS_PER_LAPSE);
        // The other words would make the note last for an hour, or end when a node is uncordoned.
        let wanted = EvictionDetails { requester, retrying: true, ..EvictionDetails::default() };
        let says_the_same = details(pod).requester == requester;
        let note = json!({keys::EVICTION_REQUESTED: format!("{now:.0}"), keys::EVICTION_DETAILS: wanted.to_string()});
        (!is_fresh || !says_the_same).then_some(note)
    }

    pub fn is_on(pod: &Pod) -> bool {
        pod.is_active() && details(pod).requester.is_restart()
    }

    pub fn withdrawal() -> Value {
        json!({keys::EVICTION_REQUESTED: null, keys::EVICTION_DETAILS: null})
    }
}

fn details(pod: &Pod) -> EvictionDetails {
    EvictionDetails::parse(pod.annotation(keys::EVICTION_DETAILS).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note_due(details: &str, now: &str) -> Option<Value> {
        let annotations = json!({keys::EVICTION_REQUESTED: "2026-03-02T10:00:00Z", keys::EVICTION_DETAILS: details});
        Request { allows_downtime: false }
            .note_due(&Pod(json!({"metadata": {"annotations": annotations}})), now.parse().unwrap())
    }

    #[test]
    fn the_note_is_renewed_long_before_it_lapses() {
        assert_eq!(note_due("restart", "2026-03-02T10:00:19Z"), None);
        assert_eq!(
            note_due("restart", "2026-03-02T10:00:20.5Z").unwrap()[keys::EVICTION_REQUESTED],
            "2026-03-02T10:00:20Z"
        );
    }

    #[test]
    fn nothing_is_inherited_from_an_earlier_request() {
        for earlier in ["repeated,cordoned", "restart,downtime"] {
            assert_eq!(note_due(earlier, "2026-03-02T10:00:01Z").unwrap()[keys::EVICTION_DETAILS], "retrying,restart");
        }
    }
}
