//! What every HTTPS request goes through: limits on its size and time, and metrics.

use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use prometheus::{HistogramVec, IntCounterVec, Registry, histogram_opts, opts};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::health::Stage;

/// A review holds two objects, each of which the API server limits to 3 MiB.
const MAX_BODY_BYTES: usize = 8 * 1024 * 1024;
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Context {
    stage: watch::Receiver<Stage>,
    requests: IntCounterVec,
    seconds: HistogramVec,
}

pub fn limit(router: Router, stage: watch::Receiver<Stage>, registry: &Registry) -> prometheus::Result<Router> {
    let requests = opts!("drainwell_http_requests_total", "Webhook and API requests answered.");
    let requests = IntCounterVec::new(requests, &["route", "code"])?;
    let buckets = vec![0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];
    let seconds = histogram_opts!("drainwell_http_request_duration_seconds", "Time to answer a request.", buckets);
    let seconds = HistogramVec::new(seconds, &["route"])?;
    registry.register(Box::new(requests.clone()))?;
    registry.register(Box::new(seconds.clone()))?;
    Ok(router
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(Context { stage, requests, seconds }, handle)))
}

async fn handle(State(context): State<Context>, request: Request, next: Next) -> Response {
    let route = match request.uri().path() {
        "/inject" => "inject",
        "/gate" => "gate",
        "/undo" => "undo",
        "/adopt" => "adopt",
        "/workload" => "workload",
        "/eviction" => "eviction",
        path if path.starts_with("/v1/") => "api",
        _ => "other",
    };
    let started = Instant::now();
    let mut response = timeout(REQUEST_LIMIT, next.run(request))
        .await
        .unwrap_or_else(|_| (StatusCode::REQUEST_TIMEOUT, "the request took more than 30 s\n").into_response());
    context.requests.with_label_values(&[route, response.status().as_str()]).inc();
    context.seconds.with_label_values(&[route]).observe(started.elapsed().as_secs_f64());
    if matches!(*context.stage.borrow(), Stage::Stopping) {
        // Leaving the Service's endpoints moves only new connections.
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
