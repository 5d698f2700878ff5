//! Prints entries for the sidecar's flags: in the one-line form where that says everything, and else as JSON, which is
//! YAML too.

use std::fmt;

use serde_json::{Map, Value, json};

use super::handler::{Handler, Request, Signal};
use super::text::{Text, Variables};
use super::{Entries, Entry, Expect, Purpose};
use crate::duration;

/// As a check.
impl fmt::Display for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.write(Purpose::Check))
    }
}

impl Entries {
    fn as_list(&self, purpose: Purpose) -> String {
        let items = self.iter().map(|entry| entry.one_line(purpose).map_or_else(|| entry.fields(), Value::from));
        // YAML folds or refuses some characters that JSON leaves bare.
        let escape = |c| match c {
            '\u{7f}'..='\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                format!("\\u{:04x}", u32::from(c))
            }
            _ => c.to_string(),
        };
        items.collect::<Value>().to_string().chars().map(escape).collect()
    }

    /// The text that [`Entries::parse`] reads back as this, for this purpose.
    pub(super) fn write(&self, purpose: Purpose) -> String {
        let lines: Option<Vec<_>> = self.iter().map(|entry| entry.one_line(purpose)).collect();
        match lines {
            Some(lines) if purpose == Purpose::Hook || lines.len() == 1 => lines.join(", "),
            Some(_) | None => self.as_list(purpose),
        }
    }
}

impl Entry {
    /// The entry in the one-line form, if that can say it.
    pub(super) fn one_line(&self, purpose: Purpose) -> Option<String> {
        if *self != (Self { expect: self.expect.clone(), ..Self::new(self.handler.clone()) }) {
            return None;
        }
        let (method, port, written) = match &self.handler {
            Handler::Http(Request { method, port, tls: false, path, headers, body: None }) if headers.is_empty() => {
                (method, port, path)
            }
            Handler::Exit => return Some("exit".to_owned()),
            Handler::Http(_) | Handler::Exec(_) | Handler::Signal(_) => return None,
        };
        let path = written.fill(&Variables::new()).ok().filter(|path| Text::literal(path) == *written)?;
        let fits = match purpose {
            Purpose::Hook => !path.contains(','),
            Purpose::Check => matches!(*method, "GET" | "HEAD") && !path.ends_with(','),
        };
        match &self.expect {
            Expect::Threshold(condition) => Some(format!("metric :{port}{path} {condition}")),
            Expect::Success if fits => Some(format!("{method} :{port}{path}")),
            Expect::Success | Expect::Expression(_) => None,
        }
    }

    fn fields(&self) -> Value {
        let mut fields = Map::new();
        let mut set = |name: &str, value: Option<Value>| fields.extend(value.map(|value| (name.to_owned(), value)));
        match &self.handler {
            Handler::Http(Request { tls, headers, body, .. }) => {
                let headers: Map<_, _> =
                    headers.iter().map(|(name, text)| (name.clone(), json!(text.as_str()))).collect();
                set("http", Some(json!(self.handler.to_string())));
                set("tls", tls.then_some(json!(true)));
                set("headers", (!headers.is_empty()).then_some(headers.into()));
                set("body", body.as_ref().map(|body| json!(body.as_str())));
            }
            Handler::Exec(words) => set("exec", Some(words.iter().map(Text::as_str).collect())),
            Handler::Signal(Signal { name, process }) => set("signal", Some(json!(format!("{name} {process}")))),
            Handler::Exit => {}
        }
        if let Expect::Expression(expression) = &self.expect {
            set("expect", Some(json!(expression.source())));
        }
        set("unchanged", self.unchanged.as_ref().map(|expression| json!(expression.source())));
        set("losses", self.losses.as_ref().map(|expression| json!(expression.source())));
        set("for", (!self.hold_for.is_zero()).then(|| json!(duration::format(self.hold_for))));
        set("after-prepare", self.after_prepare.then_some(json!(true)));
        set("timeout", self.timeout.map(|timeout| json!(duration::format(timeout))));
        fields.into()
    }
}
