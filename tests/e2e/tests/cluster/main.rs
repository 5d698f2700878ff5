//! Drainwell on a real cluster, through its chart and RBAC. Run these with `tests/cluster test cluster`.

mod autoscalers;
mod cancel;
mod claims;
mod corrections;
mod crashing;
mod declared;
mod deletion;
mod deletion_hooks;
mod deletion_record;
mod evicters;
mod evictions;
mod expect;
mod hold;
mod keda;
mod olm;
mod other_owners;
mod outage;
mod owners;
mod plain_pod;
// Clippy then allows its helpers to unwrap, as it does the tests themselves.
#[cfg(test)]
mod plugin;
mod rights;
mod stuck;
mod unmanaged;
mod updates;
mod workload_check;
