//! The one memory budget: the heap as the allocator counts it, and an estimate of what the kernel holds for sockets.
//!
//! The kernel charges socket buffers to the container too. A socket's buffers are capped, and they fill only while its
//! other end is not reading, so a socket is charged for them from when a write blocks until it has caught up.

use std::alloc::System;
use std::cell::Cell;

use cap::Cap;

use super::pipe::READ_SIZE;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// The kernel's own structures for one socket.
const SOCKET_COST: usize = 4 << 10;
/// What a slow reader does not take of a read has to be held. So the more sockets are blocked, the smaller the reads.
const READ_SIZES: [(usize, usize); 3] = [(2, READ_SIZE), (16, 32 << 10), (256, 16 << 10)];
const SMALLEST_READ: usize = 4 << 10;

/// How much of the budget is in use. Each level adds to the measures of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    Low,
    /// Past a quarter: idle clients give up their connections to the application.
    Rising,
    /// Past three quarters: new connections are refused.
    High,
    /// Past seven eighths: new requests are refused.
    Critical,
    /// Past all of it: whatever needs more is broken off.
    Spent,
}

pub struct Budget {
    bytes: usize,
    /// The sockets that the limit on open files leaves room for.
    max_sockets: usize,
    sockets: Cell<usize>,
    blocked_sockets: Cell<usize>,
    blocked_bytes: Cell<usize>,
}

impl Budget {
    /// A quarter of the container's limit is left for the program itself, and for the allocator's waste.
    pub fn new(memory_limit: u64, max_sockets: usize) -> Self {
        Self {
            bytes: usize::try_from(memory_limit / 4 * 3).unwrap_or(usize::MAX),
            max_sockets,
            sockets: Cell::new(0),
            blocked_sockets: Cell::new(0),
            blocked_bytes: Cell::new(0),
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn used(&self) -> usize {
        HEAP.allocated() + self.sockets.get() * SOCKET_COST + self.blocked_bytes.get()
    }

    pub(super) fn pressure(&self) -> Pressure {
        let (used, eighth, sockets) = (self.used(), self.bytes / 8, self.sockets.get());
        if used > self.bytes {
            Pressure::Spent
        } else if used > 7 * eighth {
            Pressure::Critical
        } else if used > 6 * eighth || sockets + 2 > self.max_sockets {
            Pressure::High
        } else if used > 2 * eighth || sockets > self.max_sockets / 4 * 3 {
            Pressure::Rising
        } else {
            Pressure::Low
        }
    }

    /// The most to read at once.
    pub(super) fn read_size(&self) -> usize {
        let blocked = self.blocked_sockets();
        READ_SIZES.iter().find(|(below, _)| blocked < *below).map_or(SMALLEST_READ, |(_, size)| *size)
    }

    pub(super) fn blocked_sockets(&self) -> usize {
        self.blocked_sockets.get()
    }

    pub(super) fn socket_opened(&self) {
        self.sockets.update(|n| n + 1);
    }

    pub(super) fn socket_closed(&self) {
        self.sockets.update(|n| n - 1);
    }

    pub(super) fn socket_blocked(&self, bytes: usize) {
        self.blocked_sockets.update(|n| n + 1);
        self.blocked_bytes.update(|total| total + bytes);
    }

    pub(super) fn socket_unblocked(&self, bytes: usize) {
        self.blocked_sockets.update(|n| n - 1);
        self.blocked_bytes.update(|total| total - bytes);
    }
}
