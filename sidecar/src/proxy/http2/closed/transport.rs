//! The socket as `h2` sees it. `h2` flushes after each DATA frame, so all that it writes in one poll is sent together.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep, timeout};

use super::authority::AuthorityMender;
use crate::proxy::pipe::Pipe;
use crate::proxy::{LINGER, Port, Proxy};

/// Frames are sent once this many bytes of them have gathered, and as many are read at once.
const BATCH: usize = 128 << 10;

/// `h2` owns one handle, and the task that drives it another.
#[derive(Clone)]
pub struct Transport {
    pipe: Rc<RefCell<Pipe>>,
    proxy: Rc<Proxy>,
    mender: Option<Rc<RefCell<AuthorityMender>>>,
}

impl Transport {
    pub fn new(pipe: Pipe, port: &Port) -> Self {
        Self { pipe: Rc::new(RefCell::new(pipe)), proxy: Rc::clone(&port.proxy), mender: None }
    }

    pub fn to_client(mut pipe: Pipe, port: &Port) -> Self {
        let mut mender = AuthorityMender::default();
        mender.mend(&mut pipe.unread);
        Self { mender: Some(Rc::new(RefCell::new(mender))), ..Self::new(pipe, port) }
    }

    /// Polls `h2` and sends what it wrote. Every call into `h2` that does I/O must go through here, since the frames
    /// pass through buffers that all connections share. `None` means that the other end took nothing for `stall_limit`.
    pub async fn drive<T>(
        &self,
        stall_limit: Duration,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Option<T> {
        let mut stall: Option<Pin<Box<Sleep>>> = None;
        poll_fn(|cx| {
            if self.pipe.borrow_mut().flush(cx) {
                stall = None;
            }
            let result = poll(cx);
            self.keep_read_ahead();
            if self.send_frames(cx) || self.pipe.borrow().owed() == 0 {
                stall = None;
            }
            match result {
                Poll::Ready(value) => Poll::Ready(Some(value)),
                Poll::Pending if self.pipe.borrow().owed() == 0 => Poll::Pending,
                Poll::Pending => {
                    stall.get_or_insert_with(|| Box::pin(sleep(stall_limit))).as_mut().poll(cx).map(|()| None)
                }
            }
        })
        .await
    }

    /// Sends what is left, and reads the other end until it closes too.
    pub async fn close(&self) {
        self.pipe.borrow_mut().end();
        let closed = poll_fn(|cx| {
            let (mut pipe, mut buffers) = (self.pipe.borrow_mut(), self.proxy.buffers.borrow_mut());
            while pipe.flush(cx) | pipe.read(cx, &mut buffers.read).is_some() {}
            if pipe.ended && pipe.owed() == 0 { Poll::Ready(()) } else { Poll::Pending }
        });
        let limit = if self.pipe.borrow().owed() > 0 { self.proxy.config.limits.client_timeout } else { LINGER };
        let _ = timeout(limit, closed).await;
    }

    pub fn reset(&self) {
        self.pipe.borrow().reset();
    }

    /// `h2` stops reading while it cannot write, and the next connection needs the shared buffer.
    fn keep_read_ahead(&self) {
        let buffers = &mut *self.proxy.buffers.borrow_mut();
        self.pipe.borrow_mut().unread.extend_from_slice(&buffers.read[std::mem::take(&mut buffers.read_ahead)]);
    }

    /// Says whether bytes that had been waiting have moved.
    fn send_frames(&self, cx: &mut Context<'_>) -> bool {
        let (mut pipe, mut buffers) = (self.pipe.borrow_mut(), self.proxy.buffers.borrow_mut());
        pipe.send(cx, &buffers.frames);
        buffers.frames.clear();
        let mut moved = false;
        while pipe.flush(cx) {
            moved = true;
        }
        moved
    }
}

impl AsyncRead for Transport {
    /// `h2` asks for one frame at a time, so the socket is read ahead of it, into the shared buffer.
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (mut pipe, buffers) = (self.pipe.borrow_mut(), &mut *self.proxy.buffers.borrow_mut());
        if !pipe.unread.is_empty() {
            let count = pipe.unread.len().min(buffer.remaining());
            buffer.put_slice(&pipe.unread[..count]);
            pipe.unread = pipe.unread[count..].to_vec();
            return Poll::Ready(Ok(()));
        }
        if buffers.read_ahead.is_empty() {
            match pipe.read(cx, &mut buffers.read[..BATCH]) {
                None if !pipe.ended => return Poll::Pending,
                None | Some(0) if pipe.broken() => return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
                // At the end, h2 drops the requests that it has not handed over yet. This gives it a turn to do that.
                Some(0) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                count => buffers.read_ahead = 0..count.unwrap_or(0),
            }
            if let Some(mender) = &self.mender {
                mender.borrow_mut().mend(&mut buffers.read[buffers.read_ahead.clone()]);
            }
        }
        let count = buffers.read_ahead.len().min(buffer.remaining());
        buffer.put_slice(&buffers.read[buffers.read_ahead.clone()][..count]);
        buffers.read_ahead.start += count;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    /// A failed write shows in the next read, after whatever the other end sent before it left.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.pipe.borrow().owed() > 0 || self.proxy.buffers.borrow().frames.len() >= BATCH {
            self.send_frames(cx);
            if self.pipe.borrow().owed() > 0 {
                return Poll::Pending;
            }
        }
        let frames = &mut self.proxy.buffers.borrow_mut().frames;
        Poll::Ready(io::Write::write_vectored(frames, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// [`Transport::close`] does this, after the last frames.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
