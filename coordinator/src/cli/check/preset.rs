//! Shows what a workload's preset expands to, and how its needs are met.

use drainwell_core::config::Description;
use drainwell_protocol::keys;
use drainwell_protocol::presets::Preset;

use crate::webhooks::findings::needs::{Outcome, TestedNeed};

/// No lines for a workload without a preset.
pub fn expansion(description: &Description, tested: &[TestedNeed]) -> Vec<String> {
    let Description { workload, template, .. } = description;
    let Ok(Some(preset)) = Preset::of(&template.annotations) else { return Vec::new() };
    let is_written = |key: &str| {
        template.annotations.contains_key(key) || keys::POLICY.contains(&key) && workload.annotations.contains_key(key)
    };
    let mut lines = vec![format!("The preset {}, run against {}, expands to:", preset.name, preset.run_against)];
    for (key, value) in &preset.keys {
        if is_written(key) {
            lines.push(format!("  # {key} is yours"));
        } else if value.contains('\n') {
            lines.push(format!("  {key}: |"));
            lines.extend(value.lines().map(|line| format!("    {line}")));
        } else {
            lines.push(format!("  {key}: {value}"));
        }
    }
    lines.push("It needs this of the application:".to_owned());
    for need in &preset.needs {
        let outcome = match tested.iter().find(|it| it.need == need).map(|it| &it.outcome) {
            Some(Outcome::Met) => "met".to_owned(),
            Some(Outcome::Unmet) => "NOT MET".to_owned(),
            Some(Outcome::Lifted) => "lifted by your keys".to_owned(),
            Some(Outcome::Untested(why)) => format!("untested, since {why}"),
            Some(Outcome::HasNoTest) | None => "untested".to_owned(),
        };
        lines.push(format!("  - {outcome}: {}", need.that));
    }
    lines
}
