//! Carries a replica's requests to the API server and to pods: promptly, slowly, late, twice or not at all.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use bytes::Bytes;
use drainwell_coordinator::replica::PodTransport;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Method, Request, Response, StatusCode};

use crate::Count;
use crate::api::{Cursors, Kind, Query, Writer, failure};
use crate::world::{Sim, World, sleep};

#[derive(Clone)]
pub struct Network {
    pub sim: Sim,
    pub process: usize,
}

/// What the oracle needs to know of a request.
pub struct Sent {
    /// Rises with each request.
    pub number: usize,
    pub process: usize,
    pub at: u64,
    /// What its sender had been told by then.
    pub known: Cursors,
    abandoned: AtomicBool,
}

impl Sent {
    /// Whether its sender has stopped waiting for it without learning whether it took effect.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }
}

impl fmt::Display for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "coordinator-{} (sent at {}.{:03})", self.process, self.at / 1000, self.at % 1000)
    }
}

/// Marks the request as abandoned if it is dropped before the reply.
struct Awaited(Option<Arc<Sent>>);

impl Drop for Awaited {
    fn drop(&mut self) {
        if let Some(sent) = &self.0 {
            sent.abandoned.store(true, Ordering::Relaxed);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Destination {
    ApiRead,
    ApiWrite,
    PodWrite,
    Pod,
}

/// What will become of a request.
#[derive(Default)]
struct Fate {
    /// When it arrives; `None` if it never does.
    there_ms: Option<u64>,
    /// When its reply does.
    back_ms: u64,
    reply_is_lost: bool,
    again_after_ms: Option<u64>,
}

impl Network {
    pub fn client(&self) -> kube::Client {
        let network = self.clone();
        kube::Client::new(tower::service_fn(move |request| network.clone().call_api(request)), "drainwell")
    }

    async fn call_api(self, request: Request<kube::client::Body>) -> Result<Response<Body>, String> {
        let (head, body) = request.into_parts();
        let (query, body) = (Query::parse(&head.uri), body.collect_bytes().await.expect("the body is in memory"));
        if let (Some(kind), Some(version)) = (query.kind(), query.watch_from) {
            return Ok(Response::new(self.sim.watch(self.process, kind, query.selector, version)));
        }
        let destination = match (&head.method, query.kind()) {
            (&Method::GET, _) => Destination::ApiRead,
            (_, Some(Kind::Pod)) => Destination::PodWrite,
            _ => Destination::ApiWrite,
        };
        let (sent, fate) = self.sim.lock().send(self.process, destination);
        let (sim, writer) = (self.sim.clone(), Writer::Coordinator(sent.clone()));
        let reply = carry(sent, &fate, async move { sim.lock().serve(&head.method, &query, &body, &writer) }).await;
        let (code, text) = match reply {
            Some(reply) => reply,
            None if self.sim.lock().rng.bool() => failure(StatusCode::GATEWAY_TIMEOUT, "Timeout"),
            None => return Err("connection reset".to_owned()),
        };
        Ok(response(code, Body::from(text)))
    }
}

impl PodTransport for Network {
    fn send(
        &self,
        request: Request<Bytes>,
    ) -> BoxFuture<'_, Result<Response<drainwell_coordinator::replica::Body>, String>> {
        let (sent, fate) = self.sim.lock().send(self.process, Destination::Pod);
        let request = Arc::new(request);
        let call = || self.sim.clone().call_pod(request.clone(), sent.clone());
        if let Some(millis) = fate.again_after_ms {
            let again = call();
            tokio::spawn(sleep(millis).then(|()| again));
        }
        let call = call();
        Box::pin(async move {
            let (code, text) = carry(sent, &fate, call).await.flatten().ok_or("connection reset")?;
            Ok(response(code, Box::pin(futures::stream::iter([Ok(Bytes::from(text))])) as _))
        })
    }
}

/// The request is served by a task of its own, so it takes effect even if its sender times out or crashes.
async fn carry<T: Send + 'static>(
    sent: Arc<Sent>,
    fate: &Fate,
    serve: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let mut awaited = Awaited(Some(sent));
    let reply = match fate.there_ms {
        Some(millis) => Some(tokio::spawn(sleep(millis).then(|()| serve)).await.expect("the model does not panic")),
        None => None,
    };
    sleep(fate.back_ms).await;
    let reply = reply.filter(|_| !fate.reply_is_lost)?;
    awaited.0 = None;
    Some(reply)
}

fn response<B>(code: StatusCode, body: B) -> Response<B> {
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response
}

impl World {
    fn send(&mut self, process: usize, destination: Destination) -> (Arc<Sent>, Fate) {
        let now = self.now();
        self.tally.add(if destination == Destination::Pod { Count::PodCalls } else { Count::ApiCalls });
        self.coordinators.requests += 1;
        self.coordinators.last_request_at = now;
        let (number, known) = (self.coordinators.requests, self.known_to(process));
        let sent = Arc::new(Sent { number, process, at: now, known, abandoned: AtomicBool::new(false) });
        if !self.is_alive(process) || now < self.coordinators.processes[process].cut_off_until {
            return (sent, Fate { back_ms: 1000, ..Fate::default() });
        }
        let mut fate = self.draw_fate(destination);
        if destination != Destination::ApiRead && self.strikes(self.scenario.odds.crash) {
            fate.there_ms.take_if(|_| self.rng.bool());
            self.after(0, move |world| world.crash(process));
        }
        (sent, fate)
    }

    fn draw_fate(&mut self, destination: Destination) -> Fate {
        let (mut there, mut fate) = (self.rng.u64(1..12), Fate { back_ms: self.rng.u64(1..12), ..Fate::default() });
        let now = self.now();
        if destination != Destination::Pod && now < self.outages.api_slow_until {
            there += self.rng.u64(1000..7000);
        } else if destination == Destination::PodWrite && now < self.outages.pod_writes_slow_until {
            there += 6000;
        }
        // Without a sidecar there are no epochs, and nothing is promised if calls overtake each other.
        let may_overtake = destination != Destination::Pod || self.scenario.has_only_sidecars();
        let mut is_lost = false;
        if self.strikes(self.scenario.odds.network) {
            let (count, slow, late) = (self.rng.u8(..8), self.rng.u64(100..2500), self.rng.u64(2500..15_000));
            match count {
                0 | 1 if may_overtake => there += slow,
                2 if may_overtake => there += late,
                3 if may_overtake && destination == Destination::Pod => fate.again_after_ms = Some(late),
                4 => is_lost = true,
                5 => fate.reply_is_lost = true,
                _ => fate.back_ms += slow,
            }
            self.tally.add(if is_lost || fate.reply_is_lost {
                Count::LostMessages
            } else if there >= late || fate.again_after_ms.is_some() {
                Count::LateMessages
            } else {
                Count::SlowMessages
            });
        }
        Fate { there_ms: (!is_lost).then_some(there), ..fate }
    }
}
