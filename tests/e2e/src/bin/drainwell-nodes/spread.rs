//! Scales six pods in three zones down to three, one zone's pods being the newest, and counts what each zone keeps.

use std::collections::BTreeMap;

use drainwell_tests::harness::{App, Pod, Test, Workload, json, text};

const ZONE: &str = "topology.kubernetes.io/zone";

pub fn run(t: &Test) {
    println!("Sizes         Drainwell  Pods in each zone");
    for sizes in [&[5, 4, 3][..], &[3]] {
        for (is_managed, with) in [(false, "without"), (true, "with")] {
            let left = scale_down(&t.beside(), is_managed, sizes);
            println!("{:13} {with:10} {left:?}", format!("{sizes:?}"));
            assert!(!is_managed || left == [1, 1, 1], "the zones were left uneven");
        }
    }
}

fn scale_down(t: &Test, is_managed: bool, sizes: &[usize]) -> Vec<usize> {
    let selector = json!({"matchLabels": {"app": "spread"}});
    let constraint =
        json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    let workload =
        Workload::deployment("spread", 6).set("/spec/template/spec/topologySpreadConstraints", json!([constraint]));
    let app = t.start(&if is_managed { workload } else { workload.unmanaged() });
    let newer = by_zone(&app).pop_last().expect("there are zones").1;
    // Creation times are in whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(2));
    for pod in newer {
        t.delete("Pod", pod.name());
        app.wait_open(6);
    }
    assert_eq!(counts(&app), [2, 2, 2]);
    for size in sizes {
        app.scale(*size);
        app.wait_open(*size);
    }
    counts(&app)
}

fn by_zone(app: &App) -> BTreeMap<String, Vec<Pod>> {
    let (nodes, pods) = (app.api.list("Node", ""), app.pods());
    let mut zones: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in &nodes {
        let own = pods.iter().filter(|pod| pod["spec"]["nodeName"] == node["metadata"]["name"]);
        zones.entry(text(&node["metadata"]["labels"][ZONE]).to_owned()).or_default().extend(own.cloned());
    }
    zones
}

fn counts(app: &App) -> Vec<usize> {
    by_zone(app).values().map(Vec::len).collect()
}
