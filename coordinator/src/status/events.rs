//! Writes Kubernetes Events on Drains, from a queue that no step waits for. Only the Warning at a pod's end is a step.

use drainwell_core::Time;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tokio::sync::{Mutex, mpsc};

use super::Subject;
use crate::clock::Clock;
use crate::k8s::{ApiServer, Error, ObjectKind, WriteLimiter, in_time};

/// Events beyond this many waiting are only logged.
const QUEUE: usize = 4096;
const WRITERS: usize = 2;
/// The API server's limits, in bytes.
const NOTE_LIMIT: usize = 1024;
const INSTANCE_LIMIT: usize = 128;

pub(super) struct Note {
    /// `None` is for the log alone.
    event_type: Option<EventType>,
    reason: &'static str,
    text: String,
}

impl Note {
    /// A step that every drain takes. The status shows it, and an Event for each would be a third of all API calls.
    pub fn routine(reason: &'static str, text: String) -> Self {
        Self { event_type: None, reason, text }
    }

    pub fn normal(reason: &'static str, text: String) -> Self {
        Self { event_type: Some(EventType::Normal), reason, text }
    }

    pub fn warning(reason: &'static str, text: String) -> Self {
        Self { event_type: Some(EventType::Warning), reason, text }
    }
}

type Queued = (Subject, Note, Time);

pub(super) struct Events {
    sender: mpsc::Sender<Queued>,
    queue: Mutex<mpsc::Receiver<Queued>>,
    reporter: Reporter,
    clock: Clock,
}

impl Events {
    /// `identity` is this replica's name.
    pub fn new(identity: &str, clock: Clock) -> Self {
        let instance = Some(identity[..identity.floor_char_boundary(INSTANCE_LIMIT)].to_owned());
        let reporter = Reporter { controller: "drainwell.dev/coordinator".to_owned(), instance };
        let (sender, queue) = mpsc::channel(QUEUE);
        Self { sender, queue: Mutex::new(queue), reporter, clock }
    }

    /// Writes what is queued, for as long as it is polled.
    pub async fn write_all(&self, api: &ApiServer, limiter: &WriteLimiter) {
        let mut queue = self.queue.lock().await;
        let write = |(subject, note, at): Queued| async move {
            limiter.wait_out_burst(at).await;
            if let Err(error) = self.write(api, &regarding(&subject), &note).await {
                tracing::debug!(workload = %subject.key, %error, "cannot write an Event");
            }
        };
        futures::stream::poll_fn(|context| queue.poll_recv(context)).for_each_concurrent(WRITERS, write).await;
    }

    pub fn send(&self, subject: &Subject, note: Note) {
        let (workload, reason) = (&subject.key, note.reason);
        log(subject, &note);
        if note.event_type.is_some() && self.sender.try_send((subject.clone(), note, self.clock.now())).is_err() {
            tracing::warn!(%workload, reason, "too many Events are waiting; this one is only in the log");
        }
    }

    /// Goes past the queue. A namespace that is being deleted takes no Event, so the Event is then about the namespace,
    /// and lands in `default`. A coordinator with no right there has only its log.
    pub async fn write_now(&self, api: &ApiServer, subject: &Subject, note: &Note) -> Result<(), Error> {
        let namespace = ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Namespace".to_owned()),
            name: Some(subject.key.namespace.clone()),
            ..ObjectReference::default()
        };
        for about in [regarding(subject), namespace] {
            match self.write(api, &about, note).await {
                Ok(()) => break,
                Err(Error::Refused(status)) if matches!(status.code, 403 | 404) => {
                    tracing::warn!(workload = %subject.key, error = status.message, "an Event was refused");
                }
                Err(error) => return Err(error),
            }
        }
        log(subject, note);
        Ok(())
    }

    async fn write(&self, api: &ApiServer, about: &ObjectReference, note: &Note) -> Result<(), Error> {
        // A recorder folds Events of one reason into the first, and drops their notes. Ours name different pods.
        let recorder = Recorder::new(api.0.clone(), self.reporter.clone());
        in_time(recorder.publish(&event(note), about)).await
    }
}

fn log(subject: &Subject, Note { event_type, reason, text }: &Note) {
    if *event_type == Some(EventType::Warning) {
        tracing::warn!(workload = %subject.key, reason, "{text}");
    } else {
        tracing::info!(workload = %subject.key, reason, "{text}");
    }
}

fn regarding(subject: &Subject) -> ObjectReference {
    let drain = ObjectKind::Drain.resource();
    ObjectReference {
        api_version: Some(drain.api_version),
        kind: Some(drain.kind),
        namespace: Some(subject.key.namespace.clone()),
        name: Some(subject.key.drain_name()),
        uid: subject.drain_uid.clone(),
        ..ObjectReference::default()
    }
}

fn event(note: &Note) -> Event {
    Event {
        type_: note.event_type.unwrap_or(EventType::Normal),
        reason: note.reason.to_owned(),
        note: Some(note.text[..note.text.floor_char_boundary(NOTE_LIMIT)].to_owned()),
        action: "Drain".to_owned(),
        secondary: None,
    }
}
