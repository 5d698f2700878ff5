//! The long form's syntax: a YAML list, read into fields that remember their lines.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

pub(super) const FIELDS: [&str; 12] = [
    "http",
    "exec",
    "signal",
    "headers",
    "body",
    "tls",
    "expect",
    "unchanged",
    "for",
    "losses",
    "after-prepare",
    "timeout",
];
const EXPRESSIONS: [&str; 3] = ["expect", "unchanged", "losses"];

pub(super) enum Item {
    /// An item in the one-line form.
    Line(String),
    Fields(Vec<Field>),
}

pub(super) struct Field {
    pub line: u64,
    pub name: String,
    pub content: Content,
}

pub(super) enum Content {
    /// Any scalar, as it was typed: `010` and `no` stay what they look like.
    Scalar(String),
    Command(Command),
    Headers(BTreeMap<String, String>),
    Body(Value),
    Unknown,
}

pub(super) enum Command {
    Words(Vec<String>),
    Line(String),
}

/// No one-line form starts with punctuation, or has a colon straight after its first word.
pub(super) fn is_long_form(text: &str) -> bool {
    let after_word = text.trim_start().trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '-');
    text.trim_start().starts_with(['-', '[', '{', '#']) || after_word.starts_with(": ") || after_word.starts_with(":\n")
}

/// The items with their lines. One item may stand alone, without its dash.
pub(super) fn parse(text: &str) -> Result<Vec<(u64, Item)>, String> {
    refuse_tags(text)?;
    refuse_no_break_spaces(text)?;
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        budget: serde_saphyr::budget! { max_nodes: 4096, max_depth: 16 },
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(List(items)) => Ok(items),
        Err(error) => {
            let line = error.location().map_or(1, |location| location.line().max(1));
            let message = error.render_with_formatter(&UserMessageFormatter);
            let message = message.split(" at line ").next().unwrap_or_default();
            Err(format!("line {line}: {message}{}", hint(text, line)))
        }
    }
}

/// YAML takes `expect: ! json.busy` for a tag and a value, and so would drop the negation without a word.
fn refuse_tags(text: &str) -> Result<(), String> {
    for field in EXPRESSIONS {
        for (at, _) in text.match_indices(field) {
            let value = text[at + field.len()..].trim_start_matches(['"', '\'', ' ']).strip_prefix(':');
            if value.is_some_and(|value| value.trim_start().starts_with('!')) {
                let line = text[..at].matches('\n').count() + 1;
                return Err(format!(
                    "line {line}: YAML reads a leading ! as a tag; put the expression in double quotes"
                ));
            }
        }
    }
    Ok(())
}

/// Text that is copied from a web page has them, and YAML's own error would point at another line.
fn refuse_no_break_spaces(text: &str) -> Result<(), String> {
    let is_in_syntax = |line: &str| line.split(['"', '\'']).next().is_some_and(|bare| bare.contains('\u{a0}'));
    match text.lines().position(|line| is_in_syntax(line.split('#').next().unwrap_or_default())) {
        Some(index) => Err(format!("line {}: it has a no-break space; retype its spaces", index + 1)),
        None => Ok(()),
    }
}

fn hint(text: &str, line: u64) -> &'static str {
    let written = text.lines().zip(1..).find(|(_, number)| *number == line).map_or("", |(written, _)| written);
    match written.trim_start_matches([' ', '-']).split_once(':') {
        _ if written.starts_with('\t') => "; indent with spaces, not tabs",
        Some((field, _)) if EXPRESSIONS.contains(&field) => "; put the whole expression in double quotes",
        Some(("exec", _)) => "; write a list, with quotes around any word that has punctuation: [ls, \"-l\", \"a: b\"]",
        Some(("headers", _)) => "; write a map, as in {Accept: application/json}",
        _ => "",
    }
}

struct List(Vec<(u64, Item)>);

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor).map(Self)
    }
}

struct ListVisitor;

impl<'de> Visitor<'de> for ListVisitor {
    type Value = Vec<(u64, Item)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list whose items each start with a dash and a space")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element::<Spanned<Item>>()? {
            items.push((item.referenced.line(), item.value));
        }
        Ok(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Ok(vec![(1, ItemVisitor.visit_map(map)?)])
    }
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ItemVisitor)
    }
}

struct ItemVisitor;

impl<'de> Visitor<'de> for ItemVisitor {
    type Value = Item;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an item with http, exec or signal")
    }

    fn visit_str<E: Error>(self, line: &str) -> Result<Item, E> {
        Ok(Item::Line(line.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Item, A::Error> {
        let mut fields = Vec::new();
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            let spelled =
                |known: &&str| known.replace('-', "").eq_ignore_ascii_case(&key.value.replace(['-', '_'], ""));
            let known = FIELDS.into_iter().find(spelled);
            let content = match known {
                Some("exec") => Content::Command(map.next_value()?),
                Some("headers") => Content::Headers(map.next_value()?),
                Some("body") => Content::Body(map.next_value()?),
                Some(_) => Content::Scalar(map.next_value::<Option<String>>()?.unwrap_or_default()),
                None => map.next_value().map(|IgnoredAny| Content::Unknown)?,
            };
            fields.push(Field { line: key.referenced.line(), name: known.map_or(key.value, str::to_owned), content });
        }
        Ok(Item::Fields(fields))
    }
}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CommandVisitor)
    }
}

struct CommandVisitor;

impl<'de> Visitor<'de> for CommandVisitor {
    type Value = Command;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a program and its arguments")
    }

    fn visit_str<E: Error>(self, line: &str) -> Result<Command, E> {
        Ok(Command::Line(line.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Command, A::Error> {
        let mut words = Vec::new();
        while let Some(word) = list.next_element()? {
            words.push(word);
        }
        Ok(Command::Words(words))
    }
}
