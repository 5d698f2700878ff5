//! The far end of a connection: reaching it, and knowing when it cannot be reached.

pub mod greeting;
mod peers;
mod pool;
mod source_ports;

use std::cell::Cell;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use pool::Pool;
use source_ports::SourcePorts;
use tokio::sync::Notify;

use super::Port;
use super::gate::Position;
use super::pipe::Pipe;
use super::socket::Socket;
use crate::metrics::Kind;

/// How often an upstream that is down is tried again. The application is in the same pod, so asking costs little.
const PROBE_APPLICATION_EVERY: Duration = Duration::from_millis(25);
/// Many applications listen on only one of a pod's two addresses, so the second may be down for good.
const PROBE_SECOND_ADDRESS_EVERY: Duration = Duration::from_secs(1);
const PROBE_PEERS_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Application,
    /// Any open pod of the same workload.
    Peer,
}

impl From<Kind> for Route {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Read | Kind::Write => Self::Application,
            Kind::Forwarded => Self::Peer,
        }
    }
}

/// What a port keeps for one route.
#[derive(Default)]
pub struct Upstream {
    pub pool: Pool,
    pub source_ports: SourcePorts,
    health: Cell<Health>,
    /// Wakes [`Port::probe`].
    doubted: Notify,
    /// Which peer is tried first next time.
    next_peer: Cell<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Health {
    #[default]
    Up,
    Doubted,
    Down,
}

impl Upstream {
    /// One that has yet to be reached.
    pub fn down() -> Self {
        Self { health: Cell::new(Health::Down), ..Self::default() }
    }

    pub fn is_down(&self) -> bool {
        self.health.get() == Health::Down
    }

    /// Has the upstream probed. Nothing else does while it is up, since applications log connections that say nothing.
    pub fn doubt(&self) {
        if self.health.get() == Health::Up {
            self.health.set(Health::Doubted);
            self.doubted.notify_one();
        }
    }
}

impl Port {
    /// Opens a new connection for a client. Its pipe may hold bytes that a peer's application has sent already.
    pub(super) async fn connect(self: &Rc<Self>, route: Route, client: IpAddr) -> io::Result<Pipe> {
        self.open(route, Some(client)).await
    }

    /// The client that a connection on this route is tied to, because the far end is told its address.
    pub(super) fn tied_to(&self, route: Route, client: IpAddr) -> Option<IpAddr> {
        (route == Route::Peer || self.application.is_redirected()).then_some(client)
    }

    /// Keeps trying an upstream that is in doubt or down. Never returns.
    pub(super) async fn probe(self: Rc<Self>, route: Route) {
        let upstream = self.upstream(route);
        let is_first_address = self.proxy.config.pod_ips.first().is_none_or(|&ip| self.application.is_the_same_for(ip));
        let pause = match route {
            Route::Application if is_first_address => PROBE_APPLICATION_EVERY,
            Route::Application => PROBE_SECOND_ADDRESS_EVERY,
            Route::Peer => PROBE_PEERS_EVERY,
        };
        loop {
            if route == Route::Peer && self.gate().position() != Position::Shut {
                upstream.health.set(Health::Up);
            }
            if upstream.health.get() == Health::Up {
                upstream.doubted.notified().await;
            } else if self.open(route, None).await.is_err() {
                // When the application is back at one address, it is worth a try at the other.
                let _ = tokio::time::timeout(pause, self.gate().changed.notified()).await;
            }
        }
    }

    async fn open(self: &Rc<Self>, route: Route, client: Option<IpAddr>) -> io::Result<Pipe> {
        let result = match route {
            Route::Application => self.connect_to_application(client).await,
            Route::Peer => self.connect_to_peer(client).await,
        };
        match (&result, route) {
            // A forwarded client may be of the other family, which says nothing of this listener's.
            (_, Route::Application) if client.is_some_and(|client| !self.application.is_the_same_for(client)) => {}
            (Ok(_), _) => self.set_health(route, None),
            // An application that is too busy to accept has not gone.
            (Err(error), Route::Application) if error.kind() != io::ErrorKind::ConnectionRefused => {}
            (Err(error), _) => self.set_health(route, Some(error)),
        }
        result
    }

    async fn connect_to_application(self: &Rc<Self>, client: Option<IpAddr>) -> io::Result<Pipe> {
        let ports = &self.upstream(Route::Application).source_ports;
        let stream = self.application.connect_with(client, async |to| ports.connect(to).await).await?;
        self.counters.upstream_connections.inc();
        Ok(Pipe::new(Socket::upstream(stream, self, Route::Application)))
    }

    fn set_health(&self, route: Route, failure: Option<&io::Error>) {
        let (upstream, listen) = (self.upstream(route), self.proxied.listen);
        let was_down =
            upstream.health.replace(if failure.is_some() { Health::Down } else { Health::Up }) == Health::Down;
        match (route, was_down, failure) {
            (_, false, None) | (_, true, Some(_)) => return,
            (Route::Application, false, Some(_)) => {
                tracing::warn!("the application refuses connections, so {listen} does too");
            }
            (Route::Application, true, None) => {
                tracing::info!("the application takes connections, so {listen} does too");
                self.proxy.application_listens.notify_one();
            }
            (Route::Peer, false, Some(why)) => tracing::warn!("late writes on port {} are refused: {why}", listen.port),
            (Route::Peer, true, None) => tracing::info!("late writes on port {} are forwarded again", listen.port),
        }
        upstream.doubted.notify_one();
        self.gate().changed.notify_waiters();
    }
}
