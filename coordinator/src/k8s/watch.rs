//! Watches that never end: a failure is logged and retried.

use std::fmt::Debug;
use std::time::Duration;

use drainwell_core::backoff;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::causes::with_causes;

const FIRST_RETRY: Duration = Duration::from_millis(200);
/// Short, because nothing moves while a watch is down.
const LONGEST_RETRY: Duration = Duration::from_secs(3);

pub struct RetryingWatch<K> {
    stream: BoxStream<'static, watcher::Result<Event<K>>>,
    /// What the log calls it.
    what: String,
    failures: u32,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> RetryingWatch<K> {
    pub fn new(api: Api<K>, config: watcher::Config) -> Self {
        let what = api.resource_url().to_owned();
        Self { stream: watcher(api, config).boxed(), what, failures: 0 }
    }

    /// Of one object. The field selector is also what lets RBAC grant the watch by `resourceNames`.
    pub fn named(api: Api<K>, name: &str) -> Self {
        Self::new(api, watcher::Config::default().fields(&format!("metadata.name={name}")))
    }

    /// The next event, or the error that stands in its way.
    pub async fn try_next(&mut self) -> watcher::Result<Event<K>> {
        self.stream.next().await.expect("a watcher never ends")
    }

    pub async fn next(&mut self) -> Event<K> {
        loop {
            match self.try_next().await {
                Ok(event) => {
                    // `Init` comes before every attempt to list, so it shows nothing.
                    if !matches!(event, Event::Init) {
                        self.failures = 0;
                    }
                    return event;
                }
                Err(error) => {
                    self.failures = self.failures.saturating_add(1);
                    tracing::warn!(watch = self.what, error = with_causes(&error), "watch failed; retrying");
                    tokio::time::sleep(backoff(FIRST_RETRY, self.failures, LONGEST_RETRY)).await;
                }
            }
        }
    }
}

/// Yields one object whenever it changes, and `None` when it does not exist.
pub fn changes<K>(api: Api<K>, name: &str) -> BoxStream<'static, Option<K>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let next = |mut events: RetryingWatch<K>| async {
        let mut listed = None;
        let object = loop {
            match events.next().await {
                Event::Init => listed = None,
                Event::InitApply(object) => listed = Some(object),
                Event::InitDone => break listed,
                Event::Apply(object) => break Some(object),
                Event::Delete(_) => break None,
            }
        };
        Some((object, events))
    };
    stream::unfold(RetryingWatch::named(api, name), next).boxed()
}
