//! Runs a measured program beside the control plane, and reads what it costs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use drainwell_tests::harness::{Api, Install, Value, cluster, cluster_dir, json, run, runtime, secs, text};

pub const ACCOUNT: &str = "system:serviceaccount:drainwell:drainwell";
const NODE: &str = "10.88.0.1";
const TICK: Duration = Duration::from_millis(10);

/// Killed when dropped. Its output goes to the cluster's `log/measured`.
pub struct Process {
    child: Child,
    ready_port: u16,
}

pub fn log() -> String {
    fs::read_to_string(cluster_dir().join("log/measured")).unwrap_or_default()
}

impl Process {
    pub fn spawn(command: &mut Command, ready_port: u16) -> Self {
        let log = || File::options().create(true).append(true).open(cluster_dir().join("log/measured"));
        let command = command.stdout(log().expect("the log opens")).stderr(log().expect("the log opens"));
        Self { child: command.spawn().expect("the program starts"), ready_port }
    }

    /// It looks far more often than the harness's waits, since this is timed.
    pub fn wait_ready(&mut self) {
        let client = reqwest::Client::builder().tls_certs_only([]).build().expect("it has nothing to load");
        let (url, started) = (format!("http://127.0.0.1:{}/ready", self.ready_port), Instant::now());
        loop {
            let answer = runtime().block_on(async { client.get(&url).timeout(secs(10)).send().await });
            if answer.is_ok_and(|answer| answer.status().is_success()) {
                return;
            }
            let is_running = matches!(self.child.try_wait(), Ok(None));
            assert!(is_running && started.elapsed() < secs(300), "the program did not become ready: {}", log());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Records `FOLDER/NAME.perf` until the result is dropped.
    pub fn profile(&self, folder: Option<&Path>, name: &str) -> Option<Profile> {
        fs::create_dir_all(folder?).expect("the folder for profiles can be made");
        let mut perf = Command::new("perf");
        perf.args(["record", "--quiet", "--freq=997", "--pid", &self.child.id().to_string(), "--output"]);
        Some(Profile(perf.arg(folder?.join(format!("{name}.perf"))).spawn().expect("--profile needs perf")))
    }

    /// Resident now, and at its peak.
    pub fn memory(&self) -> String {
        format!("{:.1} MiB, peak {:.1}", self.mib("VmRSS:"), self.peak_mib())
    }

    pub fn peak_mib(&self) -> f64 {
        self.mib("VmHWM:")
    }

    fn mib(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap_or_default();
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse().ok());
        kib.map(|kib: f64| kib / 1024.0).expect("the program is running")
    }

    pub fn cpu(&self) -> Duration {
        cpu(&self.child.id().to_string())
    }
}

/// User and system time.
fn cpu(pid: &str) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("the program is running");
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    TICK * fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<u32>().ok()).sum()
}

pub fn control_plane_cpu() -> Duration {
    let pid = |name| fs::read_to_string(cluster_dir().join(format!("components/{name}.pid"))).expect("it is running");
    ["etcd", "kube-apiserver", "kube-controller-manager"].into_iter().map(|name| cpu(pid(name).trim())).sum()
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Profile(Child);

impl Drop for Profile {
    fn drop(&mut self) {
        // perf finishes its file on SIGINT.
        run("sh", &["-c", "kill -INT $0", &self.0.id().to_string()]);
        let _ = self.0.wait();
    }
}

/// A kubeconfig for a service account.
pub fn kubeconfig(api: &Api, account: &str) -> PathBuf {
    let request = json!({"spec": {"expirationSeconds": 86_400}});
    let issued = api.call("POST", "ServiceAccount", &format!("{account}/token"), &request).ok();
    let server =
        json!({"server": format!("https://{NODE}:6443"), "certificate-authority": cluster_dir().join("api.crt")});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "local",
        "clusters": [{"name": "local", "cluster": server}],
        "users": [{"name": account, "user": {"token": issued["status"]["token"]}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": account, "namespace": api.namespace}}],
    });
    let path = cluster_dir().join(format!("{account}.kubeconfig"));
    fs::write(&path, config.to_string()).expect("the cluster's folder is writable");
    path
}

/// The chart's RBAC and webhooks, around a process instead of a pod.
pub struct Coordinator {
    kubeconfig: PathBuf,
}

impl Coordinator {
    pub fn install() -> Self {
        cluster(&["install", "--set", "coordinator.replicas=0"]);
        let api = Install::api();
        api.patch("Service", "drainwell", &json!({"spec": {"selector": null}}));
        let subset = json!({"addresses": [{"ip": NODE}], "ports": [{"name": "https", "port": 9443}]});
        let endpoints = json!({"metadata": {"name": "drainwell", "annotations": null}, "subsets": [subset]});
        let path = "/api/v1/namespaces/drainwell/endpoints/drainwell";
        Api::request("PUT", path, &[("content-type", "application/json")], &endpoints.to_string()).ok();
        Self { kubeconfig: kubeconfig(&api, "drainwell") }
    }

    /// The Lease of an earlier run is deleted first, so that it leads at once.
    pub fn spawn(&self, program: &Path) -> Process {
        Install::api().delete("Lease", "");
        Process::spawn(Command::new(program).env("KUBECONFIG", &self.kubeconfig), 9830)
    }

    /// Returns once it is ready.
    pub fn start(&self, program: &Path) -> Process {
        let mut process = self.spawn(program);
        process.wait_ready();
        process
    }
}

/// A place in the API server's audit log.
pub struct Audit(u64);

impl Audit {
    pub fn from_now() -> Self {
        Self(fs::metadata(cluster_dir().join("log/audit")).expect("there is an audit log").len())
    }

    /// The user's calls since, by verb and resource.
    pub fn calls_by(&self, user: &str) -> Calls {
        let mut log = File::open(cluster_dir().join("log/audit")).expect("there is an audit log");
        log.seek(SeekFrom::Start(self.0)).expect("it is a file");
        let lines = BufReader::new(log).lines().map_while(Result::ok).filter(|line| line.contains(user));
        let mut calls = BTreeMap::new();
        for event in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
            if event["user"]["username"] == user && (event["verb"] != "watch" || event["stage"] == "ResponseStarted") {
                let call = format!("{} {}", text(&event["verb"]), text(&event["objectRef"]["resource"]));
                *calls.entry(call).or_insert(0) += 1;
            }
        }
        Calls(calls)
    }
}

pub struct Calls(BTreeMap<String, usize>);

impl Calls {
    /// The Lease is renewed whether or not anything drains.
    pub fn without_leases(&self) -> usize {
        self.0.iter().filter(|(call, _)| !call.ends_with(" leases")).map(|(_, count)| count).sum()
    }
}

impl std::fmt::Display for Calls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let calls: Vec<_> = self.0.iter().map(|(call, count)| format!("{count} {call}")).collect();
        f.write_str(&if calls.is_empty() { "none".to_owned() } else { calls.join(", ") })
    }
}
