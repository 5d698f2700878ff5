//! A declared size: the coordinator drains the pods that will go, and then performs the scale.

use std::time::Instant;

use drainwell_tests::harness::*;

use crate::expect::{self, A_WHILE, DELAY};

#[test]
fn five_to_two_under_live_writes_loses_nothing() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 5).declared().policy("delay", "1h"));
    let pods = app.pods();
    let writes = t.write_to(&[&app]);

    app.declare(2);
    assert_eq!(app.wait_draining(3), pods[2..]);
    for pod in app.closed() {
        assert_eq!(pod.push(), 503);
        assert_eq!(pod.http("GET", 8080, "/read", "").status, 200, "it still serves reads");
        assert!(pod.is_ready());
        pod.annotation("prepared-at").unwrap().parse::<jiff::Timestamp>().unwrap();
    }
    assert_eq!(app.replicas(), 5, "the workload's controller has seen nothing yet");
    let status = expect::waiting(&app, &pods[4], "delay");
    let table = t.kubectl("get drains");
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(4).collect();
    assert_eq!(row, ["statefulset-ingester", "2", "5", "Draining"], "{table}");
    text(&status["nextRemoval"]).parse::<jiff::Timestamp>().unwrap();

    app.policy("delay", "3s");
    expect::serving(&app, &pods[..2]);
    expect::all_drained(&t, &pods[2..], DELAY);
    writes.assert_none_lost();
    assert_eq!(app.replicas(), 2);
    app.wait_phase("Idle");
    t.wait_event(&["Normal", "Released", "ingester-4"]);
    assert!(!t.events().iter().any(|event| event.contains("FailedDelete")));
}

/// The case's 60 s and 40 s, shrunk.
#[test]
fn each_pod_has_its_own_clock() {
    let t = Test::long();
    let delay = secs(24);
    let app = t.start(&Workload::stateful_set("ingester", 3).declared().policy("delay", "24s"));
    let pods = app.pods();

    app.declare(2);
    app.wait_draining(1);
    std::thread::sleep(secs(16));
    let lowered_again = Instant::now();
    app.declare(1);

    app.wait_open(1);
    expect::all_drained(&t, &pods[1..], delay);
    let first_went = t.wait_deleted(pods[2].uid()).deleted.unwrap();
    assert!(first_went < lowered_again + delay, "the second change restarted the first pod's clock");
}

#[test]
fn every_new_size_is_acted_on_down_to_zero_and_up_from_it() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 1).ordered().declared().policy("delay", "0s"));
    for size in [2, 1, 0, 1, 0] {
        app.declare(size);
        app.wait_replicas(size);
        app.wait_open(size);
        app.wait_status("the finished scale", &|s| s["phase"] == "Idle" && s["wanted"] == size && s["current"] == size);
    }
    for seen in t.history() {
        expect::drained(&t, &seen.pod, secs(0));
    }
}

#[test]
fn a_stateful_set_whose_service_does_not_exist_drains() {
    let t = Test::new();
    let app = t.create(&Workload::stateful_set("ingester", 1).declared().set("/spec/serviceName", json!("nowhere")));
    let pods = app.wait_open(1);
    assert!(t.list("Service", "").is_empty());

    app.declare(0);
    expect::drained(&t, &pods[0], DELAY);
}

#[test]
fn a_deployment_loses_the_pods_that_were_chosen_and_no_write() {
    let t = Test::new();
    let app = t.start(&Workload::deployment("ingester", 4).declared().policy("delay", "1h"));
    let pods = app.pods();
    let writes = t.write_to(&[&app]);

    app.declare(3);
    let first = app.wait_draining(1);
    app.declare(2);
    let chosen = app.wait_draining(2);
    assert!(chosen.contains(&first[0]), "the choice is kept");
    assert!(chosen.iter().all(|pod| text(expect::deletion_cost(pod)).starts_with('-')));
    assert_eq!(app.replicas(), 4);

    app.policy("delay", "3s");
    expect::serving(&app, &expect::others(&pods, &chosen));
    expect::all_drained(&t, &chosen, DELAY);
    expect::no_replacement(&t, &app, &pods);
    writes.assert_none_lost();
}

#[test]
fn a_bad_or_unknown_key_is_named_and_removes_no_pod() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 1).declared().policy("delay", "0s"));
    let pods = app.pods();
    let annotate = |annotations: Value| app.patch(&json!({"metadata": {"annotations": annotations}}));
    let invalid = |name: &str| {
        app.wait_status(name, &|s| s["phase"] == "Invalid" && text(&s["reason"]).contains(&key(name)));
    };

    annotate(json!({key("replicas"): "0", key("delay"): "soon"}));
    invalid("delay");
    annotate(json!({key("replicas"): "-1", key("delay"): "0s"}));
    invalid("replicas");
    annotate(json!({key("replicas"): "0", key("max-drainig"): "1"}));
    invalid("max-drainig");
    app.scale(0);
    expect::kept(&app, &pods);

    annotate(json!({key("max-drainig"): null}));
    expect::drained(&t, &pods[0], secs(0));
}

#[test]
fn max_draining_closes_so_many_pods_at_once() {
    let t = Test::new();
    let app =
        t.start(&Workload::stateful_set("ingester", 3).declared().policy("delay", "1h").policy("max-draining", "1"));
    let pods = app.pods();

    app.declare(1);
    expect::waiting(&app, &pods[1], "max-draining");
    app.wait_draining(1);
    stays(A_WHILE, "only the highest pod is closed", || app.closed() == pods[2..]);

    app.policy("delay", "0s");
    expect::serving(&app, &pods[..1]);
}
