//! A program's configuration file, as settings with dotted paths in lower case. A list's items are numbered from 0.

use std::collections::{BTreeMap, BTreeSet};

use drainwell_protocol::presets::Format;
use serde_json::{Value, json};
use serde_saphyr::DuplicateKeyPolicy;

use super::environment::{Environment, is_unfilled};
use super::{Seen, unseen};

const INCLUDES: &str = "its configuration includes other files";

#[derive(Default)]
pub(super) struct ConfigFile(BTreeMap<String, Node>);

enum Node {
    Text(String),
    /// The paths of its children. A key with no value has none.
    Branch(Vec<String>),
}

impl ConfigFile {
    pub fn read(text: &str, format: Format, environment: &Environment) -> Seen<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let root = match format {
            Format::FluentBit if is_classic(text) => classic(text)?,
            Format::FluentBit | Format::Yaml => yaml(text)?,
        };
        let mut environment = environment.clone();
        if format == Format::FluentBit {
            if root["includes"].as_array().is_some_and(|files| !files.is_empty()) {
                return unseen(INCLUDES);
            }
            for (name, value) in root["env"].as_object().into_iter().flatten() {
                environment.set(name.clone(), &scalar(value));
            }
        }
        let mut file = Self::default();
        file.add(String::new(), &root, &environment);
        Ok(file)
    }

    fn add(&mut self, path: String, value: &Value, environment: &Environment) {
        let children: Vec<_> = match value {
            Value::Object(map) => map.iter().map(|(key, child)| (key.to_lowercase(), child)).collect(),
            Value::Array(list) => list.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
            Value::Null => Vec::new(),
            Value::Bool(_) | Value::Number(_) | Value::String(_) => {
                self.0.insert(path, Node::Text(environment.fill(&scalar(value))));
                return;
            }
        };
        let mut paths = Vec::new();
        for (key, child) in children {
            let below = if path.is_empty() { key } else { format!("{path}.{key}") };
            self.add(below.clone(), child, environment);
            paths.push(below);
        }
        self.0.insert(path, Node::Branch(paths));
    }

    /// The paths of the items of a list or a map.
    pub fn children(&self, path: &str) -> Seen<Vec<String>> {
        match self.node(path)? {
            Some(Node::Branch(children)) => Ok(children.clone()),
            Some(Node::Text(text)) if is_unfilled(text) => unseen(format!("{path} is in a variable")),
            Some(Node::Text(_)) | None => Ok(Vec::new()),
        }
    }

    /// The text at a path, or the texts in the list there. One `*` in the path stands for every item.
    pub fn values(&self, path: &str) -> Seen<Option<Vec<String>>> {
        if let Some((parent, rest)) = path.split_once(".*") {
            let found = self.children(parent)?.into_iter().map(|child| self.texts(&(child + rest)));
            let found: BTreeSet<_> = found.collect::<Seen<Vec<_>>>()?.into_iter().flatten().flatten().collect();
            return Ok(Some(found.into_iter().collect()));
        }
        self.texts(path)
    }

    fn texts(&self, path: &str) -> Seen<Option<Vec<String>>> {
        let text = |path: &String| match self.0.get(path)? {
            Node::Text(text) => Some(text.clone()),
            Node::Branch(_) => None,
        };
        Ok(self.node(path)?.map(|node| match node {
            Node::Text(text) => vec![text.clone()],
            Node::Branch(children) => children.iter().filter_map(text).collect(),
        }))
    }

    fn node(&self, path: &str) -> Seen<Option<&Node>> {
        let path = path.to_lowercase();
        let is_variable = |above: &&str| matches!(self.0.get(*above), Some(Node::Text(text)) if is_unfilled(text));
        match path.match_indices('.').map(|(end, _)| &path[..end]).find(is_variable) {
            Some(above) => unseen(format!("{above} is in a variable")),
            None => Ok(self.0.get(&path)),
        }
    }
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn yaml(text: &str) -> Seen<Value> {
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(root @ (Value::Object(_) | Value::Null)) => Ok(root),
        Ok(_) | Err(_) => unseen("its configuration file cannot be read as YAML"),
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn is_classic(text: &str) -> bool {
    lines(text).next().is_some_and(|line| line.starts_with(['[', '@']))
}

/// Fluent Bit's classic format, in the shape of its YAML.
fn classic(text: &str) -> Seen<Value> {
    let (mut sections, mut env) = (Vec::new(), json!({}));
    for line in lines(text) {
        let (key, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (key.to_lowercase().as_str(), value.trim()) {
            ("@include", _) => return unseen(INCLUDES),
            ("@set", assignment) => {
                let (name, value) = assignment.split_once('=').unwrap_or_default();
                env[name.trim()] = value.trim().into();
            }
            (header, _) if header.starts_with('[') => sections.push((header.to_owned(), serde_json::Map::new())),
            (key, value) => {
                if let Some((_, settings)) = sections.last_mut() {
                    settings.insert(key.to_owned(), value.into());
                }
            }
        }
    }
    let all =
        |wanted| sections.iter().filter(move |(header, _)| header == wanted).map(|(_, settings)| settings.clone());
    let (inputs, outputs): (Vec<_>, Vec<_>) = (all("[input]").collect(), all("[output]").collect());
    let service: serde_json::Map<_, _> = all("[service]").flatten().collect();
    Ok(json!({"env": env, "service": service, "pipeline": {"inputs": inputs, "outputs": outputs}}))
}
