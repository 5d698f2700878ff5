//! A request that has been passed on, and its response.

use tokio::time::Instant;

use super::body::Body;
use super::head::{self, Request};
use crate::metrics::Kind;
use crate::proxy::protocol::{Hangup, Turn};
use crate::proxy::respond::Refusal;

pub struct Exchange {
    pub kind: Kind,
    pub method: Method,
    pub began: Instant,
    pub request: Body,
    /// The status and what is left of the body, once the final response's head has come.
    pub response: Option<(u16, Body)>,
    pub client: Client,
    /// Who ends the client's connection with this exchange, if anybody.
    pub closer: Option<Closer>,
    /// The upstream connection is fit for another client afterwards.
    pub reusable: bool,
    http_1_0: bool,
    /// Only a close can end the response, and the upstream has not said that it will close.
    needs_close: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Client {
    /// It holds its body back until it hears `100 Continue`.
    Withholding,
    Present,
    /// It has closed its side, and may still read.
    Ended,
    Gone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Closer {
    /// It asked for that, so it sends nothing after this request.
    Client,
    Server,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Get,
    Head,
    Upgrade,
    Connect,
    Other,
}

/// How far the upstream's bytes got.
pub enum Progress {
    /// The final response's head is still to come.
    NeedsHead,
    /// The rest belong to another protocol.
    Upgraded,
    InBody,
}

impl Exchange {
    pub fn new(request: &Request<'_>, kind: Kind, now: Instant) -> Self {
        let withholds = request.expects_continue && request.body != Body::DONE;
        Self {
            kind,
            method: match request.method {
                "HEAD" => Method::Head,
                "CONNECT" => Method::Connect,
                _ if request.upgrade => Method::Upgrade,
                "GET" => Method::Get,
                _ => Method::Other,
            },
            began: now,
            request: request.body,
            response: None,
            client: if withholds { Client::Withholding } else { Client::Present },
            closer: request.connection.closes.then_some(Closer::Client),
            reusable: true,
            http_1_0: request.http_1_0,
            needs_close: false,
        }
    }

    /// Ends the client's connection with this exchange.
    pub fn close(&mut self) {
        self.closer.get_or_insert(Closer::Server);
    }

    pub fn is_answered(&self) -> bool {
        matches!(self.response, Some((_, Body::DONE)))
    }

    pub fn is_over(&self) -> bool {
        self.is_answered() && (self.request == Body::DONE || self.client == Client::Withholding)
    }

    /// Passes the upstream's bytes on to the client, and leaves in `taken` how many it has dealt with.
    pub fn respond(&mut self, bytes: &[u8], taken: &mut usize, turn: &mut Turn<'_>) -> Result<Progress, Refusal> {
        while self.response.is_none() {
            // After a final response, nobody can tell whether a withheld body will still follow.
            let closes = self.closer.is_some() || self.client == Client::Withholding;
            let out = &mut turn.to_client.added;
            let before = out.len();
            let head = head::response(&bytes[*taken..], closes && self.method != Method::Connect, out)?;
            let Some(head) = head else { return Ok(Progress::NeedsHead) };
            if head.status == 101 && self.method != Method::Upgrade {
                out.truncate(before);
                return Err(Refusal::BAD_ANSWER);
            }
            *taken += head.length;
            match (head.status, self.method) {
                (101, Method::Upgrade) | (200..300, Method::Connect) => {
                    self.response = Some((head.status, Body::DONE));
                    return Ok(Progress::Upgraded);
                }
                (100, _) if self.client == Client::Withholding => self.client = Client::Present,
                (..200, _) => {}
                (status, method) => {
                    let body = if method == Method::Head { Body::DONE } else { head.body };
                    self.needs_close = body == Body::UntilClose
                        && head.keep_alive != Some(false)
                        && self.closer == Some(Closer::Client);
                    if !head.keep_alive.unwrap_or(!self.http_1_0) || body == Body::UntilClose {
                        self.reusable = false;
                        self.close();
                    }
                    // An application that answers early may never read the rest.
                    self.reusable &= self.request == Body::DONE;
                    self.response = Some((status, body));
                }
            }
        }
        if let Some((_, body)) = &mut self.response {
            let length = body.take(&bytes[*taken..]).map_err(|_| Refusal::BAD_ANSWER)?;
            turn.to_client.pass(bytes, *taken..*taken + length);
            if std::mem::replace(taken, bytes.len()) + length < bytes.len() {
                // Bytes past the end of a response would be taken for the next one.
                self.reusable = false;
                self.close();
            }
        }
        Ok(Progress::InBody)
    }

    /// An upstream that was not shown the client's `Connection: close` may be waiting for another request.
    pub fn ask_for_close(&self, turn: &mut Turn<'_>) {
        if self.needs_close && self.request == Body::DONE {
            turn.commands.upstream = Some(Hangup::End);
        }
    }

    /// The whole response has been passed on.
    pub fn count(&self, turn: &Turn<'_>) {
        if self.kind == Kind::Forwarded {
            turn.port.counters.count_request(Kind::Forwarded);
        }
        if let Some((status, _)) = self.response {
            turn.port.counters.count_response(self.kind, status, turn.now - self.began);
        }
    }
}
