//! Connects a new client of a `/tcp` port to its upstream. That comes first, because either end may speak first.

use std::rc::Rc;
use std::time::Duration;

use drainwell_protocol::settings::LateWrites;
use tokio::time::{Instant, sleep, timeout};

use super::Tunnel;
use crate::metrics::Kind;
use crate::proxy::Port;
use crate::proxy::caller::Caller;
use crate::proxy::gate::{Permit, Position};
use crate::proxy::pipe::Pipe;
use crate::proxy::relay::Relay;
use crate::proxy::socket::Socket;
use crate::proxy::upstream::Route;
use crate::proxy::upstream::greeting::{MAX_QUESTION, Question};

/// How long the first bytes are waited for, where it matters whether they come from a closed pod's sidecar.
const GREETING_WAIT: Duration = Duration::from_millis(100);
const RETRY_EVERY: Duration = Duration::from_millis(100);

/// With a permit the stream goes to the application, and without one to a peer.
pub async fn open(port: Rc<Port>, client: Socket, caller: Caller, mut permit: Option<Permit>) {
    let gate = port.gate();
    let give_up_at = Instant::now() + port.limits().client_timeout;
    if !caller.is_peer() && (permit.is_none() || may_name_another_client(&port, &client)) {
        let _ = timeout(GREETING_WAIT, client.readable()).await;
        if permit.is_some() && has_asked(&client, |question| question != Question::Plain) {
            // The relay hears the question out, and hands the connection back with the client's address.
            let relay =
                Relay::new(Rc::clone(&port), client, caller, Box::new(Tunnel::new(Kind::Write, Instant::now())));
            return relay.connected(Pipe::default(), Route::Application, permit).spawn();
        }
    }
    let is_peer = |client: &Socket| caller.is_peer() || has_asked(client, |_| true);
    loop {
        if permit.is_none() && gate.position() != Position::Shut {
            permit = Some(gate.admit(Instant::now()));
        }
        let kind = if permit.is_some() { Kind::Write } else { Kind::Forwarded };
        if kind == Kind::Forwarded && is_peer(&client) {
            return port.counters.closed.inc();
        }
        if let Ok(upstream) = port.connect(kind.into(), caller.address).await {
            port.counters.count_request(kind);
            let tunnel = Box::new(Tunnel::new(kind, Instant::now()));
            return Relay::new(Rc::clone(&port), client, caller, tunnel)
                .connected(upstream, kind.into(), permit)
                .spawn();
        }
        // The port stops listening now, but this client has been accepted. One that expects answers finds out from a
        // reset. Any other takes what it has sent for delivered, so it is kept until there is an upstream again.
        let sent = client.peek(&mut [0]);
        let needs_keeping = !port.replies.get() && sent != Some(0) && !is_peer(&client);
        let out_of_time = Instant::now() >= give_up_at || gate.stopping() || (permit.is_some() && gate.overdue());
        if needs_keeping && !out_of_time {
            sleep(RETRY_EVERY).await;
            continue;
        }
        if needs_keeping && sent.is_some() {
            port.report_cut("its client had sent bytes, and nothing could be reached to take them");
        }
        port.unreachable(kind.into());
        return client.reset();
    }
}

/// Peers come to the sidecar's own port, and clients are redirected from the application's.
fn may_name_another_client(port: &Port, client: &Socket) -> bool {
    port.application.is_redirected()
        && port.proxy.config.in_flight.late_writes == LateWrites::Forward
        && client.original_port() != Some(port.proxied.target.port)
}

fn has_asked(client: &Socket, fits: impl FnOnce(Question<'_>) -> bool) -> bool {
    let mut first = [0; MAX_QUESTION];
    let count = client.peek(&mut first).unwrap_or(0);
    Question::read(&first[..count]).is_some_and(fits)
}
