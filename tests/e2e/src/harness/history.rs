//! A record of a namespace's pods, so that tests can ask about those that came and went between two looks.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;
use tokio::task::JoinHandle;

use super::{Api, Pod, client, runtime, secs, text};

#[derive(Clone, Debug)]
pub struct Seen {
    pub uid: String,
    /// The pod as it last was.
    pub pod: Pod,
    /// When its label last turned `closed`.
    pub closed: Option<Instant>,
    /// When it began to terminate.
    pub deleted: Option<Instant>,
}

impl Seen {
    /// How long it was closed before it began to terminate.
    pub fn closed_for(&self) -> Option<Duration> {
        self.deleted?.checked_duration_since(self.closed?)
    }
}

pub struct History {
    pods: Arc<Mutex<Vec<Seen>>>,
    watch: JoinHandle<()>,
}

impl History {
    pub fn watch(api: &Api) -> Self {
        let (api, client, pods) = (api.clone(), client(), Arc::default());
        let record = Arc::clone(&pods);
        let watch = runtime().spawn(async move {
            let mut version = String::from("0");
            loop {
                // The API server may be down on purpose.
                let _ = follow(&client, &api, &mut version, &record).await;
                tokio::time::sleep(secs(1)).await;
            }
        });
        Self { pods, watch }
    }

    pub fn pods(&self) -> Vec<Seen> {
        self.pods.lock().expect("recording does not panic").clone()
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

async fn follow(client: &kube::Client, api: &Api, version: &mut String, pods: &Mutex<Vec<Seen>>) -> anyhow::Result<()> {
    let path = api.path("Pod", &format!("?watch=true&resourceVersion={version}"));
    let mut lines = std::pin::pin!(client.request_stream(http::Request::get(path).body(Vec::new())?).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let mut event: Value = serde_json::from_str(&line)?;
        if event["type"] == "ERROR" {
            // The version is too old to resume from.
            "0".clone_into(version);
            break;
        }
        let pod = Pod::new(api, event["object"].take());
        text(&pod["metadata"]["resourceVersion"]).clone_into(version);
        record(&mut pods.lock().expect("recording does not panic"), pod, event["type"] == "DELETED");
    }
    Ok(())
}

fn record(pods: &mut Vec<Seen>, pod: Pod, gone: bool) {
    let index = pods.iter().position(|seen| seen.uid == pod.uid()).unwrap_or_else(|| {
        pods.push(Seen { uid: pod.uid().to_owned(), pod: pod.clone(), closed: None, deleted: None });
        pods.len() - 1
    });
    let seen = &mut pods[index];
    if pod.is_closed() && (seen.closed.is_none() || !seen.pod.is_closed()) {
        seen.closed = Some(Instant::now());
    }
    if gone || pod.is_terminating() {
        seen.deleted.get_or_insert_with(Instant::now);
    }
    seen.pod = pod;
}
