//! The gate over HTTP/2 and gRPC, on connections from before the pod closed and from after.

use std::net::TcpListener;

use drainwell_protocol::status::State;
use http::HeaderMap;

use crate::rig::frames::{POST, PREFACE, any, field, frame, next};
use crate::rig::{App, Client, H2, Sidecar, chopped, stays, wait};

/// A pod whose new connections are served with `h2`, and that still takes writes.
fn shedding() -> (Sidecar, TcpListener) {
    let (sidecar, listener) = Sidecar::scripted(&["--shed-period=1h"]);
    sidecar.start_closing();
    (sidecar, listener)
}

#[test]
fn a_write_in_flight_finishes_and_later_ones_are_refused() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    let mut old = H2::to(sidecar.port);
    let mut write = old.open("POST /push", &[]);
    write.send("one");
    wait("the write arrives", || app.bytes() == 3);

    sidecar.start_closing();
    stays("it waits", || matches!(sidecar.status(), s if s.timestamp == 0 && s.in_flight == 1));
    assert_eq!(write.send("two").end().code(), Some(200));
    assert_eq!(write.data().unwrap(), "ok");
    sidecar.wait_for(State::Draining);
    wait("the old connection closes", || old.is_closed());

    let mut new = H2::to(sidecar.port);
    assert_eq!((new.request("GET /read"), new.request("POST /push")), (Some(200), Some(503)));
    wait("a refusal sends the client away", || new.is_closed());
    assert_eq!(app.begun(), ["POST /push", "GET /read"]);
}

#[test]
fn a_grpc_stream_finishes_with_its_trailers_and_later_calls_are_unavailable() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    let mut connection = H2::to(sidecar.port);
    let mut stream = connection.grpc("/echo");
    assert_eq!(stream.send("one").data().unwrap(), "one");

    sidecar.start_closing();
    assert_eq!(stream.send("two").data().unwrap(), "two");
    assert_eq!(sidecar.status().timestamp, 0);
    stream.end_with(HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]));
    assert_eq!(stream.data().unwrap(), "trailers");
    assert_eq!(stream.frame().unwrap().into_trailers().unwrap()["grpc-status"], "0");
    sidecar.wait_for(State::Draining);

    let mut connection = H2::to(sidecar.port);
    assert_eq!(connection.grpc("/grpc.health.v1.Health/Check").end().header("x-from").unwrap(), "the application");
    let mut refused = connection.grpc("/echo");
    assert_eq!((refused.send("three").code(), &*refused.header("grpc-status").unwrap()), (Some(200), "14"));
    assert_eq!(app.bytes(), 6);
}

#[test]
fn a_grpc_stream_that_never_ends_is_cut_before_the_timestamp() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--write-grace=300ms"]);
    let mut connection = H2::to(sidecar.port);
    let mut stream = connection.grpc("/echo");
    stream.send("one").data().unwrap();
    sidecar.drain();
    assert_eq!(stream.send("two").frame().unwrap().into_trailers().unwrap()["grpc-status"], "14");
    assert_eq!((app.bytes(), sidecar.metric("writes_cut_total", "")), (3, 1));
}

#[test]
fn shedding_sends_goaway_and_still_accepts() {
    let sidecar = Sidecar::gating(App::start().port, &["--shed-period=1h"]);
    let mut old = H2::to(sidecar.port);
    assert_eq!(old.request("POST /push"), Some(200));
    sidecar.start_closing();
    wait("the idle connection closes", || old.is_closed());
    let mut new = H2::to(sidecar.port);
    assert_eq!(new.request("POST /push"), Some(200));
    wait("the new connection closes", || new.is_closed());
}

#[test]
fn a_stream_that_crosses_the_first_goaway_is_served_and_one_after_the_last_is_not() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--shed-period=1h"]);
    let mut client = sidecar.client();
    next(client.send(PREFACE), 4);
    sidecar.start_closing();
    assert_eq!(next(&mut client, 7).1[..4], [0x7f, 0xff, 0xff, 0xff]);
    let (_, ping) = next(&mut client, 6);
    client.send([frame(1, 4, 1, &POST), frame(6, 1, 0, &ping), frame(1, 5, 3, &POST)].concat());
    assert_eq!(next(&mut client, 7).1, [0, 0, 0, 1, 0, 0, 0, 0]);
    assert_eq!(next(client.send(frame(0, 1, 1, b"data")), 1).0, 1);
    client.rest();
    assert_eq!(app.begun(), ["POST /"]);
}

#[test]
fn reads_beside_a_refused_write_keep_their_headers() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    sidecar.drain();
    let mut client = sidecar.client();
    client.send(PREFACE);
    // The refused write, in two frames, puts `x-tenant: a` in the header table. The read refers to it as entry 62.
    client.send([frame(1, 0, 1, &POST), frame(9, 4, 1, b"\x40\x08x-tenant\x01a"), frame(0, 1, 1, &[0; 999])].concat());
    client.send(frame(1, 5, 3, &[0x82, 0x86, 0x84, 0x80 | 0x3e]));
    assert_eq!(next(&mut client, 1).0, 1);
    assert_eq!(next(&mut client, 1).0, 3);
    assert_eq!((app.begun(), app.headers()["x-tenant"].as_bytes()), (vec!["GET /".to_owned()], &b"a"[..]));
}

#[test]
fn a_refused_upload_is_read_to_its_end_and_then_the_connection_closes() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    sidecar.drain();
    let mut connection = H2::to(sidecar.port);
    let mut upload = connection.open("POST /push", &[]);
    assert_eq!(upload.send(vec![0; 5_000_000]).code(), Some(503));
    stays("the connection is kept", || !connection.is_closed());
    upload.end();
    wait("it closes", || connection.is_closed());
    assert!(app.begun().is_empty());
}

#[test]
fn routes_are_told_apart_through_a_header_table_that_keeps_changing() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--ingest-routes=PUT /push/*"]);
    let mut connection = H2::to(sidecar.port);
    let mut rng = fastrand::Rng::with_seed(4);
    let mut writes = 0;
    for _ in 0..400 {
        let (method, path) =
            (["PUT", "PATCH", "POST"][rng.usize(..3)], ["/push/", "//push/%41", "/query/"][rng.usize(..3)]);
        writes += u64::from(method == "PUT" && path != "/query/");
        let value: String = (0..rng.usize(..900)).map(|_| rng.char('!'..='~')).collect();
        let request = format!("{method} {path}{}", rng.u8(..9));
        assert_eq!(connection.open(&request, &[("x-noise", &value)]).end().code(), Some(200));
    }
    assert_eq!((sidecar.metric("requests_total", "write"), sidecar.metric("requests_total", "")), (writes, 400));
}

#[test]
fn reads_and_refusals_share_a_connection_however_its_bytes_are_split() {
    let mut refused = 0;
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let app = App::start();
        let sidecar = Sidecar::gating(chopped(app.port, seed), &["--ingest-routes=/push"]);
        sidecar.drain();
        let mut connection = H2::to(chopped(sidecar.port, seed + 100));
        let texts = [(); 5].map(|()| (0..rng.usize(1..1500)).map(|_| rng.char('!'..='~')).collect::<String>());
        // All are opened at once, ahead of the GOAWAY that the first refusal brings.
        let mut calls = [(); 12].map(|()| {
            let (write, text) = (rng.u8(..3) == 0, &texts[rng.usize(..5)]);
            let headers = [("x-noise", &**text), ("content-type", ["application/grpc", "text/plain"][rng.usize(..2)])];
            (write, text, connection.open(if write { "POST /push" } else { "POST /echo" }, &headers))
        });
        for (_, text, call) in &mut calls {
            call.send(text.clone()).end();
        }
        for (write, text, call) in &mut calls {
            match call.code() {
                // The client had seen the GOAWAY after all, and never sent it.
                None => {}
                Some(code) if *write => {
                    assert!(code == 503 || call.header("grpc-status").unwrap() == "14", "seed {seed}");
                    refused += 1;
                }
                Some(_) => {
                    assert_eq!(call.header("x-noise").as_ref(), Some(*text), "seed {seed}");
                    assert_eq!(std::iter::from_fn(|| call.data()).collect::<Vec<_>>().concat(), text.as_bytes());
                }
            }
        }
        let answered = calls.iter_mut().filter(|(write, ..)| !write).filter(|(.., call)| call.answered()).count();
        assert_eq!(app.begun(), vec!["POST /echo"; answered], "seed {seed}");
        assert_eq!(
            (sidecar.metric("requests_total", ""), sidecar.metric("refused_total", "malformed")),
            (answered as u64, 0)
        );
    }
    assert!(refused > 8);
}

#[test]
fn large_bodies_pass_intact_on_many_streams_at_once() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    let mut connection = H2::to(sidecar.port);
    let body = |seed: u8| (0..=250).map(|byte: u8| byte ^ seed).collect::<Vec<_>>().repeat(2000);
    let mut calls = [0, 1, 2, 3, 4, 5, 6, 7].map(|seed| {
        let mut call = connection.grpc("/echo");
        call.send(body(seed)).end();
        (call, body(seed))
    });
    for (call, sent) in &mut calls {
        assert!(std::iter::from_fn(|| call.data()).collect::<Vec<_>>().concat() == *sent);
    }
    wait("none is in flight", || sidecar.status().in_flight == 0);
}

#[test]
fn a_write_that_its_client_reset_still_holds_the_timestamp_back() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--write-grace=1h"]);
    app.hold("POST /");
    let mut client = sidecar.client();
    client.send(PREFACE).send(frame(1, 5, 1, &POST));
    wait("the write arrives", || app.begun().len() == 1);
    client.send(frame(3, 0, 1, &[0, 0, 0, 8]));
    wait("the reset arrives", || sidecar.status().in_flight == 0);
    sidecar.start_closing();
    stays("it waits", || sidecar.status().timestamp == 0);
}

#[test]
fn at_a_closed_pod_a_header_block_that_cannot_be_read_is_refused_and_reaches_nobody() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--ingest-routes=/push"]);
    sidecar.drain();
    let two_methods = [0x82, 0x83, 0x86, 0x84];
    let endless = [frame(1, 0, 1, &POST), frame(9, 0, 1, &[0x90; 16_000]).repeat(5)].concat();
    // By GOAWAY or by RST_STREAM.
    for (frames, refusal) in [(frame(1, 5, 1, &[0xff, 0x70]), 7), (frame(1, 5, 1, &two_methods), 3), (endless, 7)] {
        let mut client = sidecar.client();
        next(client.send(PREFACE), 4);
        assert_ne!(next(client.send(frames), refusal).1.last(), Some(&0));
    }
    assert!(app.begun().is_empty());
}

#[test]
fn at_a_closed_pod_a_client_is_offered_no_more_streams_than_the_application_takes() {
    let (sidecar, listener) = shedding();
    let mut client = sidecar.client();
    client.send(PREFACE);
    let mut app = Client::accepted(&listener);
    app.send(frame(4, 0, 0, &[0, 3, 0, 0, 0, 2]));
    assert!(next(&mut client, 4).1.chunks(6).any(|setting| setting == [0, 3, 0, 0, 0, 2]));
    client.send([1, 3, 5].map(|stream| frame(1, 5, stream, &POST)).concat());
    assert_eq!(next(&mut client, 3), (5, vec![0, 0, 0, 7]));
    wait("two are in flight", || sidecar.status().in_flight == 2);
}

#[test]
fn a_new_connection_is_not_sent_away_before_its_client_has_taken_it_into_use() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.drain();
    let connected = std::time::Instant::now();
    let mut client = sidecar.client();
    client.send(PREFACE).send(frame(1, 5, 1, &POST));
    assert_eq!(next(&mut client, 1).0, 1);
    next(&mut client, 7);
    assert!(connected.elapsed().as_millis() >= 500);
}

#[test]
fn a_cut_write_leaves_the_reads_on_its_connection_alone() {
    for is_closed_first in [false, true] {
        let sidecar = Sidecar::gating(App::start().port, &["--write-grace=300ms", "--shed-period=3s"]);
        if is_closed_first {
            sidecar.start_closing();
        }
        let mut connection = H2::to(sidecar.port);
        let (mut write, mut read) = (connection.open("POST /echo", &[]), connection.open("GET /echo", &[]));
        assert!(write.send("one").data().is_some() && read.send("one").data().is_some());
        assert_eq!(sidecar.drain().writes_cut, 1);
        assert!(write.frame().is_none());
        assert_eq!(read.send("two").data().unwrap(), "two");
    }
}

fn websocket(stream: u32, path: &str) -> Vec<u8> {
    let fields =
        [(":method", "CONNECT"), (":protocol", "websocket"), (":scheme", "http"), (":path", path), (":authority", "a")];
    frame(1, 4, stream, &fields.map(|(name, value)| field(name, value)).concat())
}

#[test]
fn a_websocket_or_an_odd_spelling_of_a_listed_route_is_refused() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--ingest-routes=GET /ingest, POST /api/push"]);
    sidecar.drain();
    let mut client = sidecar.client();
    client.send(PREFACE).send(websocket(1, "/ingest"));
    for (stream, path) in [(3, "/api/;v=1/../push"), (5, "/a\\b/../api/push")] {
        client.send(frame(1, 5, stream, &[&POST[..2], &field(":path", path)].concat()));
    }
    client.send(websocket(7, "/tail"));
    wait("the read arrives", || !app.begun().is_empty());
    assert_eq!((app.begun(), sidecar.metric("refused_total", "closed")), (vec!["CONNECT /tail".to_owned()], 3));
}

#[test]
fn a_websocket_that_carries_writes_is_half_closed_like_any_other_stream() {
    for is_closed_first in [false, true] {
        let (sidecar, listener) = Sidecar::scripted(&["--shed-period=3s"]);
        if is_closed_first {
            sidecar.start_closing();
        }
        let mut client = sidecar.client();
        client.send(PREFACE).send(websocket(1, "/ingest"));
        let mut app = Client::accepted(&listener);
        app.send(frame(4, 0, 0, &[0, 8, 0, 0, 0, 1])).take_bytes(24);
        next(&mut app, 1);
        app.send(frame(1, 4, 1, &[0x88]));
        next(&mut client, 1);
        sidecar.start_closing();
        assert_eq!(next(&mut client, 0), (1, Vec::new()));
        client.send(frame(0, 1, 1, b"last"));
        assert_eq!(next(&mut app, 0).1, b"last");
        stays("it waits for the application", || sidecar.status().timestamp == 0);
        app.send(frame(0, 1, 1, b""));
        assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
    }
}

#[test]
fn at_a_closed_pod_a_reset_and_a_goaway_of_the_application_reach_the_client() {
    let (sidecar, listener) = shedding();
    let mut client = sidecar.client();
    client.send(PREFACE).send(frame(1, 5, 1, &POST)).send(frame(1, 5, 3, &POST));
    let mut app = Client::accepted(&listener);
    app.send(frame(4, 0, 0, &[])).take_bytes(24);
    assert_eq!((next(&mut app, 1).0, next(&mut app, 1).0), (1, 3));
    app.send(frame(3, 0, 1, &[0, 0, 0, 11]));
    assert_eq!(next(&mut client, 3), (1, vec![0, 0, 0, 11]));
    // The second stream is beyond the GOAWAY, so the client may repeat it.
    app.send(frame(7, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 0]));
    wait("both are over", || sidecar.status().in_flight == 0);
    let mut seen = std::iter::repeat_with(|| any(&mut client)).map(|(kind, _, payload)| (kind, payload));
    let mut two: Vec<_> = seen.by_ref().filter(|(kind, _)| matches!(kind, 3 | 7)).take(2).collect();
    two.sort();
    assert_eq!((&two[0], two[1].0), (&(3, vec![0, 0, 0, 7]), 7));
}

#[test]
fn at_a_closed_pod_a_call_whose_application_dies_is_unavailable_and_never_whole() {
    let (sidecar, listener) = shedding();
    let mut connection = H2::to(sidecar.port);
    let mut calls = [connection.grpc("/a"), connection.open("POST /b", &[])];
    let mut app = Client::accepted(&listener);
    app.send(frame(4, 0, 0, &[])).take_bytes(24);
    assert_eq!((next(&mut app, 1).0, next(&mut app, 1).0), (1, 3));
    for stream in [1, 3] {
        app.send([frame(1, 4, stream, &[0x88]), frame(0, 0, stream, b"part")].concat());
    }
    assert!(calls.iter_mut().all(|call| call.data().unwrap() == "part"));
    drop(app);
    assert_eq!(calls[0].frame().unwrap().into_trailers().unwrap()["grpc-status"], "14");
    assert!(calls[1].is_broken());
}

#[test]
fn at_a_closed_pod_what_comes_just_before_a_reset_or_a_close_is_passed_on_first() {
    let (sidecar, listener) = shedding();
    let mut client = sidecar.client();
    client.send(PREFACE).send(frame(1, 5, 1, &POST));
    let mut app = Client::accepted(&listener);
    app.send(frame(4, 0, 0, &[])).take_bytes(24);
    next(&mut app, 1);
    app.send([frame(1, 4, 1, &[0x88]), frame(0, 0, 1, b"part"), frame(3, 0, 1, &[0, 0, 0, 2])].concat());
    assert_eq!((next(&mut client, 0).1, next(&mut client, 3).0), (b"part".to_vec(), 1));
    client.send([frame(1, 4, 3, &POST), frame(0, 1, 3, b"last")].concat()).half_close();
    assert_eq!(next(&mut app, 0), (3, b"last".to_vec()));
}

#[test]
fn at_a_closed_pod_a_client_that_sends_its_list_of_addresses_as_the_authority_is_served() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--ingest-routes=/push"]);
    sidecar.drain();
    let request = frame(1, 5, 1, &[&POST[..], &field(":authority", "10.0.0.1:4317,10.0.0.2:4317")].concat());
    let mut client = sidecar.client();
    next(client.send(PREFACE).send(request), 1);
    assert_eq!(app.done(), ["POST /"]);
}

#[test]
fn a_connection_from_while_the_pod_was_closed_is_sent_away_when_it_reopens() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.drain();
    let mut connection = H2::to(sidecar.port);
    assert_eq!(connection.request("GET /read"), Some(200));
    stays("a reader is left alone", || !connection.is_closed());
    sidecar.by_hand("DELETE");
    wait("it comes back as a wire", || connection.is_closed());
}
