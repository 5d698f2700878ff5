//! Upgrades an earlier release while its pods drain. `tests/upgrade` runs it, with both releases' images loaded.
//!
//! It takes its commands from the changelog and the manual, so that they are known to be enough.

use clap::Parser;
use drainwell_tests::harness::{
    App, Install, Output, Pod, Test, Value, Workload, items, json, key, repository, run, secs, stays, text, wait,
};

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
    let images =
        "--set=coordinator.image=localhost/drainwell-coordinator:old,sidecar.image=localhost/drainwell-sidecar:old";
    let install =
        ["install", "drainwell", &flags.old_chart, "--namespace=drainwell", "--create-namespace", "--wait", images];
    run("helm", &install).ok();
    wait_for_coordinators("old");
    let t = Test::new();
    let restricted = t.beside();
    for (t, level) in [(&t, None), (&restricted, Some("restricted"))] {
        t.patch(
            "Namespace",
            &t.namespace,
            &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}),
        );
    }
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
    let forwarding = start_forwarding(&t);
    let confined =
        restricted.start(&Workload::stateful_set("confined", 2).without("delete-grace").policy("delay", "1h"));
    let writes =
        [t.write_to(&[&raised, &declared, &held, &cancelled, &idle, &forwarding]), restricted.write_to(&[&confined])];

    for app in [&raised, &declared, &cancelled] {
        app.declare(1);
    }
    held.scale(1);
    let [raised, declared, held, cancelled] = [raised, declared, held, cancelled].map(Drain::begun);
    t.patch("Drain", &cancelled.app.drain_name, &json!({"spec": {"cancelled": true}}));
    let kept = cancelled.app.wait_open(2);

    println!("Upgrading, with three drains under way and one cancelled");
    the_upgrade_is_refused_for(&confined, &t);
    println!("  ok: the upgrade is refused, and names the workload in the restricted namespace");
    let names = format!("NAMESPACE={} WORKLOAD=statefulset/{}", restricted.namespace, confined.name);
    follow("CHANGELOG.md", "kubectl ", &names).ok();
    let confined = Drain::begun(confined);
    upgrade().ok();
    wait_for_coordinators("dev");
    println!("  ok: after the changelog's step it passes");
    stays(secs(5), "every clock is as it was", || {
        [&raised, &declared, &held, &confined].iter().all(|drain| clock(&drain.app, &drain.pod) == drain.clock)
    });
    println!("  ok: the clocks stay");

    raised.cancels();
    println!("  ok: an old sidecar cancels");
    declared.seals_and_leaves(&t);
    held.seals_and_leaves(&t);
    println!("  ok: old sidecars seal and leave, under a declared size and in hold mode");
    an_eviction_replaces_an_old_sidecar(&t, &idle);
    println!("  ok: an old sidecar begins a drain, and its replacement has the new one");

    old_and_new_sidecars_forward_to_each_other(&forwarding);
    assert_eq!(wait_for_new_pods(&forwarding), [true; 2]);
    println!("  ok: the ordinary workload rolls to redirect, and old and new sidecars forward to each other");
    assert_eq!(wait_for_new_pods(&confined.app), [false; 2]);
    println!("  ok: the restricted workload rolls to port");
    for (writes, app) in writes.iter().zip([&forwarding, &confined.app]) {
        writes.wait_for_writes_to(&app.pods());
    }

    cancelled.app.wait_phase("Cancelled");
    assert!(cancelled.app.pods() == kept && cancelled.app.closed().is_empty());
    println!("  ok: the cancel stands");
    for writes in &writes {
        writes.assert_none_lost();
        println!("  ok: none of {} writes was lost", writes.tally().acknowledged);
    }
}

/// Runs the page's first block of shell that starts with these words. `variables` are assignments.
fn follow(page: &str, start: &str, variables: &str) -> Output {
    let page = std::fs::read_to_string(repository().join(page)).expect("the page exists");
    let mut blocks = page.split("```sh").skip(1).filter_map(|rest| Some(rest.split("```").next()?.trim()));
    let block = blocks.find(|block| block.starts_with(start)).expect("the page has the command");
    run(
        "bash",
        &[
            "-euc",
            &format!(
                "{variables}
{block}"
            ),
        ],
    )
}

fn upgrade() -> Output {
    follow("docs/install.md", "helm upgrade ", "REGISTRY=localhost VERSION=dev")
}

fn the_upgrade_is_refused_for(confined: &App, ordinary: &Test) {
    let (coordinators, refusal) = (Install::coordinators(), upgrade());
    println!("{}", refusal.stderr);
    assert!(!refusal.success && refusal.stderr.contains(&format!("StatefulSet {}/confined", confined.api.namespace)));
    assert!(!refusal.stderr.contains(&ordinary.namespace));
    assert_eq!(Install::coordinators(), coordinators);
}

/// Returns once only coordinators with this tag are left.
fn wait_for_coordinators(tag: &str) {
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

/// Its Service selects every pod, so writes keep coming to a closed one.
fn start_forwarding(t: &Test) -> App {
    let workload = Workload::stateful_set("forwarding", 2).declared().template("late-writes", "forward");
    t.apply(&workload.clone().unmanaged().service());
    let app = t.create(&workload.without("delete-grace"));
    app.wait_open(2);
    app
}

/// Leaves the workload in the middle of an update.
fn old_and_new_sidecars_forward_to_each_other(app: &App) {
    let partition = |at: u32| json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": at}}}});
    let forwards = |from: &str, to: &Pod| {
        let closed = app.wait_draining(1).remove(0);
        assert_eq!(sidecar_tag(&closed), from);
        // The ingester acknowledges a write with its pod's name.
        wait(&format!("{} to take a write to {}", to.name(), closed.name()), || {
            let answer = closed.http("POST", 9821, "/push", "probe");
            if answer.body == to.name() { Ok(()) } else { Err(answer) }
        });
    };
    app.patch(&partition(1));
    app.patch(&json!({"spec": {"template": {"metadata": {"annotations": {key("shed-period"): "2s"}}}}}));
    let pods = wait("one new pod", || Some(app.wait_open(2)).filter(|pods| sidecar_tag(&pods[1]) == "dev"));
    app.policy("delay", "1h");

    app.declare(1);
    forwards("dev", &pods[0]);
    app.declare(2);
    app.wait_open(2);
    app.patch(&partition(0));
    forwards("old", &pods[1]);
}

/// Lets an update of two pods finish, and says of each whether it has the init container of `redirect`.
fn wait_for_new_pods(app: &App) -> Vec<bool> {
    app.policy("delay", "3s");
    let is_new = |pod: &Pod| sidecar_tag(pod) == "dev";
    wait("every pod to be replaced", || app.pods().iter().all(is_new));
    let pods = app.wait_open(2);
    assert!(pods.iter().all(is_new));
    let redirects =
        |pod: &Pod| items(&pod["spec"]["initContainers"]).iter().any(|it| it["name"] == "drainwell-redirect");
    pods.iter().map(redirects).collect()
}
