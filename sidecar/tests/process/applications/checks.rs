//! Applications whose state one gauge at one instant does not tell.

use std::time::{Duration, Instant};

use drainwell_protocol::token::Action;

use super::{StandIn, assert_held, assert_seals, prepare, request_hooks, wait_for_problem};
use crate::rig::{Sidecar, wait};

fn checked_by(app: &StandIn, fields: &str) -> Sidecar {
    let check = format!("- http: GET :{}/metrics\n  {fields}", app.port);
    Sidecar::start(&["--ingest-ports=none", "--drained-when", &check])
}

#[test]
fn an_agent_whose_gauge_hides_its_retries_is_held_until_all_is_sent() {
    let app = StandIn::start();
    app.answer("GET /metrics", 200, "pending_bytes 0\nblocks_made 9\nblocks_sent 7\n");
    let sidecar = checked_by(&app, "expect: metric('blocks_made') <= metric('blocks_sent') + metric('dropped', 0)");
    prepare(&sidecar);
    assert_held(&sidecar, "blocks_made is 9, blocks_sent is 7, dropped is 0");
    app.answer("GET /metrics", 200, "pending_bytes 0\nblocks_made 9\nblocks_sent 9\n");
    assert_seals(&sidecar);
    assert_eq!(sidecar.status().hooks.lost, 0);
}

#[test]
fn a_collector_that_drops_its_queue_may_go_and_says_how_much_it_lost() {
    let app = StandIn::start();
    app.answer("GET /metrics", 200, "queue 5\nfailed 100\n");
    let mut sidecar = checked_by(&app, "expect: metric('queue') == 0\n  losses: metric('failed', 0)");
    prepare(&sidecar);
    assert_held(&sidecar, "queue is 5");
    sidecar.kill();
    app.answer("GET /metrics", 200, "queue 0\nfailed 1187\n");
    sidecar.restart();
    assert_seals(&sidecar);
    assert_eq!(sidecar.status().hooks.lost, 1087);
    assert_eq!(sidecar.signed(Action::Cancel, 2).status().hooks.lost, 0);
}

#[test]
fn a_buffer_that_reads_empty_while_its_sink_retries_is_held_until_the_retries_stop() {
    let app = StandIn::start();
    app.answer("GET /metrics", 200, "buffer 0\nretries 1\n");
    let fields = "expect: metric('buffer') == 0\n  unchanged: metric('retries')\n  for: 3s";
    let sidecar = checked_by(&app, fields);
    prepare(&sidecar);
    let mut changed = Instant::now();
    for retries in 2..6 {
        changed = Instant::now();
        app.answer("GET /metrics", 200, &format!("buffer 0\nretries {retries}\n"));
        let words = format!("is {retries}, and has yet to stay so for 3s");
        wait(&words, || sidecar.status().check.is_some_and(|check| !check.passing && check.detail.contains(&words)));
    }
    assert_seals(&sidecar);
    assert!(changed.elapsed() >= Duration::from_secs(3));
}

#[test]
fn a_worker_that_cannot_be_paused_says_whether_it_is_idle_and_goes_when_it_is() {
    let app = StandIn::start();
    let sidecar = checked_by(&app, "expect: metric('slots_used') == 0\n  for: 1s");
    for (page, idle) in [("slots_used 0", true), ("slots_used 2", false)] {
        app.answer("GET /metrics", 200, page);
        let ask = || request_hooks(&sidecar, Action::Status, 0, |request| request.ask_idle = true).status().hooks.idle;
        wait("it says whether it is idle", || ask() == Some(idle));
    }
    prepare(&sidecar);
    assert_held(&sidecar, "slots_used is 2");
    app.answer("GET /metrics", 200, "slots_used 0");
    assert_seals(&sidecar);
}

#[test]
fn a_worker_that_answers_200_in_every_state_is_held_until_it_says_drained() {
    let app = StandIn::start();
    app.answer("PUT /v1/info/state", 200, "OK");
    app.answer("GET /v1/info/state", 200, "\"DRAINING\"");
    let url = format!(":{}/v1/info/state", app.port);
    let hook = format!("- http: PUT {url}\n  headers: {{X-User: admin}}\n  body: '\"DRAINING\"'");
    let check = format!("- http: GET {url}\n  expect: json == 'DRAINED'");
    let sidecar = Sidecar::start(&["--on-prepare", &hook, "--drained-when", &check]);
    prepare(&sidecar);
    let [sent] = &app.requests("PUT")[..] else { panic!("the hook did not run exactly once") };
    assert!(sent.contains("\r\nx-user: admin\r\n") && sent.ends_with("\r\n\r\n\"DRAINING\""), "{sent}");
    assert_held(&sidecar, "json is a text of length 8");
    assert!(sidecar.logged("the answer began").contains("DRAINING"));
    app.answer("GET /v1/info/state", 200, "\"DRAINED\"");
    assert_seals(&sidecar);
}

#[test]
fn a_node_behind_tls_and_a_password_is_held_until_complete_and_its_password_is_never_shown() {
    let app = StandIn::with_tls();
    let call = format!(":{}/_nodes/$(POD_NAME)/shutdown\n  tls: true", app.port);
    let call = format!("{call}\n  headers: {{Authorization: 'Basic elastic:$(PASSWORD)'}}");
    let hook = format!("- http: PUT {call}\n  body: {{type: remove}}\n  expect: json.acknowledged");
    let check = format!("- http: GET {call}\n  expect: json.nodes[0].status == 'COMPLETE'\n  after-prepare: true");
    let (put, get) = ("PUT /_nodes/es-2/shutdown", "GET /_nodes/es-2/shutdown");
    app.answer(put, 401, "hunter2-9f is wrong, in Basic ZWxhc3RpYzpodW50ZXIyLTlm");
    let environment = [("POD_NAME", "es-2"), ("PASSWORD", "hunter2-9f")];
    let sidecar = Sidecar::with_environment(&["--on-prepare", &hook, "--drained-when", &check], &environment);
    sidecar.start_closing();
    wait_for_problem(&sidecar, "answered 401");
    sidecar.logged("the answer began: $(PASSWORD) is wrong");
    let told = sidecar.status().problem.unwrap();
    app.answer(put, 200, r#"{"acknowledged": false}"#);
    wait_for_problem(&sidecar, "json.acknowledged is false");
    assert!(app.requests("GET").is_empty(), "the check was read before the prepare");

    app.answer(put, 200, r#"{"acknowledged": true}"#);
    app.answer(get, 200, r#"{"nodes": []}"#);
    prepare(&sidecar);
    assert!(app.requests("PUT")[0].contains("authorization: Basic ZWxhc3RpYzpodW50ZXIyLTlm\r\n"));
    assert_held(&sidecar, "is unknown: the list has no item 0");
    app.answer(get, 200, r#"{"nodes": [{"status": "IN_PROGRESS"}]}"#);
    assert_held(&sidecar, "json.nodes[0].status is a text of length 11");
    app.answer(get, 200, r#"{"nodes": [{"status": "COMPLETE"}]}"#);
    assert_seals(&sidecar);
    let everything = [told, sidecar.log(), std::fs::read_to_string(sidecar.path("state/state.json")).unwrap()].concat();
    assert!(!everything.contains("hunter2") && !everything.contains("ZXIyLTlm"), "{everything}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_page_of_fifty_megabytes_is_read_as_a_stream() {
    let app = StandIn::start();
    app.answer("GET /metrics", 200, "queue 1\n");
    let sidecar = checked_by(&app, "expect: metric('queue') == 0\n  timeout: 30s");
    prepare(&sidecar);
    assert_held(&sidecar, "queue is 1");
    let before = sidecar.peak_kib();
    let line = format!("other{{label=\"{}\"}} 1\n", "x".repeat(983));
    app.answer("GET /metrics", 200, &format!("{}queue 7\n", line.repeat(50_000)));
    wait("the page was read", || sidecar.status().check.is_some_and(|check| check.detail.contains("queue is 7")));
    assert!(sidecar.peak_kib() - before < 2048);
}
