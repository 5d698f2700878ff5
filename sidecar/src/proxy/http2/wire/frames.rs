//! Splits one direction of an HTTP/2 connection into frames (RFC 9113), and writes the few that the sidecar adds.
//!
//! It checks only what it needs in order to follow. Whether a frame is valid is for its receiver to say.

use super::hpack::{Head, Table, Unreadable};

const HEADER_LENGTH: usize = 9;
/// A header block is held until it is whole. These limits are above any server's default.
const MAX_BLOCK: usize = 2 << 20;
const MAX_BLOCK_FRAMES: usize = 1024;
pub const MAX_STREAM: u32 = 0x7fff_ffff;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
const PUSH_PROMISE: u8 = 5;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
const CONTINUATION: u8 = 9;

pub const END_STREAM: u8 = 0x01;
const ACK: u8 = 0x01;
pub const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;

pub struct Frame {
    pub stream: u32,
    pub content: Content,
}

pub enum Content {
    Data {
        length: u32,
        ends: bool,
    },
    /// With its CONTINUATION frames.
    Headers {
        head: Head,
        ends: bool,
    },
    Reset,
    GoAway {
        last_stream: u32,
    },
    PingAck([u8; 8]),
    Other,
}

/// The next bytes that can be dealt with.
pub struct Piece {
    pub length: usize,
    /// The frame that they begin. Otherwise they continue the last one.
    pub begins: Option<Frame>,
}

#[derive(Default)]
pub struct Reader {
    /// What is still to come of the present frame.
    left: usize,
    has_begun: bool,
    table: Table,
}

#[derive(Clone, Copy)]
struct Header {
    length: u32,
    kind: u8,
    flags: u8,
    stream: u32,
}

impl Reader {
    /// For a direction whose frames come after this many other bytes.
    pub fn after(length: usize) -> Self {
        Self { left: length, ..Self::default() }
    }

    /// Whether the last frame is complete, so that another could be put in. Nothing may come before the first SETTINGS.
    pub fn is_between_frames(&self) -> bool {
        self.has_begun && self.left == 0
    }

    pub fn held(&self) -> usize {
        self.table.held()
    }

    /// `None` means that more bytes are needed, and these are to be offered again.
    pub fn next(&mut self, bytes: &[u8]) -> Result<Option<Piece>, Unreadable> {
        if self.left > 0 {
            let length = self.left.min(bytes.len());
            self.left -= length;
            return Ok((length > 0).then_some(Piece { length, begins: None }));
        }
        let Some((header, payload)) = Header::split(bytes) else { return Ok(None) };
        if !self.has_begun && header.kind != SETTINGS {
            return Err(Unreadable);
        }
        let content = match (header.kind, header.length, payload.first_chunk::<8>()) {
            (HEADERS | PUSH_PROMISE, ..) => return self.block(header, bytes),
            (CONTINUATION, ..) => return Err(Unreadable),
            (DATA, length, _) => Content::Data { length, ends: header.has(END_STREAM) },
            (RST_STREAM, 4, _) => Content::Reset,
            (PING, 8, None) | (GOAWAY, 8.., None) => return Ok(None),
            (PING, 8, Some(&payload)) if header.has(ACK) => Content::PingAck(payload),
            (GOAWAY, 8.., Some(&[a, b, c, d, ..])) => Content::GoAway { last_stream: stream_id([a, b, c, d]) },
            _ => Content::Other,
        };
        let present = payload.len().min(header.length as usize);
        (self.has_begun, self.left) = (true, header.length as usize - present);
        Ok(Some(Piece { length: HEADER_LENGTH + present, begins: Some(Frame { stream: header.stream, content }) }))
    }

    fn block(&mut self, first: Header, bytes: &[u8]) -> Result<Option<Piece>, Unreadable> {
        let Some(length) = block_length(first, bytes)? else { return Ok(None) };
        let (payload, mut continuations) = bytes[HEADER_LENGTH..length].split_at(first.length as usize);
        let fragment = first.fragment(payload).ok_or(Unreadable)?;
        let head = if continuations.is_empty() {
            self.table.read(fragment)?
        } else {
            let mut block = fragment.to_vec();
            while let Some((header, rest)) = Header::split(continuations) {
                let (fragment, rest) = rest.split_at(header.length as usize);
                block.extend_from_slice(fragment);
                continuations = rest;
            }
            self.table.read(&block)?
        };
        let content = Content::Headers { head, ends: first.kind == HEADERS && first.has(END_STREAM) };
        Ok(Some(Piece { length, begins: Some(Frame { stream: first.stream, content }) }))
    }
}

/// How many bytes the frames of a header block take, once they are all there.
fn block_length(first: Header, bytes: &[u8]) -> Result<Option<usize>, Unreadable> {
    let (mut header, mut length) = (first, 0);
    for _ in 0..MAX_BLOCK_FRAMES {
        length += HEADER_LENGTH + header.length as usize;
        if length > MAX_BLOCK {
            break;
        }
        let Some(rest) = bytes.get(length..) else { return Ok(None) };
        if header.has(END_HEADERS) {
            return Ok(Some(length));
        }
        match Header::split(rest) {
            None => return Ok(None),
            Some((next, _)) if next.kind == CONTINUATION && next.stream == first.stream => header = next,
            Some(_) => break,
        }
    }
    Err(Unreadable)
}

impl Header {
    fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&[high, middle, low, kind, flags, stream @ ..], rest) = bytes.split_first_chunk::<HEADER_LENGTH>()?;
        Some((
            Self { length: u32::from_be_bytes([0, high, middle, low]), kind, flags, stream: stream_id(stream) },
            rest,
        ))
    }

    fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The part of a block that is in its first frame.
    fn fragment(self, mut payload: &[u8]) -> Option<&[u8]> {
        let padding = if self.has(PADDED) { *payload.split_off_first()? } else { 0 };
        let start = match self.kind {
            PUSH_PROMISE => 4,
            _ if self.has(PRIORITY) => 5,
            _ => 0,
        };
        payload.get(start..payload.len().checked_sub(padding.into())?)
    }
}

fn stream_id(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & MAX_STREAM
}

pub fn write(kind: u8, flags: u8, stream: u32, payload: &[u8], out: &mut Vec<u8>) {
    let length = u32::try_from(payload.len()).expect("the sidecar's own frames are small");
    out.extend_from_slice(&length.to_be_bytes()[1..]);
    out.extend_from_slice(&[kind, flags]);
    out.extend_from_slice(&stream.to_be_bytes());
    out.extend_from_slice(payload);
}

/// Copies the beginning of a GOAWAY frame, with another last stream.
pub fn rewrite_goaway(frame: &[u8], last_stream: u32, out: &mut Vec<u8>) {
    out.extend_from_slice(&frame[..HEADER_LENGTH]);
    out.extend_from_slice(&last_stream.to_be_bytes());
    out.extend_from_slice(&frame[HEADER_LENGTH + 4..]);
}
