//! The faults that strike at a moment. Those that strike a message or a save are in the scenario's odds.

use drainwell_core::Life;

use crate::objects::Pod;
use crate::scenario::pick;
use crate::store::Entry;
use crate::world::{Event, World};
use crate::{Count, kubelet, sidecar};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Another coordinator takes over, and the old one goes on for a while.
    Depose,
    StallEngine,
    StallControllers,
    StallWebhooks,
    WebhooksDown,
    CoordinatorClockJump,
    Pod(PodFault),
}

#[derive(Clone, Copy, Debug)]
pub enum PodFault {
    RestartSidecar,
    CorruptState,
    RestartApplication,
    Reboot,
    ClockJump,
    CutOff,
    Unready,
    Fail,
}

const FAULTS: [Fault; 16] = [
    Fault::Depose,
    Fault::Depose,
    Fault::StallEngine,
    Fault::StallControllers,
    Fault::StallWebhooks,
    Fault::StallWebhooks,
    Fault::WebhooksDown,
    Fault::CoordinatorClockJump,
    Fault::Pod(PodFault::RestartSidecar),
    Fault::Pod(PodFault::CorruptState),
    Fault::Pod(PodFault::RestartApplication),
    Fault::Pod(PodFault::Reboot),
    Fault::Pod(PodFault::ClockJump),
    Fault::Pod(PodFault::CutOff),
    Fault::Pod(PodFault::Unready),
    Fault::Pod(PodFault::Fail),
];

impl World {
    pub fn script_faults(&mut self) {
        let menu = [(); 4].map(|()| pick(&mut self.rng, &FAULTS));
        for _ in 0..self.rng.u8(..8) {
            let (at, fault) = (self.rng.u64(..self.scenario.calm_at), pick(&mut self.rng, &menu));
            self.after(at, Event::Fault(fault));
        }
    }

    pub fn inject(&mut self, fault: Fault) {
        let (lasts, streams, leader) = (self.rng.u64(500..10_000), self.rng.u8(1..16), self.engines.len() - 1);
        let until = self.now + lasts;
        trace!(self, "fault: {fault:?} until {until}, streams {streams:04b}");
        if let Fault::StallEngine | Fault::StallControllers | Fault::StallWebhooks = fault {
            self.tally.add(Count::StalledWatches);
        }
        match fault {
            Fault::Depose if self.engines[leader].ends != u64::MAX => {}
            Fault::Depose => {
                self.tally.add(Count::DeposedLeaders);
                self.truth.leaders_overlapped = true;
                self.replace_engine(leader, lasts);
                if self.rng.bool() {
                    self.engines[leader].view.stall(streams, until);
                }
            }
            Fault::StallEngine => self.engines[leader].view.stall(streams, until),
            Fault::StallControllers => self.controllers.view.stall(streams, until),
            Fault::StallWebhooks => {
                self.webhooks.follow(&self.cluster, self.now);
                self.webhooks.stall(streams, until);
            }
            Fault::WebhooksDown => self.webhooks_down_until = until,
            Fault::CoordinatorClockJump => {
                self.tally.add(Count::ClockJumps);
                self.truth.coordinator_clock_wrong = true;
                self.engines[leader].skew += pick(&mut self.rng, &[-10_000, 10_000]);
                self.engines[leader].wake = self.now;
            }
            Fault::Pod(fault) => {
                if let Some(pod) = self.some_pod().filter(|pod| pod.life == Life::Scheduled) {
                    trace!(self, "  on pod {}", pod.uid);
                    self.strike_pod(fault, &pod, lasts);
                }
            }
        }
    }

    fn strike_pod(&mut self, fault: PodFault, pod: &Entry<Pod>, lasts: u64) {
        let sidecar = &mut self.sidecars[pod.uid];
        match fault {
            PodFault::RestartSidecar => self.restart_sidecar(pod.uid, lasts / 4),
            // An open pod with an unreadable state stays closed until a person looks; a sealed one loses its lock.
            PodFault::CorruptState if !pod.marks.is_leaving() || sidecar.seal_asked => {}
            PodFault::CorruptState => {
                self.tally.add(Count::LostStates);
                sidecar.disk = Err("it is not JSON".to_owned());
                self.restart_sidecar(pod.uid, 0);
            }
            PodFault::RestartApplication | PodFault::Reboot if !pod.started => {}
            PodFault::RestartApplication => self.restart_application(pod),
            PodFault::Reboot => {
                sidecar.booted = self.now;
                self.restart_sidecar(pod.uid, lasts / 4);
                self.restart_application(pod);
            }
            PodFault::ClockJump => {
                self.tally.add(Count::ClockJumps);
                sidecar.skew += pick(&mut self.rng, &[-3_600_000, 3_600_000]);
            }
            PodFault::CutOff => sidecar.cut_off_until = self.now + lasts,
            PodFault::Unready => {
                self.cluster.pods.edit(pod.key, self.now, |pod| pod.ready = false);
                self.later(pod.uid, lasts..lasts + 1, kubelet::Event::Ready);
            }
            PodFault::Fail => {
                self.tally.add(Count::KilledPods);
                self.fail_pod(pod);
            }
        }
    }

    fn restart_sidecar(&mut self, uid: usize, after: u64) {
        self.tally.add(Count::SidecarRestarts);
        self.stop_sidecar(uid);
        self.after(after, Event::Sidecar(uid, sidecar::Event::Boot));
    }
}
