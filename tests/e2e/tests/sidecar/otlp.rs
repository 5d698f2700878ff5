//! The OpenTelemetry SDK's gRPC exporter during a scale-down.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use drainwell_tests::harness::*;

/// Where pods reach this program.
const HOST: &str = "10.88.0.1";

/// `otlp.py`, which is both the exporter and the server.
struct Script(Child);

impl Script {
    fn start() -> Self {
        let mut command = Command::new("otlp-python");
        command.arg(repository().join("tests/e2e/tests/sidecar/otlp.py")).arg(HOST).env("no_grpc_proxy", "*");
        command.env_remove("http_proxy").env_remove("https_proxy").stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(command.spawn().expect("this target's `setup` provides otlp-python"))
    }

    fn say(&mut self, line: &str) -> &mut Self {
        writeln!(self.0.stdin.as_mut().expect("it is piped"), "{line}").expect("the script runs");
        self
    }

    fn hear(&mut self) -> Value {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().expect("it is piped")).read_line(&mut line).expect("it prints text");
        serde_json::from_str(&line).expect("the script answers in JSON")
    }

    fn spans_through(&mut self, pod: &Pod) -> u64 {
        self.say("report").hear()["by_pod"][pod.ip()].as_u64().unwrap_or(0)
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A pod whose application hands its TCP stream to the script's server, which so needs no image.
fn collector(name: &str, server_port: &Value) -> Workload {
    let forward = format!("--proxy=:4317={HOST}:{server_port}/tcp");
    let mut application = container("forward", &image("sidecar"), &[&forward, "--admin=:0", "--state-dir=/tmp/state"]);
    application["ports"] = json!([{"name": "otlp", "containerPort": 4317}]);
    Workload::stateful_set(name, 1)
        .set("/spec/template/spec/containers", json!([application]))
        .set("/spec/template/metadata/labels/role", json!("collector"))
        .template("ingest-ports", "otlp")
        .without("ingest-routes")
        .without("drained-when")
        .without("shed-period")
}

#[test]
fn local_the_otlp_grpc_exporter_moves_to_another_pod_and_loses_no_span() {
    let t = Test::new();
    let mut script = Script::start();
    let server_port = script.hear();
    let spec = json!({"selector": {"role": "collector", key("ingest"): "open"}, "ports": [{"port": 4317, "targetPort": "otlp"}]});
    let service = t.apply(&json!({"kind": "Service", "metadata": {"name": "otlp"}, "spec": spec}));
    let first = t.create(&collector("first", &server_port).policy("delay", "1h"));
    let leaving = first.wait_open(1).remove(0);
    script.say(&format!("{}:4317", text(&service["spec"]["clusterIP"])));
    wait("spans to arrive", || script.spans_through(&leaving) > 20);
    let staying = t.create(&collector("second", &server_port)).wait_open(1).remove(0);
    assert_eq!(script.spans_through(&staying), 0, "the exporter keeps to one connection");

    first.scale(0);
    first.wait_draining(1);
    let at_timestamp = script.spans_through(&leaving);
    wait("the exporter to move", || script.spans_through(&staying) > 20);
    first.policy("delay", "0s");
    first.wait_open(0);

    let report = script.say("stop").hear();
    assert!(report["missing"] == 0 && report["by_pod"][leaving.ip()] == at_timestamp, "{report}");
}

#[test]
fn local_senders_that_start_in_mid_drain_lose_no_span_through_a_service_that_selects_every_pod() {
    let t = Test::new();
    let mut script = Script::start();
    let workload = collector("all", &script.hear()).set("/spec/replicas", json!(4)).policy("delay", "1h");
    let app = t.create(&workload.template("late-writes", "forward"));
    app.wait_open(4);
    let spec = json!({"selector": {"role": "collector"}, "ports": [{"port": 4317, "targetPort": "otlp"}]});
    let service = t.apply(&json!({"kind": "Service", "metadata": {"name": "otlp"}, "spec": spec}));
    script.say(&format!("{}:4317", text(&service["spec"]["clusterIP"])));
    wait("spans to arrive", || script.say("report").hear()["by_pod"] != json!({}));

    app.scale(1);
    let leaving = app.wait_draining(3);
    let at_timestamp: Vec<_> = leaving.iter().map(|pod| script.spans_through(pod)).collect();
    script.say("new senders").hear();
    let forwarded = |pod: &Pod| {
        let page = pod.http("GET", 9820, "/metrics", "").body;
        page.lines().any(|line| line.contains("requests_total{kind=\"forwarded\"") && !line.ends_with(" 0"))
    };
    assert!(leaving.iter().any(forwarded), "no sender came to a closed pod");
    app.policy("delay", "0s");
    app.wait_open(1);

    assert_eq!(leaving.iter().map(|pod| script.spans_through(pod)).collect::<Vec<_>>(), at_timestamp);
    let report = script.say("stop").hear();
    assert!(report["missing"] == 0, "{report}");
}
