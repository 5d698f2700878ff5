//! Takes in an answer piece by piece, and keeps only what its entries will ask about.

use std::borrow::Cow;

use super::text::{Text, Variables};
use super::{Entry, Expect};
use crate::settings::{Selector, Sum, is_sample};

/// The most of an answer that `body` and `json` can see, and the longest line on a page of metrics.
pub const MAX_ANSWER: usize = 256 * 1024;
/// What is kept of an answer that will only be quoted.
const START: usize = 1024;

/// What an application or a command answered.
#[derive(Debug, Default)]
pub struct Answer {
    /// The HTTP status, or the exit code.
    pub(super) status: i32,
    /// The start of the body or of the standard output.
    kept: Vec<u8>,
    is_cut: bool,
    /// A command's standard error.
    complaint: String,
    series: Vec<Series>,
    has_samples: bool,
    has_long_line: bool,
}

#[derive(Debug)]
struct Series {
    written: Selector,
    /// With the variables in its labels filled in.
    filled: Selector,
    sum: Sum,
}

/// An [`Answer`] that is still arriving. A page of metrics is summed line by line, so its size does not matter.
#[derive(Debug)]
pub struct Gatherer {
    answer: Answer,
    most: usize,
    line: Vec<u8>,
}

impl Gatherer {
    /// Gathers for entries that share one handler.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a Entry>, variables: &Variables) -> Result<Self, String> {
        let mut gatherer = Self { answer: Answer::default(), most: START, line: Vec::new() };
        for entry in entries {
            if let Expect::Threshold(condition) = &entry.expect {
                gatherer.look_for(condition.selector(), condition.selector().clone());
            }
            for uses in entry.expressions().map(super::Expression::uses) {
                if uses.body || uses.json {
                    gatherer.most = MAX_ANSWER;
                }
                for (_, selector) in &uses.metrics {
                    gatherer.look_for(selector, selector.map_values(|value| Text::new(value).fill(variables))?);
                }
            }
        }
        Ok(gatherer)
    }

    pub fn wants_metrics(&self) -> bool {
        !self.answer.series.is_empty()
    }

    pub fn feed(&mut self, data: &[u8]) {
        let room = self.most - self.answer.kept.len();
        self.answer.kept.extend_from_slice(&data[..data.len().min(room)]);
        self.answer.is_cut |= data.len() > room;
        if !self.wants_metrics() {
            return;
        }
        for piece in data.split_inclusive(|&byte| byte == b'\n') {
            if self.line.len() + piece.len() > MAX_ANSWER {
                self.answer.has_long_line = true;
                self.line.clear();
                return;
            }
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    /// `status` is the HTTP status or the exit code, and `complaint` a command's standard error.
    pub fn finish(mut self, status: i32, complaint: String) -> Answer {
        self.end_line();
        Answer { status, complaint, ..self.answer }
    }

    fn look_for(&mut self, written: &Selector, filled: Selector) {
        if self.answer.series.iter().all(|series| series.written != *written) {
            self.answer.series.push(Series { written: written.clone(), filled, sum: Sum::default() });
        }
    }

    fn end_line(&mut self) {
        self.answer.has_samples = self.answer.has_samples || is_sample(&self.line);
        for Series { filled, sum, .. } in &mut self.answer.series {
            sum.add(filled, &self.line);
        }
        self.line.clear();
    }
}

impl Answer {
    pub fn status(&self) -> i32 {
        self.status
    }

    pub(super) fn text(&self) -> Result<Cow<'_, str>, String> {
        if self.is_cut {
            return Err(format!("the answer is longer than {} KiB", MAX_ANSWER / 1024));
        }
        Ok(String::from_utf8_lossy(&self.kept))
    }

    pub(super) fn is_metrics(&self) -> bool {
        self.has_samples
    }

    /// What is most likely to say what went wrong.
    pub(super) fn gist(&self) -> Cow<'_, str> {
        match self.complaint.trim() {
            "" => String::from_utf8_lossy(&self.kept),
            complaint => Cow::Borrowed(complaint),
        }
    }

    /// On a page that holds no metrics at all, that a series is absent says nothing.
    pub(super) fn sum(&self, selector: &Selector) -> Result<Sum, String> {
        if self.has_long_line {
            return Err(format!("a line of the page is longer than {MAX_ANSWER} bytes"));
        }
        if !self.has_samples {
            return Err("no series matches, since the answer holds no Prometheus metrics".to_owned());
        }
        let found = self.series.iter().find(|series| series.written == *selector);
        found.map(|series| series.sum).ok_or_else(|| format!("{selector} was not looked for"))
    }
}
