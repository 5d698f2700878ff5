//! The memory budget: the heap as the allocator counts it, and what the kernel holds for sockets, which it charges to
//! the container too.
//!
//! Nobody is refused for want of memory. Bytes pile up only where an end has stopped reading, so as they do, everybody
//! reads in smaller pieces, and then gets a small receive buffer. If that is not enough, the connections
//! that hold the most are broken off, and after them those that have been idle the longest.

use std::alloc::System;
use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use cap::Cap;
use slab::Slab;
use tokio::time::Instant;

use super::pipe::READ_SIZE;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// The kernel's own structures for one socket.
const SOCKET_COST: usize = 4 << 10;
/// What the budget gains when an idle connection ends: its two sockets, and its task.
const CONNECTION_COST: usize = 2 * SOCKET_COST + (2 << 10);
const SMALLEST_READ: usize = 4 << 10;
/// Connections that differ by less than this hold about the same.
const HOARD_STEP: usize = 16 << 10;
const WARN_EVERY: Duration = Duration::from_secs(10);

/// How much of the budget is in use, for the connections that `h2` serves. They hold windows of their own, and give way
/// before any other connection has to. Each level adds to the measures of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    Low,
    /// Past three quarters: new connections are wires instead.
    High,
    /// Past seven eighths: new streams are refused.
    Critical,
    /// Past fifteen sixteenths: a stream that needs more is broken off.
    Spent,
}

pub struct Budget {
    /// `None` if the container has no limit.
    limit: Option<usize>,
    /// The sockets that the limit on open files leaves room for.
    max_sockets: usize,
    sockets: Cell<usize>,
    /// The sums over all shares: of their claims, and of what the kernel charges them.
    held: Cell<usize>,
    in_kernel: Cell<usize>,
    shares: RefCell<Slab<Holder>>,
    /// How many connections have been told to end, and have yet to.
    evicting: Cell<usize>,
    warned_at: Cell<Option<Instant>>,
    is_short: Cell<bool>,
}

/// What one connection holds beyond its own structures, and how much it would be missed.
#[derive(Clone, Copy)]
pub struct Usage {
    pub on_heap: usize,
    pub in_kernel: usize,
    /// By how much the kernel has grown its receive buffers.
    pub buffer_growth: usize,
    /// No request is open on it.
    pub is_idle: bool,
    pub active: Instant,
}

struct Holder {
    usage: Usage,
    waker: Waker,
    is_evicted: bool,
}

/// One connection's place in the budget.
pub struct Share {
    budget: Rc<Budget>,
    key: usize,
}

/// Counts a socket, and its file descriptor, for as long as it lives.
pub struct CountedSocket(Rc<Budget>);

impl Budget {
    /// An eighth of the container's limit, and at least 8 MiB, is left for the program and the allocator's waste.
    pub fn new(memory_limit: Option<u64>, max_sockets: usize) -> Self {
        let usable = |limit: u64| limit - (limit / 8).max((limit / 2).min(8 << 20));
        Self {
            limit: memory_limit.and_then(|limit| usize::try_from(usable(limit)).ok()),
            max_sockets,
            sockets: Cell::new(0),
            held: Cell::new(0),
            in_kernel: Cell::new(0),
            shares: RefCell::default(),
            evicting: Cell::new(0),
            warned_at: Cell::new(None),
            is_short: Cell::new(false),
        }
    }

    pub fn limit(&self) -> Option<usize> {
        self.limit
    }

    pub fn used(&self) -> usize {
        HEAP.allocated() + self.sockets.get() * SOCKET_COST + self.in_kernel.get()
    }

    pub(super) fn pressure(&self) -> Pressure {
        match self.limit.map_or(0, |limit| self.used() / (limit / 16)) {
            ..12 => Pressure::Low,
            12..14 => Pressure::High,
            14 => Pressure::Critical,
            15.. => Pressure::Spent,
        }
    }

    /// The most to read at once, since all that a slow reader does not take of it has to be held.
    pub(super) fn read_size(&self) -> usize {
        ((self.free() / 3).saturating_sub(self.held.get()) / 16).clamp(SMALLEST_READ, READ_SIZE)
    }

    pub(super) fn is_short(&self) -> bool {
        self.is_short.get()
    }

    pub fn count_socket(self: &Rc<Self>) -> CountedSocket {
        self.sockets.update(|n| n + 1);
        CountedSocket(Rc::clone(self))
    }

    pub(super) fn share(self: &Rc<Self>, waker: &Waker, now: Instant) -> Share {
        let holder = Holder {
            usage: Usage { on_heap: 0, in_kernel: 0, buffer_growth: 0, is_idle: true, active: now },
            waker: waker.clone(),
            is_evicted: false,
        };
        Share { budget: Rc::clone(self), key: self.shares.borrow_mut().insert(holder) }
    }

    fn free(&self) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.used()))
    }

    /// Memory is short from when connections hold half as much as is free, until they hold a quarter as much.
    fn judge_shortage(&self) {
        let was_short = self.is_short();
        self.is_short.set(self.held.get() > self.free() / if was_short { 4 } else { 2 });
        if self.is_short() && !was_short {
            // An idle connection's buffer could fill at any moment too.
            self.shares.borrow().iter().for_each(|(_, holder)| holder.waker.wake_by_ref());
        }
    }

    /// Picks the connections that must end, if the budget is overdrawn.
    fn evict(&self) {
        let extra_bytes = self.limit.map_or(0, |limit| self.used().saturating_sub(limit));
        let extra_sockets = self.sockets.get().saturating_sub(self.max_sockets);
        if (extra_bytes == 0 && extra_sockets == 0) || self.evicting.get() > 0 {
            return;
        }
        let hoard = |usage: Usage| if extra_bytes > 0 { usage.bytes() / HOARD_STEP } else { 0 };
        let mut shares = self.shares.borrow_mut();
        let mut holders: Vec<_> = shares.iter_mut().map(|(_, holder)| holder).collect();
        holders.sort_by_key(|&&mut Holder { usage, .. }| (Reverse(hoard(usage)), !usage.is_idle, usage.active));
        // A few more idle ones go than have to, so that the next newcomer does not start this again.
        let (mut freed, mut spare) = (0, holders.len() / 64);
        for holder in holders {
            if freed >= extra_bytes && 2 * self.evicting.get() >= extra_sockets {
                if spare == 0 || !holder.usage.is_idle {
                    break;
                }
                spare -= 1;
            }
            freed += holder.usage.bytes() + CONNECTION_COST;
            holder.is_evicted = true;
            holder.waker.wake_by_ref();
            self.evicting.update(|n| n + 1);
        }
        if self.evicting.get() > 0 && self.warned_at.get().is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            self.warned_at.set(Some(Instant::now()));
            let shortage =
                if extra_bytes > 0 { "memory; raise its limit with sidecar-resources" } else { "file descriptors" };
            tracing::warn!("breaking off connections, as the sidecar is out of {shortage}");
        }
    }
}

impl Usage {
    fn bytes(self) -> usize {
        self.on_heap + self.in_kernel
    }

    /// What it may hold in a moment.
    fn claim(self) -> usize {
        self.on_heap + self.in_kernel.max(self.buffer_growth)
    }
}

impl Share {
    /// Whether others have been told to end, and should do so before this one reads any more.
    pub fn must_wait(&self) -> bool {
        self.budget.evicting.get() > 0 && !self.budget.shares.borrow()[self.key].is_evicted
    }

    /// Says what the connection holds now, and returns whether it may go on.
    pub fn report(&self, usage: Usage) -> bool {
        let budget = &self.budget;
        let before = std::mem::replace(&mut budget.shares.borrow_mut()[self.key].usage, usage);
        budget.held.update(|held| held + usage.claim() - before.claim());
        budget.in_kernel.update(|held| held + usage.in_kernel - before.in_kernel);
        budget.judge_shortage();
        budget.evict();
        !budget.shares.borrow()[self.key].is_evicted
    }
}

impl Drop for CountedSocket {
    fn drop(&mut self) {
        self.0.sockets.update(|n| n - 1);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let budget = &self.budget;
        let Holder { usage, is_evicted, .. } = budget.shares.borrow_mut().remove(self.key);
        budget.held.update(|held| held - usage.claim());
        budget.in_kernel.update(|held| held - usage.in_kernel);
        budget.evicting.update(|n| n - usize::from(is_evicted));
    }
}
