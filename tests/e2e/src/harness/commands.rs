//! The programs that tests run: kubectl, helm, and `tests/cluster` for the local cluster's powers.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::api::{Api, Response, kubeconfig, runtime};
use super::secs;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the package is in the repository")
}

/// The image of `coordinator`, `sidecar` or `testbed`.
pub fn image(program: &str) -> String {
    format!("{}/drainwell-{program}:dev", std::env::var("DRAINWELL_REGISTRY").as_deref().unwrap_or("localhost"))
}

/// The local cluster's state folder; its audit log is `log/audit`. Panics on any other cluster.
#[track_caller]
pub fn cluster_dir() -> PathBuf {
    std::env::var_os("DRAINWELL_CLUSTER_DIR")
        .expect("this needs the local cluster: put `local_` in the test's name")
        .into()
}

#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output; panics unless the program succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.success, "the command failed: {}{}", self.stdout, self.stderr);
        self.stdout
    }
}

fn command(program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args).env("KUBECONFIG", kubeconfig()).current_dir(repository()).stdin(Stdio::null());
    command
}

/// Runs a program in the repository's root, with `KUBECONFIG` set, for five minutes at most.
#[track_caller]
pub fn run(program: &str, args: &[&str]) -> Output {
    let mut command = tokio::process::Command::from(command(program, args));
    match runtime().block_on(async { tokio::time::timeout(secs(300), command.kill_on_drop(true).output()).await }) {
        Ok(Ok(output)) => Output {
            success: output.status.success(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        },
        Ok(Err(error)) => panic!("cannot run {program}: {error}"),
        Err(elapsed) => panic!("{program} {args:?} did not end: {elapsed}"),
    }
}

/// Runs `tests/cluster`, as in `cluster(&["stop", "kube-apiserver"])`.
#[track_caller]
pub fn cluster(args: &[&str]) -> String {
    run(&repository().join("tests/cluster").to_string_lossy(), args).ok()
}

impl Api {
    /// Runs kubectl in this namespace.
    #[track_caller]
    pub fn try_kubectl(&self, args: &[&str]) -> Output {
        run("kubectl", &[&["--namespace", &self.namespace], args].concat())
    }

    /// Runs kubectl in this namespace with these space-separated arguments, and returns what it printed.
    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.try_kubectl(&args.split_whitespace().collect::<Vec<_>>()).ok()
    }

    /// `kubectl port-forward` to `pod/NAME` or `service/NAME`. The pod sees a caller on its own loopback.
    #[track_caller]
    pub fn forward(&self, target: &str, port: u16) -> Forward {
        let args = ["port-forward", "--namespace", &self.namespace, "--address=127.0.0.1", target, &format!(":{port}")];
        let child = command("kubectl", &args).stdout(Stdio::piped()).spawn().expect("kubectl runs");
        let mut forward = Forward { child, port: 0 };
        let mut line = String::new();
        let stdout = forward.child.stdout.as_mut().expect("stdout is piped");
        BufReader::new(stdout).read_line(&mut line).expect("kubectl prints text");
        // "Forwarding from 127.0.0.1:40000 -> 9820"
        let local = line.split([':', ' ']).nth(3).and_then(|port| port.parse().ok());
        forward.port = local.unwrap_or_else(|| panic!("cannot forward to {target}"));
        forward
    }
}

/// A port on 127.0.0.1 that leads to a pod until this is dropped.
pub struct Forward {
    child: Child,
    pub port: u16,
}

impl Forward {
    pub fn http(&self, method: &str, path: &str) -> Response {
        self.send("http", method, path, None)
    }

    /// The server's certificate is not checked.
    pub fn https(&self, method: &str, path: &str, token: Option<&str>) -> Response {
        self.send("https", method, path, token)
    }

    fn send(&self, scheme: &str, method: &str, path: &str, token: Option<&str>) -> Response {
        let exchange = async {
            let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).timeout(secs(60));
            let url = format!("{scheme}://127.0.0.1:{}{path}", self.port);
            let mut request = client.build()?.request(method.parse()?, url);
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            let response = request.send().await?;
            anyhow::Ok(Response { status: response.status().as_u16(), body: response.text().await?, warnings: vec![] })
        };
        runtime()
            .block_on(exchange)
            .unwrap_or_else(|error| Response { body: format!("{error:#}"), ..Response::default() })
    }
}

impl Drop for Forward {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
