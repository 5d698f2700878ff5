//! What runs on the nodes: a StatefulSet in each of three zones, a Deployment, a DaemonSet, and their writer.

use std::thread::sleep;
use std::time::{Duration, Instant};

use drainwell_tests::harness::{Api, App, Pod, Tally, Test, Workload, json, wait};

const ZONES: [&str; 3] = ["a", "b", "c"];
const PODS_IN_A_ZONE: u32 = 2;
/// A new pod is Ready only after this long, so the next node's drain begins while the last zone is still down.
const START_SECONDS: u32 = 10;
const SAMPLE: Duration = Duration::from_millis(200);
const RATE: u32 = 20;

pub struct Fleet {
    t: Test,
    /// Each with its number of pods.
    apps: Vec<(App, usize)>,
    is_managed: bool,
}

/// What emptying every node once came to.
#[derive(Debug)]
pub struct Outcome {
    pub seconds: u64,
    pub removed: usize,
    pub acknowledged: u64,
    pub lost: u64,
    /// The most zones that lacked a Ready, open pod at one moment.
    pub zones_down: usize,
}

fn zone(letter: &str) -> Workload {
    Workload::stateful_set(&format!("zone-{letter}"), PODS_IN_A_ZONE)
        .policy("group", "ingester")
        .policy("max-unavailable", "100%")
        // A zone has one node, and the other zones take its writes.
        .policy("min-open", "0")
        .set("/spec/template/metadata/labels/group", json!("ingester"))
        .set("/spec/template/spec/nodeSelector", json!({"topology.kubernetes.io/zone": letter}))
}

/// Asks the scheduler for as many of the workload's pods on one node as on another.
pub fn spread(workload: Workload) -> Workload {
    let constraint = json!({
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": workload.name()}},
    });
    workload.set("/spec/template/spec/topologySpreadConstraints", json!([constraint]))
}

impl Fleet {
    pub fn start(t: Test, is_managed: bool) -> Self {
        let zones = ZONES.map(|letter| (zone(letter), PODS_IN_A_ZONE as usize));
        let others = [(spread(Workload::deployment("collector", 3)), 3), (Workload::daemon_set("agent"), 3)];
        let mut apps = Vec::new();
        for (workload, pods) in zones.into_iter().chain(others) {
            let workload = workload
                .without("delete-grace")
                .set("/spec/template/spec/containers/0/readinessProbe/initialDelaySeconds", json!(START_SECONDS));
            let workload = if is_managed { workload } else { workload.unmanaged() };
            let mut service = workload.service();
            if workload.name().starts_with("zone-") {
                service["metadata"]["name"] = json!("ingester-write");
                service["spec"]["selector"].as_object_mut().expect("it has a selector").remove("app");
                service["spec"]["selector"]["group"] = json!("ingester");
            }
            t.apply(&service);
            apps.push((t.create(&workload), pods));
        }
        Self { t, apps, is_managed }
    }

    /// Of the StatefulSets and the Deployment.
    pub fn set_delay(&self, delay: &str) {
        for (app, _) in self.apps.iter().filter(|(app, _)| self.is_managed && !app.kind.ends_with("DaemonSet")) {
            app.policy("delay", delay);
        }
    }

    /// Begins each node as soon as the last is empty and back in service, as an upgrade of a node pool does.
    pub fn empty_every_node(&self, drainer: fn(&str)) -> Outcome {
        let (nodes, pods) = (super::nodes(), self.wait_whole());
        let targets = ["ingester", "collector", "agent"].map(|name| format!("{name}-write:8080"));
        let writes = self.t.ledger_on_node(&nodes[0], &targets, RATE);
        writes.wait_for_writes_to(&pods);

        let removed = || self.t.history().iter().filter(|it| it.deleted.is_some() && is_ingester(&it.pod)).count();
        let (started, removed_before, mut zones_down) = (Instant::now(), removed(), 0);
        std::thread::scope(|scope| {
            let draining = scope.spawn(|| {
                for node in &nodes {
                    println!("{:>4} s  emptying {node}", started.elapsed().as_secs());
                    drainer(node);
                }
            });
            while !draining.is_finished() {
                zones_down = zones_down.max(self.zones_down());
                sleep(SAMPLE);
            }
        });
        let seconds = started.elapsed().as_secs();

        writes.wait_for_writes_to(&self.wait_whole());
        let Tally { acknowledged, unflushed: lost, .. } = writes.finish();
        self.t.delete("apps/v1/DaemonSet", "ledger");
        wait("the ledger to go", || self.t.pods("role=ledger").is_empty());
        let outcome = Outcome { seconds, removed: removed() - removed_before, acknowledged, lost, zones_down };
        println!("{outcome:?}");
        outcome
    }

    /// Leaves the nodes to the next fleet.
    pub fn remove(self) {
        let api = Api::clone(&self.t);
        drop(self);
        wait("the pods to go", || api.pods("").is_empty());
    }

    fn wait_whole(&self) -> Vec<Pod> {
        self.apps.iter().flat_map(|(app, pods)| app.wait_open(*pods)).collect()
    }

    /// From one list, and so as of one moment.
    fn zones_down(&self) -> usize {
        let mut serving = self.t.pods("group=ingester");
        serving.retain(|pod| pod.is_ready() && !pod.is_closed() && !pod.is_terminating());
        let pods_in = |letter| serving.iter().filter(|pod| pod.name().starts_with(&format!("zone-{letter}-"))).count();
        ZONES.into_iter().filter(|letter| pods_in(*letter) < PODS_IN_A_ZONE as usize).count()
    }
}

fn is_ingester(pod: &Pod) -> bool {
    pod["metadata"]["labels"]["app"].is_string()
}
