//! How the cache, the reconciler and the reports name a workload.

use drainwell_core::Kind;

use crate::drain;
use crate::k8s::ObjectKind;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadKey {
    pub namespace: String,
    pub name: String,
    pub kind: Kind,
}

impl WorkloadKey {
    pub fn new(namespace: &str, kind: Kind, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), kind }
    }

    /// The workload that a Drain of this name would belong to.
    pub fn of_drain(namespace: &str, drain: &str) -> Self {
        let known = drain.split_once('-').and_then(|(kind, name)| Some((Kind::parse(kind)?, name)));
        let (kind, name) = known.unwrap_or((Kind::Other, drain));
        Self::new(namespace, kind, name)
    }

    pub fn path(&self) -> String {
        ObjectKind::Workload(self.kind).path(&self.namespace, &self.name)
    }

    pub fn drain_name(&self) -> String {
        drain::name(self.kind, &self.name)
    }

    pub fn drain_path(&self) -> String {
        ObjectKind::Drain.path(&self.namespace, &self.drain_name())
    }
}

impl std::fmt::Display for WorkloadKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind.as_str(), self.name)
    }
}
