//! Connects to one port of the application: at whichever of the pod's addresses it has bound, or in a client's name.

use std::cell::Cell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::TcpStream;

use crate::address::Address;

/// The port at which the sidecar dials a client's address, for the rules of `redirect` to turn the connection round.
pub const TURNING_PORT: u16 = 0;

/// Tells those rules which of the gated ports is meant: its place among them by size, from 1.
pub fn tag(target: u16, targets: impl Iterator<Item = u16>) -> u8 {
    u8::try_from(targets.filter(|&other| other <= target).count()).expect("the flags allow no more ports")
}

pub struct Application {
    candidates: Vec<SocketAddr>,
    /// The candidate that last worked, which is tried first.
    known: Cell<usize>,
    /// The port's [`tag`], if the rules of `redirect` are in place.
    tag: Option<u8>,
}

/// Where to connect.
#[derive(Clone, Copy)]
pub struct Destination {
    pub address: SocketAddr,
    pub time_to_live: Option<u8>,
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Self { address, time_to_live: None }
    }
}

impl Application {
    /// The pod's IP comes before loopback, so that an application which trusts loopback does not trust every client.
    pub fn new(address: Address, pod_ips: &[IpAddr]) -> Self {
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let ips = address.ip.map_or_else(|| [pod_ips, &loopback].concat(), |ip| vec![ip]);
        let candidates = ips.into_iter().map(|ip| SocketAddr::new(ip, address.port)).collect();
        Self { candidates, known: Cell::new(0), tag: None }
    }

    /// Only at the pod's address, where a client would find it without the sidecar.
    pub fn redirected(address: SocketAddr, tag: u8) -> Self {
        Self { candidates: vec![address], known: Cell::new(0), tag: Some(tag) }
    }

    /// Whether it sees each client's own address.
    pub fn is_redirected(&self) -> bool {
        self.tag.is_some()
    }

    pub fn is_at(&self, ip: IpAddr) -> bool {
        self.candidates.iter().any(|candidate| candidate.ip() == ip)
    }

    /// Whether a connection in this client's name goes to the address that [`Application::connect`] would try.
    pub fn is_the_same_for(&self, client: IpAddr) -> bool {
        !self.is_redirected() || self.candidates[0].is_ipv4() == client.is_ipv4()
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        let stream = self.connect_with(None, async |to| TcpStream::connect(to.address).await).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Connects with `dial`, in the client's name if there is one and that can be done.
    pub async fn connect_with(
        &self,
        client: Option<IpAddr>,
        dial: impl AsyncFn(Destination) -> io::Result<TcpStream>,
    ) -> io::Result<TcpStream> {
        if let (Some(client), Some(_)) = (client, self.tag) {
            return dial(Destination { address: SocketAddr::new(client, TURNING_PORT), time_to_live: self.tag }).await;
        }
        let known = self.known.get();
        let mut first_error = None;
        for index in std::iter::once(known).chain((0..self.candidates.len()).filter(|&index| index != known)) {
            match dial(self.candidates[index].into()).await {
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
