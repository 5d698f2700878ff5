//! Quotes what an application said for the pod's own log, with the values of variables taken out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::handler::Request;
use super::text::{BUILT_IN_VARIABLES, Variables, json_escaped, percent_encoded};

/// How many characters are quoted.
const QUOTED: usize = 200;
/// A piece of a value this long is hidden too, since an application may echo only part of one.
const PIECE: usize = 8;
/// Variables that a container's runtime or image sets, and that an error is hard to read without.
const HARMLESS: [&str; 6] = ["PATH", "HOME", "HOSTNAME", "PWD", "LANG", "TERM"];

/// The values that no message may hold. The sidecar cannot tell which came from a Secret, so it hides them all.
#[derive(Default)]
pub struct Secrets {
    /// A variable's name, and one spelling of its value.
    spellings: Vec<(String, String)>,
}

impl Secrets {
    /// Hides the variables that hooks and checks name, however short.
    pub fn of(variables: &Variables) -> Self {
        let mut secrets = Self::default();
        for (name, value) in variables.iter().filter(|(name, _)| !BUILT_IN_VARIABLES.contains(&name.as_str())) {
            secrets.add(name, value);
        }
        secrets
    }

    /// Hides the rest of a command's environment, but for values such as `1` and `true`.
    pub fn add_environment(&mut self, environment: &Variables) {
        for (name, value) in environment {
            let is_harmless = HARMLESS.contains(&name.as_str()) || BUILT_IN_VARIABLES.contains(&name.as_str());
            if !is_harmless && value.len() >= 4 && value.to_lowercase().parse::<bool>().is_err() {
                self.add(name, value);
            }
        }
    }

    /// Hides a request's `Authorization` as it is sent, since base64 garbles a password that follows a user's name.
    pub fn add_credentials(&mut self, request: &Request, variables: &Variables) {
        let headers = request.headers(variables).unwrap_or_default();
        let sent =
            headers.iter().find(|(name, _)| *name == "authorization").and_then(|(_, value)| value.split_once(' '));
        if let Some((_, encoded)) = sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic")) {
            self.spellings.push(("credentials".to_owned(), encoded.to_owned()));
        }
    }

    /// Hides a value as it is, and as it looks in a URL, in JSON, and into or out of base64.
    fn add(&mut self, name: &str, value: &str) {
        let value = value.trim();
        let decoded = STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let mut spellings = vec![value.to_owned(), percent_encoded(value), json_escaped(value), STANDARD.encode(value)];
        spellings.extend(decoded);
        // The password of a URL may be shorter than a piece.
        let user = value.split_once("://").and_then(|(_, rest)| Some(rest.rsplit_once('@')?.0));
        spellings.extend(user.and_then(|user| Some(user.split_once(':')?.1.to_owned())));
        spellings.sort();
        spellings.dedup();
        self.spellings.extend(spellings.into_iter().filter(|s| !s.is_empty()).map(|s| (name.to_owned(), s)));
    }

    /// Whether a number that the application gave is a variable's value, or enough of one to matter.
    pub(super) fn may_hold(&self, number: &str) -> bool {
        number.len() >= 4 && self.spellings.iter().any(|(_, spelling)| spelling.contains(number))
    }

    /// The start of the text, on one line, with `$(NAME)` wherever a variable's value stood.
    pub(crate) fn quote(&self, text: &str) -> String {
        // More is searched than is shown, so that the cut does not leave the start of a value standing.
        let chars: Vec<_> = text.trim().char_indices().take(QUOTED + PIECE).collect();
        let end = chars.last().map_or(0, |(at, c)| at + c.len_utf8());
        let text = &text.trim()[..end];
        let mut hidden: Vec<Option<&str>> = vec![None; chars.len()];
        for (name, spelling) in &self.spellings {
            let length = spelling.chars().take(PIECE).count();
            for (first, window) in chars.windows(length).enumerate() {
                let (last_at, last) = window[length - 1];
                if spelling.contains(&text[window[0].0..last_at + last.len_utf8()]) {
                    hidden[first..first + length].fill(Some(name));
                }
            }
        }
        let mut quoted = String::new();
        for (index, (_, c)) in chars.iter().enumerate().take(QUOTED) {
            match hidden[index] {
                None => quoted.push(*c),
                Some(_) if index > 0 && hidden[index - 1].is_some() => {}
                Some(name) => quoted.extend(["$(", name, ")"]),
            }
        }
        one_line(&quoted, usize::MAX)
    }
}

/// The text without control characters, and cut after `most` characters.
pub(super) fn one_line(text: &str, most: usize) -> String {
    let mut line: String = text.chars().take(most).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().nth(most).is_some() {
        line.push_str("...");
    }
    line
}
