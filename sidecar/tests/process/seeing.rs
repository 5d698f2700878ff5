//! The log and the metrics.

use crate::rig::{App, H2, Sidecar, wait};

#[test]
fn each_line_of_the_log_has_a_time_and_a_level() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.drain();
    let line = sidecar.logged("draining at epoch");
    assert!(line.starts_with("time=20") && line.ends_with("Z level=info msg=\"draining at epoch 0\""), "{line}");
}

#[test]
fn bytes_statuses_and_latency_are_counted_over_both_versions_of_http() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    app.answer("GET /missing", 404, "no");
    let request = "GET /missing HTTP/1.1\r\n\r\n";
    let reply = sidecar.client().send(request).reply();
    assert_eq!(sidecar.metric("bytes_total", "received"), request.len() as u64);
    assert!(sidecar.metric("bytes_total", "sent") > reply.head.len() as u64);

    let mut connection = H2::to(sidecar.port);
    let mut call = connection.grpc("/echo");
    assert!(call.end().frame().unwrap().is_trailers());
    wait("both are counted", || sidecar.metric("request_duration_seconds_count", "") == 2);
    assert_eq!(["2xx", "4xx", "5xx"].map(|class| sidecar.metric("responses_total", class)), [1, 1, 0]);
    assert_eq!(sidecar.metric("grpc_responses_total", "OK"), 1);
    assert_eq!(sidecar.metric("request_duration_seconds_count", "write"), 1);
}
