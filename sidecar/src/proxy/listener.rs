//! Accepts a gated port's connections. A raw TCP port stops listening while the gate is shut.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::Port;
use super::gate::Position;
use super::http1::Http1;
use super::relay::Relay;
use super::tunnel::Tunnel;
use crate::address::{Address, BACKLOG};

/// How many connections past the limit are kept long enough to be told so. Further ones are just closed.
const TOLD: usize = 128;
const RETRY: Duration = Duration::from_millis(100);

/// A port that is bound but does not listen yet.
pub struct Listener {
    address: Address,
    socket: TcpSocket,
}

impl Listener {
    pub fn bind(address: Address) -> io::Result<Self> {
        let socket = address.bind()?;
        Ok(Self { address: Address { port: socket.local_addr()?.port(), ..address }, socket })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// Starts to listen, unless the gate forbids it, and returns the future that serves the port.
    pub fn start(self, port: Rc<Port>) -> io::Result<impl Future<Output = ()>> {
        let mut listener = if listens(&port) { Some(self.socket.listen(BACKLOG)?) } else { None };
        Ok(async move {
            let gate = &port.proxy.gate;
            let mut complained = false;
            while !gate.stopping() {
                if let Some(listener) = listener.take() {
                    serve(listener, &port).await;
                } else if !listens(&port) {
                    gate.moved.notified().await;
                } else {
                    match self.address.bind().and_then(|socket| socket.listen(BACKLOG)) {
                        Ok(reopened) => (listener, complained) = (Some(reopened), false),
                        Err(error) => {
                            if !std::mem::replace(&mut complained, true) {
                                tracing::warn!("cannot listen on {} again; retrying: {error}", self.address);
                            }
                            tokio::time::sleep(RETRY).await;
                        }
                    }
                }
            }
        })
    }
}

/// A raw stream has no way to say "try elsewhere", and its sender may take a connection as a receipt.
fn listens(port: &Port) -> bool {
    let gate = &port.proxy.gate;
    !(gate.stopping() || port.tcp && gate.position() == Position::Shut)
}

async fn serve(listener: TcpListener, port: &Rc<Port>) {
    let gate = &port.proxy.gate;
    if port.tcp {
        gate.listener_opened();
    }
    while listens(port) {
        tokio::select! {
            () = gate.moved.notified() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => admit(stream, port),
                // Out of descriptors or memory; the connection waits in the backlog.
                Err(_) => tokio::time::sleep(RETRY).await,
            },
        }
    }
    // Connections in the backlog have been accepted as far as their clients know.
    if let Ok(listener) = listener.into_std() {
        for (stream, _) in std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG as usize) {
            if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
                admit(stream, port);
            }
        }
    }
    if port.tcp {
        gate.listener_closed();
    }
}

fn admit(stream: TcpStream, port: &Rc<Port>) {
    let limits = port.limits();
    let over = (port.proxy.connections() + 1).saturating_sub(limits.connections);
    let over = over.max((port.proxy.sockets.get() + 2).saturating_sub(limits.sockets));
    if over > 0 {
        port.counters.overloaded.inc();
    }
    match (port.tcp, over) {
        (true, 0) => {
            port.counters.count_request(crate::metrics::Kind::Write);
            Relay::new(Rc::clone(port), stream, Box::new(Tunnel::new(true))).spawn();
        }
        (false, 0..=TOLD) => Relay::new(Rc::clone(port), stream, Box::new(Http1::new(over > 0))).spawn(),
        _ => drop(rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO))),
    }
}
