//! Weighs what a connection holds while an end is not reading, and ends the connection if the budget says so.

use std::task::Context;
use std::time::Duration;

use tokio::time::Instant;

use super::Relay;
use crate::proxy::budget::{Share, Usage};
use crate::proxy::socket::Socket;

/// While nothing moves, the kernel's buffers fill only once, so the weighings grow rare.
const CLOSEST_WEIGHING: Duration = Duration::from_millis(10);
const RAREST_WEIGHING: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Memory {
    share: Option<Share>,
    stall: Option<Stall>,
}

#[derive(Clone, Copy)]
struct Stall {
    since: Instant,
    next_weighing: Instant,
    in_kernel: usize,
}

impl Memory {
    pub fn must_wait(&self) -> bool {
        self.share.as_ref().is_some_and(Share::must_wait)
    }

    pub fn next_weighing(&self) -> Option<Instant> {
        self.stall.map(|stall| stall.next_weighing)
    }
}

impl Relay {
    pub(super) fn keep_within_budget(&mut self, cx: &Context<'_>) {
        let (budget, now) = (&self.port.proxy.budget, self.now);
        let in_pipes = self.client.held() + self.upstream.held();
        if in_pipes == 0 || self.connecting.is_some() {
            self.memory.stall = None;
        } else {
            let fresh = Stall { since: now, next_weighing: now, in_kernel: 0 };
            let stall = self.memory.stall.get_or_insert(fresh);
            if now >= stall.next_weighing || self.active == now {
                stall.in_kernel = self.client.held_by_kernel() + self.upstream.held_by_kernel();
                stall.next_weighing = now + (now - stall.since).clamp(CLOSEST_WEIGHING, RAREST_WEIGHING);
            }
        }
        let in_kernel = self.memory.stall.map(|stall| stall.in_kernel).unwrap_or_default();
        let is_idle = self.protocol.is_idle() && self.client.owed() + self.upstream.owed() == 0;
        let sockets = [&self.client.socket, &self.upstream.socket].into_iter().flatten();
        let buffer_growth = sockets.map(Socket::buffer_growth).sum();
        let on_heap = in_pipes + self.protocol.held();
        let usage = Usage { on_heap, in_kernel, buffer_growth, is_idle, active: self.active };
        if !self.memory.share.get_or_insert_with(|| budget.share(cx.waker(), now)).report(usage) {
            self.port.counters.overloaded.inc();
            self.break_off("the sidecar is out of memory or file descriptors");
        }
        self.size_windows();
    }

    /// It must also come before any reading, in which the kernel may grow a window to megabytes and have it filled.
    pub(super) fn size_windows(&mut self) {
        for socket in [&mut self.client.socket, &mut self.upstream.socket].into_iter().flatten() {
            socket.receive_slowly(self.port.proxy.budget.is_short());
        }
    }
}
