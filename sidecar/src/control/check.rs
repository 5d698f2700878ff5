//! Reads `drained-when`: early, when the coordinator asks, and all through a drain. Takes corrections to it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use drainwell_protocol::hooks::{
    Entries, Entry, Handler, Progress, Purpose, Reading, UnprovenCheck, Verdict, idle_patience,
};
use drainwell_protocol::machine::{Job, JobOutcome};
use drainwell_protocol::status::State;

use super::Control;
use super::hooks::pauses;
use crate::clock;

/// Left for the answer to reach the coordinator before it stops waiting.
const WAY_BACK: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct CheckState {
    /// The check that stands in for the pod's own.
    corrected: RefCell<Option<Entries>>,
    /// The latest correction and what the pod lacks for it, if it was refused.
    refused: RefCell<Option<(String, String)>>,
    /// Why the pod's own check is unknown.
    missing: RefCell<String>,
    progress: RefCell<Progress>,
    /// The period of the drain that `progress` belongs to.
    check_period: Cell<Option<(u64, u32)>>,
}

impl Control {
    /// One round of the check during a drain.
    pub(super) async fn check(&self, job: Job) -> JobOutcome {
        loop {
            let (check, check_period, began) =
                (self.present_check(), self.machine.borrow().check_period(job), clock::now());
            let readings = self.read(&check).await;
            // An answer to another question, or from an application that has since restarted, says nothing.
            if check != self.present_check() || check_period != self.machine.borrow().check_period(job) {
                continue;
            }
            self.count_losses(&check, &readings);
            let mut progress = self.check_state.progress.borrow_mut();
            if self.check_state.check_period.replace(Some(check_period)) != Some(check_period) {
                *progress = Progress::default();
            }
            let result = progress.advance(&check, &readings, began.boot_ms, clock::now().boot_ms);
            return JobOutcome { ok: result.passing, detail: result.detail, unsupported: false };
        }
    }

    /// Whether the check passes now, leaving out what needs time or a prepare. `None` if that cannot be told soon.
    pub async fn is_idle(&self) -> Option<bool> {
        let check = self.present_check();
        let early: Vec<_> = check.iter().filter(|entry| entry.is_early()).cloned().collect();
        let patience = idle_patience(check.needs_runner()).saturating_sub(WAY_BACK);
        let readings = tokio::time::timeout(patience, self.read(&early)).await.ok()?;
        (!early.is_empty()).then(|| readings.iter().all(|reading| reading.verdict == Verdict::Holds))
    }

    /// Reads the pod's own conditions until each has had one known result. That goes on under a correction too.
    pub(super) async fn try_check(self: Rc<Self>) {
        if self.unproven_check().is_none() {
            return;
        }
        let own = self.hooks.settings.drained_when.iter();
        let mut untried: Vec<_> = own.filter(|entry| entry.is_early()).cloned().collect();
        self.check_state.missing.replace("it has not been read yet".to_owned());
        for pause in pauses() {
            let began = tokio::time::Instant::now();
            let readings = self.read(&untried).await;
            let unknown = untried.into_iter().zip(readings).filter(|(_, reading)| reading.verdict == Verdict::Unknown);
            let mut missing: Vec<_>;
            (untried, missing) = unknown.map(|(entry, reading)| (entry, reading.detail)).unzip();
            if untried.is_empty() {
                break;
            }
            missing.dedup();
            missing.truncate(3);
            self.check_state.missing.replace(missing.join("; "));
            // A costly command must not take the processor from an application that is still starting.
            tokio::time::sleep(pause.max(began.elapsed())).await;
        }
        self.change(|machine| {
            machine.notes_mut().check_works = true;
            machine.notes_mut().correction = None;
        });
        self.replace_check(None);
    }

    pub(super) fn unproven_check(&self) -> Option<UnprovenCheck> {
        let (machine, own) = (self.machine.borrow(), &self.hooks.settings.drained_when);
        if machine.notes().check_works || !own.has_early() {
            return None;
        }
        let (refused, refusal) = self.check_state.refused.borrow().clone().unzip();
        let taken = machine.notes().correction.as_ref().map(|(_, check)| check.clone());
        Some(UnprovenCheck {
            missing: self.check_state.missing.borrow().clone(),
            check: refused.or(taken).unwrap_or_else(|| own.to_string()),
            corrected: self.check_state.corrected.borrow().is_some(),
            refusal,
        })
    }

    /// Takes the template's check, if the pod's own has never worked and the pod has what the new one needs.
    pub(super) fn correct(&self, number: u64, text: String) {
        let taken = self.machine.borrow().notes().correction.as_ref().map(|(number, _)| *number);
        if self.unproven_check().is_none_or(|unproven_check| unproven_check.check == text)
            || taken.is_some_and(|taken| number <= taken)
        {
            return;
        }
        match self.usable(&text) {
            Ok(check) => {
                tracing::info!("drained-when has never worked here, so the template's is used from now on");
                self.check_state.refused.take();
                self.change(|machine| machine.notes_mut().correction = Some((number, text)));
                self.replace_check(Some(check));
            }
            Err(why) => {
                tracing::warn!("the template's drained-when cannot be used here: {why}");
                self.check_state.refused.replace(Some((text, why)));
            }
        }
    }

    /// Takes up the correction that an earlier process had.
    pub(super) fn restore_correction(&self) {
        let saved = self.machine.borrow().notes().correction.clone();
        self.replace_check(saved.and_then(|(_, text)| self.usable(&text).ok()));
    }

    /// Reads the `losses` counters as soon as a drain begins. Never returns.
    pub(super) async fn watch_losses(self: Rc<Self>) {
        loop {
            self.until(|machine| (machine.state() != State::Open).then_some(())).await;
            self.start_counting_losses().await;
            self.until(|machine| (machine.state() == State::Open).then_some(())).await;
        }
    }

    /// A counter that cannot be read now starts from its first reading by the check.
    pub(super) async fn start_counting_losses(&self) {
        let lacks = |entry: &Entry| entry.is_early() && self.machine.borrow().notes().losses.lacks(entry);
        let unread: Vec<_> = self.present_check().iter().filter(|entry| lacks(entry)).cloned().collect();
        for (entry, reading) in unread.iter().zip(self.read(&unread).await) {
            // A later reading may have been counted meanwhile, and this one would then look like a reset.
            if lacks(entry) {
                self.count_losses(std::slice::from_ref(entry), &[reading]);
            }
        }
    }

    fn count_losses(&self, entries: &[Entry], readings: &[Reading]) {
        self.change(|machine| {
            if machine.state() != State::Open {
                let losses = &mut machine.notes_mut().losses;
                entries.iter().zip(readings).for_each(|(entry, reading)| losses.count(entry, reading));
            }
        });
    }

    async fn read(&self, entries: &[Entry]) -> Vec<Reading> {
        let calls: Vec<_> = entries.iter().filter(|entry| entry.handler != Handler::Exit).cloned().collect();
        let mut readings = self.hooks.read(&calls).await;
        for (index, _) in entries.iter().enumerate().filter(|(_, entry)| entry.handler == Handler::Exit) {
            let (verdict, detail) = match self.set_restart_lock() {
                Err(why) => (Verdict::Unknown, why),
                Ok(()) if self.machine.borrow().has_exited() => (Verdict::Holds, "the application has exited".into()),
                Ok(()) => (Verdict::Fails, "the application has not exited with 0 yet".into()),
            };
            readings.insert(index, Reading::new(verdict, detail));
        }
        readings
    }

    fn present_check(&self) -> Entries {
        self.check_state.corrected.borrow().as_ref().unwrap_or(&self.hooks.settings.drained_when).clone()
    }

    fn usable(&self, correction: &str) -> Result<Entries, String> {
        let template = Entries::parse(correction, Purpose::Check, &[])?;
        self.hooks.lacks(&template).map_or_else(|| Ok(self.hooks.settings.drained_when.corrected_by(&template)), Err)
    }

    fn replace_check(&self, check: Option<Entries>) {
        let check = check.filter(|check| *check != self.hooks.settings.drained_when);
        if *self.check_state.corrected.borrow() != check {
            self.check_state.corrected.replace(check);
            self.check_state.check_period.set(None);
            self.change(drainwell_protocol::machine::Machine::check_replaced);
        }
    }
}
