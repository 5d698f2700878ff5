//! Finds the Kubernetes objects in a file, however it was saved: YAML or JSON, many documents or a List.

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

/// The most that is read from one file.
pub const MAX_BYTES: usize = 64 * 1024 * 1024;

/// An object, or why a document holds none, and the line on which that document starts.
pub struct Found {
    pub line: usize,
    pub object: Result<Value, String>,
}

/// One document that cannot be read does not hide the others.
pub fn objects(bytes: &[u8]) -> Result<Vec<Found>, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("is larger than {} MiB; split it", MAX_BYTES >> 20));
    }
    // Joining files with `cat` leaves byte-order marks in the middle.
    let text = decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n").replace('\u{feff}', "");
    let mut found = Vec::new();
    for (start, document) in documents(&text) {
        let is_content = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']);
        let Some(lead) = document.lines().position(is_content) else { continue };
        let line = start + lead + 1;
        match parse(document, start) {
            Ok(values) => values.into_iter().for_each(|value| flatten(value, line, &mut found)),
            Err(why) => found.push(Found { line, object: Err(why) }),
        }
    }
    Ok(found)
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16(&units).map_err(|_| "is not valid UTF-16; save it as UTF-8".to_owned())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = bytes[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
            format!("is not UTF-8 at line {line}; save it as UTF-8")
        }),
    }
}

/// Splits at `---` lines, as kubectl does. Gives each document with the number of lines before it.
fn documents(text: &str) -> Vec<(usize, &str)> {
    let (mut documents, mut first_line, mut start, mut offset) = (Vec::new(), 0, 0, 0);
    for (number, line) in text.split_inclusive('\n').enumerate() {
        if line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
            documents.push((first_line, &text[start..offset]));
            (first_line, start) = (number, offset + 3);
        }
        offset += line.len();
    }
    documents.push((first_line, &text[start..]));
    documents
}

fn parse(document: &str, lines_before: usize) -> Result<Vec<Value>, String> {
    // YAML reads one JSON value, but not several in a row, as `jq` and `kubectl get --watch` write them.
    if let Ok(values) = serde_json::Deserializer::from_str(document).into_iter().collect() {
        return Ok(values);
    }
    let options = serde_saphyr::options! {
        // As kubectl and Helm read it.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: MAX_BYTES / 8, max_events: MAX_BYTES / 4, max_depth: 100 },
    };
    serde_saphyr::from_str_with_options(document, options).map(|value| vec![value]).map_err(|error| {
        let message = error.to_string();
        let message = message.split(" at line ").next().unwrap_or_default();
        let line = error.location().map_or(1, |location| location.line()) + lines_before as u64;
        let hint = if document.contains("{{") { "; if this is a Helm template, pipe in `helm template`" } else { "" };
        format!("is not valid YAML or JSON at line {line}: {message}{hint}")
    })
}

fn flatten(mut value: Value, line: usize, found: &mut Vec<Found>) {
    if value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && value.get("items").is_some() {
        // In a StatefulSetList and the like, the API server leaves each item's kind out.
        let (kind, version) = (value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")), &value["apiVersion"]);
        let defaults = [("kind", Value::from(kind)), ("apiVersion", version.clone())];
        value = value["items"].take();
        for item in value.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            for (key, default) in defaults.clone() {
                item.entry(key).or_insert(default);
            }
        }
    }
    match value {
        Value::Null => {}
        Value::Array(items) => items.into_iter().for_each(|item| flatten(item, line, found)),
        object => found.push(Found { line, object: Ok(object) }),
    }
}
