//! Gates HTTP/1.1, one exchange at a time. A pipelined request waits its turn, and meets the gate as it is then.

mod body;
mod exchange;
mod head;

use std::rc::Rc;
use std::time::Duration;

use body::Body;
use exchange::{Client, Closer, Exchange, Method, Progress};
use tokio::time::Instant;

use super::gate::Position;
use super::protocol::{Close, Hangup, Protocol, Turn};
use super::respond::Refusal;
use super::tunnel::Tunnel;
use super::{Port, RESET_WAIT, http2};
use crate::metrics::Kind;

pub struct Http1 {
    exchange: Option<Exchange>,
    /// When the first bytes came of a head that is not complete yet.
    head_since: Option<Instant>,
    /// An exchange has been completed on this connection.
    reused: bool,
    /// No other client may have the upstream connection.
    private: bool,
    /// The connection is over a limit, and is kept only to be told so.
    turned_away: Option<Rc<()>>,
}

impl Http1 {
    pub fn new(turned_away: Option<Rc<()>>) -> Self {
        Self { exchange: None, head_since: None, reused: false, private: false, turned_away }
    }

    /// Starts an exchange if the bytes hold a whole head, and returns its length.
    fn begin(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> Result<Option<usize>, Refusal> {
        let port = turn.port;
        let parsed = head::request(bytes, turn.to_upstream);
        let Some(request) = parsed.inspect_err(|_| port.counters.malformed.inc())? else {
            self.head_since.get_or_insert(turn.now);
            return Ok(None);
        };
        self.head_since = None;
        self.private |= request.connection.private;
        // The exchange exists before the gate is asked, since a refusal of HEAD has no body.
        let exchange = self.exchange.insert(Exchange::new(&request, Kind::Read, turn.now));
        exchange.kind = port.admit(port.is_write(request.method, request.target.as_bytes()), turn.from_peer)?;
        turn.orders.route = Some(exchange.kind.into());
        if port.gate().position() == Position::Shedding || port.gate().stopping() {
            exchange.close();
        }
        Ok(Some(request.length))
    }

    fn request(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> Result<usize, Refusal> {
        let mut taken = 0;
        if self.exchange.is_none() {
            // Some clients send an empty line after a body.
            if bytes.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
                return Ok(bytes.len());
            }
            let Some(length) = self.begin(bytes, turn)? else { return Ok(0) };
            taken = length;
        }
        let Some(exchange) = self.exchange.as_mut().filter(|exchange| exchange.request != Body::DONE) else {
            return Ok(taken);
        };
        let length = exchange.request.take(&bytes[taken..]).map_err(|_| {
            turn.port.counters.malformed.inc();
            Refusal::malformed("the request's chunks are malformed")
        })?;
        turn.to_upstream.extend_from_slice(&bytes[taken..taken + length]);
        if length > 0 {
            exchange.client = Client::Present;
        }
        taken += length;
        exchange.ask_for_close(turn);
        if exchange.is_over() {
            if taken < bytes.len() {
                // The application answered before the body had ended. Were the next request refused or forwarded now,
                // the end of this one would be dropped with it.
                exchange.closer = Some(Closer::Server);
            }
            self.settle(turn);
        }
        Ok(taken)
    }

    fn response(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> Result<usize, Refusal> {
        let Some(exchange) = &mut self.exchange else {
            // Some servers send 408 as they close an idle connection.
            turn.orders.upstream = Some(Hangup::Drop);
            return Ok(bytes.len());
        };
        match exchange.respond(bytes, turn)? {
            Progress::NeedsHead(taken) => return Ok(taken),
            Progress::Upgraded(taken) => {
                exchange.count(turn);
                let mut tunnel = Tunnel::upgraded(exchange.kind, turn.now);
                // The relay tells of the client's end only once.
                match exchange.client {
                    Client::Ended => tunnel.client_ended(turn),
                    Client::Gone => tunnel.client_reset(turn),
                    Client::Withholding | Client::Present => {}
                }
                turn.orders.switch = Some(Box::new(tunnel));
                return Ok(taken);
            }
            Progress::InBody if exchange.is_over() => self.settle(turn),
            // Without the sidecar, the application would find out now that nobody listens.
            Progress::InBody if exchange.client == Client::Gone => turn.close(Close::Reset),
            Progress::InBody => exchange.ask_for_close(turn),
        }
        Ok(bytes.len())
    }

    /// Ends an exchange whose halves are both complete.
    fn settle(&mut self, turn: &mut Turn<'_>) {
        let Some(exchange) = self.exchange.take() else { return };
        exchange.count(turn);
        self.reused = true;
        self.private |= !exchange.reusable;
        match exchange.closer {
            _ if exchange.request != Body::DONE => self.close(Close::Gently, turn),
            Some(Closer::Client) => self.close(Close::Plainly, turn),
            Some(Closer::Server) => self.close(Close::Gently, turn),
            None => {}
        }
    }

    /// Refuses a request that the application may have in part, and will now never say when it is done with.
    fn abandon(&mut self, refusal: Refusal, turn: &mut Turn<'_>) {
        if self.is_writing() {
            turn.port.gate().stay_unsure(RESET_WAIT);
        }
        self.refuse(refusal, turn);
    }

    /// Ends the client's connection between two exchanges.
    fn close(&self, how: Close, turn: &mut Turn<'_>) {
        if !self.private {
            turn.orders.upstream = Some(Hangup::Release);
        }
        turn.close(how);
    }
}

impl Protocol for Http1 {
    fn client_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        let first = !self.reused && self.exchange.is_none();
        if self.turned_away.is_some() {
            self.refuse(Refusal::OVERLOADED, turn);
        } else if first && bytes.starts_with(http2::PREFACE) {
            turn.close(Close::ToHttp2);
        } else if first && http2::PREFACE.starts_with(bytes) {
            self.head_since.get_or_insert(turn.now);
        } else {
            match self.request(bytes, turn) {
                Ok(taken) => return taken,
                Err(refusal) => self.abandon(refusal, turn),
            }
        }
        0
    }

    fn upstream_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        self.response(bytes, turn).unwrap_or_else(|refusal| {
            turn.port.counters.upstream_errors.inc();
            self.abandon(refusal, turn);
            0
        })
    }

    fn skim(&mut self, count: usize, _port: &Port, _now: Instant) -> bool {
        match &mut self.exchange {
            Some(Exchange { request: Body::Length(left), client: Client::Present, .. }) if *left > count as u64 => {
                *left -= count as u64;
                true
            }
            _ => false,
        }
    }

    fn client_ended(&mut self, turn: &mut Turn<'_>) {
        let Some(exchange) = &mut self.exchange else { return self.close(Close::Plainly, turn) };
        exchange.client = Client::Ended;
        exchange.close();
        // A whole write is left to finish: only its response shows when the application is done with it.
        if exchange.kind == Kind::Read || exchange.request != Body::DONE {
            turn.orders.upstream = Some(Hangup::End);
        }
    }

    fn client_reset(&mut self, turn: &mut Turn<'_>) {
        self.client_ended(turn);
        match &mut self.exchange {
            Some(exchange) if exchange.kind == Kind::Write && exchange.response.is_none() => {
                exchange.client = Client::Gone;
            }
            Some(_) => {
                turn.orders.upstream = None;
                turn.close(Close::Reset);
            }
            None => {}
        }
    }

    fn upstream_ended(&mut self, turn: &mut Turn<'_>) {
        turn.orders.upstream = Some(Hangup::Drop);
        match &self.exchange {
            None => {}
            Some(exchange @ Exchange { response: Some((_, body)), .. }) => {
                if matches!(*body, Body::DONE | Body::UntilClose) {
                    exchange.count(turn);
                }
                turn.close(Close::Gently);
            }
            // It closed an idle connection just as the request came. Clients repeat a read when they see that.
            Some(Exchange { method: Method::Get | Method::Head, kind: Kind::Read, .. }) if self.reused => {
                turn.close(Close::Gently);
            }
            Some(_) => self.refuse(Refusal::NO_ANSWER, turn),
        }
    }

    fn upstream_reset(&mut self, turn: &mut Turn<'_>) {
        match &self.exchange {
            Some(exchange) if exchange.response.is_some() && !exchange.is_answered() => turn.close(Close::Reset),
            _ => self.upstream_ended(turn),
        }
    }

    fn gate_moved(&mut self, turn: &mut Turn<'_>) {
        let gate = turn.port.gate();
        let still_served = turn.port.forwards() && !turn.from_peer && !gate.stopping();
        match (&mut self.exchange, gate.position()) {
            (Some(exchange), Position::Shedding | Position::Shut) => exchange.close(),
            // It was idle through all the shedding. Left open, its next write would be refused.
            (None, Position::Shut) if self.head_since.is_none() && !still_served => turn.close(Close::Gently),
            _ => {}
        }
    }

    /// Answers in the application's place, unless it has begun to answer.
    fn refuse(&mut self, refusal: Refusal, turn: &mut Turn<'_>) {
        turn.orders.upstream = Some(Hangup::Drop);
        turn.close(Close::Gently);
        match self.exchange.take() {
            // Only a reset shows that a response with no length is not whole.
            Some(Exchange { response: Some((_, Body::UntilClose)), .. }) => turn.close(Close::Reset),
            Some(Exchange { response: Some(_), .. }) => {}
            exchange => refusal.write_http1(exchange.is_some_and(|e| e.method == Method::Head), turn.to_client),
        }
    }

    fn reads_client(&self, waiting: bool) -> bool {
        !waiting || self.exchange.is_none()
    }

    fn is_writing(&self) -> bool {
        self.exchange.as_ref().is_some_and(|exchange| exchange.kind == Kind::Write)
    }

    fn wait_after_reset(&self) -> Duration {
        RESET_WAIT
    }

    fn is_idle(&self) -> bool {
        self.exchange.is_none() && !self.private
    }

    fn deadline(&self, port: &Port, active: Option<Instant>) -> Option<Instant> {
        let (limits, active) = (port.limits(), active?);
        let Some(exchange) = &self.exchange else {
            return Some(match self.head_since {
                Some(since) => since + limits.header_timeout,
                None if self.turned_away.is_some() => active,
                None => active + limits.idle_timeout,
            });
        };
        match exchange.client {
            // Nobody else limits the wait for this response. Behind a shut gate, `write-grace` does.
            Client::Ended | Client::Gone if self.is_writing() && port.gate().position() == Position::Shut => None,
            Client::Ended | Client::Gone if self.is_writing() => Some(active + limits.idle_timeout),
            Client::Ended | Client::Gone => Some(active + limits.client_timeout),
            Client::Withholding | Client::Present if exchange.request != Body::DONE => {
                Some(active + limits.client_timeout)
            }
            // The client decides how long it waits for the application.
            Client::Withholding | Client::Present => None,
        }
    }

    fn expired(&mut self, turn: &mut Turn<'_>) {
        if self.turned_away.is_some() {
            self.refuse(Refusal::OVERLOADED, turn);
        } else if self.exchange.is_some() || self.head_since.is_some() {
            if self.is_writing() && turn.port.gate().position() != Position::Open {
                turn.port.report_cut("its client stalled");
            }
            turn.port.counters.slow.inc();
            self.abandon(Refusal::SLOW, turn);
        } else {
            turn.close(Close::Gently);
        }
    }
}
