//! The simulated world and its clock: takes whatever is due next, until nothing is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use drainwell_core::{Record, Time};
use fastrand::Rng;

use crate::controllers::Controllers;
use crate::engine::{Engine, Reply, Request};
use crate::faults::Fault;
use crate::objects::{Cluster, Drain, ReplicaSet, View, Workload, key};
use crate::oracle::Truth;
use crate::people::Act;
use crate::scenario::{Mode, Scenario, Shape, pick};
use crate::sidecar::Sidecar;
use crate::snapshot::Configs;
use crate::{Mutation, Outcome, Tally, Violation, kubelet, sidecar};

/// The true wall clock when a schedule begins, in Unix milliseconds.
const BEGINNING: u64 = 1_800_000_000_000;
const STEP_LIMIT: u32 = 30_000;

pub enum Event {
    Act(Act),
    Fault(Fault),
    Elect,
    Arrive(Box<Request>),
    Reply(Box<Reply>),
    /// A controller's DELETE, by name alone.
    LateDelete(u32),
    /// An eviction, and how often it will be retried.
    Evict(usize, u8),
    Kubelet(usize, kubelet::Event),
    Sidecar(usize, sidecar::Event),
    Review,
}

pub struct World {
    pub now: u64,
    pub rng: Rng,
    pub scenario: Scenario,
    pub mutation: Option<Mutation>,
    pub cluster: Cluster,
    pub controllers: Controllers,
    /// Every coordinator that has led. More than one may believe that it still does.
    pub engines: Vec<Engine>,
    /// The caches of the replica that answers the webhooks.
    pub webhooks: View,
    pub webhooks_down_until: u64,
    /// What each Drain's status holds.
    pub records: Vec<Record>,
    /// By pod UID.
    pub sidecars: Vec<Sidecar>,
    pub configs: Configs,
    pub truth: Truth,
    pub tally: Tally,
    pub violation: Option<(Violation, String)>,
    pub trace: Option<Vec<String>>,
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    events: Vec<Option<Event>>,
}

impl World {
    pub fn new(seed: u64, mutation: Option<Mutation>, trace: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (scenario, cluster) = (Scenario::draw(&mut rng), Cluster::default());
        let mut world = Self {
            now: 0,
            rng,
            mutation,
            controllers: Controllers::new(View::new(&cluster, [(0, 0); 4])),
            engines: Vec::new(),
            webhooks: View::new(&cluster, [(0, 0); 4]),
            webhooks_down_until: 0,
            records: vec![Record::default(); scenario.zones as usize],
            sidecars: Vec::new(),
            configs: Configs::default(),
            truth: Truth::default(),
            tally: Tally::default(),
            violation: None,
            trace: trace.then(|| vec![format!("{scenario:?}")]),
            queue: BinaryHeap::new(),
            events: Vec::with_capacity(512),
            scenario,
            cluster,
        };
        world.populate();
        world.controllers.view = world.new_view();
        world.webhooks = world.new_view();
        world.elect();
        world.script_people();
        world.script_faults();
        world.after(world.scenario.calm_at + crate::oracle::REVIEW, Event::Review);
        world
    }

    fn populate(&mut self) {
        let replicas = self.rng.u32(2..=self.largest_size());
        for zone in 0..self.scenario.zones {
            self.cluster.workloads.put(zone, Workload { replicas, declared: replicas, ..Workload::default() }, 0);
            if self.scenario.shape == Shape::Deployment {
                self.cluster.sets.put(key(zone, 0), ReplicaSet { replicas, revision: 1, ..ReplicaSet::default() }, 0);
            }
            if self.scenario.mode == Mode::OwnDrain || self.rng.u8(..8) > 0 {
                self.cluster.drains.put(zone, Drain { replicas, ..Drain::default() }, 0);
            }
            (0..replicas).for_each(|number| self.create_running_pod(key(zone, number)));
        }
    }

    pub fn run(mut self) -> Outcome {
        let mut steps = 0;
        while self.violation.is_none() && self.step() {
            steps += 1;
            if steps == STEP_LIMIT {
                self.fail(Violation::NeverSettles, format!("still busy after {STEP_LIMIT} steps"));
            }
        }
        Outcome { violation: self.violation, tally: self.tally, trace: self.trace.unwrap_or_default() }
    }

    fn step(&mut self) -> bool {
        let queued = self.queue.peek().map_or(u64::MAX, |Reverse((at, _))| *at);
        let (controllers, (engine, index)) = (self.controllers.due(&self.cluster), self.next_engine());
        let next = queued.min(controllers).min(engine);
        if next == u64::MAX {
            return false;
        }
        self.now = self.now.max(next);
        if next == queued {
            let event = self.queue.pop().and_then(|Reverse((_, index))| self.events[index].take());
            self.handle(event.expect("each queued index has its event"));
        } else if next == controllers {
            self.run_controllers();
        } else {
            self.run_engine(index);
        }
        true
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Act(act) => self.act(act),
            Event::Fault(fault) => self.inject(fault),
            Event::Elect => self.elect(),
            Event::Arrive(request) => self.serve(*request),
            Event::Reply(reply) => self.take_reply(*reply),
            Event::LateDelete(pod) => _ = self.admit_delete(pod),
            Event::Evict(uid, retries) => self.admit_eviction(uid, retries),
            Event::Kubelet(uid, event) => self.kubelet(uid, event),
            Event::Sidecar(uid, event) => self.sidecar(uid, event),
            Event::Review => self.review(),
        }
    }

    fn next_engine(&self) -> (u64, usize) {
        let dues = self.engines.iter().enumerate().map(|(index, engine)| (engine.due(&self.cluster), index));
        dues.min().unwrap_or((u64::MAX, 0))
    }

    /// Nothing will ever happen again by itself.
    pub fn is_quiet(&self) -> bool {
        self.queue.is_empty() && self.controllers.due(&self.cluster).min(self.next_engine().0) == u64::MAX
    }

    pub fn after(&mut self, delay: u64, event: Event) {
        self.queue.push(Reverse((self.now + delay, self.events.len())));
        self.events.push(Some(event));
    }

    /// Whether a fault with this chance in a hundred happens now.
    pub fn strikes(&mut self, odds: u8) -> bool {
        odds > 0 && self.now < self.scenario.calm_at && self.rng.u8(..100) < odds
    }

    /// The time on a clock that is `skew` milliseconds off.
    pub fn wall(&self, skew: i64) -> Time {
        Time((BEGINNING + self.now).saturating_add_signed(skew))
    }

    pub fn largest_size(&self) -> u32 {
        if self.scenario.zones == 1 { 4 } else { 3 }
    }

    pub fn new_view(&mut self) -> View {
        let streams = [(); 4].map(|()| {
            let is_stale = self.strikes(self.scenario.odds.stale);
            let behind = if is_stale { self.rng.u64(..5000) } else { 0 };
            (self.now.saturating_sub(behind), if is_stale { pick(&mut self.rng, &[60, 300, 1500]) } else { 10 })
        });
        View::new(&self.cluster, streams)
    }
}
