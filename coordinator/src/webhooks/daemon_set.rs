//! A DaemonSet's DELETE of a pod from before its opt-in. [`verdict::replacement`] says why another pod may go instead.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::verdict::{self, Replacement};
use drainwell_core::{EvictionDetails, Kind, Requester};
use kube::core::admission::AdmissionRequest;
use tokio::time::Instant;

use super::eviction_note::{Note, RENEW};
use super::{Context, Verdict, until};
use crate::cache::read::pod::PodObject;
use crate::cache::{WorkloadKey, other_owner, read};
use crate::k8s::ObjectKind;

/// The chart's timeout is 10 s.
const TIME_LIMIT: Duration = Duration::from_secs(7);

pub(super) async fn review(context: &Context, request: &AdmissionRequest<PodObject>) -> Verdict {
    let (namespace, now) = (request.namespace.as_deref().unwrap_or_default(), context.clock.now());
    let kept = |more: &str| {
        let why = format!("pod {} is kept until Drainwell has drained it; see kubectl get drains{more}", request.name);
        Verdict::refuse(StatusCode::FORBIDDEN, why)
    };
    let object = request.old_object.as_ref().map(read::pod);
    let Some((object, facts)) = object.as_ref().and_then(|it| Some((it, it.pod()?))) else { return kept("") };
    let key = WorkloadKey::new(namespace, Kind::Other, &other_owner::drain_name(object));
    let workload = context.cache.lock().other_owner_snapshot(&key, Some(facts)).workload;
    let Some(pod) = workload.pods.iter().find(|pod| pod.uid() == facts.pod.uid()) else { return kept("") };
    let replacement = verdict::replacement(pod, &workload, now);
    let write = async {
        match &replacement {
            Replacement::Pass => Ok(()),
            _ if request.dry_run => Ok(()),
            Replacement::Delete(pod) => {
                context.api.delete(&ObjectKind::Pod.path(namespace, &pod.name), pod).await.map(drop)
            }
            Replacement::Drain(pod) => {
                // Each note makes the controller try again, so a fresh one is left as it is.
                let noted = workload.pods.iter().find(|it| it.uid() == pod.uid && it.is_wanted_by_daemon_set(now));
                if noted.and_then(|it| it.eviction_seen).is_some_and(|at| now < at + RENEW) {
                    return Ok(());
                }
                let details = EvictionDetails { requester: Requester::DaemonSet, ..EvictionDetails::default() };
                let note = Note {
                    namespace: namespace.to_owned(),
                    pod: pod.clone(),
                    at: now,
                    details,
                    only_if_unchanged: false,
                };
                context.eviction_notes.write(&context.api, note).await
            }
        }
    };
    match (until(Instant::now() + TIME_LIMIT, write).await, &replacement) {
        (_, Replacement::Pass) => Verdict::default(),
        (Err(error), _) => kept(&format!(" ({error})")),
        (Ok(()), Replacement::Delete(other)) => kept(&format!(" ({} is drained, and went in its place)", other.name)),
        (Ok(()), Replacement::Drain(_)) => kept(""),
    }
}
