//! Calls the protocol and carries out its orders, opening the upstream connection when there is something to send.

use std::rc::Rc;
use std::task::{Context, Poll};

use super::Relay;
use crate::proxy::pipe::{Buffers, Pipe};
use crate::proxy::protocol::{Hangup, Orders, Protocol, Turn};

impl Relay {
    pub(super) fn tell(
        &mut self,
        cx: &mut Context<'_>,
        buffers: &mut Buffers,
        call: impl FnOnce(&mut dyn Protocol, &mut Turn<'_>),
    ) {
        self.tell_and_switch(cx, buffers, call);
    }

    /// Says whether another protocol has taken over.
    pub(super) fn tell_and_switch(
        &mut self,
        cx: &mut Context<'_>,
        buffers: &mut Buffers,
        call: impl FnOnce(&mut dyn Protocol, &mut Turn<'_>),
    ) -> bool {
        let Buffers { to_client, to_upstream, .. } = buffers;
        let (port, now, from_peer) = (&*self.port, self.now, self.caller.is_peer());
        let mut turn = Turn { port, now, from_peer, to_client, to_upstream, orders: Orders::default() };
        call(&mut *self.protocol, &mut turn);
        let orders = turn.orders;
        let switched = orders.switch.map(|protocol| self.protocol = protocol).is_some();

        if let Some(route) = orders.route.filter(|&route| route != self.route) {
            self.drop_upstream();
            self.route = route;
        }
        if orders.upstream == Some(Hangup::Drop) {
            self.drop_upstream();
        } else if !to_upstream.is_empty() {
            if self.protocol.is_writing() {
                self.count_write();
            }
            self.connect();
            self.upstream.send(cx, to_upstream);
        }
        self.client.send(cx, to_client);
        to_upstream.clear();
        to_client.clear();

        match orders.upstream {
            Some(Hangup::End) => self.upstream.end(),
            Some(Hangup::Release) => self.release_upstream(),
            Some(Hangup::Drop) | None => {}
        }
        if orders.end_client {
            self.client.end();
        }
        if orders.reset_client {
            std::mem::take(&mut self.client).reset();
            self.client.ended = true;
        }
        if let Some(close) = orders.close {
            self.start_closing(close);
        }
        self.count_write();
        switched
    }

    pub(super) fn drop_upstream(&mut self) {
        (self.upstream, self.connecting, self.borrowed) = (Pipe::default(), None, false);
    }

    pub(super) fn release_upstream(&mut self) {
        if self.upstream.owed() == 0
            && let Some(socket) = std::mem::take(&mut self.upstream).into_idle_socket()
        {
            self.port.release(self.route, self.caller.address, socket);
        }
    }

    fn connect(&mut self) {
        if self.upstream.socket.is_some() || self.connecting.is_some() {
            return;
        }
        let (route, client) = (self.route, self.caller.address);
        self.upstream.socket = self.port.upstream(route).pool.take(self.port.tied_to(route, client), self.now);
        self.borrowed = self.upstream.socket.is_some();
        if !self.borrowed {
            let port = Rc::clone(&self.port);
            self.connecting = Some(Box::pin(async move { port.connect(route, client).await }));
        }
    }

    pub(super) fn poll_connect(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) -> bool {
        let Some(Poll::Ready(result)) = self.connecting.as_mut().map(|future| future.as_mut().poll(cx)) else {
            return false;
        };
        self.connecting = None;
        if let Ok(pipe) = result {
            self.upstream.socket = pipe.socket;
        } else {
            self.drop_upstream();
            let refusal = self.port.unreachable(self.route);
            if self.close.is_none() {
                self.tell(cx, buffers, |protocol, turn| protocol.refuse(refusal, turn));
            }
        }
        true
    }
}
