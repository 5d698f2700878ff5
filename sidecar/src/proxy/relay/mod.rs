//! Moves one connection's bytes in both directions, and shows them to its protocol.

mod commands;
mod ending;
mod memory;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use memory::Memory;
use tokio::task::spawn_local;
use tokio::time::{Instant, Sleep, sleep_until};

use super::caller::{Caller, Role};
use super::gate::{Permit, Position, Watch};
use super::pipe::{Buffers, Pipe, READ_SIZE};
use super::protocol::{Close, Protocol};
use super::socket::Socket;
use super::upstream::Route;
use super::upstream::greeting::Question;
use super::{MAX_HEAD, Port, http2, tunnel};

const FIRST_READ: usize = 16 << 10;
/// A client that has sent no request by now is connected to the application all the same, whose own timeouts and limits
/// then apply to it. Until then its request may yet be served by a connection from the pool.
const CONNECT_AFTER: Duration = Duration::from_millis(100);

type Connecting = Pin<Box<dyn Future<Output = io::Result<Pipe>>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Client,
    Upstream,
}

pub struct Relay {
    port: Rc<Port>,
    protocol: Box<dyn Protocol>,
    client: Pipe,
    caller: Caller,
    upstream: Pipe,
    route: Route,
    connecting: Option<Connecting>,
    /// The upstream connection came from the pool, and has not answered since.
    borrowed: bool,
    close: Option<Close>,
    opened: Instant,
    now: Instant,
    /// When bytes last moved.
    active: Instant,
    /// When a connection that is closing ends at the latest.
    end_by: Option<Instant>,
    permit: Option<Permit>,
    watch: Option<Watch>,
    gate_moves: u64,
    memory: Memory,
}

impl Relay {
    pub fn new(port: Rc<Port>, client: Socket, caller: Caller, protocol: Box<dyn Protocol>) -> Self {
        let now = Instant::now();
        Self {
            protocol,
            client: Pipe::new(client),
            caller,
            upstream: Pipe::default(),
            route: Route::Application,
            connecting: None,
            borrowed: false,
            close: None,
            opened: now,
            now,
            active: now,
            end_by: None,
            permit: None,
            watch: None,
            gate_moves: port.gate().moves(),
            memory: Memory::default(),
            port,
        }
    }

    /// For a raw stream, which has been let in and connected before anybody speaks.
    pub fn connected(self, upstream: Pipe, route: Route, permit: Option<Permit>) -> Self {
        Self { upstream, route, permit, ..self }
    }

    /// Serves the connection in a task of its own.
    pub fn spawn(self) {
        // Boxed, because an async block would keep room for a second copy.
        let mut relay = Box::new(self);
        spawn_local(async move {
            let mut timer = pin!(sleep_until(relay.now + CONNECT_AFTER));
            poll_fn(|cx| relay.poll(cx, timer.as_mut())).await;
            let Self { port, client, caller, close, .. } = *relay;
            match (close, client) {
                (Some(Close::ToHttp2), client) => drop(spawn_local(http2::closed::serve(port, client, caller))),
                (Some(Close::ToReconnect), Pipe { socket: Some(client), .. }) => {
                    spawn_local(tunnel::open(port, client, caller, None));
                }
                _ => {}
            }
        });
    }

    fn poll(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        if self.memory.must_wait() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let port = Rc::clone(&self.port);
        let gate = port.gate();
        let buffers = &mut *port.proxy.buffers.borrow_mut();
        self.now = Instant::now();
        if self.watch.is_none() {
            self.watch = Some(gate.watch(cx.waker()));
            if self.caller.is_peer() {
                self.client.send(cx, &port.answer_to_peers());
            }
            // A peer's application may have spoken before the peer answered the greeting.
            self.offer(cx, buffers, Side::Upstream, 0);
        }
        self.size_windows();
        loop {
            while self.close.is_none() && self.pump(cx, buffers) {
                self.active = self.now;
            }
            if self.close.is_none() && self.gate_moves != gate.moves() {
                self.gate_moves = gate.moves();
                self.tell(cx, buffers, |protocol, turn| protocol.gate_moved(turn));
                continue;
            }
            self.count_write();
            if self.permit.is_some() && gate.overdue() {
                self.cut(cx, buffers);
            }
            self.keep_within_budget(cx);
            if self.finish_closing(cx, buffers) {
                return Poll::Ready(());
            }
            let (deadline, connect_at) = (self.deadline(), self.connect_at());
            if deadline.is_some_and(|at| at <= self.now) {
                self.expire(cx, buffers);
                continue;
            }
            if connect_at.is_some_and(|at| at <= self.now) {
                self.route = Route::Application;
                self.connect();
                continue;
            }
            let due = [deadline, connect_at, self.memory.next_weighing()];
            let Some(deadline) = due.into_iter().flatten().min() else { return Poll::Pending };
            // A timer that is early is left to fire, so a busy connection seldom touches the timer wheel.
            if deadline < timer.deadline() || timer.is_elapsed() {
                timer.as_mut().reset(deadline);
            }
            if timer.as_mut().poll(cx).is_pending() {
                return Poll::Pending;
            }
            self.now = Instant::now();
        }
    }

    fn connect_at(&self) -> Option<Instant> {
        let is_alone = self.upstream.socket.is_none() && self.connecting.is_none() && self.close.is_none();
        (is_alone && self.port.gate().position() == Position::Open).then(|| self.opened + CONNECT_AFTER)
    }

    /// One round of I/O. A side is read only when the other has taken all it is owed, which bounds the memory.
    fn pump(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) -> bool {
        let mut moved = self.poll_connect(cx, buffers) | self.client.flush(cx) | self.upstream.flush(cx);
        // The upstream goes first: if it has closed an idle connection, the next request must not be sent there.
        if self.close.is_none() && self.client.owed() == 0 && self.read(cx, buffers, Side::Upstream) {
            moved = true;
            self.offer(cx, buffers, Side::Client, 0);
        }
        // A reset is passed on only after all that came before it.
        if self.close.is_none() && self.upstream.ended && self.upstream.take_reset() {
            self.tell(cx, buffers, |protocol, turn| protocol.upstream_reset(turn));
            moved = true;
        }
        let reads_client = self.protocol.reads_client(!self.client.unread.is_empty());
        if self.close.is_none()
            && reads_client
            && self.upstream.owed() == 0
            && self.client.owed() <= READ_SIZE + MAX_HEAD
        {
            moved |= self.read(cx, buffers, Side::Client);
        }
        if self.close.is_none() && (self.client.ended || !reads_client) && self.client.take_reset() {
            self.tell(cx, buffers, |protocol, turn| protocol.client_reset(turn));
            moved = true;
        }
        moved
    }

    fn read(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers, side: Side) -> bool {
        // All that is read before there is an upstream has to be held.
        let most = if self.upstream.socket.is_some() { self.port.proxy.budget.read_size() } else { FIRST_READ };
        let Some(count) = self.pipe(side).read(cx, &mut buffers.read[..most]) else { return false };
        if side == Side::Upstream && std::mem::take(&mut self.borrowed) && count == 0 {
            self.port.upstream(self.route).pool.distrust();
        }
        if side == Side::Client && self.caller.role == Role::Unknown {
            self.caller.role = Role::Client;
            if count == 0 && self.upstream.socket.is_none() {
                // It may be a load balancer's health check, which must be refused if the application has gone.
                self.port.upstream(Route::Application).doubt();
            }
            if let Some(question) = Question::read(&buffers.read[..count]) {
                self.answer_peer(cx, question);
                return true;
            }
        }
        match (count, side) {
            (0, _) if self.pipe(side).broken() => {}
            (0, Side::Client) => self.tell(cx, buffers, |protocol, turn| protocol.client_ended(turn)),
            (0, Side::Upstream) => self.tell(cx, buffers, |protocol, turn| protocol.upstream_ended(turn)),
            _ => self.offer(cx, buffers, side, count),
        }
        true
    }

    /// The sidecar of a closed pod asks whether this one will take its writes.
    fn answer_peer(&mut self, cx: &mut Context<'_>, question: Question<'_>) {
        let welcomed = self.port.welcome(self.caller, question).filter(|_| self.route == Route::Application);
        let Some(caller) = welcomed else { return self.start_closing(Close::Plainly) };
        self.caller = caller;
        if question != Question::Plain {
            // Any connection so far is in the name of the closed pod.
            self.drop_upstream();
            if self.port.proxied.tcp {
                return self.start_closing(Close::ToReconnect);
            }
        }
        self.client.send(cx, &self.port.answer_to_peers());
    }

    /// Offers the protocol what it left earlier, followed by `count` bytes that were just read.
    fn offer(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers, side: Side, count: usize) {
        if count == 0 && self.pipe(side).unread.is_empty() {
            return;
        }
        let read = std::mem::take(&mut buffers.read);
        let mut unread = std::mem::take(&mut self.pipe(side).unread);
        let mut bytes = &read[..count];
        if !unread.is_empty() {
            unread.extend_from_slice(bytes);
            bytes = &unread;
        }
        let (mut switched, mut has_switched) = (true, false);
        while switched && !bytes.is_empty() && self.close.is_none() {
            let mut taken = 0;
            switched = self.tell_and_switch(cx, buffers, bytes, |protocol, turn| {
                taken = match side {
                    Side::Client => protocol.client_sent(bytes, turn),
                    Side::Upstream => protocol.upstream_sent(bytes, turn),
                };
            });
            bytes = &bytes[taken..];
            has_switched |= switched;
        }
        if !bytes.is_empty() && matches!(self.close, None | Some(Close::ToHttp2)) {
            self.pipe(side).unread = if bytes.len() == unread.len() { unread } else { bytes.to_vec() };
        }
        buffers.read = read;
        if has_switched && side == Side::Client {
            self.offer(cx, buffers, Side::Upstream, 0);
        }
    }

    /// Takes or gives back the permit. This runs before bytes go upstream, and before every yield.
    fn count_write(&mut self) {
        if self.close.is_none() && self.protocol.is_writing() {
            self.permit.get_or_insert_with(|| self.port.gate().admit(self.now));
        } else if self.upstream.owed() == 0 && self.close != Some(Close::Reset) {
            // The application may answer a write before it has been given all of it.
            self.permit = None;
        }
    }

    fn pipe(&mut self, side: Side) -> &mut Pipe {
        match side {
            Side::Client => &mut self.client,
            Side::Upstream => &mut self.upstream,
        }
    }
}
