//! An ingester that buffers in memory, and so loses writes unless it is drained.
//!
//! It holds each write for `FLUSH_AFTER_MS`, and then flushes it to the ledger.
//!
//! - `POST /push` takes a write whose body is its id. The id `discard` is acknowledged and not queued.
//! - `GET /read` gives its name, `/ready` its readiness, and `/drained` 200 once its queue is empty.
//! - `/client` gives its name and the address that it sees for the caller.
//! - `GET /metrics` has `queue_size{queue="writes"}` and `writes_total`, and `/state` has the queue and the hook calls.
//! - `POST /control` sets `ready`, `sinkDown`, `hideMetric`, `fill`, `exit`, and `faults` such as
//!   `{"POST /hooks/a": {"status": 500, "body": "no", "times": 1}}` or `{"POST /hooks/a": {"hang": true}}`.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::extract::{ConnectInfo, State};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::hooks::{self, Faults, Hooks};

const QUEUE_LIMIT: usize = 100_000;
const BATCH_LIMIT: usize = 5_000;
const ID_LIMIT: usize = 64;
const FLUSH_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Settings {
    #[arg(long, env, default_value = "0.0.0.0")]
    bind_address: IpAddr,
    #[arg(long, env, default_value_t = 8080)]
    port: u16,
    /// The ledger, as NAME:PORT.
    #[arg(long, env, default_value = "ledger:8080")]
    pub sink: String,
    /// How long a write stays in memory.
    #[arg(long, env, default_value_t = 2000)]
    flush_after_ms: u64,
    /// If set, it flushes on SIGTERM, which takes this long.
    #[arg(long, env)]
    flush_on_term_ms: Option<u64>,
    /// The body of each acknowledgement.
    #[arg(long, env = "HOSTNAME", default_value = "ingester")]
    pub name: String,
}

pub struct Ingester {
    pub settings: Settings,
    memory: Mutex<Memory>,
    /// Held for a whole flush, so that two never send the same writes.
    sink: tokio::sync::Mutex<Connection>,
}

#[derive(Default)]
pub struct Memory {
    queue: VecDeque<(Instant, String)>,
    accepted: u64,
    last_write_ms: i64,
    unready: bool,
    sink_down: bool,
    hide_metric: bool,
    pub hooks: Hooks,
}

/// The body of `POST /control`. What is left out stays as it is.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Switches {
    ready: Option<bool>,
    sink_down: Option<bool>,
    hide_metric: Option<bool>,
    /// Queues this many items, as if they had been written.
    fill: usize,
    faults: Option<Faults>,
    /// Crashes, so that the kubelet restarts the container.
    exit: bool,
}

pub type Shared = State<Arc<Ingester>>;

impl Ingester {
    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("no handler panics")
    }

    /// Sends the writes that are at least `age` old. They leave the queue only once the sink has them.
    pub async fn flush(&self, age: Duration) -> bool {
        let mut sink = self.sink.lock().await;
        loop {
            let (batch, sink_down) = {
                let memory = self.memory();
                let due = memory.queue.iter().take_while(|(written, _)| written.elapsed() >= age);
                (due.take(BATCH_LIMIT).map(|(_, id)| id.clone()).collect::<Vec<_>>(), memory.sink_down)
            };
            if batch.is_empty() {
                return true;
            }
            if sink_down || !matches!(sink.post("/flushed", batch.join("\n")).await, Ok((StatusCode::OK, _))) {
                return false;
            }
            self.memory().queue.drain(..batch.len());
        }
    }
}

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let address = SocketAddr::new(settings.bind_address, settings.port);
    let age = Duration::from_millis(settings.flush_after_ms);
    let sink = Connection::new(&settings.sink).into();
    let ingester = Arc::new(Ingester { settings, memory: Mutex::default(), sink });

    let flusher = Arc::clone(&ingester);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(FLUSH_EVERY).await;
            flusher.flush(age).await;
        }
    });
    let routes = Router::new()
        .route("/push", post(push))
        .route("/read", get(async |State(ingester): Shared| ingester.settings.name.clone()))
        .route("/client", any(client))
        .route("/ready", get(async |State(ingester): Shared| ok_if(!ingester.memory().unready)))
        .route("/drained", get(async |State(ingester): Shared| ok_if(ingester.memory().queue.is_empty())))
        .route("/metrics", get(metrics))
        .route("/state", get(state))
        .route("/control", post(control))
        .route("/hooks/{name}", any(hooks::call))
        .route("/ingester/{name}", any(hooks::call))
        .with_state(Arc::clone(&ingester));
    crate::serve_until_terminated(address, routes).await?;

    let on_request = ingester.memory().hooks.flush_on_shutdown.then_some(0);
    if let Some(takes_ms) = ingester.settings.flush_on_term_ms.or(on_request) {
        tokio::time::sleep(Duration::from_millis(takes_ms)).await;
        ingester.flush(Duration::ZERO).await;
    }
    println!("stopping with {} writes unflushed", ingester.memory().queue.len());
    Ok(())
}

pub fn ok_if(condition: bool) -> StatusCode {
    if condition { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// The start of the body's first line is the write's id. The body `discard` is acknowledged and not kept.
async fn push(State(ingester): Shared, body: String) -> (StatusCode, String) {
    let mut memory = ingester.memory();
    let accept = memory.queue.len() < QUEUE_LIMIT && !memory.hooks.is_read_only();
    if accept && body != "discard" {
        let id = body.chars().take_while(|c| *c != '\n').take(ID_LIMIT).collect();
        memory.queue.push_back((Instant::now(), id));
        memory.accepted += 1;
        memory.last_write_ms = jiff::Timestamp::now().as_millisecond();
    }
    (ok_if(accept), ingester.settings.name.clone())
}

async fn client(State(ingester): Shared, ConnectInfo(client): ConnectInfo<SocketAddr>) -> String {
    format!("{} {}", ingester.settings.name, client.ip())
}

async fn metrics(State(ingester): Shared) -> String {
    let Memory { queue, accepted, hide_metric, .. } = &*ingester.memory();
    let queue = format!("# TYPE queue_size gauge\nqueue_size{{queue=\"writes\"}} {}\n", queue.len());
    format!("# TYPE writes_total counter\nwrites_total {accepted}\n{}", if *hide_metric { "" } else { &queue })
}

async fn state(State(ingester): Shared) -> Json<Value> {
    let memory = ingester.memory();
    Json(json!({
        "queued": memory.queue.len(),
        "accepted": memory.accepted,
        "lastWriteMs": memory.last_write_ms,
        "calls": memory.hooks.calls,
    }))
}

async fn control(State(ingester): Shared, Json(switches): Json<Switches>) {
    let mut memory = ingester.memory();
    memory.unready = switches.ready.map_or(memory.unready, |ready| !ready);
    memory.sink_down = switches.sink_down.unwrap_or(memory.sink_down);
    memory.hide_metric = switches.hide_metric.unwrap_or(memory.hide_metric);
    let fill = switches.fill.min(QUEUE_LIMIT - memory.queue.len());
    memory.queue.extend((0..fill).map(|index| (Instant::now(), format!("fill-{index}"))));
    if let Some(faults) = switches.faults {
        memory.hooks.faults = faults;
    }
    if switches.exit {
        tokio::spawn(async {
            // Lets the answer out first.
            tokio::time::sleep(Duration::from_millis(100)).await;
            std::process::exit(1);
        });
    }
}
