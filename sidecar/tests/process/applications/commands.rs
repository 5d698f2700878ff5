//! Commands and signals, through a runner and in a sidecar that runs alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use drainwell_protocol::status::State;
use tempfile::TempDir;

use super::{assert_held, assert_seals, prepare, wait_for_problem};
use crate::rig::{Sidecar, command, wait};

/// A process that ends with the test.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A runner with the application's environment and folder.
struct Runner {
    _process: Process,
    folder: TempDir,
}

impl Runner {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut runner = command();
        runner.args(["runner", "socket"]).current_dir(folder.path()).stderr(Stdio::null());
        runner.env("PATH", "/usr/bin:/bin").env("BROKER", "redis://:t0p5e@broker:6379/0");
        let runner = Self { _process: Process(runner.spawn().unwrap()), folder };
        wait("the runner listens", || runner.path("socket").exists());
        runner
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn sidecar(&self, flags: &[&str]) -> Sidecar {
        let socket = format!("--runner={}", self.path("socket").display());
        Sidecar::with_environment(&[flags, &[&socket]].concat(), &[("QUEUE", "a b; touch $(QUEUE)")])
    }
}

#[test]
fn a_command_gets_each_value_as_one_argument_and_its_output_is_judged() {
    let runner = Runner::start();
    let hook = r#"- exec: [sh, -c, 'printf "%s|" "$@" "$BROKER" >arguments', sh, $(QUEUE), ""]"#;
    let sidecar =
        runner.sidecar(&["--on-prepare", hook, "--drained-when=- exec: [cat, tasks]\n  expect: size(json) == 0"]);
    prepare(&sidecar);
    let arguments = fs::read_to_string(runner.path("arguments")).unwrap();
    assert_eq!(arguments, "a b; touch $(QUEUE)||redis://:t0p5e@broker:6379/0|");
    assert_held(&sidecar, "exited with 1");
    sidecar.logged("the answer began: cat: tasks: No such file");
    for (tasks, detail) in [("[1]".to_owned(), "a list of 1"), (format!("[]{}", " ".repeat(1 << 20)), "longer than")] {
        fs::write(runner.path("tasks"), tasks).unwrap();
        assert_held(&sidecar, detail);
    }
    fs::write(runner.path("tasks"), "[]").unwrap();
    assert_seals(&sidecar);
}

#[test]
fn a_failed_command_is_quoted_only_in_the_log_and_without_the_applications_environment() {
    let runner = Runner::start();
    fs::write(runner.path("fail"), "echo Traceback >&2; echo \"$BROKER refused t0p5e\" >&2; exit 3").unwrap();
    let sidecar = runner.sidecar(&["--on-prepare=- exec: [sh, fail]"]);
    sidecar.start_closing();
    wait_for_problem(&sidecar, "exited with 3");
    sidecar.logged("the answer began: $(BROKER) refused $(BROKER)");
    assert!(!sidecar.status().problem.unwrap().contains("refused"));
    assert!(!sidecar.log().contains("t0p5e"));
    let sidecar = runner.sidecar(&["--on-prepare=- exec: [no-such-program]"]);
    sidecar.start_closing();
    wait_for_problem(&sidecar, "`no-such-program`: it cannot be started: No such file");
}

#[test]
fn a_hung_command_is_ended_with_its_children_and_leaves_no_zombie() {
    let runner = Runner::start();
    let pids = runner.path("pids");
    let hook =
        format!("- exec: [/bin/sh, -c, '/bin/sleep 300 & echo $$ $! >>{}; wait']\n  timeout: 1s", pids.display());
    for through_the_runner in [true, false] {
        let flags = ["--on-prepare", &hook];
        let sidecar = if through_the_runner { runner.sidecar(&flags) } else { Sidecar::start(&flags) };
        fs::write(&pids, "").unwrap();
        sidecar.start_closing();
        wait_for_problem(&sidecar, "did not finish in 1s");
        wait("the command has started", || fs::read_to_string(&pids).unwrap().contains('\n'));
        assert_eq!(sidecar.by_hand("DELETE").code, 200);
        for pid in fs::read_to_string(&pids).unwrap().split_whitespace() {
            wait("the process is gone, zombie and all", || !Path::new("/proc").join(pid).exists());
        }
    }
}

#[test]
fn a_command_that_leaves_a_detached_child_succeeds_and_the_child_is_ended() {
    let runner = Runner::start();
    let pid = runner.path("pid");
    let script = runner.path("detach");
    let detach =
        format!("setsid sh -c 'echo $$ >{0}; exec sleep 300' &\nuntil [ -s {0} ]; do sleep 0.1; done", pid.display());
    fs::write(&script, detach).unwrap();
    let sidecar = runner.sidecar(&["--on-prepare", &format!("- exec: [sh, {}]", script.display())]);

    assert_eq!(sidecar.drain().problem, None);

    let child = Path::new("/proc").join(fs::read_to_string(&pid).unwrap().trim());
    wait("the child is gone", || !child.exists());
}

#[test]
fn a_check_that_takes_longer_than_a_seal_waits_still_seals() {
    let runner = Runner::start();
    let sidecar = runner.sidecar(&["--ingest-ports=none", "--drained-when=- exec: [sleep, 4.2]"]);
    prepare(&sidecar);
    assert_seals(&sidecar);
}

#[test]
fn a_signal_reaches_the_named_process_once_it_has_a_handler() {
    let runner = Runner::start();
    // No other process on the machine has this name.
    let name = format!("worker{:08x}", fastrand::u32(..));
    std::os::unix::fs::symlink("/bin/sh", runner.path(&name)).unwrap();
    let sidecar = runner.sidecar(&[&format!("--on-prepare=- signal: USR1 {name}")]);
    sidecar.start_closing();
    wait_for_problem(&sidecar, "no process is named");

    let script = "until [ -e booted ]; do sleep 0.1; done; trap 'echo quiet >>heard' USR1; while sleep 0.1; do :; done";
    let mut worker = Command::new(runner.path(&name));
    let _worker = Process(worker.args(["-c", script]).current_dir(runner.path("")).spawn().unwrap());
    wait_for_problem(&sidecar, "has no handler for it yet");
    fs::write(runner.path("booted"), "").unwrap();
    sidecar.wait_for(State::Draining);
    wait("it was heard", || fs::read_to_string(runner.path("heard")).is_ok_and(|heard| heard == "quiet\n"));
}
