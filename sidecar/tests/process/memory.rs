//! The memory budget, against what the process and the kernel really hold.
#![cfg(target_os = "linux")]

use std::net::TcpListener;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::rig::frames::{GET, POST, PREFACE, field, frame, next};
use crate::rig::pod::in_pod;
use crate::rig::{App, Client, Ending, H2, Sidecar, pause, wait};

/// The chart's, where the application has a limit that is no lower.
const DEFAULT_LIMIT: &str = "--memory-limit=128Mi";
const LIMIT: &str = "--memory-limit=32Mi";
const BUDGET_KIB: u64 = 24 << 10;
/// What the process may grow by under that limit: its own data at the start takes the rest.
const ROOM_KIB: u64 = 30 << 10;

/// Returns how many there may be.
fn allow_many_files() -> u64 {
    let files = getrlimit(Resource::Nofile);
    let most = files.maximum.unwrap_or(1 << 16);
    setrlimit(Resource::Nofile, Rlimit { current: Some(most), ..files }).unwrap();
    most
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
fn unfinished_heads_are_dropped_before_they_fill_the_memory_and_a_newcomer_is_served() {
    allow_many_files();
    let sidecar = Sidecar::gating(App::start().port, &[LIMIT]);
    let before = sidecar.peak_kib();
    let head = format!("POST /push HTTP/1.1\r\na: {}", "b".repeat(60_000));
    let mut clients: Vec<_> = (0..800).map(|_| sidecar.client()).collect();
    for client in &mut clients {
        client.try_send(&head);
    }
    let room = (BUDGET_KIB << 10) / head.len() as u64;
    wait("no more are kept than fit", || sidecar.metric("refused_total", "overloaded") >= 800 - room);
    assert!(sidecar.peak_kib() < before + ROOM_KIB, "it grew by {} KiB", sidecar.peak_kib() - before);
    assert_eq!(sidecar.write(), 200);
    sidecar.logged("out of memory");
}

/// A call as grpc-go makes it, which adds its timeout to the header table.
fn grpc_call(stream: u32) -> Vec<u8> {
    let indexed = |name, value: &str| [&[0x40], &field(name, value)[1..]].concat();
    let path = indexed(":path", "/opentelemetry.proto.collector.trace.v1.TraceService/Export");
    let head = [&POST[..2], &path, &indexed("grpc-timeout", &format!("{stream}u"))].concat();
    [frame(1, 4, stream, &head), frame(0, 1, stream, &[0; 100])].concat()
}

#[test]
fn ten_thousand_grpc_clients_are_served_at_the_default_resources() {
    // A process and a network of their own have the descriptors and the ports for them.
    in_pod(|| {
        // Each takes two descriptors, and a machine may allow a process no more than 20,000.
        let count = 10_000.min(allow_many_files() / 2 - 50);
        assert!(count >= 9_950, "this test needs a limit of 20,000 open files");
        let (sidecar, listener) = Sidecar::scripted(&[DEFAULT_LIMIT]);
        let connect = |_| {
            let mut client = sidecar.client();
            client.send(PREFACE);
            listener.set_nonblocking(false).unwrap();
            let mut app = Client::over(listener.accept().unwrap().0);
            app.send(frame(4, 0, 0, &[])).take_bytes(24);
            (client, app)
        };
        let mut pairs: Vec<_> = (0..count).map(connect).collect();
        for stream in [1, 3] {
            for (client, _) in &mut pairs {
                client.send(grpc_call(stream));
            }
            for (_, app) in &mut pairs {
                next(app, 0);
                app.send(frame(1, 5, stream, &[0x88]));
            }
            assert!(pairs.iter_mut().all(|(client, _)| u32::from(next(client, 1).0) == stream));
        }
        assert_eq!((sidecar.metric("responses_total", "2xx"), sidecar.metric("refused_total", "")), (2 * count, 0));
    });
}

#[test]
fn when_clients_outnumber_the_memory_the_longest_idle_go_and_no_write_is_cut() {
    allow_many_files();
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &["--memory-limit=8Mi"]);
    app.hold("POST /slow");
    let mut patient = sidecar.client();
    patient.begin("POST /slow");
    let serve = |_| {
        let mut client = sidecar.client();
        assert_eq!(client.request("POST /push").code, 200);
        client
    };
    let mut clients: Vec<_> = (0..600).map(serve).collect();
    assert_eq!((clients[0].rest_and_ending().1, clients[599].is_silent()), (Ending::Reset, true));
    app.release("POST /slow");
    assert_eq!((patient.reply().code, sidecar.metric("writes_cut_total", "")), (200, 0));
}

#[test]
fn a_client_that_stops_reading_six_hundred_streams_keeps_nobody_else_out() {
    for is_closed in [false, true] {
        let app = App::start();
        let sidecar = Sidecar::gating(app.port, &[DEFAULT_LIMIT, "--ingest-routes=/write"]);
        if is_closed {
            sidecar.drain();
        }
        app.answer("GET /", 200, &"x".repeat(300_000));
        // With the widest windows, only TCP holds the application back. It takes 200 streams on a connection.
        let wide = [frame(4, 0, 0, &[0, 4, 0x7f, 0, 0, 0]), frame(8, 0, 0, &[0x7f, 0, 0, 0])].concat();
        let streams = (1..400).step_by(2).flat_map(|stream| frame(1, 5, stream, &GET)).collect::<Vec<_>>();
        let mut hoarders = [(); 3].map(|()| sidecar.client());
        for hoarder in &mut hoarders {
            hoarder.send([PREFACE, &wide, &streams].concat());
        }
        wait("all are answered", || app.done().len() == 600);
        pause(500);
        let mut others = [(); 10].map(|()| H2::to(sidecar.port));
        assert!((0..400).all(|call| others[call % 10].request("POST /push") == Some(200)));
        assert_eq!(sidecar.metric("refused_total", ""), 0);
    }
}

/// Uploads that each send the same bytes, to an application that reads only when it is told to.
struct Uploads {
    bytes: Vec<u8>,
    /// The client and how much it has sent, and the application's end and how much it has read.
    pairs: Vec<(Client, usize, Client, usize)>,
    admin: Client,
}

impl Uploads {
    fn start(sidecar: &Sidecar, listener: &TcpListener, count: usize, bytes: Vec<u8>) -> Self {
        let start = |_| {
            let mut client = sidecar.client();
            client.send(&bytes[..100]);
            listener.set_nonblocking(false).unwrap();
            (client, 100, Client::over(listener.accept().unwrap().0), 0)
        };
        Self { pairs: (0..count).map(start).collect(), bytes, admin: Client::to(sidecar.admin) }
    }

    fn send(&mut self) {
        // No network brings them all in the same instant, so the sidecar gets a turn between, however busy the machine is.
        for group in self.pairs.chunks_mut(10) {
            for (client, sent, ..) in group {
                *sent += client.send_some(&self.bytes[*sent..]);
            }
            pause(10);
            self.admin.request("GET /healthz");
        }
    }

    /// Says whether the application has all of them.
    fn read(&mut self) -> bool {
        for (.., app, read) in &mut self.pairs {
            *read += app.discard_some();
        }
        self.pairs.iter().all(|&(.., read)| read == self.bytes.len())
    }
}

fn post(length: usize) -> Vec<u8> {
    [format!("POST /push HTTP/1.1\r\ncontent-length: {length}\r\n\r\n").into_bytes(), vec![b'x'; length]].concat()
}

#[test]
fn an_application_that_pauses_under_a_thousand_large_writes_loses_none() {
    allow_many_files();
    let call = |stream| [frame(1, 4, stream, &POST), frame(0, 0, stream, &[0; 16 << 10]).repeat(16)].concat();
    let ten_calls = [PREFACE.to_vec(), (1..20).step_by(2).flat_map(call).collect()].concat();
    for (connections, bytes) in [(100, ten_calls), (1000, post(256 << 10))] {
        let (sidecar, listener) = Sidecar::scripted(&[DEFAULT_LIMIT]);
        let before = sidecar.peak_kib();
        let mut uploads = Uploads::start(&sidecar, &listener, connections, bytes);
        for _ in 0..3000 / connections {
            uploads.send();
        }
        let held = sidecar.peak_kib() - before + queued_kib(&sidecar, listener.local_addr().unwrap().port());
        assert!(held < 120 << 10, "{connections} connections hold {held} KiB");
        wait("every byte arrives", || {
            uploads.send();
            uploads.read()
        });
        assert_eq!((sidecar.metric("refused_total", ""), sidecar.metric("writes_cut_total", "")), (0, 0));
    }
}

#[test]
fn uploads_that_outgrow_the_memory_are_cut_and_reported_and_a_newcomer_is_served() {
    allow_many_files();
    let (sidecar, listener) = Sidecar::scripted(&[LIMIT]);
    let before = sidecar.peak_kib();
    let mut uploads = Uploads::start(&sidecar, &listener, 600, post(20 << 20));
    for _ in 0..4 {
        uploads.send();
    }
    let target = listener.local_addr().unwrap().port();
    wait("what the kernel holds fits too", || sidecar.peak_kib() - before + queued_kib(&sidecar, target) < ROOM_KIB);
    let cut = sidecar.metric("writes_cut_total", "");
    assert!((1..550).contains(&cut), "{cut} were cut");

    let mut newcomer = sidecar.client();
    newcomer.begin("POST /push");
    let mut app = Client::accepted(&listener);
    app.head();
    app.send("HTTP/1.1 204 No Content\r\n\r\n");
    assert_eq!(newcomer.reply().code, 204);
}
