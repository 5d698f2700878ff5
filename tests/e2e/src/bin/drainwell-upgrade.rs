//! Upgrades an earlier release while its pods drain. `tests/upgrade` runs it, with both releases' images loaded.

use clap::Parser;
use drainwell_tests::harness::{App, Install, Pod, Test, Value, Workload, items, json, run, secs, stays, text, wait};

#[derive(Parser)]
struct Flags {
    /// The earlier release's chart.
    #[arg(long)]
    old_chart: String,
}

/// A drain that the earlier release began.
struct Drain {
    app: App,
    pod: Pod,
    clock: Value,
}

fn main() {
    let flags = Flags::parse();
    println!("Installing the earlier release");
    helm(&["install", "drainwell", &flags.old_chart, "--create-namespace"], "old");
    let t = Test::new();
    let hooks = |workload: Workload| {
        let hooks =
            workload.template("on-cancel", "POST :8080/hooks/cancel").template("on-seal", "POST :8080/hooks/seal");
        hooks.policy("delay", "1h")
    };
    let [raised, declared, held, cancelled, idle] = [
        Workload::stateful_set("raised", 2).declared(),
        Workload::stateful_set("declared", 2).declared(),
        Workload::deployment("held", 2),
        Workload::stateful_set("cancelled", 2).declared(),
        Workload::stateful_set("idle", 2),
    ]
    .map(|workload| t.start(&hooks(workload)));
    let writes = t.write_to(&[&raised, &declared, &held, &cancelled, &idle]);

    for app in [&raised, &declared, &cancelled] {
        app.declare(1);
    }
    held.scale(1);
    let [raised, declared, held, cancelled] = [raised, declared, held, cancelled].map(Drain::begun);
    t.patch("Drain", &cancelled.app.drain_name, &json!({"spec": {"cancelled": true}}));
    let kept = cancelled.app.wait_open(2);

    println!("Upgrading, with three drains under way and one cancelled");
    helm(&["upgrade", "drainwell", "deploy/chart", "--reset-then-reuse-values"], "dev");
    assert!(text(&Install::leader()["spec"]["containers"][0]["image"]).ends_with(":dev"));
    stays(secs(5), "every clock is as it was", || {
        [&raised, &declared, &held].iter().all(|drain| clock(&drain.app, &drain.pod) == drain.clock)
    });
    println!("  ok: the clocks stay");

    raised.cancels();
    println!("  ok: an old sidecar cancels");
    declared.seals_and_leaves(&t);
    held.seals_and_leaves(&t);
    println!("  ok: old sidecars seal and leave, under a declared size and in hold mode");
    an_eviction_replaces_an_old_sidecar(&t, &idle);
    println!("  ok: an old sidecar begins a drain, and its replacement has the new one");

    cancelled.app.wait_phase("Cancelled");
    assert!(cancelled.app.pods() == kept && cancelled.app.closed().is_empty());
    println!("  ok: the cancel stands");
    writes.assert_none_lost();
    println!("  ok: no write was lost");
}

/// Returns once only coordinators with this tag are left.
fn helm(command: &[&str], tag: &str) {
    let images = format!(
        "--set=coordinator.image=localhost/drainwell-coordinator:{tag},sidecar.image=localhost/drainwell-sidecar:{tag}"
    );
    run("helm", &[command, &["--namespace=drainwell", "--wait", &images]].concat()).ok();
    wait("the other coordinators to stop", || {
        let pods = Install::api().pods("app.kubernetes.io/name=drainwell");
        pods.iter().all(|pod| text(&pod["spec"]["containers"][0]["image"]).ends_with(tag))
    });
    Install::wait_ready();
}

/// The drain's start as the pod, its sidecar and the Drain each have it.
fn clock(app: &App, pod: &Pod) -> Value {
    let pod = pod.reread();
    json!({
        "epoch": pod.annotation("epoch"),
        "preparedAt": pod.annotation("prepared-at"),
        "timestamp": pod.by_hand("GET").json()["timestamp"],
        "dueAt": app.status()["leaving"][0]["dueAt"],
    })
}

fn sidecar_tag(pod: &Pod) -> &str {
    let containers = items(&pod["spec"]["initContainers"]);
    let sidecar = containers.iter().find(|container| container["name"] == drainwell_protocol::CONTAINER);
    text(&sidecar.expect("it has a sidecar")["image"]).rsplit(':').next().unwrap_or_default()
}

fn was_called(pod: &Pod, hook: &str) -> bool {
    items(&pod.state()["calls"]).contains(&json!(format!("POST /hooks/{hook}")))
}

impl Drain {
    fn begun(app: App) -> Self {
        let pod = app.wait_draining(1).remove(0);
        app.wait_status("a due time", &|status| status["leaving"][0]["dueAt"].is_string());
        let clock = clock(&app, &pod);
        assert!(sidecar_tag(&pod) == "old" && clock["timestamp"].as_u64() > Some(0), "{clock}");
        Self { app, pod, clock }
    }

    fn cancels(&self) {
        self.app.declare(2);
        assert!(self.app.wait_open(2).contains(&self.pod));
        assert!(was_called(&self.pod, "cancel"));
        assert_eq!(self.pod.push(), 200);
    }

    /// The hook fails at first, so that its call can be seen before the pod is gone.
    fn seals_and_leaves(&self, t: &Test) {
        self.pod.control(&json!({"faults": {"POST /hooks/seal": {"status": 500}}}));
        self.app.policy("delay", "5s");
        wait("on-seal to run", || was_called(&self.pod, "seal"));
        self.pod.control(&json!({"faults": {}}));
        let gone = t.wait_deleted(self.pod.uid()).pod;
        assert_eq!(gone.annotation("released"), Some("drained"));
        assert_eq!(gone.annotation("prepared-at"), self.clock["preparedAt"].as_str());
        self.app.wait_open(1);
    }
}

fn an_eviction_replaces_an_old_sidecar(t: &Test, app: &App) {
    let pod = app.pod(1);
    assert_eq!((sidecar_tag(&pod), pod.evict().status), ("old", 429));
    app.policy("delay", "3s");
    wait("the eviction", || pod.evict().is_ok());
    assert_eq!(t.wait_deleted(pod.uid()).pod.annotation("released"), Some("drained"));
    assert_eq!(sidecar_tag(&app.wait_open(2)[1]), "dev");
}
