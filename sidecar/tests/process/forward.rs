//! `late-writes: forward`: a closed pod hands writes to an open one.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};

use drainwell_protocol::status::State;
use drainwell_protocol::token::{Action, ExtraClaims, Peer};

use crate::rig::{App, Client, H2, Sidecar, pause, stays, wait};

fn forward_to(peer: &Sidecar) -> String {
    format!("--forward-to=localhost:{}", peer.port)
}

/// Two pods of one workload: the same ports at two addresses. The first is closed, and has been told of no peer.
fn workload(ip: &str) -> [(App, Sidecar); 2] {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--late-writes=forward"]);
    let other = App::start_at(ip, app.port);
    let mut peer = Sidecar::start(&[&format!("--proxy={ip}:{}={ip}:{}", sidecar.port, app.port)]);
    peer.run_as("pod-2");
    sidecar.signed(Action::Prepare, 1);
    [(app, sidecar), (other, peer)]
}

fn name_peer(sidecar: &Sidecar, number: u64, peer: Option<(&str, &str)>) -> u64 {
    let mut extra_claims = ExtraClaims { number, ..ExtraClaims::default() };
    extra_claims.peers.extend(peer.map(|(uid, ip)| Peer { uid: uid.to_owned(), ip: ip.parse().unwrap(), pass: None }));
    let token = sidecar.signer.sign_with(&Sidecar::claims(Action::Status, 1), Some(&extra_claims));
    Sidecar::present(Client::to(sidecar.admin), Action::Status, &token).status().extra_claims_number
}

#[test]
fn writes_go_to_the_peer_and_reads_stay_on_one_http1_connection() {
    let (own, other) = (App::start(), App::start());
    let peer = Sidecar::gating(other.port, &[]);
    let sidecar = Sidecar::gating(own.port, &[&forward_to(&peer)]);
    let mut client = sidecar.client();
    client.request("POST /before");
    sidecar.drain();
    for request in ["POST /one", "GET /read", "POST /two"] {
        assert!(matches!(client.request(request), reply if reply.code == 200 && !reply.closes()));
    }
    client.send("PUT /large HTTP/1.1\r\ncontent-length: 5000000\r\n\r\n").send(vec![b'x'; 5_000_000]);
    assert_eq!((client.reply().code, other.bytes()), (200, 5_000_004));
    sidecar.by_hand("DELETE");
    client.request("POST /after");
    assert_eq!(own.begun(), ["POST /before", "GET /read", "POST /after"]);
    assert_eq!(other.begun(), ["POST /one", "POST /two", "PUT /large"]);
    assert_eq!((sidecar.metric("requests_total", "forwarded"), sidecar.metric("refused_total", "")), (3, 0));
}

#[test]
fn a_grpc_client_that_knows_only_the_closed_pod_has_its_writes_forwarded_beside_its_reads() {
    let (own, other) = (App::start(), App::start());
    let peer = Sidecar::gating(other.port, &[]);
    let sidecar = Sidecar::gating(own.port, &[&forward_to(&peer)]);
    sidecar.drain();
    let mut connection = H2::to(sidecar.port);
    let (mut write, mut read) = (connection.grpc("/echo"), connection.open("GET /echo", &[]));
    assert_eq!((write.send("one").data().unwrap(), read.send("two").data().unwrap()), ("one".into(), "two".into()));
    assert_eq!(write.end().frame().unwrap().into_trailers().unwrap()["grpc-status"], "0");
    stays("the client is left alone", || connection.request("POST /push") == Some(200));
    assert_eq!(
        (own.begun(), &*other.begun()[0], sidecar.status().in_flight),
        (vec!["GET /echo".to_owned()], "POST /echo", 0)
    );
}

#[test]
fn a_raw_stream_is_forwarded_whichever_end_speaks_first() {
    let (peer, other) = Sidecar::scripted_tcp(&[]);
    let (sidecar, own) = Sidecar::scripted_tcp(&[&forward_to(&peer)]);
    std::thread::spawn(move || {
        for stream in other.incoming().take(10) {
            let mut app = Client::over(stream.unwrap());
            app.try_send("welcome ");
            let heard = app.rest();
            app.try_send(heard);
        }
    });
    sidecar.drain();
    let mut listener_first = sidecar.client();
    assert_eq!(listener_first.take(8), "welcome ");
    listener_first.send("one").half_close();
    assert_eq!(listener_first.rest(), "one");
    let mut speaker_first = sidecar.client();
    speaker_first.send("two").half_close();
    assert_eq!(speaker_first.rest(), "welcome two");
    assert!(Client::try_accept(&own).is_none() && sidecar.metric("requests_total", "forwarded") == 2);
}

/// Two sidecars that name each other.
fn pair(suffix: &str, targets: [u16; 2], ip: &str) -> [Sidecar; 2] {
    let port = TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap().port();
    let one = Sidecar::start(&[
        &format!("--proxy=127.0.0.1:0=:{}{suffix}", targets[0]),
        &format!("--forward-to={ip}:{port}"),
    ]);
    let two = Sidecar::start(&[&format!("--proxy={ip}:{port}=:{}{suffix}", targets[1]), &forward_to(&one)]);
    [one, two]
}

#[test]
fn two_closed_pods_refuse_a_write_rather_than_pass_it_back_and_forth() {
    let app = App::start();
    let [one, two] = pair("", [app.port; 2], "127.0.2.1");
    two.drain();
    one.drain();
    assert_eq!((one.write(), H2::to(one.port).request("POST /push")), (503, Some(503)));
    one.logged("late writes on port");
    assert!(app.begun().is_empty() && two.metric("requests_total", "") == 0);
    two.by_hand("DELETE");
    wait("the reopened peer is found", || one.write() == 200);
}

#[test]
fn two_closed_pods_refuse_raw_connections() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let [one, two] = pair("/tcp", [listener.local_addr().unwrap().port(); 2], "127.0.2.2");
    std::thread::spawn(move || {
        listener.incoming().take(100).for_each(|stream| drop(Client::over(stream.unwrap()).rest()));
    });
    two.drain();
    one.drain();
    one.logged("late writes on port");
    wait("the port refuses", || !one.listens());
    stays("nothing goes round", || one.metric("connections", "") + two.metric("connections", "") <= 4);
    assert_eq!(one.metric("requests_total", "forwarded") + two.metric("requests_total", "forwarded"), 0);
}

#[test]
fn a_write_from_a_peer_is_not_forwarded_a_second_time() {
    let (app, last) = (App::start(), App::start());
    let third = Sidecar::gating(last.port, &[]);
    let second = Sidecar::gating(app.port, &[&forward_to(&third)]);
    let mut from_peer = second.client();
    from_peer.send("\0drainwell/1 who is it?\r\n");
    assert!(from_peer.has_more() && from_peer.take(from_peer.peek(999).len()).contains("open"));
    // A head that has begun keeps the connection open while the gate shuts.
    from_peer.send("POST /push HTTP/1.1\r\n");
    pause(100);
    second.drain();
    assert_eq!((from_peer.send("\r\n").reply().code, second.write()), (503, 200));
    assert_eq!((app.begun().len(), last.begun().len()), (0, 1));
}

#[test]
fn a_peer_that_closes_meanwhile_loses_nothing_and_nothing_arrives_twice() {
    let apps = [(); 3].map(|()| App::start());
    let peers = [1, 2].map(|n| Sidecar::gating(apps[n].port, &["--shed-period=300ms"]));
    let sidecar = Sidecar::gating(apps[0].port, &[&forward_to(&peers[0]), &forward_to(&peers[1])]);
    sidecar.drain();
    let stop = AtomicBool::new(false);
    let send = |writer: usize| {
        let (mut acknowledged, mut http1, mut http2) = (Vec::new(), sidecar.client(), H2::to(sidecar.port));
        for n in (0..100_000).take_while(|_| !stop.load(Ordering::Relaxed)) {
            let request = format!("POST /{writer}/{n}");
            let code = if writer.is_multiple_of(2) {
                let reply = http1.request(&request);
                if reply.closes() {
                    http1 = sidecar.client();
                }
                Some(reply.code)
            } else {
                http2.request(&request)
            };
            acknowledged.extend((code == Some(200)).then_some(request));
        }
        acknowledged
    };
    std::thread::scope(|scope| {
        let writers = [0, 1, 2, 3, 4, 5].map(|writer| scope.spawn(move || send(writer)));
        wait("writes flow", || apps[1].done().len() > 20);
        peers[0].drain();
        let (at_timestamp, elsewhere) = (apps[1].begun().len(), apps[2].done().len());
        wait("the other peer takes over", || apps[2].done().len() > elsewhere + 100);
        stop.store(true, Ordering::Relaxed);
        let acknowledged: BTreeSet<_> = writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect();
        let arrived = [apps[1].begun(), apps[2].begun()].concat();
        assert_eq!(
            (arrived.len(), apps[1].begun().len(), apps[0].begun().len()),
            (acknowledged.len(), at_timestamp, 0)
        );
        assert_eq!(BTreeSet::from_iter(arrived), acknowledged);
    });
}

#[test]
fn a_write_that_a_peer_may_have_taken_is_not_sent_to_another() {
    let (first, dying) = Sidecar::scripted(&[]);
    let spare = App::start();
    let second = Sidecar::gating(spare.port, &[]);
    let sidecar = Sidecar::gating(App::start().port, &[&forward_to(&first), &forward_to(&second)]);
    sidecar.drain();
    let mut client = sidecar.client();
    client.begin("POST /push");
    let mut app = Client::accepted(&dying);
    app.head();
    drop(first);
    assert_eq!((client.reply().code, spare.begun().len()), (502, 0));
}

#[test]
fn peers_come_from_the_newest_signed_call() {
    let [(own, sidecar), (other, _peer)] = workload("127.0.2.3");
    assert_eq!(sidecar.write(), 503);
    assert_eq!((name_peer(&sidecar, 5, Some(("pod-2", "127.0.2.3"))), sidecar.write()), (5, 200));
    assert_eq!((name_peer(&sidecar, 4, None), sidecar.write()), (5, 200));
    assert_eq!((name_peer(&sidecar, 6, None), sidecar.write()), (6, 503));
    assert_eq!((name_peer(&sidecar, 5, Some(("pod-2", "127.0.2.3"))), sidecar.write()), (6, 503));
    assert_eq!((own.begun().len(), other.done().len(), sidecar.status().state), (0, 2, State::Draining));
}

#[test]
fn another_pod_at_a_peers_address_is_sent_nothing() {
    let [(_, sidecar), (other, _stranger)] = workload("127.0.2.4");
    name_peer(&sidecar, 1, Some(("pod-that-has-gone", "127.0.2.4")));
    assert_eq!((sidecar.write(), other.connections()), (503, 0));
    sidecar.logged("another pod has that address");
}

#[test]
fn a_pod_that_has_not_opted_in_ignores_peers() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    let other = App::start_at("127.0.2.5", app.port);
    let mut peer = Sidecar::start(&[&format!("--proxy=127.0.2.5:{}=127.0.2.5:{}", sidecar.port, app.port)]);
    peer.run_as("pod-2");
    sidecar.signed(Action::Prepare, 1);
    name_peer(&sidecar, 1, Some(("pod-2", "127.0.2.5")));
    assert_eq!((sidecar.write(), other.connections()), (503, 0));
}

#[test]
fn a_peer_with_a_pass_is_told_the_clients_address_and_its_words_before_that_are_dropped() {
    let own = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = own.local_addr().unwrap().port();
    let sidecar = Sidecar::start(&[&format!("--proxy=127.0.0.1:0=:{target}/tcp"), "--late-writes=forward"]);
    let peer = TcpListener::bind(("127.0.0.41", sidecar.port)).unwrap();
    sidecar.signed(Action::Prepare, 1);
    let mut extra_claims = ExtraClaims { number: 1, ..ExtraClaims::default() };
    extra_claims.peers.push(Peer { uid: "pod-2".into(), ip: [127, 0, 0, 41].into(), pass: Some("signed".into()) });
    let token = sidecar.signer.sign_with(&Sidecar::claims(Action::Status, 1), Some(&extra_claims));
    Sidecar::present(Client::to(sidecar.admin), Action::Status, &token);
    let answer = format!("\0drainwell/1 open {target} pod-2\n");
    let question = "\0drainwell/1 who is it? for 127.0.0.42 signed\r\n";
    std::thread::spawn(move || {
        for stream in peer.incoming().take(10) {
            let mut closed_pod = Client::over(stream.unwrap());
            closed_pod.has_more();
            let is_for_the_client = closed_pod.peek(question.len()) == question.as_bytes();
            closed_pod.send(format!("stale {answer}{}", if is_for_the_client { "fresh" } else { "wrong" }));
            closed_pod.rest();
        }
    });
    let mut client = None;
    wait("it listens", || {
        client = Client::try_between("127.0.0.42", "127.0.0.1", sidecar.port);
        client.is_some()
    });
    assert_eq!(client.unwrap().take(5), "fresh");
}
