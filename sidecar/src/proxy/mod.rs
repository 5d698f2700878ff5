//! The data path: each client connection is relayed to one connection of its own to the application.
//!
//! [`relay`] moves the bytes and keeps the time. A [`protocol::Protocol`] reads them as they pass, to tell writes from
//! reads and to see where each ends. All connections work in the same buffers, and one keeps bytes of its own only
//! while a peer is slow, so a request allocates nothing and an idle connection holds no buffer.

mod gate;
mod http1;
mod http2;
mod listener;
mod pipe;
mod protocol;
mod relay;
mod respond;
mod tunnel;

use drainwell_protocol::token::Peer;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use drainwell_protocol::settings::Routes;
pub use gate::Gate;
pub use listener::Listener;

use crate::application::Application;
use crate::metrics::PortCounters;

/// The largest request or response head, in bytes.
const MAX_HEAD: usize = 64 * 1024;
/// How long a write that was broken off before its end still counts as in flight.
const SETTLE: Duration = Duration::from_secs(1);

/// The limits that depend on flags or on the machine.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// The sockets, to clients and to the application, that the limit on open files leaves room for.
    pub sockets: usize,
    pub header_timeout: Duration,
    pub client_timeout: Duration,
    pub idle_timeout: Duration,
    pub write_grace: Duration,
}

/// What all ports share.
pub struct Proxy {
    pub gate: Gate,
    pub limits: Limits,
    pub peers: RefCell<Vec<Peer>>,
    routes: Routes,
    buffers: RefCell<pipe::Buffers>,
    connections: Cell<usize>,
    sockets: Cell<usize>,
    /// The bytes that connections hold for slow peers.
    held: Cell<usize>,
}

impl Proxy {
    pub fn new(gate: Gate, limits: Limits, routes: Routes) -> Self {
        Self {
            gate,
            limits,
            peers: RefCell::default(),
            routes,
            buffers: RefCell::default(),
            connections: Cell::new(0),
            sockets: Cell::new(0),
            held: Cell::new(0),
        }
    }

    pub fn connections(&self) -> usize {
        self.connections.get()
    }
}

/// One gated port.
pub struct Port {
    pub proxy: Rc<Proxy>,
    pub application: Application,
    pub tcp: bool,
    pub counters: PortCounters,
}
