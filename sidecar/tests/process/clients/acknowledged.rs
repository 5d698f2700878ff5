//! Clients whose writes are acknowledged: each number must be stored exactly once.

use std::process::Command;

use super::{Program, SOURCES, free_port, given};
use crate::rig::{Sidecar, pause, wait};

/// Two stores of `programs.py`, with their ports.
fn stores(arguments: &[&str]) -> [(Program, u16); 2] {
    [(); 2].map(|()| {
        let store = Program::python(arguments);
        wait("the store has a port", || !store.lines().is_empty());
        let port = store.lines()[0].parse().unwrap();
        (store, port)
    })
}

fn stored(stores: &[(Program, u16); 2]) -> [Vec<String>; 2] {
    pause(300);
    stores.each_ref().map(|(store, _)| store.lines()[1..].to_vec())
}

fn ports(sidecars: [&Sidecar; 2]) -> [String; 2] {
    sidecars.map(|sidecar| sidecar.port.to_string())
}

/// Drains and reopens a pod, with the sender making progress in each state. Returns what the sender printed.
fn drain_under(sender: Program, sidecar: &Sidecar, times: u32, lines_each: usize) -> Vec<String> {
    let progress = || {
        let before = sender.lines().len();
        wait("the sender goes on", || sender.lines().len() >= before + lines_each);
    };
    for _ in 0..times {
        progress();
        // A reset connection holds the timestamp back for longer than one wait lasts.
        sidecar.start_closing();
        (0..600).take_while(|_| sidecar.status().timestamp == 0).for_each(|_| pause(100));
        assert!(matches!(sidecar.status(), status if status.timestamp > 0 && status.writes_cut == 0));
        progress();
        assert_eq!(sidecar.by_hand("DELETE").code, 200);
    }
    sender.finish()
}

fn numbers(printed: &[String], word: &str) -> Vec<u32> {
    printed.iter().filter_map(|line| line.strip_prefix(word)?.trim().parse().ok()).collect()
}

#[track_caller]
fn assert_stored_once(name: &str, printed: &[String], stored: &[Vec<String>; 2]) {
    let mut arrived = numbers(&stored.concat(), "");
    arrived.sort_unstable();
    let (acknowledged, failed, unread) =
        (numbers(printed, "acknowledged"), numbers(printed, "failed").len(), numbers(printed, "unread").len());
    let [own, peer] = stored.each_ref().map(Vec::len);
    println!(
        "{name}: {} acknowledged, {own} + {peer} stored, {failed} failed, {unread} reads failed",
        acknowledged.len()
    );
    assert!(arrived == acknowledged && failed + unread == 0 && own > 0 && peer > 0);
}

fn java_sender(ports: &[String]) -> Program {
    let jars = format!("{}/*", given("CLIENTS_JARS"));
    Program::start(Command::new("java").args(["--class-path", &jars, &format!("{SOURCES}/Sender.java")]).args(ports))
}

fn python_sender(ports: &[String]) -> Program {
    Program::python(&["grpc_sender", &ports[0], &ports[1]])
}

fn pick_first(name: &str, sender: fn(&[String]) -> Program) {
    const WRITES: &str = "--ingest-routes=/Store/Write";
    let stores = stores(&["grpc_store"]);
    let peer = Sidecar::gating(stores[1].1, &[WRITES]);
    let forward = format!("--forward-to=127.0.0.1:{}", peer.port);
    let forwarding = Sidecar::gating(stores[0].1, &[WRITES, "--shed-period=200ms", &forward]);
    let printed = drain_under(sender(&ports([&forwarding, &peer])), &forwarding, 10, 50);
    assert_stored_once(name, &printed, &stored(&stores));

    // Without forwarding this client's writes fail, since it keeps to the closed pod. Its reads must not.
    let refusing = Sidecar::gating(stores[0].1, &[WRITES, "--shed-period=200ms"]);
    let printed = drain_under(sender(&ports([&refusing, &peer])), &refusing, 25, 60);
    let (failed, unread) = (numbers(&printed, "failed").len(), numbers(&printed, "unread").len());
    println!("{name} without forwarding: {failed} writes and {unread} reads failed");
    assert!(failed > 0 && unread == 0);
}

#[test]
#[ignore = "tests/clients runs it"]
fn grpcio_with_pick_first() {
    pick_first("grpcio", python_sender);
}

#[test]
#[ignore = "tests/clients runs it"]
fn grpc_java_with_pick_first() {
    pick_first("grpc-java", java_sender);
}

fn raw(target: u16, flags: &[&str]) -> Sidecar {
    Sidecar::start(&[&[&*format!("--proxy=127.0.0.1:0=:{target}/tcp")], flags].concat())
}

#[test]
#[ignore = "tests/clients runs it"]
fn curl_over_tls() {
    let directory = tempfile::tempdir().unwrap();
    let both = directory.path().join("key-and-certificate").display().to_string();
    let mut openssl = Command::new("openssl");
    openssl
        .args(["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-keyout", &both, "-out", &both]);
    assert!(openssl.output().unwrap().status.success());
    let stores = stores(&["https_store", &both]);
    let (own, peer) = (raw(stores[0].1, &[]), raw(stores[1].1, &[]));
    let ports = ports([&own, &peer]);
    let printed = drain_under(Program::python(&["curl_sender", &ports[0], &ports[1]]), &own, 5, 8);
    assert_stored_once("curl", &printed, &stored(&stores));
}

#[test]
#[ignore = "tests/clients runs it"]
fn redis_with_and_without_pauses() {
    // With 1.5 s between them, each command comes just after a half-close would have.
    for (seconds, drains, lines_each) in [("0", 2, 1000), ("1.5", 3, 5)] {
        let servers = [(); 2].map(|()| {
            let port = free_port();
            let flags = ["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()];
            (Program::serving(Command::new("redis-server").args(flags), port), port)
        });
        let (own, peer) = (raw(servers[0].1, &[]), raw(servers[1].1, &[]));
        let ports = ports([&own, &peer]);
        let sender = Program::python(&["redis_sender", seconds, &ports[0], &ports[1]]);
        let printed = drain_under(sender, &own, drains, lines_each);
        let stored = servers.each_ref().map(|(_, port)| Program::python(&["redis_list", &port.to_string()]).finish());
        assert_stored_once(&format!("Redis, {seconds} s apart"), &printed, &stored);
    }
}
