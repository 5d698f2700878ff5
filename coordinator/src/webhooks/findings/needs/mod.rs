//! Tests what a preset needs of its application, as far as the manifest and its ConfigMaps show it.
//!
//! The tests are data in `presets/`. Each ends as met, unmet or untested: what cannot be seen is never guessed.

mod application;
mod command;
mod config_file;
mod config_maps;
mod environment;
mod expression;
#[cfg(test)]
mod tests;

pub use config_maps::names as config_map_names;
use drainwell_core::Problem;
use drainwell_protocol::keys;
use drainwell_protocol::presets::{Level, Need, Preset};
use drainwell_protocol::settings::Settings;
use serde_json::Value;

use self::application::Application;
use self::config_maps::ConfigMaps;
use super::Subject;
use crate::cache::read::items;

/// Why something cannot be seen. It never quotes a value, which may be a secret.
#[derive(Clone, Debug, PartialEq)]
struct Unseen(String);

type Seen<T> = Result<T, Unseen>;

fn unseen<T>(why: impl Into<String>) -> Seen<T> {
    Err(Unseen(why.into()))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Met,
    Unmet,
    /// The manifest has its own values for the keys that have this need.
    Lifted,
    /// Its test needs something that cannot be seen, for this reason.
    Untested(String),
    /// No manifest shows it.
    HasNoTest,
}

#[derive(Debug)]
pub struct TestedNeed {
    pub preset: &'static str,
    pub need: &'static Need,
    pub outcome: Outcome,
}

impl TestedNeed {
    /// What to say if it is unmet, and is of that level.
    pub fn problem(&self, level: Level) -> Option<Problem> {
        let Self { preset, need, outcome } = self;
        (*outcome == Outcome::Unmet && need.level == level).then(|| Problem {
            key: keys::PRESET.to_owned(),
            message: format!("a need of {preset} is not met: {} {}", need.that, need.fix),
        })
    }
}

/// Each need of the workload's preset. `config_maps` is `None` for a caller that may not read them.
pub(super) fn test(subject: &Subject, settings: &Settings, config_maps: Option<&[&Value]>) -> Vec<TestedNeed> {
    let written = &subject.description.template.annotations;
    let (Ok(Some(preset)), Ok(application)) =
        (Preset::of(written), settings.application(&subject.description.containers))
    else {
        return Vec::new();
    };
    let pod = &subject.template["spec"];
    let mut containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
    let container = containers.find(|container| container["name"] == *application.name).unwrap_or(&Value::Null);
    let application = Application::read(pod, container, &preset.program, ConfigMaps(config_maps));
    let scope = expression::Scope::new(subject, container, application);
    let is_written = |key: &String| written.contains_key(&format!("{}{key}", keys::PREFIX));
    let outcome = |need: &Need| match &need.test {
        _ if !need.keys.is_empty() && need.keys.iter().all(is_written) => Outcome::Lifted,
        None => Outcome::HasNoTest,
        Some(test) => match scope.holds(test) {
            Ok(true) => Outcome::Met,
            Ok(false) => Outcome::Unmet,
            Err(Unseen(why)) => Outcome::Untested(why),
        },
    };
    preset.needs.iter().map(|need| TestedNeed { preset: preset.name, need, outcome: outcome(need) }).collect()
}
