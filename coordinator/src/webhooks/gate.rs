//! The pod gate: a controller's DELETE of a managed pod.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::Endpoint;
use drainwell_core::verdict::{self, Deletion, Owner};
use kube::core::admission::AdmissionRequest;
use tokio::time::Instant;

use super::owner::{Found, cached_owner, live_owner};
use super::{Context, Verdict, until};
use crate::cache::read;
use crate::cache::read::pod::PodObject;
use crate::k8s::Error;

type Request = AdmissionRequest<PodObject>;

/// After 10 s the API server refuses the deletion itself, without the reason.
const TIME_LIMIT: Duration = Duration::from_secs(7);

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let why = match until(Instant::now() + TIME_LIMIT, decide(context, request)).await {
        Ok(Deletion::Pass) => return Verdict::default(),
        Ok(Deletion::Refuse(why)) => why,
        Ok(Deletion::ReadLive) => format!("pod {} is kept: the request does not show the pod", request.name),
        Err(error) => format!("pod {} is kept until its workload can be read: {error}", request.name),
    };
    // A 429 would tie the controller's worker up in client-side retries.
    Verdict::refuse(StatusCode::FORBIDDEN, why)
}

async fn decide(context: &Context, request: &Request) -> Result<Deletion, Error> {
    let namespace = request.namespace.as_deref().unwrap_or_default();
    let object = request.old_object.as_ref().map(read::pod);
    let Some((object, facts)) = object.as_ref().and_then(|object| Some((object, object.pod()?))) else {
        return Ok(Deletion::ReadLive);
    };
    let ask = |found: Found, live| match found {
        Found::Workload(_, workload) => {
            let mut pod = facts.pod.clone();
            workload.config.adopt(&mut pod);
            verdict::gate(&pod, Owner::Workload(&workload), live)
        }
        Found::Other => verdict::gate(&facts.pod, Owner::Other, live),
        Found::Orphaned | Found::Unsupported => verdict::gate(&facts.pod, Owner::Unsupported, live),
        Found::Absent => verdict::gate(&facts.pod, Owner::Absent, live),
    };
    // A pod with a sidecar shows by itself whether it is drained, so a wave of such deletions needs no snapshots.
    if facts.pod.endpoint == Endpoint::Sidecar && ask(Found::Absent, false) == Deletion::Pass {
        return Ok(Deletion::Pass);
    }
    match ask(cached_owner(context, namespace, object), false) {
        Deletion::ReadLive => Ok(ask(live_owner(context, namespace, object).await?, true)),
        gate => Ok(gate),
    }
}
