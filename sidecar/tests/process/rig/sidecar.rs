//! The sidecar's process, with its state directory and the coordinator's key.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::{Action, Claims, Signer};
use drainwell_protocol::{PREPARE_PATH, SEAL_PATH};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Client, Reply, wait};

pub const UID: &str = "pod-1";
const UNAUTHENTICATED: &str = "--allow-unauthenticated";

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_drainwell-sidecar"));
    command.env_clear();
    command
}

pub struct Sidecar {
    /// The gated port, or 0.
    pub port: u16,
    pub admin: u16,
    pub signer: Signer,
    flags: Vec<String>,
    environment: Vec<(String, String)>,
    log: Arc<Mutex<String>>,
    directory: TempDir,
    process: Option<Child>,
}

impl Sidecar {
    /// Gates an HTTP port. Without a flag that says otherwise, it does not shed.
    pub fn gating(target: u16, flags: &[&str]) -> Self {
        Self::start(&[&[&*format!("--proxy=127.0.0.1:0=:{target}")], flags].concat())
    }

    /// Gates an HTTP port, on whose other side the test plays the application.
    pub fn scripted(flags: &[&str]) -> (Self, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        (Self::gating(listener.local_addr().unwrap().port(), flags), listener)
    }

    /// The same for a `/tcp` port.
    pub fn scripted_tcp(flags: &[&str]) -> (Self, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = format!("--proxy=127.0.0.1:0={}/tcp", listener.local_addr().unwrap());
        (Self::start(&[&[&*proxy], flags].concat()), listener)
    }

    pub fn start(flags: &[&str]) -> Self {
        Self::with_environment(flags, &[])
    }

    pub fn with_environment(flags: &[&str], environment: &[(&str, &str)]) -> Self {
        let environment = environment.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let mut flags: Vec<_> = flags.iter().map(ToString::to_string).collect();
        for (name, value) in [("--shed-period", "0s"), ("--admin", "127.0.0.1:0")] {
            if !flags.iter().any(|flag| flag.starts_with(name)) {
                flags.push(format!("{name}={value}"));
            }
        }
        // Most tests start their drains by hand.
        flags.push(UNAUTHENTICATED.to_owned());
        let signer = Signer::from_pkcs8(&Signer::generate().unwrap()).unwrap();
        let (directory, log) = (TempDir::new().unwrap(), Arc::default());
        let mut sidecar = Self { port: 0, admin: 0, signer, flags, environment, log, directory, process: None };
        std::fs::write(sidecar.path("key"), sidecar.signer.public_key()).unwrap();
        sidecar.run_as(UID);
        sidecar
    }

    /// Starts it again as the injector would have it, so that only a token starts a drain.
    pub fn guarded(mut self) -> Self {
        self.flags.retain(|flag| flag != UNAUTHENTICATED);
        self.restart();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Kills the process and starts another on the same state. Its ports are new.
    pub fn restart(&mut self) {
        self.run_as(UID);
    }

    pub fn run_as(&mut self, uid: &str) {
        self.kill();
        let mut command = command();
        command.args(&self.flags).envs(self.environment.clone()).env("DRAINWELL_POD_UID", uid).stderr(Stdio::piped());
        command.arg("--state-dir").arg(self.path("state")).arg("--public-key-file").arg(self.path("key"));
        let log = self.process.insert(command.spawn().unwrap()).stderr.take().unwrap();
        let kept = Arc::clone(&self.log);
        let mut lines = BufReader::new(log).lines().map_while(Result::ok).inspect(move |line| {
            eprintln!("{line}");
            kept.lock().unwrap().extend([line, "\n"]);
        });
        let port = |line: &str| line.trim_end_matches('"').rsplit(':').next().unwrap().parse().unwrap();
        loop {
            let line = lines.next().expect("the sidecar ended before it served");
            if line.contains("gating ") {
                self.port = port(&line);
            } else if line.contains("serving the API") {
                self.admin = port(&line);
                break;
            }
        }
        std::thread::spawn(move || lines.count());
    }

    /// All that it has logged so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            process.wait().unwrap();
        }
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::TERM).unwrap();
    }

    pub fn freeze(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::STOP).unwrap();
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().unwrap().try_wait().unwrap()
    }

    /// The most memory that the process has had resident, in KiB.
    #[cfg(target_os = "linux")]
    pub fn peak_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.as_ref().unwrap().id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
    }

    /// Waits for a line of the log that holds this text, and returns it.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        let find = || self.log.lock().unwrap().lines().find(|line| line.contains(text)).map(str::to_owned);
        wait(&format!("it logs {text:?}"), || find().is_some());
        find().unwrap()
    }

    /// Whether the gated port takes a connection. If it does, the application may see that.
    pub fn listens(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.port)).is_ok()
    }

    pub fn client(&self) -> Client {
        Client::to(self.port)
    }

    /// The status code of a write on a new connection.
    pub fn write(&self) -> u16 {
        self.client().request("POST /push").code
    }

    pub fn api(&self, request: &str) -> Reply {
        Client::to(self.admin).request(request)
    }

    pub fn by_hand(&self, method: &str) -> Reply {
        self.api(&format!("{method} {PREPARE_PATH}"))
    }

    pub fn status(&self) -> Status {
        self.by_hand("GET").status()
    }

    /// Starts a drain by hand and hangs up without waiting for it.
    pub fn start_closing(&self) {
        Client::to(self.admin).begin(&format!("POST {PREPARE_PATH}"));
        wait("it is no longer open", || self.status().state != State::Open);
    }

    #[track_caller]
    pub fn wait_for(&self, state: State) -> Status {
        wait(&format!("it is {state}"), || self.status().state == state);
        self.status()
    }

    pub fn drain(&self) -> Status {
        self.start_closing();
        self.wait_for(State::Draining)
    }

    pub fn claims(action: Action, epoch: u64) -> Claims {
        Claims { uid: UID.to_owned(), epoch, action, delay_ms: 0, restarts: 0, held: false }
    }

    pub fn signed(&self, action: Action, epoch: u64) -> Reply {
        self.call(&Self::claims(action, epoch))
    }

    pub fn call(&self, claims: &Claims) -> Reply {
        Self::present(Client::to(self.admin), claims.action, &self.signer.sign(claims))
    }

    pub fn present(mut client: Client, action: Action, token: &str) -> Reply {
        let (method, path) = match action {
            Action::Status => ("GET", PREPARE_PATH),
            Action::Prepare => ("POST", PREPARE_PATH),
            Action::Cancel => ("DELETE", PREPARE_PATH),
            Action::Seal => ("POST", SEAL_PATH),
        };
        client.send(format!("{method} {path} HTTP/1.1\r\nhost: test\r\nauthorization: Bearer {token}\r\n\r\n")).reply()
    }

    /// The sum of the series of one metric whose labels hold this text.
    pub fn metric(&self, name: &str, labels: &str) -> u64 {
        let page = self.api("GET /metrics").body;
        let series = page.lines().filter_map(|line| line.strip_prefix("drainwell_sidecar_")?.strip_prefix(name));
        let values = series.filter(|rest| rest.contains(labels)).map(|rest| rest.rsplit(' ').next().unwrap());
        values.map(|value| value.parse::<u64>().unwrap()).reduce(|a, b| a + b).expect("the metric is missing")
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.kill();
    }
}
