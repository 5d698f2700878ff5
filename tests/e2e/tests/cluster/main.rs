//! Drainwell on a real cluster, through its chart and RBAC. Run these with `tests/cluster test cluster`.
#![cfg(test)]

mod adoption;
mod argo_cd;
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
mod foretold;
mod helm;
mod hold;
mod keda;
mod kubevela;
mod linkerd;
mod lone_pods;
mod network_policy;
mod olm;
mod other_owners;
mod outage;
mod owners;
mod plain_pod;
mod plugin;
mod powers;
mod rights;
mod stuck;
mod unmanaged;
mod updates;
mod workload_check;
