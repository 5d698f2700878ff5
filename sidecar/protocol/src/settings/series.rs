//! Picks series from a page in Prometheus' text format, and sums them.

use std::fmt;

/// `queue_size{a="b"}`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selector {
    name: String,
    labels: Vec<Label>,
}

#[derive(Clone, Debug, PartialEq)]
struct Label {
    name: String,
    equal: bool,
    value: String,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        match Self::take(text)? {
            (selector, "") => Ok(selector),
            (selector, rest) => Err(format!("{rest:?} cannot follow {selector}; the quotes take the series alone")),
        }
    }

    /// Reads the start of the text, and returns what follows.
    pub fn take(text: &str) -> Result<(Self, &str), String> {
        let (name, rest) = identifier(text.trim());
        if !is_name(name) {
            return Err(format!("{text:?} does not start with a metric's name, as queue_size <= 0 does"));
        }
        if rest.starts_with('(') {
            return Err(format!(
                "{name}() is PromQL; give the metric's name alone, and its matching series are summed"
            ));
        }
        let (labels, rest) = labels(rest)?;
        Ok((Self { name: name.to_owned(), labels }, rest))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same selector with other values for its labels.
    pub fn map_values(&self, change: impl Fn(&str) -> Result<String, String>) -> Result<Self, String> {
        let mut changed = self.clone();
        for label in &mut changed.labels {
            label.value = change(&label.value)?;
        }
        Ok(changed)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.labels.iter().map(|Label { name, equal, value }| {
            let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            format!("{name}{}=\"{value}\"", if *equal { "" } else { "!" })
        });
        let labels = labels.collect::<Vec<_>>().join(",");
        if labels.is_empty() { f.write_str(&self.name) } else { write!(f, "{}{{{labels}}}", self.name) }
    }
}

/// The sum of one selector's series so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    total: Option<f64>,
    unreadable: bool,
}

impl Sum {
    pub fn add(&mut self, selector: &Selector, line: &[u8]) {
        if !line.trim_ascii_start().starts_with(selector.name.as_bytes()) {
            return;
        }
        let line = String::from_utf8_lossy(line);
        let (name, rest) = identifier(line.trim());
        if name != selector.name {
            return;
        }
        let Ok((found, rest)) = labels(rest) else {
            self.unreadable = true;
            return;
        };
        // As in PromQL, a label that is absent has the empty value.
        let value_of = |name: &str| found.iter().find(|label| label.name == name).map_or("", |label| &label.value);
        if selector.labels.iter().all(|wanted| (value_of(&wanted.name) == wanted.value) == wanted.equal) {
            match sample_value(rest) {
                Some(value) => *self.total.get_or_insert(0.0) += value,
                None => self.unreadable = true,
            }
        }
    }

    /// `None` if no series matched. The error says why the value is unknown.
    pub fn value(self) -> Result<Option<f64>, &'static str> {
        match self.total {
            _ if self.unreadable => Err("one of its lines is not in the Prometheus text format"),
            Some(total) if total.is_nan() => Err("its value is NaN"),
            total => Ok(total),
        }
    }
}

/// Whether the line shows that the page is one of metrics.
pub(crate) fn is_sample(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    let (name, rest) = identifier(line.trim());
    line.starts_with("# TYPE ") || (is_name(name) && labels(rest).is_ok_and(|(_, rest)| sample_value(rest).is_some()))
}

fn sample_value(after_labels: &str) -> Option<f64> {
    after_labels.split_whitespace().next()?.parse().ok()
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
}

fn identifier(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_:.".contains(c)).unwrap_or(text.len());
    (&text[..end], text[end..].trim_start())
}

/// Reads `{a="b",c!="d"}` if the text starts with a brace, and returns what follows.
fn labels(text: &str) -> Result<(Vec<Label>, &str), String> {
    let mut labels = Vec::new();
    let Some(mut rest) = text.strip_prefix('{') else { return Ok((labels, text)) };
    loop {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if let Some(after) = rest.strip_prefix('}') {
            return Ok((labels, after.trim_start()));
        }
        let (name, after) = quoted(rest).unwrap_or_else(|| {
            let (name, after) = identifier(rest);
            (name.to_owned(), after)
        });
        if after.starts_with("=~") || after.starts_with("!~") {
            return Err(format!("the label {name} uses a regular expression; only = and != are supported"));
        }
        let (equal, after) = after.strip_prefix('!').map_or((true, after), |after| (false, after));
        let value = after.strip_prefix('=').filter(|_| !name.is_empty()).and_then(|after| quoted(after.trim_start()));
        let (value, after) = value.ok_or("labels must be written {name=\"value\",other!=\"value\"}")?;
        labels.push(Label { name, equal, value });
        rest = after;
    }
}

fn quoted(text: &str) -> Option<(String, &str)> {
    let mut chars = text.chars();
    let quote = chars.next().filter(|c| matches!(c, '"' | '\''))?;
    let mut value = String::new();
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str().trim_start())),
            '\\' => value.push(chars.next().map(|c| if c == 'n' { '\n' } else { c })?),
            c => value.push(c),
        }
    }
}
