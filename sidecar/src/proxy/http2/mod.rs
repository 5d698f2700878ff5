//! Gates HTTP/2 and gRPC by relaying frames.
//!
//! Settings, flow control and pings stay between the client and the application, so the sidecar buffers no body and
//! changes nothing that they agreed on. It decodes request headers, withholds the frames of the streams that it
//! refuses, and slips its own frames in between the application's.

mod frame;
mod hpack;
mod requests;
mod streams;

use std::time::Duration;

use frame::{Code, Frame, HEADER_LEN};
use streams::{Half, Streams};
use tokio::time::Instant;

use super::gate::Position;
use super::protocol::{Hangup, Protocol, Turn};
use super::{MAX_HEAD, Port};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// The ping that follows the first GOAWAY. Its answer comes after every stream that the client opened before.
const GOODBYE: &[u8; 8] = b"drainwel";
const GOODBYE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Http2 {
    streams: Streams,
    requests: requests::Reader,
    /// What is left of the payload of the frame that the application is sending.
    passing: usize,
    place: Place,
    /// The sidecar's own frames, waiting for a gap between the application's.
    own: Vec<u8>,
    leaving: Leaving,
    /// The highest stream that a GOAWAY from either the application or the sidecar still allows.
    last_allowed: Option<u32>,
    /// The client asked for a smaller header table, and no response has acknowledged that yet.
    table_size_owed: Option<usize>,
}

/// Where the application is in its stream of frames.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    /// Its SETTINGS must be the first thing that the client sees.
    #[default]
    Start,
    InHeaderBlock,
    Free,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Leaving {
    #[default]
    No,
    /// The first GOAWAY is out; streams that crossed it are still served.
    Announced(Instant),
    Final,
}

impl Http2 {
    /// Asks the client to open its next streams on a new connection.
    fn announce_goaway(&mut self, now: Instant) {
        if self.leaving == Leaving::No {
            self.leaving = Leaving::Announced(now);
            self.goaway(frame::MAX_STREAM, Code::NoError);
            frame::write(&mut self.own, frame::PING, 0, 0, GOODBYE);
        }
    }

    fn final_goaway(&mut self, code: Code) {
        self.leaving = Leaving::Final;
        self.goaway(self.requests.last_stream, code);
    }

    fn goaway(&mut self, last: u32, code: Code) {
        let last = self.allow_up_to(last);
        frame::write_goaway(&mut self.own, last, code);
    }

    /// A later GOAWAY must never allow more than an earlier one did.
    fn allow_up_to(&mut self, last: u32) -> u32 {
        *self.last_allowed.insert(self.last_allowed.map_or(last, |earlier| earlier.min(last)))
    }

    /// Sends the sidecar's own frames if there is a gap, and closes a connection that has nothing left to do.
    fn flush(&mut self, turn: &mut Turn<'_>) {
        if self.passing == 0 && self.place == Place::Free {
            turn.to_client.extend_from_slice(&std::mem::take(&mut self.own));
            if self.leaving == Leaving::Final && self.streams.is_empty() && self.requests.discarded.is_empty() {
                turn.close();
            }
        }
    }

    fn fail(&mut self, code: Code, turn: &mut Turn<'_>) {
        self.final_goaway(code);
        self.streams.abandon_all(turn.port);
        self.flush(turn);
        turn.close();
    }

    /// Looks at the application's next frame, and returns how much of it has been passed on.
    fn response_frame(&mut self, frame: Frame, bytes: &[u8], turn: &mut Turn<'_>) -> Option<usize> {
        let mut taken = HEADER_LEN;
        if frame.kind == frame::GOAWAY && frame.length >= 4 {
            let last = frame::stream_id(&bytes[HEADER_LEN..])?;
            self.streams.drop_after(last);
            turn.to_client.extend_from_slice(&bytes[..HEADER_LEN]);
            turn.to_client.extend_from_slice(&self.allow_up_to(last).to_be_bytes());
            taken += 4;
        } else {
            turn.to_client.extend_from_slice(&bytes[..HEADER_LEN]);
        }
        self.passing = HEADER_LEN + frame.length - taken;
        self.place = Place::Free;
        if matches!(frame.kind, frame::HEADERS | frame::PUSH_PROMISE | frame::CONTINUATION) {
            self.table_size_owed = None;
            if !frame.has(frame::END_HEADERS) {
                self.place = Place::InHeaderBlock;
            }
        }
        match frame.kind {
            frame::DATA | frame::HEADERS if frame.has(frame::END_STREAM) => {
                self.streams.end(frame.stream, Half::Response);
            }
            frame::RST_STREAM => self.streams.reset(frame.stream),
            _ => {}
        }
        Some(taken)
    }
}

impl Protocol for Http2 {
    fn client_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        match self.request_frames(bytes, turn) {
            Ok(taken) => {
                self.flush(turn);
                taken
            }
            Err(code) => {
                turn.port.counters.malformed.inc();
                self.fail(code, turn);
                0
            }
        }
    }

    fn application_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize {
        let mut rest = bytes;
        loop {
            let (payload, after) = rest.split_at(self.passing.min(rest.len()));
            turn.to_client.extend_from_slice(payload);
            self.passing -= payload.len();
            rest = after;
            self.flush(turn);
            let Some(frame) = Frame::read(rest).filter(|_| turn.orders.close.is_none()) else { break };
            if self.place == Place::Start && frame.kind != frame::SETTINGS {
                // The application does not speak HTTP/2. The client is shown what it said.
                turn.port.counters.upstream_errors.inc();
                turn.to_client.extend_from_slice(rest);
                turn.close();
                break;
            }
            let Some(taken) = self.response_frame(frame, rest, turn) else { break };
            rest = &rest[taken..];
        }
        bytes.len() - rest.len()
    }

    fn client_ended(&mut self, turn: &mut Turn<'_>) {
        self.streams.abandon_all(turn.port);
        turn.close();
    }

    fn application_ended(&mut self, turn: &mut Turn<'_>) {
        turn.orders.application = Some(Hangup::Drop);
        turn.close();
    }

    fn gate_moved(&mut self, turn: &mut Turn<'_>) {
        if turn.gate() != Position::Open {
            self.announce_goaway(turn.now);
            self.flush(turn);
        }
    }

    fn reads_client(&self, _waiting: bool) -> bool {
        self.own.len() < MAX_HEAD
    }

    fn writes(&self) -> usize {
        self.streams.writes()
    }

    fn cut(&mut self, turn: &mut Turn<'_>) {
        // A gRPC client reports the streams of a lost connection as UNAVAILABLE.
        self.final_goaway(Code::NoError);
        self.flush(turn);
    }

    fn deadline(&self, port: &Port, active: Instant) -> Option<Instant> {
        let limits = port.limits();
        let head = self.requests.partial_since.map(|since| since + limits.header_timeout);
        let other = match self.leaving {
            Leaving::Announced(since) => Some(since + GOODBYE_LIMIT),
            _ if self.requests.in_payload() => Some(active + limits.client_timeout),
            Leaving::No => self.streams.is_empty().then(|| active + limits.idle_timeout),
            Leaving::Final => self.streams.is_empty().then(|| active + GOODBYE_LIMIT),
        };
        head.into_iter().chain(other).min()
    }

    fn expired(&mut self, turn: &mut Turn<'_>) {
        let slow_head =
            self.requests.partial_since.is_some_and(|at| at + turn.port.limits().header_timeout <= turn.now);
        match self.leaving {
            Leaving::Announced(_) if !slow_head => self.final_goaway(Code::NoError),
            _ if slow_head || self.requests.in_payload() => {
                turn.port.counters.slow.inc();
                return self.fail(Code::EnhanceYourCalm, turn);
            }
            Leaving::No => self.announce_goaway(turn.now),
            Leaving::Announced(_) | Leaving::Final => return turn.close(),
        }
        self.flush(turn);
    }
}
