//! Watches. Each kind reaches each watcher with a lag of its own, and can stall.

use std::convert::Infallible;

use axum::body::Body;
use http::StatusCode;

use super::selector::Selector;
use super::store::Change;
use super::{Kind, failure};
use crate::world::{Sim, sleep};

#[derive(Clone, Copy, Debug, Default)]
pub struct Lag {
    pub millis: u64,
    pub stalled_until: u64,
    /// Changes from before this time are no longer kept for the watcher, which must list again.
    pub compacted_until: u64,
}

impl Lag {
    pub fn delivers_at(self, change: &Change) -> u64 {
        (change.at + self.millis).max(self.stalled_until)
    }
}

struct Watch {
    sim: Sim,
    process: usize,
    kind: Kind,
    selector: Selector,
    /// How many changes of the kind it has passed. `None` once it has ended.
    cursor: Option<usize>,
}

impl Sim {
    /// The body of a coordinator's watch, which starts after this resource version.
    pub fn watch(&self, process: usize, kind: Kind, selector: Selector, version: usize) -> Body {
        let cursor = self.lock().store.changes[kind].partition_point(|change| change.new.version <= version);
        let watch = Watch { sim: self.clone(), process, kind, selector, cursor: Some(cursor) };
        Body::from_stream(futures::stream::unfold(watch, |mut watch| async {
            watch.next_line().await.map(|line| (Ok::<_, Infallible>(line), watch))
        }))
    }
}

impl Watch {
    async fn next_line(&mut self) -> Option<String> {
        loop {
            let cursor = self.cursor?;
            let wait = {
                let mut world = self.sim.lock();
                // A watch of the objects that lack Drainwell's label says nothing of how far the main one has got.
                if !self.selector.is_negative() {
                    world.note_delivered(self.process, self.kind, cursor);
                }
                let lag = world.coordinators.processes[self.process].lags[self.kind];
                match world.store.changes[self.kind].get(cursor) {
                    None => Err(world.store.changed[self.kind].clone().notified_owned()),
                    Some(change) if world.now() < lag.delivers_at(change) => Ok(lag.delivers_at(change) - world.now()),
                    Some(change) if change.at < lag.compacted_until => {
                        self.cursor = None;
                        return Some(line("ERROR", &failure(StatusCode::GONE, "Expired").1));
                    }
                    Some(change) => {
                        self.cursor = Some(cursor + 1);
                        match self.event_type(change) {
                            Some(event_type) => return Some(line(event_type, change.new.text())),
                            None => continue,
                        }
                    }
                }
            };
            match wait {
                Ok(millis) => sleep(millis).await,
                Err(change) => change.await,
            }
        }
    }

    fn event_type(&self, change: &Change) -> Option<&'static str> {
        let matched = change.old.as_ref().is_some_and(|old| self.selector.matches(old));
        match (matched, !change.is_deletion && self.selector.matches(&change.new)) {
            (false, true) => Some("ADDED"),
            (true, true) => Some("MODIFIED"),
            (true, false) => Some("DELETED"),
            (false, false) => None,
        }
    }
}

fn line(event_type: &str, object: &str) -> String {
    format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n")
}
