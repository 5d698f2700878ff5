//! An open pod's connections get no limit, window or timeout of the sidecar's, and still can be drained.

use std::net::TcpListener;

use drainwell_protocol::status::State;

use crate::rig::frames::{GET, POST, PREFACE, any, field, frame, next};
use crate::rig::{App, Client, Ending, H2, Sidecar, chopped, pause, stays, wait};

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

/// Both ends of an HTTP/2 connection, once each has had the other's settings.
fn connect(sidecar: &Sidecar, listener: &TcpListener) -> (Client, Client) {
    let mut client = sidecar.client();
    client.send(PREFACE);
    let mut app = Client::accepted(listener);
    assert_eq!(app.send(frame(4, 0, 0, &[])).take_bytes(PREFACE.len()), PREFACE);
    next(&mut client, 4);
    (client, app)
}

/// The same for a client that has been asked to leave, and has not answered by the time that the gate stops waiting.
fn connect_and_ignore_goaway(sidecar: &Sidecar, listener: &TcpListener) -> (Client, Client) {
    let (mut client, mut app) = connect(sidecar, listener);
    client.send(frame(1, 4, 1, &GET));
    next(&mut app, 1);
    sidecar.drain();
    next(&mut client, 6);
    (client, app)
}

#[test]
fn every_frame_passes_as_it_is_however_the_bytes_are_split() {
    let large = [&POST[..], &field("x-large", &"v".repeat(100_000))].concat();
    let requests = [
        PREFACE.to_vec(),
        frame(4, 0, 0, &[0, 4, 0x7f, 0, 0, 0, 0xab, 0xcd, 0, 0, 0, 1]),
        frame(6, 0, 0, b"are you?"),
        frame(1, 0x28, 1, &[&[2, 0, 0, 0, 0, 16], &large[..9], &[0, 0]].concat()),
        frame(9, 4, 1, &large[9..]),
        frame(0xfa, 0xff, 7, b"an extension"),
        frame(0, 9, 1, b"\x03data\0\0\0"),
        frame(6, 1, 0, b"drainwel"),
    ];
    let responses = [
        frame(4, 0, 0, &[0, 3, 0, 1, 0, 0]),
        frame(8, 0, 0, &[0x70, 0, 0, 0]),
        frame(5, 4, 1, &[&[0, 0, 0, 2], &GET[..]].concat()),
        frame(1, 4, 2, &[0x88]),
        frame(1, 5, 1, &[0x89]),
        frame(7, 0, 0, b"\0\0\0\x01\0\0\0\0a reason"),
    ];
    for seed in 0..4 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sidecar = Sidecar::gating(chopped(listener.local_addr().unwrap().port(), seed), &[]);
        let mut client = Client::to(chopped(sidecar.port, seed + 100));
        client.send(requests.concat());
        let mut app = Client::accepted(&listener);
        assert!(app.take_bytes(requests.concat().len()) == requests.concat());
        assert!(sidecar.status().in_flight == 1 && client.is_silent() && app.is_silent());
        app.send(responses.concat());
        assert_eq!(client.take_bytes(responses.concat().len()), responses.concat());
        assert_eq!((sidecar.status().in_flight, sidecar.metric("responses_total", "2xx")), (0, 1));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_upload_beside_many_idle_clients_is_held_back_by_no_window_or_buffer_of_ours() {
    let (sidecar, listener) = Sidecar::scripted(&["--memory-limit=128Mi"]);
    let _idle: Vec<_> = (0..130).map(|_| connect(&sidecar, &listener)).collect();
    let (mut client, mut app) = connect(&sidecar, &listener);
    let upload = [frame(1, 4, 1, &POST), frame(0, 0, 1, &[0; 16 << 10]).repeat(2000)].concat();
    std::thread::scope(|scope| {
        scope.spawn(|| client.send(&upload));
        assert!(app.take_bytes(upload.len()) == upload);
    });
    assert!(client.is_silent());

    let filter = format!("sport = :{}", sidecar.port);
    let table = std::process::Command::new("ss").args(["-Htm", "state", "established", &filter]).output().unwrap();
    let table = String::from_utf8(table.stdout).unwrap();
    let buffers: Vec<u64> = table.split(',').filter_map(|figure| figure.strip_prefix("rb")?.parse().ok()).collect();
    let sizes = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_rmem").unwrap();
    let usual: u64 = sizes.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(buffers.len() == 131 && buffers.iter().all(|&size| size >= usual), "{buffers:?}");
}

#[test]
fn a_client_may_pause_anywhere_for_longer_than_a_closed_pod_would_wait() {
    let app = App::start();
    let flags = ["--header-timeout=100ms", "--client-timeout=100ms", "--idle-timeout=100ms"];
    let sidecar = Sidecar::gating(app.port, &flags);
    let (raw, listener) = Sidecar::scripted_tcp(&flags);
    app.answer("GET /large", 200, &"x".repeat(30_000_000));
    let [mut silent, mut in_head, mut uploading, mut downloading] = [(); 4].map(|()| sidecar.client());
    in_head.send("POST /push HTTP/1.1\r\n");
    uploading.send("POST /push HTTP/1.1\r\ncontent-length: 8\r\n\r\nhalf");
    downloading.begin("GET /large");
    let (mut idle, mut busy) = (H2::to(sidecar.port), H2::to(sidecar.port));
    let mut call = busy.grpc("/echo");
    let mut half_closed = raw.client();
    half_closed.half_close();
    let mut raw_app = Client::accepted(&listener);

    pause(2500);
    assert_eq!(silent.request("POST /push").code, 200);
    assert_eq!((in_head.send("\r\n").reply().code, uploading.send("rest").reply().code), (200, 200));
    assert_eq!(downloading.reply().body.len(), 30_000_000);
    assert_eq!((idle.request("POST /push"), call.send("late").data().unwrap()), (Some(200), "late".into()));
    raw_app.send("late");
    assert_eq!(half_closed.take(4), "late");
}

#[test]
fn the_applications_own_timeouts_reach_a_client_that_is_idle_or_has_never_spoken() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    for (has_spoken, farewell) in [(true, ""), (true, "HTTP/1.1 408 Request Timeout\r\n\r\n"), (false, "")] {
        let mut client = sidecar.client();
        client.send(if has_spoken { "POST /push HTTP/1.1\r\n\r\n" } else { "" });
        let mut app = Client::accepted(&listener);
        if has_spoken {
            app.head();
            app.send(OK);
            client.reply();
        }
        app.send(farewell).half_close();
        assert_eq!(client.rest_and_ending(), (farewell.to_owned(), Ending::Clean));
    }
}

#[test]
fn a_server_may_send_its_settings_before_a_slow_client_has_spoken() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut client = sidecar.client();
    let mut app = Client::accepted(&listener);
    app.send(frame(4, 0, 0, &[]));
    pause(100);
    assert_eq!(any(client.send(PREFACE)).0, 4);
    sidecar.start_closing();
    assert_eq!(any(&mut client).0, 7, "the connection was followed");
}

#[test]
fn the_application_hears_at_once_that_a_writer_has_given_up_and_a_drain_allows_for_its_work() {
    let (sidecar, listener) = Sidecar::scripted(&["--write-grace=1h"]);
    sidecar.client().begin("POST /query");
    let mut app = Client::accepted(&listener);
    assert!(app.rest().ends_with("{}"));
    drop(app);
    wait("the connection is gone", || sidecar.metric("connections", "") == 0);
    sidecar.start_closing();
    stays("it waits", || sidecar.status().timestamp == 0);
}

#[test]
fn what_cannot_be_followed_is_the_applications_to_judge_and_counts_as_a_write() {
    let head = |headers: &str| format!("GET / HTTP/1.1\r\n{headers}\r\n").into_bytes();
    let http2 = |frames: Vec<u8>| [PREFACE, &frames].concat();
    let samples = [
        b"\x16\x03\x01\x02\x00\x01".to_vec(),
        b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\nGET / HTTP/1.1\r\n\r\n".to_vec(),
        head("content-length: 1\r\ntransfer-encoding: chunked\r\n"),
        head(&"a: b\r\n".repeat(300)),
        head(&format!("cookie: {}\r\n", "b".repeat(200_000))),
        [head("transfer-encoding: chunked\r\n"), b"1\nx\n".to_vec()].concat(),
        http2(frame(9, 4, 1, &POST)),
        http2(frame(1, 5, 1, &[0x82, 0x83, 0x86, 0x84])),
        http2([frame(1, 5, 3, &GET), frame(1, 5, 1, &POST)].concat()),
    ];
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut apps = Vec::new();
    for (count, sample) in (1..).zip(samples) {
        let mut client = sidecar.client();
        client.send(&sample);
        let mut app = Client::accepted(&listener);
        assert!(app.take_bytes(sample.len()) == sample, "sample {count}");
        app.send("any answer");
        assert_eq!((client.take(10), sidecar.status().in_flight), ("any answer".to_owned(), count));
        apps.push((client, app));
    }
    sidecar.logged("add /tcp");
    sidecar.start_closing();
    for (mut client, mut app) in apps {
        assert_eq!((client.rest(), app.rest(), sidecar.status().timestamp), (String::new(), String::new(), 0));
    }
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 0);
}

#[test]
fn with_no_time_for_shedding_a_write_that_crosses_the_goaway_is_served_before_the_timestamp() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let (mut client, mut app) = connect(&sidecar, &listener);
    sidecar.start_closing();
    let (_, ping) = next(&mut client, 6);
    client.send([frame(1, 5, 1, &POST), frame(6, 1, 0, &ping)].concat());
    assert_eq!(any(&mut app), (1, 1, POST.to_vec()));
    stays("it waits, and the ping was ours", || sidecar.status().timestamp == 0 && app.is_silent());
    app.send(frame(1, 5, 1, &[0x88]));
    assert_eq!(next(&mut client, 1).0, 1);
    sidecar.wait_for(State::Draining);
}

#[test]
fn a_client_that_ignores_the_goaway_has_its_write_refused_and_keeps_its_read_and_its_window() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let (mut client, mut app) = connect_and_ignore_goaway(&sidecar, &listener);
    let write = [frame(1, 4, 3, &POST), frame(0, 0, 3, &[0; 300]), frame(8, 0, 3, &[0, 0, 0, 1])].concat();
    client.send([write, frame(0, 1, 1, b"read")].concat());
    assert_eq!(any(&mut app), (0, 1, b"read".to_vec()));
    let answers = [(); 3].map(|()| any(&mut client));
    assert_eq!(answers, [(7, 0, vec![0, 0, 0, 1, 0, 0, 0, 0]), (3, 3, vec![0, 0, 0, 7]), (8, 0, vec![0, 0, 1, 44])]);
    // No GOAWAY may now say that the refused stream could have been processed.
    app.send(frame(7, 0, 0, &[0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0]));
    assert_eq!(any(&mut client), (7, 0, vec![0, 0, 0, 1, 0, 0, 0, 0]));
    assert_eq!((sidecar.metric("refused_total", "closed"), sidecar.status().in_flight), (1, 0));
}

#[test]
fn behind_a_shut_gate_no_frame_passes_that_the_application_could_take_for_a_write() {
    let indexed_write = frame(1, 5, 3, &[0x42, 3, b'P', b'U', b'T', 0x86, 0x84]);
    let tricks = [
        frame(1, 5, 1, &POST),
        frame(1, 5, 2, &POST),
        frame(9, 4, 3, &POST),
        frame(1, 5, 3, &[0x82, 0x83, 0x86, 0x84]),
        // Trailers that rely on a header table which the application does not have.
        [indexed_write, frame(1, 5, 1, &[0xbe])].concat(),
    ];
    std::thread::scope(|scope| {
        for trick in &tricks {
            scope.spawn(move || {
                let (sidecar, listener) = Sidecar::scripted(&[]);
                let (mut client, mut app) = connect_and_ignore_goaway(&sidecar, &listener);
                client.send(trick);
                assert_eq!((app.rest(), sidecar.metric("refused_total", "malformed")), (String::new(), 1));
            });
        }
    });
}

#[test]
fn our_goaway_waits_for_the_end_of_the_applications_frame() {
    let (sidecar, listener) = Sidecar::scripted(&["--shed-period=1h"]);
    let (mut client, mut app) = connect(&sidecar, &listener);
    client.send(frame(1, 5, 1, &GET));
    let data = frame(0, 0, 1, b"one frame");
    app.send(frame(1, 4, 1, &[0x88])).send(&data[..12]);
    next(&mut client, 1);
    sidecar.start_closing();
    pause(1000);
    app.send(&data[12..]);
    assert_eq!((any(&mut client), any(&mut client).0), ((0, 1, b"one frame".to_vec()), 7));
}

#[test]
fn a_write_whose_client_is_stuck_in_a_frame_is_cut_with_its_connection() {
    let (sidecar, listener) = Sidecar::scripted(&["--write-grace=300ms"]);
    let (mut client, mut app) = connect(&sidecar, &listener);
    client.send(frame(1, 4, 1, &POST)).send(&frame(0, 1, 1, b"never whole")[..12]);
    next(&mut app, 1);
    assert_eq!(sidecar.drain().writes_cut, 1);
    assert_eq!((app.rest_and_ending().1, client.rest_and_ending().1), (Ending::Reset, Ending::Reset));
}

#[test]
fn a_write_is_over_when_the_application_resets_it_or_leaves_it_out_of_its_goaway() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let (mut client, mut app) = connect(&sidecar, &listener);
    client.send([1, 3, 5].map(|stream| frame(1, 5, stream, &POST)).concat());
    wait("all are in flight", || sidecar.status().in_flight == 3);
    app.send([frame(3, 0, 1, &[0, 0, 0, 11]), frame(7, 0, 0, &[0, 0, 0, 3, 0, 0, 0, 0])].concat());
    next(&mut client, 7);
    client.send(frame(1, 5, 7, &POST));
    while next(&mut app, 1).0 != 7 {}
    assert_eq!(sidecar.status().in_flight, 1);
}

#[test]
fn a_write_that_is_answered_early_is_in_flight_until_its_last_frame_ends() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let (mut client, mut app) = connect(&sidecar, &listener);
    let last = frame(0, 1, 1, b"last frame");
    client.send(frame(1, 4, 1, &POST)).send(&last[..12]);
    next(&mut app, 1);
    app.send(frame(1, 5, 1, &[0x88]));
    next(&mut client, 1);
    stays("it counts", || sidecar.status().in_flight == 1);
    client.send(&last[12..]);
    wait("it is over", || sidecar.status().in_flight == 0);
}

#[test]
fn a_write_whose_connection_its_client_has_closed_or_reset_holds_the_timestamp_back() {
    for is_reset in [false, true] {
        let (sidecar, listener) = Sidecar::scripted(&["--write-grace=1h"]);
        let (mut client, mut app) = connect(&sidecar, &listener);
        client.send(frame(1, 5, 1, &POST));
        next(&mut app, 1);
        if is_reset {
            client.reset();
        } else {
            drop(client);
        }
        assert_eq!(app.rest_and_ending().1 == Ending::Reset, is_reset);
        drop(app);
        wait("the connection is gone", || sidecar.metric("connections", "") == 0);
        sidecar.start_closing();
        stays("it waits", || sidecar.status().timestamp == 0);
    }
}

#[test]
fn no_http2_write_reaches_the_application_after_the_timestamp() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    let write_until_refused = || {
        let (mut acknowledged, mut connection) = (0, H2::to(sidecar.port));
        for _ in 0..1_000_000 {
            match connection.request("POST /push") {
                Some(200) => acknowledged += 1,
                Some(_) => return acknowledged,
                None => connection = H2::to(sidecar.port),
            }
        }
        panic!("the gate never shut");
    };
    std::thread::scope(|scope| {
        let writers = [(); 8].map(|()| scope.spawn(write_until_refused));
        wait("writes flow", || app.done().len() > 200);
        sidecar.drain();
        let at_timestamp = app.done().len();
        let acknowledged: usize = writers.into_iter().map(|writer| writer.join().unwrap()).sum();
        assert_eq!((app.begun().len(), acknowledged), (at_timestamp, at_timestamp));
    });
}
