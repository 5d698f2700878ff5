//! The one-line spelling of `drained-when`. [`crate::hooks`] makes an entry of it.

use super::hooks::{Endpoint, Hook};
use super::list;
use super::metric::Condition;
use super::ports::ContainerPort;

const FORMS: &str = "write GET :8080/drained, or metric :8080/metrics queue_size <= 0, or exit, or a YAML list";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DrainedWhen {
    /// The call answers 2xx.
    Http(Hook),
    /// A page of Prometheus metrics meets the condition.
    Metric(Endpoint, Condition),
}

impl DrainedWhen {
    pub fn parse(text: &str, declared: &[ContainerPort]) -> Result<Self, String> {
        let text = list::bounded(text)?.trim_end_matches(',');
        let (kind, rest) = word(text);
        let (endpoint, condition) = word(rest);
        match (kind.to_ascii_lowercase().as_str(), condition) {
            ("get" | "head", "") if !endpoint.is_empty() => Hook::parse(text, declared).map(Self::Http),
            ("metric" | "metrics", condition) if !condition.is_empty() => {
                Ok(Self::Metric(Endpoint::parse(endpoint, declared)?, Condition::parse(condition)?))
            }
            _ => Err(format!("{text:?} is not a check; {FORMS}")),
        }
    }
}

fn word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}
