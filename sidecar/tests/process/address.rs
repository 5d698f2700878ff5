//! Under `intercept: redirect` the application sees each client's own address, and nobody can claim another's.

use std::net::{TcpListener, TcpStream};

use drainwell_protocol::token::{Pass, Signer};

use crate::rig::pod::{self, CLIENTS, POD, in_pod};
use crate::rig::{App, Client, Sidecar, UID, frames, stays, wait};

const TARGET: u16 = 8080;
const LISTEN: u16 = 9821;
const CLOSED_POD: &str = CLIENTS[0][0];
const STRANGER: &str = CLIENTS[0][1];

fn listens(ip: &str) -> bool {
    TcpStream::connect((ip, LISTEN)).is_ok()
}

/// Waits until the sidecar listens there, without making a connection that the application would see.
fn await_listener(sidecar: &Sidecar, address: &str) {
    sidecar.logged(&format!("so {address} does too"));
    // It has one thread, so by the time that it answers, it has done what it had logged.
    sidecar.status();
}

/// A sidecar that has found its application at both addresses.
fn gating(suffix: &str, flags: &[&str]) -> Sidecar {
    pod::redirect(&["9821=8080"]);
    let sidecar = pod::sidecar(&[&[&*format!("--proxy=:9821=:8080{suffix}")], flags].concat());
    await_listener(&sidecar, "0.0.0.0:9821");
    await_listener(&sidecar, "[::]:9821");
    sidecar
}

/// The same for a raw stream, whose application the test plays.
fn gating_tcp(flags: &[&str]) -> (Sidecar, TcpListener) {
    let listener = TcpListener::bind(("::", TARGET)).unwrap();
    let sidecar = gating("/tcp", flags);
    for _ in POD {
        assert_eq!(Client::accepted(&listener).rest(), "", "the sidecar looks once whether the application is there");
    }
    (sidecar, listener)
}

fn pass(signer: &Signer, to: &str, from: &str) -> String {
    signer.sign_pass(&Pass { to: to.to_owned(), from: from.parse().unwrap() })
}

fn question(client: &str, pass: &str) -> String {
    format!("\0drainwell/1 who is it? for {client} {pass}\r\n")
}

fn answer() -> String {
    format!("\0drainwell/1 open {TARGET} {UID}\n")
}

#[test]
fn the_application_sees_each_clients_address_in_both_families_and_versions_of_http() {
    in_pod(|| {
        let app = App::start_at("::", TARGET);
        let sidecar = gating("", &[]);
        for (pod, clients) in POD.into_iter().zip(CLIENTS) {
            for client in clients {
                assert_eq!(Client::between(client, pod, TARGET).request("POST /push").code, 200);
                assert_eq!(app.caller(), client);
            }
            let mut connection = Client::between(clients[0], pod, TARGET);
            connection.send([frames::PREFACE, &frames::frame(1, 5, 1, &frames::POST)].concat());
            frames::next(&mut connection, 1);
            assert_eq!(app.caller(), clients[0]);
        }
        assert_eq!(sidecar.metric("requests_total", "write"), 6);

        sidecar.drain();
        for (pod, [client, _]) in POD.into_iter().zip(CLIENTS) {
            assert_eq!(Client::between(client, pod, TARGET).request("POST /push").code, 503);
            let mut connection = Client::between(client, pod, TARGET);
            connection.send([frames::PREFACE, &frames::frame(1, 5, 1, &frames::GET)].concat());
            frames::next(&mut connection, 1);
            assert_eq!(app.caller(), client, "a closed pod's reads keep it too");
        }
    });
}

#[test]
fn a_connection_to_the_application_serves_only_clients_of_one_address() {
    in_pod(|| {
        let listener = TcpListener::bind(("::", TARGET)).unwrap();
        std::thread::spawn(move || {
            for stream in listener.incoming().take(1000) {
                let mut client = Client::over(stream.unwrap());
                std::thread::spawn(move || {
                    while !client.head().is_empty() {
                        let seen = client.peer();
                        client.send(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{seen}", seen.len()));
                    }
                });
            }
        });
        let sidecar = gating("", &[]);
        let mut requests = 0;
        wait("connections have been reused", || {
            for client in CLIENTS[0] {
                let mut connection = Client::between(client, POD[0], TARGET);
                assert_eq!(connection.send("GET / HTTP/1.1\r\nconnection: close\r\n\r\n").reply().body, client);
                requests += 1;
            }
            sidecar.metric("upstream_connections_total", "") + 20 < requests
        });
    });
}

#[test]
fn each_of_several_ports_leads_to_its_own_whatever_their_order() {
    in_pod(|| {
        let ports = (0..64).map(|index| (LISTEN + index, 7000 + index * 37 % 64));
        let apps: Vec<_> = ports.clone().map(|(_, target)| App::start_at(POD[0], target)).collect();
        let pairs: Vec<_> = ports.clone().map(|(listen, target)| format!("{listen}={target}")).collect();
        pod::redirect(&pairs.iter().map(String::as_str).collect::<Vec<_>>());
        let sidecar = pod::sidecar(&[&format!("--proxy={}", pairs.into_iter().rev().collect::<Vec<_>>().join(","))]);
        for (app, (listen, _)) in apps.iter().zip(ports) {
            await_listener(&sidecar, &format!("0.0.0.0:{listen}"));
            Client::between(STRANGER, POD[0], app.port).request("POST /push");
            assert_eq!((app.done().len(), app.caller()), (1, STRANGER.to_owned()));
        }
    });
}

#[test]
fn a_client_is_refused_wherever_it_would_be_without_the_sidecar() {
    in_pod(|| {
        pod::redirect(&["9821=8080"]);
        let _sidecar = pod::sidecar(&["--proxy=:9821=:8080"]);
        let _private = [App::start_at("127.0.0.1", TARGET), App::start_at("::1", TARGET)];
        stays("an application on loopback is out of reach", || !listens(POD[0]) && !listens(POD[1]));
        let _public = App::start_at(POD[0], TARGET);
        wait("it listens", || listens(POD[0]));
        stays("the other family is refused", || !listens(POD[1]));
    });
}

#[test]
fn probes_and_the_pods_own_connections_need_no_sidecar() {
    in_pod(|| {
        let app = App::start_at("::", TARGET);
        pod::redirect(&["--bypass=9830=8080", "9821=8080"]);
        for (pod, [kubelet, _]) in POD.into_iter().zip(CLIENTS) {
            assert_eq!(
                (Client::between(kubelet, pod, 9830).request("GET /").code, app.caller()),
                (200, kubelet.into())
            );
            assert_eq!(Client::between(pod, pod, TARGET).request("POST /hook").code, 200);
        }
        assert_eq!(Client::to(TARGET).request("POST /hook").code, 200);
    });
}

#[test]
fn without_the_rules_the_sidecar_reaches_nobody() {
    in_pod(|| {
        let app = App::start_at("::", TARGET);
        let sidecar = pod::sidecar(&["--proxy=:9821=:8080"]);
        await_listener(&sidecar, "0.0.0.0:9821");
        assert_eq!(Client::between(STRANGER, POD[0], LISTEN).request("POST /push").code, 502);
        assert!(app.begun().is_empty());
    });
}

#[test]
fn only_the_closed_pod_that_the_coordinator_has_named_can_say_whose_write_it_is() {
    in_pod(|| {
        let app = App::start_at("::", TARGET);
        let sidecar = gating("", &[]);
        let good = pass(&sidecar.signer, UID, CLOSED_POD);
        for client in ["203.0.113.9", "2001:db8:2::9"] {
            let mut connection = Client::between(CLOSED_POD, POD[0], LISTEN);
            assert_eq!(connection.send(question(client, &good)).take(answer().len()), answer());
            assert_eq!((connection.request("POST /push").code, app.caller()), (200, client.to_owned()));
        }

        let other_key = Signer::from_pkcs8(&Signer::generate().unwrap()).unwrap();
        let token = sidecar.signer.sign(&Sidecar::claims(drainwell_protocol::token::Action::Prepare, 1));
        let refused = [
            (STRANGER, good),
            (CLOSED_POD, pass(&sidecar.signer, "another-pod", CLOSED_POD)),
            (CLOSED_POD, pass(&other_key, UID, CLOSED_POD)),
            (CLOSED_POD, token),
            (CLOSED_POD, "none".to_owned()),
        ];
        for (from, pass) in &refused {
            assert_eq!(Client::between(from, POD[0], TARGET).send(question("127.0.0.1", pass)).rest(), "");
        }
        assert_eq!((sidecar.metric("auth_failures_total", ""), app.begun().len()), (5, 2));
    });
}

#[test]
fn a_raw_stream_keeps_its_clients_address_when_forwarded_however_late_the_closed_pod_names_it() {
    in_pod(|| {
        let (sidecar, listener) = gating_tcp(&["--late-writes=forward"]);
        let _direct = Client::between(STRANGER, POD[0], TARGET);
        let direct = Client::accepted(&listener);
        assert_eq!(direct.peer(), STRANGER);

        let question = question(CLIENTS[1][0], &pass(&sidecar.signer, UID, CLOSED_POD));
        for is_late in [false, true] {
            let mut closed_pod = Client::between(CLOSED_POD, POD[0], LISTEN);
            let mut mistaken = is_late.then(|| Client::accepted(&listener));
            closed_pod.send(&question);
            let mut app = Client::accepted(&listener);
            if app.peer() == CLOSED_POD {
                // On a busy machine the question can be late by itself.
                assert_eq!(app.rest(), "");
                app = Client::accepted(&listener);
            }
            assert_eq!(app.send("hello").peer(), CLIENTS[1][0]);
            assert_eq!(closed_pod.take(answer().len() + 5), answer() + "hello");
            closed_pod.send("mail");
            assert_eq!(app.take(4), "mail");
            assert!(mistaken.as_mut().is_none_or(|mistaken| mistaken.rest().is_empty()));
        }
    });
}
