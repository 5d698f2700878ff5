//! The gate over HTTP/1.1.

use std::fmt::Write;

use drainwell_protocol::status::State;

use crate::rig::{App, Client, Sidecar, stays, wait};

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

#[test]
fn a_write_in_flight_finishes_and_later_ones_are_refused() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    let mut writer = sidecar.client();
    assert!(!writer.request("POST /push").closes());
    writer.send("POST /push HTTP/1.1\r\nhost: test\r\ntransfer-encoding: chunked\r\n\r\n3\r\none\r\n");
    wait("the write arrives", || app.bytes() == 5);

    sidecar.start_closing();
    let refused = sidecar.client().request("POST /push");
    assert!(refused.code == 503 && refused.closes() && refused.head.contains("retry-after: 1"));
    assert_eq!(sidecar.client().request("GET /read").code, 200);
    stays("it waits", || matches!(sidecar.status(), s if s.timestamp == 0 && s.in_flight == 1));

    // The request behind it was sent on a connection that the gate had let through.
    let finished = writer.send("3\r\ntwo\r\n0\r\n\r\nPOST /push HTTP/1.1\r\nhost: test\r\n\r\n").reply();
    assert!(finished.code == 200 && finished.closes());
    sidecar.wait_for(State::Draining);
    assert_eq!((writer.rest(), app.begun().len()), (String::new(), 3));
}

#[test]
fn no_write_reaches_the_application_after_the_timestamp() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--shed-period=50ms"]);
    let write_until_refused = || {
        let mut acknowledged = 0;
        for _ in 0..100_000 {
            let mut client = sidecar.client();
            loop {
                let head = if client.try_send("POST /push HTTP/1.1\r\n\r\n") { client.head() } else { String::new() };
                match head.split(' ').nth(1) {
                    Some("200") => acknowledged += usize::from(!client.head().is_empty()),
                    Some("503") => return acknowledged,
                    Some(other) => panic!("a writer got {other}"),
                    None => break,
                }
            }
        }
        panic!("the gate never shut");
    };
    std::thread::scope(|scope| {
        let writers = [(); 8].map(|()| scope.spawn(write_until_refused));
        wait("writes flow", || app.done().len() > 200);
        assert_eq!(sidecar.by_hand("POST").code, 200);
        let at_timestamp = app.done().len();
        let acknowledged: usize = writers.into_iter().map(|writer| writer.join().unwrap()).sum();
        assert_eq!((app.begun().len(), acknowledged), (at_timestamp, at_timestamp));
    });
}

#[test]
fn shedding_accepts_writes_and_closes_their_connections() {
    let sidecar = Sidecar::gating(App::start().port, &["--shed-period=1h"]);
    let mut writer = sidecar.client();
    writer.request("POST /push");
    sidecar.start_closing();
    let reply = writer.request("POST /push");
    assert!(reply.code == 200 && reply.closes() && writer.rest().is_empty());
}

#[test]
fn a_connection_that_sat_out_the_shedding_is_closed_rather_than_refused() {
    let sidecar = Sidecar::gating(App::start().port, &["--shed-period=100ms"]);
    let mut idle = sidecar.client();
    idle.request("POST /push");
    sidecar.drain();
    assert_eq!(idle.rest(), "");
}

#[test]
fn a_write_whose_client_hung_up_is_still_waited_for() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    app.hold("POST /push");
    let mut client = sidecar.client();
    client.begin("POST /push");
    wait("the write arrives", || app.bytes() == 2);
    sidecar.start_closing();
    drop(client);
    for _ in 0..3 {
        stays("it waits", || sidecar.status().timestamp == 0);
    }
    app.release("POST /push");
    sidecar.wait_for(State::Draining);
    assert_eq!((app.done().len(), sidecar.metric("writes_cut_total", "")), (1, 0));
}

#[test]
fn a_write_that_never_ends_is_cut_after_the_grace_period() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--write-grace=300ms"]);
    let mut writer = sidecar.client();
    writer.send("POST /push HTTP/1.1\r\ncontent-length: 100\r\n\r\nsome");
    wait("the write arrives", || app.bytes() == 4);
    sidecar.drain();
    assert_eq!((writer.reply().code, sidecar.metric("writes_cut_total", ""), app.done().len()), (503, 1, 0));
}

#[test]
fn no_spelling_of_a_route_slips_past_a_shut_gate() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--ingest-routes=POST /api/push, /otlp/*"]);
    sidecar.drain();
    let spellings = "//api//push /api/push/ /api/%70ush /api%2Fpush /api/push?a=b /x/../api/./push /API/Push \
                     /api/push;v=1 /api/%2570ush http://test/api/push http://test//api/push?x /otlp/v1/logs /otlp/../x \
                     /api/;v=1/../push /a\\b/../api/push";
    for target in spellings.split_whitespace() {
        assert_eq!(sidecar.client().request(&format!("POST {target}")).code, 503, "{target}");
    }
    assert_eq!(sidecar.client().request("post /api/push").code, 503);
    assert!(app.begun().is_empty());
    for request in ["POST /api/query", "GET /api/push", "POST /api/pushed", "POST /otlpx", "POST /q?next=/api/push"] {
        assert_eq!(sidecar.client().request(request).code, 200, "{request}");
    }
}

#[test]
fn a_refused_write_with_a_large_body_hears_the_refusal() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.drain();
    let mut writer = sidecar.client();
    writer.send("POST /push HTTP/1.1\r\ncontent-length: 20000000\r\n\r\n").send(vec![b'x'; 20_000_000]);
    assert_eq!(writer.reply().code, 503);
}

#[test]
fn pipelined_requests_are_answered_in_order_and_each_meets_the_gate() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    sidecar.drain();
    let mut client = sidecar.client();
    client.send("GET /a HTTP/1.1\r\n\r\nHEAD /b HTTP/1.1\r\n\r\nGET /c HTTP/1.1\r\n\r\nPOST /push HTTP/1.1\r\n\r\n");
    assert_eq!(client.reply().body, "ok");
    assert!(client.head().starts_with("HTTP/1.1 200"));
    assert_eq!((client.reply().code, client.reply().code), (200, 503));
    assert_eq!(app.begun(), ["GET /a", "HEAD /b", "GET /c"]);
}

#[test]
fn requests_and_responses_pass_unchanged_in_any_size_of_piece() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut body = (1..40).fold(String::new(), |mut body, size| {
        let _ = write!(body, "{size:X};n=1\r\n{}\r\n", "x".repeat(size));
        body
    });
    body += "0\r\nX-Sum: 7\r\n\r\n";
    let request =
        format!("PUT /a?b=%20 HTTP/1.1\r\nHost: X\r\nX-Two: 1\r\nX-Two: é\r\nTransfer-Encoding: chunked\r\n\r\n{body}");
    let response = format!("HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 299 Fine\r\nTransfer-Encoding: chunked\r\n\r\n{body}");
    let mut client = sidecar.client();
    let mut app = None;
    for size in [1, 7, 4096] {
        for piece in request.as_bytes().chunks(size) {
            client.send(piece);
        }
        let app = app.get_or_insert_with(|| Client::accepted(&listener));
        assert_eq!(app.take(request.len()), request);
        for piece in response.as_bytes().chunks(size) {
            app.send(piece);
        }
        assert_eq!(client.take(response.len()), response);
    }
}

#[test]
fn expect_100_continue_is_the_applications_to_answer() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let head = "POST /push HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n";
    let mut client = sidecar.client();
    client.send(head);
    let mut app = Client::accepted(&listener);
    assert_eq!(app.head(), head);
    app.send("HTTP/1.1 100 Continue\r\n\r\n");
    assert_eq!(client.reply().code, 100);
    client.send("data");
    assert_eq!(app.take(4), "data");
    app.send(OK);
    assert!(!client.reply().closes());

    client.send(head);
    app.head();
    app.send("HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n");
    assert!(matches!(client.reply(), reply if reply.code == 413 && reply.closes()));
    sidecar.drain();
    assert_eq!(sidecar.client().send(head).reply().code, 503);
}

#[test]
fn a_write_that_is_answered_early_is_in_flight_until_its_body_ends() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut client = sidecar.client();
    client.send("POST /push HTTP/1.1\r\ncontent-length: 6\r\n\r\none");
    let mut app = Client::accepted(&listener);
    app.head();
    app.send(OK);
    assert_eq!(client.reply().code, 200);
    sidecar.start_closing();
    stays("it waits", || sidecar.status().timestamp == 0);
    client.send("two");
    assert_eq!(app.rest(), "onetwo");
    sidecar.wait_for(State::Draining);
}

#[test]
fn an_upgraded_read_outlives_a_drain_and_an_upgraded_write_does_not() {
    let (sidecar, listener) = Sidecar::scripted(&["--ingest-routes=GET /ingest"]);
    let upgrade = |path: &str| {
        let mut client = sidecar.client();
        client.send(format!("GET {path} HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nping"));
        let mut app = Client::accepted(&listener);
        assert!(app.head().contains("upgrade: websocket"));
        app.send("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\npong");
        assert_eq!((client.reply().code, &*client.take(4), &*app.take(4)), (101, "pong", "ping"));
        (client, app)
    };
    let ((mut reader, mut tail), (mut writer, mut ingest)) = (upgrade("/tail"), upgrade("/ingest"));
    sidecar.start_closing();
    assert_eq!((writer.rest(), ingest.rest()), (String::new(), String::new()));
    drop(ingest);
    sidecar.wait_for(State::Draining);
    tail.send("more");
    assert_eq!(reader.take(4), "more");
}

#[test]
fn an_offer_to_upgrade_to_http2_is_withheld_since_it_would_hide_later_writes() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut client = sidecar.client();
    client.send("GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n");
    let mut app = Client::accepted(&listener);
    assert_eq!(app.head(), "GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    app.send("HTTP/1.1 101 Switching Protocols\r\nupgrade: h2c\r\n\r\n");
    assert_eq!(client.reply().code, 101);
    wait("an upgrade all the same counts as a write", || sidecar.status().in_flight == 1);
}

#[test]
fn a_broken_answer_is_never_passed_off_as_a_whole_one() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let cut_short = "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\npart";
    let until_close = "HTTP/1.0 200 OK\r\n\r\nall of it";
    for (answer, seen) in
        [("", "HTTP/1.1 502"), ("nonsense\r\n\r\n", "nonsense"), (cut_short, cut_short), (until_close, until_close)]
    {
        let mut client = sidecar.client();
        client.send("POST /push HTTP/1.1\r\n\r\n");
        let mut app = Client::accepted(&listener);
        app.head();
        app.send(answer);
        drop(app);
        assert!(client.rest().starts_with(seen), "{answer:?}");
    }
    wait("none is in flight", || sidecar.status().in_flight == 0);
}

#[test]
fn an_application_hears_that_the_client_of_an_upgrade_has_already_left() {
    let (sidecar, listener) = Sidecar::scripted(&["--ingest-routes=GET /ingest"]);
    sidecar.client().send("GET /ingest HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n");
    let mut app = Client::accepted(&listener);
    app.head();
    crate::rig::pause(200);
    assert_eq!(app.send("HTTP/1.1 101 Switching Protocols\r\n\r\n").rest(), "");
}

#[test]
fn a_reply_that_counts_on_the_clients_wish_to_close_still_ends() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut client = sidecar.client();
    client.send("GET / HTTP/1.1\r\nconnection: close\r\n\r\n");
    let mut app = Client::accepted(&listener);
    app.head();
    assert_eq!(app.send("HTTP/1.1 200 OK\r\n\r\nno length").rest(), "");
    drop(app);
    assert!(client.rest().ends_with("no length"));
}

#[test]
fn an_empty_line_after_a_body_is_not_the_start_of_a_slow_request() {
    let sidecar = Sidecar::gating(App::start().port, &["--header-timeout=200ms", "--shed-period=1h"]);
    let mut client = sidecar.client();
    client.request("POST /push");
    sidecar.start_closing();
    client.send("\r\n");
    stays("nothing is answered", || client.is_silent());
    assert_eq!(client.request("POST /push").code, 200);
}
