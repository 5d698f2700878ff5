//! All the state of one schedule, its clock and its randomness.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::api::Store;
use crate::controllers::Controllers;
use crate::coordinator::Coordinators;
use crate::faults::Outages;
use crate::node::Containers;
use crate::oracle::Truth;
use crate::scenario::Scenario;
use crate::{Outcome, Tally, Violation};

/// The true time at which every schedule starts, in Unix milliseconds.
const START: u64 = 1_800_000_000_000;

/// Times are milliseconds since the start of the schedule.
pub struct World {
    pub scenario: Scenario,
    pub rng: Rng,
    pub store: Store,
    pub controllers: Controllers,
    pub coordinators: Coordinators,
    /// What runs, or ran, in each pod, by the pod's ID.
    pub containers: BTreeMap<usize, Containers>,
    pub outages: Outages,
    pub truth: Truth,
    pub tally: Tally,
    pub violation: Option<(Violation, String)>,
    pub trace: Option<Vec<String>>,
    started: Instant,
    this: Weak<Mutex<Self>>,
}

/// The world as tasks share it. They all run on one thread, and none holds the lock while it waits.
#[derive(Clone)]
pub struct Sim(Arc<Mutex<World>>);

impl Sim {
    pub fn new(seed: u64, trace: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::draw(&mut rng);
        Self(Arc::new_cyclic(|this| {
            Mutex::new(World {
                scenario,
                rng,
                store: Store::default(),
                controllers: Controllers::default(),
                coordinators: Coordinators::default(),
                containers: BTreeMap::new(),
                outages: Outages::default(),
                truth: Truth::default(),
                tally: Tally::default(),
                violation: None,
                trace: trace.then(|| vec![format!("{scenario:?}")]),
                started: Instant::now(),
                this: this.clone(),
            })
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().expect("no task has panicked")
    }

    /// Waits for a random time in this range.
    pub async fn pause(&self, millis: Range<u64>) {
        let millis = self.lock().rng.u64(millis);
        sleep(millis).await;
    }
}

impl World {
    pub fn sim(&self) -> Sim {
        Sim(self.this.upgrade().expect("the world is in use"))
    }

    pub fn now(&self) -> u64 {
        u64::try_from(self.started.elapsed().as_millis()).expect("a schedule is short")
    }

    /// Unix milliseconds on a clock that is off by `skew`.
    pub fn wall(&self, skew: i64) -> u64 {
        (START + self.now()).saturating_add_signed(skew)
    }

    /// The present as Kubernetes writes it, in whole seconds.
    pub fn timestamp(&self) -> String {
        let seconds = i64::try_from(self.wall(0) / 1000).expect("a schedule is short");
        Timestamp::from_second(seconds).expect("a schedule is short").to_string()
    }

    pub fn after(&self, millis: u64, action: impl FnOnce(&mut Self) + Send + 'static) {
        let sim = self.sim();
        tokio::spawn(async move {
            sleep(millis).await;
            action(&mut sim.lock());
        });
    }

    /// After a random time in this range.
    pub fn within(&mut self, millis: Range<u64>, action: impl FnOnce(&mut Self) + Send + 'static) {
        let millis = self.rng.u64(millis);
        self.after(millis, action);
    }

    /// Whether a fault with this chance in a hundred strikes now. None does before the first or after the last.
    pub fn strikes(&mut self, odds: u8) -> bool {
        odds > 0 && self.now() < self.outages.calm_at && self.rng.u8(..100) < odds
    }

    pub fn add_to_trace(&mut self, line: &str) {
        let now = self.now();
        if let Some(trace) = self.trace.as_mut().filter(|_| self.violation.is_none()) {
            trace.push(format!("{:>4}.{:03} {line}", now / 1000, now % 1000));
        }
    }

    pub fn finish(&mut self) -> Outcome {
        // Each replica's client refers to the world, which would otherwise never be freed.
        self.stop_coordinators();
        let trace = self.trace.take().unwrap_or_default();
        Outcome { violation: self.violation.take(), tally: std::mem::take(&mut self.tally), trace }
    }
}

pub async fn sleep(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
