//! Serves an HTTP/2 connection that a closed pod has accepted, with the `h2` library on both sides, so that each stream
//! can go to the application, to a peer, or nowhere. If the pod reopens, the client is asked to connect again.
//!
//! Each client connection has a task, each of its streams another, and so has each upstream connection. A client's
//! streams share one connection to the application, and one to a peer, and no other client's streams use those.

mod authority;
mod body;
mod exchange;
mod stream;
mod transport;
mod upstreams;

use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use body::Chunk;
use h2::Reason;
use h2::client::SendRequest;
use h2::server::{Builder, Connection};
use stream::Stream;
use tokio::time::{Instant, Sleep, sleep_until, timeout};
use transport::Transport;
use upstreams::Upstreams;

use super::{GOODBYE_LIMIT, YOUNGEST_GOAWAY};
use crate::proxy::budget::Pressure;
use crate::proxy::caller::Caller;
use crate::proxy::gate::{Position, Watch};
use crate::proxy::pipe::Pipe;
use crate::proxy::respond::Refusal;
use crate::proxy::upstream::Route;
use crate::proxy::{MAX_HEAD, Port};

const MAX_STREAMS: usize = 4096;
/// The most that is held of one stream's body in one direction.
const STREAM_WINDOW: u32 = 192 << 10;
/// Enough that a few stalled streams hold up no other, and too little for one client to spend the memory of all.
const CONNECTION_WINDOW: u32 = 16 << 20;
#[expect(clippy::cast_possible_truncation, reason = "the limit is a constant that fits")]
const MAX_HEADER_LIST: u32 = MAX_HEAD as u32;
/// How often a connection is looked at for being idle.
const LOOK_EVERY: Duration = Duration::from_secs(2);

struct Client {
    port: Rc<Port>,
    connection: Connection<Transport, Chunk>,
    upstreams: Rc<Upstreams>,
    from_peer: bool,
    opened: Instant,
    /// When the connection was last seen with a stream.
    active: Instant,
    leaving: Leaving,
    gate_moves: u64,
    watch: Option<Watch>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leaving {
    No,
    /// GOAWAY is to be sent, once the connection is old enough.
    Soon,
    Announced,
}

/// Serves a client whose unread bytes start with the preface.
pub async fn serve(port: Rc<Port>, client: Pipe, caller: Caller) {
    let transport = Transport::to_client(client, &port);
    let stall_limit = port.limits().client_timeout;
    let Some(mut client) = Box::pin(Client::accept(port, &transport, caller)).await else { return transport.reset() };
    let mut timer = pin!(sleep_until(client.opened));
    let finished = transport.drive(stall_limit, |cx| client.poll(cx, timer.as_mut())).await;
    if finished.is_none() {
        client.port.counters.slow.inc();
    }
    drop(client);
    if finished.is_some() {
        Box::pin(transport.close()).await;
    }
}

impl Client {
    /// The application's settings come first, since the client is to be offered the same.
    async fn accept(port: Rc<Port>, transport: &Transport, caller: Caller) -> Option<Box<Self>> {
        let from_peer = caller.is_peer();
        let gate_moves = port.gate().moves();
        let upstreams = Rc::new(Upstreams::new(Rc::clone(&port), caller.address));
        let application = upstreams.sender(Route::Application).await.ok();
        if application.is_none() && (from_peer || !port.forwards()) {
            port.counters.upstream_errors.inc();
            return None;
        }
        let streams = application.as_ref().map_or(MAX_STREAMS, SendRequest::current_max_send_streams);
        let mut builder = Builder::new();
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        builder.max_header_list_size(MAX_HEADER_LIST).max_concurrent_streams(streams.min(MAX_STREAMS).try_into().ok()?);
        // Clients with deadlines reset many streams at once, which is no attack.
        builder.max_pending_accept_reset_streams(MAX_STREAMS);
        if application.is_some_and(|sender| sender.is_extended_connect_protocol_enabled()) {
            builder.enable_connect_protocol();
        }
        let (limit, mut handshake) = (port.limits().header_timeout, None);
        let shaken = transport.drive(limit, |cx| {
            Pin::new(handshake.get_or_insert_with(|| builder.handshake(transport.clone()))).poll(cx)
        });
        let connection = timeout(limit, shaken).await.ok()??.ok()?;
        let (opened, leaving) = (Instant::now(), Leaving::No);
        let active = opened;
        Some(Box::new(Self {
            port,
            connection,
            upstreams,
            from_peer,
            opened,
            active,
            leaving,
            gate_moves,
            watch: None,
        }))
    }

    fn poll(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        let gate = self.port.gate();
        if self.watch.is_none() {
            self.watch = Some(gate.watch(cx.waker()));
            self.upstreams.wake_when_application_leaves(cx.waker());
        }
        let moved = std::mem::replace(&mut self.gate_moves, gate.moves()) != gate.moves();
        if moved || gate.position() == Position::Open || self.upstreams.application_has_left() {
            self.send_away();
        }
        loop {
            match self.connection.poll_accept(cx) {
                Poll::Ready(Some(Ok((request, respond)))) => self.admit(Stream::new(request, respond)),
                Poll::Ready(Some(Err(error))) => {
                    self.port.counters.malformed.inc_by(error.is_library().into());
                    return Poll::Ready(());
                }
                Poll::Ready(None) => return Poll::Ready(()),
                Poll::Pending => {
                    if self.leaving == Leaving::Soon {
                        timer.as_mut().reset(self.opened + YOUNGEST_GOAWAY);
                    }
                    if timer.as_mut().poll(cx).is_pending() {
                        return Poll::Pending;
                    }
                    self.look();
                    timer.as_mut().reset(Instant::now() + LOOK_EVERY.min(self.port.limits().idle_timeout));
                }
            }
        }
    }

    fn admit(&mut self, stream: Stream) {
        let (port, now) = (&self.port, Instant::now());
        self.active = now;
        let write = stream.is_write(port);
        let verdict = if port.pressure() >= Pressure::Critical {
            port.counters.overloaded.inc();
            Err(Refusal::OVERLOADED)
        } else {
            port.admit(write, self.from_peer)
        };
        // A client whose writes are forwarded may have nowhere else to go, so it is left alone.
        let unwanted = verdict.is_err() || (write && port.gate().position() == Position::Shedding);
        stream.spawn(verdict, Rc::clone(&self.upstreams), now);
        if unwanted {
            self.send_away();
        }
    }

    /// Asks the client to open its next streams on a new connection.
    fn send_away(&mut self) {
        if self.leaving == Leaving::No {
            self.leaving = Leaving::Soon;
        }
    }

    /// Does what is due by the clock.
    fn look(&mut self) {
        let now = Instant::now();
        if self.connection.has_streams() {
            self.active = now;
        }
        let idle = now - self.active;
        match self.leaving {
            Leaving::No if idle < self.port.limits().idle_timeout => {}
            Leaving::No | Leaving::Soon => {
                // Two steps with a ping between them, so that streams which cross the first GOAWAY are still served.
                self.connection.graceful_shutdown();
                (self.leaving, self.active) = (Leaving::Announced, now);
            }
            Leaving::Announced if idle >= GOODBYE_LIMIT => self.connection.abrupt_shutdown(Reason::NO_ERROR),
            Leaving::Announced => {}
        }
    }
}
