//! The faults that strike at a moment. Those that strike a message or a save are in the scenario's odds.

use crate::Count;
use crate::api::{ByKind, Kind, Lag, Object};
use crate::node::Defect;
use crate::scenario::Layout;
use crate::world::{World, pick};

/// When each fault that has no other owner ends.
#[derive(Default)]
pub struct Outages {
    /// No new fault strikes from this time on.
    pub calm_at: u64,
    pub has_any_struck: bool,
    pub webhooks_down_until: u64,
    pub api_slow_until: u64,
    /// Somebody else's webhook makes each write to a pod take 6 s.
    pub pod_writes_slow_until: u64,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    CrashCoordinator,
    /// A standby takes over, and the old leader may go on for a while.
    DeposeLeader,
    CutOffCoordinator,
    StallCoordinator,
    StallControllers,
    WebhooksDown,
    SlowApi,
    SlowPodWrites,
    Pod(PodFault),
}

#[derive(Clone, Copy, Debug)]
enum PodFault {
    RestartSidecar,
    CorruptState,
    RestartApplication,
    CrashHelper,
    Reboot,
    ClockJump,
    CutOff,
    Unready,
    Fail,
    Lasting(Defect),
}

const FAULTS: [Fault; 25] = [
    Fault::CrashCoordinator,
    Fault::DeposeLeader,
    Fault::DeposeLeader,
    Fault::CutOffCoordinator,
    Fault::StallCoordinator,
    Fault::StallCoordinator,
    Fault::StallCoordinator,
    Fault::StallControllers,
    Fault::WebhooksDown,
    Fault::SlowApi,
    Fault::SlowPodWrites,
    Fault::Pod(PodFault::RestartSidecar),
    Fault::Pod(PodFault::CorruptState),
    Fault::Pod(PodFault::RestartApplication),
    Fault::Pod(PodFault::CrashHelper),
    Fault::Pod(PodFault::Reboot),
    Fault::Pod(PodFault::ClockJump),
    Fault::Pod(PodFault::CutOff),
    Fault::Pod(PodFault::Unready),
    Fault::Pod(PodFault::Unready),
    Fault::Pod(PodFault::Fail),
    Fault::Pod(PodFault::Lasting(Defect::CrashLoop)),
    Fault::Pod(PodFault::Lasting(Defect::BackendDown)),
    Fault::Pod(PodFault::Lasting(Defect::SealFails)),
    Fault::Pod(PodFault::Lasting(Defect::CancelFails)),
];

impl World {
    pub fn script_faults(&mut self) {
        self.outages.calm_at = self.now() + self.scenario.turmoil_ms;
        let menu = [(); 4].map(|()| pick(&mut self.rng, &FAULTS));
        for _ in 0..self.rng.u8(..8) {
            let fault = pick(&mut self.rng, &menu);
            self.within(0..self.scenario.turmoil_ms, move |world| world.inject(fault));
        }
    }

    fn inject(&mut self, fault: Fault) {
        let lasts = self.rng.u64(500..10_000);
        let (until, live) = (self.now() + lasts, self.live_processes());
        let Some(process) = self.rng.choice(live) else { return };
        trace!(self, "!! {fault:?} for {lasts} ms");
        self.outages.has_any_struck = true;
        match fault {
            Fault::CrashCoordinator => self.crash(process),
            // Without a sidecar, nothing is promised while two leaders act.
            Fault::DeposeLeader if !self.scenario.has_only_sidecars() => self.depose_leader(0),
            Fault::DeposeLeader => self.depose_leader(lasts),
            Fault::CutOffCoordinator => {
                let lags = self.stalled(self.coordinators.processes[process].lags, until, 100);
                let process = &mut self.coordinators.processes[process];
                (process.lags, process.cut_off_until) = (lags, until.max(process.cut_off_until));
            }
            Fault::StallCoordinator => {
                self.coordinators.processes[process].lags =
                    self.stalled(self.coordinators.processes[process].lags, until, 50);
            }
            Fault::StallControllers => self.controllers.lags = self.stalled(self.controllers.lags, until, 50),
            Fault::WebhooksDown => self.outages.webhooks_down_until = until,
            Fault::SlowApi => self.outages.api_slow_until = until,
            Fault::SlowPodWrites => self.outages.pod_writes_slow_until = until,
            Fault::Pod(fault) => {
                if let Some(pod) = self.some_pod().filter(|pod| pod.is_scheduled()) {
                    trace!(self, "!! on {}", pod.name);
                    self.strike_pod(fault, &pod, lasts);
                }
            }
        }
    }

    /// Stalls this many in a hundred of the watches. Some of them then have to list again, and miss what was between.
    fn stalled(&mut self, mut lags: ByKind<Lag>, until: u64, share: u8) -> ByKind<Lag> {
        self.tally.add(Count::StalledWatches);
        for kind in Kind::ALL {
            if self.rng.u8(..100) < share && lags[kind].stalled_until < until {
                lags[kind].stalled_until = until;
                if self.rng.bool() {
                    lags[kind].compacted_until = until;
                    self.truth.leader_missed_something = true;
                }
            }
        }
        lags
    }

    fn strike_pod(&mut self, fault: PodFault, pod: &Object, lasts: u64) {
        let (id, now, scenario) = (pod.id, self.now(), self.scenario);
        let hour = pick(&mut self.rng, &[-3_600_000, 3_600_000]);
        let containers = self.containers_of(id);
        let is_up = containers.application.is_up();
        match fault {
            PodFault::RestartSidecar => self.restart_sidecar(id, lasts / 4),
            // An open pod with an unreadable state stays closed until a person looks; a sealed one loses its lock.
            PodFault::CorruptState if pod.is_leaving() && !containers.sidecar.was_asked_to_seal => {
                containers.sidecar.disk = Err("it is not JSON".to_owned());
                self.restart_sidecar(id, 0);
            }
            PodFault::RestartApplication if is_up => self.crash_application(id, Some(lasts / 5)),
            PodFault::CrashHelper if is_up && scenario.pod.layout != Layout::ApplicationAlone => self.crash_helper(id),
            PodFault::Reboot if is_up => {
                containers.sidecar.booted_at = now;
                self.lose_state(pod);
                self.restart_sidecar(id, lasts / 4);
                self.crash_application(id, Some(lasts / 4 + 100));
            }
            PodFault::ClockJump if scenario.has_sidecar() => {
                containers.skew += hour;
                self.tally.add(Count::ClockJumps);
            }
            PodFault::CutOff => containers.cut_off_until = now + lasts,
            PodFault::Unready => {
                containers.unready_until = now + lasts;
                self.report_status(id);
                self.after(lasts, move |world| world.report_status(id));
            }
            PodFault::Fail => self.fail_pod(pod),
            // A queue that has been found empty behind a shut intake stays so.
            PodFault::Lasting(Defect::BackendDown)
                if !scenario.pod.check || !containers.application.is_taking_writes() => {}
            PodFault::Lasting(defect) if is_up && containers.application.defect.is_none() => {
                containers.application.defect = Some(defect);
                if defect == Defect::CrashLoop {
                    self.crash_application(id, None);
                }
            }
            _ => {}
        }
    }
}
