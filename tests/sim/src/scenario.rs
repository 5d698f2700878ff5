//! What a seed fixes for a whole schedule: the workload, and which kinds of fault occur.

use std::time::Duration;

use drainwell_core::{Cause, Config, Policy, Problem, Size};
use drainwell_protocol::{keys, machine};
use fastrand::Rng;

use crate::objects::Workload;

/// A safeguard that the model's wiring can go around. The product has no such switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mutation {
    /// The sidecar obeys a call from an earlier epoch.
    EpochCheck,
    /// The sidecar says that it is sealed, and locks nothing.
    Seal,
    /// The API server ignores the UID and version in a write.
    Preconditions,
    /// The pod gate takes its cache for a live read.
    GateLiveRead,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    StatefulSet { ordered: bool, volumes: Volumes },
    Deployment,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Volumes {
    None,
    Retained,
    /// `whenScaled: Delete`.
    Deleted,
}

/// How the size is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Hold,
    Annotation,
    OwnDrain,
}

/// Chances in a hundred. Each is zero in many schedules, so that no fault always hides another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Odds {
    /// Of a crash at a write or call.
    pub crash: u8,
    /// Of a message being slow, late, repeated or lost.
    pub network: u8,
    /// Of a controller's DELETE arriving late.
    pub late_delete: u8,
    /// Of a sidecar's save or hook being slow or failing.
    pub node: u8,
    /// Of a watch lagging, and of a new leader's cache being behind.
    pub stale: u8,
    /// Of a clock being wrong from the start.
    pub skew: u8,
}

#[derive(Debug)]
pub struct Scenario {
    pub shape: Shape,
    pub mode: Mode,
    pub zones: u32,
    pub policy: Policy,
    pub sidecar: machine::Config,
    pub odds: Odds,
    /// When the last fault is over.
    pub calm_at: u64,
}

impl Scenario {
    pub fn draw(rng: &mut Rng) -> Self {
        let volumes = pick(rng, &[Volumes::None, Volumes::None, Volumes::Retained, Volumes::Deleted]);
        let shape =
            if rng.u8(..3) == 0 { Shape::Deployment } else { Shape::StatefulSet { ordered: rng.bool(), volumes } };
        let zones = pick(rng, &[1, 1, 1, 1, 1, 1, 1, 2, 2, 3]);
        let causes = Cause::ALL.iter().copied();
        let policy = Policy {
            delay: Duration::from_millis(pick(rng, &[0, 1000, 2500, 4000])),
            drain_on: causes.filter(|cause| *cause == Cause::ScaleDown || rng.bool()).collect(),
            max_draining: pick(rng, &[None, None, None, Some(1), Some(2)]),
            force_after: (rng.u8(..10) == 0).then_some(Duration::from_secs(8)),
            group: (zones > 1).then(|| "ingesters".to_owned()),
            group_gap: Duration::from_secs(pick(rng, &[0, 3])),
            ..Policy::default()
        };
        let gated = rng.u8(..4) > 0;
        let hooks = if gated { pick(rng, &[0, 0, 1]) } else { rng.usize(1..=2) };
        let sidecar = machine::Config {
            gated,
            shed_ms: pick(rng, &[0, 500]),
            on_prepare: hooks,
            on_cancel: hooks,
            on_seal: pick(rng, &[0, 0, 1]),
            check: rng.u8(..3) == 0,
            ..machine::Config::default()
        };
        let odds = Odds {
            crash: pick(rng, &[0, 3, 15]),
            network: pick(rng, &[0, 10, 35]),
            late_delete: pick(rng, &[0, 30]),
            node: pick(rng, &[0, 25]),
            stale: pick(rng, &[0, 50]),
            skew: pick(rng, &[0, 0, 50]),
        };
        let mode = pick(rng, &[Mode::Hold, Mode::Hold, Mode::Annotation, Mode::OwnDrain]);
        Self { shape, mode, zones, policy, sidecar, odds, calm_at: rng.u64(6_000..24_000) }
    }

    pub fn volumes(&self) -> Volumes {
        match self.shape {
            Shape::StatefulSet { volumes, .. } => volumes,
            Shape::Deployment => Volumes::None,
        }
    }

    /// What the coordinator would read from the workload's annotations.
    pub fn config(&self, workload: &Workload) -> Config {
        let size = match self.mode {
            Mode::Hold => Size::Hold,
            Mode::Annotation if workload.invalid => Size::Unreadable,
            Mode::Annotation => Size::Fixed(workload.declared),
            Mode::OwnDrain => Size::OwnDrain,
        };
        // A bad delay reads as zero, so only the problem keeps the pods.
        let delay = if workload.invalid { Duration::ZERO } else { self.policy.delay };
        let problem = || Problem { key: keys::DELAY.to_owned(), message: "is not a duration".to_owned() };
        Config {
            managed: true,
            policy: Policy { delay, size, ..self.policy.clone() },
            problems: workload.invalid.then(problem).into_iter().collect(),
            ..Config::default()
        }
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..1 << 30) as usize % choices.len()]
}
