//! A real Prometheus remote-writing to the real receivers of `deploy/examples/prometheus.yaml`.

use std::collections::BTreeSet;

use drainwell_tests::harness::*;

use crate::examples;

const IMAGE: &str = "localhost/prometheus:debian";
/// Each queue keeps a connection of its own, so some are sure to write to the pods that leave.
const QUEUES: usize = 16;

/// Scrapes itself five times a second, and sends each sample of `up` through every queue.
fn start_sender(t: &Test) -> Pod {
    let queue = |number: usize| {
        json!({
            "url": "http://receiver-write:9090/api/v1/write",
            "queue_config": {"batch_send_deadline": "300ms", "max_shards": 1},
            "metadata_config": {"send": false},
            "write_relabel_configs": [
                {"source_labels": ["__name__"], "regex": "up", "action": "keep"},
                {"target_label": "queue", "replacement": number.to_string()},
            ],
        })
    };
    let scrape = json!({"job_name": "self", "scrape_interval": "200ms", "metrics_path": "/-/healthy", "static_configs": [{"targets": ["127.0.0.1:9090"]}]});
    let config = json!({"scrape_configs": [scrape], "remote_write": (0..QUEUES).map(queue).collect::<Vec<_>>()});
    let metadata = json!({"name": "sender"});
    t.apply(&json!({"kind": "ConfigMap", "metadata": metadata, "data": {"config": config.to_string()}}));
    let mut sender = container("sender", IMAGE, &["--config.file=/config/config", "--storage.tsdb.path=/tmp/data"]);
    sender["volumeMounts"] = json!([{"name": "config", "mountPath": "/config"}]);
    let mut spec = pod_spec(&sender);
    spec["volumes"] = json!([{"name": "config", "configMap": {"name": "sender"}}]);
    Pod::new(t, t.apply(&json!({"kind": "Pod", "metadata": metadata, "spec": spec})))
}

/// Every sample of `up` that a Prometheus holds, as its time and its queue.
fn samples(pod: &Pod) -> Option<BTreeSet<(String, String)>> {
    let answer = pod.http("GET", 9090, "/api/v1/query?query=up%5B1h%5D", "");
    let result = answer.is_ok().then(|| answer.json()["data"]["result"].take())?;
    let of_series = |series: &Value| {
        let queue = text(&series["metric"]["queue"]);
        items(&series["values"]).iter().map(|sample| (sample[0].to_string(), queue.to_owned())).collect::<Vec<_>>()
    };
    Some(items(&result).iter().flat_map(of_series).collect())
}

#[test]
fn local_prometheus_drops_no_sample_while_its_receivers_scale_down() {
    let t = Test::new();
    let app = examples::start(&t, "prometheus.yaml", IMAGE);
    let receivers = app.pods();
    let sender = start_sender(&t);
    // Through the gate, to show that a draining pod still answers queries.
    let held = |pods: &[Pod]| -> BTreeSet<_> {
        pods.iter().flat_map(|pod| wait("a receiver to answer", || samples(pod))).collect()
    };
    wait("every queue to write", || {
        held(&receivers).iter().map(|(_, queue)| queue).collect::<BTreeSet<_>>().len() == QUEUES
    });
    assert!(!held(&receivers[1..]).is_empty());

    app.declare(1);
    app.wait_draining(2);
    let at_timestamp = held(&receivers[1..]);
    stays(secs(2), "the draining pods take no sample", || held(&receivers[1..]) == at_timestamp);
    app.policy("delay", "0s");
    app.wait_open(1);

    let scraped = wait("the sender to answer", || samples(&sender));
    let sent: BTreeSet<_> =
        scraped.iter().flat_map(|(time, _)| (0..QUEUES).map(|queue| (time.clone(), queue.to_string()))).collect();
    wait("every sample to have reached a receiver", || {
        let arrived = &held(&receivers[..1]) | &at_timestamp;
        if arrived.is_superset(&sent) { Ok(()) } else { Err(&sent - &arrived) }
    });
    println!("all {} samples arrived, {} of them on the pods that left", sent.len(), at_timestamp.len());
}
