//! A TCP connection that is counted, and charged to the budget, for as long as it lives.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::{RecvFlags, sockopt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::budget::CountedSocket;
use super::upstream::Route;
use super::{Port, socket_memory};

/// A write blocks once the kernel holds this much that it could not send, and it may be one write over. What is on its way
/// does not count, so this is no window.
const UNSENT: u32 = 32 << 10;
/// The kernel grows a receive buffer only as it is read, so its size is asked for again after this many bytes.
const READ_BETWEEN_SIZINGS: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Client,
    Upstream(Route),
}

pub struct Socket {
    stream: TcpStream,
    _counted: CountedSocket,
    port: Rc<Port>,
    end: End,
    receives_slowly: bool,
    buffer_growth: usize,
    read_since_sizing: usize,
    /// Which end closed first, if either has.
    closed_first: Option<Closer>,
    pub opened: Instant,
    /// How many clients have had this connection before the present one.
    pub reuses: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Closer {
    Sidecar,
    OtherEnd,
}

/// Keeps bytes from piling up in a socket whose other end is not reading. Connections inherit this from their listener.
pub fn limit_unsent_bytes(socket: &impl AsFd) {
    limit_unsent(socket, UNSENT);
}

fn limit_unsent(socket: &impl AsFd, bytes: u32) {
    // Sandboxed kernels lack the option, and keep socket buffers outside the container's limit.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(bytes);
}

impl Socket {
    pub fn client(stream: TcpStream, port: &Rc<Port>) -> Self {
        port.proxy.connections.update(|n| n + 1);
        port.counters.connections.inc();
        Self::new(stream, port, End::Client)
    }

    pub fn upstream(stream: TcpStream, port: &Rc<Port>, route: Route) -> Self {
        Self::new(stream, port, End::Upstream(route))
    }

    fn new(stream: TcpStream, port: &Rc<Port>, end: End) -> Self {
        Self {
            stream,
            _counted: port.proxy.budget.count_socket(),
            port: Rc::clone(port),
            end,
            receives_slowly: false,
            buffer_growth: 0,
            read_since_sizing: 0,
            closed_first: None,
            opened: Instant::now(),
            reuses: 0,
        }
    }

    /// Reads into the buffer, and returns how many bytes; zero at the end.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<usize>> {
        let before = buffer.filled().len();
        let result = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        let count = buffer.filled().len() - before;
        if count == 0 {
            self.closed_first.get_or_insert(Closer::OtherEnd);
        } else if self.end == End::Client {
            self.port.counters.received.inc_by(count as u64);
        }
        self.read_since_sizing += count;
        if self.read_since_sizing >= READ_BETWEEN_SIZINGS {
            self.size_buffer();
        }
        Poll::Ready(result.map(|()| count))
    }

    pub fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write(cx, bytes);
        let written = if let Poll::Ready(Ok(written)) = result { written } else { 0 };
        if self.end == End::Client {
            self.port.counters.sent.inc_by(written as u64);
        }
        result
    }

    pub fn half_close(&mut self) {
        self.closed_first.get_or_insert(Closer::Sidecar);
        // If this fails the other end is gone, and the next read says so.
        let _ = rustix::net::shutdown(&self.stream, rustix::net::Shutdown::Write);
    }

    /// Makes closing the socket reset the connection.
    pub fn reset(&self) {
        let _ = sockopt::set_socket_linger(&self.stream, Some(Duration::ZERO));
    }

    /// Whether the kernel has sent all that was written, which a reset would otherwise throw away.
    pub fn has_sent_everything(&self) -> bool {
        limit_unsent(&self.stream, 1);
        let mut socket = [PollFd::new(&self.stream, PollFlags::OUT)];
        rustix::event::poll(&mut socket, Some(&Timespec::default())) != Ok(0)
    }

    /// The port that a client connected to, before any redirect.
    pub fn original_port(&self) -> Option<u16> {
        #[cfg(target_os = "linux")]
        return (sockopt::ip_original_dst(&self.stream).map(|address| address.port()))
            .or_else(|_| sockopt::ipv6_original_dst(&self.stream).map(|address| address.port()))
            .ok();
        #[cfg(not(target_os = "linux"))]
        None
    }

    /// Waits for the other end's first bytes, or its end.
    pub async fn readable(&self) {
        let _ = self.stream.peek(&mut [0]).await;
    }

    /// Looks at what has arrived without taking it. `None` is nothing yet, and zero is the end.
    pub fn peek(&self, buffer: &mut [u8]) -> Option<usize> {
        match rustix::net::recv(&self.stream, buffer, RecvFlags::PEEK | RecvFlags::DONTWAIT) {
            Ok((count, _)) => Some(count),
            Err(rustix::io::Errno::AGAIN) => None,
            Err(_) => Some(0),
        }
    }

    pub fn held_by_kernel(&self) -> usize {
        socket_memory::weigh(&self.stream)
    }

    pub fn buffer_growth(&self) -> usize {
        self.buffer_growth
    }

    fn size_buffer(&mut self) {
        self.buffer_growth = socket_memory::receive_buffer_growth(&self.stream);
        self.read_since_sizing = 0;
    }

    pub fn receive_slowly(&mut self, slowly: bool) {
        match (std::mem::replace(&mut self.receives_slowly, slowly), slowly) {
            (false, true) => socket_memory::shrink_receive_buffer(&self.stream),
            (true, false) => socket_memory::free_receive_buffer(&self.stream),
            (false, false) | (true, true) => return,
        }
        self.buffer_growth = 0;
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        match self.end {
            End::Client => {
                self.port.proxy.connections.update(|n| n - 1);
                self.port.counters.connections.dec();
            }
            End::Upstream(route) if self.closed_first != Some(Closer::OtherEnd) => {
                if let Ok(address) = self.stream.local_addr() {
                    self.port.upstream(route).source_ports.give_back(address.port());
                }
            }
            End::Upstream(_) => {}
        }
    }
}
