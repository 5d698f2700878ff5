//! Drives the state machine: moves the gate, saves the state and runs the jobs that it asks for.

mod check;
mod deletion;
mod hooks;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use drainwell_protocol::machine::{Answer, Call, Job, Machine, PATIENCE, Step, Stored, Task};
use drainwell_protocol::status::Status;
use drainwell_protocol::token::ExtraClaims;
use tokio::sync::Notify;
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::{Instant, sleep_until, timeout};

use crate::hooks::Hooks;
use crate::metrics::Counters;
use crate::proxy::Proxy;
use crate::store::Store;
use crate::{clock, pod_epoch};

const READ_EPOCH_EVERY: Duration = Duration::from_secs(1);

pub struct Control {
    machine: RefCell<Machine>,
    proxy: Rc<Proxy>,
    store: Arc<Store>,
    hooks: Hooks,
    hook_state: hooks::HookState,
    check_state: check::CheckState,
    reporting: deletion::Reporting,
    counters: Rc<Counters>,
    /// The number of the newest extra claims.
    extra_claims_number: Cell<u64>,
    /// The same among those that said that the pod is terminating.
    notice_number: Cell<u64>,
    /// Wakes [`Control::run`].
    wake: Notify,
    /// Wakes everybody who waits for the machine.
    changed: Notify,
}

impl Control {
    pub fn new(machine: Machine, proxy: Rc<Proxy>, store: Store, hooks: Hooks, counters: Rc<Counters>) -> Self {
        let (wake, changed) = (Notify::new(), Notify::new());
        Self {
            machine: RefCell::new(machine),
            proxy,
            store: Arc::new(store),
            hooks,
            hook_state: hooks::HookState::default(),
            check_state: check::CheckState::default(),
            reporting: deletion::Reporting::default(),
            counters,
            extra_claims_number: Cell::new(0),
            notice_number: Cell::new(0),
            wake,
            changed,
        }
    }

    pub fn status(&self) -> Status {
        let (gate, machine) = (&self.proxy.gate, self.machine.borrow());
        Status {
            no_writes: machine.had_no_work_but_writes() && !gate.has_passed_a_write(),
            has_passed_a_write: gate.has_passed_a_write(),
            oldest_write_ms: u64::try_from(gate.oldest_write().as_millis()).unwrap_or(u64::MAX),
            writes_cut: gate.writes_cut(),
            connections_moved: gate.connections_moved(),
            extra_claims_number: self.extra_claims_number.get(),
            hooks: self.hook_status(),
            ..machine.status(clock::now(), gate.in_flight())
        }
    }

    /// The page that Prometheus scrapes.
    pub fn metrics(&self) -> String {
        self.counters.render(&self.status(), &self.proxy.budget)
    }

    /// Takes what the coordinator says beside a call, unless it is a replay or has been overtaken. Says whether it did.
    pub fn take_extra_claims(&self, extra_claims: ExtraClaims) -> bool {
        // A pod that is terminating stays so, and whoever says that knows more than anyone who has not.
        let is_notice = extra_claims.hooks.terminating.is_some();
        let last = if is_notice { &self.notice_number } else { &self.extra_claims_number };
        if extra_claims.number <= last.get() {
            return false;
        }
        last.set(extra_claims.number);
        self.extra_claims_number.update(|number| number.max(extra_claims.number));
        self.change(|machine| machine.take_notice(&extra_claims.hooks, clock::now()));
        self.obey(extra_claims.number, extra_claims.hooks);
        self.proxy.set_peers(extra_claims.peers);
        true
    }

    pub fn ready(&self) -> bool {
        self.machine.borrow().ready()
    }

    /// Makes a call and waits for its answer. The transition runs elsewhere, so dropping this future aborts nothing.
    pub async fn call(&self, call: &Call) -> Answer {
        let ticket = self.change(|machine| machine.call(call, clock::now()));
        let answer = timeout(PATIENCE, self.until(|machine| machine.answer(&ticket))).await;
        answer.unwrap_or_else(|_| self.machine.borrow().timed_out())
    }

    /// Never returns.
    pub async fn run(self: Rc<Self>) {
        let gate = &self.proxy.gate;
        let mut logged = None;
        self.restore_correction();
        spawn_local(Rc::clone(&self).start_up());
        spawn_local(Rc::clone(&self).try_check());
        spawn_local(Rc::clone(&self).watch_losses());
        spawn_local(Rc::clone(&self).note_listening());
        loop {
            // Read before the count, so that the wait cannot run out in between and be missed.
            let unsure_until = gate.unsure_until();
            let now = clock::now();
            let step = self.machine.borrow_mut().next(now, gate.in_flight());
            gate.set(self.machine.borrow().gate());
            // A failure is reported by the next hook or check, which tries again.
            let _ = self.set_restart_lock();
            self.hurry_writes(now);
            self.report_deletion();
            self.changed.notify_waiters();
            self.log_change(&mut logged);
            match step {
                Step::Save(stored) => drop(spawn_local(Rc::clone(&self).save(stored))),
                Step::Run(job) => drop(spawn_local(Rc::clone(&self).work(job))),
                Step::Wait(until) => {
                    let until = until.map(|at| Instant::now() + Duration::from_millis(at.saturating_sub(now.boot_ms)));
                    let until = until.into_iter().chain(unsure_until).min();
                    tokio::select! {
                        () = self.wake.notified() => {}
                        () = gate.quiet.notified() => {}
                        () = sleep_until(until.unwrap_or_else(Instant::now)), if until.is_some() => {}
                    }
                }
            }
        }
    }

    /// Reads the pod's epoch for as long as nothing else says that the pod is to drain.
    pub async fn follow_pod_epoch(self: Rc<Self>, path: PathBuf) {
        if self.machine.borrow().follows_pod_epoch() {
            tracing::warn!("the pod is to drain and no such state was saved, so it starts closed, with a new clock");
        }
        while self.machine.borrow().follows_pod_epoch() {
            if let Ok(epoch) = pod_epoch::read(&path) {
                self.change(|machine| machine.follow_pod_epoch(epoch));
            }
            tokio::time::sleep(READ_EPOCH_EVERY).await;
        }
    }

    async fn note_listening(self: Rc<Self>) {
        self.proxy.application_listens.notified().await;
        self.change(|machine| machine.notes_mut().has_listened = true);
    }

    /// A slow disk must not stall the proxy, so the write runs on another thread.
    async fn save(self: Rc<Self>, stored: Stored) {
        let store = Arc::clone(&self.store);
        let result = spawn_blocking(move || store.save(&stored)).await.unwrap_or_else(|error| Err(error.into()));
        self.counters.save_failures.inc_by(result.is_err().into());
        self.change(|machine| machine.saved(result.map_err(|error| error.to_string()), clock::now()));
    }

    async fn work(self: Rc<Self>, job: Job) {
        let outcome = tokio::select! {
            outcome = self.run_job(job) => outcome,
            outcome = self.until(|machine| machine.cuts_short(job).then(Default::default)) => outcome,
        };
        self.counters.count_hook(job.task, outcome.ok);
        if outcome.ok && job.task != Task::Check {
            tracing::info!("{}", outcome.detail);
        }
        self.change(|machine| machine.finished(job, outcome, clock::now()));
    }

    fn change<T>(&self, change: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.machine.borrow_mut();
        let result = change(&mut machine);
        self.proxy.gate.set(machine.gate());
        self.wake.notify_one();
        result
    }

    async fn until<T>(&self, found: impl Fn(&Machine) -> Option<T>) -> T {
        loop {
            if let Some(found) = found(&self.machine.borrow()) {
                return found;
            }
            self.changed.notified().await;
        }
    }

    fn log_change(&self, logged: &mut Option<Status>) {
        let status = self.status();
        if logged.as_ref().is_none_or(|last| (last.state, last.epoch) != (status.state, status.epoch)) {
            tracing::info!("{} at epoch {}", status.state, status.epoch);
        }
        if let Some(problem) = &status.problem
            && logged.as_ref().is_none_or(|last| last.problem != status.problem)
        {
            tracing::warn!("{problem}");
        }
        *logged = Some(status);
    }
}
