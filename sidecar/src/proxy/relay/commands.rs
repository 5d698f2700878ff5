//! Calls the protocol and carries out its commands, opening the upstream connection when there is something to send.

use std::rc::Rc;
use std::task::{Context, Poll};

use super::Relay;
use crate::proxy::pipe::{Buffers, Pipe};
use crate::proxy::protocol::{Commands, Hangup, Protocol, Turn};

impl Relay {
    pub(super) fn tell(
        &mut self,
        cx: &mut Context<'_>,
        buffers: &mut Buffers,
        call: impl FnOnce(&mut dyn Protocol, &mut Turn<'_>),
    ) {
        self.tell_and_switch(cx, buffers, &[], call);
    }

    /// `offered` is what the call gives the protocol. Says whether another protocol has taken over.
    pub(super) fn tell_and_switch(
        &mut self,
        cx: &mut Context<'_>,
        buffers: &mut Buffers,
        offered: &[u8],
        call: impl FnOnce(&mut dyn Protocol, &mut Turn<'_>),
    ) -> bool {
        let Buffers { to_client, to_upstream, .. } = buffers;
        let (port, now, from_peer) = (&*self.port, self.now, self.caller.is_peer());
        let mut turn =
            Turn { port, now, from_peer, route: self.route, to_client, to_upstream, commands: Commands::default() };
        call(&mut *self.protocol, &mut turn);
        let commands = turn.commands;
        let switched = commands.switch.map(|protocol| self.protocol = protocol).is_some();

        self.permit = self.permit.take().or(commands.keep_until_sent);
        if let Some(route) = commands.route.filter(|&route| route != self.route) {
            self.drop_upstream();
            self.route = route;
        }
        if commands.upstream == Some(Hangup::Drop) {
            self.drop_upstream();
        } else if !to_upstream.is_empty() {
            if self.protocol.is_writing() {
                self.count_write();
            }
            self.connect();
            to_upstream.parts(offered).into_iter().for_each(|part| self.upstream.send(cx, part));
        }
        to_client.parts(offered).into_iter().for_each(|part| self.client.send(cx, part));
        to_upstream.clear();
        to_client.clear();

        match commands.upstream {
            Some(Hangup::End) => self.upstream.end(),
            Some(Hangup::Release) => self.release_upstream(),
            Some(Hangup::Drop) | None => {}
        }
        if commands.end_client {
            self.client.end();
        }
        if commands.reset_client {
            std::mem::take(&mut self.client).reset();
            self.client.ended = true;
        }
        if let Some(close) = commands.close {
            self.start_closing(close);
        }
        self.count_write();
        switched
    }

    pub(super) fn drop_upstream(&mut self) {
        (self.upstream, self.connecting, self.borrowed) = (Pipe::default(), None, false);
    }

    fn release_upstream(&mut self) {
        if self.upstream.owed() == 0
            && let Some(socket) = std::mem::take(&mut self.upstream).into_idle_socket()
        {
            self.port.release(self.route, self.caller.address, socket);
        }
    }

    pub(super) fn connect(&mut self) {
        if self.upstream.socket.is_some() || self.connecting.is_some() {
            return;
        }
        let (route, client) = (self.route, self.caller.address);
        if self.protocol.may_borrow() {
            self.upstream.socket = self.port.upstream(route).pool.take(self.port.tied_to(route, client), self.now);
        }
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
