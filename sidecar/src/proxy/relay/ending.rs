//! How a relayed connection ends: by its protocol's order, by a limit, or by a cut.

use std::task::Context;
use std::time::Duration;

use tokio::time::Instant;

use super::Relay;
use crate::proxy::pipe::Buffers;
use crate::proxy::protocol::Close;
use crate::proxy::respond::Refusal;
use crate::proxy::{LINGER, RESET_WAIT};

/// A closing connection is read until it has been silent for [`LINGER`], and no longer than this.
const LINGER_LIMIT: Duration = Duration::from_secs(30);
/// How often a connection that is to be reset looks whether the kernel has sent everything.
const LOOK_EVERY: Duration = Duration::from_millis(20);

impl Relay {
    pub(super) fn start_closing(&mut self, close: Close) {
        (self.close, self.active, self.end_by) = (Some(close), self.now, None);
        if close == Close::Gently {
            self.client.unread = Vec::new();
            self.client.end();
        }
    }

    /// Ends a write that has outlasted `write-grace`.
    pub(super) fn cut(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) {
        self.port.report_overdue();
        self.permit = None;
        // A plain close would leave the kernel delivering the rest after the timestamp.
        self.upstream.reset();
        self.drop_upstream();
        if self.close.is_none() {
            self.tell(cx, buffers, |protocol, turn| protocol.refuse(Refusal::CLOSED, turn));
        }
    }

    /// Resets both ends at once, and reports the write that this cuts, if there is one.
    pub(super) fn break_off(&mut self, why: &str) {
        for _ in 0..usize::from(self.permit.is_some()) + self.protocol.own_writes() {
            self.port.report_cut(why);
            self.port.gate().stay_unsure(RESET_WAIT);
        }
        self.start_closing(Close::Abort);
    }

    /// Sends what a closing connection still owes, and says whether it is over.
    pub(super) fn finish_closing(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) -> bool {
        let Some(close) = self.close else { return false };
        let reads = close == Close::Gently;
        while !matches!(close, Close::Abort | Close::ToHttp2 | Close::ToReconnect)
            && (self.poll_connect(cx, buffers)
                | self.upstream.flush(cx)
                | self.client.flush(cx)
                | (reads && self.client.read(cx, &mut buffers.read).is_some()))
        {
            self.active = self.now;
        }
        self.count_write();
        let sent = self.client.owed() + self.upstream.owed() == 0;
        match close {
            Close::ToHttp2 | Close::ToReconnect => true,
            Close::Plainly => sent,
            Close::Gently => {
                if self.upstream.owed() == 0 {
                    self.drop_upstream();
                }
                if sent {
                    self.end_by.get_or_insert(self.now + LINGER_LIMIT);
                }
                sent && (self.client.ended || self.now >= self.active + LINGER)
            }
            Close::Reset if !self.client.has_sent_everything() || !self.upstream.has_sent_everything() => {
                self.end_by.get_or_insert(self.now + self.port.limits().client_timeout);
                false
            }
            Close::Reset | Close::Abort => {
                if close == Close::Reset && self.permit.is_some() && self.client.broken() && !self.upstream.broken() {
                    self.port.gate().stay_unsure(self.protocol.wait_after_reset());
                }
                self.client.reset();
                self.upstream.reset();
                true
            }
        }
    }

    /// When [`Relay::expire`] is due.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let own = match self.close {
            None => self.protocol.deadline(&self.port, self.quiet_since()),
            Some(_) if self.quiet_since().is_none() => None,
            Some(Close::Reset) => Some(self.now + LOOK_EVERY),
            Some(_) => Some(self.active + LINGER),
        };
        [self.stalls_at(), own].into_iter().flatten().min()
    }

    /// When bytes last moved, unless some wait to be sent.
    fn quiet_since(&self) -> Option<Instant> {
        (self.client.owed() + self.upstream.owed() == 0).then_some(self.active)
    }

    /// When a closed pod gives up on an end that takes no bytes.
    fn stalls_at(&self) -> Option<Instant> {
        let (gate, limits) = (self.port.gate(), self.port.limits());
        if self.client.owed() > 0 {
            gate.while_closed(self.active, limits.client_timeout)
        } else if self.upstream.owed() > 0 {
            gate.while_closed(self.active, limits.idle_timeout)
        } else {
            self.end_by
        }
    }

    pub(super) fn expire(&mut self, cx: &mut Context<'_>, buffers: &mut Buffers) {
        if self.stalls_at().is_none_or(|at| at > self.now) {
            let active = self.quiet_since();
            self.tell(cx, buffers, |protocol, turn| protocol.expired(active, turn));
            self.active = self.now;
        } else if self.client.owed() > 0 {
            self.port.counters.slow.inc();
            self.break_off("its client stopped reading");
        } else {
            self.break_off("the application stopped reading");
        }
    }
}
