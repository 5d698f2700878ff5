//! `status`, `cancel`, `resume` and `force`.

use std::process::Command;

use drainwell_tests::harness::*;

use super::{Run, plugin, start};
use crate::expect;

#[test]
fn status_follows_a_drain_that_is_cancelled_and_resumed() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).declared().policy("delay", "1h"));
    let pods = app.pods();
    app.wait_phase("Idle");
    plugin(&t, "cancel ingester").says("nothing to cancel");
    plugin(&t, "resume ingester").says("nothing to resume");
    plugin(&t, "cancel sts/ingestor").fails("did you mean statefulset/ingester?");

    let watch = start(&t, "status -w");
    wait("the watch to begin", || watch.stdout().contains("Idle"));
    app.declare(1);
    expect::waiting(&app, &pods[1], "delay");
    let status = plugin(&t, "status statefulsets.apps ingester -o json").json();
    let left = status["items"][0]["leaving"][0]["secondsLeft"].as_u64().unwrap();
    assert!((3300..=3600).contains(&left), "{status}");
    plugin(&t, "status pod/ingester-0").says("ingester-1   scale-down   draining   delay");
    plugin(&t, "status sts/ingester -A").says(&t.namespace);

    plugin(&t, "cancel sts/ingester").says("ingester-1 is open, and stays");
    assert!(!pods[1].reread().is_closed(), "cancel returned before the pod had reopened");
    expect::serving(&app, &pods);
    plugin(&t, "force ingester-1 --reason why").fails("first run: kubectl drainwell resume statefulset/ingester");
    wait("the watch to show the cancel", || watch.stdout().contains("To go on: kubectl drainwell resume"));

    assert_eq!(plugin(&t, "resume sts/ingester -o json").json()["cancelled"], false);
    assert_eq!(app.wait_draining(1), pods[1..]);
    watch.signal("INT");
    assert_eq!(watch.end().code, Some(130));

    let complete = ["__complete", "drainwell", "cancel", "-n", &t.namespace, "sts/"];
    Run::start(Command::new("kubectl").args(complete)).end().says("sts/ingester\n:4");
}

#[test]
fn resuming_one_zone_clears_the_cancel_that_was_made_in_another() {
    let t = Test::new();
    let zone = |name| Workload::stateful_set(name, 1).declared().policy("delay", "1h").policy("group", "zones");
    let [a, b] = ["a", "b"].map(|name| t.create(&zone(name)));
    a.wait_open(1);
    b.wait_open(1);
    a.declare(0);
    a.wait_draining(1);

    plugin(&t, "cancel sts/b").says("statefulset/b is cancelled");
    a.wait_open(1);
    a.wait_phase("Cancelled");
    plugin(&t, "resume sts/a").says("statefulset-b, in its group, is cleared too");
    a.wait_draining(1);
}

#[test]
fn the_command_that_status_gives_for_a_blocked_pod_frees_it() {
    let t = Test::new();
    let app = t.start(&Workload::deployment("ingester", 1).template("on-prepare", "POST :http/hooks/stop"));
    let pod = app.pods().remove(0);
    app.wait_phase("Idle");
    plugin(&t, &format!("force {} --reason why", pod.name())).fails("no drain to skip");
    assert_eq!(pod.reread().annotation("force-remove"), None);

    pod.control(&json!({"faults": {"POST /hooks/stop": {"status": 500, "body": "full\u{1b}[2J\u{9b}1A"}}}));
    app.scale(0);
    expect::waiting(&app, &pod, "hook");
    let status = plugin(&t, "status");
    let advice =
        status.says("answered 500").stdout.lines().find_map(|line| line.strip_prefix("  To give up its data: "));
    let command = advice.unwrap().replace("TEXT", "'its disk is full'");
    Run::start(Command::new("sh").args(["-c", &command])).end().says("released without finishing its drain");
    assert_eq!(t.wait_deleted(pod.uid()).pod.annotation("released"), Some("forced"));
    t.wait_event(&["Warning", pod.name(), "its disk is full"]);
}
