//! What clients and the application would see without the sidecar, they see with it.

use std::net::{SocketAddr, TcpListener, TcpStream};

use crate::rig::{App, Client, Ending, Sidecar, pause, wait};

const ONCE: &str = "POST /push HTTP/1.1\r\nhost: test\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{}";
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

/// An address of its own, so that no other test takes the port while the application is down.
fn restartable(ip: &str, suffix: &str) -> (Sidecar, TcpListener) {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    (Sidecar::start(&[&format!("--proxy=127.0.0.1:0={}{suffix}", listener.local_addr().unwrap())]), listener)
}

/// A process that another test is just starting can keep the listener open for a moment.
fn stop(listener: TcpListener) -> SocketAddr {
    let address = listener.local_addr().unwrap();
    drop(listener);
    wait("the application refuses", || TcpStream::connect(address).is_err());
    address
}

#[test]
fn a_raw_port_refuses_while_the_application_does() {
    let (sidecar, listener) = restartable("127.0.1.1", "/tcp");
    let mut client = sidecar.client();
    let app = Client::accepted(&listener);
    let address = stop(listener);
    drop(app);
    assert_eq!(client.rest(), "");
    sidecar.logged("the application refuses connections");
    wait("the port refuses", || !sidecar.listens());
    let _listener = TcpListener::bind(address).unwrap();
    wait("the port is back", || sidecar.listens());
}

#[test]
fn a_sender_that_was_accepted_before_the_sidecar_knew_loses_nothing() {
    let (sidecar, listener) = restartable("127.0.1.2", "/tcp");
    let address = stop(listener);
    sidecar.client().send("a line\n");
    wait("the port refuses", || !sidecar.listens());
    let listener = TcpListener::bind(address).unwrap();
    wait("the line arrives", || Client::accepted(&listener).rest() == "a line\n");
}

#[test]
fn a_sender_whose_bytes_can_go_nowhere_is_reported() {
    let address = stop(TcpListener::bind("127.0.1.3:0").unwrap());
    let sidecar = Sidecar::start(&[&format!("--proxy=127.0.0.1:0={address}/tcp"), "--client-timeout=1s"]);
    assert_eq!(sidecar.client().send("a line\n").rest_and_ending().1, Ending::Reset);
    assert_eq!(sidecar.metric("writes_cut_total", ""), 1);
}

#[test]
fn an_http_port_refuses_while_the_application_does() {
    let (sidecar, listener) = restartable("127.0.1.4", "");
    let port = stop(listener).port();
    assert_eq!(sidecar.write(), 502);
    wait("the port refuses", || !sidecar.listens());
    let app = App::start_at("127.0.1.4", port);
    wait("the port is back", || sidecar.listens());
    assert_eq!((sidecar.write(), app.done().len()), (200, 1));
}

#[test]
fn clients_that_make_one_request_each_share_connections_to_the_application() {
    for request in [ONCE, "POST /push HTTP/1.0\r\ncontent-length: 2\r\n\r\n{}"] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sidecar = Sidecar::gating(listener.local_addr().unwrap().port(), &[]);
        std::thread::spawn(move || serve_each(&listener, true));
        let opened_by_100 = || {
            let before = sidecar.metric("upstream_connections_total", "");
            for _ in 0..100 {
                let mut client = sidecar.client();
                let reply = client.send(request).reply();
                assert!(reply.code == 200 && reply.closes() && client.rest().is_empty());
            }
            sidecar.metric("upstream_connections_total", "") - before
        };
        wait("a hundred clients need under ten connections", || opened_by_100() < 10);
    }
}

/// Answers each request with 200. With `keeps`, a connection serves any number; without, it is closed unannounced.
fn serve_each(listener: &TcpListener, keeps: bool) {
    for stream in listener.incoming().take(100_000) {
        let mut app = Client::over(stream.unwrap());
        std::thread::spawn(move || {
            while app.has_more() && !app.head().contains("connection: close") {
                app.take(2);
                app.send("HTTP/1.1 200 OK\r\nconnection: keep-alive\r\ncontent-length: 0\r\n\r\n");
                if !keeps {
                    return pause(2);
                }
            }
        });
    }
}

#[test]
fn an_application_that_closes_its_connections_unannounced_fails_no_write() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sidecar = Sidecar::gating(listener.local_addr().unwrap().port(), &[]);
    std::thread::spawn(move || serve_each(&listener, false));
    assert!((0..500).all(|_| sidecar.client().send(ONCE).reply().code == 200));
}

#[test]
fn an_application_with_one_worker_is_not_kept_waiting_on_an_idle_connection() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    for _ in 0..20 {
        let mut client = sidecar.client();
        client.send(ONCE);
        let mut app = Client::accepted(&listener);
        app.head();
        app.take(2);
        app.send(OK);
        assert_eq!((client.reply().code, app.rest()), (200, String::new()));
    }
}

#[test]
fn a_connection_that_carries_a_login_goes_to_no_other_client() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    let login = ONCE.replace("host: test", "authorization: NTLM abc");
    for _ in 0..300 {
        assert_eq!(sidecar.client().send(&login).reply().code, 200);
        pause(1);
    }
    assert_eq!(app.connections(), 300);
}

#[test]
#[cfg(target_os = "linux")]
fn short_raw_connections_take_their_source_ports_over_again() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    let mut ports = std::collections::HashSet::new();
    for _ in 0..5 {
        for _ in 0..20 {
            let mut client = sidecar.client();
            client.half_close();
            let (stream, from) = listener.accept().unwrap();
            assert_eq!(Client::over(stream).rest(), "");
            assert_eq!(client.rest(), "");
            ports.insert(from.port());
        }
        pause(300);
    }
    // Other tests take some of the ports meanwhile. Without reuse all hundred would differ.
    assert!(ports.len() < 95, "{} ports", ports.len());
}

#[test]
fn a_reset_in_a_reply_with_no_length_stays_a_reset() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut client = sidecar.client();
    client.begin("GET /export");
    let mut app = Client::accepted(&listener);
    app.head();
    app.send("HTTP/1.1 200 OK\r\n\r\npart");
    app.reset();
    assert_eq!(client.rest_and_ending(), ("HTTP/1.1 200 OK\r\n\r\npart".to_owned(), Ending::Reset));
}

#[test]
fn a_reset_of_a_raw_stream_reaches_the_other_end_after_the_bytes_before_it() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    for client_resets in [true, false] {
        let client = sidecar.client();
        let app = Client::accepted(&listener);
        let (mut one, mut other) = if client_resets { (client, app) } else { (app, client) };
        one.send("before");
        one.reset();
        assert_eq!(other.rest_and_ending(), ("before".to_owned(), Ending::Reset));
    }
}

#[test]
fn an_application_finds_out_that_nobody_reads_its_streamed_reply() {
    let (sidecar, listener) = Sidecar::scripted(&[]);
    let mut client = sidecar.client();
    client.begin("POST /generate");
    let mut app = Client::accepted(&listener);
    app.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n");
    client.head();
    drop(client);
    wait("the application's write fails", || !app.try_send("1\r\nx\r\n"));
}
