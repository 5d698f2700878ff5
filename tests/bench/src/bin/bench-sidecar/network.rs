//! Network namespaces that stand for a pod and for its clients. Making them needs root.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

// All are in the range that is set aside for benchmarks.
pub const POD: &str = "198.18.0.1";
const ROUTER: &str = "198.18.0.2";
const CLIENTS: &str = "198.19.0.0/16";
pub const FIRST_CLIENT: &str = "198.19.0.1";

/// A namespace that lasts until this is dropped, or this program ends.
pub struct Network {
    holder: Child,
}

impl Network {
    pub fn new() -> Result<Self> {
        let holder = Command::new("unshare").args(["--net", "cat"]).stdin(Stdio::piped()).spawn()?;
        let network = Self { holder };
        let ours = fs::read_link("/proc/self/ns/net")?;
        let is_made = || fs::read_link(format!("/proc/{}/ns/net", network.pid())).is_ok_and(|its| its != ours);
        ensure!(soon(is_made), "cannot make a network namespace; this case needs root");
        network.ip("link set lo up")?;
        Ok(network)
    }

    pub fn pid(&self) -> u32 {
        self.holder.id()
    }

    /// The same command, run in this namespace.
    pub fn enter(&self, command: &Command) -> Command {
        let mut entered = Command::new("nsenter");
        entered.arg(format!("--target={}", self.pid())).arg("--net");
        entered.arg(command.get_program()).args(command.get_args());
        entered.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        entered
    }

    pub fn ip(&self, words: &str) -> Result<()> {
        output(&mut self.enter(Command::new("ip").args(words.split(' ')))).map(drop)
    }

    /// Makes the clients' namespace, which has every address of [`CLIENTS`], and takes the device `clients` to it.
    /// The other end, `pod`, stays here.
    pub fn attach_clients(&self) -> Result<Self> {
        let clients = Self::new()?;
        self.ip(&format!("link set clients netns {}", clients.pid()))?;
        for (network, device, address) in [(self, "pod", POD), (&clients, "clients", ROUTER)] {
            network.ip(&format!("address add {address}/24 dev {device}"))?;
            network.ip(&format!("link set {device} mtu 9000 txqueuelen 10000 up"))?;
        }
        self.ip(&format!("route add default via {ROUTER}"))?;
        clients.ip(&format!("route add local {CLIENTS} dev lo"))?;
        Ok(clients)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.holder.wait();
    }
}

/// Whether something comes true within ten seconds.
pub fn soon(mut is_true: impl FnMut() -> bool) -> bool {
    (0..500).any(|_| {
        std::thread::sleep(Duration::from_millis(20));
        is_true()
    })
}

/// What a command printed, if it succeeded.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
