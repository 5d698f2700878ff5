//! Connects to one port of the application, at whichever of the pod's addresses it has bound.

use std::cell::Cell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::TcpStream;

use crate::address::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Application {
    candidates: Vec<SocketAddr>,
    /// The candidate that last worked, which is tried first.
    known: Cell<usize>,
}

impl Application {
    /// The pod's IP comes before loopback, so that an application which trusts loopback does not trust every client.
    pub fn new(address: Address, pod_ips: &[IpAddr]) -> Self {
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let ips = address.ip.map_or_else(|| [pod_ips, &loopback].concat(), |ip| vec![ip]);
        Self { candidates: ips.into_iter().map(|ip| SocketAddr::new(ip, address.port)).collect(), known: Cell::new(0) }
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        let stream = self.connect_with(TcpStream::connect).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Tries each address with `dial`.
    pub async fn connect_with(&self, dial: impl AsyncFn(SocketAddr) -> io::Result<TcpStream>) -> io::Result<TcpStream> {
        let known = self.known.get();
        let mut first_error = None;
        for index in std::iter::once(known).chain((0..self.candidates.len()).filter(|&index| index != known)) {
            let attempt = tokio::time::timeout(CONNECT_TIMEOUT, dial(self.candidates[index])).await;
            match attempt.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
                Ok(stream) => {
                    self.known.set(index);
                    return Ok(stream);
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.expect("there is always a candidate"))
    }
}
