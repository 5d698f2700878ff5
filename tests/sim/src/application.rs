//! What an ingester really holds. It knows nothing of epochs or marks, so it can judge them.

use drainwell_protocol::machine::Task;

use crate::scenario::Scenario;

#[derive(Debug)]
pub struct Application {
    data: Data,
    /// When the last write landed, or will; `None` while writes can still arrive.
    last_write: Option<u64>,
    /// How long after the last write its queue is empty.
    flush_ms: u64,
    /// `on-seal` has run since it last took writes.
    sealed: bool,
    /// With no gate in front of it, it came back up after its release, and nobody can know at once.
    pub revived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Data {
    None,
    /// It has not started, but an earlier pod left undrained data on its volume.
    Inherited,
    Own,
}

impl Application {
    pub fn new(flush_ms: u64, inherits: bool) -> Self {
        let data = if inherits { Data::Inherited } else { Data::None };
        Self { data, last_write: None, flush_ms, sealed: false, revived: false }
    }

    pub fn start(&mut self) {
        self.data = Data::Own;
    }

    pub fn is_up(&self) -> bool {
        self.data == Data::Own
    }

    pub fn has_data(&self) -> bool {
        self.data != Data::None
    }

    pub fn is_taking_writes(&self) -> bool {
        self.last_write.is_none()
    }

    pub fn restart(&mut self, gated: bool, released: bool) {
        if !gated {
            self.set_intake(true, 0);
            self.revived = released;
        }
    }

    /// If this shuts the intake, a write that is under way lands at `lands`.
    pub fn set_intake(&mut self, open: bool, lands: u64) {
        self.last_write = if open { None } else { self.last_write.or(Some(lands)) };
        self.sealed &= !open;
    }

    pub fn cut_connections(&mut self, now: u64) {
        self.last_write = Some(self.last_write.map_or(now, |lands| lands.min(now)));
    }

    pub fn lands_at(&self, now: u64) -> Option<u64> {
        self.last_write.filter(|lands| *lands > now)
    }

    pub fn in_flight(&self, now: u64) -> u64 {
        u64::from(self.lands_at(now).is_some())
    }

    pub fn assume_sealed(&mut self) {
        self.sealed = true;
    }

    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Answers a hook or the drained check. Without a gate, the first hooks are what stop and start its ingest.
    pub fn run(&mut self, task: Task, scenario: &Scenario, now: u64) -> bool {
        match task {
            Task::OnPrepare(0) if !scenario.sidecar.gated => self.set_intake(false, now),
            Task::OnCancel(0) if !scenario.sidecar.gated => self.set_intake(true, now),
            Task::OnSeal(_) => self.sealed = true,
            // A queue can be empty for a moment while writes still come.
            Task::Check => return self.last_write.is_none_or(|last| now >= last + self.flush_ms),
            Task::OnPrepare(_) | Task::OnCancel(_) => {}
        }
        true
    }

    /// Why removing it now would break the promise.
    pub fn undrained(&self, scenario: &Scenario, now: u64) -> Option<&'static str> {
        match self.last_write {
            _ if !self.has_data() => None,
            None => Some("it takes writes"),
            Some(last) if now < last || u128::from(now - last) < scenario.policy.delay.as_millis() => {
                Some("its delay has not passed")
            }
            Some(last) if now < last + self.flush_ms => Some("its queue is not empty"),
            Some(_) if scenario.sidecar.on_seal > 0 && !self.sealed => Some("on-seal has not run"),
            Some(_) => None,
        }
    }
}
