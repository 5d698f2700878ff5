//! `preset`: the keys for one application under one name. Each is a file in `presets/`, built into the programs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::hooks::nearest;
use crate::keys;
use crate::settings::{Problem, list};

type Annotations = BTreeMap<String, String>;

/// The name and the text of each file.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/presets.rs"));

static ALL: LazyLock<Vec<Preset>> =
    LazyLock::new(|| FILES.iter().map(|(name, text)| Preset::read(name, text)).collect());

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Preset {
    #[serde(skip)]
    pub name: &'static str,
    /// What a leaving pod does, in a sentence.
    pub summary: String,
    /// The program and its version.
    pub run_against: String,
    /// The application's official chart, if it has one.
    pub chart: Option<Chart>,
    #[serde(default)]
    pub program: Program,
    pub needs: Vec<Need>,
    /// The annotations that it stands for. The file has them without their prefix.
    pub keys: Annotations,
    /// The whole file, whose comments give the reasons.
    #[serde(skip)]
    pub text: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    pub name: String,
    pub version: String,
    /// The least that the chart needs, as the text of a values file.
    pub values: String,
}

/// How to find the application's settings in a manifest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// A regular expression for the name of its file. Its flags are the words after that.
    pub name: String,
    #[serde(default)]
    pub config: Config,
}

/// Where a program's configuration file is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// The spellings of the flag that gives its path.
    pub flags: Vec<String>,
    /// Or its name, in any ConfigMap among the pod's volumes.
    pub file: Option<String>,
    /// Flags that change what the file says, so that it proves nothing.
    pub overridden_by: Vec<String>,
    pub format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Yaml,
    /// YAML or the classic sections, each with variables and includes of its own.
    FluentBit,
}

/// Something that a preset needs of the application's own settings.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Need {
    /// In a sentence or two.
    pub that: String,
    /// The sidecar keys that have this need, without their prefix. Writing all of them yourself lifts it.
    #[serde(default, rename = "for")]
    pub keys: Vec<String>,
    /// CEL that is true if a manifest meets it.
    pub test: Option<String>,
    /// What to set if the test fails.
    #[serde(default)]
    pub fix: String,
    #[serde(default)]
    pub level: Level,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    /// A drain would lose data, call a pod drained falsely, or never end.
    #[default]
    Error,
    /// Drains work, but less well than they could.
    Warning,
}

impl Preset {
    /// Every preset, by name.
    pub fn all() -> &'static [Self] {
        &ALL
    }

    /// The error suggests the nearest name, or else lists them all.
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let name = list::bounded(name)?;
        Self::all().iter().find(|preset| preset.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = Self::all().iter().map(|preset| preset.name);
            let lower = name.to_ascii_lowercase();
            // People shorten a name, or add to it, more often than they misspell it.
            let shares_a_word = |known: &&str| known.split('-').any(|word| lower.split('-').any(|own| own == word));
            let fix = match nearest(name, known.clone()).or_else(|| known.clone().find(shares_a_word)) {
                Some(near) => format!("did you mean {near}?"),
                None => format!("use one of: {}", known.collect::<Vec<_>>().join(", ")),
            };
            format!("{name:?} is not a preset; {fix}")
        })
    }

    /// The preset that a pod's annotations name. A blank name counts as absent.
    pub fn of(annotations: &Annotations) -> Result<Option<&'static Self>, Problem> {
        let name = annotations.get(keys::PRESET).filter(|name| !name.trim().is_empty());
        let found = name.map(|name| Self::named(name)).transpose();
        found.map_err(|message| Problem { key: keys::PRESET.to_owned(), message })
    }

    fn read(name: &'static str, text: &'static str) -> Self {
        let file: Self = serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("presets/{name}.yaml: {error}"));
        let keys = file.keys.into_iter().map(|(key, value)| (format!("{}{key}", keys::PREFIX), value)).collect();
        Self { name, keys, text, ..file }
    }
}

/// A pod's annotations, with each key of its preset that they lack. So a written key wins, and a blank one switches
/// the preset's off. An unknown preset adds nothing; [`Preset::of`] says what is wrong with it.
pub fn expand(annotations: &Annotations) -> Cow<'_, Annotations> {
    match Preset::of(annotations) {
        Ok(Some(preset)) => Cow::Owned(preset.keys.clone().into_iter().chain(annotations.clone()).collect()),
        Ok(None) | Err(_) => Cow::Borrowed(annotations),
    }
}

/// Says so if the problem is with a value from the preset, which its reader would look for in the manifest in vain.
pub(crate) fn attribute(mut problem: Problem, expanded: &Annotations) -> Problem {
    if let Ok(Some(preset)) = Preset::of(expanded)
        && preset.keys.get(&problem.key).is_some_and(|value| expanded.get(&problem.key) == Some(value))
    {
        problem.message =
            format!("{} (the preset {} sets this key, and yours would win)", problem.message, preset.name);
    }
    problem
}
