//! The far end of a connection: reaching it, and knowing when it cannot be reached.

pub mod greeting;
mod peers;
mod pool;
mod source_ports;

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use pool::Pool;
use source_ports::SourcePorts;
use tokio::sync::Notify;

use super::Port;
use super::budget::Pressure;
use super::gate::Position;
use super::pipe::Pipe;
use super::socket::Socket;
use crate::metrics::Kind;

/// How often an upstream that is down is tried again. The application is in the same pod, so asking costs little.
const PROBE_APPLICATION_EVERY: Duration = Duration::from_millis(25);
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
    /// Opens a new connection. Its pipe may hold bytes that a peer's application has sent already.
    pub(super) async fn connect(self: &Rc<Self>, route: Route) -> io::Result<Pipe> {
        let result = match route {
            Route::Application => self.connect_to_application().await,
            Route::Peer => self.connect_to_peer().await,
        };
        match &result {
            Ok(_) => self.set_health(route, None),
            Err(error) if route == Route::Peer || error.kind() == io::ErrorKind::ConnectionRefused => {
                self.set_health(route, Some(error));
            }
            // An application that is too busy to accept has not gone.
            Err(_) => {}
        }
        result
    }

    /// Whether to tell the sidecar of a closed pod that it may send its writes here.
    pub(super) fn welcomes_peers(&self) -> bool {
        self.gate().position() == Position::Open
            && !self.upstream(Route::Application).is_down()
            && self.pressure() < Pressure::High
    }

    /// Keeps trying an upstream that is in doubt or down. Never returns.
    pub(super) async fn probe(self: Rc<Self>, route: Route) {
        let upstream = self.upstream(route);
        loop {
            if route == Route::Peer && self.gate().position() != Position::Shut {
                upstream.health.set(Health::Up);
            }
            if upstream.health.get() == Health::Up {
                upstream.doubted.notified().await;
            } else if self.connect(route).await.is_err() {
                tokio::time::sleep(if route == Route::Peer { PROBE_PEERS_EVERY } else { PROBE_APPLICATION_EVERY })
                    .await;
            }
        }
    }

    async fn connect_to_application(self: &Rc<Self>) -> io::Result<Pipe> {
        let ports = &self.upstream(Route::Application).source_ports;
        let stream = self.application.connect_with(async |address| ports.connect(address).await).await?;
        self.counters.upstream_connections.inc();
        Ok(Pipe::new(Socket::upstream(stream, self, Route::Application)))
    }

    fn set_health(&self, route: Route, failure: Option<&io::Error>) {
        let (upstream, listen) = (self.upstream(route), self.proxied.listen.port);
        let was_down =
            upstream.health.replace(if failure.is_some() { Health::Down } else { Health::Up }) == Health::Down;
        match (route, was_down, failure) {
            (_, false, None) | (_, true, Some(_)) => return,
            (Route::Application, false, Some(_)) => {
                tracing::warn!("the application refuses connections, so port {listen} does too");
            }
            (Route::Application, true, None) => tracing::info!("the application behind port {listen} is back"),
            (Route::Peer, false, Some(why)) => tracing::warn!("late writes on port {listen} are refused: {why}"),
            (Route::Peer, true, None) => tracing::info!("late writes on port {listen} are forwarded again"),
        }
        upstream.doubted.notify_one();
        self.gate().changed.notify_waiters();
    }
}
