//! `history`: how the last pods of each workload ended, from the Drains' `status.removed`.

use std::time::Duration;

use clap::Args;
use console::{Style, Term};
use drainwell_coordinator::drain::Removed;
use drainwell_core::Outcome;
use drainwell_protocol::duration;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::drains::Drain;
use crate::flags::Output;
use crate::target::WorkloadsArgument;
use crate::terminal::{self, Look, safe};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    workloads: WorkloadsArgument,
    /// Show only the pods that ended within this time, such as 12h
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    since: Option<Duration>,
}

pub async fn run(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let all_namespaces = flags.workloads.all_namespaces;
    let drains = Drain::select(cluster, flags.workloads.target()?.as_ref(), all_namespaces).await?;
    let ends = ends(&drains, flags.since.and_then(|since| cluster.now().checked_sub(since).ok()));
    match (output, flags.since) {
        (Output::Json, _) => terminal::print_json(&json!({"items": ends.iter().map(item).collect::<Vec<_>>()}))?,
        (Output::Text, _) if !ends.is_empty() => {
            terminal::print(&text(&ends, all_namespaces, Look::of(&Term::stdout())))?;
        }
        (Output::Text, Some(since)) => {
            terminal::note(&format!("No pod has ended in the last {}.", duration::format(since)));
        }
        (Output::Text, None) => terminal::note("No pod's end is on record."),
    }
    Ok(())
}

type End<'a> = (&'a Drain, &'a Removed);

/// The oldest first.
fn ends(drains: &[Drain], from: Option<Timestamp>) -> Vec<End<'_>> {
    let time = |(_, entry): &End| entry.time.parse::<Timestamp>().ok();
    let all = drains.iter().flat_map(|drain| drain.status.removed.iter().map(move |entry| (drain, entry)));
    let mut ends: Vec<_> = all.filter(|end| time(end) >= from).collect();
    ends.sort_by_cached_key(time);
    ends
}

fn item((drain, entry): &End) -> Value {
    let mut item = json!(entry);
    item["namespace"] = json!(drain.namespace);
    item["workload"] = json!(drain.workload());
    item["mayHaveLostData"] = json!(may_be_a_loss(entry));
    item
}

fn text(ends: &[End], all_namespaces: bool, look: Look) -> String {
    let heading = ["NAMESPACE", "TIME", "WORKLOAD", "POD", "CAUSE", "OUTCOME", "TOOK", "DETAIL"].map(str::to_owned);
    let rows = ends.iter().map(|(drain, entry)| {
        let style = if may_be_a_loss(entry) { Style::new().red() } else { Style::new() };
        let took = entry.took_seconds.map(|seconds| terminal::seconds(Duration::from_secs(seconds.unsigned_abs())));
        [
            safe(&drain.namespace),
            safe(&entry.time),
            safe(&drain.workload()),
            safe(&entry.pod),
            safe(&entry.cause),
            look.paint(&safe(&entry.outcome), &style),
            took.unwrap_or_else(|| "-".to_owned()),
            safe(&detail(entry)),
        ]
    });
    let shown = |row: [String; 8]| row[usize::from(!all_namespaces)..].to_vec();
    terminal::table(&[heading].into_iter().chain(rows).map(shown).collect::<Vec<_>>())
}

fn detail(entry: &Removed) -> String {
    let check = entry.check.as_ref().map(|check| format!("drained-when: {check}"));
    let moved = entry.connections_moved.map(|moved| format!("connections ended: {moved}"));
    [entry.message.clone(), check, moved].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn may_be_a_loss(entry: &Removed) -> bool {
    Outcome::parse(&entry.outcome).is_none_or(Outcome::may_be_a_loss)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drains() -> Vec<Drain> {
        let drain = |name: &str, removed: Value| {
            Drain::read(&json!({"metadata": {"name": name, "namespace": "logs"}, "status": {"removed": removed}}))
                .unwrap()
        };
        let drained = json!({
            "pod": "a-2", "time": "2026-03-02T10:00:00Z", "cause": "scale-down", "outcome": "drained", "tookSeconds": 62,
            "check": "queue = 0", "connectionsMoved": 3,
        });
        let lost = json!({
            "pod": "b-x", "time": "2026-03-02T09:00:00Z", "cause": "unknown", "outcome": "unknown", "message": "went\n\u{1b}[2J",
        });
        vec![drain("statefulset-a", json!([drained])), drain("deployment-b", json!([lost]))]
    }

    #[test]
    fn the_ends_of_all_workloads_are_in_one_order_and_each_on_one_line() {
        let text = text(&ends(&drains(), None), true, Look::of(&Term::buffered_stderr()));
        let text = console::strip_ansi_codes(&text);
        let lines: Vec<_> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(lines.len(), 3, "{text}");
        assert!(lines[1].starts_with("logs 2026-03-02T09:00:00Z deployment/b b-x unknown unknown - went"), "{text}");
        assert!(
            lines[2].ends_with("a-2 scale-down drained 1m2s drained-when: queue = 0; connections ended: 3"),
            "{text}"
        );
    }

    #[test]
    fn since_leaves_out_the_older_ends() {
        let drains = drains();
        let shown: Vec<_> = ends(&drains, "2026-03-02T09:30:00Z".parse().ok()).iter().map(item).collect();
        assert_eq!(shown.len(), 1);
        assert_eq!((&shown[0]["workload"], &shown[0]["mayHaveLostData"]), (&json!("statefulset/a"), &json!(false)));
    }
}
