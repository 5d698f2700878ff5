//! An HTTP/2 connection that passes as frames. Windows, settings, pings and limits are the two ends' own.
//!
//! [`connection`] follows the streams, and this file gives it the gate and the clock.

mod connection;
mod frames;
mod hpack;
mod leaving;

use std::time::Duration;

use connection::{Connection, Cut, End, Gatekeeper};
use drainwell_protocol::settings::{Connections, Routes};
use tokio::time::Instant;

use super::{GOODBYE_LIMIT, YOUNGEST_GOAWAY};
use crate::metrics::Kind;
use crate::proxy::gate::{Backlog, Permit, Position};
use crate::proxy::protocol::{Close, Hangup, Protocol, Turn};
use crate::proxy::respond::Refusal;
use crate::proxy::tunnel::Tunnel;
use crate::proxy::tunnel::conversation::move_limit;
use crate::proxy::{Port, RESET_WAIT, SETTLE};

/// How long after the first GOAWAY a write may still have crossed it, if the client does not answer the ping.
const CROSSING: Duration = Duration::from_secs(1);

pub struct Wire {
    connection: Connection<Permit>,
    opened: Instant,
    farewell: Farewell,
    /// A write that crosses the GOAWAY can neither be forwarded nor answered in its place. So until the client has had
    /// time to hear it, writes are let in and the gate waits for them, even if the shedding was too short for that.
    crossing: Option<Backlog>,
    /// When the writes became overdue.
    overdue_since: Option<Instant>,
    client_has_ended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Farewell {
    NotDue,
    Due,
    Said { at: Instant },
}

/// The port, as one connection sees it during one turn.
struct Gate<'a> {
    port: &'a Port,
    now: Instant,
    is_crossing: bool,
}

impl Wire {
    pub fn new(port: &Port, now: Instant) -> Self {
        let position = port.gate().position();
        Self {
            connection: Connection::default(),
            opened: now,
            farewell: if position == Position::Shedding { Farewell::Due } else { Farewell::NotDue },
            crossing: (position != Position::Shut).then(|| port.gate().backlog()),
            overdue_since: None,
            client_has_ended: false,
        }
    }

    /// Whether these are the first bytes of a server that speaks HTTP/2 without waiting for the client's preface.
    pub fn is_greeted_by(bytes: &[u8]) -> bool {
        matches!(bytes, [0] | [0, _] | [0, _, _] | [0, _, _, frames::SETTINGS, ..])
    }

    fn gate<'a>(&self, turn: &Turn<'a>) -> Gate<'a> {
        Gate { port: turn.port, now: turn.now, is_crossing: self.crossing.is_some() }
    }

    fn read(&mut self, from: End, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        let gate = self.gate(turn);
        let out = if from == End::Client { &mut *turn.to_upstream } else { &mut *turn.to_client };
        let (taken, followed) = self.connection.read(from, bytes, &gate, turn.now, out);
        if followed.is_ok() {
            self.end_turn(turn);
        } else if self.connection.is_untouched() && turn.port.gate().position() != Position::Shut {
            turn.commands.switch = Some(Tunnel::unreadable(turn));
        } else {
            turn.port.counters.malformed.inc();
            self.abort(turn, |port| port.report_cut("its connection had frames that could not be followed"));
        }
        taken
    }

    fn end_turn(&mut self, turn: &mut Turn<'_>) {
        let gate = self.gate(turn);
        self.connection.add_own_frames(End::Client, &gate, turn.to_upstream);
        self.connection.add_own_frames(End::Application, &gate, turn.to_client);
        turn.commands.keep_until_sent = self.connection.last_bytes_of.take();
        if self.connection.takes_no_more_streams() {
            self.crossing = None;
        }
    }

    fn abort(&mut self, turn: &mut Turn<'_>, report_cut: impl Fn(&Port)) {
        (0..self.connection.writes()).for_each(|_| report_cut(turn.port));
        self.connection.abandon(&self.gate(turn));
        turn.close(Close::Abort);
    }

    /// When the next step of the farewell is due.
    fn farewell_at(&self, active: Option<Instant>) -> Option<Instant> {
        match self.farewell {
            // The client closes by itself once its streams are over, unless it is gone or deaf.
            _ if self.connection.takes_no_more_streams() => Some(self.idle_since(active)? + SETTLE),
            Farewell::NotDue => None,
            Farewell::Due => Some(self.opened + YOUNGEST_GOAWAY),
            Farewell::Said { at } if self.crossing.is_some() => Some(at + CROSSING),
            Farewell::Said { at } => Some(self.idle_since(active)?.max(at) + GOODBYE_LIMIT),
        }
    }

    fn idle_since(&self, active: Option<Instant>) -> Option<Instant> {
        active.filter(|_| !self.connection.has_streams())
    }

    /// When the writes are cut with their whole connection, since the client is stuck in the middle of a frame.
    fn abort_at(&self) -> Option<Instant> {
        self.overdue_since.filter(|_| self.connection.writes() > 0).map(|since| since + SETTLE)
    }
}

/// By when every client of a tunnel has been half-closed, if the gate is shut.
fn tunnels_limit(port: &Port) -> Option<Instant> {
    Some(port.gate().shut_at()? + move_limit(port.gate().grace()))
}

impl Protocol for Wire {
    fn client_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        self.read(End::Client, bytes, turn)
    }

    fn upstream_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        self.read(End::Application, bytes, turn)
    }

    fn client_ended(&mut self, turn: &mut Turn<'_>) {
        (self.client_has_ended, self.crossing) = (true, None);
        turn.commands.upstream = Some(Hangup::End);
    }

    fn client_reset(&mut self, turn: &mut Turn<'_>) {
        self.crossing = None;
        turn.commands.keep_until_sent = self.connection.abandon(&self.gate(turn));
        turn.close(Close::Reset);
    }

    fn upstream_ended(&mut self, turn: &mut Turn<'_>) {
        if self.client_has_ended {
            // It has hung up because the client did, and may well go on with the writes.
            self.connection.abandon(&self.gate(turn));
        }
        turn.port.counters.upstream_errors.inc_by(self.connection.has_streams().into());
        self.connection.forget_streams();
        self.crossing = None;
        turn.close(Close::Gently);
    }

    fn upstream_reset(&mut self, turn: &mut Turn<'_>) {
        self.upstream_ended(turn);
        turn.close(Close::Reset);
    }

    fn gate_moved(&mut self, turn: &mut Turn<'_>) {
        let gate = turn.port.gate();
        self.farewell = match (self.farewell, gate.position()) {
            (said @ Farewell::Said { .. }, _) => said,
            (Farewell::NotDue | Farewell::Due, Position::Open) => {
                self.crossing.get_or_insert_with(|| gate.backlog());
                Farewell::NotDue
            }
            (Farewell::NotDue | Farewell::Due, Position::Shedding | Position::Shut) => Farewell::Due,
        };
        self.overdue_since = gate.overdue().then(|| self.overdue_since.unwrap_or(turn.now));
        if gate.overdue() {
            self.crossing = None;
        }
        self.connection.set_overdue(gate.overdue());
        self.end_turn(turn);
    }

    fn refuse(&mut self, _refusal: Refusal, turn: &mut Turn<'_>) {
        turn.close(Close::Abort);
    }

    fn reads_client(&self, _waiting: bool) -> bool {
        true
    }

    fn is_writing(&self) -> bool {
        false
    }

    fn own_writes(&self) -> usize {
        self.connection.writes()
    }

    fn is_idle(&self) -> bool {
        !self.connection.has_streams()
    }

    fn held(&self) -> usize {
        self.connection.held()
    }

    fn wait_after_reset(&self) -> Duration {
        RESET_WAIT
    }

    fn deadline(&self, port: &Port, active: Option<Instant>) -> Option<Instant> {
        let tunnels_at = tunnels_limit(port).and_then(|limit| self.connection.tunnels_due_at(limit));
        [self.farewell_at(active), self.abort_at(), tunnels_at].into_iter().flatten().min()
    }

    fn expired(&mut self, active: Option<Instant>, turn: &mut Turn<'_>) {
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= turn.now);
        if is_due(self.abort_at()) {
            return self.abort(turn, Port::report_overdue);
        }
        match self.farewell {
            _ if !is_due(self.farewell_at(active)) => {}
            _ if self.connection.takes_no_more_streams() => turn.close(Close::Gently),
            Farewell::NotDue | Farewell::Due => {
                self.connection.ask_to_leave();
                self.farewell = Farewell::Said { at: turn.now };
            }
            Farewell::Said { .. } if self.crossing.is_some() => self.crossing = None,
            Farewell::Said { .. } => self.connection.take_no_more_streams(),
        }
        if let Some(limit) = tunnels_limit(turn.port) {
            for _ in 0..self.connection.move_tunnels(limit, turn.now) {
                turn.port.gate().count_moved();
            }
        }
        self.end_turn(turn);
    }
}

impl Gatekeeper for Gate<'_> {
    type Permit = Permit;

    fn routes(&self) -> &Routes {
        self.port.routes()
    }

    fn takes_writes(&self) -> bool {
        self.is_crossing || self.port.gate().position() != Position::Shut
    }

    fn moves_tunnels(&self) -> bool {
        self.port.proxy.config.in_flight.connections == Connections::Move
    }

    fn admit(&self, is_write: bool) -> Option<Permit> {
        self.port.counters.count_request(kind(is_write));
        is_write.then(|| self.port.gate().admit(self.now))
    }

    fn count_refusal(&self) {
        self.port.counters.closed.inc();
    }

    fn count_response(&self, is_write: bool, status: u16, grpc_status: Option<u16>, took: Duration) {
        self.port.counters.count_response(kind(is_write), status, took);
        if let Some(status) = grpc_status {
            self.port.counters.count_grpc_status(status);
        }
    }

    fn stay_unsure(&self, wait: Duration) {
        self.port.gate().stay_unsure(wait);
    }

    fn report_cut(&self, why: Cut) {
        match why {
            Cut::Overdue => self.port.report_overdue(),
            Cut::WroteAfterItsEnd => self.port.report_ignored_half_close(),
        }
    }
}

fn kind(is_write: bool) -> Kind {
    if is_write { Kind::Write } else { Kind::Read }
}
