//! Sends one nftables transaction over netlink and waits for the kernel's verdict.

use std::io;
use std::time::Duration;

use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::sockopt::{Timeout, set_socket_send_buffer_size, set_socket_timeout};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType, recv, sendto, socket};

// From linux/netlink.h and linux/netfilter/nfnetlink.h.
const ERROR: u16 = 2;
const BATCH_BEGIN: u16 = 16;
const BATCH_END: u16 = 17;
const NFTABLES: u16 = 10;
const REQUEST: u16 = 0x1;
const ACK: u16 = 0x4;
const CREATE: u16 = 0x400;
const APPEND: u16 = 0x800;
const NESTED: u16 = 0x8000;
const HEADER_LEN: usize = 16;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A list of netlink attributes.
#[derive(Clone, Default)]
pub struct Attributes(Vec<u8>);

impl Attributes {
    pub fn bytes(mut self, kind: u16, value: &[u8]) -> Self {
        let length = u16::try_from(4 + value.len()).expect("attributes are small");
        self.0.extend([length.to_ne_bytes(), kind.to_ne_bytes()].as_flattened());
        self.0.extend(value);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self
    }

    pub fn text(self, kind: u16, value: &str) -> Self {
        self.bytes(kind, &[value.as_bytes(), &[0]].concat())
    }

    pub fn number(self, kind: u16, value: u32) -> Self {
        self.bytes(kind, &value.to_be_bytes())
    }

    pub fn nested(self, kind: u16, inner: &Self) -> Self {
        self.bytes(kind | NESTED, &inner.0)
    }
}

/// Changes that the kernel applies together or not at all.
pub struct Batch {
    family: u8,
    changes: Vec<(u16, Attributes)>,
}

impl Batch {
    pub fn new(family: u8) -> Self {
        Self { family, changes: Vec::new() }
    }

    pub fn add(&mut self, kind: u16, attributes: Attributes) {
        self.changes.push((kind, attributes));
    }

    pub fn commit(self) -> io::Result<()> {
        let mut messages = self.message(BATCH_BEGIN, REQUEST, NFTABLES, &[]);
        for (number, (kind, attributes)) in (1..).zip(&self.changes) {
            // A failure is always answered, and first. Answers to hundreds of successes would overflow the socket.
            let ack = if number == self.changes.len() { ACK } else { 0 };
            messages.extend(self.message(NFTABLES << 8 | kind, REQUEST | CREATE | APPEND | ack, 0, &attributes.0));
        }
        messages.extend(self.message(BATCH_END, REQUEST, NFTABLES, &[]));
        let socket = socket(AddressFamily::NETLINK, SocketType::RAW, Some(netlink::NETFILTER))?;
        set_socket_timeout(&socket, Timeout::Recv, Some(TIMEOUT))?;
        set_socket_send_buffer_size(&socket, messages.len())?;
        sendto(&socket, &messages, SendFlags::empty(), &SocketAddrNetlink::new(0, 0))?;
        // The answer is a header, then zero or a negative errno.
        let mut answer = [0; 4096];
        let (length, _) = recv(&socket, &mut answer, RecvFlags::empty())?;
        let code = answer[..length].get(HEADER_LEN..).and_then(|rest| rest.first_chunk().copied());
        match code.filter(|_| answer[4..6] == ERROR.to_ne_bytes()).map(i32::from_ne_bytes) {
            Some(0) => Ok(()),
            Some(code) => Err(io::Error::from_raw_os_error(code.saturating_neg())),
            None => Err(io::Error::other("the kernel's answer is not an acknowledgement")),
        }
    }

    fn message(&self, kind: u16, flags: u16, resource: u16, payload: &[u8]) -> Vec<u8> {
        let length = u32::try_from(HEADER_LEN + 4 + payload.len()).expect("messages are small").to_ne_bytes();
        let header = [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
        [&header[..], &[self.family, 0], &resource.to_be_bytes(), payload].concat()
    }
}
