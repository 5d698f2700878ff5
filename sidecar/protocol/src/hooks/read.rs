//! Reads either form of a key into entries, and says which line is wrong and how to mend it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::expression::{Expression, Kind};
use super::handler::{Handler, Request, SIGNALS, Signal};
use super::text::Text;
use super::yaml::{self, Command, Content, FIELDS, Field, Item};
use super::{Entries, Entry, Expect, Purpose, suggest};
use crate::duration;
use crate::settings::{ContainerPort, DrainedWhen, Endpoint, Hook, Hooks, list};

const HANDLERS: [&str; 3] = ["http", "exec", "signal"];
/// The sidecar frames the request itself.
const FRAMING_HEADERS: [&str; 4] = ["content-length", "transfer-encoding", "connection", "upgrade"];
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

impl Entries {
    /// Reads the one-line form or the YAML list. `declared` gives the ports that may be called by name.
    pub fn parse(text: &str, purpose: Purpose, declared: &[ContainerPort]) -> Result<Self, String> {
        list::bounded(text)?;
        let text = text.trim_start_matches('\u{feff}');
        if !yaml::is_long_form(text) {
            return one_line(text, purpose, declared).map(Self);
        }
        let mut entries = Vec::new();
        for (line, item) in yaml::parse(text)? {
            match item {
                Item::Line(text) => entries.extend(one_line(&text, purpose, declared).map_err(|e| at(line, &e))?),
                Item::Fields(fields) => entries.push(entry(line, fields, purpose, declared)?),
            }
        }
        let entries = Self(entries);
        match entries.len() {
            0 => Err("the list is empty; add an item, or remove the key".to_owned()),
            count if count > list::MAX_ITEMS => {
                Err(format!("the list has {count} items; the most is {}", list::MAX_ITEMS))
            }
            // It has to fit in the sidecar's flag too.
            _ => list::bounded(&entries.write(purpose)).map(drop).map(|()| entries),
        }
    }
}

fn at(line: u64, message: &str) -> String {
    format!("line {line}: {message}")
}

fn one_line(text: &str, purpose: Purpose, declared: &[ContainerPort]) -> Result<Vec<Entry>, String> {
    let call = |method, Endpoint { port, path }: &Endpoint| {
        let path = Text::literal(path);
        Entry::new(Handler::Http(Request { method, port: *port, tls: false, path, headers: Vec::new(), body: None }))
    };
    Ok(match purpose {
        Purpose::Hook => Hooks::parse(text, declared)?.iter().map(|hook| call(hook.method, &hook.endpoint)).collect(),
        Purpose::Check if text.trim().eq_ignore_ascii_case("exit") => vec![Entry::new(Handler::Exit)],
        Purpose::Check => vec![match DrainedWhen::parse(text, declared)? {
            DrainedWhen::Http(hook) => call(hook.method, &hook.endpoint),
            DrainedWhen::Metric(page, condition) => {
                Entry { expect: Expect::Threshold(condition), ..call("GET", &page) }
            }
        }],
    })
}

fn entry(line: u64, mut fields: Vec<Field>, purpose: Purpose, declared: &[ContainerPort]) -> Result<Entry, String> {
    for (index, Field { line, name, content }) in fields.iter().enumerate() {
        if matches!(content, Content::Unknown) {
            return Err(at(*line, &format!("{name:?} is not a field; {}", suggest(name, &FIELDS))));
        }
        if fields[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(at(*line, &format!("{name} is given twice; start each item with its own dash")));
        }
    }
    let Some(position) = fields.iter().position(|field| HANDLERS.contains(&field.name.as_str())) else {
        return Err(at(line, "the item has no http, exec or signal; if it belongs to the one above, remove its dash"));
    };
    let first = fields.remove(position);
    let mut entry = Entry::new(handler(&first, purpose, declared).map_err(|error| at(first.line, &error))?);
    // Headers come first, so that a body can tell whether it was given a content type.
    fields.sort_by_key(|field| field.name != "headers");
    for field in &fields {
        set(&mut entry, field, purpose).map_err(|error| at(field.line, &error))?;
    }
    if entry.unchanged.is_some() && entry.hold_for.is_zero() {
        return Err(at(line, "unchanged needs to know for how long; add a field such as for: 60s"));
    }
    Ok(entry)
}

fn handler(field: &Field, purpose: Purpose, declared: &[ContainerPort]) -> Result<Handler, String> {
    match (field.name.as_str(), &field.content) {
        (_, Content::Command(command)) => exec(command),
        ("http", Content::Scalar(text)) => http(text, declared),
        (_, Content::Scalar(text)) if purpose == Purpose::Hook => signal(text),
        _ => Err("a signal has no answer to check; use it in a hook".to_owned()),
    }
}

fn http(text: &str, declared: &[ContainerPort]) -> Result<Handler, String> {
    let tls = text.split_whitespace().nth(1).is_some_and(|url| url.starts_with("https://"));
    let plain = if tls { text.replacen("https://", "http://", 1) } else { text.to_owned() };
    if plain.split_whitespace().count() != 2 {
        return Err(format!("{text:?} is not METHOD :PORT/PATH; write one call, such as GET :8080/status"));
    }
    let Hook { method, endpoint: Endpoint { port, path } } = Hook::parse(&plain, declared)?;
    Ok(Handler::Http(Request { method, port, tls, path: Text::new(&path), headers: Vec::new(), body: None }))
}

fn exec(command: &Command) -> Result<Handler, String> {
    let words: Vec<_> = match command {
        Command::Words(words) => words.iter().map(String::as_str).collect(),
        Command::Line(line) if line.replace("$(", "").contains(|c| "\"'`\\|&;<>*$\n".contains(c)) => {
            return Err("a command has no shell; write a list of its words, or [sh, -c, \"...\"]".to_owned());
        }
        Command::Line(line) => line.split_whitespace().collect(),
    };
    match words[..] {
        [] | ["", ..] => Err("the command is empty; write a program and its arguments, as in [ls, -l]".to_owned()),
        [only] if only.contains(' ') && !only.starts_with('/') => {
            Err(format!("{only:?} would be the program's name; put commas between the words"))
        }
        _ if words.iter().any(|word| word.contains('\0')) => Err("a command cannot hold a NUL character".to_owned()),
        _ => Ok(Handler::Exec(words.into_iter().map(Text::new).collect())),
    }
}

fn signal(text: &str) -> Result<Handler, String> {
    let [name, process] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(format!("{text:?} is not a signal and a process's name; write one such as TSTP sidekiq"));
    };
    let upper = name.to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    if !SIGNALS.contains(&name) {
        return Err(format!("{name:?} is not a signal that a hook can send; {}", suggest(name, &SIGNALS)));
    }
    if process.contains(['/', '$']) || process.contains(char::is_control) {
        return Err(format!("{process:?} is not a process's name; write it as ps shows it, without a folder"));
    }
    Ok(Handler::Signal(Signal { name: name.to_owned(), process: process.to_owned() }))
}

fn set(entry: &mut Entry, field: &Field, purpose: Purpose) -> Result<(), String> {
    let name = field.name.as_str();
    let time = |text: &str| duration::parse(text).map_err(|error| error.to_string());
    match (name, &field.content, &mut entry.handler) {
        _ if HANDLERS.contains(&name) => {
            return Err(format!("an item does one thing; put a dash before {name} to start another"));
        }
        (_, Content::Headers(given), Handler::Http(request)) => request.headers = headers(given)?,
        (_, Content::Body(given), Handler::Http(request)) => set_body(request, given)?,
        ("tls", Content::Scalar(text), Handler::Http(request)) => request.tls |= boolean(text)?,
        ("headers" | "body" | "tls", ..) => return Err(format!("{name} goes only with http")),
        ("unchanged" | "for" | "losses" | "after-prepare", ..) if purpose == Purpose::Hook => {
            return Err(format!("{name} belongs in drained-when; a hook runs until it has succeeded once"));
        }
        ("expect", _, Handler::Signal(_)) => return Err("a signal has no answer to expect anything of".to_owned()),
        ("expect", Content::Scalar(text), _) => entry.expect = Expect::Expression(Expression::parse(text, Kind::Bool)?),
        ("unchanged", Content::Scalar(text), _) => entry.unchanged = Some(Expression::parse(text, Kind::Any)?),
        ("losses", Content::Scalar(text), _) => entry.losses = Some(Expression::parse(text, Kind::Double)?),
        ("for", Content::Scalar(text), _) => entry.hold_for = time(text)?,
        ("after-prepare", Content::Scalar(text), _) => entry.after_prepare = boolean(text)?,
        ("timeout", Content::Scalar(text), _) => {
            let timeout = Some(time(text)?).filter(|timeout| !timeout.is_zero() && *timeout <= LONGEST_TIMEOUT);
            entry.timeout = Some(timeout.ok_or("a timeout must be longer than 0s, and at most 1h")?);
        }
        _ => return Err(format!("{name} cannot be used here")),
    }
    Ok(())
}

fn headers(given: &BTreeMap<String, String>) -> Result<Vec<(String, Text)>, String> {
    let mut headers = BTreeMap::new();
    for (name, value) in given {
        let lower = name.to_ascii_lowercase();
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(format!("{name:?} is not a header's name; write NAME: VALUE, with a space after the colon"));
        }
        if FRAMING_HEADERS.contains(&lower.as_str()) {
            return Err(format!("the sidecar sets {name} itself; remove it"));
        }
        if value.trim().contains(char::is_control) {
            return Err(format!("the header {name} has a line break or another control character in it"));
        }
        if headers.insert(lower, Text::new(value.trim())).is_some() {
            return Err(format!("the header {name} is given twice; keep one"));
        }
    }
    Ok(headers.into_iter().collect())
}

/// A body that is written as a map or a list is sent as JSON.
fn set_body(request: &mut Request, given: &Value) -> Result<(), String> {
    let text = match given {
        Value::Null => return Err("the body is empty; give it a value, or remove the field".to_owned()),
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => given.to_string(),
    };
    if (given.is_object() || given.is_array()) && request.headers.iter().all(|(name, _)| name != "content-type") {
        request.headers.push(("content-type".to_owned(), Text::new("application/json")));
        request.headers.sort_by(|a, b| a.0.cmp(&b.0));
    }
    request.body = Some(Text::new(&text));
    Ok(())
}

fn boolean(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}
