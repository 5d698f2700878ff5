//! The sidecar's API: prepare, seal and cancel, with probes and metrics.

mod connections;

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use drainwell_protocol::deletion::WAIT_PATH;
use drainwell_protocol::held::OwnHook;
use drainwell_protocol::machine::Answer;
use drainwell_protocol::status::Status;
use drainwell_protocol::token::Action;
use drainwell_protocol::{PREPARE_PATH, SEAL_PATH};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::Serialize;
use serde::de::IgnoredAny;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;

use self::connections::{Caller, Connections};
use crate::auth::Auth;
use crate::control::Control;
use crate::metrics::Counters;
use crate::proxy::Budget;

const MAX_HEAD: usize = 16 * 1024;
const MAX_BODY: usize = 4096;
/// How long a connection may be idle or take over a head. Longer than HTTP clients keep an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

type Reply = Response<Full<Bytes>>;

/// Marks a reply that is not to be sent. The kubelet takes any status for a success, and only a hang-up for a failure.
#[derive(Clone)]
struct FailHook;

pub struct Admin {
    pub control: Rc<Control>,
    pub auth: Rc<Auth>,
    pub counters: Rc<Counters>,
    pub budget: Rc<Budget>,
}

impl Admin {
    /// Never returns.
    pub async fn serve(self: Rc<Self>, listener: TcpListener) {
        let mut connections = Connections::default();
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Ok(local) = stream.local_addr() else { continue };
            let caller =
                Rc::new(Caller { peer: peer.ip(), local: local.ip().to_canonical(), is_waiting: Cell::new(false) });
            connections.add(Rc::clone(&caller), spawn_local(Rc::clone(&self).connection(stream, caller)));
            // A burst of connections must not push this one out before its request has been read.
            tokio::task::yield_now().await;
        }
    }

    async fn connection(self: Rc<Self>, stream: TcpStream, caller: Rc<Caller>) {
        let _counted = self.budget.count_socket();
        let service = service_fn(|request| async {
            let reply = self.route(request, &caller).await;
            if reply.extensions().get::<FailHook>().is_some() { Err("the pod is not drained") } else { Ok(reply) }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEAD).half_close(true);
        // hyper has already answered a malformed request.
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn route(&self, request: Request<Incoming>, caller: &Caller) -> Reply {
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let (path, container) = match request.uri().path().trim_end_matches('/') {
            path if let Some((WAIT_PATH, container)) = path.rsplit_once('/') => (WAIT_PATH, container),
            path => (path, ""),
        };
        let action = match (path, request.method()) {
            (PREPARE_PATH, _) if reads => Action::Status,
            (PREPARE_PATH, &Method::POST) => Action::Prepare,
            (PREPARE_PATH, &Method::DELETE) => Action::Cancel,
            (PREPARE_PATH, _) => return not_allowed("GET, POST, DELETE"),
            (SEAL_PATH, &Method::POST) => Action::Seal,
            (SEAL_PATH, _) => return not_allowed("POST"),
            ("/metrics" | "/healthz" | "/ready" | WAIT_PATH, _) if !reads => return not_allowed("GET"),
            (WAIT_PATH, _) => return self.wait_for_drain(container, caller).await,
            ("/metrics", _) => {
                let page = self.control.metrics();
                return reply(StatusCode::OK, "text/plain; version=0.0.4", page.into());
            }
            ("/ready", _) if !self.control.ready() => {
                return reply(StatusCode::SERVICE_UNAVAILABLE, "text/plain", "held for a drain\n".into());
            }
            ("/healthz" | "/ready", _) => return reply(StatusCode::OK, "text/plain", "ok\n".into()),
            _ => return error(StatusCode::NOT_FOUND, &format!("no such route; the drain is at {PREPARE_PATH}")),
        };
        let (call, extra_claims) =
            match self.auth.identify(caller.peer, request.headers().get(header::AUTHORIZATION), action) {
                Ok(identified) => identified,
                Err(denied) => {
                    self.counters.auth_failures.inc();
                    let mut reply = error(denied.status(), &denied.to_string());
                    reply.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                    return reply;
                }
            };
        if let Some(refusal) = check_body(request.into_body()).await {
            return refusal;
        }
        let asks_idle = extra_claims.as_ref().is_some_and(|extra_claims| extra_claims.hooks.ask_idle);
        let is_news = extra_claims.is_some_and(|extra_claims| self.control.take_extra_claims(extra_claims));
        let idle = if asks_idle && is_news { self.control.is_idle().await } else { None };
        let (code, error) = match self.control.call(&call).await {
            Answer::Done => (StatusCode::OK, None),
            Answer::Refused(why) => (StatusCode::CONFLICT, Some(why)),
            Answer::Unavailable(why) => (StatusCode::SERVICE_UNAVAILABLE, Some(why)),
        };
        let mut status = self.control.status();
        status.hooks.idle = idle;
        json(code, &Answered { status: Some(status), error })
    }

    /// A container's own `httpGet` hook is left to the kubelet, which follows a redirect within the pod.
    ///
    /// Any other hook fails if the pod goes undrained with no coordinator watching, so that the kubelet raises a Warning.
    async fn wait_for_drain(&self, container: &str, caller: &Caller) -> Reply {
        caller.is_waiting.set(true);
        let own_hook = self.control.wait_for_drain(container).await;
        caller.is_waiting.set(false);
        let mut reply = reply(StatusCode::OK, "text/plain", "ok\n".into());
        if let OwnHook::Http { port, get } = own_hook {
            // The kubelet keeps the hook's own Host header only if the location names no scheme.
            let scheme = if get.uses_tls() { "https:" } else { "" };
            let location = format!("{scheme}//{}{}", SocketAddr::new(caller.local, port), get.target());
            *reply.status_mut() = StatusCode::FOUND;
            reply.headers_mut().insert(header::LOCATION, location.try_into().expect("the target is percent-encoded"));
        } else if self.control.ended_undrained_unwatched() {
            reply.extensions_mut().insert(FailHook);
        }
        reply
    }
}

#[derive(Serialize)]
struct Answered {
    #[serde(flatten)]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Calls need no body. JSON, which some clients always send, is ignored; anything else was meant for another server.
async fn check_body(body: Incoming) -> Option<Reply> {
    let too_large = || Some(error(StatusCode::PAYLOAD_TOO_LARGE, "this call takes no body, and ignores at most 4 KiB"));
    if body.size_hint().lower() > MAX_BODY as u64 {
        return too_large();
    }
    let bytes = match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(collected)) => collected.to_bytes(),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => return too_large(),
        Ok(Err(_)) => return Some(error(StatusCode::BAD_REQUEST, "the body is malformed")),
        Err(_) => return Some(error(StatusCode::REQUEST_TIMEOUT, "the body arrived too slowly")),
    };
    let ignorable = bytes.trim_ascii().is_empty() || serde_json::from_slice::<IgnoredAny>(&bytes).is_ok();
    (!ignorable).then(|| error(StatusCode::BAD_REQUEST, "this call takes no body, and this one is not even JSON"))
}

fn not_allowed(allowed: &'static str) -> Reply {
    let mut reply = error(StatusCode::METHOD_NOT_ALLOWED, &format!("this route takes {allowed}"));
    reply.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    reply
}

fn error(code: StatusCode, message: &str) -> Reply {
    json(code, &Answered { status: None, error: Some(message.to_owned()) })
}

fn json(code: StatusCode, body: &Answered) -> Reply {
    let mut bytes = serde_json::to_vec(body).expect("an answer is plain data");
    bytes.push(b'\n');
    reply(code, "application/json", bytes.into())
}

fn reply(code: StatusCode, content_type: &'static str, body: Bytes) -> Reply {
    let mut reply = Response::new(Full::new(body));
    *reply.status_mut() = code;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}
