//! h2spec against nghttpd, alone and behind the sidecar.

use std::collections::BTreeSet;
use std::process::Command;

use super::{Program, free_port, given};
use crate::rig::Sidecar;

/// On a port that also speaks HTTP/1.1, a wrong preface is a bad HTTP/1.1 request, and is answered as one.
const PREFACE_CASE: &str = "Sends invalid connection preface";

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
    let sidecar = Sidecar::gating(port, &[]);
    let (alone, behind) = (failures("alone", port), failures("behind the sidecar", sidecar.port));
    let added: Vec<_> = behind.difference(&alone).filter(|case| *case != PREFACE_CASE).collect();
    assert!(added.is_empty(), "{added:#?}");
}
