//! Moves one connection's bytes in both directions, and enforces the limits that hold for every protocol.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep_until};

use super::pipe::{Buffers, Pipe, READ_SIZE};
use super::protocol::{Close, Hangup, Orders, Protocol, Turn};
use super::{MAX_HEAD, Port, SETTLE};

/// A closing connection is read until it has been silent this long, and no longer than the limit.
const LINGER: Duration = Duration::from_secs(2);
const LINGER_LIMIT: Duration = Duration::from_secs(30);
/// What a slow peer does not take of a read has to be held. So the more is held already, the smaller the reads.
const READ_SIZES: [(usize, usize); 3] = [(512 << 10, READ_SIZE), (1 << 20, 32 << 10), (8 << 20, 16 << 10)];
const SMALLEST_READ: usize = 2048;
/// Past this, a connection that needs more is reset.
const HELD_LIMIT: usize = 32 << 20;

type Connecting = Pin<Box<dyn Future<Output = io::Result<TcpStream>>>>;

#[derive(Clone, Copy)]
enum Side {
    Client,
    Application,
}

pub struct Relay {
    port: Rc<Port>,
    protocol: Box<dyn Protocol>,
    client: Pipe,
    application: Pipe,
    connecting: Option<Connecting>,
    close: Option<Close>,
    now: Instant,
    /// When bytes last moved.
    active: Instant,
    /// When a connection that is closing, or whose client is gone, ends at the latest.
    end_by: Option<Instant>,
    gate_key: Option<usize>,
    gate_moves: u64,
    /// This connection's part of the shared counts.
    writes: usize,
    held: usize,
    sockets: usize,
}

impl Relay {
    /// Counts the connection and its writes at once, before its task first runs.
    pub fn new(port: Rc<Port>, client: TcpStream, protocol: Box<dyn Protocol>) -> Self {
        let now = Instant::now();
        port.proxy.connections.update(|n| n + 1);
        port.counters.connections.inc();
        let mut relay = Self {
            protocol,
            client: Pipe::new(client),
            application: Pipe::default(),
            connecting: None,
            close: None,
            now,
            active: now,
            end_by: None,
            gate_key: None,
            gate_moves: port.proxy.gate.moves(),
            writes: 0,
            held: 0,
            sockets: 0,
            port,
        };
        if relay.port.tcp {
            // The application may be the first to speak.
            relay.connect();
        }
        relay.recount();
        relay
    }

    /// Serves the connection in a task of its own.
    pub fn spawn(self) {
        // Boxed, because an async block would keep room for a second copy.
        let mut relay = Box::new(self);
        tokio::task::spawn_local(async move {
            let mut timer = pin!(sleep_until(relay.now + relay.port.limits().idle_timeout));
            poll_fn(|cx| relay.poll(cx, timer.as_mut())).await;
        });
    }

    fn poll(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        let port = Rc::clone(&self.port);
        let gate = &port.proxy.gate;
        let buffers = &mut *port.proxy.buffers.borrow_mut();
        self.gate_key.get_or_insert_with(|| gate.join(cx.waker().clone()));
        self.now = Instant::now();
        loop {
            while self.close.is_none() && self.pump(cx, buffers) {
                self.active = self.now;
            }
            if self.close.is_none() && self.gate_moves != gate.moves() {
                self.gate_moves = gate.moves();
                self.tell(cx, buffers, |protocol, turn| protocol.gate_moved(turn));
                continue;
            }
            let closed = self.close == Some(Close::Gently) && self.linger(cx, buffers);
            self.recount();
            if closed || self.close == Some(Close::Now) || (self.client.broken() && self.writes == 0) {
                return Poll::Ready(());
            }
            if self.client.broken() {
                self.end_by.get_or_insert(self.now + port.limits().client_timeout);
            }
            let Some(deadline) = self.deadlines().into_iter().flatten().min() else { return Poll::Pending };
            if deadline <= self.now {
                self.expire(cx, buffers);
                continue;
            }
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

    /// One round of I/O. A side is read only when the other has taken all it is owed, which bounds the memory.
    fn pump(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) -> bool {
        let mut moved = self.poll_connect(cx, buffers) | self.client.flush(cx) | self.application.flush(cx);
        // The application goes first: if it has closed an idle connection, the next request must not be sent there.
        if self.close.is_none() && self.client.owed() == 0 && self.read(cx, buffers, Side::Application) {
            moved = true;
            if !self.client.unread.is_empty() {
                self.offer(cx, buffers, Side::Client, 0);
            }
        }
        if self.close.is_none()
            && self.application.owed() == 0
            && self.client.owed() <= READ_SIZE + MAX_HEAD
            && self.protocol.reads_client(!self.client.unread.is_empty())
        {
            moved |= self.read(cx, buffers, Side::Client);
        }
        if self.close.is_none() && self.application.ended && self.application.broken() && self.client.owed() == 0 {
            // Bytes for the application are being lost, and a sender that expects no answer must find that out.
            self.start_closing(Close::Now);
        }
        moved && !(self.client.broken() && self.protocol.writes() == 0)
    }

    fn read(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers, side: Side) -> bool {
        let held = self.port.proxy.held.get();
        let most = READ_SIZES.iter().find(|(below, _)| held < *below).map_or(SMALLEST_READ, |(_, most)| *most);
        match (self.pipe(side).read(cx, &mut buffers.read[..most]), side) {
            (None, _) => return false,
            (Some(0), Side::Client) => self.tell(cx, buffers, |protocol, turn| protocol.client_ended(turn)),
            (Some(0), Side::Application) => self.tell(cx, buffers, |protocol, turn| protocol.application_ended(turn)),
            (Some(count), Side::Client) if self.client.unread.is_empty() && self.protocol.skim(count) => {
                self.application.send(cx, &buffers.read[..count]);
            }
            (Some(count), _) => self.offer(cx, buffers, side, count),
        }
        true
    }

    /// Offers the protocol what it left earlier, followed by `count` bytes that were just read.
    fn offer(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers, side: Side, count: usize) {
        let read = std::mem::take(&mut buffers.read);
        let mut unread = std::mem::take(&mut self.pipe(side).unread);
        let mut bytes = &read[..count];
        if !unread.is_empty() {
            unread.extend_from_slice(bytes);
            bytes = &unread;
        }
        let mut switched = true;
        while switched && !bytes.is_empty() && self.close.is_none() {
            let mut taken = 0;
            switched = self.tell_and_switch(cx, buffers, |protocol, turn| {
                taken = match side {
                    Side::Client => protocol.client_sent(bytes, turn),
                    Side::Application => protocol.application_sent(bytes, turn),
                };
            });
            bytes = &bytes[taken..];
        }
        if !bytes.is_empty() && self.close.is_none() {
            self.pipe(side).unread = if bytes.len() == unread.len() { unread } else { bytes.to_vec() };
        }
        buffers.read = read;
    }

    fn tell(
        &mut self,
        cx: &mut Context<'_>,
        buffers: &mut Buffers,
        call: impl FnOnce(&mut dyn Protocol, &mut Turn<'_>),
    ) {
        self.tell_and_switch(cx, buffers, call);
    }

    /// Calls the protocol and carries out its orders. Says whether another protocol has taken over.
    fn tell_and_switch(
        &mut self,
        cx: &mut Context<'_>,
        buffers: &mut Buffers,
        call: impl FnOnce(&mut dyn Protocol, &mut Turn<'_>),
    ) -> bool {
        let Buffers { to_client, to_application, .. } = buffers;
        let mut turn = Turn { port: &self.port, now: self.now, to_client, to_application, orders: Orders::default() };
        call(&mut *self.protocol, &mut turn);
        let orders = turn.orders;

        if orders.application == Some(Hangup::Drop) {
            (self.application, self.connecting) = (Pipe::default(), None);
        } else if !to_application.is_empty() {
            if self.application.stream.is_none() && self.connecting.is_none() {
                self.connect();
            }
            self.application.send(cx, to_application);
        }
        self.client.send(cx, to_client);
        to_application.clear();
        to_client.clear();

        if orders.application == Some(Hangup::End) {
            self.application.end();
        }
        if orders.end_client {
            self.client.end();
        }
        if let Some(close) = orders.close {
            self.start_closing(close);
        }
        orders.switch.map(|protocol| self.protocol = protocol).is_some()
    }

    fn connect(&mut self) {
        let port = Rc::clone(&self.port);
        self.connecting = Some(Box::pin(async move { port.application.connect().await }));
    }

    fn poll_connect(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) -> bool {
        let Some(Poll::Ready(result)) = self.connecting.as_mut().map(|future| future.as_mut().poll(cx)) else {
            return false;
        };
        self.connecting = None;
        if let Ok(stream) = result {
            self.application.stream = Some(stream);
        } else {
            self.application = Pipe::default();
            self.port.counters.upstream_errors.inc();
            if self.port.tcp {
                self.start_closing(Close::Now);
            } else if self.close.is_none() {
                self.tell(cx, buffers, |protocol, turn| protocol.application_ended(turn));
            }
        }
        true
    }

    fn start_closing(&mut self, close: Close) {
        (self.close, self.active, self.end_by) = (Some(close), self.now, None);
        self.client.unread = Vec::new();
        self.client.end();
        if close == Close::Now {
            self.client.reset();
        }
    }

    /// Sends what is owed and discards what the client still sends. Says whether that is over.
    fn linger(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) -> bool {
        while self.poll_connect(cx, buffers)
            | self.application.flush(cx)
            | self.client.flush(cx)
            | self.client.read(cx, &mut buffers.read).is_some()
        {
            self.active = self.now;
        }
        if self.application.owed() == 0 {
            (self.application, self.connecting) = (Pipe::default(), None);
        }
        let sent = self.client.owed() + self.application.owed() == 0;
        if sent {
            self.end_by.get_or_insert(self.now + LINGER_LIMIT);
        }
        let silent = self.now >= self.active + LINGER;
        sent && (self.client.ended || silent)
    }

    /// Brings the shared counts up to date. This runs before every yield.
    fn recount(&mut self) {
        let proxy = &self.port.proxy;
        let mut writes = if self.close.is_none() { self.protocol.writes() } else { 0 };
        if self.application.owed() > 0 {
            // The application may answer a write before it has read all of it.
            writes = writes.max(self.writes.min(1));
        }
        proxy.gate.recount(self.writes, writes);
        self.writes = writes;

        if proxy.sockets.get() > proxy.limits.sockets / 4 * 3 && self.application.owed() == 0 && self.protocol.is_idle()
        {
            // Descriptors are running short, so an idle client gets by on one.
            self.application = Pipe::default();
        }
        let sockets = 1 + usize::from(self.application.stream.is_some() || self.connecting.is_some());
        proxy.sockets.update(|total| total + sockets - self.sockets);
        self.sockets = sockets;

        let held = self.client.held() + self.application.held();
        proxy.held.update(|total| total + held - self.held);
        let grew = held > std::mem::replace(&mut self.held, held);
        if grew && proxy.held.get() > HELD_LIMIT {
            self.port.counters.overloaded.inc();
            self.start_closing(Close::Now);
        }
    }

    /// When writes are cut; when a peer has stalled; and the protocol's own deadline.
    fn deadlines(&self) -> [Option<Instant>; 4] {
        let limits = self.port.limits();
        let cut = self.port.proxy.gate.shut_at().filter(|_| self.writes > 0).map(|at| at + limits.write_grace);
        let (stalled, own) = if self.client.owed() > 0 {
            (Some(self.active + limits.client_timeout), None)
        } else if self.application.owed() > 0 {
            (Some(self.active + limits.idle_timeout), None)
        } else if self.close.is_some() {
            (None, Some(self.active + LINGER))
        } else {
            (None, self.protocol.deadline(&self.port, self.active))
        };
        [cut, stalled, self.end_by, own]
    }

    fn expire(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) {
        let [cut, stalled, end_by, _] = self.deadlines().map(|deadline| deadline.is_some_and(|at| at <= self.now));
        if cut {
            self.port.counters.cut.inc_by(self.writes as u64);
            self.port.proxy.gate.abandon(SETTLE);
            let closing = self.close.is_some();
            self.tell(cx, buffers, |protocol, turn| {
                turn.close();
                turn.orders.application = Some(Hangup::Drop);
                if !closing {
                    protocol.cut(turn);
                }
            });
        } else if stalled || end_by {
            self.port.counters.slow.inc_by(u64::from(self.client.owed() > 0));
            self.start_closing(Close::Now);
        } else {
            self.tell(cx, buffers, |protocol, turn| protocol.expired(turn));
            self.active = self.now;
        }
    }

    fn pipe(&mut self, side: Side) -> &mut Pipe {
        match side {
            Side::Client => &mut self.client,
            Side::Application => &mut self.application,
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let proxy = &self.port.proxy;
        if self.writes > 0 {
            proxy.gate.abandon(SETTLE);
        }
        proxy.gate.recount(self.writes, 0);
        proxy.held.update(|total| total - self.held);
        proxy.sockets.update(|total| total - self.sockets);
        proxy.connections.update(|n| n - 1);
        self.port.counters.connections.dec();
        if let Some(key) = self.gate_key {
            proxy.gate.leave(key);
        }
    }
}
