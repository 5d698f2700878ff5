//! Flags, addresses, and finding the application.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};

use drainwell_protocol::keys;
use drainwell_protocol::settings::{ContainerPort, PodNetwork, Settings};
use tokio::net::TcpSocket;

use crate::rig::{App, Client, Sidecar, UID, command};

#[test]
fn bad_flags_are_named_before_anything_starts() {
    let directory = tempfile::tempdir().unwrap();
    let state = directory.path().join("state");
    for (flags, named) in [
        (&[][..], "--proxy or --on-prepare"),
        (&["--preset=vmagnet"], "did you mean vmagent?"),
        (&["--preset=vmagent"], "give --proxy"),
        (&["--proxy=8080"], "LISTEN=TARGET"),
        (&["--proxy=:1=:2/udp"], "UDP"),
        (&["--proxy=:9821=:9820"], "sidecar's own"),
        (&["--proxy=:9821=:1", "--proxy=127.0.0.1:9821=:2"], "twice"),
        (&["--proxy=:0=:1", "--shed-period=5"], "write 5s"),
        (&["--proxy=:0=:1", "--ingest-routes=PSOT /push"], "not an HTTP method"),
        (&["--proxy=:0=:1", "--write-grace=forever"], "write never"),
        (&["--proxy=:0=:1", "--connections=keep"], "move or finish"),
        (&["--proxy=:0=:1", "--forward-to=peer"], "HOST:PORT"),
        (&["--proxy=:0=:1", "--forward-to=peer:1", "--late-writes=refuse"], "needs --late-writes forward"),
        (&["--proxy=:8=:1", "--proxy=:9=:2", "--forward-to=peer:1"], "9821=peer:1"),
        (&["--proxy=:0=:1", "--memory-limit=128"], "128Mi"),
        (&["--on-prepare=POST /flush"], ":8080/path"),
        (&["--proxy=:0=:1", "--public-key-file=key"], "--pod-uid"),
    ] {
        let output = command().args(flags).arg("--state-dir").arg(&state).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(named), "{flags:?}: {message}");
    }
    assert!(!state.exists());
}

#[test]
fn a_taken_port_or_state_directory_is_an_error_that_names_it() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    let taken = format!("127.0.0.1:{}", sidecar.port);
    for (listen, state, named) in [(&*taken, "other", &*taken), ("127.0.0.1:0", "state", "another sidecar")] {
        let mut second = command();
        second.args([&format!("--proxy={listen}=:1"), "--admin=127.0.0.1:0", "--pod-uid", UID]);
        let output = second.arg("--state-dir").arg(sidecar.path(state)).output().unwrap();
        assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(named));
    }
}

#[test]
fn it_takes_the_flags_that_the_injector_makes() {
    let app = App::start();
    let annotations = [
        (keys::INGEST_PORTS, "http"),
        (keys::INGEST_ROUTES, "post /push,\n/otlp/*"),
        (keys::SHED_PERIOD, "0.1s"),
        (keys::WRITE_GRACE, " Never"),
        (keys::INTERCEPT, "port"),
        (keys::CONNECTIONS, "finish"),
        (keys::LATE_WRITES, "Forward"),
        (keys::DRAINED_WHEN, "metric :http/metrics queue{a='b,c'}<1"),
        (keys::ON_PREPARE, "post :http/a?x=1, POST :http/b"),
        (keys::ON_CANCEL, "DELETE :http/a"),
        (keys::ON_SEAL, "POST :http/c"),
    ];
    let annotations = BTreeMap::from(annotations.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let ports = [ContainerPort { name: Some("http".to_owned()), port: app.port }];
    let args = Settings::from_annotations(&annotations, &ports, PodNetwork::default()).unwrap().spec().args();
    // Fixed ports would collide with other tests.
    let args: Vec<_> =
        args.iter().map(|a| a.replace("=:9820", "=127.0.0.1:0").replace("=:9821", "=127.0.0.1:0")).collect();
    let sidecar = Sidecar::start(&args.iter().map(String::as_str).collect::<Vec<_>>());
    sidecar.drain();
    let hooks: Vec<_> = app.done().into_iter().filter(|call| call != "GET /metrics").collect();
    assert_eq!(hooks, ["POST /a", "POST /b"]);
    assert_eq!((sidecar.write(), sidecar.client().request("POST /query").code), (503, 200));
}

/// Starts an application on one address, and keeps other tests from listening on its port at the others.
fn alone_on_its_port(ip: &str, all: &[&str]) -> (App, Vec<TcpSocket>) {
    let reserve = |ip: &str, port| {
        let address = SocketAddr::new(ip.parse().unwrap(), port);
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }.unwrap();
        socket.bind(address).ok().map(|()| socket)
    };
    let attempt = |_| {
        let app = App::start_on(ip);
        let held = all.iter().filter(|&&other| other != ip).map(|other| reserve(other, app.port));
        held.collect::<Option<_>>().map(|held| (app, held))
    };
    (0..100).find_map(attempt).expect("some port is free at every address")
}

#[test]
fn an_application_is_found_on_the_pod_ip_or_on_either_loopback() {
    let ips = ["127.0.0.3", "127.0.0.1", "::1"];
    for ip in ips {
        let (app, _held) = alone_on_its_port(ip, &ips);
        let hook = format!("--on-prepare=POST :{}/stop", app.port);
        let sidecar = Sidecar::gating(app.port, &["--pod-ip=127.0.0.3", &hook]);
        assert_eq!(sidecar.write(), 200, "{ip}");
        sidecar.drain();
        assert_eq!(app.done(), ["POST /push", "POST /stop"]);
    }
}

#[test]
fn a_port_with_no_address_serves_ipv4_and_ipv6() {
    let app = App::start_on("::1");
    let sidecar = Sidecar::start(&[&format!("--proxy=:0=:{}", app.port), "--admin=:0", "--pod-ip=::1"]).guarded();
    for ip in ["::1", "127.0.0.1"] {
        assert_eq!(Client::between(ip, ip, sidecar.port).request("POST /push").code, 200);
        assert_eq!(Client::between(ip, ip, sidecar.admin).request("GET /prepare-downscale").code, 200);
    }
    assert_eq!(Client::between("127.0.0.2", "127.0.0.1", sidecar.admin).request("GET /prepare-downscale").code, 401);
}

#[test]
fn an_application_that_is_down_gives_a_retryable_502() {
    // The port is held on another loopback address, so nothing else takes it.
    let held = TcpListener::bind("127.0.0.4:0").unwrap();
    let port = held.local_addr().unwrap().port();
    let sidecar = Sidecar::start(&[&format!("--proxy=127.0.0.1:0=127.0.0.5:{port}")]);
    assert_eq!((sidecar.write(), sidecar.metric("upstream_errors_total", "")), (502, 1));
    assert_eq!(sidecar.drain().in_flight, 0);
}

#[test]
fn a_preset_supplies_the_flags_that_are_not_given() {
    let app = App::start();
    let hook = format!("--on-prepare=POST :{}/quiet", app.port);
    let sidecar = Sidecar::gating(app.port, &["--preset=sidekiq", &hook, "--drained-when="]);
    assert!(sidecar.drain().check.is_none());
    let refused = sidecar.by_hand("DELETE");
    assert!(refused.code == 409 && refused.body.contains("can only be replaced"), "{}", refused.body);
}
