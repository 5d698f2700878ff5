//! Parses the values of keys, accepting the ordinary variations of what people type.

use std::time::Duration;

use crate::{Cause, Problem};

/// The most characters of a user's value that a message repeats.
const QUOTE_LIMIT: usize = 80;

pub(crate) type Parsed<T> = Result<T, String>;

/// The parsed value, if there is one and it is good. A bad one is added to `problems`.
pub(crate) fn read<T>(
    key: &str,
    text: Option<&String>,
    parse: impl FnOnce(&str) -> Parsed<T>,
    problems: &mut Vec<Problem>,
) -> Option<T> {
    parse(text?.trim()).map_err(|message| problems.push(Problem { key: key.to_owned(), message })).ok()
}

pub(crate) fn expected(text: &str, what: &str) -> String {
    let start: String = text.chars().take(QUOTE_LIMIT).collect();
    format!("{start:?} is not {what}")
}

pub(crate) fn duration(text: &str) -> Parsed<Duration> {
    drainwell_protocol::duration::parse(text).map_err(|error| error.to_string())
}

pub(crate) fn count(text: &str) -> Parsed<u32> {
    let count = text.parse::<i32>().ok().and_then(|count| u32::try_from(count).ok());
    count.ok_or_else(|| expected(text, "a whole number from 0 to 2147483647, such as \"3\""))
}

pub(crate) fn positive(text: &str) -> Parsed<u32> {
    count(text).ok().filter(|count| *count > 0).ok_or_else(|| expected(text, "a whole number of 1 or more"))
}

/// Accepts what Go's `ParseBool` does, in any case.
pub(crate) fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(expected(text, "\"true\" or \"false\"")),
    }
}

/// A Kubernetes name. Nothing that passes can change the meaning of a URL that it is put in.
pub(crate) fn name(text: &str) -> Parsed<String> {
    let inner = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
    let edge = |c: char| c.is_ascii_alphanumeric();
    if text.len() <= 253 && text.chars().all(inner) && text.starts_with(edge) && text.ends_with(edge) {
        Ok(text.to_ascii_lowercase())
    } else {
        Err(expected(text, "a name of letters, digits, '-', '_' and '.'"))
    }
}

pub(crate) fn causes(text: &str) -> Parsed<Vec<Cause>> {
    let wrong = |text| expected(text, "one or more of scale-down, update and eviction");
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let causes = words.map(|word| Cause::parse(word).ok_or_else(|| wrong(word))).collect::<Parsed<Vec<_>>>()?;
    if causes.is_empty() { Err(wrong(text)) } else { Ok(causes) }
}
