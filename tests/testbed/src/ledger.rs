//! Keeps both books: what the ingesters acknowledged, and what they really flushed.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::writer;

const CALL_LIMIT: usize = 10_000;

#[derive(clap::Args)]
pub struct Settings {
    #[arg(long, env, default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
    /// Where to write, as NAME:PORT,... Without any, the ledger is only a sink.
    #[arg(long, env, value_delimiter = ',')]
    targets: Vec<String>,
    /// Writes a second to each target, at most.
    #[arg(long, env, default_value_t = 40, value_parser = clap::value_parser!(u32).range(1..=5000))]
    rate: u32,
    /// Connections to each target.
    #[arg(long, env, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=100))]
    connections: u32,
}

#[derive(Default)]
pub struct Books {
    pub issued: u64,
    /// Each write, and the pod that took it.
    pub acknowledged: Vec<(u64, String)>,
    pub by_pod: BTreeMap<String, u64>,
    pub refused: u64,
    pub failed: u64,
    pub stopped: bool,
    pub writers: u32,
    flushed: HashSet<u64>,
    calls: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Books>>);

impl Ledger {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().expect("no handler panics")
    }
}

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let ledger = Ledger::default();
    let pause = Duration::from_secs(settings.connections.into()) / settings.rate;
    for target in settings.targets.iter().filter(|target| !target.is_empty()) {
        for _ in 0..settings.connections {
            ledger.books().writers += 1;
            tokio::spawn(writer::run(ledger.clone(), target.clone(), pause));
        }
    }
    let routes = Router::new()
        .route("/flushed", post(flushed))
        .route("/calls", post(called).get(async |State(ledger): State<Ledger>| Json(json!(ledger.books().calls))))
        .route("/stop", post(async |State(ledger): State<Ledger>| ledger.books().stopped = true))
        .route("/tally", get(tally))
        .with_state(ledger);
    crate::serve_until_terminated(settings.listen, routes).await
}

async fn flushed(State(ledger): State<Ledger>, ids: String) {
    let mut books = ledger.books();
    let issued = books.issued;
    books.flushed.extend(ids.lines().filter_map(|id| id.parse::<u64>().ok()).filter(|id| *id <= issued));
}

async fn called(State(ledger): State<Ledger>, call: String) {
    let mut books = ledger.books();
    if books.calls.len() < CALL_LIMIT {
        books.calls.push(call);
    }
}

async fn tally(State(ledger): State<Ledger>) -> Json<Value> {
    let books = ledger.books();
    let mut unflushed: BTreeMap<&str, u64> = BTreeMap::new();
    for (_, pod) in books.acknowledged.iter().filter(|(id, _)| !books.flushed.contains(id)) {
        *unflushed.entry(pod).or_default() += 1;
    }
    Json(json!({
        "acknowledged": books.acknowledged.len(),
        "unflushed": unflushed.values().sum::<u64>(),
        "unflushed_by_pod": unflushed,
        "refused": books.refused,
        "failed": books.failed,
        "by_pod": books.by_pod,
        "writing": books.writers > 0,
    }))
}
