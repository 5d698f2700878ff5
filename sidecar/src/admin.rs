//! The sidecar's API: prepare, seal and cancel, with probes and metrics.

use std::convert::Infallible;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use drainwell_protocol::deletion::WAIT_PATH;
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
use tokio::task::{JoinHandle, spawn_local};

use crate::auth::Auth;
use crate::control::Control;
use crate::metrics::Counters;
use crate::proxy::Budget;

/// Past this, the oldest connection gives way, so that idle ones cannot keep the kubelet or the coordinator out.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD: usize = 16 * 1024;
const MAX_BODY: usize = 4096;
/// How long a connection may be idle or take over a head. Longer than HTTP clients keep an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

type Reply = Response<Full<Bytes>>;

pub struct Admin {
    pub control: Rc<Control>,
    pub auth: Rc<Auth>,
    pub counters: Rc<Counters>,
    pub budget: Rc<Budget>,
}

impl Admin {
    /// Never returns.
    pub async fn serve(self: Rc<Self>, listener: TcpListener) {
        let mut connections: Vec<JoinHandle<()>> = Vec::new();
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() >= MAX_CONNECTIONS {
                connections.remove(0).abort();
            }
            connections.push(spawn_local(Rc::clone(&self).connection(stream, peer.ip())));
        }
    }

    async fn connection(self: Rc<Self>, stream: TcpStream, peer: IpAddr) {
        let _counted = self.budget.count_socket();
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.route(request, peer).await) });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEAD).half_close(true);
        // hyper has already answered a malformed request.
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn route(&self, request: Request<Incoming>, peer: IpAddr) -> Reply {
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let action = match (request.uri().path().trim_end_matches('/'), request.method()) {
            (PREPARE_PATH, _) if reads => Action::Status,
            (PREPARE_PATH, &Method::POST) => Action::Prepare,
            (PREPARE_PATH, &Method::DELETE) => Action::Cancel,
            (PREPARE_PATH, _) => return not_allowed("GET, POST, DELETE"),
            (SEAL_PATH, &Method::POST) => Action::Seal,
            (SEAL_PATH, _) => return not_allowed("POST"),
            ("/metrics" | "/healthz" | "/ready" | WAIT_PATH, _) if !reads => return not_allowed("GET"),
            (WAIT_PATH, _) => {
                self.control.wait_for_drain().await;
                return reply(StatusCode::OK, "text/plain", "ok\n".into());
            }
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
        let (call, extra_claims) = match self.auth.identify(peer, request.headers().get(header::AUTHORIZATION), action)
        {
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
