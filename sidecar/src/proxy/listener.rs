//! Accepts a gated port's connections, for as long as there is somewhere to send them.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::spawn_local;
use tokio::time::Instant;

use super::caller::Caller;
use super::gate::Position;
use super::http1::Http1;
use super::relay::Relay;
use super::socket::{Socket, limit_unsent_bytes};
use super::upstream::Route;
use super::{Port, tunnel};
use crate::address::{Address, BACKLOG};

const RETRY: Duration = Duration::from_millis(100);

/// A port that is bound but does not listen yet.
pub struct Listener {
    address: Address,
    socket: TcpSocket,
    binding: Binding,
}

/// One of the ways in which an [`Address`] is bound.
type Binding = fn(Address) -> io::Result<TcpSocket>;

impl Listener {
    pub fn bind(address: Address, binding: Binding) -> io::Result<Self> {
        let socket = binding(address)?;
        limit_unsent_bytes(&socket);
        Ok(Self { address: Address { port: socket.local_addr()?.port(), ..address }, socket, binding })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// Starts to listen, unless the gate forbids it, and returns the future that serves the port.
    pub fn start(self, port: Rc<Port>) -> io::Result<impl Future<Output = ()>> {
        let Self { address, socket, binding } = self;
        let (listening, mut bound) =
            if listens(&port) { (Some(socket.listen(BACKLOG)?), None) } else { (None, Some(socket)) };
        Ok(async move {
            if let Some(listener) = listening {
                serve(listener, &port).await;
            }
            let mut complained = false;
            while !port.gate().stopping() {
                // The port stays bound meanwhile, so that no outgoing connection takes it.
                let socket = bound.take().map_or_else(|| Self::bind(address, binding).map(|again| again.socket), Ok);
                if !listens(&port) {
                    bound = socket.ok();
                    port.gate().changed.notified().await;
                    continue;
                }
                match socket.and_then(|socket| socket.listen(BACKLOG)) {
                    Ok(listener) => {
                        complained = false;
                        serve(listener, &port).await;
                    }
                    Err(error) => {
                        if !std::mem::replace(&mut complained, true) {
                            tracing::warn!("cannot listen on {address} again; retrying: {error}");
                        }
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        })
    }
}

/// A client may take a connection for a receipt, and tries its next address only if it is refused one.
fn listens(port: &Port) -> bool {
    // A raw stream has no reads, and no way to say "try elsewhere".
    let shut = port.proxied.tcp && port.gate().position() == Position::Shut;
    let application_takes_it = !shut && !port.upstream(Route::Application).is_down();
    !port.gate().stopping() && (application_takes_it || port.forwards())
}

async fn serve(listener: TcpListener, port: &Rc<Port>) {
    let gate = port.gate();
    // While this is set, the gate waits for the raw streams in the backlog, and they go to the application.
    let mut backlog = None;
    while listens(port) {
        if port.proxied.tcp && gate.position() != Position::Shut {
            backlog.get_or_insert_with(|| gate.backlog());
        } else if backlog.take().is_some() {
            // Had no peer been open, the first client would find that out only after it was accepted.
            port.upstream(Route::Peer).doubt();
        }
        let changed = gate.changed.notified();
        tokio::pin!(changed);
        loop {
            tokio::select! {
                biased;
                () = &mut changed => break,
                accepted = listener.accept() => match accepted {
                    Ok((stream, from)) => admit(stream, Caller::at(from), port, backlog.is_some()),
                    // Out of descriptors or memory; the connection waits in the backlog.
                    Err(_) => tokio::time::sleep(RETRY).await,
                },
            }
        }
    }
    // Connections in the backlog have been accepted as far as their clients know.
    if let Ok(listener) = listener.into_std() {
        for (stream, from) in std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG as usize) {
            if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
                admit(stream, Caller::at(from), port, backlog.is_some());
            }
        }
    }
}

fn admit(stream: TcpStream, caller: Caller, port: &Rc<Port>, counted: bool) {
    let client = Socket::client(stream, port);
    if port.proxy.connections() > port.limits().connections {
        port.counters.overloaded.inc();
        client.reset();
    } else if port.proxied.tcp {
        let permit = counted.then(|| port.gate().admit(Instant::now()));
        spawn_local(tunnel::open(Rc::clone(port), client, caller, permit));
    } else {
        Relay::new(Rc::clone(port), client, caller, Box::new(Http1::default())).spawn();
    }
}
