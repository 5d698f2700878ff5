//! A blocking connection on which a test writes exactly the bytes that it means.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use drainwell_protocol::status::Status;
use tokio::net::TcpSocket;

use super::{PATIENCE, RUNTIME};

pub struct Client(BufReader<TcpStream>);

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Client {
    pub fn to(port: u16) -> Self {
        Self::over(TcpStream::connect(("127.0.0.1", port)).unwrap())
    }

    /// Connects from another loopback address, or over IPv6.
    #[track_caller]
    pub fn between(source: &str, destination: &str, port: u16) -> Self {
        Self::try_between(source, destination, port).expect("the connection is refused")
    }

    pub fn try_between(source: &str, destination: &str, port: u16) -> Option<Self> {
        let stream = RUNTIME.block_on(async {
            let socket = if source.contains(':') { TcpSocket::new_v6() } else { TcpSocket::new_v4() }.unwrap();
            socket.bind(SocketAddr::new(source.parse().unwrap(), 0)).unwrap();
            Some(socket.connect(SocketAddr::new(destination.parse().unwrap(), port)).await.ok()?.into_std().unwrap())
        });
        stream.map(Self::over)
    }

    /// The application's end of a connection, for a test that plays the application too.
    pub fn accepted(listener: &TcpListener) -> Self {
        let mut accepted = None;
        super::wait("the sidecar connects", || {
            accepted = Self::try_accept(listener);
            accepted.is_some()
        });
        accepted.unwrap()
    }

    pub fn try_accept(listener: &TcpListener) -> Option<Self> {
        listener.set_nonblocking(true).unwrap();
        listener.accept().ok().map(|(stream, _)| Self::over(stream))
    }

    pub fn over(stream: TcpStream) -> Self {
        stream.set_nonblocking(false).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    /// The address of the other end.
    pub fn peer(&self) -> String {
        self.0.get_ref().peer_addr().unwrap().ip().to_canonical().to_string()
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        self.0.get_mut().write_all(bytes.as_ref()).is_ok()
    }

    /// Does nothing if the other end has already reset the connection, which the next read shows.
    pub fn half_close(&mut self) {
        let _ = self.0.get_ref().shutdown(Shutdown::Write);
    }

    /// Ends the connection with a reset.
    pub fn reset(self) {
        rustix::net::sockopt::set_socket_linger(self.0.get_ref(), Some(std::time::Duration::ZERO)).unwrap();
    }

    /// Whether nothing has arrived, not even the end.
    pub fn is_silent(&self) -> bool {
        let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        self.0.buffer().is_empty()
            && rustix::net::recv(self.0.get_ref(), &mut [0], flags) == Err(rustix::io::Errno::AGAIN)
    }

    /// Sends as much as the connection takes without waiting, and returns how much that was.
    pub fn send_some(&mut self, bytes: &[u8]) -> usize {
        rustix::net::send(self.0.get_ref(), bytes, rustix::net::SendFlags::DONTWAIT).unwrap_or(0)
    }

    /// Drops what has arrived without waiting, and returns how much that was.
    pub fn discard_some(&mut self) -> usize {
        let mut buffer = vec![0; 256 << 10];
        rustix::net::recv(self.0.get_ref(), &mut buffer[..], rustix::net::RecvFlags::DONTWAIT)
            .map_or(0, |(count, _)| count)
    }

    /// Sends a request, such as `POST /push`, without waiting for the answer.
    pub fn begin(&mut self, request: &str) -> &mut Self {
        self.send(format!("{request} HTTP/1.1\r\nhost: test\r\ncontent-length: 2\r\n\r\n{{}}"))
    }

    #[track_caller]
    pub fn request(&mut self, request: &str) -> Reply {
        self.begin(request).reply()
    }

    /// Reads up to an empty line, or to the end.
    pub fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && self.0.read_line(&mut head).unwrap() > 0 {}
        head
    }

    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        let head = self.head().to_lowercase();
        let code = head.split(' ').nth(1).expect("the connection closed without an answer").parse().unwrap();
        let mut body = String::new();
        if let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
            body = self.take(length.parse().unwrap());
        }
        while head.contains("transfer-encoding: chunked") {
            let mut size = String::new();
            self.0.read_line(&mut size).unwrap();
            let size = usize::from_str_radix(size.trim(), 16).unwrap();
            body += &self.take(size + 2)[..size];
            if size == 0 {
                break;
            }
        }
        Reply { code, head, body }
    }

    /// Waits for bytes or for the end, and says which it was.
    pub fn has_more(&mut self) -> bool {
        self.0.fill_buf().is_ok_and(|bytes| !bytes.is_empty())
    }

    /// Up to this many of the bytes that have arrived, without taking them.
    pub fn peek(&self, length: usize) -> &[u8] {
        &self.0.buffer()[..length.min(self.0.buffer().len())]
    }

    pub fn take(&mut self, length: usize) -> String {
        String::from_utf8(self.take_bytes(length)).unwrap()
    }

    pub fn take_bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// Everything until the peer closes or resets. A peer that does neither fails the test.
    #[track_caller]
    pub fn rest(&mut self) -> String {
        self.rest_and_ending().0
    }

    #[track_caller]
    pub fn rest_and_ending(&mut self) -> (String, Ending) {
        let mut bytes = Vec::new();
        let ending = match self.0.read_to_end(&mut bytes) {
            Ok(_) => Ending::Clean,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => Ending::Reset,
            Err(error) => panic!("the connection did not end: {error}"),
        };
        (String::from_utf8_lossy(&bytes).into_owned(), ending)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Clean,
    Reset,
}

impl Reply {
    pub fn status(&self) -> Status {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn closes(&self) -> bool {
        self.head.contains("\r\nconnection: close\r\n")
    }
}
