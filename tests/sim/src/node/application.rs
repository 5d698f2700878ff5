//! What an ingester really holds. It knows nothing of epochs or annotations, so it can judge them.

use drainwell_protocol::machine::Task;

use crate::scenario::Scenario;

#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Application {
    /// It is running, and answers.
    is_up: bool,
    pub holds_data: bool,
    /// Its sidecar has written down that it took a write in this pod, or was up.
    pub has_writes_on_record: bool,
    /// When the last write landed, or will; `None` while writes can still arrive.
    last_write: Option<u64>,
    /// How long after the last write its queue is empty.
    pub flush_ms: u64,
    /// When `on-seal` ran, if it has since the application last took writes.
    sealed_at: Option<u64>,
    /// Until then it works off what a crash left on its disk.
    backlog_until: u64,
    /// It has answered its check, which a sidecar reads as soon as it can.
    pub has_answered: bool,
    pub defect: Option<Defect>,
}

/// What stays wrong until a person mends it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defect {
    CrashLoop,
    /// Its queue never empties.
    BackendDown,
    SealFails,
    CancelFails,
}

impl Application {
    /// `inherits` says that an earlier pod left undrained data on its volume.
    pub fn new(flush_ms: u64, inherits: bool) -> Self {
        Self { holds_data: inherits, flush_ms, ..Self::default() }
    }

    pub fn is_up(&self) -> bool {
        self.is_up
    }

    pub fn is_taking_writes(&self) -> bool {
        self.last_write.is_none()
    }

    /// A restart forgets what the hooks did. The endpoints that rollout-operator calls keep their state elsewhere.
    pub fn start(&mut self, scenario: &Scenario, now: u64) {
        (self.is_up, self.has_answered) = (true, true);
        // An application with endpoints of its own answers them only once it has read its disk back.
        self.backlog_until = self.backlog_until.min(now + if scenario.has_sidecar() { self.flush_ms } else { 0 });
        if scenario.has_sidecar() && !scenario.pod.gated {
            self.set_intake(true, 0);
        }
        self.take_writes();
    }

    /// It finds what an earlier pod left on its claim.
    pub fn inherit(&mut self) {
        (self.holds_data, self.backlog_until) = (true, u64::MAX);
    }

    /// Returns whether that has lost something.
    pub fn crash(&mut self, scenario: &Scenario, now: u64) -> bool {
        let had_unsent = self.is_up && self.has_unsent(now);
        self.is_up = false;
        self.holds_data &= scenario.has_disk();
        if had_unsent && scenario.has_disk() {
            self.backlog_until = u64::MAX;
        }
        had_unsent && !scenario.has_disk()
    }

    /// Whether it holds something that has reached nobody else.
    pub fn has_unsent(&self, now: u64) -> bool {
        let passes_writes_on_at_once = self.flush_ms == 0 && self.defect != Some(Defect::BackendDown);
        if self.is_up && !passes_writes_on_at_once {
            self.unflushed(0, now).is_some()
        } else {
            now < self.backlog_until
        }
    }

    /// If this shuts the intake, a write that is under way lands at `lands`.
    pub fn set_intake(&mut self, open: bool, lands: u64) {
        if open {
            (self.last_write, self.sealed_at) = (None, None);
            self.take_writes();
        } else {
            self.last_write.get_or_insert(lands);
        }
    }

    fn take_writes(&mut self) {
        self.has_writes_on_record |= self.is_up;
        if self.is_up && self.is_taking_writes() {
            self.holds_data = true;
        }
    }

    pub fn cut_connections(&mut self, now: u64) {
        self.last_write = Some(self.last_write.map_or(now, |lands| lands.min(now)));
    }

    /// Breaks off the write that is under way, if the intake is shut.
    pub fn cut_write(&mut self, now: u64) {
        self.last_write = self.last_write.map(|lands| lands.min(now));
    }

    pub fn last_write(&self) -> Option<u64> {
        self.last_write
    }

    pub fn in_flight(&self, now: u64) -> u64 {
        u64::from(self.last_write.is_some_and(|lands| lands > now))
    }

    pub fn is_sealed(&self) -> bool {
        self.sealed_at.is_some()
    }

    /// Answers a hook or the drained check. Without a gate, the first hooks are what stop and start its ingest.
    pub fn run(&mut self, task: Task, scenario: &Scenario, now: u64) -> bool {
        match (task, self.defect) {
            _ if !self.is_up => return false,
            (Task::OnSeal(_), Some(Defect::SealFails))
            | (Task::OnCancel(_), Some(Defect::CancelFails))
            | (Task::Check, Some(Defect::BackendDown)) => return false,
            // A queue can be empty for a moment while writes still come.
            (Task::Check, _) => {
                return self.last_write.is_none_or(|last| now >= self.backlog_until.max(last + self.flush_ms));
            }
            (Task::OnPrepare(0), _) if !scenario.pod.gated => self.set_intake(false, now),
            (Task::OnCancel(0), _) if !scenario.pod.gated => self.set_intake(true, now),
            (Task::OnSeal(_), _) => self.sealed_at = Some(now),
            _ => {}
        }
        true
    }

    /// Why removing it now would break the promise.
    pub fn undrained(&self, scenario: &Scenario, now: u64) -> Option<&'static str> {
        let is_unsealed = self.holds_data && scenario.pod.on_seal && !self.is_sealed();
        self.unflushed(scenario.policy.delay_ms, now).or(is_unsealed.then_some("on-seal has not run"))
    }

    /// The same for a drain on deletion, which does not seal.
    pub fn unflushed(&self, delay_ms: u64, now: u64) -> Option<&'static str> {
        match self.last_write {
            _ if !self.holds_data => None,
            None => Some("it takes writes"),
            Some(last) if now < last + delay_ms => Some("its delay has not passed"),
            Some(last) if now < last + self.flush_ms => Some("its queue is not empty"),
            Some(_) if now < self.backlog_until => Some("it has a backlog from a crash"),
            Some(_) if self.defect == Some(Defect::BackendDown) => Some("its backend is down"),
            Some(_) => None,
        }
    }
}
