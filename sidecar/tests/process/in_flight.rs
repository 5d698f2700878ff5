//! Work that has begun finishes, and the timestamp comes only after it.

use std::thread::scope;

use drainwell_protocol::status::State;

use crate::rig::{App, Client, Ending, H2, Sidecar, pause, wait};

#[test]
fn a_long_streamed_reply_arrives_whole_and_the_status_shows_its_age() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut client = sidecar.client();
    client.begin("POST /generate");
    let mut app = Client::accepted(&listener);
    app.head();
    app.take(2);
    app.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n");
    sidecar.start_closing();
    for _ in 0..40 {
        app.send("1\r\nx\r\n");
        pause(300);
    }
    let status = sidecar.status();
    assert_eq!((status.state, status.in_flight), (State::Closing, 1));
    assert!(status.oldest_write_ms >= 12_000 && sidecar.metric("oldest_write_seconds", "") >= 12);
    app.send("0\r\n\r\n");
    assert_eq!(client.reply().body, "x".repeat(40));
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
}

#[test]
fn a_cut_shows_in_the_status_the_log_and_a_metric_until_the_gate_reopens() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--write-grace=300ms"]);
    app.hold("POST /push");
    let mut writer = sidecar.client();
    writer.begin("POST /push");
    wait("the write arrives", || app.bytes() == 2);
    assert_eq!((sidecar.drain().writes_cut, writer.reply().code), (1, 503));
    let line = sidecar.logged("cut a write");
    assert!(line.contains("level=warn") && line.contains("write-grace"), "{line}");
    assert_eq!((sidecar.by_hand("DELETE").status().writes_cut, sidecar.metric("writes_cut_total", "")), (0, 1));
}

#[test]
fn a_slow_reader_has_every_byte_before_the_timestamp() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    let mut client = sidecar.client();
    let mut app = Client::accepted(&listener);
    scope(|scope| {
        scope.spawn(move || client.try_send(vec![b'x'; 7_000_000]));
        sidecar.start_closing();
        for _ in 0..70 {
            assert_eq!(sidecar.status().timestamp, 0);
            app.take_bytes(100_000);
            pause(50);
        }
    });
    assert_eq!((app.rest_and_ending(), sidecar.status().timestamp), ((String::new(), Ending::Clean), 0));
    drop(app);
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
}

#[test]
fn bytes_that_a_reader_is_too_slow_for_are_reported_as_cut_and_both_ends_find_out() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&["--write-grace=500ms"]);
    let mut client = sidecar.client();
    let mut app = Client::accepted(&listener);
    scope(|scope| {
        let sender = scope.spawn(|| client.try_send(vec![b'x'; 50_000_000]));
        assert_eq!(sidecar.drain().writes_cut, 1);
        assert!(!sender.join().unwrap());
    });
    assert_eq!(app.rest_and_ending().1, Ending::Reset);
}

/// A client and the application of a `/tcp` port, after this many requests and answers.
fn conversation(sidecar: &Sidecar, listener: &std::net::TcpListener, turns: usize) -> (Client, Client) {
    let mut client = sidecar.client();
    let mut app = Client::accepted(listener);
    for _ in 0..turns {
        client.send("set");
        app.take(3);
        app.send("ok");
        client.take(2);
    }
    (client, app)
}

#[test]
fn a_late_acknowledgement_arrives_before_the_half_close() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    // The second has had no reply yet, but the first shows that this port gives them.
    let mut pairs = [1, 0].map(|turns| conversation(&sidecar, &listener, turns));
    for (client, app) in &mut pairs {
        client.send("set");
        app.take(3);
    }
    sidecar.start_closing();
    pause(2000);
    for (mut client, mut app) in pairs {
        app.send("ok");
        assert_eq!(client.rest_and_ending(), ("ok".to_owned(), Ending::Clean));
    }
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
}

#[test]
fn a_one_way_stream_that_began_with_a_handshake_is_half_closed_in_time_and_loses_nothing() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&["--write-grace=6s"]);
    let (mut client, mut app) = conversation(&sidecar, &listener, 2);
    client.send("one ");
    sidecar.start_closing();
    assert_eq!(client.rest(), "");
    client.send("two");
    drop(client);
    assert_eq!(app.rest(), "one two");
    drop(app);
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
}

#[test]
fn a_request_that_could_not_be_acknowledged_is_not_delivered_to_be_repeated() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    let (mut client, mut app) = conversation(&sidecar, &listener, 5);
    sidecar.start_closing();
    assert_eq!(client.rest(), "");
    client.send("set");
    assert_eq!(app.rest(), "");
    drop(app);
    wait("the client is reset", || !client.try_send("set"));
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
}

#[test]
fn a_client_that_never_pauses_is_sent_away_between_two_requests() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&["--write-grace=12s"]);
    let (mut client, mut app) = conversation(&sidecar, &listener, 5);
    sidecar.start_closing();
    scope(|scope| {
        let stored = scope.spawn(move || {
            (0..1_000_000).take_while(|_| app.has_more() && app.take(1) == "w" && app.try_send("k")).count()
        });
        let acknowledged =
            (0..1_000_000).take_while(|_| client.try_send("w") && client.has_more() && client.take(1) == "k").count();
        assert!(acknowledged > 0 && acknowledged == stored.join().unwrap());
    });
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
}

#[test]
fn under_finish_a_silent_connection_is_left_until_it_ends() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&["--connections=finish"]);
    let (mut client, mut app) = conversation(&sidecar, &listener, 1);
    sidecar.start_closing();
    wait("new connections are refused", || !sidecar.listens());
    std::iter::from_fn(|| Client::try_accept(&listener)).for_each(drop);
    pause(2500);
    assert!(client.is_silent() && sidecar.status().timestamp == 0);
    client.send("more");
    assert_eq!(app.take(4), "more");
    app.send("done");
    drop((app, listener));
    assert_eq!(client.rest(), "done");
    drop(client);
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
}

#[test]
fn a_frozen_application_holds_the_timestamp_back_even_after_its_client_has_given_up() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--client-timeout=300ms"]);
    app.hold("POST /push");
    let mut client = sidecar.client();
    client.begin("POST /push");
    wait("the write arrives", || app.bytes() == 2);
    client.reset();
    sidecar.start_closing();
    pause(2000);
    assert_eq!(sidecar.status().timestamp, 0);
    app.release("POST /push");
    assert_eq!((sidecar.wait_for(State::Draining).writes_cut, app.done().len()), (0, 1));
}

#[test]
fn a_reset_http2_write_counts_for_no_longer_than_write_grace() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--write-grace=3s"]);
    app.hold("POST /push");
    let mut connection = H2::to(sidecar.port);
    let mut call = connection.open("POST /push", &[]);
    call.send("{}").end();
    wait("the write arrives", || app.bytes() == 2);
    let reset = std::time::Instant::now();
    drop(call);
    wait("the reset arrives", || sidecar.status().in_flight == 0);
    assert_eq!(sidecar.drain().writes_cut, 0);
    assert!(reset.elapsed().as_secs() >= 3);
}

#[test]
fn a_sidecar_that_died_in_a_write_gives_the_application_time_to_finish_it() {
    let app = App::start();
    let mut sidecar = Sidecar::gating(app.port, &["--write-grace=3s"]);
    app.hold("POST /push");
    let mut writer = sidecar.client();
    writer.begin("POST /push");
    wait("the write arrives", || app.bytes() == 2);
    sidecar.start_closing();
    // Twice, since the second process never sees the write.
    sidecar.restart();
    let restarted = std::time::Instant::now();
    sidecar.restart();
    sidecar.logged("ended with writes in flight");
    assert_eq!(sidecar.drain().writes_cut, 0);
    assert!(restarted.elapsed().as_secs() >= 3);
}

#[test]
#[cfg(target_os = "linux")]
fn an_application_that_still_has_the_dead_sidecars_connection_when_time_is_up_counts_as_a_cut() {
    let (mut sidecar, listener) = Sidecar::scripted(&["--write-grace=1s"]);
    let mut writer = sidecar.client();
    writer.begin("POST /push");
    let mut frozen = Client::accepted(&listener);
    assert!(frozen.has_more());
    sidecar.restart();
    assert_eq!((sidecar.drain().writes_cut, sidecar.metric("writes_cut_total", "")), (1, 1));
}
