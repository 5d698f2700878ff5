//! Where a pod runs.

use std::sync::Arc;

const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// Empty until it is scheduled.
    pub node: Arc<str>,
    /// The node's labels, each as `KEY=VALUE,`. Empty where the coordinator may not see nodes.
    pub labels: Arc<str>,
}

impl Placement {
    /// The zone, or whatever else this label of its node stands for.
    pub(crate) fn domain(&self, key: &str) -> &str {
        let label = self.labels.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='));
        label.unwrap_or(if key == HOSTNAME { &self.node } else { "" })
    }
}
