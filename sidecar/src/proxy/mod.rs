//! The data path.
//!
//! While the pod is open the sidecar is a wire: it follows a connection only as far as a later drain needs, and has no
//! limit, window or timeout of its own. The [`relay`] moves the bytes and keeps the time, while a
//! [`protocol::Protocol`] reads them as they pass. Those connections all work in the same buffers, so an idle one holds
//! none. Only an HTTP/2 connection that a closed pod accepts is handed to a library, in [`http2::closed`]. Either way
//! the far end is an [`upstream`]: the application, or a peer that takes late writes.

mod budget;
mod caller;
mod gate;
mod http1;
mod http2;
mod interrupted;
mod listener;
mod outgoing;
mod pipe;
mod port;
mod protocol;
mod relay;
mod respond;
mod socket;
mod socket_memory;
mod tunnel;
mod upstream;
mod write_record;

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

pub use budget::Budget;
use drainwell_protocol::settings::{InFlight, LateWrites, Routes};
use drainwell_protocol::token::Peer;
pub use gate::Gate;
pub use interrupted::wait_for_interrupted_writes;
pub use listener::Listener;
pub use port::Port;
use tokio::sync::Notify;
pub use write_record::WriteRecord;

use crate::auth::Auth;

/// The largest HTTP/1.1 head that is read, and the largest that a closed pod takes, in bytes.
const MAX_HEAD: usize = 64 * 1024;
/// How long a write still counts as in flight after the sidecar has cut it, or if the application got only its head.
const SETTLE: Duration = Duration::from_secs(1);
/// How long a write still counts after its client has reset it. The application may go on with it and will never say
/// when it is done, so it gets what Kubernetes gives a pod by default.
const RESET_WAIT: Duration = Duration::from_secs(30);
/// How long a closing connection is still read, so that a reset does not overtake its last bytes.
const LINGER: Duration = Duration::from_secs(2);

/// What the flags say about all ports.
pub struct ProxyConfig {
    pub pod_uid: String,
    pub pod_ips: Vec<IpAddr>,
    pub routes: Routes,
    pub in_flight: InFlight,
    pub limits: Limits,
}

/// The timeouts apply only while the pod is closed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    pub header_timeout: Duration,
    pub client_timeout: Duration,
    pub idle_timeout: Duration,
}

/// What all ports share.
pub struct Proxy {
    pub gate: Rc<Gate>,
    pub budget: Rc<Budget>,
    /// Told when the application is found listening, after it had not been.
    pub application_listens: Notify,
    auth: Rc<Auth>,
    config: ProxyConfig,
    /// The open pods that the coordinator last named.
    peers: RefCell<Vec<Peer>>,
    buffers: RefCell<pipe::Buffers>,
    connections: Cell<usize>,
}

impl Proxy {
    pub fn new(gate: Rc<Gate>, budget: Budget, auth: Rc<Auth>, config: ProxyConfig) -> Self {
        Self {
            gate,
            budget: Rc::new(budget),
            application_listens: Notify::new(),
            auth,
            config,
            peers: RefCell::default(),
            buffers: RefCell::default(),
            connections: Cell::new(0),
        }
    }

    /// How many clients are connected.
    pub fn connections(&self) -> usize {
        self.connections.get()
    }

    pub fn set_peers(&self, mut peers: Vec<Peer>) {
        if self.config.in_flight.late_writes == LateWrites::Forward {
            peers.retain(|peer| peer.uid != self.config.pod_uid);
            self.peers.replace(peers);
            self.gate.changed.notify_waiters();
        }
    }
}
