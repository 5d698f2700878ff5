//! Copies one direction of a stream. The sender gets its window back only as its bytes go out on the other side.

use std::cell::Cell;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use h2::{RecvStream, SendStream};
use http::HeaderMap;

/// A piece of a body in `h2`'s queue, which drops it when it has been written.
pub struct Chunk {
    bytes: Bytes,
    length: usize,
    queue: Rc<Queue>,
}

#[derive(Default)]
struct Queue {
    /// Bytes that have been written, and whose window has not been given back yet.
    written: Cell<usize>,
    waiting: Cell<Option<Waker>>,
}

pub struct Body {
    from: RecvStream,
    to: SendStream<Chunk>,
    queue: Rc<Queue>,
    /// Bytes that have been queued, and whose window has not been given back yet.
    queued: usize,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Data,
    Trailers,
    /// The receiver has been told that the body is over, so the rest is dropped.
    Discarding,
    Ended,
}

/// What one step has passed on.
pub enum Passed {
    Data,
    /// The end, and the `grpc-status` among its trailers.
    End(Option<http::HeaderValue>),
}

/// Which end has reset the stream, or lost its connection.
pub enum Broken {
    Sender(h2::Error),
    Receiver(h2::Error),
}

impl Body {
    /// `ended` says that the head was sent with the end of the stream.
    pub fn new(from: RecvStream, to: SendStream<Chunk>, ended: bool) -> Self {
        Self { from, to, queue: Rc::default(), queued: 0, stage: if ended { Stage::Ended } else { Stage::Data } }
    }

    pub fn has_ended(&self) -> bool {
        self.stage == Stage::Ended
    }

    /// Passes on the next piece. It must not be called once the body has ended.
    pub fn poll_pass(&mut self, cx: &mut Context<'_>) -> Poll<Result<Passed, Broken>> {
        self.give_back_window();
        if self.stage == Stage::Trailers {
            let trailers = ready!(self.from.poll_trailers(cx)).map_err(Broken::Sender)?;
            let status = trailers.as_ref().and_then(|trailers| trailers.get("grpc-status")).cloned();
            self.end(trailers).map_err(Broken::Receiver)?;
            return Poll::Ready(Ok(Passed::End(status)));
        }
        match self.from.poll_data(cx) {
            Poll::Ready(Some(Ok(bytes))) => Poll::Ready(self.pass(bytes).map_err(Broken::Receiver)),
            Poll::Ready(Some(Err(error))) => Poll::Ready(Err(Broken::Sender(error))),
            Poll::Ready(None) if self.stage == Stage::Discarding => {
                self.stage = Stage::Ended;
                Poll::Ready(Ok(Passed::End(None)))
            }
            Poll::Ready(None) => {
                self.stage = Stage::Trailers;
                self.poll_pass(cx)
            }
            Poll::Pending => {
                self.wake_when_written(cx);
                self.to.poll_reset(cx).map(|reset| Err(Broken::Receiver(reset.map_or_else(|lost| lost, Into::into))))
            }
        }
    }

    /// Waits until all that was passed on has been written.
    pub fn poll_written(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.give_back_window();
        self.wake_when_written(cx);
        if self.queued == 0 { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Ends the body towards its receiver, with these trailers or none.
    pub fn end(&mut self, trailers: Option<HeaderMap>) -> Result<(), h2::Error> {
        self.stage = Stage::Ended;
        match trailers {
            Some(trailers) => self.to.send_trailers(trailers),
            None => self.to.send_data(self.chunk(Bytes::new()), true),
        }
    }

    /// Tells the receiver that the body is over, and goes on reading the sender until it is.
    pub fn half_close(&mut self) {
        if self.stage == Stage::Data && self.end(None).is_ok() {
            self.stage = Stage::Discarding;
        }
    }

    pub fn reset(&mut self, reason: h2::Reason) {
        self.to.send_reset(reason);
    }

    fn pass(&mut self, bytes: Bytes) -> Result<Passed, h2::Error> {
        self.queued += bytes.len();
        let chunk = self.chunk(bytes);
        if self.stage == Stage::Discarding {
            return Ok(Passed::Data);
        }
        let last = self.from.is_end_stream();
        self.to.send_data(chunk, last)?;
        if last {
            self.stage = Stage::Ended;
        }
        Ok(if last { Passed::End(None) } else { Passed::Data })
    }

    fn chunk(&self, bytes: Bytes) -> Chunk {
        Chunk { length: bytes.len(), bytes, queue: Rc::clone(&self.queue) }
    }

    fn give_back_window(&mut self) {
        let written = self.queue.written.take();
        self.queued -= written;
        if written > 0 && self.stage != Stage::Ended {
            // This fails only on a stream that has been reset, which the next read reports.
            let _ = self.from.flow_control().release_capacity(written);
        }
    }

    fn wake_when_written(&self, cx: &Context<'_>) {
        if self.queued > 0 {
            self.queue.waiting.set(Some(cx.waker().clone()));
        }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

impl Drop for Chunk {
    /// `h2` holds its lock here, so the stream's own task gives the window back.
    fn drop(&mut self) {
        self.queue.written.update(|written| written + self.length);
        if let Some(task) = self.queue.waiting.take() {
            task.wake();
        }
    }
}
