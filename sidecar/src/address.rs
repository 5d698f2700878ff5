//! The sockets that the sidecar listens on.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

pub use drainwell_protocol::spec::Address;
use rustix::net::sockopt;
use tokio::net::TcpSocket;

pub const BACKLOG: u32 = 4096;

/// Binds without listening. With no IP, one socket serves IPv4 and, where the kernel has it, IPv6.
pub fn bind(address: Address) -> io::Result<TcpSocket> {
    bind_with(address, |_| Ok(()))
}

/// Binds so that `0.0.0.0` and `[::]` can each have a socket of their own.
pub fn bind_one_family(address: Address) -> io::Result<TcpSocket> {
    let is_v6 = address.ip.is_some_and(|ip| ip.is_ipv6());
    bind_with(address, |socket| Ok(if is_v6 { sockopt::set_ipv6_v6only(socket, true) } else { Ok(()) }?))
}

fn bind_with(address: Address, prepare: impl FnOnce(&TcpSocket) -> io::Result<()>) -> io::Result<TcpSocket> {
    let (socket, ip) = match address.ip {
        Some(ip @ IpAddr::V4(_)) => (TcpSocket::new_v4()?, ip),
        Some(ip @ IpAddr::V6(_)) => (TcpSocket::new_v6()?, ip),
        None => match TcpSocket::new_v6() {
            Ok(socket) if sockopt::set_ipv6_v6only(&socket, false).is_ok() => (socket, Ipv6Addr::UNSPECIFIED.into()),
            _ => (TcpSocket::new_v4()?, Ipv4Addr::UNSPECIFIED.into()),
        },
    };
    prepare(&socket)?;
    // Accepted connections inherit these. Keep-alive finds a client whose node has vanished.
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    sockopt::set_tcp_keepidle(&socket, Duration::from_secs(120))?;
    sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(20))?;
    socket.bind(SocketAddr::new(ip, address.port))?;
    Ok(socket)
}

/// Every address of the family that this one is of.
pub fn any_like(ip: IpAddr) -> IpAddr {
    if ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}
