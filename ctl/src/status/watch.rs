//! `status -w`: redraws a terminal in place, and anywhere else prints the whole status again whenever it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use console::Term;
use drainwell_coordinator::causes::with_causes;
use futures::StreamExt;
use http::StatusCode;
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use serde_json::json;

use super::View;
use crate::cluster::{Cluster, Error, Resource, Right};
use crate::drains::Drain;
use crate::flags::Output;
use crate::terminal::{self, Look, Screen};
use crate::wait::{Poll, Signals};

const REDRAW: Duration = Duration::from_millis(250);
/// How often the coordinator's Lease is read.
const REDATE: Duration = Duration::from_secs(5);
/// How long the API server may be away, as in an upgrade, before the watch gives up.
const OUTAGE_LIMIT: Duration = Duration::from_secs(300);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// `only` has the names of the Drains to show; `None` shows all.
pub async fn run(
    cluster: &Cluster,
    view: &View<'_>,
    only: Option<BTreeSet<String>>,
    output: Output,
    timeout: Option<Duration>,
) -> anyhow::Result<()> {
    let is_redrawn = output == Output::Text && view.look == Look::Rich;
    let screen = is_redrawn.then(|| Screen::new(Term::buffered_stdout()));
    let mut watch = Watch { cluster, view, only, output, screen, shown: None };
    let work = async {
        match timeout.filter(|limit| !limit.is_zero()) {
            Some(limit) => tokio::time::timeout(limit, watch.follow()).await.unwrap_or(Ok(())),
            None => watch.follow().await,
        }
    };
    let result = Signals::catch()?.unless_interrupted(work).await;
    if let Some(screen) = watch.screen {
        screen.keep();
    }
    result
}

struct Watch<'a> {
    cluster: &'a Cluster,
    view: &'a View<'a>,
    only: Option<BTreeSet<String>>,
    output: Output,
    screen: Option<Screen>,
    /// What was last printed, where there is no screen.
    shown: Option<Vec<Drain>>,
}

impl Watch<'_> {
    /// Ends only with an error.
    async fn follow(&mut self) -> anyhow::Result<()> {
        let (cluster, scope) = (self.cluster, self.view.scope);
        loop {
            let error = self.follow_until_broken().await?;
            if !error.is_transient() && !error.is(StatusCode::GONE) {
                return Err(error.into());
            }
            // A countdown that went on without the cluster would mislead.
            let notice = format!("Reconnecting: {error}");
            match &self.screen {
                Some(screen) => screen.show(terminal::safe(&notice)),
                None => terminal::note(&notice),
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
            Poll::within(OUTAGE_LIMIT).retry(async || Drain::list(cluster, scope).await).await?;
        }
    }

    /// Returns why the watch broke.
    async fn follow_until_broken(&mut self) -> anyhow::Result<Error> {
        let (client, kind) =
            (self.cluster.client.clone(), ApiResource::erase::<drainwell_coordinator::drain::Drain>(&()));
        let api: Api<DynamicObject> = match self.view.scope {
            Some(namespace) => Api::namespaced_with(client, namespace, &kind),
            None => Api::all_with(client, &kind),
        };
        let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
        let (mut drains, mut is_complete) = (BTreeMap::new(), false);
        let mut dated_at: Option<Instant> = None;
        let mut redraw = tokio::time::interval(REDRAW);
        redraw.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        loop {
            let event = tokio::select! {
                event = events.next() => event.expect("a watcher never ends"),
                _ = redraw.tick(), if is_complete => {
                    if dated_at.is_none_or(|at| at.elapsed() >= REDATE) {
                        dated_at = Some(Instant::now());
                        // The command has said at its start if the Lease cannot be read.
                        Drain::date(self.cluster, drains.values_mut()).await.ok();
                    }
                    self.show(drains.values().cloned().collect())?;
                    continue;
                }
            };
            match event {
                Ok(Event::Init) => (drains, is_complete) = (BTreeMap::new(), false),
                Ok(Event::InitDone) => is_complete = true,
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    let drain = Drain::read(&json!(object))?;
                    if self.only.as_ref().is_none_or(|names| names.contains(&drain.name)) {
                        drains.insert((object.metadata.namespace, object.metadata.name), drain);
                    }
                }
                Ok(Event::Delete(object)) => drop(drains.remove(&(object.metadata.namespace, object.metadata.name))),
                Err(error) => return Ok(self.explain(error)),
            }
        }
    }

    fn show(&mut self, drains: Vec<Drain>) -> anyhow::Result<()> {
        let (view, now) = (self.view, self.cluster.now());
        let text = || if drains.is_empty() { view.nothing() + "\n" } else { view.text(&drains, now) };
        if let Some(screen) = &self.screen {
            screen.show(text());
        } else if self.shown.as_ref() != Some(&drains) {
            match (self.output, &self.shown) {
                (Output::Json, _) => terminal::print_json(&view.json(&drains, now))?,
                (Output::Text, None) => terminal::print(&text())?,
                (Output::Text, Some(_)) => terminal::print(&format!("\n--- {now:.0}\n{}", text()))?,
            }
            self.shown = Some(drains);
        }
        Ok(())
    }

    fn explain(&self, error: watcher::Error) -> Error {
        let (verb, error) = match error {
            watcher::Error::InitialListFailed(error) => ("list", error),
            watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => ("watch", error),
            watcher::Error::WatchError(status) => ("watch", kube::Error::Api(status)),
            error @ watcher::Error::NoResourceVersion => return Error::Answer(format!("cannot be watched: {error}")),
        };
        let kube::Error::Api(status) = &error else { return self.cluster.unreachable(with_causes(&error)) };
        let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Error::refusal(code, Some(&status.message), Right::to(verb, Resource::DRAINS), self.view.scope)
    }
}
