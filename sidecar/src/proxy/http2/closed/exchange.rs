//! A stream that has gone upstream: copies both its bodies, and passes resets on.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use drainwell_protocol::settings::Connections;
use h2::Reason;
use h2::client::ResponseFuture;
use http::{HeaderValue, Response};
use tokio::task::spawn_local;
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::body::{Body, Broken, Passed};
use super::stream::{Admitted, Responder};
use crate::metrics::Kind;
use crate::proxy::budget::Pressure;
use crate::proxy::gate::Watch;
use crate::proxy::http2::tunnel::{Step, Tunnel};
use crate::proxy::respond::Refusal;
use crate::proxy::tunnel::conversation::{Conversation, move_limit};
use crate::proxy::{Port, RESET_WAIT, SETTLE};

pub struct Exchange {
    port: Rc<Port>,
    admitted: Admitted,
    client: Responder,
    request: Body,
    /// The upstream has been given more than the request's head.
    delivered: bool,
    /// The upstream wants no more of the request.
    declined: bool,
    response: Answer,
    /// For a write that is a WebSocket or another tunnel.
    tunnel: Option<Box<(Tunnel, Pin<Box<Sleep>>)>>,
    watch: Option<Watch>,
}

enum Answer {
    Awaited(ResponseFuture),
    Begun { status: u16, body: Body },
}

/// Why a stream ends early.
enum Failure {
    Client(h2::Error),
    Upstream(h2::Error),
    Overdue,
    OutOfMemory,
}

impl Exchange {
    pub fn new(port: Rc<Port>, admitted: Admitted, request: Body, response: ResponseFuture, client: Responder) -> Self {
        let (delivered, response) = (request.has_ended(), Answer::Awaited(response));
        Self { port, admitted, client, request, delivered, declined: false, response, tunnel: None, watch: None }
    }

    /// Runs in a task of its own.
    pub fn spawn(mut self, tunnel: bool) {
        let moves = self.port.proxy.config.in_flight.connections == Connections::Move;
        if tunnel && moves && self.admitted.kind == Kind::Write {
            let began = self.admitted.began;
            self.tunnel = Some(Box::new((Tunnel::new(began), Box::pin(sleep_until(began)))));
        }
        // The body that came with the head joins it now, so that both go upstream in one write.
        let begun = self.poll_request(&mut Context::from_waker(std::task::Waker::noop()));
        spawn_local(async move {
            let ended = if begun.is_ok() { poll_fn(|cx| self.poll(cx)).await } else { begun };
            if let Err(failure) = ended {
                Box::pin(self.let_queue_empty(&failure)).await;
                self.fail(failure);
            }
        });
    }

    /// A reset clears `h2`'s queue, and would overtake the frames that came before it.
    async fn let_queue_empty(&mut self, failure: &Failure) {
        let body = match (failure, &mut self.response) {
            (Failure::Client(_), _) => &mut self.request,
            (Failure::Upstream(_), Answer::Begun { body, .. }) => body,
            _ => return,
        };
        // The head has no chunk to wait for, and goes out as soon as its connection has had a turn.
        tokio::task::yield_now().await;
        let _ = timeout(SETTLE, poll_fn(|cx| body.poll_written(cx))).await;
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.poll_request(cx)?;
        if self.poll_response(cx)?.is_ready() && (self.request.has_ended() || self.declined) {
            // The application may answer a write before it has been given all of it.
            if self.declined || self.request.poll_written(cx).is_ready() {
                return Poll::Ready(Ok(()));
            }
        }
        if self.admitted.permit.is_some() {
            let gate = self.port.gate();
            if gate.overdue() {
                return Poll::Ready(Err(Failure::Overdue));
            }
            self.watch.get_or_insert_with(|| gate.watch(cx.waker()));
            self.move_tunnel(cx);
        }
        Poll::Pending
    }

    fn poll_request(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        while !self.request.has_ended() && !self.declined {
            match self.request.poll_pass(cx) {
                Poll::Pending => break,
                Poll::Ready(Ok(_)) => self.passed(Conversation::client_spoke)?,
                Poll::Ready(Err(Broken::Sender(error))) => return Err(Failure::Client(error)),
                // The response shows whether this is a failure, or an early answer.
                Poll::Ready(Err(Broken::Receiver(_))) => self.declined = true,
            }
        }
        Ok(())
    }

    fn poll_response(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        loop {
            match &mut self.response {
                Answer::Awaited(_) => ready!(self.poll_head(cx))?,
                Answer::Begun { body, .. } if body.has_ended() => return Poll::Ready(Ok(())),
                Answer::Begun { body, .. } => match ready!(body.poll_pass(cx)) {
                    Ok(Passed::Data) => self.passed(Conversation::application_spoke)?,
                    Ok(Passed::End(grpc_status)) => self.count(grpc_status.as_ref()),
                    Err(Broken::Sender(error)) => return Poll::Ready(Err(Failure::Upstream(error))),
                    Err(Broken::Receiver(error)) => return Poll::Ready(Err(Failure::Client(error))),
                },
            }
        }
    }

    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let (Answer::Awaited(awaited), respond) = (&mut self.response, &mut self.client.respond) else {
            return Poll::Ready(Ok(()));
        };
        loop {
            match awaited.poll_informational(cx) {
                Poll::Ready(Some(Ok(interim))) => respond.send_informational(interim).map_err(Failure::Client)?,
                Poll::Ready(Some(Err(error))) => return Poll::Ready(Err(Failure::Upstream(error))),
                Poll::Ready(None) => break,
                Poll::Pending => {
                    let reset = ready!(respond.poll_reset(cx));
                    return Poll::Ready(Err(Failure::Client(reset.map_or_else(|lost| lost, Into::into))));
                }
            }
        }
        let (head, from) = ready!(Pin::new(awaited).poll(cx)).map_err(Failure::Upstream)?.into_parts();
        let (status, ended) = (head.status.as_u16(), from.is_end_stream());
        let grpc_status = if ended && self.client.grpc { head.headers.get("grpc-status").cloned() } else { None };
        let to = respond.send_response(Response::from_parts(head, ()), ended).map_err(Failure::Client)?;
        self.response = Answer::Begun { status, body: Body::new(from, to, ended) };
        if self.admitted.kind == Kind::Forwarded {
            self.port.counters.count_request(Kind::Forwarded);
        }
        if ended {
            self.count(grpc_status.as_ref());
        }
        Poll::Ready(Ok(()))
    }

    /// A piece of either body has been queued.
    fn passed(&mut self, speaker: fn(&mut Conversation, Instant)) -> Result<(), Failure> {
        self.delivered = true;
        if let Some((tunnel, _)) = self.tunnel.as_deref_mut() {
            speaker(&mut tunnel.conversation, Instant::now());
        }
        if self.port.pressure() == Pressure::Spent { Err(Failure::OutOfMemory) } else { Ok(()) }
    }

    fn count(&self, grpc_status: Option<&HeaderValue>) {
        if let Answer::Begun { status, .. } = self.response {
            self.port.counters.count_response(self.admitted.kind, status, self.admitted.began.elapsed());
        }
        if let Some(status) = grpc_status {
            self.port
                .counters
                .count_grpc_status(status.to_str().ok().and_then(|text| text.parse().ok()).unwrap_or(u16::MAX));
        }
    }

    /// Half-closes a tunnel behind a shut gate, and ends it once its client is silent, as over HTTP/1.1.
    fn move_tunnel(&mut self, cx: &mut Context<'_>) {
        let gate = self.port.gate();
        while let (Some((tunnel, timer)), Some(shut_at), Answer::Begun { body, .. }) =
            (self.tunnel.as_deref_mut(), gate.shut_at(), &mut self.response)
        {
            timer.as_mut().reset(tunnel.due_at(shut_at + move_limit(gate.grace())));
            if timer.as_mut().poll(cx).is_pending() {
                return;
            }
            if let Step::HalfClose = tunnel.step(Instant::now()) {
                gate.count_moved();
                body.half_close();
            } else {
                self.tunnel = None;
                self.declined |= !self.request.has_ended() && self.request.end(None).is_err();
                cx.waker().wake_by_ref();
            }
        }
    }

    fn fail(&mut self, failure: Failure) {
        let writing = self.admitted.permit.is_some();
        let refusal = match failure {
            Failure::Client(error) => {
                let answered = matches!(&self.response, Answer::Begun { body, .. } if body.has_ended());
                if writing && !answered {
                    self.port.gate().stay_unsure(if self.delivered { RESET_WAIT } else { SETTLE });
                }
                return self.request.reset(error.reason().filter(|_| error.is_reset()).unwrap_or(Reason::CANCEL));
            }
            // A stream that was beyond the upstream's GOAWAY has not been looked at.
            Failure::Upstream(error) if error.is_remote() => {
                let reason = if error.is_go_away() { Some(Reason::REFUSED_STREAM) } else { error.reason() };
                return self.client.respond.send_reset(reason.unwrap_or(Reason::INTERNAL_ERROR));
            }
            Failure::Upstream(_) => {
                self.port.counters.upstream_errors.inc();
                Refusal::NO_ANSWER
            }
            Failure::Overdue => {
                self.port.report_overdue();
                Refusal::CLOSED
            }
            Failure::OutOfMemory => {
                self.port.counters.overloaded.inc();
                if writing {
                    self.port.report_cut("the sidecar's memory budget is spent");
                }
                Refusal::OVERLOADED
            }
        };
        self.request.reset(Reason::CANCEL);
        match &mut self.response {
            Answer::Awaited(_) => self.client.refuse(refusal),
            Answer::Begun { body, .. } if body.has_ended() => {}
            // A gRPC client would not retry after a reset.
            Answer::Begun { body, .. } if self.client.grpc => drop(body.end(Some(refusal.grpc_trailers()))),
            Answer::Begun { body, .. } => body.reset(Reason::INTERNAL_ERROR),
        }
    }
}
