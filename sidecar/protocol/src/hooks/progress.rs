//! Follows a check's readings through a drain: how long each condition has held, and what was lost meanwhile.

use std::collections::BTreeMap;
use std::time::Duration;

use cel::Value;
use serde::{Deserialize, Serialize};

use super::judge::{Reading, Verdict};
use super::secrets::one_line;
use super::{Entry, Expect};
use crate::duration;
use crate::status::Check;

/// The longest detail of a whole check, in characters.
const MAX_DETAIL: usize = 900;

/// Since when each condition has held. Begin a new one whenever the drain, the application or the check is new.
#[derive(Debug, Default)]
pub struct Progress {
    streaks: Vec<Option<Streak>>,
}

#[derive(Debug)]
struct Streak {
    /// When its first reading had ended.
    since_ms: u64,
    value: Option<Value>,
}

impl Progress {
    /// Takes one reading of each condition, all made between `began_ms` and `ended_ms` on the boot clock.
    /// The detail lists the conditions that do not hold, or all of them once they do.
    pub fn advance(&mut self, entries: &[Entry], readings: &[Reading], began_ms: u64, ended_ms: u64) -> Check {
        self.streaks.resize_with(entries.len(), || None);
        let (mut held, mut failing) = (Vec::new(), Vec::new());
        for ((entry, reading), streak) in entries.iter().zip(readings).zip(&mut self.streaks) {
            if reading.verdict != Verdict::Holds {
                *streak = None;
                failing.push(reading.detail.clone());
                continue;
            }
            let value = reading.unchanged.as_ref().map(|(value, _)| value.clone());
            streak.take_if(|streak| streak.value != value);
            let since_ms = streak.get_or_insert(Streak { since_ms: ended_ms, value }).since_ms;
            let lasted = Duration::from_millis(began_ms.saturating_sub(since_ms));
            let list = if lasted >= entry.hold_for { &mut held } else { &mut failing };
            list.push(describe(entry, reading, lasted));
        }
        let passing = !entries.is_empty() && held.len() == entries.len();
        Check { passing, detail: one_line(&if passing { held } else { failing }.join("; "), MAX_DETAIL) }
    }
}

/// It does not count the seconds, since each new text is a write to the Drain's status.
fn describe(entry: &Entry, reading: &Reading, lasted: Duration) -> String {
    let seen = match (&entry.unchanged, &reading.unchanged, &entry.expect) {
        (Some(expression), Some((_, shown)), Expect::Success) => format!("{expression} is {shown}"),
        (Some(expression), Some((_, shown)), _) => format!("{}, and {expression} is {shown}", reading.detail),
        _ => reading.detail.clone(),
    };
    match duration::format(entry.hold_for) {
        _ if entry.hold_for.is_zero() => seen,
        wanted if lasted >= entry.hold_for => format!("{seen}, and has stayed so for {wanted}"),
        wanted => format!("{seen}, and has yet to stay so for {wanted}"),
    }
}

/// How much the `losses` counters have risen since the drain began.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    /// Each counter's latest value, by its handler and expression.
    latest: BTreeMap<String, u64>,
    total: u64,
}

impl Losses {
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Whether this entry has a counter that has not been read in this drain.
    pub fn lacks(&self, entry: &Entry) -> bool {
        name(entry).is_some_and(|name| !self.latest.contains_key(&name))
    }

    /// A counter's first value is where it starts from. One that falls has started again from 0.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates, as it should")]
    pub fn count(&mut self, entry: &Entry, reading: &Reading) {
        let Some((name, value)) = name(entry).zip(reading.losses) else { return };
        let value = value.ceil() as u64;
        let rise = self.latest.insert(name, value).map_or(0, |before| value.checked_sub(before).unwrap_or(value));
        self.total = self.total.saturating_add(rise);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.latest.is_empty()
    }
}

fn name(entry: &Entry) -> Option<String> {
    entry.losses.as_ref().map(|losses| format!("{} {}", entry.handler, losses.source()))
}
