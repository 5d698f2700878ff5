//! `kubectl drainwell`, run through kubectl as a user runs it.

mod check;
mod off;
mod rehearse;
mod restart;
mod rights;
mod steer;

use std::path::Path;
use std::process::{Child, Command, Stdio};

use drainwell_tests::harness::*;
use tempfile::NamedTempFile;

/// A run of the plugin. Dropping it kills it.
pub struct Run {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Starts `kubectl drainwell` in the test's namespace, with these space-separated arguments.
pub fn start(t: &Api, arguments: &str) -> Run {
    Run::start(Command::new("kubectl").arg("drainwell").args(arguments.split(' ')).args(["-n", &t.namespace]))
}

#[track_caller]
pub fn plugin(t: &Api, arguments: &str) -> Ended {
    start(t, arguments).end()
}

impl Run {
    /// Runs it with the programs of this build first on `PATH`.
    pub fn start(command: &mut Command) -> Self {
        let built = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("debug");
        assert!(built.join("kubectl-drainwell").exists(), "the plugin is not built; `tests/cluster deploy` builds it");
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.env("PATH", format!("{}:{}", built.display(), std::env::var("PATH").unwrap()));
        command.env("KUBECONFIG", std::env::var_os("DRAINWELL_KUBECONFIG").unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        std::fs::read_to_string(&self.stdout).unwrap()
    }

    /// kubectl replaces itself with the plugin, so this reaches the plugin.
    #[track_caller]
    pub fn signal(&self, signal: &str) {
        run("sh", &["-c", &format!("kill -{signal} {}", self.child.id())]).ok();
    }

    #[track_caller]
    pub fn end(mut self) -> Ended {
        let status = wait_within(PATIENCE * 2, "the plugin to end", || {
            self.child.try_wait().unwrap().ok_or_else(|| std::fs::read_to_string(&self.stderr).unwrap())
        });
        let (stdout, stderr) = (self.stdout(), std::fs::read_to_string(&self.stderr).unwrap());
        let is_plain = |text: &str| text.chars().all(|c| c == '\n' || !c.is_control());
        assert!(is_plain(&stdout) && is_plain(&stderr), "piped output has a control character: {stdout:?} {stderr:?}");
        Ended { code: status.code(), stdout, stderr }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    /// Asserts that it succeeded, and printed these words.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.code == Some(0) && self.stdout.contains(words), "expected success and {words:?}: {self:?}");
        self
    }

    /// Asserts that it exited with 1, and gave these words as its reason.
    #[track_caller]
    pub fn fails(&self, words: &str) -> &Self {
        assert!(self.code == Some(1) && self.stderr.contains(words), "expected failure and {words:?}: {self:?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.says("{").stdout).unwrap()
    }
}
