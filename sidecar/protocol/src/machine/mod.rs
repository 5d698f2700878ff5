//! A pod's drain as a state machine. Time is passed in, and every effect is asked of the caller.
//!
//! The caller's loop:
//!
//! 1. Call [`Machine::next`], set the gate to [`Machine::gate`], and start the [`Step`]. Repeat until it says to wait.
//! 2. Report a save with [`Machine::saved`] and a job with [`Machine::finished`], whenever they end.
//! 3. Hand a request to [`Machine::call`], then ask [`Machine::answer`] after each change, for up to [`PATIENCE`].
//!
//! Go back to 1 after 2 and 3, when the wait is over, and when the last write in flight ends. After a crash, begin
//! again with [`Machine::start`] and the last state that reached the disk.

mod calls;
mod deletion;
mod hooks;
mod recovery;
mod steps;
mod stored;

use std::time::Duration;

pub use calls::{Answer, Call, Ticket};
use deletion::Deletion;
pub use deletion::Waiter;
pub use hooks::Notes;
use hooks::Options;
pub use steps::{Job, JobOutcome, Step, Task};
use stored::Phase;
pub use stored::Stored;

use crate::hooks::{Exit, Losses};
use crate::status::{Check, State, Status};

/// How long a call waits for its transition before it is answered 503.
pub const PATIENCE: Duration = Duration::from_secs(4);

/// What the machine needs to know of the pod and its settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MachineConfig {
    pub uid: String,
    /// Changes whenever the boot clock starts again.
    pub boot_id: String,
    /// Whether any port is gated. If not, ingest is stopped by hooks alone.
    pub gated: bool,
    pub shed_ms: u64,
    /// How many calls each hook has.
    pub on_close: usize,
    pub on_prepare: usize,
    pub on_cancel: usize,
    pub on_seal: usize,
    /// Whether there is a `drained-when`.
    pub check: bool,
}

/// The time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// The boot clock, which never jumps. All waiting is measured on it.
    pub boot_ms: u64,
    /// The wall clock in Unix seconds, used only for the timestamp.
    pub unix: u64,
}

/// What happens to a write that arrives now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// It is accepted, and its connection is closed afterwards.
    Shedding,
    Shut,
}

/// The state of one sidecar.
#[derive(Clone, Debug)]
pub struct Machine {
    config: MachineConfig,
    state: Stored,
    /// The last state known to be on disk.
    disk: Stored,
    saving: Option<Stored>,
    save_failure: Option<Failure>,
    /// Why the sidecar started closed, until somebody says what they want.
    lost: Option<String>,
    /// The disk held this pod's state when the process began.
    found_state: bool,
    /// The epoch came from the pod's annotation, and no coordinator has called since.
    trusts_pod_epoch: bool,
    deletion: Deletion,
    /// Rises whenever a call changes course, so that the result of a job from before is ignored.
    turn: u64,
    busy: bool,
    hook_failure: Option<Failure>,
    /// Counts failed hooks, so that a cancel can tell its own attempt from an earlier one.
    hook_failures: u64,
    check: Option<Check>,
    /// When the reading that `check` shows began.
    check_began_ms: u64,
    check_due_ms: u64,
    seals: Seals,
    options: Options,
    /// How the application ended, while the coordinator says that it is not running.
    exit: Option<Exit>,
}

#[derive(Clone, Debug)]
struct Failure {
    problem: String,
    attempts: u32,
    permanent: bool,
    /// `None` once the sidecar has stopped retrying by itself.
    retry_ms: Option<u64>,
}

/// Seal calls are numbered, so that each is judged by a check that began after it.
#[derive(Clone, Copy, Debug, Default)]
struct Seals {
    asked: u64,
    checked: u64,
    passed: u64,
    /// When the oldest call that no check has judged yet came in.
    waiting_since_ms: u64,
    /// When a check passed too late for the call that it was made for.
    late_pass_ms: Option<u64>,
}

impl Machine {
    /// Starts from what the disk held: nothing, a state, or why it could not be read.
    pub fn start(config: MachineConfig, found: Result<Option<Stored>, String>, now: Now) -> Self {
        let fresh = Stored::open(&config.uid, &config.boot_id);
        let found_state = matches!(&found, Ok(Some(stored)) if stored.uid == config.uid);
        let (disk, lost) = match found {
            Ok(stored) => (stored.filter(|stored| stored.uid == config.uid).unwrap_or(fresh), None),
            Err(why) => (fresh, Some(format!("started closed because the saved state is unreadable: {why}"))),
        };
        let mut state = disk.clone();
        if lost.is_some() {
            state.prepared = true;
            state.phase = Phase::Finishing;
        }
        if let Phase::Shedding { .. } = state.phase {
            // The connections ended with the process, and the gate may have been shut already.
            state.phase = Phase::Finishing;
        }
        if std::mem::take(&mut state.closed_by_deletion) && state.epoch.is_multiple_of(2) {
            // The kubelet restarts nothing in a deleted pod, so the hook had run for a failed probe.
            state.phase = Phase::Reopening { hook: 0 };
        }
        if let Some(clock) = state.phase.clock_mut().filter(|c| disk.boot_id != config.boot_id || c.at_ms > now.boot_ms)
        {
            // How long the node ran after the last save, and how long it was down, is unknown and not counted.
            clock.at_ms = now.boot_ms;
        }
        state.boot_id.clone_from(&config.boot_id);
        Self {
            config,
            state,
            disk,
            saving: None,
            save_failure: None,
            lost,
            found_state,
            trusts_pod_epoch: false,
            deletion: Deletion::default(),
            turn: 0,
            busy: false,
            hook_failure: None,
            hook_failures: 0,
            check: None,
            check_began_ms: 0,
            check_due_ms: 0,
            seals: Seals::default(),
            options: Options::default(),
            exit: None,
        }
    }

    pub fn gate(&self) -> Gate {
        match self.state.phase {
            Phase::Open | Phase::Closing { is_shut: false, .. } => Gate::Open,
            Phase::Shedding { .. } => Gate::Shedding,
            Phase::Closing { is_shut: true, .. }
            | Phase::Finishing
            | Phase::Preparing { .. }
            | Phase::Draining { .. }
            | Phase::Sealing { .. }
            | Phase::Sealed { .. }
            | Phase::Reopening { .. } => Gate::Shut,
        }
    }

    /// Whether the pod is closed, and only a write through its gate could have given the application any work.
    ///
    /// One that has ever been up may have fetched work by itself. One that is down cannot answer `on-close`, so the
    /// gate need not be shut yet.
    pub fn had_no_work_but_writes(&self) -> bool {
        let is_closed = self.gate() == Gate::Shut || matches!(self.state.phase, Phase::Closing { .. });
        self.config.gated && is_closed && !self.state.hooks.has_listened && !self.state.hooks.check_works
    }

    /// Whether `/ready` succeeds.
    pub fn ready(&self) -> bool {
        !self.state.held
    }

    /// The state as reported. Progress that a crash could still undo is left out.
    pub fn state(&self) -> State {
        let durable = |clock: stored::Clock| self.disk.phase.running().is_some_and(|c| c.timestamp == clock.timestamp);
        match self.state.phase {
            Phase::Open => State::Open,
            Phase::Reopening { .. } => State::Reopening,
            Phase::Draining { clock } if durable(clock) => State::Draining,
            Phase::Sealed { clock } if durable(clock) && matches!(self.disk.phase, Phase::Sealed { .. }) => {
                State::Sealed
            }
            Phase::Sealing { clock, .. } | Phase::Sealed { clock } if durable(clock) => State::Sealing,
            Phase::Closing { .. }
            | Phase::Shedding { .. }
            | Phase::Finishing
            | Phase::Preparing { .. }
            | Phase::Draining { .. }
            | Phase::Sealing { .. }
            | Phase::Sealed { .. } => State::Closing,
        }
    }

    pub fn status(&self, now: Now, in_flight: u64) -> Status {
        let state = self.state();
        let clock = self.state.phase.running().filter(|_| state != State::Closing);
        let failure = self.save_failure.as_ref().or(self.hook_failure.as_ref());
        // A cancel at a new epoch must not be reported under the old one, where it would read as a cancel by hand.
        let turning = self.state.epoch != self.disk.epoch && matches!(state, State::Open | State::Reopening);
        let (state, epoch) = if turning { (State::Reopening, self.state.epoch) } else { (state, self.disk.epoch) };
        Status {
            timestamp: clock.map_or(0, |clock| clock.timestamp),
            state,
            epoch,
            elapsed_ms: clock.map_or(0, |clock| clock.elapsed_ms(now)),
            restarts: self.state.restarts,
            held: self.state.held,
            in_flight,
            check: self.check.clone().filter(|_| clock.is_some()),
            problem: failure.map(|failure| failure.problem.clone()).or_else(|| self.lost.clone()),
            permanent: self.hook_failure.as_ref().is_some_and(|failure| failure.permanent),
            ..Status::default()
        }
    }

    fn is_saved(&self) -> bool {
        self.saving.is_none() && self.save_failure.is_none() && self.state == self.disk
    }

    /// Changes course, forgetting what was under way.
    fn turn_to(&mut self, phase: Phase) {
        self.state.phase = phase;
        self.turn += 1;
        self.hook_failure = None;
        self.check = None;
        self.check_due_ms = 0;
        self.seals.checked = self.seals.asked;
        self.seals.late_pass_ms = None;
        if phase == Phase::Open {
            self.state.prepared = false;
            self.state.held = false;
            self.state.closed_by_deletion = false;
            self.state.hooks.losses = Losses::default();
        }
    }
}
