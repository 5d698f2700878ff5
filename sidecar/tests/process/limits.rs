//! Too many, too large, too slow and malformed. Only a closed pod minds, unless it is given `--max-connections`.

use crate::rig::{App, Ending, Sidecar, pause, wait};

#[test]
fn requests_that_servers_could_frame_differently_do_not_pass_a_shut_gate() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--ingest-routes=/write"]);
    sidecar.drain();
    let many = "a: b\r\n".repeat(300);
    let long = format!("a: {}\r\n", "b".repeat(70_000));
    for (headers, code) in [
        ("content-length: 1\r\ntransfer-encoding: chunked\r\n", 400),
        ("content-length: 1\r\ncontent-length: 2\r\n", 400),
        ("content-length: +1\r\n", 400),
        ("content-length: 99999999999999999999999\r\n", 400),
        ("content-length : 1\r\n", 400),
        ("transfer-encoding: chunked, gzip\r\n", 400),
        ("transfer-encoding: é, chunked\r\n", 400),
        ("a: b\r\n folded\r\n", 400),
        (&many, 431),
        (&long, 431),
    ] {
        let reply = sidecar.client().send(format!("POST /push HTTP/1.1\r\n{headers}\r\n")).reply();
        assert!(reply.code == code && reply.closes(), "{headers:.60}: {reply:?}");
    }
    assert_eq!(sidecar.client().send(b"\x16\x03\x01\x02\x00\x01").rest(), "");
    assert_eq!(sidecar.client().send("POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n").reply().code, 400);
    assert_eq!((app.begun().len(), sidecar.metric("refused_total", "malformed"), sidecar.write()), (0, 12, 200));
}

#[test]
fn noise_on_a_port_leaves_nothing_behind() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    let samples: [&[u8]; 2] = [
        b"POST /push HTTP/1.1\r\nexpect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\nGET / HTTP/1.0\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\x06\x04\0\0\0\0\0\0\x01\0\0\0\0\0\0\x08\x01\x04\0\0\0\x01\x83\x86\x84\x41\x83\x49\x50\x9f\
          \0\0\x02\0\x01\0\0\0\x01ab\0\0\x04\x01\x05\0\0\0\x03\x82\x86\x84\xbe\0\0\x04\x03\0\0\0\0\x03\0\0\0\x08",
    ];
    let mut rng = fastrand::Rng::with_seed(5);
    for method in ["DELETE", "POST"] {
        assert!(matches!(sidecar.by_hand(method).code, 200 | 503));
        for _ in 0..500 {
            let mut bytes = samples[rng.usize(..2)].to_vec();
            for _ in 0..rng.usize(..3) {
                let at = rng.usize(..bytes.len());
                bytes[at] = if rng.bool() { rng.u8(..) } else { rng.u8(..10) };
            }
            let mut client = sidecar.client();
            client.send(&bytes[..rng.usize(bytes.len() / 2..=bytes.len())]).half_close();
            client.rest();
        }
        wait("every connection is gone", || sidecar.metric("connections", "") == 0);
    }
    assert_eq!((sidecar.by_hand("DELETE").code, sidecar.write(), sidecar.status().in_flight), (200, 200, 0));
}

#[test]
fn a_connection_past_the_limit_is_refused_at_once() {
    let sidecar = Sidecar::gating(App::start().port, &["--max-connections=2"]);
    let mut admitted = [sidecar.client(), sidecar.client()];
    assert!(admitted.iter_mut().all(|client| client.request("POST /push").code == 200));
    assert_eq!(sidecar.client().rest_and_ending().1, Ending::Reset);
    assert_eq!(sidecar.metric("refused_total", "overloaded"), 1);
    drop(admitted);
    wait("they have gone", || sidecar.metric("connections", "") == 0);
    assert_eq!(sidecar.write(), 200);
}

#[test]
fn a_head_that_trickles_in_times_out() {
    let sidecar = Sidecar::gating(App::start().port, &["--header-timeout=300ms"]);
    sidecar.drain();
    let mut client = sidecar.client();
    client.send("POST /push HTTP/1.1\r\n");
    wait("it is refused", || !client.try_send("a") || sidecar.metric("refused_total", "slow") == 1);
    assert_eq!(client.reply().code, 408);
}

#[test]
fn a_client_that_stalls_is_dropped_but_a_slow_application_is_waited_for() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--client-timeout=500ms", "--idle-timeout=1s", "--shed-period=1h"]);
    sidecar.start_closing();
    app.hold("POST /slow");
    app.answer("GET /large", 200, &"x".repeat(40_000_000));
    let [mut sending, mut reading, mut idle, mut patient] = [(); 4].map(|()| sidecar.client());
    patient.begin("POST /slow");
    sending.send("POST /push HTTP/1.1\r\ncontent-length: 9\r\n\r\nsome");
    reading.begin("GET /large");
    assert_eq!((sending.reply().code, idle.rest()), (408, String::new()));
    wait("both are dropped", || sidecar.metric("refused_total", "slow") == 2);
    pause(200);
    app.release("POST /slow");
    assert_eq!(patient.reply().code, 200);
}
