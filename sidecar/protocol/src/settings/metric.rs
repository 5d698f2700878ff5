//! A condition on a Prometheus metric, and its value on a page in the text format.

use std::fmt;

use super::series::{Selector, Sum};
use crate::status::Check;

/// Two-character operators come first, so that `<=` is not read as `<`.
const OPERATORS: [&str; 7] = ["<=", ">=", "==", "!=", "<", ">", "="];

/// `queue_size{a="b"} <= 0`: compares the sum of the matching series with a number.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    selector: Selector,
    operator: &'static str,
    bound: f64,
}

impl Condition {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (selector, rest) = Selector::take(text)?;
        let name = selector.name();
        let (operator, bound) =
            OPERATORS.iter().find_map(|&operator| Some((operator, rest.strip_prefix(operator)?.trim()))).ok_or_else(
                || format!("{name} must be followed by <=, <, ==, !=, > or >= and a number, as in {name} <= 0"),
            )?;
        let bound = bound.parse().ok().filter(|b: &f64| b.is_finite()).ok_or(format!("{bound:?} is not a number"))?;
        Ok(Self { selector, operator: if operator == "=" { "==" } else { operator }, bound })
    }

    pub(crate) fn selector(&self) -> &Selector {
        &self.selector
    }

    /// The error says why the value is unknown.
    pub(crate) fn judge(&self, sum: Sum) -> Result<Check, String> {
        let Self { selector, operator, bound } = self;
        match sum.value().and_then(|sum| sum.ok_or("no series matches")) {
            Ok(sum) => Ok(Check {
                passing: self.holds(sum),
                detail: format!("{selector} is {sum}, wanted {operator} {bound}"),
            }),
            Err(why) => Err(format!("{selector} is unknown: {why}")),
        }
    }

    #[expect(clippy::float_cmp, reason = "the user asked for equality, and gauges of counts are exact")]
    fn holds(&self, sum: f64) -> bool {
        match self.operator {
            "<=" => sum <= self.bound,
            ">=" => sum >= self.bound,
            "<" => sum < self.bound,
            ">" => sum > self.bound,
            "!=" => sum != self.bound,
            _ => sum == self.bound,
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.selector, self.operator, self.bound)
    }
}
