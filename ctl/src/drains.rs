//! Finds a workload's Drain, and reads what its status says.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use drainwell_coordinator::drain::{self, DrainSpec, DrainStatus, Leaving};
use drainwell_core::Phase;
use drainwell_protocol::keys;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{Cluster, Error, Resource};
use crate::install;
use crate::pod::Pod;
use crate::target::Target;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drain {
    pub namespace: String,
    pub name: String,
    pub spec: DrainSpec,
    /// Empty until the coordinator has written one.
    pub status: DrainStatus,
    /// When a coordinator last led, if none does now. The status is no newer than that.
    pub unled_since: Option<Timestamp>,
    /// The name of the workload that owns it. Only a very long one cannot be read from the Drain's own name.
    owner: Option<String>,
}

impl Drain {
    pub fn read(object: &Value) -> Result<Self, Error> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let unreadable = |error| Error::Answer(format!("holds a Drain that cannot be read: {error}"));
        let metadata = &object["metadata"];
        let controller =
            metadata["ownerReferences"].as_array().into_iter().flatten().find(|it| it["controller"] == true);
        Ok(Self {
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
            spec: Option::deserialize(&object["spec"]).map_err(unreadable)?.unwrap_or_default(),
            status: Option::deserialize(&object["status"]).map_err(unreadable)?.unwrap_or_default(),
            unled_since: None,
            owner: controller.map(|owner| text(&owner["name"])),
        })
    }

    pub async fn find(cluster: &Cluster, name: &str) -> Result<Option<Self>, Error> {
        cluster.find(Resource::DRAINS, name).await?.as_ref().map(Self::read).transpose()
    }

    pub async fn list(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Self>, Error> {
        cluster.list(Resource::DRAINS, namespace, "").await?.iter().map(Self::read).collect()
    }

    /// The Drain of a workload, or of the workload that a pod belongs to.
    pub async fn of(cluster: &Cluster, target: &Target) -> anyhow::Result<Self> {
        if target.is("pod") {
            let found = Self::of_pod(cluster, &Pod::get(cluster, &target.name).await?).await?;
            return found.with_context(|| format!("{target} belongs to no workload that Drainwell manages"));
        }
        if let Some(name) = exact_name(target)
            && let Some(drain) = Self::find(cluster, &name).await?
        {
            return Ok(drain);
        }
        choose(Self::list(cluster, Some(&cluster.namespace)).await?, target, &cluster.namespace)
    }

    /// The Drains that a command's optional workload and its `-A` stand for.
    pub async fn select(cluster: &Cluster, target: Option<&Target>, all_namespaces: bool) -> anyhow::Result<Vec<Self>> {
        match target {
            None => Ok(Self::list(cluster, cluster.scope(all_namespaces)).await?),
            Some(target) if all_namespaces => {
                let mut drains = Self::list(cluster, None).await?;
                drains.retain(|drain| drain.answers_to(target));
                ensure!(!drains.is_empty(), "Drainwell manages no {target} in any namespace");
                Ok(drains)
            }
            Some(target) => Ok(vec![Self::of(cluster, target).await?]),
        }
    }

    /// Fills in [`Drain::unled_since`], with one request for each coordinator.
    pub async fn date<'a>(cluster: &Cluster, drains: impl Iterator<Item = &'a mut Self>) -> Result<(), Error> {
        let mut known = BTreeMap::new();
        for drain in drains.filter(|drain| !drain.status.coordinator.is_empty()) {
            let namespace = &drain.status.coordinator;
            if !known.contains_key(namespace) {
                known.insert(namespace.clone(), install::unled_since(cluster, namespace).await?);
            }
            drain.unled_since = known[namespace];
        }
        Ok(())
    }

    pub async fn of_pod(cluster: &Cluster, pod: &Pod) -> Result<Option<Self>, Error> {
        Self::find(cluster, &pod.drain_name(cluster).await?).await
    }

    /// The workload, in a spelling that these commands take: `statefulset/ingester`.
    pub fn workload(&self) -> String {
        match self.name.split_once('-') {
            // A group may hold a dash too, so nothing tells where a custom kind ends.
            Some((kind, name)) if !kind.contains('.') => format!("{kind}/{}", self.owner.as_deref().unwrap_or(name)),
            Some(_) | None => format!("drain/{}", self.name),
        }
    }

    /// Whether the target may mean this Drain. It may lack the kind, or a custom kind's group, or have that kind's plural.
    pub fn answers_to(&self, target: &Target) -> bool {
        if exact_name(target).as_ref().unwrap_or(&target.name) == &self.name {
            return true;
        }
        let Some(own_kind) = self.name.strip_suffix(&target.name).and_then(|start| start.strip_suffix('-')) else {
            return false;
        };
        let (own_word, own_group) = own_kind.split_once('.').unwrap_or((own_kind, ""));
        let Some(kind) = &target.kind else { return !own_kind.contains('-') };
        let (word, group) = kind.split_once('.').unwrap_or((kind, ""));
        let is_same_word = word == own_word || word.strip_suffix('s') == Some(own_word);
        is_same_word && (group == own_group || group.is_empty() && !own_group.contains('-'))
    }

    pub fn is(&self, phase: Phase) -> bool {
        self.status.phase == phase.as_str()
    }

    /// The coordinator has seen a cancel, in this zone or in another of its group.
    pub fn shows_cancel(&self) -> bool {
        self.status.cancelled_by.is_some() || self.is(Phase::Cancelled)
    }

    /// What the status says of this pod.
    pub fn entry(&self, pod: &Pod) -> Option<&Leaving> {
        self.status.leaving.iter().find(|entry| entry.uid == pod.uid())
    }
}

fn exact_name(target: &Target) -> Option<String> {
    let kind = target.kind.as_ref()?;
    Some(if target.is("drain") { target.name.clone() } else { drain::name_after(kind, &target.name) })
}

/// The one Drain that the target means, or an error that helps to find it.
fn choose(drains: Vec<Drain>, target: &Target, namespace: &str) -> anyhow::Result<Drain> {
    let (mut meant, others): (Vec<_>, Vec<_>) = drains.into_iter().partition(|drain| drain.answers_to(target));
    if meant.len() > 1 {
        let workloads: Vec<_> = meant.iter().map(Drain::workload).collect();
        bail!("{target} could be {}; give the kind too", workloads.join(" or "));
    }
    if let Some(drain) = meant.pop() {
        return Ok(drain);
    }
    let distance = |workload: &String| {
        strsim::damerau_levenshtein(workload.split_once('/').map_or(workload, |(_, name)| name), &target.name)
    };
    let missing = format!("Drainwell manages no {target} in the namespace {namespace}");
    match others.iter().map(Drain::workload).min_by_key(distance).filter(|near| distance(near) <= 2) {
        Some(near) => bail!("{missing}; did you mean {near}?"),
        None => bail!(
            "{missing}. `kubectl drainwell status -A` lists what it manages; a workload opts in with the pod label {}",
            keys::ENABLED
        ),
    }
}

/// How much of a pod's delay has passed, and the whole delay. `None` until its ingest has stopped.
pub fn delay(entry: &Leaving, now: Timestamp) -> Option<(Duration, Duration)> {
    let time = |text: &Option<String>| text.as_ref()?.parse::<Timestamp>().ok();
    let (start, end) = (time(&entry.prepared_at)?, time(&entry.due_at)?);
    let since_start = |time: Timestamp| Duration::try_from(time.duration_since(start)).unwrap_or_default();
    Some((since_start(now.min(end)), since_start(end)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(text: &str) -> String {
        let names = ["statefulset-a", "deployment-a", "deployment-my-api", "runner.example.com-ci", "daemonset-agent"];
        let drains = names.map(|name| Drain { name: name.to_owned(), ..Drain::default() }).to_vec();
        choose(drains, &Target::parse(text, None).unwrap(), "logs").map_or_else(|error| error.to_string(), |it| it.name)
    }

    #[test]
    fn a_workload_is_found_without_its_kind_or_its_group() {
        for text in ["ci", "runner/ci", "runners.example.com/ci", "drain/runner.example.com-ci"] {
            assert_eq!(chosen(text), "runner.example.com-ci", "{text}");
        }
        assert_eq!(chosen("my-api"), "deployment-my-api");
        assert_eq!(chosen("daemonset-agent"), "daemonset-agent");
    }

    #[test]
    fn no_workload_is_guessed() {
        assert_eq!(chosen("a"), "a could be statefulset/a or deployment/a; give the kind too");
        assert!(chosen("api").starts_with("Drainwell manages no api in the namespace logs"));
        assert!(chosen("deploy/api").starts_with("Drainwell manages no deployment/api"));
        assert!(chosen("sts/agent").ends_with("did you mean daemonset/agent?"));
    }
}
