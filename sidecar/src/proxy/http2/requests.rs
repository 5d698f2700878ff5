//! The client's frames: which go on to the application, and which belong to a stream that was refused.

use tokio::time::Instant;

use super::frame::{self, Code, Frame, HEADER_LEN};
use super::streams::Half;
use super::{GOODBYE, Http2, Leaving, hpack};
use crate::proxy::gate::Position;
use crate::proxy::protocol::Turn;
use crate::proxy::respond::Refusal;

const HEADER_TABLE_SIZE: [u8; 2] = [0, 1];
/// Scratch space larger than this is given back after use.
const KEPT: usize = 1024;
const MAX_DISCARDED: usize = 128;

#[derive(Default)]
pub struct Reader {
    pub last_stream: u32,
    /// When the first bytes came of a frame or header block that can only be handled whole.
    pub partial_since: Option<Instant>,
    /// What is left of the current frame's payload, and whether it is withheld from the application.
    left: usize,
    withheld: bool,
    /// The stream whose request ends with this payload.
    ending: Option<u32>,
    /// Refused streams whose bodies are being read and dropped.
    pub discarded: Vec<u32>,
    decoder: hpack::Decoder,
    /// Once a header block has been withheld, the application's table no longer matches the client's, and every later
    /// block is written out in full.
    diverged: bool,
    block: Vec<u8>,
    method: Vec<u8>,
    path: Vec<u8>,
}

impl Reader {
    pub fn in_payload(&self) -> bool {
        self.left > 0
    }
}

impl Http2 {
    pub(super) fn request_frames(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> Result<usize, Code> {
        let mut rest = bytes;
        loop {
            let (payload, after) = rest.split_at(self.requests.left.min(rest.len()));
            if !self.requests.withheld {
                turn.to_application.extend_from_slice(payload);
            }
            self.requests.left -= payload.len();
            rest = after;
            if let Some(stream) = self.requests.ending.take_if(|_| self.requests.left == 0) {
                self.streams.end(stream, Half::Request);
            }
            let Some(frame) = Frame::read(rest) else { break };
            let Some(taken) = self.request_frame(frame, rest, turn)? else { break };
            self.requests.partial_since = None;
            rest = &rest[taken..];
        }
        if !rest.is_empty() {
            self.requests.partial_since.get_or_insert(turn.now);
        }
        Ok(bytes.len() - rest.len())
    }

    /// Handles the start of a frame, and returns how many bytes that took; `None` if it needs more of them first.
    fn request_frame(&mut self, frame: Frame, bytes: &[u8], turn: &mut Turn<'_>) -> Result<Option<usize>, Code> {
        // Even ids are the connection itself and the application's pushes.
        let mut withheld = frame.stream % 2 == 1 && !self.streams.contains(frame.stream);
        if withheld && frame.ends_stream() {
            self.requests.discarded.retain(|&stream| stream != frame.stream);
        }
        match frame.kind {
            frame::HEADERS => return self.headers(frame, bytes, turn),
            frame::CONTINUATION | frame::PUSH_PROMISE => return Err(Code::Protocol),
            frame::SETTINGS | frame::PING if frame.length > frame::MAX_PAYLOAD => return Err(Code::Protocol),
            frame::SETTINGS => {
                let Some(payload) = frame.payload(bytes) else { return Ok(None) };
                for setting in payload.chunks_exact(6).filter(|setting| setting[..2] == HEADER_TABLE_SIZE) {
                    let size = setting[2..].iter().fold(0, |size, &byte| size << 8 | usize::from(byte));
                    self.table_size_owed =
                        (size < hpack::DEFAULT_TABLE_SIZE && self.requests.last_stream == 0).then_some(size);
                }
            }
            frame::PING if frame.has(frame::ACK) && self.leaving != Leaving::No => {
                let Some(payload) = frame.payload(bytes) else { return Ok(None) };
                withheld = payload == GOODBYE;
                if withheld && self.leaving != Leaving::Final {
                    self.final_goaway(Code::NoError);
                }
            }
            frame::DATA if withheld && frame.length > 0 => {
                // The application will never give the client credit for these bytes.
                let credit = u32::try_from(frame.length).map_err(|_| Code::Protocol)?;
                frame::write(&mut self.own, frame::WINDOW_UPDATE, 0, 0, &credit.to_be_bytes());
                if self.requests.discarded.contains(&frame.stream) {
                    frame::write(&mut self.own, frame::WINDOW_UPDATE, 0, frame.stream, &credit.to_be_bytes());
                }
            }
            frame::DATA if frame.has(frame::END_STREAM) => self.requests.ending = Some(frame.stream),
            frame::RST_STREAM => self.streams.abandon(frame.stream, turn.port),
            _ => {}
        }
        if !withheld {
            turn.to_application.extend_from_slice(&bytes[..HEADER_LEN]);
        }
        (self.requests.left, self.requests.withheld) = (frame.length, withheld);
        Ok(Some(HEADER_LEN))
    }

    /// Handles a whole header block: a request's head, or its trailers.
    fn headers(&mut self, frame: Frame, bytes: &[u8], turn: &mut Turn<'_>) -> Result<Option<usize>, Code> {
        let Reader { decoder, block, method, path, diverged, .. } = &mut self.requests;
        let Some(length) = frame::header_block(bytes, block)? else { return Ok(None) };
        let (mut grpc, mut pseudo, mut in_full) = (false, [0; 2], Vec::new());
        if *diverged {
            hpack::write_table_size(&mut in_full, 0);
        }
        method.clear();
        path.clear();
        decoder.decode(block, |name, value| {
            match name {
                b":method" => {
                    method.extend_from_slice(value);
                    pseudo[0] += 1;
                }
                b":path" => {
                    path.extend_from_slice(value);
                    pseudo[1] += 1;
                }
                b"content-type" => grpc = value.starts_with(b"application/grpc"),
                _ => {}
            }
            if *diverged {
                hpack::write_field(&mut in_full, name, value);
            }
        })?;
        if frame.stream.is_multiple_of(2) || pseudo[0] > 1 || pseudo[1] > 1 {
            return Err(Code::Protocol);
        }
        let write = turn.port.proxy.routes.is_write(std::str::from_utf8(method).map_err(|_| Code::Protocol)?, path);
        if block.capacity() > KEPT {
            (*block, *method, *path) = Default::default();
        }

        if frame.stream > self.requests.last_stream {
            self.admit(frame, write, grpc, turn);
        }
        if !self.streams.contains(frame.stream) {
            self.requests.diverged = true;
        } else if self.requests.diverged {
            frame::write_headers(turn.to_application, frame.stream, frame.has(frame::END_STREAM), &in_full);
        } else {
            turn.to_application.extend_from_slice(&bytes[..length]);
        }
        if frame.has(frame::END_STREAM) {
            self.streams.end(frame.stream, Half::Request);
        }
        Ok(Some(length))
    }

    /// Opens a new stream, or answers it.
    fn admit(&mut self, frame: Frame, write: bool, grpc: bool, turn: &mut Turn<'_>) {
        let counters = &turn.port.counters;
        self.requests.last_stream = frame.stream;
        if self.last_allowed.is_some_and(|last| frame.stream > last) {
            // The GOAWAY tells the client that this stream was not looked at.
            return;
        }
        if self.streams.is_full() {
            counters.overloaded.inc();
            frame::write_reset(&mut self.own, frame.stream, Code::RefusedStream);
        } else if write && turn.gate() == Position::Shut {
            counters.closed.inc();
            self.refuse(frame, grpc);
        } else {
            counters.count_request(if write { crate::metrics::Kind::Write } else { crate::metrics::Kind::Read });
            self.streams.open(frame.stream, write);
        }
        if write && turn.gate() != Position::Open {
            self.announce_goaway(turn.now);
        }
    }

    fn refuse(&mut self, frame: Frame, grpc: bool) {
        let mut block = Vec::new();
        if let Some(size) = self.table_size_owed.take() {
            hpack::write_table_size(&mut block, size);
        }
        for (name, value) in Refusal::CLOSED.http2_fields(grpc) {
            hpack::write_field(&mut block, name.as_bytes(), value.as_bytes());
        }
        frame::write_headers(&mut self.own, frame.stream, true, &block);
        // Some plain HTTP clients, curl among them, report a reset instead of the answer.
        match frame.has(frame::END_STREAM) {
            true => {}
            false if grpc || self.requests.discarded.len() >= MAX_DISCARDED => {
                frame::write_reset(&mut self.own, frame.stream, Code::NoError);
            }
            false => self.requests.discarded.push(frame.stream),
        }
    }
}
