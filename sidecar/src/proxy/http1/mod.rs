//! Gates HTTP/1.1, one exchange at a time. A pipelined request waits its turn, and meets the gate as it is then.
//!
//! Whether a message is valid is for its receiver to say. So unless the gate is shut, one that cannot be followed is
//! passed on, and the connection goes on as a tunnel.

mod body;
mod exchange;
mod head;

use std::time::Duration;

use body::Body;
use exchange::{Client, Closer, Exchange, Method, Progress};
use tokio::time::Instant;

use super::budget::Pressure;
use super::gate::Position;
use super::http2::wire::Wire;
use super::protocol::{Close, Hangup, Protocol, Turn};
use super::respond::Refusal;
use super::tunnel::Tunnel;
use super::upstream::Route;
use super::{Port, RESET_WAIT, http2};
use crate::metrics::Kind;

#[derive(Default)]
pub struct Http1 {
    exchange: Option<Exchange>,
    /// When the first bytes came of a head that is not complete yet.
    head_since: Option<Instant>,
    /// An exchange has been completed on this connection.
    reused: bool,
    /// No other client may have the upstream connection.
    private: bool,
}

impl Http1 {
    /// Starts an exchange if the bytes hold a whole head, and returns its length.
    fn begin(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> Result<Option<usize>, Refusal> {
        let port = turn.port;
        let Some(request) = head::request(bytes, &mut turn.to_upstream.added)? else {
            self.head_since.get_or_insert(turn.now);
            return Ok(None);
        };
        self.head_since = None;
        self.private |= request.connection.private;
        // The exchange exists before the gate is asked, since a refusal of HEAD has no body.
        let exchange = self.exchange.insert(Exchange::new(&request, Kind::Read, turn.now));
        exchange.kind =
            port.admit(port.routes().is_write(request.method, request.target.as_bytes()), turn.from_peer)?;
        turn.commands.route = Some(exchange.kind.into());
        if port.gate().position() == Position::Shedding || port.gate().stopping() {
            exchange.close();
        }
        Ok(Some(request.length))
    }

    /// Leaves in `taken` how many of the bytes it has dealt with.
    fn request(&mut self, bytes: &[u8], taken: &mut usize, turn: &mut Turn<'_>) -> Result<(), Refusal> {
        if self.exchange.is_none() {
            // Some clients send an empty line after a body.
            if bytes.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
                *taken = bytes.len();
                return Ok(());
            }
            let Some(length) = self.begin(bytes, turn)? else { return Ok(()) };
            *taken = length;
        }
        let Some(exchange) = self.exchange.as_mut().filter(|exchange| exchange.request != Body::DONE) else {
            return Ok(());
        };
        let length = exchange.request.take(&bytes[*taken..]);
        let length = length.map_err(|_| Refusal::malformed("the request's chunks are malformed"))?;
        turn.to_upstream.pass(bytes, *taken..*taken + length);
        if length > 0 {
            exchange.client = Client::Present;
        }
        *taken += length;
        exchange.ask_for_close(turn);
        if exchange.is_over() {
            if *taken < bytes.len() {
                // The application answered before the body had ended. Were the next request refused or forwarded now,
                // the end of this one would be dropped with it.
                exchange.closer = Some(Closer::Server);
            }
            self.settle(turn);
        }
        Ok(())
    }

    fn response(&mut self, bytes: &[u8], taken: &mut usize, turn: &mut Turn<'_>) -> Result<(), Refusal> {
        let Some(exchange) = &mut self.exchange else {
            // Some servers send 408 as they close an idle connection. One that speaks HTTP/2 waits for the preface.
            if self.reused || !Wire::is_greeted_by(bytes) {
                (self.private, *taken) = (true, bytes.len());
                turn.to_client.pass(bytes, 0..bytes.len());
            }
            return Ok(());
        };
        match exchange.respond(bytes, taken, turn)? {
            Progress::NeedsHead => {}
            Progress::Upgraded => {
                exchange.count(turn);
                let tunnel = Box::new(Tunnel::upgraded(exchange.kind, turn.now));
                self.switch_to(tunnel, turn);
            }
            Progress::InBody if exchange.is_over() => self.settle(turn),
            // Without the sidecar, the application would find out now that nobody listens.
            Progress::InBody if exchange.client == Client::Gone => turn.close(Close::Reset),
            Progress::InBody => exchange.ask_for_close(turn),
        }
        Ok(())
    }

    fn switch_to(&self, mut tunnel: Box<dyn Protocol>, turn: &mut Turn<'_>) {
        // The relay tells of the client's end only once.
        match self.exchange.as_ref().map(|exchange| exchange.client) {
            Some(Client::Ended) => tunnel.client_ended(turn),
            Some(Client::Gone) => tunnel.client_reset(turn),
            Some(Client::Withholding | Client::Present) | None => {}
        }
        turn.commands.switch = Some(tunnel);
    }

    /// Goes on as a tunnel if the gate allows, and says whether it does.
    fn passes_unread(&self, turn: &mut Turn<'_>) -> bool {
        let is_forwarding = self.exchange.as_ref().is_some_and(|exchange| exchange.kind == Kind::Forwarded);
        let passes = turn.port.gate().position() != Position::Shut && !is_forwarding;
        if passes {
            self.switch_to(Tunnel::unreadable(turn), turn);
        }
        passes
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
            turn.commands.upstream = Some(Hangup::Release);
        }
        turn.close(how);
    }
}

impl Protocol for Http1 {
    fn client_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        let first = !self.reused && self.exchange.is_none();
        let mut taken = 0;
        if first && bytes.starts_with(http2::PREFACE) {
            if turn.port.gate().position() == Position::Open || turn.port.pressure() >= Pressure::High {
                turn.commands.route = Some(Route::Application);
                turn.commands.switch = Some(Box::new(Wire::new(turn.port, turn.now)));
            } else {
                turn.close(Close::ToHttp2);
            }
        } else if first && http2::PREFACE.starts_with(bytes) {
            self.head_since.get_or_insert(turn.now);
        } else if let Err(refusal) = self.request(bytes, &mut taken, turn)
            && !self.passes_unread(turn)
        {
            turn.port.counters.malformed.inc_by((refusal != Refusal::CLOSED).into());
            self.abandon(refusal, turn);
        }
        taken
    }

    fn upstream_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        let mut taken = 0;
        if let Err(refusal) = self.response(bytes, &mut taken, turn)
            && !self.passes_unread(turn)
        {
            turn.port.counters.upstream_errors.inc();
            self.abandon(refusal, turn);
        }
        taken
    }

    fn client_ended(&mut self, turn: &mut Turn<'_>) {
        let Some(exchange) = &mut self.exchange else { return self.close(Close::Plainly, turn) };
        exchange.client = Client::Ended;
        exchange.close();
        // A closed pod leaves a whole write to finish: only its response shows when the application is done with it.
        if exchange.kind == Kind::Read
            || exchange.request != Body::DONE
            || turn.port.gate().position() == Position::Open
        {
            turn.commands.upstream = Some(Hangup::End);
        }
    }

    fn client_reset(&mut self, turn: &mut Turn<'_>) {
        self.client_ended(turn);
        match &mut self.exchange {
            Some(exchange) if exchange.kind == Kind::Write && exchange.response.is_none() => {
                exchange.client = Client::Gone;
            }
            Some(_) => {
                turn.commands.upstream = None;
                turn.close(Close::Reset);
            }
            None => {}
        }
    }

    fn upstream_ended(&mut self, turn: &mut Turn<'_>) {
        turn.commands.upstream = Some(Hangup::Drop);
        match &self.exchange {
            // A peer's idle connection is no concern of the client's.
            None if turn.route == Route::Peer => {}
            None => turn.close(Close::Gently),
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
            // It has hung up because the client did, and may well go on with the request.
            Some(Exchange { client: Client::Ended | Client::Gone, .. }) => self.abandon(Refusal::NO_ANSWER, turn),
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
            (Some(Exchange { client: Client::Ended | Client::Gone, .. }), Position::Open) => {
                turn.commands.upstream = Some(Hangup::End);
            }
            // It was idle through all the shedding. Left open, its next write would be refused.
            (None, Position::Shut) if self.head_since.is_none() && !still_served => turn.close(Close::Gently),
            _ => {}
        }
    }

    /// Answers in the application's place, unless it has begun to answer.
    fn refuse(&mut self, refusal: Refusal, turn: &mut Turn<'_>) {
        turn.commands.upstream = Some(Hangup::Drop);
        turn.close(Close::Gently);
        match self.exchange.take() {
            // Only a reset shows that a response with no length is not whole.
            Some(Exchange { response: Some((_, Body::UntilClose)), .. }) => turn.close(Close::Reset),
            Some(Exchange { response: Some(_), .. }) => {}
            // It has asked nothing yet, or could not read the answer.
            None if matches!(refusal, Refusal::NO_ANSWER | Refusal::NOT_HTTP) => {}
            exchange => {
                refusal.write_http1(exchange.is_some_and(|e| e.method == Method::Head), &mut turn.to_client.added);
            }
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
        self.exchange.is_none()
    }

    fn may_borrow(&self) -> bool {
        self.exchange.is_some()
    }

    fn deadline(&self, port: &Port, active: Option<Instant>) -> Option<Instant> {
        let (limits, active) = (port.limits(), active?);
        let (since, limit) = match (&self.exchange, self.head_since) {
            (None, Some(since)) => (since, limits.header_timeout),
            (None, None) => (active, limits.idle_timeout),
            (Some(exchange), _) => match exchange.client {
                // `write-grace` limits the wait for this response.
                Client::Ended | Client::Gone if self.is_writing() => return None,
                // The client decides how long it waits for the application.
                Client::Withholding | Client::Present if exchange.request == Body::DONE => return None,
                _ => (active, limits.client_timeout),
            },
        };
        port.gate().while_closed(since, limit)
    }

    fn expired(&mut self, _active: Option<Instant>, turn: &mut Turn<'_>) {
        if self.exchange.is_some() || self.head_since.is_some() {
            if self.is_writing() {
                turn.port.report_cut("its client stalled");
            }
            turn.port.counters.slow.inc();
            self.abandon(Refusal::SLOW, turn);
        } else {
            turn.close(Close::Gently);
        }
    }
}
