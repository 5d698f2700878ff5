//! What the cluster tests, the demo and the benchmarks share.

pub mod harness;
