//! Runs a measured program beside the control plane, and reads what it costs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use drainwell_tests::harness::{Api, Install, Value, cluster, cluster_dir, json, runtime, secs, text, wait_within};

pub const ACCOUNT: &str = "system:serviceaccount:drainwell:drainwell";
const NODE: &str = "10.88.0.1";
const TICK: Duration = Duration::from_millis(10);

/// Killed when dropped. Its output goes to the cluster's `log/measured`.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command, ready_port: u16) -> Self {
        let log = || File::options().create(true).append(true).open(cluster_dir().join("log/measured"));
        let command = command.stdout(log().expect("the log opens")).stderr(log().expect("the log opens"));
        let mut process = Self(command.spawn().expect("the program starts"));
        let (client, url) = (reqwest::Client::new(), format!("http://127.0.0.1:{ready_port}/ready"));
        wait_within(secs(300), "the program to be ready", || {
            if let Ok(Some(exit)) = process.0.try_wait() {
                panic!("{exit}: {}", fs::read_to_string(cluster_dir().join("log/measured")).unwrap_or_default());
            }
            let answer = runtime().block_on(async { client.get(&url).timeout(secs(10)).send().await });
            answer.is_ok_and(|answer| answer.status().is_success())
        });
        process
    }

    /// Resident now, and at its peak.
    pub fn memory(&self) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let mib = |field: &str| {
            let kib =
                status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse().ok());
            kib.map(|kib: f64| kib / 1024.0).expect("the program is running")
        };
        format!("{:.1} MiB, peak {:.1}", mib("VmRSS:"), mib("VmHWM:"))
    }

    pub fn cpu(&self) -> Duration {
        cpu(&self.0.id().to_string())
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
        let _ = self.0.kill();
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
    program: PathBuf,
    kubeconfig: PathBuf,
}

impl Coordinator {
    pub fn install(program: PathBuf) -> Self {
        cluster(&["install", "--set", "coordinator.replicas=0"]);
        let api = Install::api();
        api.patch("Service", "drainwell", &json!({"spec": {"selector": null}}));
        let subset = json!({"addresses": [{"ip": NODE}], "ports": [{"name": "https", "port": 9443}]});
        let endpoints = json!({"metadata": {"name": "drainwell", "annotations": null}, "subsets": [subset]});
        let path = "/api/v1/namespaces/drainwell/endpoints/drainwell";
        Api::request("PUT", path, &[("content-type", "application/json")], &endpoints.to_string()).ok();
        Self { program, kubeconfig: kubeconfig(&api, "drainwell") }
    }

    /// Returns once it is ready. The Lease of an earlier run is deleted first, so that it leads at once.
    pub fn start(&self) -> Process {
        Install::api().delete("Lease", "");
        Process::start(Command::new(&self.program).env("KUBECONFIG", &self.kubeconfig), 9830)
    }
}

/// A place in the API server's audit log.
pub struct Audit(u64);

impl Audit {
    pub fn from_now() -> Self {
        Self(fs::metadata(cluster_dir().join("log/audit")).expect("there is an audit log").len())
    }

    /// The user's calls since, by verb and resource.
    pub fn calls_by(&self, user: &str) -> String {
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
        let calls: Vec<_> = calls.iter().map(|(call, count)| format!("{count} {call}")).collect();
        if calls.is_empty() { "none".to_owned() } else { calls.join(", ") }
    }
}
