//! Drainwell on a real cluster, through its chart and RBAC. Run these with `tests/cluster test cluster`.

mod autoscalers;
mod cancel;
mod claims;
mod corrections;
mod crashing;
mod declared;
mod evictions;
mod expect;
mod hold;
mod outage;
mod owners;
mod rights;
mod stuck;
mod unmanaged;
mod updates;
mod workload_check;
