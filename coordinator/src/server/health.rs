//! `/healthz`, `/ready` and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::sync::watch;

/// How far this replica is in its life.
#[derive(Clone)]
pub enum Stage {
    /// Waits for the thing named.
    Starting(&'static str),
    /// Serves; the function lists the watches that have yet to sync.
    Running(Arc<dyn Fn() -> Vec<String> + Send + Sync>),
    Stopping,
}

pub fn router(stage: watch::Receiver<Stage>, registry: Registry) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/ready", get(ready).with_state(stage))
        .route("/metrics", get(metrics).with_state(registry))
}

async fn ready(State(stage): State<watch::Receiver<Stage>>) -> (StatusCode, String) {
    let stage = stage.borrow().clone();
    let waiting = match stage {
        Stage::Starting(what) => vec![what.to_owned()],
        Stage::Running(unsynced) => unsynced(),
        Stage::Stopping => return (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n".to_owned()),
    };
    if waiting.is_empty() {
        (StatusCode::OK, "ready\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for {}\n", waiting.join(", ")))
    }
}

async fn metrics(State(registry): State<Registry>) -> Response {
    match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(text) => ([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot encode the metrics: {error}\n")).into_response()
        }
    }
}
