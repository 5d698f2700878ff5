//! What each request does to the machine, and when it can be answered.

use std::time::Duration;

use super::stored::Phase;
use super::{Machine, Now};
use crate::duration;
use crate::token::{Action, Claims};

/// A request that has passed authentication.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// From the coordinator, for this pod.
    Signed(Claims),
    /// From a person or rollout-operator. It has no epoch.
    ByHand(Action),
}

/// A call that waits for its answer. Dropping it undoes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket(Wanted);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Wanted {
    Refusal(String),
    Status,
    Draining,
    Sealed { number: u64, turn: u64, epoch: u64 },
    Open { failures: u64 },
}

/// How a call ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// 200.
    Done,
    /// 409, with the reason.
    Refused(String),
    /// 503, with the reason: worth asking again.
    Unavailable(String),
}

impl Machine {
    /// Takes a request. Its effect goes on whether or not anybody waits for the answer.
    pub fn call(&mut self, call: &Call, now: Now) -> Ticket {
        if *call == Call::ByHand(Action::Cancel) {
            self.forget_ended_deletion();
        }
        let wanted = match call {
            Call::Signed(Claims { action: Action::Cancel | Action::Seal, .. }) | Call::ByHand(Action::Cancel)
                if self.is_being_deleted() =>
            {
                Wanted::Refusal("the pod is being deleted".to_owned())
            }
            Call::Signed(Claims { action: Action::Cancel, .. }) | Call::ByHand(Action::Cancel)
                if self.options.irreversible && self.state.prepared =>
            {
                Wanted::Refusal("its hooks cannot be undone, so this pod can only be replaced".to_owned())
            }
            Call::Signed(claims) => self.signed(claims, now),
            Call::ByHand(Action::Status) => Wanted::Status,
            Call::ByHand(Action::Prepare) => {
                self.state.closed_by_deletion = false;
                self.prepare(now);
                Wanted::Draining
            }
            Call::ByHand(Action::Seal) => Wanted::Refusal("only the coordinator can seal".to_owned()),
            Call::ByHand(Action::Cancel) if self.state.locked => Wanted::Refusal(
                "the pod is sealed, so only the coordinator can reopen it; cancel the drain there".to_owned(),
            ),
            Call::ByHand(Action::Cancel) => {
                self.cancel();
                Wanted::Open { failures: self.hook_failures }
            }
        };
        Ticket(wanted)
    }

    /// The answer, or `None` while the transition is under way.
    pub fn answer(&self, ticket: &Ticket) -> Option<Answer> {
        let refused = |why: &str| Some(Answer::Refused(why.to_owned()));
        let phase = self.state.phase;
        let reached = match ticket.0 {
            Wanted::Refusal(ref why) => return refused(why),
            Wanted::Status => return (self.is_saved() || self.save_failure.is_some()).then_some(Answer::Done),
            Wanted::Draining if matches!(phase, Phase::Open | Phase::Reopening { .. }) => {
                return refused("this drain was cancelled");
            }
            Wanted::Draining => phase.running().is_some(),
            Wanted::Sealed { turn, epoch, .. } if turn != self.turn || epoch != self.state.epoch => {
                return refused("the drain was cancelled or started again during the seal");
            }
            Wanted::Sealed { number, .. } if self.seals.passed < number && number <= self.seals.checked => {
                let detail = self.check.as_ref().map_or("", |check| &check.detail);
                return refused(&format!("drained-when does not pass: {detail}"));
            }
            Wanted::Sealed { number, .. } => self.seals.passed >= number && matches!(phase, Phase::Sealed { .. }),
            Wanted::Open { failures } => match (phase, &self.hook_failure) {
                (Phase::Open, _) => true,
                (Phase::Reopening { .. }, Some(failure)) if self.hook_failures > failures => {
                    return refused(&failure.problem);
                }
                (Phase::Reopening { .. }, _) => false,
                _ => return refused("the pod was prepared again during the cancel"),
            },
        };
        match &self.save_failure {
            Some(failure) => Some(Answer::Unavailable(failure.problem.clone())),
            None => (reached && self.is_saved()).then_some(Answer::Done),
        }
    }

    /// The answer to a call that has waited for [`super::PATIENCE`].
    pub fn timed_out(&self) -> Answer {
        let waiting = match self.state.phase {
            Phase::Closing { .. } => "on-close has not succeeded yet",
            Phase::Shedding { .. } => "still moving clients away",
            Phase::Finishing => "still waiting for writes in flight",
            Phase::Preparing { .. } => "on-prepare has not succeeded yet",
            Phase::Sealing { .. } => "on-seal has not succeeded yet",
            Phase::Reopening { .. } => "on-cancel has not succeeded yet",
            Phase::Draining { .. } | Phase::Sealed { .. } if self.is_saved() => "drained-when has not answered yet",
            Phase::Open | Phase::Draining { .. } | Phase::Sealed { .. } => "the state is not saved yet",
        };
        Answer::Unavailable(format!("{waiting}; ask again"))
    }

    fn signed(&mut self, claims: &Claims, now: Now) -> Wanted {
        let epoch = self.state.epoch;
        if claims.epoch < epoch {
            return Wanted::Refusal(format!("epoch {} is out of date; the sidecar is at {epoch}", claims.epoch));
        }
        self.trusts_pod_epoch = false;
        if claims.restarts > self.state.restarts {
            self.state.restarts = claims.restarts;
            self.seals.late_pass_ms = None;
            if claims.action != Action::Cancel {
                self.application_restarted();
            }
        }
        let wanted = match claims.action {
            Action::Status => Wanted::Status,
            Action::Prepare if claims.epoch == epoch => Wanted::Draining,
            Action::Prepare => {
                self.state.epoch = claims.epoch;
                self.prepare(now);
                Wanted::Draining
            }
            Action::Seal if claims.epoch == epoch => self.seal(claims.delay_ms, now),
            Action::Seal => {
                Wanted::Refusal(format!("epoch {} has not been prepared; the sidecar is at {epoch}", claims.epoch))
            }
            Action::Cancel => {
                self.state.epoch = claims.epoch;
                self.state.locked = false;
                self.cancel();
                Wanted::Open { failures: self.hook_failures }
            }
        };
        self.state.held = claims.held && self.state.phase != Phase::Open;
        wanted
    }

    pub(super) fn prepare(&mut self, now: Now) {
        self.lost = None;
        let is_shut = match self.state.phase {
            Phase::Open => false,
            Phase::Reopening { .. } => true,
            Phase::Closing { .. }
            | Phase::Shedding { .. }
            | Phase::Finishing
            | Phase::Preparing { .. }
            | Phase::Draining { .. }
            | Phase::Sealing { .. }
            | Phase::Sealed { .. } => return,
        };
        if self.config.on_close > 0 {
            self.state.prepared = true;
            self.turn_to(Phase::Closing { hook: 0, is_shut });
        } else {
            self.move_clients(is_shut, now);
        }
    }

    /// A gate that is still shut is not opened just to shed.
    pub(super) fn move_clients(&mut self, is_shut: bool, now: Now) {
        if self.config.gated && self.config.shed_ms > 0 && !is_shut {
            self.turn_to(Phase::Shedding { until_ms: now.boot_ms.saturating_add(self.config.shed_ms) });
        } else {
            self.turn_to(Phase::Finishing);
        }
    }

    fn seal(&mut self, delay_ms: u64, now: Now) -> Wanted {
        let Some(clock) = self.state.phase.running() else {
            return Wanted::Refusal(format!("the pod is {}, not draining", self.state()));
        };
        let left = delay_ms.saturating_sub(clock.elapsed_ms(now));
        if left > 0 {
            return Wanted::Refusal(format!("{} of the delay is left", duration::format(Duration::from_millis(left))));
        }
        if self.seals.asked == self.seals.checked {
            self.seals.waiting_since_ms = now.boot_ms;
        }
        self.seals.asked += 1;
        if !self.config.check || self.take_late_pass(now) {
            self.judge_seals(self.seals.asked, true);
        }
        Wanted::Sealed { number: self.seals.asked, turn: self.turn, epoch: self.state.epoch }
    }

    pub(super) fn cancel(&mut self) {
        self.lost = None;
        match self.state.phase {
            Phase::Open => {}
            Phase::Shedding { .. } if !self.state.prepared => self.turn_to(Phase::Open),
            Phase::Reopening { .. } => {
                if let Some(failure) = &mut self.hook_failure {
                    failure.retry_ms = Some(0);
                }
            }
            Phase::Closing { .. }
            | Phase::Shedding { .. }
            | Phase::Finishing
            | Phase::Preparing { .. }
            | Phase::Draining { .. }
            | Phase::Sealing { .. }
            | Phase::Sealed { .. } => self.turn_to(Phase::Reopening { hook: 0 }),
        }
    }

    /// The application has forgotten `on-prepare`. With no gate in front of it, it may have taken writes too. With no
    /// check, only the delay empties it, and it has not been running for all of that.
    fn application_restarted(&mut self) {
        let clock = match self.state.phase {
            Phase::Closing { is_shut, .. } => return self.turn_to(Phase::Closing { hook: 0, is_shut }),
            Phase::Open | Phase::Shedding { .. } | Phase::Finishing | Phase::Reopening { .. } => return,
            Phase::Preparing { clock, .. } => clock,
            Phase::Draining { clock } | Phase::Sealing { clock, .. } | Phase::Sealed { clock } => Some(clock),
        };
        let keeps_clock = self.config.gated && self.config.check;
        if !keeps_clock || self.config.on_prepare > 0 {
            self.turn_to(Phase::Preparing { hook: 0, clock: clock.filter(|_| keeps_clock) });
        }
    }
}
