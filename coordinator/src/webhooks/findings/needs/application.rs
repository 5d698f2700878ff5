//! An application's settings, from its flags, its variables and its configuration file.
//!
//! A *source* says where to look: `-flag` or `--flag`, `$VARIABLE`, or a dotted path in the file.

use std::path::Path;

use drainwell_protocol::presets::{Config, Program};
use serde_json::Value;

use super::command::Command;
use super::config_file::ConfigFile;
use super::config_maps::ConfigMaps;
use super::environment::{Environment, is_unfilled};
use super::{Seen, Unseen, unseen};
use crate::cache::read::text;

pub(super) struct Application {
    pub command: Command,
    environment: Environment,
    file: Seen<ConfigFile>,
}

impl Application {
    pub fn read(pod: &Value, container: &Value, program: &Program, config_maps: ConfigMaps) -> Self {
        let mut environment = Environment::read(container, config_maps);
        let command = Command::read(container, &program.name, &environment);
        if command.is_wrapped {
            environment.further.get_or_insert(Unseen("what starts it may set variables".to_owned()));
        }
        let config = &program.config;
        let text = match &config.file {
            Some(name) => config_maps.file_named(pod, name),
            None => config_path(config, &command).and_then(|path| {
                config_maps.file_at(pod, container, &Path::new(&text(&container["workingDir"])).join(path))
            }),
        };
        let file = text.and_then(|text| ConfigFile::read(text, config.format, &environment));
        Self { command, environment, file }
    }

    /// The values of the first source that is set, in lower case. A list with commas counts as several.
    pub fn values(&self, sources: &[String]) -> Seen<Vec<String>> {
        let values = self.first(sources)?;
        let items = values.iter().flat_map(|value| value.split(',')).map(str::trim);
        Ok(items.filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    /// The same as one text. Of a flag that is repeated, the last counts.
    pub fn setting(&self, sources: &[String]) -> Seen<Option<String>> {
        for source in sources {
            let mut values = self.first(std::slice::from_ref(source))?;
            if !values.is_empty() {
                return Ok(if source.starts_with('-') { values.pop() } else { Some(values.join(",")) });
            }
        }
        Ok(None)
    }

    /// Whether any is set, even to a value that cannot be seen.
    pub fn is_set(&self, sources: &[String]) -> Seen<bool> {
        let found: Vec<_> = sources.iter().map(|source| self.find(source)).collect();
        if found.iter().any(|it| matches!(it, Ok(Some(_)))) {
            return Ok(true);
        }
        found.into_iter().collect::<Seen<Vec<_>>>().map(|_| false)
    }

    pub fn children(&self, path: &str) -> Seen<Vec<String>> {
        self.file()?.children(path)
    }

    fn first(&self, sources: &[String]) -> Seen<Vec<String>> {
        for source in sources {
            let Some(values) = self.find(source)?.transpose()? else { continue };
            if values.iter().any(|value| is_unfilled(value)) {
                return unseen(format!("{source} is in a variable"));
            }
            return Ok(values.iter().map(|value| value.trim().to_lowercase()).collect());
        }
        Ok(Vec::new())
    }

    /// `None` if it is not set.
    fn find(&self, source: &str) -> Seen<Option<Seen<Vec<String>>>> {
        Ok(match source.strip_prefix('$') {
            Some(name) => self.environment.get(name)?.map(|value| Ok(vec![value?])),
            None if source.starts_with('-') => Some(self.command.values(source)?).filter(|it| !it.is_empty()).map(Ok),
            None => self.file()?.values(source)?.map(Ok),
        })
    }

    fn file(&self) -> Seen<&ConfigFile> {
        self.file.as_ref().map_err(Clone::clone)
    }
}

fn config_path(config: &Config, command: &Command) -> Seen<String> {
    let values = |flags: &[String]| flags.iter().map(|flag| command.values(flag)).collect::<Seen<Vec<_>>>();
    if !values(&config.overridden_by)?.concat().is_empty() {
        return unseen("a flag overrides its configuration file");
    }
    match &values(&config.flags)?.concat()[..] {
        [] => unseen("no flag names its configuration file"),
        // The Collector takes a URI.
        [path] => Ok(path.strip_prefix("file:").unwrap_or(path).to_owned()),
        _ => unseen("it has several configuration files"),
    }
}
