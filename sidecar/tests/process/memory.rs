//! The memory budget, against what the process and the kernel really hold.
#![cfg(target_os = "linux")]

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::rig::frames::{POST, PREFACE, any, field, frame};
use crate::rig::{App, Client, H2, Sidecar, pause, wait};

const LIMIT: &str = "--memory-limit=32Mi";
const BUDGET_KIB: u64 = 24 << 10;

fn allow_many_files() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum.or(Some(8192)), ..files }).unwrap();
}

/// The bytes in the kernel's queues of the sidecar's sockets: those of its gated port, and those to the application.
fn queued_kib(sidecar: &Sidecar, target: u16) -> u64 {
    let (listen, target) = (format!(":{:04X}", sidecar.port), format!(":{target:04X}"));
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let ours = rows.filter(|row| row[3] == "01" && (row[1].ends_with(&listen) || row[2].ends_with(&target)));
    ours.map(|row| row[4].split(':').map(|queue| u64::from_str_radix(queue, 16).unwrap()).sum::<u64>()).sum::<u64>()
        >> 10
}

#[test]
fn memory_does_not_grow_with_a_body() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    sidecar.write();
    let before = sidecar.peak_kib();
    let mut client = sidecar.client();
    client.send(format!("POST /push HTTP/1.1\r\ncontent-length: {}\r\n\r\n", 256 << 20));
    let piece = vec![0; 1 << 20];
    for _ in 0..256 {
        client.send(&piece);
    }
    assert_eq!((client.reply().code, app.bytes()), (200, (256 << 20) + 2));
    assert!(sidecar.peak_kib() < before + 4096);
}

#[test]
fn unfinished_heads_are_dropped_before_they_fill_the_memory() {
    allow_many_files();
    let sidecar = Sidecar::gating(App::start().port, &[LIMIT, "--header-timeout=1h"]);
    let before = sidecar.peak_kib();
    let head = format!("POST /push HTTP/1.1\r\na: {}", "b".repeat(60_000));
    let mut clients: Vec<_> = (0..800).map(|_| sidecar.client()).collect();
    for client in &mut clients {
        client.try_send(&head);
    }
    let room = (BUDGET_KIB << 10) / head.len() as u64;
    wait("no more are kept than fit", || sidecar.metric("refused_total", "overloaded") >= 800 - room);
    assert!(sidecar.peak_kib() < before + BUDGET_KIB);
    drop(clients);
    wait("there is room again", || sidecar.metric("connections", "") == 0 && sidecar.write() == 200);
}

#[test]
fn idle_http2_connections_with_large_headers_are_refused_past_the_budget_and_the_others_are_served() {
    allow_many_files();
    let sidecar = Sidecar::gating(App::start().port, &[LIMIT]);
    let mut first = H2::to(sidecar.port);
    assert_eq!(first.request("POST /push"), Some(200));
    let before = sidecar.peak_kib();
    let request = [PREFACE, &frame(1, 5, 1, &[&POST[..], &field("x-large", &"v".repeat(14_000))].concat())].concat();
    let connect = |_| {
        let mut client = sidecar.client();
        if client.try_send(&request) && client.has_more() && client.peek(4).ends_with(&[4]) {
            while client.has_more() && any(&mut client).0 != 1 {}
        }
        client
    };
    let _idle: Vec<_> = (0..1200).map(connect).collect();
    assert!((100..1100).contains(&sidecar.metric("refused_total", "overloaded")));
    assert!(sidecar.peak_kib() < before + BUDGET_KIB);
    assert_eq!(first.request("POST /push"), Some(200));
}

#[test]
fn uploads_that_the_application_does_not_read_stay_within_the_budget_in_the_kernel_too() {
    allow_many_files();
    let (sidecar, listener) = Sidecar::scripted(&[LIMIT]);
    let before = sidecar.peak_kib();
    let piece = vec![b'x'; 1 << 20];
    let (mut clients, mut ignored) = (Vec::new(), Vec::new());
    for _ in 0..120 {
        let mut client = sidecar.client();
        client.send("POST /push HTTP/1.1\r\ncontent-length: 900000000\r\n\r\n");
        wait("it is let in or refused", || {
            ignored.extend(Client::try_accept(&listener));
            !client.is_silent() || ignored.len() > clients.len()
        });
        if client.is_silent() {
            while client.send_some(&piece) > 0 {
                pause(1);
            }
            clients.push(client);
        } else {
            assert_eq!(client.reply().code, 503);
        }
    }
    let held = sidecar.peak_kib() - before + queued_kib(&sidecar, listener.local_addr().unwrap().port());
    assert!((20..110).contains(&clients.len()) && held < BUDGET_KIB, "{} uploads hold {held} KiB", clients.len());
    assert_eq!(sidecar.metric("writes_cut_total", ""), 0);
}
