//! Text with `$(NAME)` in it, and the values that fill it in.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The variables that every pod has.
pub const BUILT_IN_VARIABLES: [&str; 3] = ["POD_NAME", "POD_NAMESPACE", "POD_IP"];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Values by name.
pub type Variables = BTreeMap<String, String>;

/// Text as written: `$(NAME)` is a variable, and `$$(` stands for `$(`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text(String);

enum Part<'a> {
    Literal(&'a str),
    Variable(&'a str),
}

impl Text {
    pub(super) fn new(written: &str) -> Self {
        Self(written.to_owned())
    }

    /// Text that has no variables, whatever it looks like.
    pub(super) fn literal(text: &str) -> Self {
        Self(text.replace("$(", "$$("))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.parts().into_iter().filter_map(|part| match part {
            Part::Variable(name) => Some(name),
            Part::Literal(_) => None,
        })
    }

    /// The text with each variable's value as it is.
    pub fn fill(&self, variables: &Variables) -> Result<String, String> {
        self.fill_with(variables, |_, value| Ok(value.to_owned()))
    }

    /// The text with each variable's value as `encode` makes it from the name and the value.
    pub(super) fn fill_with(
        &self,
        variables: &Variables,
        encode: impl Fn(&str, &str) -> Result<String, String>,
    ) -> Result<String, String> {
        let fill = |part| match part {
            Part::Literal(text) => Ok(text.to_owned()),
            Part::Variable(name) => {
                encode(name, variables.get(name).ok_or_else(|| format!("the variable {name} is not set"))?)
            }
        };
        self.parts().into_iter().map(fill).collect()
    }

    fn parts(&self) -> Vec<Part<'_>> {
        let (mut parts, mut rest) = (Vec::new(), self.as_str());
        while let Some((before, after)) = rest.split_once("$(") {
            if let Some(before) = before.strip_suffix('$') {
                parts.extend([Part::Literal(before), Part::Literal("$(")]);
                rest = after;
            } else if let Some((name, after)) = after.split_once(')').filter(|(name, _)| is_name(name)) {
                parts.extend([Part::Literal(before), Part::Variable(name)]);
                rest = after;
            } else {
                // Such as a shell's `$(cat file)`.
                parts.extend([Part::Literal(before), Part::Literal("$(")]);
                rest = after;
            }
        }
        parts.push(Part::Literal(rest));
        parts
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

pub(super) fn percent_encoded(value: &str) -> String {
    utf8_percent_encode(value, RESERVED).to_string()
}

/// The value as it stands between the quotes of a JSON string.
pub(super) fn json_escaped(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
