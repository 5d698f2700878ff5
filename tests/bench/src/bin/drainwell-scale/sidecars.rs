//! One server that answers for every pod's sidecar, with the real state machine, and notes when it was called.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use drainwell_protocol::ADMIN_PORT;
use drainwell_protocol::machine::{Answer, Call, Machine, MachineConfig, Now, Step};
use drainwell_protocol::status::Status;
use drainwell_protocol::token::{Action, Claims};
use drainwell_tests::harness::{cluster_dir, run, runtime, secs};
use http::{HeaderMap, Method, StatusCode, header};

use crate::fleet;

#[derive(Clone, Default)]
pub struct Sidecars(Arc<Mutex<Log>>);

/// Pods are known by the host that they were called at: an address, or rollout-operator's DNS name.
#[derive(Default)]
struct Log {
    machines: HashMap<String, Machine>,
    prepared: HashMap<String, Instant>,
    calls: usize,
}

impl Sidecars {
    pub fn serve() -> Self {
        // The route and the port must be the local cluster's, not the machine's.
        cluster_dir();
        run("ip", &["route", "add", "local", fleet::ADDRESSES, "dev", "lo"]).ok();
        let (sidecars, booted) = (Self::default(), Instant::now());
        let handler = move |State(sidecars): State<Self>, method, headers| {
            std::future::ready(sidecars.answer(&method, &headers, booted.elapsed()))
        };
        let routes = Router::new().fallback(handler).with_state(sidecars.clone());
        let listener = runtime().block_on(tokio::net::TcpListener::bind(("0.0.0.0", ADMIN_PORT)));
        runtime().spawn(axum::serve(listener.expect("the sidecars' port is free"), routes).into_future());
        sidecars
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().expect("no handler panics")
    }

    pub fn calls(&self) -> usize {
        self.log().calls
    }

    pub fn hosts(&self) -> HashSet<String> {
        self.log().machines.keys().cloned().collect()
    }

    /// When the pod's present drain began.
    pub fn prepared(&self, host: &str) -> Option<Instant> {
        self.log().prepared.get(host).copied()
    }

    /// Waits until the pod is prepared, or until it no longer is. It looks far more often than the harness's waits.
    pub fn wait(&self, host: &str, prepared: bool) -> Option<Instant> {
        let started = Instant::now();
        while self.prepared(host).is_some() != prepared {
            assert!(started.elapsed() < secs(120), "{host} was never called");
            std::thread::sleep(Duration::from_millis(5));
        }
        self.prepared(host)
    }

    fn answer(&self, method: &Method, headers: &HeaderMap, uptime: Duration) -> (StatusCode, Json<Status>) {
        let arrived = Instant::now();
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let host = text(header::HOST).split(':').next().unwrap_or_default();
        let call = match (claims(text(header::AUTHORIZATION)), method) {
            (Some(claims), _) => Call::Signed(claims),
            (None, &Method::POST) => Call::ByHand(Action::Prepare),
            (None, &Method::DELETE) => Call::ByHand(Action::Cancel),
            (None, _) => Call::ByHand(Action::Status),
        };
        let unix = jiff::Timestamp::now().as_second().unsigned_abs();
        let now = Now { boot_ms: uptime.as_millis().try_into().expect("a run is short"), unix };

        let mut log = self.log();
        log.calls += 1;
        let fresh = || Machine::start(MachineConfig { gated: true, ..MachineConfig::default() }, Ok(None), now);
        let machine = log.machines.entry(host.to_owned()).or_insert_with(fresh);
        let ticket = machine.call(&call, now);
        while let Step::Save(_) = machine.next(now, 0) {
            machine.saved(Ok(()), now);
        }
        let (answer, status) = (machine.answer(&ticket), machine.status(now, 0));
        if status.timestamp == 0 {
            log.prepared.remove(host);
        } else {
            log.prepared.entry(host.to_owned()).or_insert(arrived);
        }
        (if answer == Some(Answer::Done) { StatusCode::OK } else { StatusCode::CONFLICT }, Json(status))
    }
}

/// The signature is not checked: in a real cluster that work is spread over the pods' nodes.
fn claims(authorization: &str) -> Option<Claims> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(authorization.split('.').nth(1)?).ok()?).ok()
}
