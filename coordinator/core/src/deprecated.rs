//! The names that release 0.1.0 used. Each module here is exported again at its old place.

pub(crate) mod root {
    pub type Argo = crate::Rollout;
    pub type Budget = crate::DisruptionBudget;
    pub type Claim = crate::VolumeClaim;
    pub type Claims = crate::VolumeClaims;
    pub type Contact = crate::LastCall;
    pub type Edit = crate::DrainEdit;
    pub type Life = crate::Lifecycle;
    pub type Marks = crate::DrainAnnotations;
    pub type Ordinals = crate::StatefulSet;
    pub type Record = crate::History;
    pub type Seen = crate::ObjectVersion;
    pub type Set = crate::ReplicaSet;
    pub type Shape = crate::PodLayout;

    pub mod application {
        pub use crate::compat::endpoints::*;
    }
}

pub(crate) mod config {
    pub mod grafana {
        pub use crate::compat::*;

        pub type Grafana = CompatPolicy;
    }

    pub mod rollout {
        pub use crate::workloads::rollout::{as_template, with_template};
    }
}

pub(crate) mod verdict {
    pub type Gate = crate::verdict::Deletion;
}
