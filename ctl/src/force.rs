//! `force`: annotates leaving pods with `force-remove`, and waits until they are released.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Args;
use drainwell_coordinator::drain::LEAVING_LIMIT;
use drainwell_core::{Phase, Roster};
use drainwell_protocol::{duration, keys};
use serde_json::json;

use crate::cluster::Cluster;
use crate::drains::Drain;
use crate::flags::Output;
use crate::pod::Pod;
use crate::status::Commands;
use crate::target::Target;
use crate::terminal;
use crate::wait::Poll;

/// The reason goes into an Event, whose text has at most 1,024 bytes.
const REASON_LIMIT: usize = 512;
/// How long a status may take to list a pod that has just come to be wanted gone.
const STATUS_LAG: Duration = Duration::from_secs(3);

#[derive(Debug, Args)]
pub struct Flags {
    /// Pods, as NAME or pod/NAME; or a workload such as sts/ingester, for all its pods that are leaving
    #[arg(value_name = "POD", required = true)]
    targets: Vec<String>,
    /// Instead take all of the workload's pods that are older than its opt-in, each when its turn comes
    #[arg(long)]
    without_sidecar: bool,
    /// Why; it goes into the Warning Event
    #[arg(long, value_name = "TEXT", value_parser = reason, allow_hyphen_values = true)]
    reason: String,
    /// How long to wait for it to take effect
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    timeout: Duration,
}

fn reason(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("say why the pod may go undrained".to_owned()),
        text if text.len() > REASON_LIMIT => Err(format!("a reason has at most {REASON_LIMIT} bytes")),
        text => Ok(text.to_owned()),
    }
}

/// What the annotation would do to a pod.
#[derive(Debug, PartialEq)]
enum Effect {
    /// The coordinator releases it.
    Release,
    /// No plan is made for it, but the webhooks read the annotation when its removal is next asked for.
    PassWebhooks,
    /// None now, but it would lie in wait and skip a later drain.
    NotLeaving,
    Cancelled,
}

fn effect(pod: &Pod, drain: Option<&Drain>) -> Effect {
    let Some(drain) = drain else { return Effect::PassWebhooks };
    let is_wanted_gone = match drain.entry(pod) {
        Some(entry) => entry.cause.is_some(),
        None => drain.status.leaving.len() >= LEAVING_LIMIT && pod.annotation(keys::LEAVING).is_some(),
    };
    if drain.shows_cancel() {
        Effect::Cancelled
    } else if is_wanted_gone {
        Effect::Release
    } else if drain.is(Phase::Invalid) {
        Effect::PassWebhooks
    } else {
        Effect::NotLeaving
    }
}

pub async fn run(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let targets = Target::parse_all(&flags.targets).map_err(anyhow::Error::msg)?;
    // Nothing is written unless every pod can be forced.
    let mut forced = Vec::new();
    for target in &targets {
        if target.kind.is_none() || target.is("pod") {
            ensure!(!flags.without_sidecar, "--without-sidecar takes a workload, as in sts/{}", target.name);
            forced.push(one_pod(cluster, &target.name).await?);
        } else {
            forced.extend(pods_of(cluster, target, flags.without_sidecar).await?);
        }
    }
    let annotation = json!({keys::FORCE_REMOVE: flags.reason, keys::FORCED_BY: cluster.user().await?});
    for (pod, _) in &forced {
        pod.annotate(cluster, &annotation).await?;
    }
    let mut items = Vec::new();
    for (pod, releasing) in &forced {
        let message = match releasing {
            Some(drain) => await_release(cluster, pod, drain, flags.timeout).await?,
            None => format!("{} is annotated, and goes undrained when its removal is next asked for.", pod.name()),
        };
        if output == Output::Text {
            terminal::say(&message)?;
        }
        items.push(json!({"namespace": cluster.namespace, "pod": pod.name(), "released": releasing.is_some(), "message": message}));
    }
    match (output, &targets[..]) {
        (Output::Text, _) => {}
        (Output::Json, [only]) if only.kind.is_none() || only.is("pod") => terminal::print_json(&items[0])?,
        (Output::Json, _) => terminal::print_json(&json!({"items": items}))?,
    }
    Ok(())
}

/// The pod, and its Drain if the coordinator will release it now.
async fn one_pod(cluster: &Cluster, name: &str) -> anyhow::Result<(Pod, Option<Drain>)> {
    let pod = Pod::get(cluster, name).await?;
    ensure!(pod.is_active(), "the pod {name} has ended or is being deleted, so Drainwell no longer holds it");
    let mut drain = Drain::of_pod(cluster, &pod).await?;
    ensure!(drain.is_some() || pod.label(keys::INGEST).is_some(), "Drainwell does not manage the pod {name}");
    // Its status is then out of date, and an eviction that was refused has left no trace in it.
    if let Some(drain) = drain.as_ref().filter(|drain| !drain.shows_cancel())
        && let Ok(Some(_)) = crate::install::unled_since(cluster, &drain.status.coordinator).await
    {
        return Ok((pod, None));
    }
    let mut poll = Poll::within(STATUS_LAG);
    while effect(&pod, drain.as_ref()) == Effect::NotLeaving && poll.again().await {
        drain = Drain::of_pod(cluster, &pod).await?;
    }
    match (effect(&pod, drain.as_ref()), drain) {
        (Effect::Cancelled, Some(drain)) => {
            bail!("a cancel keeps {name}; first run: {}", Commands::new(&drain, &cluster.selection).resume())
        }
        (Effect::Release, drain) => Ok((pod, drain)),
        (Effect::PassWebhooks, _) => Ok((pod, None)),
        _ => bail!("nothing is waiting to remove {name}, so there is no drain to skip; scale down or evict it first"),
    }
}

/// The workload's pods that are leaving, or else all that have no sidecar, each as from [`one_pod`].
async fn pods_of(
    cluster: &Cluster,
    target: &Target,
    without_sidecar: bool,
) -> anyhow::Result<Vec<(Pod, Option<Drain>)>> {
    let drain = Drain::of(cluster, target).await?;
    ensure!(
        !drain.shows_cancel(),
        "a cancel keeps its pods; first run: {}",
        Commands::new(&drain, &cluster.selection).resume()
    );
    let roster = Roster(drain.status.pods.clone());
    let listed: BTreeMap<_, _> = roster.pods().map(|pod| (pod.name(), pod.tag)).collect();
    let is_its =
        |pod: &Pod| drain.entry(pod).is_some() || listed.get(pod.name()).is_some_and(|tag| pod.uid().ends_with(tag));
    let is_leaving = |pod: &Pod| effect(pod, Some(&drain)) == Effect::Release;
    let mut pods = Pod::list(cluster, Some(&cluster.namespace), keys::INGEST).await?;
    pods.retain(|pod| is_its(pod) && if without_sidecar { pod.sidecar().is_none() } else { is_leaving(pod) });
    let which = if without_sidecar { "lacks the sidecar" } else { "is leaving" };
    ensure!(!pods.is_empty(), "no pod of {} {which}, so there is no drain to skip", drain.workload());
    Ok(pods.into_iter().map(|pod| (pod.clone(), is_leaving(&pod).then(|| drain.clone()))).collect())
}

async fn await_release(cluster: &Cluster, pod: &Pod, drain: &Drain, limit: Duration) -> anyhow::Result<String> {
    let (name, mut poll) = (pod.name(), Poll::within(limit));
    loop {
        let Some(now) = poll.retry(async || pod.reread(cluster).await).await?.filter(Pod::is_active) else {
            return Ok(format!("{name} was released without finishing its drain, and is deleted."));
        };
        if now.annotation(keys::RELEASED).is_some() {
            return Ok(format!("{name} is released without finishing its drain, and may now be deleted."));
        }
        ensure!(
            now.annotation(keys::FORCE_REMOVE).is_some(),
            "the drain of {name} was cancelled meanwhile, so it stays"
        );
        if !poll.again().await {
            let drain = Drain::find(cluster, &drain.name).await?;
            let entry = drain.as_ref().and_then(|drain| drain.entry(pod));
            let why = entry.map_or("is not released", |entry| &entry.message);
            bail!("{name} is annotated to go undrained, but after {} it {why}", duration::format(limit));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn effect_under(status: &Value) -> Effect {
        let drain = Drain::read(&json!({"status": status})).unwrap();
        effect(&Pod(json!({"metadata": {"name": "a-1", "uid": "1"}})), Some(&drain))
    }

    #[test]
    fn only_a_pod_that_is_wanted_gone_is_forced() {
        let listed = |uid, cause: Option<&str>| json!({"phase": "Blocked", "leaving": [{"uid": uid, "cause": cause}]});
        assert_eq!(effect_under(&listed("1", Some("update"))), Effect::Release);
        assert_eq!(effect_under(&listed("1", None)), Effect::NotLeaving);
        assert_eq!(effect_under(&listed("an earlier a-1", Some("update"))), Effect::NotLeaving);
        assert_eq!(effect_under(&json!({"phase": "Cancelled"})), Effect::Cancelled);
    }

    #[test]
    fn it_is_the_way_out_of_a_configuration_that_cannot_be_mended() {
        assert_eq!(effect_under(&json!({"phase": "Invalid"})), Effect::PassWebhooks);
    }
}
