//! `presets`: the presets that are built into this version.

use clap::Args;
use drainwell_protocol::keys;
use drainwell_protocol::presets::Preset;
use serde_json::{Value, json};

use crate::flags::Output;
use crate::terminal::{self, table};

#[derive(Debug, Args)]
pub struct Flags {
    /// The preset to print [default: list them all]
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

/// The file itself, whose comments give the reasons, under a few lines on how to use it.
fn page(preset: &Preset) -> String {
    let (label, key, name, text) = (keys::ENABLED, keys::PRESET, preset.name, preset.text);
    format!(
        "# To use it, give the pod template the label {label}: \"true\"\n\
         # and the annotation {key}: {name}\n\
         # Your application must be set up as `needs` says. Any key that you write wins over the preset's.\n{text}"
    )
}

fn item(preset: &Preset) -> Value {
    let Preset { name, summary, run_against, needs, keys, .. } = preset;
    json!({"name": name, "summary": summary, "runAgainst": run_against, "needs": needs, "keys": keys})
}
