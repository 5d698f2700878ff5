//! A real Prometheus scrapes a real drain; the dashboard, the alerts and the manual are held against what it stored.

use std::collections::BTreeSet;
use std::process::{Child, Command, Stdio};

use drainwell_tests::harness::*;

struct Prometheus {
    child: Child,
    address: String,
    folder: tempfile::TempDir,
}

impl Prometheus {
    /// Scrapes with the target labels and the `honor_labels` that the chart's monitors give.
    fn start(sidecars: &[Pod]) -> Self {
        let job = |name: &str, pods: &[Pod], port: u16| {
            let target = |pod: &Pod| {
                let labels = json!({"namespace": pod["metadata"]["namespace"], "pod": pod.name()});
                json!({"targets": [format!("{}:{port}", pod.ip())], "labels": labels})
            };
            json!({"job_name": name, "honor_labels": port == 9830, "static_configs": pods.iter().map(target).collect::<Vec<_>>()})
        };
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [repository().join("deploy/alerts/rules.yaml")],
            "scrape_configs": [job("drainwell", &Install::coordinators(), 9830), job("sidecars", sidecars, 9820)],
        });
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", &address];
        let child = Command::new("prometheus").args(flags).current_dir(&folder).stderr(Stdio::null()).spawn().unwrap();
        Self { child, address, folder }
    }

    /// The `data` of an API call, or why there is none.
    fn call(&self, path: &str, parameters: &[&str]) -> Result<Value, String> {
        let url = format!("http://{}/api/v1/{path}", self.address);
        let parameters = parameters.iter().flat_map(|parameter| ["--data-urlencode", parameter]);
        let output = run("curl", &["-sS", "--get", &url].into_iter().chain(parameters).collect::<Vec<_>>());
        let mut answer: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        if answer["status"] == "success" { Ok(answer["data"].take()) } else { Err(format!("{output:?}")) }
    }

    #[track_caller]
    fn wait_for(&self, query: &str) {
        wait(query, || {
            let data = self.call("query", &[&format!("query={query}")])?;
            if items(&data["result"]).is_empty() { Err("no series".to_owned()) } else { Ok(()) }
        });
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("drainwell_")).collect()
}

#[test]
fn local_every_dashboard_query_shows_a_real_drain_and_its_series_go_with_the_workload() {
    let t = Test::new();
    let began = jiff::Timestamp::now().as_second();
    let app = t.start(&Workload::stateful_set("a", 3).policy("delay", "1h"));
    let prometheus = Prometheus::start(&app.pods());
    let of = |metric: &str, labels: &str| format!("{metric}{{namespace=\"{}\",{labels}}}", t.namespace);
    prometheus.wait_for(&format!("{} == 1", of("drainwell_drain_phase", "name='a',phase='Idle'")));

    // A rate needs a sample from before the write.
    prometheus.wait_for(&of("drainwell_sidecar_epoch", "pod='a-1'"));
    app.pod(1).control(&json!({"sinkDown": true}));
    assert_eq!(app.pod(1).push(), 200);
    app.scale(1);
    let remaining = of("drainwell_pod_delay_remaining_seconds", "pod='a-2'");
    prometheus.wait_for(&format!("{remaining} > 3400 and {remaining} < 3599"));
    app.policy("delay", "1s");
    prometheus.wait_for(&format!("{} == 1", of("drainwell_pods_removed_total", "outcome='drained'")));
    prometheus.wait_for(&of("drainwell_pod_leaving", "pod='a-1',waiting_for='drained-when',blocked='true'"));
    prometheus.wait_for(&of("ALERTS", "alertname='DrainwellDrainBlocked'"));
    prometheus.wait_for(&format!("{} == 0", of("drainwell_sidecar_check_passing", "pod='a-1'")));
    app.pod(1).annotate("force-remove", "the test says so");
    prometheus.wait_for(&of("ALERTS", "alertname='DrainwellPodRemovedUndrained',outcome='forced',alertstate='firing'"));

    let dashboard: Value = serde_json::from_str(&read("deploy/dashboard/drainwell.json")).unwrap();
    let targets: Vec<_> = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])).collect();
    assert!(targets.len() >= 15);
    let (start, end) = (format!("start={began}"), format!("end={}", jiff::Timestamp::now().as_second()));
    for target in targets {
        let query = text(&target["expr"]).replace("$namespace", &t.namespace);
        let query = format!("query={}", query.replace("$__rate_interval", "1m").replace("$__range", "1h"));
        let data = prometheus.call("query_range", &[&query, &start, &end, "step=1"]).unwrap();
        let mut samples = items(&data["result"]).iter().flat_map(|series| items(&series["values"]));
        assert!(samples.any(|sample| sample[1] != "NaN"), "nothing to show for {query}");
    }
    let namespaces = prometheus.call("label/namespace/values", &["match[]=drainwell_drain_phase"]).unwrap();
    assert!(items(&namespaces).contains(&json!(t.namespace)));

    let stored = prometheus.call("metadata", &[]).unwrap();
    let exported: BTreeSet<_> = stored.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(metric_names(&read("docs/metrics.md")).difference(&exported).count(), 0, "{exported:?}");
    assert!(metric_names(&read("deploy/alerts/rules.yaml")).is_subset(&exported));
    let names = prometheus.call("label/__name__/values", &[]).unwrap().to_string();
    let (names, manual) = (metric_names(&names), read("docs/metrics.md"));
    let family =
        |name: &str| ["_bucket", "_sum", "_count"].iter().fold(name, |name, end| name.trim_end_matches(end)).to_owned();
    assert!(names.iter().all(|name| manual.contains(&format!("`{}`", family(name)))), "{names:?}");
    for (pod, port) in [(Install::leader(), 9830), (app.pod(0), 9820)] {
        let page = prometheus.folder.path().join("page");
        std::fs::write(&page, pod.http("GET", port, "/metrics", "").body).unwrap();
        run("sh", &["-c", "promtool check metrics <\"$0\"", &page.to_string_lossy()]).ok();
    }

    t.delete("StatefulSet", "a");
    let but_the_count = "__name__!='drainwell_pods_removed_total'";
    prometheus.wait_for(&format!("absent({})", of("", &format!("job='drainwell',{but_the_count}"))));
    prometheus.wait_for(&format!("{} == 1", of("drainwell_pods_removed_total", "outcome='vanished'")));
}
