//! Follows the streams of one connection while its frames pass. It does no I/O and reads no clock.
//!
//! Until it is told to step in (see [`super::leaving`]), it passes on every byte, unchanged and in order.

use std::collections::VecDeque;
use std::time::Duration;

use drainwell_protocol::settings::Routes;
use tokio::time::Instant;

use super::frames::{self, Content, Frame, Reader};
use super::hpack::{Head, Text, Unreadable};
use super::leaving::Leaving;
use crate::proxy::http2::tunnel::Tunnel;
use crate::proxy::http2::{PREFACE, request};
use crate::proxy::outgoing::Outgoing;
use crate::proxy::{RESET_WAIT, SETTLE};

/// A connection that has had more streams at once gives their memory back when they are over.
const USUAL_STREAMS: usize = 16;

/// What a connection needs of its port.
pub trait Gatekeeper {
    /// Counts a write as in flight until it is dropped.
    type Permit;

    fn routes(&self) -> &Routes;
    fn takes_writes(&self) -> bool;
    /// Whether the clients of tunnels that carry writes are moved.
    fn moves_tunnels(&self) -> bool;
    /// A request is let in. A write gets a permit.
    fn admit(&self, is_write: bool) -> Option<Self::Permit>;
    fn count_refusal(&self);
    fn count_response(&self, is_write: bool, status: u16, grpc_status: Option<u16>, took: Duration);
    /// The application will never say when it is done with a write, which is to count for this long.
    fn stay_unsure(&self, wait: Duration);
    fn report_cut(&self, why: Cut);
}

#[derive(Clone, Copy)]
pub enum Cut {
    Overdue,
    WroteAfterItsEnd,
}

/// Who sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Client,
    Application,
}

pub struct Connection<P> {
    /// What each [`End`] sends.
    pub(super) directions: [Direction; 2],
    /// The client's streams that are not over, by their ids.
    pub(super) streams: VecDeque<Stream<P>>,
    /// The highest stream that the application has been given.
    pub(super) last_admitted: u32,
    pub(super) leaving: Leaving,
    /// The stream whose request ends with the client's present frame.
    request_ending: Option<u32>,
    /// A write that was answered before its last bytes came. It is over once they have been sent.
    pub last_bytes_of: Option<P>,
}

#[derive(Default)]
pub(super) struct Direction {
    pub reader: Reader,
    /// Frames of the sidecar's own, which wait for the present one to end.
    pub added: Vec<u8>,
    /// The present frame is kept from its receiver.
    withholding: bool,
    /// The receiver has missed a change to the header table.
    pub is_out_of_step: bool,
}

pub(super) struct Stream<P> {
    pub id: u32,
    began: Instant,
    /// A write has one.
    pub permit: Option<P>,
    pub is_grpc: bool,
    /// The final response's.
    pub status: Option<u16>,
    /// More than the request's head has passed.
    delivered: bool,
    /// Which [`End`] has finished, and in whose place the sidecar has said so.
    pub ended: [bool; 2],
    pub silenced: [bool; 2],
    pub tunnel: Option<Box<Tunnel>>,
}

impl<P> Default for Connection<P> {
    fn default() -> Self {
        let client = Direction { reader: Reader::after(PREFACE.len()), ..Direction::default() };
        Self {
            directions: [client, Direction::default()],
            streams: VecDeque::new(),
            last_admitted: 0,
            leaving: Leaving::default(),
            request_ending: None,
            last_bytes_of: None,
        }
    }
}

impl<P> Connection<P> {
    /// Passes on what it can of one end's bytes, and returns how many it took. If it cannot follow those after them,
    /// it must not be given any more.
    pub fn read(
        &mut self,
        from: End,
        bytes: &[u8],
        gate: &impl Gatekeeper<Permit = P>,
        now: Instant,
        out: &mut Outgoing,
    ) -> (usize, Result<(), Unreadable>) {
        let mut taken = 0;
        loop {
            self.add_own_frames(from, gate, out);
            let piece = match self.directions[from as usize].reader.next(&bytes[taken..]) {
                Ok(Some(piece)) => piece,
                stopped => return (taken, stopped.map(drop)),
            };
            if let Some(frame) = &piece.begins {
                let Ok(passes) = self.begin(from, frame, gate, now) else { return (taken, Err(Unreadable)) };
                self.directions[from as usize].withholding = !passes;
            }
            let part = taken..taken + piece.length;
            taken = part.end;
            match piece.begins.map(|frame| frame.content) {
                _ if self.directions[from as usize].withholding => {}
                Some(Content::GoAway { last_stream }) if from == End::Application => {
                    match self.leaving.lower_last_stream(last_stream) {
                        same if same == last_stream => out.pass(bytes, part),
                        lower => frames::rewrite_goaway(&bytes[part], lower, &mut out.added),
                    }
                }
                _ => out.pass(bytes, part),
            }
            if from == End::Client && self.directions[from as usize].reader.is_between_frames() {
                self.finish_request();
            }
        }
    }

    /// Sends the frames that the sidecar adds to what this end sends, unless that is in the middle of one.
    pub fn add_own_frames(&mut self, from: End, gate: &impl Gatekeeper<Permit = P>, out: &mut Outgoing) {
        if self.directions[from as usize].reader.is_between_frames() {
            if from == End::Client {
                self.cut_if_overdue(gate);
            }
            let added = &mut self.directions[from as usize].added;
            if !added.is_empty() {
                out.added.extend(std::mem::take(added));
            }
        }
    }

    pub fn has_streams(&self) -> bool {
        !self.streams.is_empty()
    }

    pub fn writes(&self) -> usize {
        self.streams.iter().filter(|stream| stream.permit.is_some()).count()
    }

    /// The client has gone, so its writes will not be answered. Returns the permit of one of them.
    pub fn abandon(&mut self, gate: &impl Gatekeeper<Permit = P>) -> Option<P> {
        self.streams.iter().for_each(|stream| stream.abandon(gate));
        self.streams.drain(..).find_map(|stream| stream.permit)
    }

    /// The application has gone, and its streams with it.
    pub fn forget_streams(&mut self) {
        self.streams.clear();
    }

    /// About how much memory it holds beyond its own size.
    pub fn held(&self) -> usize {
        let directions = self.directions.iter().map(|direction| direction.reader.held() + direction.added.len());
        directions.sum::<usize>() + self.streams.capacity() * size_of::<Stream<P>>()
    }

    /// Takes note of a frame, and says whether it passes.
    fn begin(
        &mut self,
        from: End,
        frame: &Frame,
        gate: &impl Gatekeeper<Permit = P>,
        now: Instant,
    ) -> Result<bool, Unreadable> {
        if let (End::Client, Content::Headers { head, .. }) = (from, &frame.content) {
            self.open_stream(frame.stream, head, gate, now)?;
        }
        let passes = self.lets_pass(from, frame, gate)?;
        match (&frame.content, self.position(frame.stream)) {
            (Content::GoAway { last_stream }, _) if from == End::Application => {
                while self.streams.back().is_some_and(|stream| stream.id > *last_stream) {
                    self.remove(self.streams.len() - 1);
                }
            }
            (Content::Reset, Some(at)) => {
                if from == End::Client {
                    self.streams[at].abandon(gate);
                }
                self.remove(at);
            }
            (Content::Data { ends, .. } | Content::Headers { ends, .. }, Some(at)) => {
                self.streams[at].note(from, &frame.content, now);
                match (ends, from) {
                    (false, _) => {}
                    (true, End::Client) => self.request_ending = Some(frame.stream),
                    (true, End::Application) => self.finish_response(at, &frame.content, gate, now),
                }
            }
            _ => {}
        }
        Ok(passes)
    }

    /// Asks the gate about a client's header block, if it begins a request.
    fn open_stream(
        &mut self,
        id: u32,
        head: &Head,
        gate: &impl Gatekeeper<Permit = P>,
        now: Instant,
    ) -> Result<(), Unreadable> {
        if id <= self.last_admitted || id.is_multiple_of(2) {
            // It can only be trailers. A server that took it for a request would get one that the gate has not seen.
            return if head.method.is_some() || head.path.is_some() { Err(Unreadable) } else { Ok(()) };
        }
        let method = head.method.as_ref().and_then(|method| str::from_utf8(method.bytes()).ok());
        let is_write = match (method, head.path.as_ref().map(Text::bytes)) {
            (Some(method), Some(path)) => request::is_write(gate.routes(), method, path, head.is_extended),
            (Some("CONNECT"), None) => request::is_write(gate.routes(), "CONNECT", b"", head.is_extended),
            // When in doubt, it is a write.
            _ => true,
        };
        if self.leaving.last_stream_is_fixed() || (is_write && !gate.takes_writes()) {
            self.refuse(id, is_write, gate);
        } else if id > self.leaving.last_stream {
            // It has crossed the application's own GOAWAY, which says that it will be ignored.
            self.last_admitted = id;
        } else {
            let is_moved = is_write && method == Some("CONNECT") && gate.moves_tunnels();
            self.streams.push_back(Stream {
                id,
                began: now,
                permit: gate.admit(is_write),
                is_grpc: head.is_grpc,
                status: None,
                delivered: false,
                ended: [false; 2],
                silenced: [false; 2],
                tunnel: is_moved.then(|| Box::new(Tunnel::new(now))),
            });
            self.last_admitted = id;
        }
        Ok(())
    }

    fn finish_request(&mut self) {
        let Some(at) = self.request_ending.take().and_then(|id| self.position(id)) else { return };
        self.streams[at].ended[End::Client as usize] = true;
        if self.streams[at].ended == [true; 2] {
            self.last_bytes_of = self.remove(at).or(self.last_bytes_of.take());
        }
    }

    fn finish_response(&mut self, at: usize, last: &Content, gate: &impl Gatekeeper<Permit = P>, now: Instant) {
        let stream = &mut self.streams[at];
        stream.ended[End::Application as usize] = true;
        if let Some(status) = stream.status {
            let grpc_status = if let Content::Headers { head, .. } = last { head.grpc_status } else { None };
            gate.count_response(stream.permit.is_some(), status, grpc_status, now - stream.began);
        }
        if stream.ended == [true; 2] {
            self.remove(at);
        }
    }

    pub(super) fn position(&self, id: u32) -> Option<usize> {
        self.streams.binary_search_by_key(&id, |stream| stream.id).ok()
    }

    /// Returns the stream's permit.
    pub(super) fn remove(&mut self, at: usize) -> Option<P> {
        let stream = self.streams.remove(at)?;
        if stream.silenced != [false; 2] {
            self.leaving.ended_by_us.push(stream.id);
        }
        if self.streams.is_empty() && self.streams.capacity() > USUAL_STREAMS {
            // Shrunk in place, it would leave a hole in the heap that is too small for the next connection's burst.
            self.streams = VecDeque::new();
        }
        stream.permit
    }
}

impl<P> Stream<P> {
    fn note(&mut self, from: End, content: &Content, now: Instant) {
        match content {
            Content::Headers { head, .. } if from == End::Application => {
                self.status = self.status.or(head.status.filter(|&status| status >= 200));
            }
            Content::Data { .. } => {
                self.delivered = true;
                match (&mut self.tunnel, from) {
                    (Some(tunnel), End::Client) => tunnel.conversation.client_spoke(now),
                    (Some(tunnel), End::Application) => tunnel.conversation.application_spoke(now),
                    (None, _) => {}
                }
            }
            _ => {}
        }
    }

    fn abandon(&self, gate: &impl Gatekeeper<Permit = P>) {
        if self.permit.is_some() && !self.ended[End::Application as usize] {
            gate.stay_unsure(if self.delivered || self.ended[End::Client as usize] { RESET_WAIT } else { SETTLE });
        }
    }
}
