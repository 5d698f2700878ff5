//! `cancel` and `resume`: they set and clear a Drain's `spec.cancelled`, and wait until its status follows.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use drainwell_coordinator::drain::Leaving;
use drainwell_core::{Phase, Stage};
use drainwell_protocol::duration;
use serde_json::json;

use crate::cluster::{Cluster, Resource};
use crate::drains::Drain;
use crate::flags::Output;
use crate::status::{Commands, View};
use crate::target::WorkloadArgument;
use crate::terminal::{self, Look, Progress};
use crate::wait::Poll;

const UNSEEN: &str = "the coordinator has not acted on it; is it running?";

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    workload: WorkloadArgument,
    /// How long to wait for it to take effect
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    timeout: Duration,
}

pub async fn cancel(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let mut drain = Drain::of(cluster, &flags.workload.target()?).await?;
    let workload = drain.workload();
    drain = set_cancelled(cluster, &drain.name, true).await?;
    let (mut poll, mut progress) = (Poll::within(flags.timeout), Progress::new());
    while let Some(why) = cancel_awaits(&drain) {
        if drain.shows_cancel() {
            progress.show(&why, None);
        }
        if !poll.again().await {
            bail!("the cancel of {workload} stands, but after {} {why}", duration::format(flags.timeout));
        }
        drain = reread(cluster, &drain, &mut poll).await?;
    }
    drop(progress);
    report(cluster, &drain, &cancel_outcome(&drain, &Commands::new(&drain, &cluster.selection)), output)
}

/// What a cancel still waits for; `None` once it has done all that it can.
fn cancel_awaits(drain: &Drain) -> Option<String> {
    if drain.shows_cancel() {
        // A pod without a cause is on its way back.
        let reopening = drain.status.leaving.iter().find(|entry| entry.cause.is_none());
        return reopening.map(|entry| format!("{} {}", entry.pod, entry.message));
    }
    // The coordinator clears a cancel that has nothing to hold.
    let was_not_needed = !drain.spec.cancelled && drain.is(Phase::Idle);
    (!was_not_needed).then(|| UNSEEN.to_owned())
}

fn cancel_outcome(drain: &Drain, commands: &Commands) -> Vec<String> {
    let workload = drain.workload();
    if !drain.shows_cancel() {
        return vec![format!("{workload} has no pod leaving, so there is nothing to cancel.")];
    }
    let (kept, others): (Vec<&Leaving>, _) =
        drain.status.leaving.iter().partition(|entry| entry.state == Stage::Open.as_str());
    let mut lines = vec![match &kept[..] {
        [] => format!("{workload} is cancelled."),
        [only] => format!("{workload} is cancelled: {} is open, and stays.", only.pod),
        several => format!("{workload} is cancelled: {} pods are open, and stay.", several.len()),
    }];
    lines.extend(others.iter().map(|entry| format!("A cancel cannot reopen {}, which {}.", entry.pod, entry.message)));
    lines.push(format!("That lasts until no pod is wanted gone, or until: {}", commands.resume()));
    lines
}

pub async fn resume(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let mut drain = Drain::of(cluster, &flags.workload.target()?).await?;
    let workload = drain.workload();
    if !drain.spec.cancelled && !drain.shows_cancel() {
        return report(
            cluster,
            &drain,
            &[format!("{workload} is not cancelled, so there is nothing to resume.")],
            output,
        );
    }
    drain = set_cancelled(cluster, &drain.name, false).await?;
    let (mut poll, mut other_zones) = (Poll::within(flags.timeout), BTreeSet::new());
    while drain.shows_cancel() {
        // A cancel in one zone holds for its whole group, and the status names one such zone at a time.
        if let Some(zone) = drain.status.cancelled_by.as_ref().filter(|name| **name != drain.name)
            && other_zones.insert(zone.clone())
        {
            set_cancelled(cluster, &crate::target::name(zone).map_err(anyhow::Error::msg)?, false).await?;
        }
        if !poll.again().await {
            bail!("the cancel of {workload} is cleared, but after {} {UNSEEN}", duration::format(flags.timeout));
        }
        drain = reread(cluster, &drain, &mut poll).await?;
    }
    let mut lines = vec![format!("{workload} is resumed. A pod that had reopened waits out its whole delay again.")];
    lines.extend(
        other_zones.iter().map(|zone| format!("The cancel on the Drain {zone}, in its group, is cleared too.")),
    );
    report(cluster, &drain, &lines, output)
}

async fn set_cancelled(cluster: &Cluster, name: &str, cancelled: bool) -> anyhow::Result<Drain> {
    Ok(Drain::read(&cluster.patch(Resource::DRAINS, name, &json!({"spec": {"cancelled": cancelled}})).await?)?)
}

async fn reread(cluster: &Cluster, drain: &Drain, poll: &mut Poll) -> anyhow::Result<Drain> {
    let found = poll.retry(async || Drain::find(cluster, &drain.name).await).await?;
    found.with_context(|| format!("the Drain {} was deleted meanwhile", drain.name))
}

fn report(cluster: &Cluster, drain: &Drain, lines: &[String], output: Output) -> anyhow::Result<()> {
    match output {
        Output::Text => lines.iter().try_for_each(|line| terminal::say(line))?,
        Output::Json => {
            let view = View { scope: Some(&cluster.namespace), selection: &cluster.selection, look: Look::Plain };
            let mut item = view.item(drain, cluster.now());
            item["message"] = lines.join(" ").into();
            terminal::print_json(&item)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn drain(cancelled: bool, status: &Value) -> Drain {
        let metadata = json!({"namespace": "logs", "name": "statefulset-a"});
        Drain::read(&json!({"metadata": metadata, "spec": {"cancelled": cancelled}, "status": status})).unwrap()
    }

    #[test]
    fn an_idle_status_means_nothing_until_the_coordinator_has_cleared_the_cancel() {
        let idle = json!({"phase": "Idle"});
        assert_eq!(cancel_awaits(&drain(true, &idle)).as_deref(), Some(UNSEEN));
        assert_eq!(cancel_awaits(&drain(false, &idle)), None);
    }

    #[test]
    fn a_cancel_waits_for_each_pod_to_reopen_whatever_the_phase() {
        let status = |pod: Value| json!({"phase": "Blocked", "cancelledBy": "statefulset-a", "leaving": [pod]});
        let reopening = json!({"pod": "a-1", "state": "reopening", "message": "stays closed for now"});
        assert_eq!(cancel_awaits(&drain(true, &status(reopening))).as_deref(), Some("a-1 stays closed for now"));
        assert_eq!(cancel_awaits(&drain(true, &status(json!({"state": "open", "cause": "update"})))), None);
    }

    #[test]
    fn a_pod_that_cannot_be_reopened_is_named() {
        let pod = json!({"pod": "a-1", "state": "draining", "cause": "update", "message": "waits out its 1m delay"});
        let drain = drain(true, &json!({"phase": "Cancelled", "leaving": [pod]}));
        let lines = cancel_outcome(&drain, &Commands::new(&drain, ""));
        assert_eq!(
            lines[..2],
            ["statefulset/a is cancelled.", "A cancel cannot reopen a-1, which waits out its 1m delay."]
        );
    }
}
