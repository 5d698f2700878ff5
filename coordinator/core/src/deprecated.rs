//! The names that release 0.1.0 used. Each module here is exported again at its old place.

pub(crate) mod root {
    #[deprecated(note = "use `Rollout`")]
    pub type Argo = crate::Rollout;
    #[deprecated(note = "use `DisruptionBudget`")]
    pub type Budget = crate::DisruptionBudget;
    #[deprecated(note = "use `VolumeClaim`")]
    pub type Claim = crate::VolumeClaim;
    #[deprecated(note = "use `VolumeClaims`")]
    pub type Claims = crate::VolumeClaims;
    #[deprecated(note = "use `LastCall`")]
    pub type Contact = crate::LastCall;
    #[deprecated(note = "use `DrainEdit`")]
    pub type Edit = crate::DrainEdit;
    #[deprecated(note = "use `Lifecycle`")]
    pub type Life = crate::Lifecycle;
    #[deprecated(note = "use `DrainAnnotations`")]
    pub type Marks = crate::DrainAnnotations;
    #[deprecated(note = "use `StatefulSet`")]
    pub type Ordinals = crate::StatefulSet;
    #[deprecated(note = "use `History`")]
    pub type Record = crate::History;
    #[deprecated(note = "use `ObjectVersion`")]
    pub type Seen = crate::ObjectVersion;
    #[deprecated(note = "use `ReplicaSet`")]
    pub type Set = crate::ReplicaSet;
    #[deprecated(note = "use `PodLayout`")]
    pub type Shape = crate::PodLayout;

    #[deprecated(note = "use `compat::endpoints`")]
    pub mod application {
        pub use crate::compat::endpoints::*;
    }
}

pub(crate) mod config {
    #[deprecated(note = "use `compat`")]
    pub mod grafana {
        pub use crate::compat::*;

        #[deprecated(note = "use `compat::CompatPolicy`")]
        pub type Grafana = CompatPolicy;
    }

    #[deprecated(note = "use `workloads::rollout`")]
    pub mod rollout {
        pub use crate::workloads::rollout::{as_template, with_template};
    }
}

pub(crate) mod verdict {
    #[deprecated(note = "use `verdict::Deletion`")]
    pub type Gate = crate::verdict::Deletion;
}
