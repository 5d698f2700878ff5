//! `kubectl_complete-drainwell`: kubectl runs this with the words after `kubectl drainwell`, and the plugin answers.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let error = Command::new("kubectl-drainwell").args(["__complete", "--"]).args(std::env::args_os().skip(1)).exec();
    eprintln!("cannot run kubectl-drainwell: {error}");
    ExitCode::FAILURE
}
