//! Scales a buffering ingester down without Drainwell and with it, and counts the lost writes. `tests/demo` runs it.

use std::time::{Duration, Instant};

use drainwell_tests::harness::{App, Install, Pod, Tally, Test, Workload, Writes, json, run, secs, text, wait};

const DELAY: Duration = secs(10);
const SHED_PERIOD: Duration = secs(2);

fn main() {
    let without = without_drainwell();
    let (with, latencies) = with_drainwell();

    println!("\n{:<26}{:>20}{:>18}", "From 5 pods to 2", "without Drainwell", "with Drainwell");
    println!("{:<26}{:>20}{:>18}", "Writes acknowledged", without.acknowledged, with.acknowledged);
    println!("{:<26}{:>20}{:>18}", "Refused (503) and retried", without.refused, with.refused);
    println!("{:<26}{:>20}{:>18}", "Failed and retried", without.failed, with.failed);
    println!("{:<26}{:>20}{:>18}", "Acknowledged, then lost", without.unflushed, with.unflushed);
    println!("\n{latencies}");
    assert!(without.unflushed > 0 && with.unflushed == 0, "a loss was expected without Drainwell, and none with it");
}

/// It flushes each write after 4 s. Only the delay protects it: there is no drained check.
fn ingester() -> Workload {
    Workload::stateful_set("ingester", 5)
        .declared()
        .env("FLUSH_AFTER_MS", "4000")
        .policy("delay", &format!("{}s", DELAY.as_secs()))
        .template("shed-period", &format!("{}s", SHED_PERIOD.as_secs()))
        .without("drained-when")
}

fn start(t: &Test, workload: &Workload) -> (App, Writes) {
    println!("    Starting 5 ingesters, which hold each write in memory for 4 s, and a writer");
    let app = t.start(workload);
    let writes = t.ledger(&["ingester-write:8080".to_owned()], 200);
    writes.wait_for_writes_to(&app.pods());
    std::thread::sleep(secs(5));
    (app, writes)
}

fn kubectl(t: &Test, args: &str) {
    println!("\n    $ kubectl {args}");
    t.kubectl(args);
}

/// Prints a line every two seconds or so, until `done`.
fn follow(app: &App, writes: &Writes, done: &dyn Fn(&[Pod]) -> bool) {
    let mut printed: Option<Instant> = None;
    wait("the pods to get there", || {
        let pods = app.api.pods("app=ingester");
        let done = done(&pods);
        if done || printed.is_none_or(|when| when.elapsed() >= secs(2)) {
            printed = Some(Instant::now());
            let (tally, status) = (writes.tally(), app.status());
            let open = pods.iter().filter(|pod| !pod.is_closed() && !pod.is_terminating()).count();
            let counts = format!("{:>5} acknowledged, {:>4} not yet flushed", tally.acknowledged, tally.unflushed);
            let line = format!(
                "{} pods, {open} open | {counts} | {} {}",
                pods.len(),
                text(&status["phase"]),
                text(&status["reason"])
            );
            println!("    {}", line.trim_end_matches([' ', '|']));
        }
        done
    });
}

fn without_drainwell() -> Tally {
    println!("\n1. Without Drainwell");
    let t = Test::new();
    let (app, writes) = start(&t, &ingester().unmanaged());
    kubectl(&t, "scale statefulset ingester --replicas 2");
    follow(&app, &writes, &|pods| pods.len() == 2);
    let tally = writes.finish();
    println!("    The two that are left have flushed everything, and {} writes never arrived.", tally.unflushed);
    tally
}

fn with_drainwell() -> (Tally, String) {
    println!("\n2. With Drainwell, and a delay of {DELAY:?}");
    let t = Test::new();
    let (app, writes) = start(&t, &ingester());
    let pods = app.pods();
    let rights = json!([{"apiGroups": ["drainwell.dev"], "resources": ["drains"], "verbs": ["get", "patch"]}]);
    let token = t.token("sre", &rights);
    let coordinator = Install::api().forward("service/drainwell", 443);
    let curl = |method: &str| {
        let url = format!(
            "https://127.0.0.1:{}/v1/namespaces/{}/statefulsets/ingester/prepare-downscale",
            coordinator.port, t.namespace
        );
        println!("\n    $ curl -k -X {method} -H \"Authorization: Bearer $TOKEN\" {url}");
        let answer = run(
            "curl",
            &["-ksS", "--fail", "--noproxy", "*", "-X", method, "-H", &format!("Authorization: Bearer {token}"), &url],
        );
        let answer: serde_json::Value = serde_json::from_str(&answer.ok()).expect("the coordinator answers in JSON");
        println!("    {}", text(&answer["message"]));
    };
    let draining = |pods: &[Pod]| pods.iter().filter(|pod| pod.annotation("prepared-at").is_some()).count() == 3;
    let sidecar = t.forward("pod/ingester-4", 9820);
    // The earliest and the latest moment at which that pod's ingest can have stopped.
    let stopped = || {
        let asked = Instant::now();
        let elapsed = sidecar.http("GET", "/prepare-downscale").ok()["elapsed_ms"].as_u64().map(Duration::from_millis);
        [asked, Instant::now()]
            .map(|when| elapsed.and_then(|elapsed| when.checked_sub(elapsed)).expect("it is draining"))
    };

    println!("\n    $ kubectl annotate statefulset ingester --overwrite drainwell.dev/replicas=2");
    let annotated = Instant::now();
    app.declare(2);
    follow(&app, &writes, &draining);
    let prepare_latency = stopped()[1].saturating_duration_since(annotated + SHED_PERIOD);

    curl("DELETE");
    follow(&app, &writes, &|pods| !pods.iter().any(Pod::is_closed));
    assert_eq!(app.pods(), pods);
    writes.wait_for_writes_to(&pods);
    println!("    The same 5 pods take writes again.");

    curl("POST");
    follow(&app, &writes, &draining);
    let due = stopped()[0] + DELAY;
    follow(&app, &writes, &|pods| pods.len() == 2);
    let deleted = t.wait_deleted(pods[4].uid()).deleted.expect("the wait saw it");

    let latencies = format!(
        "Prepare began within {} ms of the annotation changing. The scale followed within {} ms of the delay ending.",
        prepare_latency.as_millis(),
        deleted.saturating_duration_since(due).as_millis(),
    );
    (writes.finish(), latencies)
}
