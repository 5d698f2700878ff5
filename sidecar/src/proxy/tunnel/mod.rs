//! A stream that the sidecar cannot read: a `/tcp` port, or an HTTP connection after an upgrade or after bytes that
//! it could not follow.
//!
//! A tunnel that carries writes is one write until the application closes its end. Under `connections: move` the client
//! is told to leave with a half-close, once the stream is quiet and owed no reply.

pub mod conversation;
mod opening;

use std::time::Duration;

use conversation::{Conversation, QUIET, SILENCE, move_limit};
use drainwell_protocol::settings::Connections;
pub use opening::open;
use tokio::time::Instant;

use super::protocol::{Close, Hangup, Protocol, Turn};
use super::respond::Refusal;
use super::upstream::Route;
use super::{Port, RESET_WAIT, SETTLE};
use crate::metrics::Kind;

/// What an application may send in answer to the end of a stream, as TLS does, without that being a reply.
const GOODBYE: usize = 64;
/// Stands in for `write-grace` for the streams that are not this pod's writes, when the process is ending.
const STOPPING_GRACE: Duration = Duration::from_secs(20);

pub struct Tunnel {
    kind: Kind,
    conversation: Conversation,
    client: Client,
    upstream_ended: bool,
    /// The client was half-closed because time was up, so the rest of a reply cannot reach it.
    reply_at_risk: bool,
}

enum Client {
    Talking,
    /// It is never quiet, but goes in turns, so its next request is held back. If nobody speaks meanwhile, the client is
    /// indeed waiting for the answer, and can be sent away with the request unseen.
    Held {
        request: Vec<u8>,
        since: Instant,
    },
    /// It has had a half-close, and what it sends until it notices is delivered.
    Told,
    /// It has had a half-close between two turns. A further request could not be answered and would be repeated
    /// elsewhere, so it is not delivered.
    ToldBetweenTurns,
    /// It has been silent since its half-close, and the application has been given the end of the stream.
    Dismissed {
        repeats_requests: bool,
    },
    Ended,
}

/// When a tunnel has to go.
struct Leaving {
    hold_from: Instant,
    half_close_by: Instant,
}

impl Tunnel {
    pub fn new(kind: Kind, now: Instant) -> Self {
        Self {
            kind,
            conversation: Conversation::new(now),
            client: Client::Talking,
            upstream_ended: false,
            reply_at_risk: false,
        }
    }

    /// After an upgrade, whose response was the application's first reply.
    pub fn upgraded(kind: Kind, now: Instant) -> Self {
        let mut tunnel = Self::new(kind, now);
        tunnel.conversation.application_spoke(now);
        tunnel
    }

    /// Takes over a connection that has stopped making sense. Whatever it carries from here on counts as one write, so
    /// this must not be done behind a shut gate.
    pub fn unreadable(turn: &mut Turn<'_>) -> Box<dyn Protocol> {
        let port = turn.port;
        if !port.has_warned_of_protocol.replace(true) {
            let target = port.proxied.target.port;
            tracing::warn!(
                "port {target} got bytes that it cannot read as HTTP, so their connection counts as one write; \
                 if the port is for TLS or another protocol, add /tcp to it"
            );
        }
        port.counters.count_request(Kind::Write);
        turn.commands.route = Some(Route::Application);
        Box::new(Self::new(Kind::Write, turn.now))
    }

    fn leaving(&self, port: &Port) -> Option<Leaving> {
        let gate = port.gate();
        let (since, grace) = match (self.kind, port.proxy.config.in_flight.connections) {
            (Kind::Write, Connections::Move) => (gate.shut_at()?, gate.grace()),
            (Kind::Write, Connections::Finish) => return None,
            (Kind::Read | Kind::Forwarded, _) => (gate.stopped_at()?, Some(STOPPING_GRACE)),
        };
        let limit = move_limit(grace);
        Some(Leaving { hold_from: since + limit * 2 / 3, half_close_by: since + limit })
    }

    fn holds_next_request(&self, port: &Port, now: Instant) -> bool {
        self.conversation.is_between_turns() && self.leaving(port).is_some_and(|leaving| now >= leaving.hold_from)
    }

    /// Delivers a request that was held back after all.
    fn release(&mut self, turn: &mut Turn<'_>) {
        if let Client::Held { request, .. } = &self.client {
            turn.to_upstream.added.extend_from_slice(request);
            self.conversation.client_spoke(turn.now);
            self.conversation.break_turns();
            self.client = Client::Talking;
        }
    }

    /// Gives the application the end of the stream, although the client has not closed.
    fn dismiss(&mut self, client: Client, turn: &mut Turn<'_>) {
        self.client = client;
        turn.commands.upstream = Some(Hangup::End);
        if self.upstream_ended {
            turn.close(Close::Reset);
        }
    }

    /// The client has sent bytes that will not be delivered, and must find that out.
    fn turn_away(&mut self, turn: &mut Turn<'_>) {
        turn.commands.reset_client = true;
        self.dismiss(Client::Ended, turn);
    }
}

impl Protocol for Tunnel {
    fn client_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        match self.client {
            Client::Talking if self.holds_next_request(turn.port, turn.now) => {
                self.client = Client::Held { request: bytes.to_vec(), since: turn.now };
            }
            Client::ToldBetweenTurns | Client::Dismissed { repeats_requests: true } => self.turn_away(turn),
            Client::Dismissed { repeats_requests: false } => {
                if self.is_writing() {
                    turn.port.report_ignored_half_close();
                }
                self.turn_away(turn);
            }
            _ => {
                self.release(turn);
                self.conversation.client_spoke(turn.now);
                turn.to_upstream.pass(bytes, 0..bytes.len());
            }
        }
        bytes.len()
    }

    fn upstream_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        self.release(turn);
        self.conversation.application_spoke(turn.now);
        turn.port.replies.set(true);
        let is_reply = matches!(self.client, Client::Told) || bytes.len() > GOODBYE;
        if is_reply && std::mem::take(&mut self.reply_at_risk) && self.is_writing() {
            turn.port.report_cut("its reply outlasted the half-close; set connections to finish to let it end");
        }
        turn.to_client.pass(bytes, 0..bytes.len());
        bytes.len()
    }

    fn client_ended(&mut self, turn: &mut Turn<'_>) {
        self.release(turn);
        self.client = Client::Ended;
        turn.commands.upstream = Some(Hangup::End);
        if self.upstream_ended {
            turn.close(Close::Plainly);
        }
    }

    fn client_reset(&mut self, turn: &mut Turn<'_>) {
        // A client that was sent away has done as it was told, and the application has had its end.
        if matches!(self.client, Client::Dismissed { .. }) {
            return self.client_ended(turn);
        }
        self.release(turn);
        turn.close(Close::Reset);
    }

    fn upstream_ended(&mut self, turn: &mut Turn<'_>) {
        self.upstream_ended = true;
        turn.commands.end_client = true;
        match self.client {
            Client::Ended => turn.close(Close::Plainly),
            Client::Dismissed { .. } | Client::Held { .. } => turn.close(Close::Reset),
            Client::Told | Client::ToldBetweenTurns => {}
            Client::Talking => {
                self.client = Client::Told;
                // A sender that gets no answers takes its next connection for a receipt, so that must be refused if
                // the application has gone.
                if !turn.port.replies.get() {
                    turn.port.upstream(self.kind.into()).doubt();
                }
            }
        }
    }

    fn upstream_reset(&mut self, turn: &mut Turn<'_>) {
        if !turn.port.replies.get() && !self.upstream_ended {
            turn.port.upstream(Route::from(self.kind)).doubt();
        }
        turn.close(Close::Reset);
    }

    fn gate_moved(&mut self, turn: &mut Turn<'_>) {
        if self.leaving(turn.port).is_none() {
            self.release(turn);
        }
    }

    fn refuse(&mut self, _refusal: Refusal, turn: &mut Turn<'_>) {
        turn.close(Close::Abort);
    }

    fn reads_client(&self, _waiting: bool) -> bool {
        !matches!(self.client, Client::Ended)
    }

    fn is_writing(&self) -> bool {
        self.kind == Kind::Write
    }

    fn wait_after_reset(&self) -> Duration {
        if self.conversation.may_be_unfinished() { RESET_WAIT } else { SETTLE }
    }

    fn is_idle(&self) -> bool {
        false
    }

    fn deadline(&self, port: &Port, active: Option<Instant>) -> Option<Instant> {
        let (limits, holds_a_drain) = (port.limits(), self.is_writing() && port.gate().shut_at().is_some());
        match (&self.client, self.leaving(port)) {
            (Client::Talking | Client::Held { .. }, None) => None,
            (Client::Talking, Some(Leaving { half_close_by, .. })) => {
                let settles_at = active.and(self.conversation.settles_at(port.replies.get()));
                Some(settles_at.map_or(half_close_by, |at| at.min(half_close_by)))
            }
            (Client::Held { since, .. }, Some(leaving)) => Some(leaving.half_close_by.min(*since + QUIET)),
            (Client::Told | Client::ToldBetweenTurns, leaving) if leaving.is_some() || holds_a_drain => {
                Some(active? + SILENCE)
            }
            (Client::Told | Client::ToldBetweenTurns, _) => port.gate().while_closed(active?, limits.client_timeout),
            // The application has the last byte. Behind a shut gate, `write-grace` limits the wait for its close.
            (Client::Dismissed { .. } | Client::Ended, _) if holds_a_drain => None,
            (Client::Dismissed { .. } | Client::Ended, _) => port.gate().while_closed(active?, limits.idle_timeout),
        }
    }

    fn expired(&mut self, _active: Option<Instant>, turn: &mut Turn<'_>) {
        let forced = self.leaving(turn.port).is_some_and(|leaving| turn.now >= leaving.half_close_by);
        if self.is_writing() && matches!(self.client, Client::Talking | Client::Held { .. }) {
            turn.port.gate().count_moved();
        }
        match self.client {
            Client::Held { since, .. } if turn.now >= since + QUIET => self.turn_away(turn),
            Client::Talking | Client::Held { .. } => {
                self.release(turn);
                let between_turns = self.conversation.is_between_turns() && !forced;
                self.client = if between_turns { Client::ToldBetweenTurns } else { Client::Told };
                self.reply_at_risk = forced;
                turn.commands.end_client = true;
            }
            Client::Told => self.dismiss(Client::Dismissed { repeats_requests: false }, turn),
            Client::ToldBetweenTurns => self.dismiss(Client::Dismissed { repeats_requests: true }, turn),
            Client::Dismissed { .. } | Client::Ended => turn.close(Close::Abort),
        }
    }
}
