//! `rehearse`: asks the coordinator to close one pod and time its check, and waits until the pod is open again.
//!
//! The coordinator owns the rehearsal and ends it at its limit, so nothing depends on this program staying alive.

use std::io::{self, BufRead, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use drainwell_protocol::rehearsal::{self, Finding, Outcome, Record};
use drainwell_protocol::{duration, keys};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::drains::Drain;
use crate::flags::Output;
use crate::pod::Pod;
use crate::target::PodArgument;
use crate::terminal::{self, Progress};
use crate::wait::{Poll, Signals};

/// How long the coordinator may take to begin, to end a rehearsal that is due to, and to reopen the pod.
const PATIENCE: Duration = Duration::from_secs(60);
/// The most bytes that are read as the answer to the question.
const ANSWER_LIMIT: u64 = 256;

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    pod: PodArgument,
    /// Do not ask before closing the pod
    #[arg(short, long)]
    yes: bool,
    /// Reopen the pod after this long, even if its check has not passed; at most 1h
    #[arg(long, alias = "timeout", value_name = "DURATION", default_value = "10m", value_parser = rehearsal::limit)]
    limit: Duration,
}

pub async fn run(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let pod = Pod::get(cluster, &flags.pod.name()?).await?;
    let name = pod.name();
    ensure!(Drain::of_pod(cluster, &pod).await?.is_some(), "{name} belongs to no workload that Drainwell manages");
    ensure!(
        pod.annotation(keys::REHEARSE).is_none() && !matches!(record(&pod), Some(Record::Running { .. })),
        "{name} is rehearsing already; to stop that, run: kubectl -n {} annotate pod {name} {}-",
        cluster.namespace,
        keys::REHEARSE
    );
    if !flags.yes {
        confirm(name, flags.limit)?;
    }

    let mut signals = Signals::catch()?;
    let finding = match signals.unless_interrupted(rehearse(cluster, &pod, flags.limit)).await {
        Ok(finding) => finding,
        Err(error) => {
            // A second Ctrl-C ends only this wait.
            match signals.unless_interrupted(withdraw(cluster, &pod)).await {
                Ok(()) => terminal::note(&format!("The rehearsal is off, and {name} is not closed for it.")),
                Err(error) => terminal::note(&format!(
                    "{name} was not seen to reopen ({error:#}). The coordinator ends a rehearsal at its limit."
                )),
            }
            return Err(error);
        }
    };
    report(name, &finding, output)?;
    if finding.outcome != Outcome::Refused {
        signals.unless_interrupted(await_reopening(cluster, &pod)).await?;
        terminal::note(&format!("{name} takes writes again."));
    }
    match finding.outcome {
        Outcome::Passed | Outcome::Unchecked => Ok(()),
        Outcome::OutOfTime | Outcome::Stopped | Outcome::Refused => bail!("{name} {}", finding.message),
    }
}

fn confirm(name: &str, limit: Duration) -> anyhow::Result<()> {
    ensure!(io::stdin().is_terminal(), "this closes {name} for real, and there is no terminal to ask at; add --yes");
    let limit = duration::format(limit);
    terminal::note(&format!("{name} will run its hooks and take no writes, for {limit} at most. Go on? [y/N]"));
    let mut answer = String::new();
    io::stdin().lock().take(ANSWER_LIMIT).read_line(&mut answer).context("cannot read the answer")?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was done");
    Ok(())
}

fn record(pod: &Pod) -> Option<Record> {
    serde_json::from_str(pod.annotation(keys::REHEARSAL)?).ok()
}

async fn rehearse(cluster: &Cluster, pod: &Pod, limit: Duration) -> anyhow::Result<Finding> {
    pod.annotate(cluster, &json!({keys::REHEARSE: duration::format(limit), keys::REHEARSAL: null})).await?;
    let (mut poll, mut progress, mut began) = (Poll::within(PATIENCE), Progress::new(), None);
    loop {
        let now = poll.retry(async || pod.reread(cluster).await).await?;
        let now = now.filter(Pod::is_active).with_context(|| format!("{} was deleted meanwhile", pod.name()))?;
        match record(&now) {
            Some(Record::Ended(finding)) => return Ok(finding),
            Some(Record::Running { .. }) => {
                let began = began.get_or_insert_with(|| {
                    poll.restart_after(limit);
                    std::time::Instant::now()
                });
                let drain = poll.retry(async || Drain::of_pod(cluster, pod).await).await?;
                if let Some(entry) = drain.as_ref().and_then(|drain| drain.entry(pod)) {
                    progress.show(&format!("{} {}", pod.name(), entry.message), Some((began.elapsed(), limit)));
                }
            }
            None => {}
        }
        ensure!(poll.again().await, "the coordinator has not answered; is it running, and as new as this plugin?");
    }
}

async fn withdraw(cluster: &Cluster, pod: &Pod) -> anyhow::Result<()> {
    let mut poll = Poll::within(PATIENCE);
    let now = poll.retry(async || pod.reread(cluster).await).await?;
    if now.is_some_and(|pod| pod.annotation(keys::REHEARSE).is_some()) {
        poll.retry(async || pod.annotate(cluster, &json!({keys::REHEARSE: Value::Null})).await).await?;
    }
    await_reopening(cluster, pod).await
}

async fn await_reopening(cluster: &Cluster, pod: &Pod) -> anyhow::Result<()> {
    let (name, mut poll) = (pod.name(), Poll::within(PATIENCE));
    loop {
        let now = poll.retry(async || pod.reread(cluster).await).await?;
        let now = now.filter(Pod::is_active).with_context(|| format!("{name} was deleted meanwhile"))?;
        if !now.is_closed() {
            return Ok(());
        }
        if let Some(cause) = now.annotation(keys::LEAVING) {
            bail!("{name} stays closed, since it is now to leave ({cause})");
        }
        ensure!(poll.again().await, "{name} is still closed; `kubectl drainwell status pod/{name}` says why");
    }
}

fn report(name: &str, finding: &Finding, output: Output) -> anyhow::Result<()> {
    let suggested = finding.suggested_delay().map(duration::format);
    if output == Output::Json {
        let mut result = json!(finding);
        result["pod"] = name.into();
        result["suggestedDelay"] = suggested.into();
        return Ok(terminal::print_json(&result)?);
    }
    let seconds = |millis| terminal::seconds(Duration::from_millis(millis));
    let mut lines = Vec::new();
    lines.extend(finding.closing_ms.map(|it| format!("{name} stopped its ingest within {}.", seconds(it))));
    lines.extend(finding.check_ms.map(|it| format!("Within {} more it {}.", seconds(it), finding.message)));
    if finding.writes_cut > 0 {
        lines.push(format!("Warning: it cut {} writes in flight; see {}.", finding.writes_cut, keys::WRITE_GRACE));
    }
    if finding.lost > 0 {
        lines.push(format!("Warning: its losses counter rose by {}.", finding.lost));
    }
    if finding.outcome == Outcome::Unchecked {
        lines.push(format!("It has no {} to time, so only its delay protects what it holds.", keys::DRAINED_WHEN));
    }
    lines.extend(suggested.map(|delay| format!("Suggested {}: {delay} (twice that time, rounded up).", keys::DELAY)));
    Ok(lines.iter().try_for_each(|line| terminal::say(line))?)
}
