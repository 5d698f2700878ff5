//! Argo Rollouts on the real cluster.
//!
//! The tests act only as a user does. The moves of Argo's controller are made by [`driver`], unless
//! `DRAINWELL_REAL_ARGO` is set: they are then left to a controller that the cluster already runs.

mod adoption;
mod blue_green;
mod canary;
mod definitions;
mod driver;
mod experiments;
mod rollout;
