//! Runs the real state machine as the sidecar does, between a model of its disk and of its application.

use drainwell_protocol::hooks::UnprovenCheck;
use drainwell_protocol::machine::{self, Answer, Call, Gate, Job, Machine, Now, PATIENCE, Step, Stored, Ticket};
use drainwell_protocol::status::State;
use drainwell_protocol::token::{Action, Claims, ExtraClaims};
use http::StatusCode;
use tokio::sync::oneshot;

use super::{Containers, deletion_spec};
use crate::Count;
use crate::api::Object;
use crate::coordinator::Sent;
use crate::world::World;

type Reply = (StatusCode, String);

pub struct Sidecar {
    /// `None` while it is not running.
    pub(super) machine: Option<Machine>,
    pub disk: Result<Option<Stored>, String>,
    /// When its node last started.
    pub booted_at: u64,
    /// A seal has reached it.
    pub was_asked_to_seal: bool,
    /// What the kubelet's last probe found.
    pub(super) is_ready: bool,
    /// Rises with each restart, so that what an earlier process began is ignored.
    process: u32,
    /// The most restarts of the application that a call has named.
    pub(super) restarts_told: u32,
    pub(super) starts: u32,
    /// The number of the last extra claims that it took.
    told_last: u64,
    pub(super) writes_cut: u64,
    wakes_at: u64,
    calls: Vec<WaitingCall>,
}

struct WaitingCall {
    ticket: Ticket,
    deadline: u64,
    reply: oneshot::Sender<Reply>,
}

impl Sidecar {
    pub(super) fn new() -> Self {
        Self {
            machine: None,
            disk: Ok(None),
            booted_at: 0,
            was_asked_to_seal: false,
            is_ready: false,
            process: 0,
            restarts_told: 0,
            starts: 0,
            told_last: 0,
            writes_cut: 0,
            wakes_at: u64::MAX,
            calls: Vec::new(),
        }
    }

    pub fn state(&self) -> Option<State> {
        self.machine.as_ref().map(Machine::state)
    }

    fn passes_probe(&self) -> bool {
        self.machine.as_ref().is_some_and(Machine::ready)
    }
}

impl World {
    pub fn start_sidecar(&mut self, id: usize) {
        let Some(pod) = self.pod(id).filter(|pod| pod.is_active() && pod.has_sidecar()) else { return };
        let (now, spec) = (self.node_clocks(id), self.scenario.pod);
        let sidecar = &mut self.containers_of(id).sidecar;
        let config = machine::MachineConfig {
            uid: pod.uid().to_owned(),
            boot_id: sidecar.booted_at.to_string(),
            gated: spec.gated,
            shed_ms: spec.shed_ms,
            on_close: 0,
            on_prepare: spec.hooks,
            on_cancel: spec.hooks,
            on_seal: usize::from(spec.on_seal),
            check: spec.check,
        };
        sidecar.starts += u32::from(sidecar.machine.is_none());
        sidecar.machine.get_or_insert_with(|| {
            let machine = Machine::start(config, sidecar.disk.clone(), now).with_deletion(deletion_spec(&pod));
            machine.with_pod_epoch(pod.epoch() as u64)
        });
        sidecar.is_ready = sidecar.passes_probe();
        self.report_status(id);
        self.follow_pod_epoch(id);
    }

    fn follow_pod_epoch(&mut self, id: usize) {
        let epoch = self.pod(id).map_or(0, |pod| pod.epoch() as u64);
        if let Some(machine) = self.containers_of(id).sidecar.machine.as_mut().filter(|it| it.follows_pod_epoch()) {
            machine.follow_pod_epoch(epoch);
            self.after(1000, move |world| world.follow_pod_epoch(id));
        }
        self.run_sidecar(id);
    }

    /// The state is in memory. Whether a write has ever passed is then known only of a pod that has an epoch.
    pub fn lose_state(&mut self, pod: &Object) {
        self.tally.add(Count::LostStates);
        let containers = self.containers_of(pod.id);
        containers.sidecar.disk = Ok(None);
        containers.application.has_writes_on_record = pod.epoch() > 0;
    }

    /// It acts on that with the call that follows. A call that was overtaken tells it nothing.
    pub(super) fn tell_sidecar(&mut self, id: usize, ExtraClaims { number, hooks, .. }: &ExtraClaims) {
        let (clocks, now) = (self.node_clocks(id), self.now());
        let Containers { sidecar, termination, .. } = self.containers_of(id);
        let Some(machine) = sidecar.machine.as_mut().filter(|_| *number > sidecar.told_last) else { return };
        sidecar.told_last = *number;
        machine.take_notice(hooks, clocks);
        if let Some((termination, word)) = termination.as_mut().zip(hooks.terminating) {
            termination.told_at.get_or_insert(now);
            trace!(self, "a coordinator tells the pod {id}: {word:?}, with {:?} ms", hooks.granted_ms);
        }
    }

    pub fn stop_sidecar(&mut self, id: usize) {
        let (now, is_gated) = (self.now(), self.scenario.pod.gated);
        let containers = self.containers_of(id);
        let sidecar = &mut containers.sidecar;
        (sidecar.machine, sidecar.process, sidecar.is_ready) = (None, sidecar.process + 1, false);
        sidecar.calls.clear();
        sidecar.told_last = 0;
        if is_gated {
            containers.application.cut_connections(now);
        }
    }

    pub(super) fn node_clocks(&self, id: usize) -> Now {
        let containers = &self.containers[&id];
        Now { boot_ms: self.now() - containers.sidecar.booted_at, unix: self.wall(containers.skew) / 1000 }
    }

    /// `None` if it is not running.
    pub(super) fn call_sidecar(&mut self, id: usize, claims: &Claims, sent: &Sent) -> Option<oneshot::Receiver<Reply>> {
        let (pod, now) = (self.pod(id)?, self.node_clocks(id));
        let epoch = self.containers[&id].sidecar.machine.as_ref()?.status(now, 0).epoch;
        trace!(self, "{sent} calls {}: {:?} at epoch {}", pod.name, claims.action, claims.epoch);
        assert_eq!(claims.uid, pod.uid(), "no address is used twice");
        if claims.epoch < epoch {
            self.tally.add(Count::StaleEpochs);
        } else if claims.action == Action::Seal {
            self.check_seal(&pod, sent);
        }
        let deadline = self.now() + u64::try_from(PATIENCE.as_millis()).expect("a few seconds");
        let (reply, answer) = oneshot::channel();
        let sidecar = &mut self.containers_of(id).sidecar;
        sidecar.restarts_told = sidecar.restarts_told.max(claims.restarts);
        sidecar.was_asked_to_seal |= claims.action == Action::Seal;
        let ticket = sidecar.machine.as_mut()?.call(&Call::Signed(claims.clone()), now);
        sidecar.calls.push(WaitingCall { ticket, deadline, reply });
        self.run_sidecar(id);
        Some(answer)
    }

    pub fn cancel_by_hand(&mut self, id: usize) {
        let now = self.node_clocks(id);
        if let Some(machine) = &mut self.containers_of(id).sidecar.machine {
            machine.call(&Call::ByHand(Action::Cancel), now);
            self.run_sidecar(id);
        }
    }

    /// The loop that the machine asks of its caller.
    pub(super) fn run_sidecar(&mut self, id: usize) {
        let (clocks, now, scenario) = (self.node_clocks(id), self.now(), self.scenario);
        let wait = loop {
            let last_write_takes = if self.strikes(scenario.odds.node) { self.rng.u64(..2500) } else { 0 };
            let containers = self.containers_of(id);
            let Some(machine) = &mut containers.sidecar.machine else { return };
            if machine.cut_writes_at_ms().is_some_and(|at_ms| clocks.boot_ms >= at_ms) {
                containers.sidecar.writes_cut += containers.application.in_flight(now);
                containers.application.cut_write(now);
            }
            let step = machine.next(clocks, containers.application.in_flight(now));
            if scenario.pod.gated {
                containers.application.set_intake(machine.gate() != Gate::Shut, now + last_write_takes);
            }
            match step {
                Step::Wait(until) => break until,
                Step::Save(stored) => self.now_or_slowly(id, move |world| world.save(id, stored)),
                Step::Run(job) => {
                    let fails = self.strikes(scenario.odds.node);
                    let ok = !fails && self.containers_of(id).application.run(job.task, &scenario, now);
                    self.now_or_slowly(id, move |world| world.finish_job(id, job, ok));
                }
            }
        };
        self.answer_calls(id);
        self.check_pod(id);
        self.probe_sidecar(id);
        let hook_returns = self.follow_hooks(id);
        self.wake_sidecar(id, wait.into_iter().chain(hook_returns).min());
    }

    fn now_or_slowly(&mut self, id: usize, action: impl FnOnce(&mut Self) + Send + 'static) {
        if !self.strikes(self.scenario.odds.node) {
            return action(self);
        }
        let process = self.containers[&id].sidecar.process;
        self.within(1..1500, move |world| {
            if world.containers[&id].sidecar.process == process {
                action(world);
                world.run_sidecar(id);
            }
        });
    }

    /// `wait` is the machine's, on the boot clock.
    fn wake_sidecar(&mut self, id: usize, wait: Option<u64>) {
        let now = self.now();
        let containers = self.containers_of(id);
        let sidecar = &mut containers.sidecar;
        let last_write = containers.application.last_write().filter(|lands| *lands > now);
        let times = sidecar.calls.iter().map(|call| call.deadline).chain(last_write);
        let Some(at) = times.chain(wait.map(|until| until + sidecar.booted_at)).min() else { return };
        let at = at.max(now + 1);
        if at < sidecar.wakes_at {
            sidecar.wakes_at = at;
            self.after(at - now, move |world| {
                let sidecar = &mut world.containers_of(id).sidecar;
                if sidecar.wakes_at == at {
                    sidecar.wakes_at = u64::MAX;
                    world.run_sidecar(id);
                }
            });
        }
    }

    fn probe_sidecar(&mut self, id: usize) {
        let sidecar = &self.containers[&id].sidecar;
        if sidecar.is_ready != sidecar.passes_probe() {
            self.within(100..1000, move |world| {
                let sidecar = &mut world.containers_of(id).sidecar;
                sidecar.is_ready = sidecar.passes_probe();
                world.report_status(id);
            });
        }
    }

    fn save(&mut self, id: usize, stored: Stored) {
        let (now, fails) = (self.node_clocks(id), self.strikes(self.scenario.odds.node / 4));
        // A save that reports a failure may have reached the disk all the same.
        let is_written = !fails || self.rng.bool();
        let Sidecar { machine: Some(machine), disk, .. } = &mut self.containers_of(id).sidecar else { return };
        if is_written {
            *disk = Ok(Some(stored));
        }
        machine.saved(if fails { Err("the disk is full".to_owned()) } else { Ok(()) }, now);
    }

    fn finish_job(&mut self, id: usize, job: Job, ok: bool) {
        let now = self.node_clocks(id);
        if let Some(machine) = &mut self.containers_of(id).sidecar.machine {
            machine.finished(job, machine::JobOutcome { ok, ..machine::JobOutcome::default() }, now);
        }
    }

    fn answer_calls(&mut self, id: usize) {
        let (clocks, now) = (self.node_clocks(id), self.now());
        let (has_check, is_gated) = (self.scenario.pod.check, self.scenario.pod.gated);
        for call in std::mem::take(&mut self.containers_of(id).sidecar.calls) {
            let containers = self.containers_of(id);
            let Some(machine) = &containers.sidecar.machine else { return };
            let code = match machine.answer(&call.ticket) {
                Some(Answer::Done) => StatusCode::OK,
                Some(Answer::Refused(_)) => StatusCode::CONFLICT,
                None if now < call.deadline => {
                    containers.sidecar.calls.push(call);
                    continue;
                }
                Some(Answer::Unavailable(_)) | None => StatusCode::SERVICE_UNAVAILABLE,
            };
            let mut status = machine.status(clocks, containers.application.in_flight(now));
            status.no_writes = machine.had_no_work_but_writes() && !containers.application.has_writes_on_record;
            status.has_passed_a_write = is_gated && containers.application.has_writes_on_record;
            status.extra_claims_number = containers.sidecar.told_last;
            status.hooks.unproven_check =
                (has_check && !containers.application.has_answered).then(UnprovenCheck::default);
            let name = || self.pod(id).map(|pod| pod.name.clone()).unwrap_or_default();
            trace!(
                self,
                "{} answers {code}: {} at epoch {} for {} ms",
                name(),
                status.state,
                status.epoch,
                status.elapsed_ms
            );
            // The caller may have given up.
            call.reply.send((code, serde_json::to_string(&status).expect("it is plain data"))).ok();
        }
    }
}
