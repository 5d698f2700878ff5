//! A model of the coordinator's engine: plans from its caches, and sends each step over a network that misbehaves.

use drainwell_core::{Claims, Contact, Record, Step, Time, plan};
use drainwell_protocol::status::Status;
use drainwell_protocol::token::Action;

use crate::objects::{Cluster, Drain, Pod, ReplicaSet, View, Workload, zone_of};
use crate::scenario::pick;
use crate::store::Entry;
use crate::world::{Event, World};
use crate::{Count, snapshot};

/// When a request that has no answer counts as failed.
const TIMEOUT: u64 = 5000;
/// How long a lane stays taken after a failed write.
const PAUSE: u64 = 700;

pub struct Engine {
    pub view: View,
    /// When it stops: at its crash, or some time after it was deposed.
    pub ends: u64,
    pub skew: i64,
    pub wake: u64,
    lanes: Vec<Lane>,
    /// By pod UID.
    pods: Vec<PodMemory>,
    zones: Vec<ZoneMemory>,
}

#[derive(Clone, Default)]
struct PodMemory {
    contact: Option<Contact>,
    evictions: u32,
    eviction_seen: Option<Time>,
}

#[derive(Default)]
struct ZoneMemory {
    record: Record,
    claims: Option<(Basis, Claims)>,
}

/// What a read of the claims holds for: the generation, the observed generation and the set of pods.
type Basis = (u32, u32, u64);

/// At most one request is in flight in each.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Lane {
    Pod(usize),
    Workload(u32),
    Drains,
    Claims(u32, Basis),
    LiveRead,
}

/// Who waits for a request's answer.
#[derive(Clone, Copy, Debug)]
pub struct Sender {
    pub engine: usize,
    lane: Lane,
    call: Option<(Action, u64)>,
}

#[derive(Clone)]
pub struct Request {
    /// `None` if it has given up waiting.
    pub sender: Option<Sender>,
    pub zone: u32,
    /// `None` for a live read.
    pub step: Option<Step>,
    /// How far its sender's watch of pods had come. Only the oracle reads it.
    pub pods_seen: usize,
}

pub struct Reply {
    sender: Sender,
    answer: Answer,
}

pub enum Answer {
    Failed,
    Pod(Entry<Pod>),
    Workload(Entry<Workload>),
    Drain(Entry<Drain>),
    Claims(Option<Claims>),
    Sidecar(bool, Status),
    Live(Vec<Entry<Workload>>, Vec<Entry<ReplicaSet>>, Vec<Entry<Drain>>),
}

impl Engine {
    pub fn due(&self, cluster: &Cluster) -> u64 {
        if self.ends == 0 {
            return u64::MAX;
        }
        self.wake.min(self.view.due(cluster))
    }

    fn basis(&self, workload: &Entry<Workload>) -> Basis {
        let pods = self.view.pods.objects.iter().filter(|pod| zone_of(pod.key) == workload.key);
        (workload.generation, workload.observed_generation, pods.fold(0, |set, pod| set ^ 1 << (pod.uid % 64)))
    }
}

impl World {
    pub fn elect(&mut self) {
        // A zone's turn is a time that the next leader reads, so there a wrong clock lengthens the run as much.
        let wrong = if self.scenario.zones == 1 { 3_600_000 } else { 20_000 };
        let skew = if self.strikes(self.scenario.odds.skew) { pick(&mut self.rng, &[-wrong, wrong]) } else { 0 };
        self.truth.coordinator_clock_wrong |= skew != 0;
        let zones = self.records.iter().map(|&record| ZoneMemory { record, claims: None }).collect();
        let (view, wake) = (self.new_view(), self.now);
        trace!(self, "coordinator {} leads, its clock {skew} ms off", self.engines.len());
        self.engines.push(Engine { view, ends: u64::MAX, skew, wake, lanes: Vec::new(), pods: Vec::new(), zones });
    }

    /// Has the engine stop after `lingers`, and another take over if it was the leader.
    pub fn replace_engine(&mut self, index: usize, lingers: u64) {
        trace!(self, "coordinator {index} ends in {lingers} ms");
        if self.engines[index].ends == u64::MAX {
            let gap = pick(&mut self.rng, &[1, 100, 3000]);
            self.after(gap, Event::Elect);
        }
        self.engines[index].ends = self.now + lingers;
    }

    pub fn run_engine(&mut self, index: usize) {
        let engine = &mut self.engines[index];
        if engine.ends <= self.now {
            engine.ends = 0;
        } else if engine.view.follow(&self.cluster, self.now) || engine.wake <= self.now {
            self.plan(index, false);
        }
    }

    fn plan(&mut self, index: usize, live: bool) {
        self.tally.add(Count::Plans);
        let now = self.wall(self.engines[index].skew);
        let plans = plan(&self.group(index, now), live, now);
        let wake = plans.iter().filter_map(|plan| plan.wake).min();
        self.engines[index].wake = wake.map_or(u64::MAX, |wake| self.now + wake.0.saturating_sub(now.0).max(1));
        for (zone, plan) in (0..).zip(plans) {
            trace!(self, "  coordinator {index} z{zone} live={live} {:?}: {}", plan.report.phase, plan.report.reason);
            self.engines[index].zones[zone as usize].record = plan.record;
            if self.rng.bool() {
                self.records[zone as usize] = plan.record;
            }
            for step in plan.steps {
                self.start(index, zone, Some(step));
            }
            if !plan.withheld.is_empty() {
                self.start(index, zone, None);
            }
        }
    }

    fn group(&mut self, index: usize, now: Time) -> Vec<drainwell_core::Workload> {
        let engine = &mut self.engines[index];
        engine.pods.resize_with(self.sidecars.len(), PodMemory::default);
        let mut group = Vec::with_capacity(engine.zones.len());
        for entry in &engine.view.workloads.objects {
            let mut workload = snapshot::workload(&self.scenario, &mut self.configs, &engine.view, entry);
            for pod in engine.view.pods.objects.iter().filter(|pod| zone_of(pod.key) == entry.key) {
                let memory = &mut engine.pods[pod.uid];
                if memory.evictions != pod.evictions {
                    (memory.evictions, memory.eviction_seen) = (pod.evictions, Some(now));
                }
                let (contact, eviction_seen) = (memory.contact.clone(), memory.eviction_seen);
                workload.pods.push(drainwell_core::Pod {
                    contact,
                    eviction_seen,
                    ..snapshot::pod(&self.scenario, pod)
                });
            }
            let basis = engine.basis(entry);
            let memory = &mut engine.zones[entry.key as usize];
            memory.claims.take_if(|(read_for, _)| *read_for != basis);
            (workload.record, workload.claims) = (memory.record, memory.claims.as_ref().map(|read| read.1.clone()));
            group.push(workload);
        }
        group
    }

    fn start(&mut self, index: usize, zone: u32, step: Option<Step>) {
        let engine = &mut self.engines[index];
        let lane = match &step {
            None => Lane::LiveRead,
            Some(Step::CreateDrain { .. } | Step::RestoreDrain { .. } | Step::EditDrain { .. }) => Lane::Drains,
            Some(Step::ReadClaims { .. } | Step::Disown { .. }) => {
                Lane::Claims(zone, engine.basis(&engine.view.workloads.objects[zone as usize]))
            }
            Some(step) => step.pod().map_or(Lane::Workload(zone), |pod| Lane::Pod(snapshot::uid_in(pod))),
        };
        if engine.ends <= self.now || engine.lanes.contains(&lane) {
            return;
        }
        engine.lanes.push(lane);
        if self.strikes(self.scenario.odds.crash) {
            self.replace_engine(index, 0);
            if self.rng.bool() {
                return self.tally.add(Count::CrashesBeforeStep);
            }
            self.tally.add(Count::CrashesAfterStep);
        }
        let call = if let Some(Step::Call { claims, .. }) = &step { Some((claims.action, claims.epoch)) } else { None };
        trace!(self, "coordinator {index} sends for z{zone}: {step:?}");
        self.send(Sender { engine: index, lane, call }, zone, step);
    }

    fn send(&mut self, sender: Sender, zone: u32, step: Option<Step>) {
        let request =
            Request { sender: Some(sender), zone, step, pods_seen: self.engines[sender.engine].view.pods.version };
        let mut latency = self.rng.u64(1..30);
        if self.strikes(self.scenario.odds.network) {
            let (fate, late) = (self.rng.u8(..6), self.rng.u64(100..15_000));
            if let 0..=3 = fate {
                let copy = Request { sender: None, ..request.clone() };
                self.after(late, Event::Arrive(Box::new(copy)));
            }
            match fate {
                0 | 1 => self.tally.add(Count::RepeatedMessages),
                2..=4 => {
                    self.tally.add(if fate == 4 { Count::LostMessages } else { Count::LateMessages });
                    let gives_up = pick(&mut self.rng, &[50, PAUSE, TIMEOUT]);
                    return self.after(gives_up, Event::Reply(Box::new(Reply { sender, answer: Answer::Failed })));
                }
                _ => latency = late / 5,
            }
        }
        self.after(latency, Event::Arrive(Box::new(request)));
    }

    pub fn reply(&mut self, sender: Option<Sender>, mut answer: Answer) {
        let Some(sender) = sender else { return };
        let mut latency = if matches!(answer, Answer::Failed) { PAUSE } else { self.rng.u64(1..30) };
        if self.strikes(self.scenario.odds.network / 2) {
            latency = self.rng.u64(100..TIMEOUT);
            if self.rng.bool() {
                self.tally.add(Count::LostReplies);
                answer = Answer::Failed;
            }
        }
        self.after(latency, Event::Reply(Box::new(Reply { sender, answer })));
    }

    pub fn take_reply(&mut self, Reply { sender, answer }: Reply) {
        let now = self.wall(self.engines[sender.engine].skew);
        let engine = &mut self.engines[sender.engine];
        if engine.ends <= self.now {
            return;
        }
        engine.lanes.retain(|lane| *lane != sender.lane);
        engine.view.follow(&self.cluster, self.now);
        let live = matches!(answer, Answer::Live(..));
        match (answer, sender.lane, sender.call) {
            (answer, Lane::Pod(uid), Some((action, epoch))) => {
                let answer = match answer {
                    Answer::Sidecar(accepted, status) => Ok((accepted, status)),
                    _ => Err("no answer".to_owned()),
                };
                let contact = &mut engine.pods[uid].contact;
                *contact = Some(Contact::after(contact.as_ref(), action, epoch, answer, now));
            }
            (Answer::Claims(Some(claims)), Lane::Claims(zone, basis), _) => {
                engine.zones[zone as usize].claims = Some((basis, Claims { read_at: now, ..claims }));
            }
            (_, Lane::Claims(zone, _), _) => engine.zones[zone as usize].claims = None,
            (Answer::Pod(pod), ..) => engine.view.pods.learn(&[pod]),
            (Answer::Drain(drain), ..) => engine.view.drains.learn(&[drain]),
            (Answer::Workload(workload), ..) => {
                let record = &mut engine.zones[workload.key as usize].record;
                *record = record.scaled(workload.replicas);
                engine.view.workloads.learn(&[workload]);
            }
            (Answer::Live(workloads, sets, drains), ..) => {
                engine.view.workloads.learn(&workloads);
                engine.view.sets.learn(&sets);
                engine.view.drains.learn(&drains);
            }
            (Answer::Failed | Answer::Claims(_) | Answer::Sidecar(..), ..) => {}
        }
        self.plan(sender.engine, live);
    }
}
