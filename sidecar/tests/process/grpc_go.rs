//! The gate between grpc-go's client and server, which most real ingesters are built on. etcd and etcdctl supply them.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::rig::{Sidecar, wait};

const MISSING: &str = "needs etcd and etcdctl on PATH; `tests/all unit` fetches them";

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts etcd, and returns its client port.
fn etcd(directory: &Path) -> (Running, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let url = format!("http://127.0.0.1:{port}");
    let mut command = Command::new("etcd");
    command.current_dir(directory).env("ETCD_UNSUPPORTED_ARCH", "arm64").stderr(Stdio::null());
    command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
    let running = Running(command.args(["--listen-peer-urls", "http://127.0.0.1:0"]).spawn().expect(MISSING));
    wait("etcd answers", || call(port, &["get", "key"]).is_ok());
    (running, port)
}

fn etcdctl(port: u16, arguments: &[&str]) -> Command {
    let mut command = Command::new("etcdctl");
    command.env("ETCDCTL_API", "3").arg(format!("--endpoints=127.0.0.1:{port}")).args(arguments);
    command
}

fn call(port: u16, arguments: &[&str]) -> Result<String, String> {
    let output = etcdctl(port, arguments).output().expect(MISSING);
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn grpc_go_sees_unavailable_for_writes_and_keeps_its_reading_stream() {
    let directory = tempfile::tempdir().unwrap();
    let (_etcd, target) = etcd(directory.path());
    let sidecar = Sidecar::gating(target, &["--ingest-routes=POST /etcdserverpb.KV/Put"]);
    let watched = directory.path().join("watched");
    let mut watch = etcdctl(sidecar.port, &["watch", "--rev=1", "key"]);
    let _watch = Running(watch.stdout(File::create(&watched).unwrap()).spawn().unwrap());
    let seen = |value: &str| fs::read_to_string(&watched).unwrap().contains(value);

    // Larger than a frame and than the first flow-control window.
    let large = "v".repeat(100_000);
    call(sidecar.port, &["put", "key", &large]).unwrap();
    wait("the watch has the first write", || seen(&large));

    sidecar.drain();
    let refusal = call(sidecar.port, &["--command-timeout=10s", "put", "key", "refused"]).unwrap_err();
    assert!(refusal.contains("code = Unavailable desc = this pod is draining"), "{refusal}");
    assert!(call(sidecar.port, &["get", "key"]).unwrap().contains(&large));
    call(target, &["put", "key", "direct"]).unwrap();
    wait("the watch goes on past the GOAWAY", || seen("direct"));

    assert_eq!(sidecar.by_hand("DELETE").code, 200);
    call(sidecar.port, &["put", "key", "reopened"]).unwrap();
    wait("the watch has the last write", || seen("reopened"));
    assert!(!seen("refused"));
    // One watch and one get: the watch never had to start again.
    assert_eq!((sidecar.metric("requests_total", "read"), sidecar.metric("refused_total", "malformed")), (2, 0));
}
