//! A container's variables, as far as its manifest gives them. Those of its image cannot be seen.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::config_maps::ConfigMaps;
use super::{Seen, Unseen, unseen};
use crate::cache::read::{items, text};

/// Stands for the name of whichever pod it is.
const POD_NAME: &str = "<pod name>";
/// Far more than any setting. Variables that double one another would otherwise fill the memory.
const MAX_BYTES: usize = 64 * 1024;

/// `$(NAME)`, which Kubernetes fills in, and the programs' `${NAME}`, `${env:NAME}` and `${NAME:-default}`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\(([\w.-]+)\)|\$\{(?:env:)?([\w.]+)(?::-[^{}]*)?\}").expect("it is a regular expression")
});

#[derive(Clone, Default)]
pub(super) struct Environment {
    variables: BTreeMap<String, Seen<String>>,
    /// Why there may be more.
    pub further: Option<Unseen>,
}

/// Whether a text still refers to a variable after [`Environment::fill`].
pub(super) fn is_unfilled(text: &str) -> bool {
    text.contains("${") || text.contains("$(")
}

impl Environment {
    pub fn read(container: &Value, config_maps: ConfigMaps) -> Self {
        let mut this = Self::default();
        for source in items(&container["envFrom"]) {
            let data = match &source["configMapRef"] {
                Value::Null => unseen("some of its variables are in a Secret"),
                reference => config_maps.data(reference),
            };
            match data {
                Ok(data) => {
                    for (name, value) in data.as_object().into_iter().flatten() {
                        this.set(text(&source["prefix"]) + name, &text(value));
                    }
                }
                Err(why) => {
                    // A later source wins.
                    this.variables.values_mut().for_each(|value| *value = Err(why.clone()));
                    this.further = Some(why);
                }
            }
        }
        for variable in items(&container["env"]) {
            let (name, from) = (text(&variable["name"]), &variable["valueFrom"]);
            let value = match &from["configMapKeyRef"] {
                _ if from.is_null() => Ok(this.fill(&text(&variable["value"]))),
                _ if from["fieldRef"]["fieldPath"] == "metadata.name" => Ok(POD_NAME.to_owned()),
                Value::Null => unseen(format!("the value of {name} is not in the manifest")),
                reference => config_maps.data(reference).map(|data| text(&data[text(&reference["key"])])),
            };
            this.variables.insert(name, value);
        }
        this
    }

    pub fn set(&mut self, name: String, value: &str) {
        self.variables.insert(name, Ok(value.to_owned()));
    }

    /// `None` if there is no such variable. One that is there may still have a value that cannot be seen.
    pub fn get(&self, name: &str) -> Seen<Option<Seen<String>>> {
        match (self.variables.get(name), &self.further) {
            (None, Some(why)) => Err(why.clone()),
            (value, _) => Ok(value.cloned()),
        }
    }

    /// Fills in the variables whose values are known, and leaves the others as they are.
    pub fn fill(&self, text: &str) -> String {
        let mut room = MAX_BYTES;
        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            match self.variables.get(name) {
                Some(Ok(value)) if value.len() <= room => {
                    room -= value.len();
                    value.clone()
                }
                _ => found[0].to_owned(),
            }
        };
        REFERENCE.replace_all(text, value).into_owned()
    }
}
