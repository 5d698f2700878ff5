//! Two ways of emptying a node. Each then puts it back in service, where a cloud would bring a new one.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drainwell_tests::harness::{Api, Pod, Value, items, json, run, secs, text};

/// A NodePool's `terminationGracePeriod`. It is 10 s more than a managed pod's grace period here.
const DEADLINE: Duration = secs(45);
const TAINT: &str = "karpenter.sh/disrupted";

pub fn kubectl(node: &str) {
    run("kubectl", &["drain", node, "--ignore-daemonsets"]).ok();
    run("kubectl", &["uncordon", node]).ok();
}

/// Taints the node and evicts its pods, those of DaemonSets last. Each pod that is still there at the deadline less
/// its own grace period gets a plain DELETE, with the time that is left as its grace.
pub fn karpenter(node: &str) {
    run("kubectl", &["taint", "node", node, &format!("{TAINT}:NoSchedule")]).ok();
    let (deadline, mut deleted) = (Instant::now() + DEADLINE, BTreeSet::new());
    loop {
        let pods = pods_to_remove(node);
        if pods.is_empty() {
            break;
        }
        let left = deadline.saturating_duration_since(Instant::now());
        assert!(!left.is_zero(), "the node would now be switched off under {pods:?}");
        let is_daemons_turn = pods.iter().all(is_daemon);
        for pod in pods.iter().filter(|pod| !pod.is_terminating()) {
            let grace = secs(pod["spec"]["terminationGracePeriodSeconds"].as_u64().expect("it has a default"));
            if left <= grace && deleted.insert(pod.uid().to_owned()) {
                api_of(pod).delete("Pod", &format!("{}?gracePeriodSeconds={}", pod.name(), left.as_secs().max(1)));
            } else if is_daemons_turn || !is_daemon(pod) {
                pod.evict();
            }
        }
        sleep(secs(1));
    }
    println!("        {} pods were deleted at the deadline", deleted.len());
    run("kubectl", &["taint", "node", node, &format!("{TAINT}-")]).ok();
}

/// Those that tolerate the taint are left.
fn pods_to_remove(node: &str) -> Vec<Pod> {
    let mut list = Api::new("").get("Pod", &format!("?fieldSelector=spec.nodeName={node}"));
    let tolerates_all = |pod: &Value| items(&pod["spec"]["tolerations"]).contains(&json!({"operator": "Exists"}));
    let pods = list["items"].take();
    items(&pods).iter().filter(|pod| !tolerates_all(pod)).map(|pod| Pod::new(&api_of(pod), pod.clone())).collect()
}

fn api_of(pod: &Value) -> Api {
    Api::new(text(&pod["metadata"]["namespace"]))
}

fn is_daemon(pod: &Pod) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"
}
