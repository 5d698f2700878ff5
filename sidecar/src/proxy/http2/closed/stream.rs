//! One request from a client: refusing it, or sending it upstream.

use std::future::poll_fn;
use std::rc::Rc;

use h2::RecvStream;
use h2::client::SendRequest;
use h2::ext::Protocol;
use h2::server::SendResponse;
use http::{Method, Request, Version, header, request};
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use super::body::{Body, Chunk};
use super::exchange::Exchange;
use super::upstreams::Upstreams;
use crate::metrics::Kind;
use crate::proxy::Port;
use crate::proxy::gate::Permit;
use crate::proxy::http2::request::{is_grpc, is_write};
use crate::proxy::respond::Refusal;

pub struct Stream {
    head: request::Parts,
    body: RecvStream,
    client: Responder,
}

/// The way back to the client.
pub struct Responder {
    pub respond: SendResponse<Chunk>,
    pub grpc: bool,
}

/// What the gate made of a request that it let in.
pub struct Admitted {
    pub kind: Kind,
    pub began: Instant,
    pub permit: Option<Permit>,
}

impl Stream {
    pub fn new(request: Request<RecvStream>, respond: SendResponse<Chunk>) -> Self {
        let (head, body) = request.into_parts();
        let content_type = head.headers.get(header::CONTENT_TYPE);
        let grpc = content_type.is_some_and(|value| is_grpc(value.as_bytes()));
        Self { head, body, client: Responder { respond, grpc } }
    }

    pub fn is_write(&self, port: &Port) -> bool {
        let target = self.head.uri.path_and_query().map_or("", |path| path.as_str()).as_bytes();
        is_write(port.routes(), self.head.method.as_str(), target, self.head.extensions.get::<Protocol>().is_some())
    }

    /// Carries out the gate's verdict. A write is counted before this returns.
    pub fn spawn(self, verdict: Result<Kind, Refusal>, upstreams: Rc<Upstreams>, now: Instant) {
        let kind = match verdict {
            Ok(kind) => kind,
            Err(refusal) => return self.refuse(refusal, &upstreams.port),
        };
        let permit = (kind == Kind::Write).then(|| upstreams.port.gate().admit(now));
        let admitted = Admitted { kind, began: now, permit };
        if let Some(sender) = upstreams.open_sender(kind.into()) {
            return self.send(sender, admitted, &upstreams.port);
        }
        spawn_local(async move {
            match upstreams.sender(kind.into()).await {
                Ok(sender) => self.send(sender, admitted, &upstreams.port),
                Err(_) => self.refuse(upstreams.port.unreachable(kind.into()), &upstreams.port),
            }
        });
    }

    fn send(self, mut sender: SendRequest<Chunk>, admitted: Admitted, port: &Rc<Port>) {
        let Self { mut head, body, mut client } = self;
        if head.uri.authority().is_none() {
            // Only so does h2 send a request that has no `:authority`.
            head.version = Version::HTTP_11;
        }
        let (tunnel, ended) = (head.method == Method::CONNECT, body.is_end_stream());
        match sender.send_request(Request::from_parts(head, ()), ended) {
            Ok((response, to)) => {
                Exchange::new(Rc::clone(port), admitted, Body::new(body, to, ended), response, client).spawn(tunnel);
            }
            // Nothing was sent, so the client may safely try again.
            Err(_) => client.respond.send_reset(h2::Reason::REFUSED_STREAM),
        }
    }

    fn refuse(self, refusal: Refusal, port: &Port) {
        let Self { mut body, mut client, .. } = self;
        client.refuse(refusal);
        if client.grpc || body.is_end_stream() {
            return;
        }
        // Some plain HTTP clients, curl among them, would report a reset instead of the answer. So the upload is read.
        let discard = poll_fn(move |cx| {
            while let Some(Ok(bytes)) = std::task::ready!(body.poll_data(cx)) {
                let _ = body.flow_control().release_capacity(bytes.len());
            }
            std::task::Poll::Ready(())
        });
        spawn_local(timeout(port.limits().client_timeout, discard));
    }
}

impl Responder {
    pub fn refuse(&mut self, refusal: Refusal) {
        // This fails only if the client has gone.
        let _ = self.respond.send_response(refusal.http2_response(self.grpc), true);
    }
}
