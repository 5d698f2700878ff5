//! Hooks and checks: what is asked of the application, and what its answers mean.
//!
//! A key is a list of [`Entry`]s, whether it was written as one line or as YAML, and whether it is a hook or a check.
//! The sidecar, or for a pod without one the coordinator, carries out an entry's [`Handler`] and gathers an [`Answer`]. [`Entry::judge`] makes a [`Reading`] of
//! that, and [`Progress`] follows a check's readings through time.

mod answer;
mod describe;
mod expression;
mod handler;
mod judge;
mod progress;
mod read;
mod report;
mod secrets;
mod set;
mod text;
mod write;
mod yaml;

use std::time::Duration;

pub use answer::{Answer, Gatherer, MAX_ANSWER};
pub use expression::Expression;
pub use handler::{Handler, Request, Signal};
pub use judge::{Reading, Verdict, read};
pub use progress::{Losses, Progress};
pub use report::{Exit, HookRequest, HookStatus, UnprovenCheck};
pub use secrets::Secrets;
pub use set::HookSettings;
pub use text::{BUILT_IN_VARIABLES, Text, Variables};

use crate::settings::Condition;

/// How long one call of a hook may take, unless it has a timeout of its own.
pub const HOOK_TIMEOUT: Duration = Duration::from_secs(600);
/// How long one HTTP read of a check may take. Shorter than a seal waits, so that one that hangs is reported as such.
const HTTP_CHECK_TIMEOUT: Duration = Duration::from_secs(3);
/// How long one command of a check may take.
const EXEC_CHECK_TIMEOUT: Duration = Duration::from_secs(30);

/// What a list is for, which decides the fields that its entries may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Its entries run in order, each until it succeeds.
    Hook,
    /// Its entries are conditions, which must all hold.
    Check,
}

/// One call of a hook, or one condition of a check.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub handler: Handler,
    pub expect: Expect,
    /// A value that must stand still for `hold_for`.
    pub unchanged: Option<Expression>,
    /// The field `for`: how long the condition must have held without a break.
    pub hold_for: Duration,
    /// A counter of what the application itself throws away.
    pub losses: Option<Expression>,
    /// The condition cannot be read until `on-prepare` has run.
    pub after_prepare: bool,
    pub timeout: Option<Duration>,
}

/// What counts as a good answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Expect {
    /// A 2xx status, or the exit code 0.
    Success,
    /// The one-line comparison of a metric with a number.
    Threshold(Condition),
    Expression(Expression),
}

impl Entry {
    fn new(handler: Handler) -> Self {
        Self {
            handler,
            expect: Expect::Success,
            unchanged: None,
            hold_for: Duration::ZERO,
            losses: None,
            after_prepare: false,
            timeout: None,
        }
    }

    /// How long one read of this condition may take.
    pub fn check_timeout(&self) -> Duration {
        self.timeout.unwrap_or(if self.handler.needs_runner() { EXEC_CHECK_TIMEOUT } else { HTTP_CHECK_TIMEOUT })
    }

    /// Whether the condition can be read in a pod that is still open.
    pub fn is_early(&self) -> bool {
        !self.after_prepare && self.handler != Handler::Exit
    }

    /// Whether judging an answer means running CEL.
    pub fn has_expressions(&self) -> bool {
        self.expressions().next().is_some()
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let expect = match &self.expect {
            Expect::Expression(expression) => Some(expression),
            Expect::Success | Expect::Threshold(_) => None,
        };
        expect.into_iter().chain(&self.unchanged).chain(&self.losses)
    }

    /// The names in its `$(NAME)`s.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let in_handler = self.handler.texts().into_iter().flat_map(Text::variables);
        in_handler.chain(self.expressions().flat_map(Expression::variables))
    }
}

/// The value of one key. It prints as text that [`Entries::parse`] reads back as a check, with ports as numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entries(Vec<Entry>);

impl Entries {
    /// Whether the application is to exit once it is drained.
    pub fn waits_for_exit(&self) -> bool {
        self.iter().any(|entry| entry.handler == Handler::Exit)
    }

    pub fn needs_runner(&self) -> bool {
        self.iter().any(|entry| entry.handler.needs_runner())
    }

    /// Whether any condition can be read in a pod that is still open.
    pub fn has_early(&self) -> bool {
        self.iter().any(Entry::is_early)
    }

    /// The check of a pod whose own, `self`, has never worked. Conditions that could not be tried early are not known
    /// to be wrong, so they stay, in place of the template's of that kind.
    pub fn corrected_by(&self, template: &Self) -> Self {
        let kept: Vec<_> = self.iter().filter(|entry| !entry.is_early()).cloned().collect();
        let taken = template.iter().filter(|entry| entry.is_early() || kept.is_empty()).cloned();
        Self(taken.chain(kept.iter().cloned()).collect())
    }
}

impl std::ops::Deref for Entries {
    type Target = [Entry];

    fn deref(&self) -> &[Entry] {
        &self.0
    }
}

/// How long the choice of pods waits to hear whether one is idle. Many commands need a second just to start.
pub fn idle_patience(runs_commands: bool) -> Duration {
    Duration::from_secs(if runs_commands { 10 } else { 1 })
}

/// The known word that `written` is most likely a slip for.
pub fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |word: &str| strsim::osa_distance(&written.to_lowercase(), &word.to_lowercase());
    known.into_iter().min_by_key(|word| distance(word)).filter(|word| distance(word) <= (word.len() / 3).max(1))
}

/// "did you mean X?", or else the whole choice.
fn suggest(written: &str, known: &[&str]) -> String {
    match nearest(written, known.iter().copied()) {
        Some(word) => format!("did you mean {word}?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}
