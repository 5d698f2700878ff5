//! One gated port, and what the gate says to each request on it.

use std::cell::Cell;
use std::rc::Rc;

use drainwell_protocol::settings::Routes;
use tokio::task::spawn_local;

use super::budget::Pressure;
use super::gate::{Gate, Position};
use super::respond::Refusal;
use super::upstream::{Route, Upstream};
use super::{Limits, Proxy};
use crate::application::Application;
use crate::flags::Proxied;
use crate::metrics::{Kind, PortCounters};

pub struct Port {
    pub(super) proxy: Rc<Proxy>,
    pub(super) proxied: Proxied,
    pub(super) application: Application,
    /// The peers that `--forward-to` names, as `HOST:PORT`.
    pub(super) forward_to: Vec<String>,
    pub(super) counters: PortCounters,
    /// The application has sent something on a raw stream of this port, so its clients may expect answers.
    pub(super) replies: Cell<bool>,
    /// The log has said that this port gets something other than HTTP.
    pub(super) has_warned_of_protocol: Cell<bool>,
    /// In the order of [`Route`].
    upstreams: [Upstream; 2],
}

impl Port {
    pub fn start(
        proxy: Rc<Proxy>,
        proxied: Proxied,
        application: Application,
        forward_to: Vec<String>,
        counters: PortCounters,
    ) -> Rc<Self> {
        // A client tries its next address only if it is refused, and an application may never listen on this one.
        let own = if application.is_redirected() { Upstream::down() } else { Upstream::default() };
        let upstreams = [own, Upstream::default()];
        let (replies, has_warned_of_protocol) = Default::default();
        let port = Rc::new(Self {
            proxy,
            proxied,
            application,
            forward_to,
            counters,
            replies,
            has_warned_of_protocol,
            upstreams,
        });
        for route in [Route::Application, Route::Peer] {
            spawn_local(Rc::clone(&port).probe(route));
        }
        port
    }

    pub(super) fn gate(&self) -> &Rc<Gate> {
        &self.proxy.gate
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.proxy.config.limits
    }

    pub(super) fn pressure(&self) -> Pressure {
        self.proxy.budget.pressure()
    }

    pub(super) fn upstream(&self, route: Route) -> &Upstream {
        &self.upstreams[route as usize]
    }

    pub(super) fn routes(&self) -> &Routes {
        &self.proxy.config.routes
    }

    /// Whether a write that arrives now goes to a peer.
    pub(super) fn forwards(&self) -> bool {
        let has_peers = !self.forward_to.is_empty() || !self.proxy.peers.borrow().is_empty();
        self.gate().position() == Position::Shut && has_peers && !self.upstream(Route::Peer).is_down()
    }

    /// Decides where a request goes. One that a peer has forwarded is never forwarded again.
    pub(super) fn admit(&self, write: bool, from_peer: bool) -> Result<Kind, Refusal> {
        let kind = match (write, self.gate().position()) {
            (false, _) => Kind::Read,
            (true, Position::Open | Position::Shedding) => Kind::Write,
            (true, Position::Shut) if self.forwards() && !from_peer => Kind::Forwarded,
            (true, Position::Shut) => {
                self.counters.closed.inc();
                return Err(Refusal::CLOSED);
            }
        };
        // A forwarded write is counted once a peer has taken it.
        if kind != Kind::Forwarded {
            self.counters.count_request(kind);
        }
        Ok(kind)
    }

    /// The answer to a request whose upstream could not be reached.
    pub(super) fn unreachable(&self, route: Route) -> Refusal {
        match route {
            Route::Application => {
                self.counters.upstream_errors.inc();
                Refusal::NO_ANSWER
            }
            Route::Peer => {
                self.counters.closed.inc();
                Refusal::CLOSED
            }
        }
    }

    /// The sidecar has broken off a write that it had let in. That is never silent.
    pub(super) fn report_cut(&self, why: &str) {
        self.counters.cut.inc();
        self.gate().count_cut();
        self.gate().stay_unsure(super::SETTLE);
        tracing::warn!("cut a write on port {}: {why}", self.proxied.listen.port);
    }

    pub(super) fn report_ignored_half_close(&self) {
        self.report_cut("its client ignored the half-close, and wrote again after a pause");
    }

    pub(super) fn report_overdue(&self) {
        let grace = drainwell_protocol::duration::format(self.gate().grace().unwrap_or_default());
        let key = self.gate().limiting_key();
        self.report_cut(&format!("it was still going {grace} after the gate shut; raise {key} to let it finish"));
    }
}
