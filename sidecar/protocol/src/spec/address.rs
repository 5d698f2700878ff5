//! Addresses as flags give them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use crate::settings::split_protocol;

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

impl Address {
    pub fn of_pod(port: u16) -> Self {
        Self { ip: None, port }
    }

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
}

/// A gated port: `LISTEN=TARGET[/tcp]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proxied {
    pub listen: Address,
    pub target: Address,
    /// The stream is not plain HTTP, so all of it counts as ingest.
    pub tcp: bool,
}

impl FromStr for Proxied {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (addresses, tcp) = split_protocol(text)?;
        let (listen, target) =
            addresses.split_once('=').ok_or("write LISTEN=TARGET, as in 0.0.0.0:9821=127.0.0.1:8080")?;
        let target: Address = target.parse()?;
        if target.port == 0 {
            return Err("the target's port cannot be 0".to_owned());
        }
        Ok(Self { listen: listen.parse()?, target, tcp })
    }
}

impl fmt::Display for Proxied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}{}", self.listen, self.target, if self.tcp { "/tcp" } else { "" })
    }
}
