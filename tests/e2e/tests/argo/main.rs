//! Argo Rollouts on the real cluster.
//!
//! The tests act only as a user does. The moves of Argo's controller are made by [`driver`], unless
//! `DRAINWELL_REAL_ARGO` is set: they are then left to a controller that the cluster already runs. `tests/argo`
//! installs one, and also runs the ignored tests, which need what the driver lacks.

mod adoption;
mod beyond_the_driver;
mod blue_green;
mod canary;
mod definitions;
mod driver;
mod experiments;
mod resizes;
mod rollout;
