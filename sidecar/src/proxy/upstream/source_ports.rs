//! Keeps short connections from using up the pod's source ports.
//!
//! The end that closes first holds its port for a minute, in TIME_WAIT. All connections to the application are between
//! the same two addresses, so some 500 a second would leave no port free. The kernel lets a socket that is bound to such
//! a port take it over, so the sidecar asks for the ports of its own finished connections.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::Instant;

use crate::address::any_like;
use crate::application::Destination;
use crate::proxy::socket::limit_unsent_bytes;

/// Time for the other end to close as well.
const REST: Duration = Duration::from_millis(250);
const MAX_KEPT: usize = 8192;

/// Ports, with when each was given back, oldest first.
#[derive(Default)]
pub struct SourcePorts(RefCell<VecDeque<(u16, Instant)>>);

impl SourcePorts {
    pub fn give_back(&self, port: u16) {
        let mut ports = self.0.borrow_mut();
        if ports.len() < MAX_KEPT {
            ports.push_back((port, Instant::now()));
        }
    }

    pub async fn connect(&self, to: Destination) -> io::Result<TcpStream> {
        let rested = self.0.borrow_mut().pop_front_if(|(_, since)| since.elapsed() >= REST);
        if let Some((port, _)) = rested {
            match connect_from(Some(port), to).await {
                // Somebody else has the port now, or its last connection is not over.
                Err(error) if matches!(error.kind(), io::ErrorKind::AddrInUse | io::ErrorKind::AddrNotAvailable) => {}
                result => return result,
            }
        }
        connect_from(None, to).await
    }
}

async fn connect_from(port: Option<u16>, Destination { address, time_to_live }: Destination) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    // The kernel would forget how it translates a connection that stays silent for days.
    socket.set_keepalive(true)?;
    limit_unsent_bytes(&socket);
    match (time_to_live, address) {
        (Some(hops), SocketAddr::V4(_)) => sockopt::set_ip_ttl(&socket, hops.into())?,
        (Some(hops), SocketAddr::V6(_)) => sockopt::set_ipv6_unicast_hops(&socket, Some(hops))?,
        (None, _) => {}
    }
    if let Some(port) = port {
        socket.bind(SocketAddr::new(any_like(address.ip()), port))?;
    }
    socket.connect(address).await
}
