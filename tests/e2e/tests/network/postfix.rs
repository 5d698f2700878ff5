//! Debian's Postfix, which by default relays for its machine's own addresses, and for nobody else.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use drainwell_tests::harness::*;

use crate::clients::OUTSIDE;
use crate::servers::{Forwarding, Server};

fn postfix(t: &Test) -> Server {
    let mut postfix = container("postfix", "localhost/postfix:debian", &[]);
    postfix["ports"] = json!([{"name": "smtp", "containerPort": 25}]);
    postfix["securityContext"] = json!({"runAsUser": 0});
    Server::new(t, postfix, "smtp/tcp", &json!({}))
}

/// Names a recipient in another domain, and sends no mail. Returns the greeting and the reply to that recipient.
fn ask_to_relay(mut stream: &TcpStream) -> (String, String) {
    let mut lines = BufReader::new(stream).lines().map(|line| line.expect("Postfix replies"));
    let mut reply = || {
        let mut reply = String::new();
        // Each line of a reply but the last has a hyphen after its code.
        for line in lines.by_ref() {
            reply.push_str(&line);
            if line.get(3..4) != Some("-") {
                break;
            }
        }
        reply
    };
    let greeting = reply();
    let [.., to_recipient] =
        ["HELO a.example.com", "MAIL FROM:<a@example.com>", "RCPT TO:<b@example.net>"].map(|command| {
            stream.write_all(format!("{command}\r\n").as_bytes()).expect("the connection is open");
            reply()
        });
    (greeting, to_recipient)
}

fn assert_outside_clients_cannot_relay(pod: &Pod, answering: &Pod) {
    for client in OUTSIDE {
        let (greeting, reply) = ask_to_relay(&client.connect(client.endpoint(pod, "smtp")));
        assert!(reply.starts_with("454") && reply.contains("Relay access denied"), "{client:?} to {pod:?}: {reply}");
        assert!(reply.ends_with(&format!("seen from {}", client.address)), "{client:?} to {pod:?}: {reply}");
        assert!(greeting.starts_with(&format!("220 {}.", answering.name())), "{client:?} to {pod:?}: {greeting}");
    }
}

#[test]
fn local_postfix_relays_for_its_own_pod_alone_as_it_does_without_drainwell() {
    let t = Test::new();
    for pod in postfix(&t).plain_and_managed(&t) {
        assert_outside_clients_cannot_relay(&pod, &pod);
        let within = t.forward(&format!("pod/{}", pod.name()), 25);
        let (_, reply) = ask_to_relay(&TcpStream::connect(("127.0.0.1", within.port)).unwrap());
        assert!(reply.starts_with("250"), "from within {pod:?}: {reply}");
    }
}

#[test]
fn local_postfix_does_not_relay_for_an_outside_client_that_was_forwarded() {
    let t = Test::new();
    let Forwarding { closed, peer } = postfix(&t).forwarding(&t);
    assert_outside_clients_cannot_relay(&closed, &peer);
}
