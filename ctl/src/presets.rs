//! `presets`: the presets that are built into this version.

use clap::Args;
use drainwell_protocol::keys;
use drainwell_protocol::presets::Preset;
use serde_json::{Value, json};

use crate::flags::Output;
use crate::terminal::{self, table};

#[derive(Debug, Args)]
pub struct Flags {
    /// The preset to print, as a values file for Helm [default: list them all]
    #[arg(value_name = "PRESET")]
    name: Option<String>,
}

pub fn run(flags: &Flags, output: Output) -> anyhow::Result<()> {
    let chosen = flags.name.as_deref().map(Preset::named).transpose().map_err(anyhow::Error::msg)?;
    match (chosen, output) {
        (None, Output::Text) => terminal::print(&list())?,
        (None, Output::Json) => {
            terminal::print_json(&json!({"items": Preset::all().iter().map(item).collect::<Vec<_>>()}))?;
        }
        (Some(preset), Output::Text) => terminal::print(&page(preset))?,
        (Some(preset), Output::Json) => terminal::print_json(&item(preset))?,
    }
    Ok(())
}

fn list() -> String {
    let row = |cells: [&str; 3]| cells.map(str::to_owned).to_vec();
    let mut rows = vec![row(["NAME", "RUN AGAINST", "A LEAVING POD"])];
    rows.extend(Preset::all().iter().map(|preset| row([preset.name, &preset.run_against, &preset.summary])));
    table(&rows)
}

/// A values file for Helm. Its comments give the needs, and the keys with their reasons.
fn page(preset: &Preset) -> String {
    let Preset { name, summary, run_against, .. } = preset;
    let usage = match &preset.chart {
        Some(chart) => {
            format!("Values for the chart {} {}. Pass them to helm before your own.", chart.name, chart.version)
        }
        None => "It has no chart of its own. Most charts take these values for their pod template.".to_owned(),
    };
    let values = values(preset);
    let replace = if values.contains(".example") { "\n# Replace each host that ends in .example." } else { "" };
    let needs = preset.needs.iter().map(|need| format!("  - {}", need.that));
    let keys = preset.text.lines().skip_while(|line| *line != "keys:").map(str::to_owned);
    let about = [
        "What the application must meet, which `check` tests where a manifest shows it, and what the preset",
        "stands for. Any key that you write wins.",
        "needs:",
    ];
    let comment: Vec<_> = about.map(str::to_owned).into_iter().chain(needs).chain(keys).collect();
    format!(
        "# {name}, run against {run_against}. {summary}\n# {usage}{replace}\n\n{values}\n# {}\n",
        comment.join("\n# ")
    )
}

fn values(preset: &Preset) -> String {
    let (label, key, name) = (keys::ENABLED, keys::PRESET, preset.name);
    match &preset.chart {
        Some(chart) => chart.values.clone(),
        None => format!("podLabels:\n  {label}: \"true\"\npodAnnotations:\n  {key}: {name}\n"),
    }
}

fn item(preset: &Preset) -> Value {
    let Preset { name, summary, run_against, keys, .. } = preset;
    let needs: Vec<_> = preset.needs.iter().map(|need| &need.that).collect();
    let chart = preset.chart.as_ref().map(|chart| json!({"name": chart.name, "version": chart.version}));
    let values: Value = serde_saphyr::from_str(&values(preset)).expect("each preset's values are tested");
    json!({
        "name": name, "summary": summary, "runAgainst": run_against, "needs": needs, "keys": keys,
        "chart": chart, "values": values,
    })
}
