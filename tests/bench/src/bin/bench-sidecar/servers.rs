//! The backend and the proxies: how each is configured, started and measured.

use std::ffi::OsStr;
use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::network::{Network, soon};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Http1,
    /// Without TLS, on both sides of the proxy, as gRPC needs.
    Http2,
    /// The proxy passes HTTP/1.1 through without reading it.
    Tcp,
}

#[derive(Clone, Copy)]
pub enum Proxy {
    Sidecar,
    /// It reads nothing, and so shows the least that any proxy can cost.
    Relay,
    Haproxy,
    Nginx,
}

impl Proxy {
    pub const ALL: [Self; 4] = [Self::Sidecar, Self::Relay, Self::Haproxy, Self::Nginx];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sidecar => "sidecar",
            Self::Relay => "bare relay",
            Self::Haproxy => "HAProxy",
            Self::Nginx => "nginx",
        }
    }
}

#[derive(Clone, clap::Args)]
pub struct Programs {
    /// A release build of the sidecar, or of something to measure in its place.
    #[arg(long)]
    pub sidecar: PathBuf,
    /// The folder with `bare-relay` and `drainwell-traffic`.
    #[arg(long)]
    traffic: PathBuf,
    /// nginx's stream module.
    #[arg(long)]
    nginx_stream: PathBuf,
}

pub struct Rig {
    pub programs: Programs,
    directory: TempDir,
    /// The proxy has the first CPU to itself; the client and the backend share the last.
    cpus: [String; 2],
}

impl Rig {
    pub fn new(programs: Programs) -> Result<Self> {
        let allowed = field(&fs::read_to_string("/proc/self/status")?, "Cpus_allowed_list")?;
        let cpus = [allowed.split([',', '-']).next(), allowed.rsplit([',', '-']).next()];
        Ok(Self { programs, directory: TempDir::new()?, cpus: cpus.map(|cpu| cpu.unwrap_or("0").to_owned()) })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn describe() -> Result<String> {
        let version = |program: &str| -> Result<String> {
            let output = Command::new(program).arg("-v").output().with_context(|| format!("cannot run {program}"))?;
            let text = String::from_utf8([output.stdout, output.stderr].concat())?;
            Ok(text.split_whitespace().take(3).collect::<Vec<_>>().join(" "))
        };
        let cpu = field(&fs::read_to_string("/proc/cpuinfo")?, "model name").unwrap_or_default();
        let load = fs::read_to_string("/proc/loadavg")?.split(' ').next().unwrap_or_default().to_owned();
        Ok(format!("{cpu}; load {load}; {}; {}", version("haproxy")?, version("nginx")?))
    }

    /// A command for the proxy's CPU.
    pub fn alone(&self, program: impl AsRef<OsStr>) -> Command {
        pinned(&self.cpus[0], program)
    }

    /// A command for the CPU that is not the proxy's.
    pub fn beside(&self, program: impl AsRef<OsStr>) -> Command {
        pinned(&self.cpus[1], program)
    }

    /// `drainwell-traffic` with these space-separated arguments.
    pub fn traffic(&self, arguments: &str) -> Command {
        let mut command = self.beside(self.programs.traffic.join("drainwell-traffic"));
        command.args(arguments.split(' '));
        command
    }

    /// The sidecar with this value of `--proxy`, and the chart's memory limit.
    pub fn sidecar(&self, proxy: &str) -> Result<Command> {
        let mut command = self.alone(&self.programs.sidecar);
        command.arg(format!("--proxy={proxy}")).arg("--admin=127.0.0.1:0").env("DRAINWELL_MEMORY_LIMIT", "128Mi");
        command.arg("--ingest-routes=POST /otlp/*, POST /bench.Ingest/Export, POST /api/v1/push");
        command.arg("--state-dir").arg(TempDir::new_in(&self.directory)?.keep());
        Ok(command)
    }

    /// Completes a command that runs HAProxy.
    pub fn haproxy(&self, mut command: Command, config: &str) -> Result<Command> {
        command.args(["-db", "-f"]).arg(self.write(config)?);
        Ok(command)
    }

    /// An HAProxy that reads each whole body and answers 204.
    pub fn backend(&self, mode: Mode, body: usize) -> Result<Server> {
        let port = free_port()?;
        let protocol = if mode == Mode::Http2 { "proto h2" } else { "" };
        // With a buffer smaller than the body, it would answer early.
        let buffer = body + body / 4 + 16_384;
        let section = format!(
            "frontend backend\n mode http\n bind 127.0.0.1:{port} {protocol}\n option http-buffer-request\n \
             http-request return status 204\n"
        );
        let config = haproxy_config(&format!("tune.bufsize {buffer}"), &section);
        self.start(self.haproxy(self.beside("haproxy"), &config)?, port)
    }

    pub fn proxy(&self, proxy: Proxy, mode: Mode, backend: &Server) -> Result<Server> {
        let (port, target) = (free_port()?, backend.port);
        let command = match proxy {
            Proxy::Sidecar => {
                let suffix = if mode == Mode::Tcp { "/tcp" } else { "" };
                self.sidecar(&format!("127.0.0.1:{port}=127.0.0.1:{target}{suffix}"))?
            }
            Proxy::Relay => {
                let mut command = self.alone(self.programs.traffic.join("bare-relay"));
                command.args([port, target].map(|port| format!("127.0.0.1:{port}")));
                command
            }
            Proxy::Haproxy => self.haproxy(self.alone("haproxy"), &haproxy(mode, port, target))?,
            Proxy::Nginx => {
                let module = self.programs.nginx_stream.display();
                let config = self.write(&format!("load_module {module};\n{}", nginx(mode, port, target)))?;
                let mut command = self.alone("nginx");
                command.args(["-e", "stderr", "-p"]).arg(self.path("")).arg("-c").arg(config);
                command
            }
        };
        self.start(command, port)
    }

    /// A new file with this text.
    fn write(&self, text: &str) -> Result<PathBuf> {
        let path = tempfile::NamedTempFile::new_in(&self.directory)?.into_temp_path().keep()?;
        fs::write(&path, text)?;
        Ok(path)
    }

    pub fn start(&self, command: Command, port: u16) -> Result<Server> {
        self.start_in_network_of(std::process::id(), command, port)
    }

    pub fn start_in(&self, network: &Network, command: &Command, port: u16) -> Result<Server> {
        self.start_in_network_of(network.pid(), network.enter(command), port)
    }

    fn start_in_network_of(&self, pid: u32, mut command: Command, port: u16) -> Result<Server> {
        let log = self.write("")?;
        let server = Server::spawn(command.stderr(fs::File::create(&log)?), port)?;
        ensure!(soon(|| is_listening(pid, port)), "{command:?} did not start: {}", fs::read_to_string(log)?);
        Ok(server)
    }
}

fn pinned(cpu: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", cpu]).arg(program);
    command
}

/// Whether anything listens on the port in a process's network namespace.
fn is_listening(pid: u32, port: u16) -> bool {
    let is_listener = |line: &str| {
        // A number, the local address, the remote address and the state.
        let columns: Vec<_> = line.split_whitespace().take(4).collect();
        matches!(columns[..], [_, local, _, "0A"] if local.ends_with(&format!(":{port:04X}")))
    };
    let mut tables = ["tcp", "tcp6"].iter().flat_map(|table| fs::read_to_string(format!("/proc/{pid}/net/{table}")));
    tables.any(|table| table.lines().any(is_listener))
}

pub fn haproxy_config(global: &str, section: &str) -> String {
    // Without `no strict-limits`, HAProxy insists on two descriptors for each connection that it might get.
    format!(
        "global\n nbthread 1\n maxconn 10100\n no strict-limits\n {global}\n\
         defaults\n timeout connect 10s\n timeout client 5m\n timeout server 5m\n{section}"
    )
}

fn haproxy(mode: Mode, port: u16, target: u16) -> String {
    let (kind, protocol) = match mode {
        Mode::Http1 => ("http\n http-reuse always", ""),
        Mode::Http2 => ("http\n http-reuse always", "proto h2"),
        Mode::Tcp => ("tcp", ""),
    };
    let section = format!(
        "listen proxy\n mode {kind}\n option splice-auto\n bind 127.0.0.1:{port} {protocol}\n \
         server application 127.0.0.1:{target} {protocol}\n"
    );
    haproxy_config("", &section)
}

fn nginx(mode: Mode, port: u16, target: u16) -> String {
    let main = "daemon off; master_process off; pid nginx.pid; events { worker_connections 11000; }";
    let (listen, pass) = match mode {
        Mode::Tcp => {
            let server = format!("listen 127.0.0.1:{port}; proxy_buffer_size 64k; proxy_pass 127.0.0.1:{target};");
            return format!("{main}\nstream {{ server {{ {server} }} }}\n");
        }
        Mode::Http1 => ("", "proxy_pass http://application; proxy_http_version 1.1; proxy_set_header Connection '';"),
        Mode::Http2 => ("http2", "grpc_pass grpc://application;"),
    };
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;")).concat();
    format!(
        "{main}\nhttp {{ {paths} access_log off; keepalive_requests 1000000000; keepalive_timeout 5m;\n\
         client_max_body_size 0; client_body_buffer_size 64k; proxy_request_buffering off;\n\
         upstream application {{ server 127.0.0.1:{target}; keepalive 512; keepalive_requests 1000000000; }}\n\
         server {{ listen 127.0.0.1:{port} {listen}; location / {{ {pass} }} }} }}\n"
    )
}

/// A process that ends when this is dropped.
pub struct Server {
    pub port: u16,
    process: Child,
}

impl Server {
    pub fn spawn(command: &mut Command, port: u16) -> Result<Self> {
        Ok(Self { port, process: command.stdout(Stdio::null()).spawn()? })
    }

    /// User and system time so far, from the scheduler's exact count.
    pub fn cpu_us(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            let counts = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += counts.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
        Ok(nanoseconds / 1000.0)
    }

    /// `VmRSS` is the resident memory now, and `VmHWM` its peak.
    pub fn memory_mib(&self, name: &str) -> Result<f64> {
        let size = field(&fs::read_to_string(format!("/proc/{}/status", self.process.id()))?, name)?;
        Ok(size.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn field(text: &str, name: &str) -> Result<String> {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix(':'));
    Ok(value.with_context(|| format!("the kernel does not report {name}"))?.trim().to_owned())
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
