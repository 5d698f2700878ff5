//! A network namespace that stands for a dual-stack pod with the rules of `intercept: redirect`.
//!
//! Its clients' addresses are on its own loopback, so their connections are gated as those of a mesh's proxy are.

use std::process::Command;

use super::{Sidecar, command};

pub const POD: [&str; 2] = ["192.0.2.1", "2001:db8::1"];
/// Two of each family, in the order of [`POD`].
pub const CLIENTS: [[&str; 2]; 2] = [["198.51.100.7", "203.0.113.9"], ["2001:db8:1::7", "2001:db8:2::9"]];
const INSIDE: &str = "DRAINWELL_TEST_IN_POD";

/// Runs the calling test again in a network of its own, and its body there.
pub fn in_pod(body: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        run(Command::new("ip").args(["link", "set", "lo", "up"]));
        for address in POD.iter().chain(CLIENTS.as_flattened()) {
            run(Command::new("ip").args(["address", "add", address, "dev", "lo"]));
        }
        return body();
    }
    let mut again = Command::new("unshare");
    again.args(["--net", "--map-root-user"]).arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    let report = run(again.args(["--exact", std::thread::current().name().unwrap()]));
    assert!(report.contains(" 1 passed"), "{report}");
}

/// Installs the rules, as the init container does.
pub fn redirect(arguments: &[&str]) {
    run(command().arg("redirect").args(arguments).env("DRAINWELL_POD_IP", POD.join(",")));
}

pub fn sidecar(flags: &[&str]) -> Sidecar {
    Sidecar::with_environment(&[&["--intercept=redirect"], flags].concat(), &[("DRAINWELL_POD_IP", &POD.join(","))])
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed: {text}");
    text
}
