//! h2spec against nghttpd, alone and behind the sidecar of an open pod and of a closed one.

use std::collections::BTreeSet;
use std::process::Command;

use super::{Program, free_port, given};
use crate::rig::{Sidecar, pause};

fn failures(name: &str, port: u16) -> BTreeSet<String> {
    let output = Command::new(given("H2SPEC")).args(["--port", &port.to_string(), "--timeout", "5"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let total = report.lines().last().unwrap_or_default();
    assert!(total.contains(" passed, "), "{report}");
    println!("{name}: {total}\n{}", report.split_once("Failures:").map_or("", |(_, details)| details));
    report.lines().filter_map(|line| Some(line.split_once("× ")?.1.split_once(": ")?.1.trim().to_owned())).collect()
}

#[test]
#[ignore = "tests/clients h2spec runs it"]
fn the_sidecar_adds_no_failure() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    std::fs::write(directory.path().join("index.html"), "a page that is long enough for the flow-control cases")
        .unwrap();
    let mut nghttpd = Command::new("nghttpd");
    nghttpd.args(["--no-tls", "--address=127.0.0.1", "--htdocs"]).arg(directory.path()).arg(port.to_string());
    let _server = Program::serving(&mut nghttpd, port);
    // A refused write is no fault of HTTP/2, so the page that h2spec posts to is not among the writes.
    let (sidecar, alone) = (Sidecar::gating(port, &["--ingest-routes=/push"]), failures("alone", port));
    let open = failures("behind an open pod's sidecar", sidecar.port);
    sidecar.start_closing();
    (0..600).take_while(|_| sidecar.status().timestamp == 0).for_each(|_| pause(100));
    assert_eq!(sidecar.write(), 503);
    let closed = failures("behind a closed pod's", sidecar.port);
    let added: Vec<_> = open.difference(&alone).chain(closed.difference(&alone)).collect();
    assert!(added.is_empty(), "{added:#?}");
}
