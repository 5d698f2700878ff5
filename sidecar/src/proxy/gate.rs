//! The gate that all ports share: whether writes pass, and which are in flight.
//!
//! The sidecar has one thread, and a connection checks the gate and takes its [`Permit`] without yielding in between.
//! So once the gate is shut and the count is zero, it stays zero.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

pub use drainwell_protocol::machine::Gate as Position;
use slab::Slab;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until};

use super::write_record::{WriteRecord, Writes};

/// The record is cleared at most this often, so that a busy port does not write it twice for each request.
const CLEAR_RECORD_EVERY: Duration = Duration::from_millis(100);

pub struct Gate {
    position: Cell<Position>,
    moves: Cell<u64>,
    /// When the gate was last open, unless it is.
    closed_at: Cell<Option<Instant>>,
    shut_at: Cell<Option<Instant>>,
    /// How long after the gate shuts writes are cut. `None` is never.
    grace: Option<Duration>,
    /// When they are cut at the latest, in a pod that is being deleted.
    cut_by: Cell<Option<Instant>>,
    overdue: Cell<bool>,
    stopped_at: Cell<Option<Instant>>,
    /// When each write in flight began.
    writes: RefCell<Slab<Instant>>,
    /// How many [`Backlog`]s there are.
    backlogs: Cell<usize>,
    unsure_until: Cell<Option<Instant>>,
    cut: Cell<u64>,
    moved: Cell<u64>,
    pub(super) record: WriteRecord,
    watchers: RefCell<Slab<Waker>>,
    /// Wakes the listeners when the gate moves, or when what lies behind it comes or goes.
    pub(super) changed: Notify,
    /// Wakes the state machine when the count may have reached zero behind a shut gate.
    pub quiet: Notify,
    /// Wakes the task that clears the record.
    idle: Notify,
}

/// One write in flight.
pub struct Permit {
    gate: Rc<Gate>,
    key: usize,
}

/// A place where writes may be on their way that nobody has counted yet: the backlog of a raw TCP listener, or an HTTP/2
/// connection whose client has not heard that it is to leave. A shut gate waits for it as for a write.
pub struct Backlog(Rc<Gate>);

/// Has a task woken whenever the gate moves or writes become overdue.
pub struct Watch {
    gate: Rc<Gate>,
    key: usize,
}

impl Gate {
    pub fn start(position: Position, grace: Option<Duration>, record: WriteRecord) -> Rc<Self> {
        let gate = Rc::new(Self {
            position: Cell::new(position),
            moves: Cell::new(0),
            closed_at: Cell::new((position != Position::Open).then(Instant::now)),
            shut_at: Cell::new((position == Position::Shut).then(Instant::now)),
            grace,
            cut_by: Cell::new(None),
            overdue: Cell::new(false),
            stopped_at: Cell::new(None),
            writes: RefCell::default(),
            backlogs: Cell::new(0),
            unsure_until: Cell::new(None),
            cut: Cell::new(0),
            moved: Cell::new(0),
            record,
            watchers: RefCell::default(),
            changed: Notify::new(),
            quiet: Notify::new(),
            idle: Notify::new(),
        });
        spawn_local(Rc::clone(&gate).keep_grace());
        spawn_local(Rc::clone(&gate).keep_record());
        gate
    }

    pub fn position(&self) -> Position {
        self.position.get()
    }

    /// How often the gate has moved. A connection compares this with what it last saw.
    pub(super) fn moves(&self) -> u64 {
        self.moves.get()
    }

    pub(super) fn shut_at(&self) -> Option<Instant> {
        self.shut_at.get()
    }

    /// When a limit that applies only to a closed pod runs out, if it is counted from `since`.
    pub(super) fn while_closed(&self, since: Instant, limit: Duration) -> Option<Instant> {
        self.closed_at.get().map(|closed_at| closed_at.max(since) + limit)
    }

    /// How long after the gate shuts writes are cut, as things stand.
    pub fn grace(&self) -> Option<Duration> {
        let left = self.cut_by.get().zip(self.shut_at()).map(|(by, shut_at)| by.saturating_duration_since(shut_at));
        self.grace.into_iter().chain(left).min()
    }

    pub fn cut_by(&self, time: Option<Instant>) {
        self.cut_by.set(time);
        self.announce();
    }

    /// The key to raise, for a write that was cut to have more time.
    pub(super) fn limiting_key(&self) -> &'static str {
        if self.grace() == self.grace { "write-grace" } else { "delete-grace" }
    }

    /// Whether the writes that are still in flight have outlasted `write-grace`, and must be cut.
    pub(super) fn overdue(&self) -> bool {
        self.overdue.get()
    }

    pub(super) fn stopped_at(&self) -> Option<Instant> {
        self.stopped_at.get()
    }

    pub(super) fn stopping(&self) -> bool {
        self.stopped_at().is_some()
    }

    pub fn set(&self, position: Position) {
        if position == self.position() || self.stopping() {
            return;
        }
        self.position.set(position);
        self.shut_at.set((position == Position::Shut).then(Instant::now));
        self.overdue.set(false);
        if position == Position::Open {
            self.closed_at.set(None);
            self.cut.set(0);
            self.moved.set(0);
        } else if self.closed_at.get().is_none() {
            self.closed_at.set(Some(Instant::now()));
        }
        self.announce();
    }

    /// Shuts the gate for good, because the process is ending.
    pub fn stop(&self) {
        self.set(Position::Shut);
        self.stopped_at.set(Some(Instant::now()));
        self.announce();
    }

    /// The writes that may still be reaching the application.
    pub fn in_flight(&self) -> u64 {
        let hidden = self.shut_at().is_some() && (self.backlogs.get() > 0 || self.unsure_until().is_some());
        self.permits().max(usize::from(hidden)) as u64
    }

    /// The writes that have a connection, which the process should not end under.
    pub fn permits(&self) -> usize {
        self.writes.borrow().len()
    }

    pub fn oldest_write(&self) -> Duration {
        self.writes.borrow().iter().map(|(_, began)| *began).min().map_or(Duration::ZERO, |began| began.elapsed())
    }

    /// The writes that were broken off since the gate was last open.
    pub fn writes_cut(&self) -> u64 {
        self.cut.get()
    }

    /// The connections that `connections: move` has ended since then.
    pub fn connections_moved(&self) -> u64 {
        self.moved.get()
    }

    pub(super) fn count_moved(&self) {
        self.moved.update(|n| n + 1);
    }

    /// Whether this process, or an earlier one of the same pod, has let in any write.
    pub fn has_passed_a_write(&self) -> bool {
        self.record.get() != Writes::NoneEver
    }

    pub(super) fn admit(self: &Rc<Self>, now: Instant) -> Permit {
        self.record.set(Writes::InFlight);
        Permit { gate: Rc::clone(self), key: self.writes.borrow_mut().insert(now) }
    }

    pub(super) fn watch(self: &Rc<Self>, waker: &Waker) -> Watch {
        Watch { gate: Rc::clone(self), key: self.watchers.borrow_mut().insert(waker.clone()) }
    }

    pub(super) fn backlog(self: &Rc<Self>) -> Backlog {
        self.backlogs.update(|n| n + 1);
        Backlog(Rc::clone(self))
    }

    pub(super) fn count_cut(&self) {
        if self.position() != Position::Open {
            self.cut.update(|n| n + 1);
        }
    }

    /// A write was broken off, so the application will never say when it is done with it. It counts for this long,
    /// and for no longer than `write-grace`.
    pub(super) fn stay_unsure(&self, wait: Duration) {
        let wait = wait.min(self.grace.unwrap_or(wait).max(super::SETTLE));
        self.unsure_until.set(self.unsure_until.get().max(Some(Instant::now() + wait)));
    }

    pub fn unsure_until(&self) -> Option<Instant> {
        self.unsure_until.get().filter(|&until| until > Instant::now())
    }

    /// Notes on disk that nothing is in flight, if that is so.
    pub fn clear_record(&self) {
        if self.permits() == 0 && self.unsure_until().is_none() && self.record.get() == Writes::InFlight {
            self.record.set(Writes::Finished);
        }
    }

    fn announce(&self) {
        self.moves.update(|n| n + 1);
        self.changed.notify_waiters();
        for (_, waker) in &*self.watchers.borrow() {
            waker.wake_by_ref();
        }
    }

    async fn keep_grace(self: Rc<Self>) {
        loop {
            match self.shut_at().zip(self.grace()).filter(|_| !self.overdue()).map(|(at, grace)| at + grace) {
                None => self.changed.notified().await,
                Some(due) if due > Instant::now() => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                Some(_) => {
                    self.overdue.set(true);
                    self.announce();
                }
            }
        }
    }

    async fn keep_record(self: Rc<Self>) {
        loop {
            self.idle.notified().await;
            while let Some(until) = self.unsure_until() {
                sleep_until(until).await;
            }
            self.clear_record();
            sleep(CLEAR_RECORD_EVERY).await;
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.gate.writes.borrow_mut().remove(self.key);
        if self.gate.permits() == 0 {
            self.gate.idle.notify_one();
            if self.gate.position() == Position::Shut {
                self.gate.quiet.notify_one();
            }
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.0.backlogs.update(|n| n - 1);
        if self.0.position() == Position::Shut {
            self.0.quiet.notify_one();
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.gate.watchers.borrow_mut().remove(self.key);
    }
}
