//! Gates HTTP/1.1, one exchange at a time. A pipelined request waits its turn, and meets the gate as it is then.

mod body;
mod head;

use body::Body;
use tokio::time::Instant;

use super::Port;
use super::gate::Position;
use super::http2::{self, Http2};
use super::protocol::{Hangup, Protocol, Turn};
use super::respond::Refusal;
use super::tunnel::Tunnel;

pub struct Http1 {
    exchange: Option<Exchange>,
    /// When the first bytes came of a head that is not complete yet.
    head_since: Option<Instant>,
    /// An exchange has been completed on this connection.
    reused: bool,
    /// The connection is over the limit, and is kept only to be told so.
    overloaded: bool,
}

/// A request that has been passed on, and its response.
struct Exchange {
    write: bool,
    kind: Kind,
    request: Body,
    /// `None` until the final response's head has come.
    response: Option<Body>,
    client: Client,
    /// The connection ends with this exchange.
    close: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Client {
    /// It holds its body back until it hears `100 Continue`.
    Withholding,
    Present,
    Ended,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Get,
    Head,
    Upgrade,
    Connect,
    Other,
}

impl Http1 {
    pub fn new(overloaded: bool) -> Self {
        Self { exchange: None, head_since: None, reused: false, overloaded }
    }

    /// Starts an exchange if the bytes hold a whole head, and returns its length.
    fn begin(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> Result<Option<usize>, Refusal> {
        let counters = &turn.port.counters;
        let parsed = head::request(bytes, turn.to_application);
        let Some(request) = parsed.inspect_err(|_| counters.malformed.inc())? else {
            self.head_since.get_or_insert(turn.now);
            return Ok(None);
        };
        let write = turn.port.proxy.routes.is_write(request.method, request.target.as_bytes());
        self.head_since = None;
        self.exchange = Some(Exchange {
            write,
            kind: match request.method {
                "HEAD" => Kind::Head,
                "CONNECT" => Kind::Connect,
                _ if request.upgrade => Kind::Upgrade,
                "GET" => Kind::Get,
                _ => Kind::Other,
            },
            request: request.body,
            response: None,
            client: if request.expects_continue && request.body != Body::DONE {
                Client::Withholding
            } else {
                Client::Present
            },
            close: request.close || turn.gate() == Position::Shedding,
        });
        if write && turn.gate() == Position::Shut {
            counters.closed.inc();
            return Err(Refusal::CLOSED);
        }
        counters.count_request(if write { crate::metrics::Kind::Write } else { crate::metrics::Kind::Read });
        Ok(Some(request.length))
    }

    fn request(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> Result<usize, Refusal> {
        let mut taken = 0;
        // This goes round again only when the application answered before the body had ended.
        while taken < bytes.len() && turn.orders.close.is_none() {
            if self.exchange.is_none() {
                let Some(length) = self.begin(&bytes[taken..], turn)? else { break };
                taken += length;
            }
            let Some(exchange) = self.exchange.as_mut().filter(|exchange| exchange.request != Body::DONE) else {
                break;
            };
            let length = exchange.request.take(&bytes[taken..]).map_err(|_| {
                turn.port.counters.malformed.inc();
                Refusal::malformed("the request's chunks are malformed")
            })?;
            turn.to_application.extend_from_slice(&bytes[taken..taken + length]);
            if length > 0 {
                exchange.client = Client::Present;
            }
            taken += length;
            if self.settle(turn) && taken < bytes.len() {
                // Were the next request refused now, the end of this one would be dropped with it.
                turn.close();
            }
        }
        Ok(taken)
    }

    fn response(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> Result<usize, Refusal> {
        let Some(exchange) = &mut self.exchange else { return Ok(0) };
        let mut taken = 0;
        while exchange.response.is_none() {
            // After a final response, nobody can tell whether a withheld body will still follow.
            let close = (exchange.close || exchange.client == Client::Withholding) && exchange.kind != Kind::Connect;
            let before = turn.to_client.len();
            let Some(head) = head::response(&bytes[taken..], close, turn.to_client)? else { return Ok(taken) };
            taken += head.length;
            match (head.status, exchange.kind) {
                (101, Kind::Upgrade) | (200..300, Kind::Connect) => {
                    turn.orders.switch = Some(Box::new(Tunnel::new(exchange.write)));
                    return Ok(taken);
                }
                (101, _) => {
                    turn.to_client.truncate(before);
                    return Err(Refusal::BAD_ANSWER);
                }
                (100, _) if exchange.client == Client::Withholding => exchange.client = Client::Present,
                (..200, _) => {}
                (_, kind) => {
                    let body = if kind == Kind::Head { Body::DONE } else { head.body };
                    exchange.close |= head.close || body == Body::UntilClose;
                    exchange.response = Some(body);
                }
            }
        }
        if let Some(body) = &mut exchange.response {
            let length = body.take(&bytes[taken..]).map_err(|_| Refusal::BAD_ANSWER)?;
            turn.to_client.extend_from_slice(&bytes[taken..taken + length]);
            if taken + length < bytes.len() {
                // Bytes past the end of a response would be taken for the next one.
                exchange.close = true;
            }
        }
        self.settle(turn);
        Ok(bytes.len())
    }

    /// Ends the exchange if both its halves are complete, and says whether it did.
    fn settle(&mut self, turn: &mut Turn<'_>) -> bool {
        let done = |e: &mut Exchange| {
            e.response == Some(Body::DONE) && (e.request == Body::DONE || e.client == Client::Withholding)
        };
        let Some(exchange) = self.exchange.take_if(done) else { return false };
        self.reused = true;
        if exchange.close || exchange.request != Body::DONE {
            turn.close();
        }
        true
    }

    /// Answers in the application's place, unless it has begun to answer, and ends both connections.
    fn refuse(&mut self, refusal: Refusal, turn: &mut Turn<'_>) {
        let exchange = self.exchange.take();
        if exchange.as_ref().is_none_or(|exchange| exchange.response.is_none()) {
            refusal.write_http1(exchange.is_some_and(|exchange| exchange.kind == Kind::Head), turn.to_client);
        }
        turn.orders.application = Some(Hangup::Drop);
        turn.close();
    }
}

impl Protocol for Http1 {
    fn client_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        if self.overloaded {
            self.refuse(Refusal::OVERLOADED, turn);
            return 0;
        }
        if !self.reused && self.exchange.is_none() {
            if bytes.starts_with(http2::PREFACE) {
                turn.to_application.extend_from_slice(http2::PREFACE);
                turn.orders.switch = Some(Box::<Http2>::default());
                return http2::PREFACE.len();
            }
            if http2::PREFACE.starts_with(bytes) {
                self.head_since.get_or_insert(turn.now);
                return 0;
            }
        }
        self.request(bytes, turn).unwrap_or_else(|refusal| {
            self.refuse(refusal, turn);
            0
        })
    }

    fn application_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        if self.exchange.is_none() {
            // Some servers send 408 as they close an idle connection.
            turn.orders.application = Some(Hangup::Drop);
            return bytes.len();
        }
        self.response(bytes, turn).unwrap_or_else(|refusal| {
            turn.port.counters.upstream_errors.inc();
            self.refuse(refusal, turn);
            0
        })
    }

    fn skim(&mut self, count: usize) -> bool {
        match &mut self.exchange {
            Some(Exchange { request: Body::Length(left), client: Client::Present, .. }) if *left > count as u64 => {
                *left -= count as u64;
                true
            }
            _ => false,
        }
    }

    fn client_ended(&mut self, turn: &mut Turn<'_>) {
        let Some(exchange) = &mut self.exchange else { return turn.close() };
        (exchange.close, exchange.client) = (true, Client::Ended);
        // A whole write is left to finish: only its response shows when the application is done with it.
        if !exchange.write || exchange.request != Body::DONE {
            turn.orders.application = Some(Hangup::End);
        }
    }

    fn application_ended(&mut self, turn: &mut Turn<'_>) {
        turn.orders.application = Some(Hangup::Drop);
        match &self.exchange {
            None => {}
            Some(Exchange { response: Some(_), .. }) => turn.close(),
            // It closed an idle connection just as the request came. Clients repeat a read when they see that.
            Some(Exchange { kind: Kind::Get | Kind::Head, write: false, .. }) if self.reused => turn.close(),
            Some(_) => self.refuse(Refusal::NO_ANSWER, turn),
        }
    }

    fn gate_moved(&mut self, turn: &mut Turn<'_>) {
        match (&mut self.exchange, turn.gate()) {
            (Some(exchange), Position::Shedding | Position::Shut) => exchange.close = true,
            // It was idle through all the shedding. Left open, its next write would be refused.
            (None, Position::Shut) if self.head_since.is_none() => turn.close(),
            _ => {}
        }
    }

    fn reads_client(&self, waiting: bool) -> bool {
        !waiting || self.exchange.is_none()
    }

    fn writes(&self) -> usize {
        usize::from(self.exchange.as_ref().is_some_and(|exchange| exchange.write))
    }

    fn is_idle(&self) -> bool {
        self.exchange.is_none()
    }

    fn cut(&mut self, turn: &mut Turn<'_>) {
        self.refuse(Refusal::CLOSED, turn);
    }

    fn deadline(&self, port: &Port, active: Instant) -> Option<Instant> {
        let limits = port.limits();
        match (&self.exchange, self.head_since) {
            (None, Some(since)) => Some(since + limits.header_timeout),
            (None, None) if self.overloaded => Some(active),
            (None, None) => Some(active + limits.idle_timeout),
            (Some(exchange), _) if exchange.request != Body::DONE || exchange.client == Client::Ended => {
                Some(active + limits.client_timeout)
            }
            // The client decides how long it waits for the application.
            (Some(_), _) => None,
        }
    }

    fn expired(&mut self, turn: &mut Turn<'_>) {
        if self.overloaded {
            self.refuse(Refusal::OVERLOADED, turn);
        } else if self.exchange.is_some() || self.head_since.is_some() {
            turn.port.counters.slow.inc();
            self.refuse(Refusal::SLOW, turn);
        } else {
            turn.close();
        }
    }
}
