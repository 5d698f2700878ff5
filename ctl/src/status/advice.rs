//! The commands that help with a pod that time alone will not free.

use drainwell_coordinator::drain::Leaving;
use drainwell_core::Phase;
use serde::Serialize;

use crate::drains::Drain;

#[derive(Debug, Serialize)]
pub struct Advice {
    /// Reads on from "To".
    pub to: &'static str,
    pub run: String,
}

/// Writes commands about one workload, ready to be copied.
pub struct Commands {
    workload: String,
    /// A check that does not pass yet is otherwise just work in progress.
    is_blocked: bool,
    /// No pod has a sidecar, so a call that fails for one is likely to fail for all, as to a port on loopback.
    has_only_old_pods: bool,
    /// The flags for its namespace and its cluster.
    place: String,
}

impl Commands {
    pub fn new(drain: &Drain, selection: &str) -> Self {
        Self {
            workload: drain.workload(),
            is_blocked: drain.is(Phase::Blocked),
            has_only_old_pods: drain.status.without_sidecar > 0 && drain.status.without_sidecar >= drain.status.wanted,
            place: format!("-n {}{selection}", drain.namespace),
        }
    }

    pub fn resume(&self) -> String {
        self.kubectl(&format!("drainwell resume {}", self.workload))
    }

    pub fn status(&self) -> String {
        self.kubectl(&format!("drainwell status {}", self.workload))
    }

    pub fn check(&self) -> String {
        self.kubectl("drainwell check")
    }

    /// Empty for a pod that is not blocked. What loses data comes last.
    pub fn for_pod(&self, entry: &Leaving) -> Vec<Advice> {
        let (pod, workload) = (&entry.pod, &self.workload);
        let advice = |to, arguments: &str| Advice { to, run: self.kubectl(arguments) };
        let logs = || advice("see why", &format!("logs {pod} --all-containers --tail 50"));
        let describe = || advice("see why", &format!("describe pod {pod}"));
        let keep = || advice("keep it", &format!("drainwell cancel {workload}"));
        let force = || {
            let command = self.kubectl(&format!("drainwell force {pod}"));
            Advice { to: "give up its data", run: format!("{command} --reason TEXT") }
        };
        let force_old_pods = || {
            let command = self.kubectl(&format!("drainwell force {workload} --without-sidecar"));
            Advice { to: "replace all pods that have no sidecar undrained", run: format!("{command} --reason TEXT") }
        };
        let is_reopening = entry.cause.is_none();
        match entry.waiting_for.as_str() {
            "unreachable" if is_reopening => vec![describe()],
            "on-cancel" => vec![logs(), advice("let it go after all", &format!("drainwell resume {workload}"))],
            "drained-when" if !self.is_blocked => Vec::new(),
            "hook" | "drained-when" if self.has_only_old_pods => vec![logs(), keep(), force_old_pods()],
            "hook" | "drained-when" | "application-down" => vec![logs(), keep(), force()],
            "unreachable" => vec![describe(), force()],
            "no-sidecar" => vec![force_old_pods()],
            "last-open-pod" => vec![force()],
            "missing" => vec![advice("see why", &format!("describe {workload}"))],
            "disruption-budget" => vec![advice("see the budget", "get poddisruptionbudgets")],
            "group-order" => vec![advice("compare the sizes", "get drains"), keep()],
            "pod-not-ready" | "zone-not-whole" | "max-unavailable" => vec![advice("see which pod is down", "get pods")],
            _ => Vec::new(),
        }
    }

    fn kubectl(&self, arguments: &str) -> String {
        format!("kubectl {arguments} {}", self.place)
    }
}
