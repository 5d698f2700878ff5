//! Tells people what happens: the Drain's status, Events, metrics and the log.

pub mod drain_status;
mod ends;
mod events;
mod metrics;

use std::sync::Arc;

use drainwell_core::{Change, DrainEdit, Kind, LastCall, ObjectVersion, Phase, Release, Step, Time, Workload};
use drainwell_protocol::rehearsal::{Finding, Record};
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use self::events::{Events, Note};
use self::metrics::Metrics;
use crate::cache::{Cache, WorkloadKey, live};
use crate::clock::{self, Clock};
use crate::drain::DrainStatus;
use crate::k8s::{ApiServer, Error, ObjectKind, WriteLimiter};

/// The most status writes at once. They have their own limit so that they never hold a step up.
const STATUS_WRITERS: usize = 4;

/// The workload that something is said about.
#[derive(Clone)]
pub struct Subject {
    pub key: WorkloadKey,
    drain_uid: Option<String>,
}

impl Subject {
    pub fn new(key: &WorkloadKey, workload: &Workload) -> Self {
        Self { key: key.clone(), drain_uid: workload.drain.as_ref().map(|drain| drain.object_version.uid.clone()) }
    }
}

/// How a step ended.
pub enum StepResult<'a> {
    Done,
    /// The pod answered, and did not do as asked.
    Refused,
    Unreachable(&'a str),
    Failed(&'a Error),
}

pub struct Reporter {
    pub metrics: Metrics,
    events: Events,
    writers: Semaphore,
    api: ApiServer,
    cache: Cache,
    limiter: Arc<WriteLimiter>,
}

impl Reporter {
    pub fn new(
        api: ApiServer,
        cache: Cache,
        limiter: Arc<WriteLimiter>,
        clock: Clock,
        identity: &str,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        let (metrics, events) = (Metrics::register(registry, clock)?, Events::new(identity, clock));
        Ok(Self { metrics, events, writers: Semaphore::new(STATUS_WRITERS), api, cache, limiter })
    }

    /// Writes Events, for as long as it is polled.
    pub async fn run(&self) {
        self.events.write_all(&self.api, &self.limiter).await;
    }

    /// `step` is `None` for the reconciler's own reads and status writes.
    pub fn step(&self, subject: &Subject, step: Option<&Step>, result: &StepResult) {
        let (workload, name) = (&subject.key, step.map_or("sync", drain_status::step_name));
        let pod = step.and_then(Step::pod).map(|pod| pod.name.as_str());
        let outcome = match result {
            StepResult::Failed(error) if error.is_stale() => "conflict",
            StepResult::Failed(error) => {
                tracing::warn!(%workload, pod, step = name, %error, "step failed");
                "error"
            }
            StepResult::Unreachable(error) => {
                tracing::debug!(%workload, pod, step = name, error, "pod is unreachable");
                "error"
            }
            StepResult::Refused => "refused",
            StepResult::Done => "ok",
        };
        self.metrics.step(name, outcome);
        let (Some(step), StepResult::Done) = (step, result) else { return };
        // An owner's next pod may come just as the Drain is deleted after its last one.
        let is_routine = workload.kind == Kind::Other && matches!(step, Step::RestoreDrain { cancelled: false, .. });
        if let Some(note) = announce(step).filter(|_| !is_routine) {
            self.events.send(subject, note);
        }
        if matches!(step, Step::Mark { change: Change::Cancel, .. }) {
            self.metrics.count(workload, |counts| counts.cancelled += 1);
        }
    }

    /// Announces a correction that a sidecar has just taken.
    pub fn correction(&self, subject: &Subject, pod: &str, call: &LastCall) {
        let unproven_check = call.answer.as_ref().ok().and_then(|status| status.hooks.unproven_check.as_ref());
        let Some(unproven_check) = unproven_check
            .filter(|unproven_check| call.hook_request.correction.as_ref() == Some(&unproven_check.check))
        else {
            return;
        };
        let note = match &unproven_check.refusal {
            None => Note::normal("CheckCorrected", format!("{pod} is now judged by the template's drained-when")),
            Some(why) => Note::warning("CheckKept", format!("{pod} cannot use the template's drained-when: {why}")),
        };
        self.events.send(subject, note);
    }

    /// Forgets the workloads that went long ago.
    pub fn tidy(&self) {
        self.metrics.tidy();
    }

    /// Writes the status, then announces what is new in it.
    pub async fn write_status(
        &self,

        subject: &Subject,
        drain: &ObjectVersion,
        old: &DrainStatus,
        new: &DrainStatus,
    ) -> Result<(), Error> {
        let _permit = self.writers.acquire().await;

        live::patch(
            &self.api,
            &self.cache,
            &subject.key.namespace,
            ObjectKind::Drain,
            drain,
            "/status",
            json!({"status": changed_fields(old, new)}),
        )
        .await?;
        let reason = new.reason.clone();
        let is_news = new.phase != old.phase || new.phase == Phase::Invalid.as_str() && new.reason != old.reason;
        let phase = Phase::parse(&new.phase).filter(|_| is_news).and_then(|phase| match phase {
            Phase::Idle if old.phase.is_empty() => None,
            Phase::Idle => Some(Note::routine("Idle", format!("no pod is leaving; the wanted size is {}", new.wanted))),
            Phase::Draining => Some(Note::routine(phase.as_str(), reason)),
            Phase::Cancelled => Some(Note::normal(phase.as_str(), reason)),
            Phase::Blocked | Phase::Invalid => Some(Note::warning(phase.as_str(), reason)),
        });
        let raised = drain_status::ALARMS.into_iter().filter_map(|kind| {
            let message = |status| drain_status::alarm(status, kind);
            message(new).filter(|new| message(old) != Some(new)).map(|text| Note::warning(kind, text.to_owned()))
        });
        for note in phase.into_iter().chain(raised) {
            self.events.send(subject, note);
        }
        Ok(())
    }
}

/// The roster of a large workload is long, and seldom changes with the rest.
fn changed_fields(old: &DrainStatus, new: &DrainStatus) -> Value {
    let mut fields = json!(new);
    if let Some(fields) = fields.as_object_mut().filter(|_| new.pods == old.pods) {
        fields.remove("pods");
    }
    fields
}

/// The Event for a step that was taken, if it is a transition.
fn announce(step: &Step) -> Option<Note> {
    let (pod, change, annotations) = match step {
        Step::Mark { pod, change, annotations } => (&pod.name, change, annotations),
        Step::Scale { replicas, .. } => {
            return Some(Note::routine("Scaled", format!("set spec.replicas to {replicas}")));
        }
        Step::Delete { pod } => return Some(Note::normal("Deleted", format!("deleted the released pod {}", pod.name))),
        Step::Rehearsal { pod, record } => return Some(announce_rehearsal(&pod.name, record)),
        Step::Disown { claim, .. } => {
            return Some(Note::normal("ClaimKept", format!("claim {} no longer goes with its pod", claim.name)));
        }
        Step::ResizeStable { set, replicas } => {
            let text = format!(
                "resized the stable ReplicaSet {} to {replicas}, which Argo Rollouts before 1.7.2 waits for and never does",
                set.name
            );
            return Some(Note::warning("Repaired", text));
        }
        Step::RestoreDrain { replicas, cancelled } => {
            let text =
                format!("the Drain was deleted, and is back with replicas: {replicas} and cancelled: {cancelled}");
            return Some(Note::warning("Restored", text));
        }
        Step::EditDrain { edit: DrainEdit::Cancelled(true), .. } => {
            return Some(Note::normal("CancelledByHand", "a draining pod's sidecar was reopened by hand".to_owned()));
        }
        _ => return None,
    };
    Some(match (change, annotations.released) {
        (Change::Close, _) => Note::routine("Closing", format!("closing {pod} for {}", annotations.cause?.as_str())),
        (Change::Stamp, _) => {
            let at = clock::format(Time::from_secs(annotations.prepared_at?));
            Note::routine("Prepared", format!("{pod} stopped its ingest at {at}"))
        }
        (Change::Cut, _) => {
            let (count, key) = (annotations.writes_cut, drainwell_protocol::keys::WRITE_GRACE);
            Note::warning("WritesCut", format!("{pod} cut {count} writes in flight; see its sidecar's log, and {key}"))
        }
        (Change::Release, Some(Release::Forced)) => {
            let why = annotations
                .force
                .as_ref()
                .map_or("force-after has passed".to_owned(), |why| format!("force-remove: {why:?}"));
            Note::warning("Forced", format!("released {pod} undrained: {why}"))
        }
        (Change::Release, release) => {
            let mut text =
                format!("released {pod}: {}; it leaves for {}", release?.stored(), annotations.cause?.as_str());
            if let Some(seconds) = annotations.prepared_at {
                text = format!("{text}, and its ingest stopped at {}", clock::format(Time::from_secs(seconds)));
            }
            Note::normal("Released", text)
        }
        (Change::Revoke, _) => Note::normal("Revoked", format!("took back the release of {pod}")),
        (Change::Cancel, _) => Note::normal("Reopening", format!("cancelled the drain of {pod}")),
        (Change::Open, _) => Note::normal("Reopened", format!("{pod} takes writes again")),
        (Change::Withdraw, _) => Note::routine("Uncordoned", format!("dropped the request to evict {pod}")),
        (Change::Note, _) => return None,
    })
}

fn announce_rehearsal(pod: &str, record: &Record) -> Note {
    match record {
        Record::Running { .. } => Note::normal("Rehearsing", format!("closing {pod} for a rehearsal")),
        Record::Ended(Finding { message, lost: 0, writes_cut: 0, .. }) => {
            Note::normal("Rehearsed", format!("{pod} {message}"))
        }
        Record::Ended(Finding { message, lost, writes_cut, .. }) => {
            let text = format!("{pod} {message}; it cut {writes_cut} writes, and its losses counter rose by {lost}");
            Note::warning("Rehearsed", text)
        }
    }
}
