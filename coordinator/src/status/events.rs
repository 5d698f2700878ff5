//! Writes Kubernetes Events on Drains, from a queue that no step waits for.

use drainwell_core::Time;
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use super::Subject;
use crate::clock::{self, Clock};
use crate::k8s::{ApiServer, ObjectKind, WriteLimiter};

/// Events beyond this many waiting are only logged.
const QUEUE: usize = 4096;
const WRITERS: usize = 2;
/// The API server's limit on a note, in bytes.
const NOTE_LIMIT: usize = 1024;

pub(super) struct Note {
    is_warning: bool,
    reason: &'static str,
    text: String,
}

impl Note {
    pub fn normal(reason: &'static str, text: String) -> Self {
        Self { is_warning: false, reason, text }
    }

    pub fn warning(reason: &'static str, text: String) -> Self {
        Self { is_warning: true, reason, text }
    }
}

type Queued = (Subject, Note, Time);

pub(super) struct Events {
    sender: mpsc::Sender<Queued>,
    queue: Mutex<mpsc::Receiver<Queued>>,
    /// This replica's name.
    identity: String,
    clock: Clock,
}

impl Events {
    pub fn new(identity: String, clock: Clock) -> Self {
        let (sender, queue) = mpsc::channel(QUEUE);
        Self { sender, queue: Mutex::new(queue), identity, clock }
    }

    /// Writes what is queued, for as long as it is polled.
    pub async fn write_all(&self, api: &ApiServer, limiter: &WriteLimiter) {
        let mut queue = self.queue.lock().await;
        let write = |(subject, note, at): Queued| async move {
            limiter.wait_out_burst(at).await;
            let collection = ObjectKind::Event.collection(&subject.key.namespace);
            if let Err(error) = api.create(&collection, event(&subject, &note, at, &self.identity)).await {
                tracing::debug!(workload = %subject.key, %error, "cannot write an Event");
            }
        };
        futures::stream::poll_fn(|context| queue.poll_recv(context)).for_each_concurrent(WRITERS, write).await;
    }

    pub fn send(&self, subject: &Subject, note: Note) {
        let (workload, reason, text) = (&subject.key, note.reason, &note.text);
        if note.is_warning {
            tracing::warn!(%workload, reason, "{text}");
        } else {
            tracing::info!(%workload, reason, "{text}");
        }
        if self.sender.try_send((subject.clone(), note, self.clock.now())).is_err() {
            tracing::warn!(%workload, reason, "too many Events are waiting; this one is only in the log");
        }
    }
}

fn event(subject: &Subject, note: &Note, at: Time, identity: &str) -> Value {
    let (name, drain) = (subject.key.drain_name(), ObjectKind::Drain.resource());
    // Events are listed by name, so the time in it puts them in order.
    let stem = name[..name.floor_char_boundary(40)].trim_end_matches('.');
    json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"generateName": format!("{stem}-{:x}-", at.0)},
        "eventTime": format!("{:.6}", clock::timestamp(at)),
        "type": if note.is_warning { "Warning" } else { "Normal" },
        "reason": note.reason,
        "action": "Drain",
        "note": note.text[..note.text.floor_char_boundary(NOTE_LIMIT)],
        "regarding": {
            "apiVersion": drain.api_version,
            "kind": drain.kind,
            "namespace": subject.key.namespace,
            "name": name,
            "uid": subject.drain_uid,
        },
        "reportingController": "drainwell.dev/coordinator",
        "reportingInstance": identity[..identity.floor_char_boundary(128)],
    })
}
