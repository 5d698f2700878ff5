//! What an application sees of its clients, with and without a service mesh. Each program also runs without Drainwell,
//! as the control. Run these with `tests/cluster test network`.

mod clients;
mod collector;
mod meshes;
mod nginx;
mod pgbouncer;
mod pgbouncer_drain;
mod postfix;
mod servers;
