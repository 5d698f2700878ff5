//! Runs the hooks that the machine asks for, and `on-start`, which it does not know.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use drainwell_protocol::hooks::{Entry, HookRequest, HookStatus};
use drainwell_protocol::machine::{Job, JobOutcome, Machine, Task};
use drainwell_protocol::status::State;
use tokio::sync::Mutex;

use super::Control;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct HookState {
    /// Held by whichever hook runs, so that the application never sees two at once.
    running: Mutex<()>,
    may_start: Cell<bool>,
    start_problem: RefCell<Option<String>>,
}

/// The pauses between tries: short at first, then ever longer.
pub(super) fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PAUSE), |pause| Some((*pause * 2).min(LONGEST_PAUSE)))
}

impl Control {
    /// Lets `on-start` run with no word from a coordinator, for a sidecar that has none.
    pub fn start_alone(&self) {
        self.hook_state.may_start.set(true);
    }

    pub(super) fn obey(&self, number: u64, hook_request: HookRequest) {
        self.hook_state.may_start.set(hook_request.start);
        self.change(|machine| machine.set_exit(hook_request.exit));
        if let Some(check) = hook_request.correction {
            self.correct(number, check);
        }
    }

    pub(super) fn hook_status(&self) -> HookStatus {
        let (machine, mut status) = (self.machine.borrow(), HookStatus::default());
        status.starting = !self.hooks.settings.on_start.is_empty() && !machine.notes().started;
        status.start_problem.clone_from(&self.hook_state.start_problem.borrow());
        status.unproven_check = self.unproven_check();
        status.lost = machine.notes().losses.total();
        status
    }

    pub(super) async fn run_job(&self, job: Job) -> JobOutcome {
        let settings = &self.hooks.settings;
        let entry = match job.task {
            Task::Check => return self.check(job).await,
            Task::OnClose(index) => &settings.on_close[index],
            Task::OnPrepare(index) => &settings.on_prepare[index],
            Task::OnCancel(index) => &settings.on_cancel[index],
            Task::OnSeal(index) => &settings.on_seal[index],
        };
        if matches!(job.task, Task::OnClose(0) | Task::OnPrepare(0)) {
            // A flush may itself lose something.
            self.start_counting_losses().await;
        }
        let _running = self.hook_state.running.lock().await;
        match self.set_restart_lock() {
            Ok(()) => self.hooks.run(entry).await,
            Err(detail) => JobOutcome { detail, ..JobOutcome::default() },
        }
    }

    pub(super) fn set_restart_lock(&self) -> Result<(), String> {
        self.hooks.restart_lock.set(self.machine.borrow().forbids_restart())
    }

    /// Runs `on-start` until it has succeeded, but only while the pod is open and known to stay.
    pub(super) async fn start_up(self: Rc<Self>) {
        if !self.hook_status().starting {
            return;
        }
        for entry in self.hooks.settings.on_start.iter() {
            for pause in pauses() {
                let outcome = self.try_to_start(entry).await;
                self.counters.count_start(outcome.ok);
                let problem = (!outcome.ok).then(|| format!("on-start failed: {}", outcome.detail));
                let earlier = self.hook_state.start_problem.replace(problem.clone());
                let Some(problem) = problem else {
                    tracing::info!("{}", outcome.detail);
                    break;
                };
                if earlier.as_ref() != Some(&problem) {
                    tracing::warn!("{problem}");
                }
                tokio::time::sleep(pause).await;
            }
        }
        self.change(|machine| machine.notes_mut().started = true);
    }

    async fn try_to_start(&self, entry: &Entry) -> JobOutcome {
        let is_allowed = |machine: &Machine| self.hook_state.may_start.get() && machine.state() == State::Open;
        loop {
            self.until(|machine| is_allowed(machine).then_some(())).await;
            let _running = self.hook_state.running.lock().await;
            if is_allowed(&self.machine.borrow()) {
                return self.hooks.run(entry).await;
            }
        }
    }
}
