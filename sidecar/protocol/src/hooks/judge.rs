//! What one answer says of one entry.

use std::time::Duration;

use cel::Value;

use super::answer::Answer;
use super::expression::{Expression, Scope};
use super::handler::Handler;
use super::secrets::Secrets;
use super::text::Variables;
use super::{Entry, Expect};
use crate::machine::JobOutcome;
use crate::settings::Condition;

/// Statuses that say that the question was wrong or not allowed, and nothing of the application's work.
const WRONG_CALL: [i32; 7] = [400, 401, 403, 404, 405, 415, 501];
/// What a shell exits with when it cannot find or run a program.
const WRONG_COMMAND: [i32; 2] = [126, 127];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Holds,
    Fails,
    /// It never passes, and it may mean that the entry is written wrongly.
    Unknown,
}

/// One reading of one entry.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub verdict: Verdict,
    /// What was seen, in words that anybody may read: with nothing of the answer's text, and no variable's value.
    pub detail: String,
    /// The start of an answer that did not hold, masked. It is for the pod's own log alone.
    pub quote: Option<String>,
    /// The HTTP status or the exit code, if there was an answer.
    pub(super) status: Option<i32>,
    /// The value of `unchanged`, and how it is shown.
    pub(super) unchanged: Option<(Value, String)>,
    pub(super) losses: Option<f64>,
}

impl Reading {
    pub fn new(verdict: Verdict, detail: String) -> Self {
        Self { verdict, detail, quote: None, status: None, unchanged: None, losses: None }
    }
}

impl Entry {
    pub fn judge(&self, answer: &Answer, variables: &Variables, secrets: &Secrets) -> Reading {
        let (succeeded, wrong, verb) = match self.handler {
            Handler::Http(_) => ((200..300).contains(&answer.status), &WRONG_CALL[..], "answered"),
            Handler::Signal(_) => return Reading::new(Verdict::Holds, format!("sent {}", self.handler)),
            Handler::Exec(_) | Handler::Exit => (answer.status == 0, &WRONG_COMMAND[..], "exited with"),
        };
        let told = || format!("{} {verb} {}", self.handler, answer.status);
        let judged = Judged { answer, variables, secrets };
        let reading = match &self.expect {
            Expect::Success if succeeded => Ok(Reading::new(Verdict::Holds, told())),
            Expect::Success if !self.has_expressions() && !wrong.contains(&answer.status) => {
                Ok(Reading::new(Verdict::Fails, told()))
            }
            Expect::Threshold(condition) if succeeded => judged.threshold(condition),
            // An error page is no evidence, unless the expression has its own opinion of the status.
            Expect::Expression(expect) if succeeded || expect.uses().status => judged.expect(expect),
            Expect::Success | Expect::Threshold(_) | Expect::Expression(_) => Err(told()),
        };
        let whole = reading.and_then(|reading| {
            let unchanged = self.unchanged.as_ref().map(|value| judged.value(value)).transpose()?;
            Ok(Reading { unchanged, ..reading })
        });
        let mut reading = whole.unwrap_or_else(|why| Reading::new(Verdict::Unknown, why));
        // Losses count even while the rest is unknown.
        match self.losses.as_ref().filter(|_| succeeded).map(|losses| judged.number(losses)) {
            Some(Ok(count)) => reading.losses = Some(count),
            Some(Err(why)) if reading.verdict != Verdict::Unknown => reading = Reading::new(Verdict::Unknown, why),
            Some(Err(_)) | None => {}
        }
        let is_worth_quoting = reading.verdict != Verdict::Holds && !answer.is_metrics();
        let quote = is_worth_quoting.then(|| secrets.quote(&answer.gist())).filter(|quote| !quote.is_empty());
        Reading { quote, status: Some(answer.status), ..reading }
    }

    /// How a call of a hook went, given the reading of its answer.
    pub fn outcome(&self, Reading { verdict, detail, status, .. }: Reading) -> JobOutcome {
        let names_the_call = matches!(self.expect, Expect::Success) || detail.starts_with(&self.handler.to_string());
        JobOutcome {
            ok: verdict == Verdict::Holds,
            detail: if names_the_call { detail } else { format!("{}: {detail}", self.handler) },
            unsupported: verdict != Verdict::Holds && matches!(status, Some(405 | 501)),
        }
    }
}

/// Reads conditions in their order. `ask` makes one call for the entries that share it, within a time, and judges them.
pub async fn read<F>(entries: &[Entry], ask: impl Fn(Vec<Entry>, Duration) -> F) -> Vec<Reading>
where
    F: Future<Output = Vec<Reading>>,
{
    let mut readings = vec![None; entries.len()];
    while let Some(first) = readings.iter().position(Option::is_none) {
        let sharing = entries.iter().cloned().enumerate().filter(|(_, entry)| entry.handler == entries[first].handler);
        let (indices, group): (Vec<_>, Vec<_>) = sharing.unzip();
        let timeout = group.iter().map(Entry::check_timeout).max().unwrap_or_default();
        for (index, reading) in indices.into_iter().zip(ask(group, timeout).await) {
            readings[index] = Some(reading);
        }
    }
    readings.into_iter().flatten().collect()
}

struct Judged<'a> {
    answer: &'a Answer,
    variables: &'a Variables,
    secrets: &'a Secrets,
}

impl Judged<'_> {
    fn threshold(&self, condition: &Condition) -> Result<Reading, String> {
        let selector = condition.selector();
        let check =
            condition.judge(self.answer.sum(selector).map_err(|why| format!("{selector} is unknown: {why}"))?)?;
        Ok(Reading::new(if check.passing { Verdict::Holds } else { Verdict::Fails }, check.detail))
    }

    fn expect(&self, expression: &Expression) -> Result<Reading, String> {
        let (scope, value) = self.evaluate(expression)?;
        let verdict = match value {
            Value::Bool(true) => Verdict::Holds,
            Value::Bool(false) => Verdict::Fails,
            _ => return Err(format!("{expression} is unknown: it gives {}, not true or false", scope.show(&value))),
        };
        Ok(Reading::new(verdict, format!("{expression} is {}: {}", scope.show(&value), scope.present_values())))
    }

    fn value(&self, expression: &Expression) -> Result<(Value, String), String> {
        let (scope, value) = self.evaluate(expression)?;
        let shown = scope.show(&value);
        Ok((value, shown))
    }

    fn number(&self, expression: &Expression) -> Result<f64, String> {
        let (value, shown) = self.value(expression)?;
        Scope::number(&value).ok_or_else(|| format!("{expression} is unknown: it gives {shown}, not a number"))
    }

    fn evaluate<'a>(&'a self, expression: &'a Expression) -> Result<(Scope<'a>, Value), String> {
        let unknown = |why: String| format!("{expression} is unknown: {why}");
        let scope = Scope::new(expression, self.answer, self.variables, self.secrets).map_err(unknown)?;
        let value = scope.value().map_err(unknown)?;
        Ok((scope, value))
    }
}
