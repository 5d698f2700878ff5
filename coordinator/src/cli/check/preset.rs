//! Shows what a workload's preset expands to.

use drainwell_core::config::Description;
use drainwell_protocol::keys;
use drainwell_protocol::presets::Preset;

/// No lines for a workload without a preset.
pub fn expansion(description: &Description) -> Vec<String> {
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
    lines.extend(preset.needs.iter().map(|need| format!("  - {need}")));
    lines
}
