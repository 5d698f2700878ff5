//! The sidecar of a [`World`](super::world::World)'s pod: it answers calls at once, and fails as a test tells it to.

use drainwell_protocol::hooks::{HookRequest, HookStatus};
use drainwell_protocol::status::{Check, State, Status};
use drainwell_protocol::token::{Action, Claims};

use crate::Time;

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch that a test flips by itself")]
pub struct Sidecar {
    pub epoch: u64,
    pub closed_at: Option<Time>,
    pub sealed: bool,
    pub down: bool,
    pub check: Option<bool>,
    /// `on-seal` answers 500.
    pub seal_fails: bool,
    /// Its gate has passed no write.
    pub no_writes: bool,
    pub has_passed_a_write: bool,
    pub seals_asked: u32,
    /// `on-cancel` answers 405.
    pub irreversible: bool,
    /// Every call takes effect in memory, and is refused.
    pub cannot_save: bool,
    pub restarts: u32,
    pub held: bool,
    pub in_flight: u64,
    pub writes_cut: u64,
    /// What it says of its hooks. `idle` is told only when it is asked for.
    pub hooks: HookStatus,
    /// The hook request of each call that it got.
    pub requests: Vec<HookRequest>,
}

impl Sidecar {
    /// Takes the request, and says how its hooks stand.
    fn obey(&mut self, request: &HookRequest) -> HookStatus {
        self.requests.push(request.clone());
        self.hooks.starting &= !request.start || self.hooks.start_problem.is_some();
        if let Some((unproven_check, check)) = self.hooks.unproven_check.as_mut().zip(request.correction.clone()) {
            (unproven_check.check, unproven_check.corrected) = (check, unproven_check.refusal.is_none());
            self.check = Some(unproven_check.corrected);
        }
        let mut hooks = self.hooks.clone();
        hooks.idle.take_if(|_| !request.ask_idle);
        hooks
    }

    pub fn call(&mut self, claims: &Claims, request: &HookRequest, now: Time) -> Result<(bool, Status), String> {
        if self.down {
            return Err("connection refused".to_owned());
        }
        let hooks = self.obey(request);
        let mut accepted = claims.epoch >= self.epoch;
        if accepted && std::mem::replace(&mut self.restarts, claims.restarts) < claims.restarts {
            (self.closed_at, self.sealed) = (self.closed_at.map(|_| now), false);
        }
        let elapsed_ms = |closed_at: Option<Time>| closed_at.map_or(0, |at| now.0 - at.0);
        match claims.action {
            Action::Prepare if claims.epoch > self.epoch => {
                (self.epoch, self.closed_at) = (claims.epoch, self.closed_at.or(Some(now)));
            }
            Action::Cancel if accepted && self.irreversible && self.sealed => {
                (self.epoch, accepted) = (claims.epoch, false);
            }
            Action::Cancel if accepted => (self.epoch, self.closed_at, self.sealed) = (claims.epoch, None, false),
            Action::Seal => {
                accepted = self.closed_at.is_some() && elapsed_ms(self.closed_at) >= claims.delay_ms;
                accepted &= claims.epoch == self.epoch && self.check != Some(false) && !self.seal_fails;
                self.seals_asked += 1;
                self.sealed |= accepted;
            }
            _ => {}
        }
        self.held = claims.held;
        let permanent = self.sealed && self.epoch.is_multiple_of(2);
        let status = Status {
            state: match self.closed_at {
                None => State::Open,
                Some(_) if permanent => State::Reopening,
                Some(_) if self.sealed => State::Sealed,
                Some(_) => State::Draining,
            },
            timestamp: self.closed_at.map_or(0, |at| at.0 / 1000),
            elapsed_ms: elapsed_ms(self.closed_at),
            check: self.check.map(|passing| Check { passing, detail: "queue_size is 7".to_owned() }),
            problem: match (permanent, self.seal_fails && self.seals_asked > 0) {
                (true, _) => Some("on-cancel answered 405".to_owned()),
                (_, true) => Some("on-seal answered 500".to_owned()),
                _ => None,
            },
            epoch: self.epoch,
            restarts: self.restarts,
            held: self.held,
            no_writes: self.no_writes && self.closed_at.is_some(),
            has_passed_a_write: self.has_passed_a_write,
            permanent,
            hooks,
            in_flight: self.in_flight,
            writes_cut: self.writes_cut,
            ..Status::default()
        };
        Ok((accepted && !self.cannot_save, status))
    }
}
