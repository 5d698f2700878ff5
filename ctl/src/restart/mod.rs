//! `restart`: replaces a workload's pods one at a time, each drained first, without writing to the workload.

mod pods;
mod request;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use drainwell_core::{Cause, Phase, Release};
use drainwell_protocol::{duration, keys};
use http::StatusCode;
use serde_json::json;

use self::pods::Goal;
use self::request::Request;
use crate::cluster::{Cluster, Right};
use crate::drains::{self, Drain};
use crate::flags::Output;
use crate::pod::Pod;
use crate::status::Commands;
use crate::target::WorkloadArgument;
use crate::terminal::{self, Progress};
use crate::wait::{Poll, Signals};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    workload: WorkloadArgument,
    /// Close a pod even if that leaves fewer open than min-open, as for a workload of one pod
    #[arg(long)]
    allow_downtime: bool,
    /// How long each pod's drain may take beyond its delay, and each new pod to become Ready
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    timeout: Duration,
}

pub async fn run(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let target = flags.workload.target()?;
    let drain = Drain::of(cluster, &target).await?;
    may_go_on(cluster, &drain)?;
    let all = pods::of(cluster, &drain).await?;
    let chosen = pods::in_turn(&all, target.is("pod").then_some(&target.name));
    ensure!(!chosen.is_empty(), "{target} has no running pod to restart");
    chosen.iter().try_for_each(pods::can_be_restarted)?;
    // A pod must not be drained by someone who then cannot evict it.
    cluster.require(Right::EVICT).await?;

    let goal = Goal::new(&all);
    let mut restart =
        Restart { cluster, flags, output, drain, goal, progress: Progress::new(), asked: None, done: vec![] };
    let result = Signals::catch()?.unless_interrupted(restart.replace_all(&chosen)).await;
    restart.progress.clear();
    let (workload, count) = (restart.drain.workload(), chosen.len());
    if result.is_err() {
        restart.withdraw().await;
    }
    match output {
        Output::Json => {
            let (namespace, replaced) = (&cluster.namespace, &restart.done);
            let complete = result.is_ok();
            terminal::print_json(
                &json!({"namespace": namespace, "workload": workload, "replaced": replaced, "complete": complete}),
            )?;
        }
        Output::Text if result.is_ok() => terminal::note(&format!("{target} is restarted.")),
        Output::Text => {}
    }
    result.with_context(|| format!("stopped after replacing {} of {count} pods", restart.done.len()))
}

/// A Drain in which no pod can leave would keep a restart waiting in vain.
fn may_go_on(cluster: &Cluster, drain: &Drain) -> anyhow::Result<()> {
    let workload = drain.workload();
    ensure!(!drain.is(Phase::Invalid), "{workload} keeps its pods until this is mended: {}", drain.status.reason);
    if drain.spec.cancelled || drain.shows_cancel() {
        bail!("the drain of {workload} is cancelled; see: {}", Commands::new(drain, &cluster.selection).status());
    }
    Ok(())
}

struct Restart<'a> {
    cluster: &'a Cluster,
    flags: &'a Flags,
    output: Output,
    /// As it was last read.
    drain: Drain,
    goal: Goal,
    progress: Progress,
    /// The pod that may bear this restart's request.
    asked: Option<Pod>,
    /// The names of the pods that have been replaced.
    done: Vec<String>,
}

impl Restart<'_> {
    async fn replace_all(&mut self, chosen: &[Pod]) -> anyhow::Result<()> {
        for (index, pod) in chosen.iter().enumerate() {
            let place = format!("[{}/{}]", index + 1, chosen.len());
            let how = self.remove(pod, &place).await?;
            self.asked = None;
            self.await_replacement(pod, &place).await?;
            let line = match how {
                Some(how) => {
                    self.done.push(pod.name().to_owned());
                    format!("{place} {} {how}, and is replaced.", pod.name())
                }
                None => format!("{place} {} has left for another reason meanwhile.", pod.name()),
            };
            self.progress.clear();
            if self.output == Output::Text {
                // A reader that has gone is no reason to stop halfway.
                terminal::say(&line).ok();
            }
        }
        Ok(())
    }

    /// Has the pod drained, and evicts it. Says how it went; `None` if something else removed it.
    async fn remove(&mut self, original: &Pod, place: &str) -> anyhow::Result<Option<String>> {
        let (cluster, name) = (self.cluster, original.name());
        let request = Request { allows_downtime: self.flags.allow_downtime };
        let mut poll = Poll::within(self.flags.timeout);
        let mut how = None;
        loop {
            let Some(pod) = poll.retry(async || original.reread(cluster).await).await?.filter(Pod::is_active) else {
                return Ok(how);
            };
            self.reread_drain(&mut poll).await?;
            may_go_on(cluster, &self.drain)?;
            if let Some(note) = request.note_due(&pod, cluster.now()) {
                self.asked = Some(pod.clone());
                match poll.retry(async || pod.annotate(cluster, &note).await).await {
                    Err(error) if !error.is(StatusCode::NOT_FOUND) && !error.is(StatusCode::CONFLICT) => Err(error)?,
                    // If the pod has just gone, the next look shows it.
                    Ok(_) | Err(_) => {}
                }
            }

            let entry = self.drain.entry(&pod);
            let mut why = entry.map_or("waits for the coordinator", |entry| &entry.message).to_owned();
            if let Some(release) = release_for_eviction(&pod) {
                how = Some(outcome(&pod, release));
                match cluster.evict(name, pod.uid()).await {
                    Ok(()) => return Ok(how),
                    Err(error)
                        if error.is_transient()
                            || error.is(StatusCode::NOT_FOUND)
                            || error.is(StatusCode::CONFLICT) =>
                    {
                        why = format!("is drained, and cannot be evicted yet: {error}");
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            let is_alone = self.drain.status.current == 1 && !self.flags.allow_downtime;
            if is_alone && entry.is_some_and(|entry| entry.waiting_for == "last-open-pod") {
                bail!(
                    "{name} is the only pod, so nothing would take writes until its replacement is Ready; \
                     add a replica, or pass --allow-downtime"
                );
            }

            let delay =
                entry.and_then(|entry| drains::delay(entry, cluster.now())).filter(|(done, whole)| done < whole);
            if let Some((done, whole)) = delay {
                poll.restart_after(whole.saturating_sub(done));
            }
            self.progress.show(&format!("{place} {name} {why}"), delay);
            ensure!(poll.again().await, "after {} {name} still {why}", duration::format(self.flags.timeout));
        }
    }

    async fn await_replacement(&mut self, old: &Pod, place: &str) -> anyhow::Result<()> {
        let (cluster, mut poll) = (self.cluster, Poll::within(self.flags.timeout));
        loop {
            self.reread_drain(&mut poll).await?;
            let pods = poll.retry(async || pods::of(cluster, &self.drain).await).await?;
            let Some(why) = self.goal.awaits(old, &pods, &self.drain) else { return Ok(()) };
            self.progress.show(&format!("{place} {why}"), None);
            ensure!(poll.again().await, "after {} {why}", duration::format(self.flags.timeout));
        }
    }

    /// The Drain of another owner's pods is gone for as long as that owner has no pod.
    async fn reread_drain(&mut self, poll: &mut Poll) -> anyhow::Result<()> {
        if let Some(drain) = poll.retry(async || Drain::find(self.cluster, &self.drain.name).await).await? {
            self.drain = drain;
        }
        Ok(())
    }

    /// Takes the request back, so that the pod reopens now and not when the request lapses.
    async fn withdraw(&mut self) {
        let Some(pod) = self.asked.take() else { return };
        let Ok(Some(pod)) = pod.reread(self.cluster).await.map(|pod| pod.filter(Request::is_on)) else { return };
        let name = pod.name();
        terminal::note(&match pod.annotate(self.cluster, &Request::withdrawal()).await {
            Ok(pod) if pod.is_closed() => {
                format!("The request to restart {name} is withdrawn, which cancels its drain.")
            }
            Ok(_) => format!("The request to restart {name} is withdrawn."),
            Err(error) => format!("The request to restart {name} lapses within 2m, and cannot be withdrawn: {error}"),
        });
    }
}

/// The pod's release, if it is for this restart to act on.
fn release_for_eviction(pod: &Pod) -> Option<Release> {
    // A pod that leaves for a scale-down or an update is its controller's to delete.
    let is_ours = pod.annotation(keys::LEAVING) == Some(Cause::Eviction.as_str());
    // An exempt release was given before the coordinator saw the request.
    pod.annotation(keys::RELEASED).and_then(Release::parse).filter(|release| is_ours && *release != Release::Exempt)
}

fn outcome(pod: &Pod, release: Release) -> String {
    match (release, pod.annotation(keys::LOST), pod.annotation(keys::WRITES_CUT)) {
        (Release::Drained, Some(lost), _) => format!("was drained, but its application threw away {lost}"),
        (Release::Drained, None, Some(cut)) => format!("was drained, but {cut} writes in flight were cut"),
        (Release::Drained, None, None) => "was drained".to_owned(),
        (Release::Forced | Release::Exempt | Release::ZoneRoom, ..) => "was forced to go undrained".to_owned(),
        (Release::NeverStarted | Release::Empty | Release::NoWrites, ..) => "held nothing".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pod_that_was_drained_for_its_eviction_is_evicted() {
        let release = |cause: &str, release: Option<&str>| {
            release_for_eviction(&Pod(
                json!({"metadata": {"annotations": {keys::LEAVING: cause, keys::RELEASED: release}}}),
            ))
        };
        assert_eq!(release("eviction", Some("drained")), Some(Release::Drained));
        assert_eq!(release("eviction", Some("forced")), Some(Release::Forced));
        assert_eq!([release("eviction", None), release("eviction", Some("exempt"))], [None, None]);
        assert_eq!(release("scale-down", Some("drained")), None);
    }
}
