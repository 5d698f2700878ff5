//! The real descheduler, which tries each eviction once a run, clears a tainted node.

use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use drainwell_tests::harness::{App, Pod, Seen, Tally, Test, Workload, Writes, cluster_dir, secs, wait_within};

use crate::fleet::spread;

const INTERVAL: Duration = secs(300);
/// The first run's request lapses, the second keeps the pod closed, and the third finds it drained.
const RUNS: u32 = 3;

/// One strategy, and the default evictor with none of its protections changed.
const POLICY: &str = "
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: default
    pluginConfig: [{name: RemovePodsViolatingNodeTaints}]
    plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints]}}
";

struct Descheduler(Child);

impl Drop for Descheduler {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A workload of two pods in a namespace of its own, and the one of them that is on the tainted node.
struct Subject {
    t: Test,
    app: App,
    pod: Pod,
    writes: Writes,
}

impl Subject {
    fn start(t: Test, workload: Workload, [kept, tainted]: &[String; 2]) -> Self {
        let app = t.start(&spread(workload));
        let writes = t.ledger_on_node(kept, &[format!("{}-write:8080", app.name)], 10);
        writes.wait_for_writes_to(&app.pods());
        let pod = app.pods().into_iter().find(|pod| pod["spec"]["nodeName"] == *tainted).expect("each node has one");
        Self { t, app, pod, writes }
    }

    /// How long after `started` the pod was evicted, its release, and the writes that were lost.
    fn await_eviction(self, started: Instant) -> (Duration, Option<String>, u64) {
        let is_evicted = |seen: &Seen| seen.uid == self.pod.uid() && seen.deleted.is_some();
        let seen = wait_within(INTERVAL * RUNS, "the eviction", || self.t.history().into_iter().find(is_evicted));
        let after = seen.deleted.expect("it went") - started;
        let release = seen.pod.annotation("released").map(str::to_owned);
        self.writes.wait_for_writes_to(&self.app.wait_open(2));
        let Tally { acknowledged, unflushed, .. } = self.writes.finish();
        let name = &self.app.name;
        println!(
            "{name}: evicted after {after:.0?}, released as {release:?}; {unflushed} of {acknowledged} writes lost"
        );
        (after, release, unflushed)
    }
}

pub fn run(t: &Test, program: &Path) {
    let nodes: [String; 2] = super::nodes().try_into().expect("start the cluster with --nodes 2");
    // Its evictions are not drained, as for a StatefulSet with claims. Its pods have no volume, so they flush on deletion.
    let budgeted = Workload::stateful_set("budgeted", 2)
        .policy("drain-on", "scale-down")
        .policy("max-unavailable", "1")
        .template("delete-grace", "30s");
    let drained = Workload::deployment("drained", 2).without("delete-grace");
    let workloads = [Workload::deployment("control", 2).unmanaged(), budgeted, drained];
    let subjects = workloads.map(|workload| Subject::start(t.beside(), workload, &nodes));
    t.kubectl(&format!("taint node {} example.com/retired:NoSchedule", nodes[1]));

    let policy = cluster_dir().join("descheduler.yaml");
    std::fs::write(&policy, POLICY).expect("the state folder is writable");
    let mut command = Command::new(program);
    command.arg("--policy-config-file").arg(policy).arg("--kubeconfig").arg(cluster_dir().join("admin.kubeconfig"));
    command.args([&format!("--descheduling-interval={}s", INTERVAL.as_secs()), "--bind-address=127.0.0.1", "--v=1"]);
    let (_descheduler, started) = (Descheduler(command.spawn().expect("the descheduler starts")), Instant::now());

    let [control, budgeted, drained] = subjects.map(|subject| subject.await_eviction(started));
    assert!(control.2 > 0, "the control lost nothing, so the run shows nothing");
    assert_eq!((drained.1.as_deref(), drained.2), (Some("drained"), 0));
    assert_eq!((budgeted.1.as_deref(), budgeted.2), (Some("exempt"), 0));
}
