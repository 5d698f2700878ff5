//! Runs the real state machine as the sidecar does, between a model of its disk and of its application.

use drainwell_protocol::machine::{self, Call, Gate, Job, Machine, Now, PATIENCE, Step, Stored, Ticket};
use drainwell_protocol::status::State;
use drainwell_protocol::token::{Action, Claims};

use crate::application::Application;
use crate::engine::{Answer, Sender};
use crate::scenario::pick;
use crate::world::{self, World};
use crate::{Count, Mutation};

#[derive(Debug)]
pub enum Event {
    Boot,
    Wake,
    /// The number in each is that of the process which began it.
    Saved(u32, Box<Stored>),
    Finished(u32, Job, bool),
}

pub struct Sidecar {
    /// `None` while it is not running.
    pub machine: Option<Machine>,
    pub application: Application,
    pub disk: Result<Option<Stored>, String>,
    /// How far its node's wall clock is off.
    pub skew: i64,
    /// When its node last started.
    pub booted: u64,
    pub cut_off_until: u64,
    /// A seal has reached it.
    pub seal_asked: bool,
    process: u32,
    wake: u64,
    waiting: Vec<(Ticket, u64, Option<Sender>)>,
}

impl World {
    /// Returns the new pod's UID.
    pub fn add_sidecar(&mut self, key: u32) -> usize {
        let skew =
            if self.strikes(self.scenario.odds.skew) { pick(&mut self.rng, &[-3_600_000, 3_600_000]) } else { 0 };
        let flush_ms = if self.scenario.sidecar.check { pick(&mut self.rng, &[0, 1500, 5000]) } else { 0 };
        self.sidecars.push(Sidecar {
            machine: None,
            application: Application::new(flush_ms, self.truth.undrained_volumes.contains_key(&key)),
            disk: Ok(None),
            skew,
            booted: 0,
            cut_off_until: 0,
            seal_asked: false,
            process: 0,
            wake: u64::MAX,
            waiting: Vec::new(),
        });
        self.sidecars.len() - 1
    }

    pub fn stop_sidecar(&mut self, uid: usize) {
        let sidecar = &mut self.sidecars[uid];
        (sidecar.machine, sidecar.process) = (None, sidecar.process + 1);
        for (_, _, sender) in std::mem::take(&mut sidecar.waiting) {
            self.reply(sender, Answer::Failed);
        }
        if self.scenario.sidecar.gated {
            self.sidecars[uid].application.cut_connections(self.now);
        }
    }

    fn clocks(&self, uid: usize) -> Now {
        let sidecar = &self.sidecars[uid];
        Now { boot_ms: self.now - sidecar.booted, unix: self.wall(sidecar.skew).0 / 1000 }
    }

    pub fn sidecar(&mut self, uid: usize, event: Event) {
        let (now, is_active) = (self.clocks(uid), self.pod(uid).is_some_and(|pod| pod.is_active()));
        let sidecar = &mut self.sidecars[uid];
        match event {
            Event::Boot if is_active && sidecar.machine.is_none() => {
                let (uid, boot_id) = (uid.to_string(), sidecar.booted.to_string());
                let config = machine::Config { uid, boot_id, ..self.scenario.sidecar.clone() };
                sidecar.machine = Some(Machine::start(config, sidecar.disk.clone(), now));
            }
            Event::Wake if sidecar.wake == self.now => sidecar.wake = u64::MAX,
            Event::Saved(process, stored) if process == sidecar.process => self.save(uid, *stored),
            Event::Finished(process, job, ok) if process == sidecar.process => self.finish(uid, job, ok),
            Event::Boot | Event::Wake | Event::Saved(..) | Event::Finished(..) => return,
        }
        self.pump(uid);
    }

    pub fn call(&mut self, uid: usize, mut claims: Claims, sender: Option<Sender>) {
        let (now, sidecar) = (self.clocks(uid), &mut self.sidecars[uid]);
        let Some(machine) = sidecar.machine.as_mut().filter(|_| self.now >= sidecar.cut_off_until) else {
            return self.reply(sender, Answer::Failed);
        };
        trace!(self, "sidecar {uid} gets {claims:?}");
        let epoch = machine.status(now, 0).epoch;
        let is_stale = claims.epoch < epoch;
        if is_stale {
            self.tally.add(Count::StaleEpochs);
        }
        sidecar.seal_asked |= claims.action == Action::Seal;
        let call = match (self.mutation, claims.action) {
            (Some(Mutation::EpochCheck), Action::Prepare) if is_stale => Call::ByHand(Action::Prepare),
            (Some(Mutation::EpochCheck), _) if is_stale => Call::Signed(Claims { epoch, ..claims }),
            (Some(Mutation::Seal), Action::Seal) => {
                sidecar.application.assume_sealed();
                claims.action = Action::Status;
                Call::Signed(claims)
            }
            _ => Call::Signed(claims),
        };
        let patience = u64::try_from(PATIENCE.as_millis()).expect("a few seconds");
        sidecar.waiting.push((machine.call(&call, now), self.now + patience, sender));
        self.pump(uid);
    }

    pub fn cancel_by_hand(&mut self, uid: usize) {
        let now = self.clocks(uid);
        if let Some(machine) = &mut self.sidecars[uid].machine {
            machine.call(&Call::ByHand(Action::Cancel), now);
            self.pump(uid);
        }
    }

    /// The loop that the machine asks of its caller.
    fn pump(&mut self, uid: usize) {
        let now = self.clocks(uid);
        let wait = loop {
            let lingers = if self.strikes(self.scenario.odds.node) { self.rng.u64(..2500) } else { 0 };
            let Sidecar { machine: Some(machine), application, process, .. } = &mut self.sidecars[uid] else { return };
            let step = machine.next(now, application.in_flight(self.now));
            if self.scenario.sidecar.gated {
                application.set_intake(machine.gate() != Gate::Shut, self.now + lingers);
            }
            let event = match step {
                Step::Wait(until) => break until,
                Step::Save(stored) => Event::Saved(*process, Box::new(stored)),
                Step::Run(job) => {
                    let (process, ok) = (*process, self.sidecars[uid].application.is_up());
                    let ok = ok && !self.strikes(self.scenario.odds.node);
                    Event::Finished(
                        process,
                        job,
                        ok && self.sidecars[uid].application.run(job.task, &self.scenario, self.now),
                    )
                }
            };
            match (self.strikes(self.scenario.odds.node), event) {
                (false, Event::Saved(_, stored)) => self.save(uid, *stored),
                (false, Event::Finished(_, job, ok)) => self.finish(uid, job, ok),
                (_, event) => {
                    let delay = self.rng.u64(1..1500);
                    self.after(delay, world::Event::Sidecar(uid, event));
                }
            }
        };
        self.answer_calls(uid, now);
        self.check_sidecar(uid);
        let sidecar = &mut self.sidecars[uid];
        let ends =
            sidecar.waiting.iter().map(|(_, deadline, _)| *deadline).chain(sidecar.application.lands_at(self.now));
        let wake = ends.chain(wait.map(|until| until + sidecar.booted)).min().unwrap_or(u64::MAX).max(self.now + 1);
        if wake < sidecar.wake {
            sidecar.wake = wake;
            self.after(wake - self.now, world::Event::Sidecar(uid, Event::Wake));
        }
    }

    fn save(&mut self, uid: usize, stored: Stored) {
        let (now, fails) = (self.clocks(uid), self.strikes(self.scenario.odds.node / 4));
        let Sidecar { machine: Some(machine), disk, .. } = &mut self.sidecars[uid] else { return };
        trace!(self, "  sidecar {uid} saves, fails={fails}: {stored:?}");
        // A save that reports a failure may have reached the disk all the same.
        if !fails || self.rng.bool() {
            *disk = Ok(Some(stored));
        }
        machine.saved(if fails { Err("the disk is full".to_owned()) } else { Ok(()) }, now);
    }

    fn finish(&mut self, uid: usize, job: Job, ok: bool) {
        let now = self.clocks(uid);
        trace!(self, "  sidecar {uid} ran {:?}, ok={ok}", job.task);
        if let Some(machine) = &mut self.sidecars[uid].machine {
            machine.finished(job, machine::Outcome { ok, ..machine::Outcome::default() }, now);
        }
    }

    fn answer_calls(&mut self, uid: usize, now: Now) {
        for (ticket, deadline, sender) in std::mem::take(&mut self.sidecars[uid].waiting) {
            let Sidecar { machine: Some(machine), application, waiting, .. } = &mut self.sidecars[uid] else { return };
            let Some(answer) = machine.answer(&ticket).or_else(|| (self.now >= deadline).then(|| machine.timed_out()))
            else {
                waiting.push((ticket, deadline, sender));
                continue;
            };
            let mut status = machine.status(now, application.in_flight(self.now));
            if self.mutation == Some(Mutation::Seal) && application.is_sealed() && status.state == State::Draining {
                status.state = State::Sealed;
            }
            trace!(self, "  sidecar {uid} answers {answer:?}: {status:?}");
            self.reply(sender, Answer::Sidecar(answer == machine::Answer::Done, status));
        }
    }
}
