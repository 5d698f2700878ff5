//! The parsers, the token and the state machine, by example and by seeded property.
#![cfg(test)]

mod answers;
mod durations;
mod formats;
mod long_form;
mod machine;
mod metrics;
mod noise;
mod presets;
mod routes;
mod settings;
mod spec;
mod tokens;
