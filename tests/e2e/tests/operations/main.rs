//! Installing, watching, upgrading and removing Drainwell. Run these with `tests/cluster test operations`.
#![cfg(test)]

mod api;
mod certificates;
mod clusters;
mod injection;
mod removing;
mod seeing;
mod upgrading;
