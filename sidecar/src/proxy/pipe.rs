//! One socket of a connection, with the bytes that wait on either side of it.

use std::ops::Range;
use std::task::{Context, Poll};

use tokio::io::ReadBuf;

use super::outgoing::Outgoing;
use super::socket::Socket;

/// The most that is read at once.
pub const READ_SIZE: usize = 256 * 1024;

/// The space that every connection works in. It is empty again before the connection yields.
pub struct Buffers {
    pub read: Box<[u8]>,
    pub to_client: Outgoing,
    pub to_upstream: Outgoing,
    /// The part of `read` that `h2` has not taken yet.
    pub read_ahead: Range<usize>,
    /// What `h2` has written during one poll.
    pub frames: Vec<u8>,
}

impl Default for Buffers {
    fn default() -> Self {
        Self {
            read: vec![0; READ_SIZE].into(),
            to_client: Outgoing::default(),
            to_upstream: Outgoing::default(),
            read_ahead: 0..0,
            frames: Vec::new(),
        }
    }
}

#[derive(Default)]
pub struct Pipe {
    pub socket: Option<Socket>,
    /// Read, but not yet taken by the protocol.
    pub unread: Vec<u8>,
    unsent: Vec<u8>,
    /// The other end has nothing more to say.
    pub ended: bool,
    sending: Sending,
    reset_reported: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Sending {
    #[default]
    Open,
    Ending,
    Ended,
    /// The connection was reset. What the other end sent before that can still be read.
    Broken,
}

impl Pipe {
    pub fn new(socket: Socket) -> Self {
        Self { socket: Some(socket), ..Self::default() }
    }

    /// How many bytes wait for the other end to take them.
    pub fn owed(&self) -> usize {
        self.unsent.len()
    }

    pub fn held(&self) -> usize {
        self.unread.capacity() + self.unsent.capacity()
    }

    pub fn held_by_kernel(&self) -> usize {
        self.socket.as_ref().map(Socket::held_by_kernel).unwrap_or_default()
    }

    pub fn broken(&self) -> bool {
        self.sending == Sending::Broken
    }

    /// Says once that the connection was reset.
    pub fn take_reset(&mut self) -> bool {
        self.broken() && !std::mem::replace(&mut self.reset_reported, true)
    }

    /// The socket, if the connection is whole and nothing waits in either direction.
    pub fn into_idle_socket(self) -> Option<Socket> {
        let idle = self.sending == Sending::Open && !self.ended && self.unsent.is_empty() && self.unread.is_empty();
        self.socket.filter(|_| idle)
    }

    /// Returns how many bytes were read, which is zero once, at the end; `None` if there is nothing now.
    pub fn read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Option<usize> {
        let socket = self.socket.as_mut().filter(|_| !self.ended)?;
        let Poll::Ready(result) = socket.poll_read(cx, &mut ReadBuf::new(buffer)) else { return None };
        if result.is_err() {
            self.fail();
        }
        let count = result.unwrap_or(0);
        self.ended = count == 0;
        Some(count)
    }

    /// Writes what the socket takes now, and keeps the rest.
    pub fn send(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        if !bytes.is_empty() && self.sending == Sending::Open && (self.socket.is_some() || !self.ended) {
            let written = if self.unsent.is_empty() { self.write(cx, bytes) } else { 0 };
            if !self.broken() {
                self.unsent.extend_from_slice(&bytes[written..]);
            }
        }
    }

    /// Half-closes once everything has been sent.
    pub fn end(&mut self) {
        if self.sending == Sending::Open {
            self.sending = Sending::Ending;
        }
    }

    /// Sends what was kept, and says whether anything moved.
    pub fn flush(&mut self, cx: &mut Context<'_>) -> bool {
        let mut moved = false;
        if !self.unsent.is_empty() {
            let mut unsent = std::mem::take(&mut self.unsent);
            let written = self.write(cx, &unsent);
            moved = written > 0 || self.broken();
            if written < unsent.len() && !self.broken() {
                unsent.drain(..written);
                self.unsent = unsent;
            }
        }
        if let (Sending::Ending, true, Some(socket)) = (self.sending, self.unsent.is_empty(), &mut self.socket) {
            socket.half_close();
            self.sending = Sending::Ended;
        }
        moved
    }

    /// Whether a reset now would throw away nothing that the other end could still get.
    pub fn has_sent_everything(&self) -> bool {
        self.unsent.is_empty() && (self.broken() || self.socket.as_ref().is_none_or(Socket::has_sent_everything))
    }

    /// Makes closing the socket reset the connection.
    pub fn reset(&self) {
        if let Some(socket) = &self.socket {
            socket.reset();
        }
    }

    fn write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> usize {
        match self.socket.as_mut().map(|socket| socket.poll_write(cx, bytes)) {
            Some(Poll::Ready(Ok(written))) => written,
            Some(Poll::Ready(Err(_))) => {
                self.fail();
                0
            }
            Some(Poll::Pending) | None => 0,
        }
    }

    fn fail(&mut self) {
        self.sending = Sending::Broken;
        self.unsent = Vec::new();
    }
}
