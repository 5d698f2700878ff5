//! `off` takes Drainwell out of a cluster's way, and `on` brings it back.
//!
//! The order is what makes it safe. With the coordinator stopped the pod gate refuses every deletion, so it is switched
//! off last, once no controller wants a pod gone. Each step can be run again.

mod change;
mod holds;
mod reopen;

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use futures::StreamExt;
use serde_json::{Value, json};

use self::change::{CHANGED, Change, Field, title};
use self::holds::Survey;
use crate::cluster::{Cluster, Resource};
use crate::flags::Output;
use crate::install::{self, Install};
use crate::pod::Pod;
use crate::terminal;
use crate::wait::Poll;

/// The condition that `off` adds to each webhook.
const NEVER: &str = "switched-off";
const STOP_LIMIT: Duration = Duration::from_secs(45);
const START_LIMIT: Duration = Duration::from_secs(180);
/// For controllers to pass a raised size on, and for API servers to take up a changed webhook.
const SETTLE: Duration = Duration::from_secs(3);
const REOPENERS: usize = 16;

#[derive(Debug, Args)]
pub struct Flags {
    /// Only print what would be done
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

/// Does the steps, or in a dry run only tells them.
struct Run<'a> {
    cluster: &'a Cluster,
    install: &'a Install,
    is_dry: bool,
    output: Output,
    lines: Vec<String>,
}

pub async fn off(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let install = choose(cluster).await?;
    let mut run = Run { cluster, install: &install, is_dry: true, output, lines: Vec::new() };
    if !flags.yes || flags.dry_run {
        run.off().await?;
        if flags.dry_run {
            return run.finish();
        }
        confirm()?;
    }
    (run.is_dry, run.lines) = (false, Vec::new());
    let closed = run.off().await?;
    run.say("Drainwell is off. New pods get no sidecar, and no removal waits for a drain.");
    run.say(&format!("To come back: kubectl drainwell on --yes -n {}{}", install.namespace, cluster.selection));
    run.finish()?;
    ensure!(
        closed.is_empty(),
        "these pods still refuse writes; mend them and run this again:\n  {}",
        closed.join("\n  ")
    );
    Ok(())
}

pub async fn on(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let install = choose(cluster).await?;
    let mut run = Run { cluster, install: &install, is_dry: true, output, lines: Vec::new() };
    if !flags.yes || flags.dry_run {
        run.on().await?;
        if flags.dry_run {
            return run.finish();
        }
        confirm()?;
    }
    (run.is_dry, run.lines) = (false, Vec::new());
    run.on().await?;
    run.say("Drainwell is on. The drains that were under way begin again.");
    run.finish()
}

async fn choose(cluster: &Cluster) -> anyhow::Result<Install> {
    let mut installs = Install::all(cluster).await?;
    if installs.len() > 1 {
        let namespaces: Vec<_> = installs.iter().map(|install| install.namespace.clone()).collect();
        installs.retain(|install| install.namespace == cluster.namespace);
        ensure!(!installs.is_empty(), "Drainwell is installed in {}; choose one with -n", namespaces.join(" and "));
    }
    installs.pop().context("this cluster has no webhook of Drainwell's; is this the right context?")
}

fn confirm() -> anyhow::Result<()> {
    ensure!(std::io::stdin().is_terminal(), "nothing was changed; to go ahead, pass --yes");
    terminal::note("Type yes to go ahead.");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(answer.trim().eq_ignore_ascii_case("yes"), "nothing was changed");
    Ok(())
}

/// Takes [`NEVER`] off a webhook or a policy, or puts it on.
fn switch(holder: &mut Value, is_on: bool) {
    let others = holder["matchConditions"].as_array().into_iter().flatten().filter(|it| it["name"] != NEVER).cloned();
    holder["matchConditions"] = others.chain((!is_on).then(|| json!({"name": NEVER, "expression": "false"}))).collect();
}

impl Run<'_> {
    /// Returns a line for each pod that could not be reopened.
    async fn off(&mut self) -> anyhow::Result<Vec<String>> {
        let (cluster, install) = (self.cluster, self.install);
        self.stop_coordinator().await?;
        let mut survey = Survey::take(cluster, install).await?;
        let holds = survey.holds();
        self.apply(&holds).await?;
        if !self.is_dry {
            tokio::time::sleep(if holds.is_empty() { Duration::ZERO } else { SETTLE }).await;
            survey = Survey::take(cluster, install).await?;
            self.apply(&survey.surplus()).await?;
        }
        let closed = self.reopen(&survey).await;
        self.apply(&survey.selectors()).await?;
        if !self.is_dry {
            // An autoscaler or a GitOps tool may have undone a hold meanwhile.
            let survey = Survey::take(cluster, install).await?;
            if let Some(lost) = survey.holds().into_iter().chain(survey.surplus()).next() {
                bail!(
                    "something keeps undoing this, so the webhooks stay; stop it, and run this again: {}",
                    lost.describe()
                );
            }
        }
        self.switch_webhooks(false).await?;
        Ok(closed)
    }

    async fn on(&mut self) -> anyhow::Result<()> {
        let (cluster, install) = (self.cluster, self.install);
        let coordinator =
            self.coordinator().await?.context("the coordinator's Deployment is gone; install the chart again")?;
        if coordinator["metadata"]["labels"][CHANGED].is_string() {
            self.apply(&[Change::undo(Resource::DEPLOYMENTS, &coordinator)]).await?;
        }
        let mut poll = Poll::within(START_LIMIT);
        while !self.is_dry && !self.coordinator_pods().await?.iter().any(Pod::is_ready) {
            ensure!(poll.again().await, "no coordinator in {} is Ready, so Drainwell stays off", install.namespace);
        }
        self.switch_webhooks(true).await?;
        for resource in [Resource::SERVICES, Resource::PODS].into_iter().chain(holds::WORKLOADS) {
            let changed = holds::list(cluster, install, resource, CHANGED).await?;
            let others = changed.iter().filter(|object| object["metadata"]["uid"] != coordinator["metadata"]["uid"]);
            self.apply(&others.map(|object| Change::undo(resource, object)).collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    async fn coordinator(&self) -> anyhow::Result<Option<Value>> {
        Ok(self.cluster.find_in(Some(&self.install.namespace), Resource::DEPLOYMENTS, install::NAME).await?)
    }

    /// Terminating ones too.
    async fn coordinator_pods(&self) -> anyhow::Result<Vec<Pod>> {
        let labels = format!("{},pod-template-hash", install::LABEL);
        Ok(self
            .cluster
            .list(Resource::PODS, Some(&self.install.namespace), &labels)
            .await?
            .into_iter()
            .map(Pod)
            .collect())
    }

    /// One on a node that is lost never goes, and does nothing either.
    async fn stop_coordinator(&mut self) -> anyhow::Result<()> {
        if let Some(running) = self.coordinator().await?.filter(|deployment| deployment["spec"]["replicas"] != 0) {
            let words = "stop the coordinator".to_owned();
            self.apply(&[Change::new(Resource::DEPLOYMENTS, &running, vec![(Field::Replicas, 0.into())], words)])
                .await?;
        }
        let mut poll = Poll::within(STOP_LIMIT);
        while !self.is_dry && !self.coordinator_pods().await?.is_empty() && poll.again().await {}
        Ok(())
    }

    async fn reopen(&mut self, survey: &Survey) -> Vec<String> {
        let closed: Vec<_> = survey.pods.iter().filter(|pod| reopen::is_needed(pod)).collect();
        for pod in &closed {
            self.say(&format!("{}: reopen it", title(Resource::PODS, &pod.0)));
        }
        if self.is_dry || closed.is_empty() {
            return Vec::new();
        }
        let (cluster, signer) = (self.cluster, reopen::signer(self.cluster, self.install).await);
        let signer = signer
            .inspect_err(|error| terminal::note(&format!("warning: a sealed pod will stay closed: {error}")))
            .ok();
        let reopen = async |pod: &Pod| {
            let workload = survey
                .workload_of(pod)
                .map(|(resource, workload)| crate::check::as_workload(workload.clone(), *resource));
            let error = reopen::reopen(cluster, pod, workload, signer.as_ref()).await.err()?;
            Some(format!("{}: {error:#}", title(Resource::PODS, &pod.0)))
        };
        let failures: Vec<_> = futures::stream::iter(closed).map(reopen).buffered(REOPENERS).collect().await;
        failures.into_iter().flatten().collect()
    }

    /// A condition that never holds keeps the rest of each webhook, its `caBundle` included, for the way back.
    async fn switch_webhooks(&mut self, is_on: bool) -> anyhow::Result<()> {
        self.say(&format!("webhooks {}: switch them {}", self.install.webhooks, if is_on { "on" } else { "off" }));
        if self.is_dry {
            return Ok(());
        }
        for resource in [install::MUTATING, install::VALIDATING] {
            let Some(mut configuration) = self.cluster.find_in(None, resource, &self.install.webhooks).await? else {
                continue;
            };
            for webhook in configuration["webhooks"].as_array_mut().into_iter().flatten() {
                switch(webhook, is_on);
            }
            self.write_field(resource, &configuration, "webhooks").await?;
        }
        // This policy refuses the evictions that the webhook has not passed.
        let name = format!("{}-evictions", self.install.webhooks);
        if let Some(mut policy) = self.cluster.find_in(None, install::POLICIES, &name).await? {
            switch(&mut policy["spec"], is_on);
            self.write_field(install::POLICIES, &policy, "spec").await?;
        }
        tokio::time::sleep(SETTLE).await;
        Ok(())
    }

    async fn write_field(&self, resource: Resource, object: &Value, field: &str) -> anyhow::Result<()> {
        let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        self.cluster.patch_object(resource, object, &json!({"metadata": metadata, field: object[field]})).await?;
        Ok(())
    }

    async fn apply(&mut self, changes: &[Change]) -> anyhow::Result<()> {
        for change in changes {
            self.say(&change.describe());
            if !self.is_dry {
                change.apply(self.cluster).await.with_context(|| format!("stopped at {}", change.describe()))?;
            }
        }
        Ok(())
    }

    fn say(&mut self, line: &str) {
        self.lines.push(line.to_owned());
        if self.output == Output::Text {
            // A reader that has gone must not stop this halfway.
            terminal::say(line).ok();
        }
    }

    fn finish(&self) -> anyhow::Result<()> {
        if self.output == Output::Json {
            terminal::print_json(&json!({"dryRun": self.is_dry, "steps": self.lines}))?;
        }
        Ok(())
    }
}
