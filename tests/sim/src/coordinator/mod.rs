//! Starts, elects and kills the real coordinator's replicas. The Lease is not simulated: a leader is appointed.

mod network;

use std::sync::{Arc, LazyLock};

use axum::Router;
use drainwell_coordinator::replica::{Clock, Environment, ReadOptions, Replica, Settings};
use drainwell_protocol::token::Signer;
use futures::FutureExt;
pub use network::Sent;
use prometheus::Registry;
use tokio::sync::futures::OwnedNotified;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;

use self::network::Network;
use crate::api::{ByKind, Cursors, Kind, Lag};
use crate::scenario::Keys;
use crate::world::{World, pick};
use crate::{Count, Violation};

/// An Ed25519 key of all zeros in PKCS#8 form, so that every run has the same tokens.
static SIGNER: LazyLock<Arc<Signer>> = LazyLock::new(|| {
    let header = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];
    Arc::new(Signer::from_pkcs8(&[&header[..], &[0; 32]].concat()).expect("any 32 bytes are a key"))
});

#[derive(Default)]
pub struct Coordinators {
    /// Every replica that has ever been started.
    pub processes: Vec<Process>,
    /// The holder of the Lease.
    pub leader: Option<usize>,
    pub requests: usize,
    pub last_request_at: u64,
}

pub struct Process {
    pub metrics: Registry,
    pub lags: ByKind<Lag>,
    /// It can reach neither the API server nor any pod before this time.
    pub cut_off_until: u64,
    delivered: ByKind<Delivered>,
    running: Option<Running>,
}

struct Running {
    replica: Replica,
    leading: watch::Sender<bool>,
    task: AbortHandle,
    crashed: Arc<Notify>,
    _signer: watch::Sender<Arc<Signer>>,
}

/// How many changes of a kind have reached a replica.
#[derive(Clone, Copy, Default)]
struct Delivered {
    count: usize,
    at: u64,
    /// The count before the millisecond `at`.
    earlier: usize,
}

impl World {
    pub fn start_coordinators(&mut self) {
        for _ in 0..self.scenario.coordinators {
            self.start_process();
        }
        self.elect();
    }

    pub fn stop_coordinators(&mut self) {
        for process in &mut self.coordinators.processes {
            process.running = None;
        }
    }

    fn start_process(&mut self) {
        let number = self.coordinators.processes.len();
        let skew = if self.strikes(self.scenario.odds.skew) { self.coordinator_skew() } else { 0 };
        self.truth.coordinator_clock_wrong |= skew != 0;
        trace!(self, "coordinator-{number} starts, with its clock off by {skew} ms");
        let network = Network { sim: self.sim(), process: number };
        let (signer, signer_receiver) = watch::channel(SIGNER.clone());
        let settings = Settings {
            identity: format!("coordinator-{number}"),
            options: ReadOptions { grafana: self.scenario.keys != Keys::Drainwell, ..ReadOptions::default() },
            ..Settings::default()
        };
        let metrics = Registry::new();
        let environment = Environment {
            client: network.client(),
            clock: Clock::starting_at(drainwell_core::Time(self.wall(skew))),
            pods: Arc::new(network),
            signer: signer_receiver,
            registry: metrics.clone(),
        };
        let replica = Replica::new(settings, environment).expect("the registry is new");
        let (leading, is_leading) = watch::channel(false);
        let (sim, runner) = (self.sim(), replica.clone());
        let task = tokio::spawn(async move {
            let _ended = std::panic::AssertUnwindSafe(runner.run(is_leading)).catch_unwind().await;
            sim.lock().fail(Violation::CoordinatorEnded, format!("coordinator-{number} returned or panicked"));
        });
        let running = Running { replica, leading, task: task.abort_handle(), crashed: Arc::default(), _signer: signer };
        let (lags, delivered) = (self.draw_lags(), ByKind::default());
        self.coordinators.processes.push(Process {
            metrics,
            lags,
            cut_off_until: 0,
            delivered,
            running: Some(running),
        });
    }

    /// A zone's turn is written down by one clock and read by another, so an hour's error would stall a group as long.
    fn coordinator_skew(&mut self) -> i64 {
        let error = if self.scenario.zones == 1 { pick(&mut self.rng, &[10_000, 3_600_000]) } else { 10_000 };
        if self.rng.bool() { error } else { -error }
    }

    pub fn draw_lags(&mut self) -> ByKind<Lag> {
        let mut lags = ByKind::<Lag>::default();
        for kind in Kind::ALL {
            let is_stale = self.rng.u8(..100) < self.scenario.odds.stale;
            lags[kind].millis = if is_stale { pick(&mut self.rng, &[30, 200, 900]) } else { self.rng.u64(1..6) };
        }
        lags
    }

    pub fn live_processes(&self) -> Vec<usize> {
        (0..self.coordinators.processes.len()).filter(|number| self.is_alive(*number)).collect()
    }

    pub fn is_alive(&self, process: usize) -> bool {
        self.coordinators.processes[process].running.is_some()
    }

    fn set_leading(&mut self, process: usize, leading: bool) {
        if let Some(running) = &self.coordinators.processes[process].running {
            running.leading.send_replace(leading);
            trace!(self, "coordinator-{process} {}", if leading { "leads" } else { "stops leading" });
        }
    }

    fn elect(&mut self) {
        if let (None, Some(next)) = (self.coordinators.leader, self.live_processes().first()) {
            self.coordinators.leader = Some(*next);
            self.set_leading(*next, true);
        }
    }

    /// What it has already sent may still arrive.
    pub fn crash(&mut self, process: usize) {
        let Some(running) = self.coordinators.processes[process].running.take() else { return };
        trace!(self, "coordinator-{process} crashes");
        self.tally.add(Count::Crashes);
        self.truth.leader_missed_something |= self.coordinators.leader == Some(process);
        running.task.abort();
        running.crashed.notify_waiters();
        self.coordinators.leader.take_if(|leader| *leader == process);
        self.within(10..3000, Self::elect);
        self.within(10..2000, |world| {
            world.start_process();
            world.within(0..100, Self::elect);
        });
    }

    /// A standby takes over, and the old leader goes on acting for `overlap`.
    pub fn depose_leader(&mut self, overlap: u64) {
        let Some(old) = self.coordinators.leader else { return };
        let Some(new) = self.live_processes().into_iter().find(|process| *process != old) else { return };
        self.tally.add(Count::DeposedLeaders);
        self.truth.leader_missed_something = true;
        self.truth.leaders_overlapped |= overlap > 0;
        self.coordinators.leader = Some(new);
        self.set_leading(new, true);
        self.after(overlap, move |world| {
            if world.coordinators.leader != Some(old) {
                world.set_leading(old, false);
            }
        });
    }

    /// The webhooks of a replica that is ready, and a future that ends if it crashes.
    pub fn webhook_endpoint(&mut self) -> Option<(Router, OwnedNotified)> {
        if self.now() < self.outages.webhooks_down_until {
            return None;
        }
        let running = self.coordinators.processes.iter().filter_map(|process| process.running.as_ref());
        let ready: Vec<_> = running.filter(|running| running.replica.waiting_for().is_empty()).collect();
        let chosen = self.rng.choice(ready)?;
        Some((chosen.replica.webhooks(), chosen.crashed.clone().notified_owned()))
    }

    pub fn note_delivered(&mut self, process: usize, kind: Kind, count: usize) {
        // Pods without the sidecar come through a watch of their own for each zone, so none speaks for them all.
        if kind == Kind::Pod && !self.scenario.has_only_sidecars() {
            return;
        }
        let now = self.now();
        let delivered = &mut self.coordinators.processes[process].delivered[kind];
        if delivered.at < now {
            (delivered.earlier, delivered.at) = (delivered.count, now);
        }
        delivered.count = delivered.count.max(count);
    }

    /// The changes that a replica must have known of, whatever it decides in this millisecond.
    fn known_to(&self, process: usize) -> Cursors {
        let (mut known, now) = (Cursors::default(), self.now());
        for kind in Kind::ALL {
            let delivered = self.coordinators.processes[process].delivered[kind];
            known[kind] = if delivered.at < now { delivered.count } else { delivered.earlier };
        }
        known
    }
}
