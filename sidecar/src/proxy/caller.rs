//! Who is at the other end of an accepted connection: a client, or a closed pod that forwards a client's writes.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use super::Port;
use super::gate::Position;
use super::upstream::Route;
use super::upstream::greeting::{self, Question};

/// Istio's sidecar delivers IPv6 from here, and IPv4 from 127.0.0.6.
const ISTIO_LOOPBACK: Ipv6Addr = Ipv6Addr::new(0, 0, 0, 0, 0, 0, 0, 6);

#[derive(Clone, Copy)]
pub struct Caller {
    /// The client's own, even if its writes were forwarded.
    pub address: IpAddr,
    pub role: Role,
}

/// The first bytes show which it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Unknown,
    Client,
    Peer,
}

impl Caller {
    pub fn at(address: SocketAddr) -> Self {
        Self { address: address.ip().to_canonical(), role: Role::Unknown }
    }

    pub fn is_peer(self) -> bool {
        self.role == Role::Peer
    }
}

impl Port {
    /// Who a connection stands for, now that a question has come on it. `None` if its writes are not wanted here.
    pub(super) fn welcome(&self, asker: Caller, question: Question<'_>) -> Option<Caller> {
        if self.gate().position() != Position::Open || self.upstream(Route::Application).is_down() {
            return None;
        }
        let address = match question {
            Question::Plain => asker.address,
            Question::For { client, pass } => match self.proxy.auth.holder_of(pass) {
                Ok(holder) if holder == asker.address || self.is_delivered_by_a_mesh(asker) => client.to_canonical(),
                outcome => {
                    let why = outcome.map_or_else(|denied| denied.to_string(), |holder| format!("it is {holder}'s"));
                    tracing::debug!("{} may not name a client, as its pass is no good: {why}", asker.address);
                    self.counters.auth_failures.inc();
                    return None;
                }
            },
        };
        Some(Caller { address, role: Role::Peer })
    }

    pub(super) fn answer_to_peers(&self) -> Vec<u8> {
        greeting::answer(&self.proxy.config.pod_uid, self.proxied.target.port)
    }

    /// A mesh's proxy hides where a connection came from, which leaves the pass alone to vouch for it.
    fn is_delivered_by_a_mesh(&self, Caller { address, .. }: Caller) -> bool {
        self.application.is_redirected()
            && (address.is_loopback() || address == ISTIO_LOOPBACK || self.application.is_at(address))
    }
}
