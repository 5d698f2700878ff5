//! The files under `deploy/` and `docs/` agree with the programs. These tests need helm and promtool, and no cluster.
#![cfg(test)]

mod chart;
mod images;
mod manual;
mod repository;
