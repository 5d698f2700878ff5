//! The backend and the three proxies: how each is configured, started and measured.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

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
    Haproxy,
    Nginx,
}

impl Proxy {
    pub const ALL: [Self; 3] = [Self::Sidecar, Self::Haproxy, Self::Nginx];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sidecar => "sidecar",
            Self::Haproxy => "HAProxy",
            Self::Nginx => "nginx",
        }
    }
}

pub struct Rig {
    sidecar: PathBuf,
    nginx_stream: PathBuf,
    directory: TempDir,
    /// The proxy has the first CPU to itself; the client and the backend share the last.
    cpus: [String; 2],
}

impl Rig {
    pub fn new(sidecar: PathBuf, nginx_stream: PathBuf) -> Result<Self> {
        let allowed = field(&fs::read_to_string("/proc/self/status")?, "Cpus_allowed_list")?;
        let cpus = [allowed.split([',', '-']).next(), allowed.rsplit([',', '-']).next()];
        Ok(Self {
            sidecar,
            nginx_stream,
            directory: TempDir::new()?,
            cpus: cpus.map(|cpu| cpu.unwrap_or("0").to_owned()),
        })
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

    /// A command for the CPU that is not the proxy's.
    pub fn beside(&self, program: &str) -> Command {
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &self.cpus[1], program]);
        command
    }

    /// An HAProxy that reads each whole body and answers 204.
    pub fn backend(&self, mode: Mode, body: usize) -> Result<Server> {
        let port = free_port()?;
        let protocol = if mode == Mode::Http2 { "proto h2" } else { "" };
        // With a buffer smaller than the body, it would answer early.
        let buffer = body + body / 4 + 16_384;
        let config = format!(
            "{HAPROXY_GLOBAL}\n tune.bufsize {buffer}\n{HAPROXY_DEFAULTS}\nfrontend backend\n mode http\n \
             bind 127.0.0.1:{port} {protocol}\n option http-buffer-request\n http-request return status 204\n"
        );
        let mut command = self.beside("haproxy");
        command.args(["-db", "-f"]).arg(self.write(port, &config)?);
        self.start(command, port)
    }

    pub fn proxy(&self, proxy: Proxy, mode: Mode, backend: &Server) -> Result<Server> {
        let (port, target) = (free_port()?, backend.port);
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &self.cpus[0]]);
        match proxy {
            Proxy::Sidecar => {
                let suffix = if mode == Mode::Tcp { "/tcp" } else { "" };
                command.arg(&self.sidecar).arg(format!("--proxy=127.0.0.1:{port}=127.0.0.1:{target}{suffix}"));
                command.args(["--ingest-routes=POST /otlp/*, POST /api/v1/push", "--admin=127.0.0.1:0", "--state-dir"]);
                command.arg(self.path(&format!("state-{port}")))
            }
            Proxy::Haproxy => {
                command.args(["haproxy", "-db", "-f"]).arg(self.write(port, &haproxy(mode, port, target))?)
            }
            Proxy::Nginx => {
                let config = format!("load_module {};\n{}", self.nginx_stream.display(), nginx(mode, port, target));
                command
                    .args(["nginx", "-e", "stderr", "-p"])
                    .arg(self.path(""))
                    .arg("-c")
                    .arg(self.write(port, &config)?)
            }
        };
        self.start(command, port)
    }

    fn write(&self, port: u16, config: &str) -> Result<PathBuf> {
        let path = self.path(&format!("config-{port}"));
        fs::write(&path, config)?;
        Ok(path)
    }

    fn start(&self, mut command: Command, port: u16) -> Result<Server> {
        let log = self.path(&format!("log-{port}"));
        let server = Server { port, process: command.stdout(Stdio::null()).stderr(File::create(&log)?).spawn()? };
        for _ in 0..500 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(server);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        bail!("{command:?} did not start: {}", fs::read_to_string(log)?)
    }
}

// Without `no strict-limits`, HAProxy insists on two descriptors for each connection that it might get.
const HAPROXY_GLOBAL: &str = "global\n nbthread 1\n maxconn 10100\n no strict-limits";
const HAPROXY_DEFAULTS: &str = "defaults\n timeout connect 10s\n timeout client 5m\n timeout server 5m";

fn haproxy(mode: Mode, port: u16, target: u16) -> String {
    let (kind, protocol) = match mode {
        Mode::Http1 => ("http\n http-reuse always", ""),
        Mode::Http2 => ("http\n http-reuse always", "proto h2"),
        Mode::Tcp => ("tcp", ""),
    };
    format!(
        "{HAPROXY_GLOBAL}\n{HAPROXY_DEFAULTS}\nlisten proxy\n mode {kind}\n option splice-auto\n \
         bind 127.0.0.1:{port} {protocol}\n server application 127.0.0.1:{target} {protocol}\n"
    )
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

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
