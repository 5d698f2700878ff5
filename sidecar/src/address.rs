//! Addresses as flags give them, and the sockets that the sidecar listens on.

use std::fmt;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::net::TcpSocket;

pub const BACKLOG: u32 = 4096;

/// `IP:PORT`, or `:PORT` for every address of the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let ip = match host {
            "" => Ok(None),
            "localhost" => Ok(Some(Ipv4Addr::LOCALHOST.into())),
            _ => format!("{host}:0").parse().map(|address: SocketAddr| Some(address.ip())),
        };
        match (ip, port.parse()) {
            (Ok(ip), Ok(port)) => Ok(Self { ip, port }),
            _ => Err(format!("{text:?} is not an address; write 127.0.0.1:8080, [::1]:8080 or :8080")),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            Some(ip) => SocketAddr::new(ip, self.port).fmt(f),
            None => write!(f, ":{}", self.port),
        }
    }
}

/// Every address of the family that this one is of.
pub fn any_like(ip: IpAddr) -> IpAddr {
    if ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

impl Address {
    /// Whether a connection to one could arrive at the other.
    pub fn overlaps(self, other: Self) -> bool {
        let ips = [self.ip, other.ip].map(|ip| ip.filter(|ip| !ip.is_unspecified()));
        let local = |ip: Option<IpAddr>| ip.is_none_or(|ip| ip.is_loopback());
        self.port != 0
            && self.port == other.port
            && match ips {
                [Some(one), Some(other)] => one == other,
                [one, other] => local(one) && local(other),
            }
    }

    /// Binds without listening. With no IP, one socket serves IPv4 and, where the kernel has it, IPv6.
    pub fn bind(self) -> io::Result<TcpSocket> {
        self.bind_with(|_| Ok(()))
    }

    /// Binds so that `0.0.0.0` and `[::]` can each have a socket of their own.
    pub fn bind_one_family(self) -> io::Result<TcpSocket> {
        let is_v6 = self.ip.is_some_and(|ip| ip.is_ipv6());
        self.bind_with(|socket| Ok(if is_v6 { sockopt::set_ipv6_v6only(socket, true) } else { Ok(()) }?))
    }

    fn bind_with(self, prepare: impl FnOnce(&TcpSocket) -> io::Result<()>) -> io::Result<TcpSocket> {
        let (socket, ip) = match self.ip {
            Some(ip @ IpAddr::V4(_)) => (TcpSocket::new_v4()?, ip),
            Some(ip @ IpAddr::V6(_)) => (TcpSocket::new_v6()?, ip),
            None => match TcpSocket::new_v6() {
                Ok(socket) if sockopt::set_ipv6_v6only(&socket, false).is_ok() => {
                    (socket, Ipv6Addr::UNSPECIFIED.into())
                }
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
        socket.bind(SocketAddr::new(ip, self.port))?;
        Ok(socket)
    }
}
