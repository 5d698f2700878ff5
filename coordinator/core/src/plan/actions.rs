//! What one part of a plan asks for.

use crate::{Step, Time};

#[derive(Clone, Debug, Default)]
pub(super) struct Actions {
    pub steps: Vec<Step>,
    /// When to plan again, if nothing changes before.
    pub wake: Option<Time>,
}

impl Actions {
    pub fn none() -> Self {
        Self::default()
    }

    pub fn step(step: Step) -> Self {
        Self { steps: vec![step], wake: None }
    }

    /// The step if its time has come, and otherwise a timer for then.
    pub fn step_at(at: Time, now: Time, step: impl FnOnce() -> Step) -> Self {
        if now < at { Self::timer(Some(at), now) } else { Self::step(step()) }
    }

    /// Asks for a new plan at `at`, unless that has passed.
    pub fn timer(at: Option<Time>, now: Time) -> Self {
        Self { steps: Vec::new(), wake: at.filter(|at| now < *at) }
    }

    pub fn add(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.wake = self.wake.into_iter().chain(other.wake).min();
    }

    pub fn and(mut self, other: Self) -> Self {
        self.add(other);
        self
    }
}

impl FromIterator<Self> for Actions {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::none(), Self::and)
    }
}
