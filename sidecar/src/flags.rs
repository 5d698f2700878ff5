//! The command line. Everything is checked here, before a socket opens.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use drainwell_protocol::hooks::HookSettings;
use drainwell_protocol::presets::Preset;
use drainwell_protocol::settings::{Connections, InFlight, LateWrites, Routes, WriteGrace, split_protocol};
use drainwell_protocol::{duration, keys};

use crate::address::Address;
use crate::hooks::HookFlags;

/// As many as `ingest-ports` may list.
const MAX_REDIRECTED: usize = 64;

pub enum Command {
    Serve(Box<Flags>, HookSettings),
    Other(Other),
}

/// Gates an application's ingest and serves POST, GET and DELETE /prepare-downscale.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
pub enum Other {
    /// Send connections from outside the pod to the sidecar's listeners, then exit. Needs NET_ADMIN
    Redirect(Redirect),
    /// Tell the sidecar in this container that the container is about to be stopped, then exit
    PreStop {
        /// That sidecar's state directory
        #[arg(long, value_name = "DIR", env = "DRAINWELL_STATE_DIR")]
        state_dir: PathBuf,
    },
    /// Copy this program to a path, for the runner's container, then exit
    Install { path: PathBuf },
    /// Run the commands and send the signals that a sidecar asks for on a Unix socket
    Runner { socket: PathBuf },
}

#[derive(Args)]
pub struct Flags {
    /// An application's name. It supplies the defaults of the other flags, but for the ports to gate
    #[arg(long, value_name = "NAME", value_parser = Preset::named)]
    preset: Option<&'static Preset>,
    /// A port to gate. An address is IP:PORT, or :PORT for this pod; add /tcp if the stream is not plain HTTP
    #[arg(long = "proxy", value_name = "LISTEN=TARGET[/tcp]", value_parser = proxied, value_delimiter = ',')]
    pub proxies: Vec<Proxied>,
    /// With redirect, the rules of that command are in place, and the application sees each client's own address
    #[arg(long, value_name = "redirect|port", default_value = "port", hide_possible_values = true)]
    pub intercept: Intercept,
    /// The requests that are writes, as in 'POST /push, /otlp/*' [default: all but GET, HEAD and OPTIONS]
    #[arg(long, value_name = "ROUTES", value_parser = Routes::parse)]
    pub ingest_routes: Option<Routes>,
    /// How long clients are moved away before writes are refused
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration::parse)]
    pub shed_period: Duration,
    /// How long writes in flight get to finish once the gate has shut, or 'never' [default: 5m]
    #[arg(long, value_name = "DURATION")]
    write_grace: Option<WriteGrace>,
    /// What becomes of /tcp connections and upgraded writes when the gate shuts
    #[arg(long, value_name = "move|finish", default_value = "move")]
    connections: Connections,
    /// What becomes of writes that arrive at a shut gate [default: forward with --forward-to, else refuse]
    #[arg(long, value_name = "refuse|forward")]
    late_writes: Option<LateWrites>,
    /// Another sidecar's gated port, which takes late writes. With several --proxy, start with the port that it stands in for
    #[arg(long, value_name = "[PORT=]HOST:PORT", value_parser = forward_to, value_delimiter = ',')]
    forward_to: Vec<ForwardTo>,
    #[command(flatten)]
    pub hooks: HookFlags,
    /// How long a deleted pod may drain before its application is stopped; 0s is off
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    pub delete_grace: Duration,
    /// How long a deleted pod is kept after its ingest stops, if that fits in --delete-grace
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    pub delay: Duration,
    /// Where to write how the drain on deletion ended
    #[arg(long, value_name = "FILE")]
    pub termination_log: Option<PathBuf>,

    /// Where the API and the metrics are served
    #[arg(long, value_name = "ADDRESS", default_value = ":9820")]
    pub admin: Address,
    /// A directory that outlives this process, for the state of the drain
    #[arg(long, value_name = "DIR", env = "DRAINWELL_STATE_DIR", required = true)]
    pub state_dir: Option<PathBuf>,
    /// A file with the pod's epoch annotation, which keeps a draining pod closed if the state is lost
    #[arg(long, value_name = "FILE")]
    pub epoch_file: Option<PathBuf>,
    /// A file with the coordinator's public key; it is read again when a token does not verify
    #[arg(long, value_name = "FILE")]
    pub public_key_file: Option<PathBuf>,
    /// Let any caller read, prepare and cancel without a token, as rollout-operator does
    #[arg(long)]
    pub allow_unauthenticated: bool,
    /// The pod shares the node's network, so a caller on loopback needs a token like any other
    #[arg(long)]
    pub host_network: bool,
    /// The pod that tokens must name
    #[arg(long, value_name = "UID", env = "DRAINWELL_POD_UID", default_value = "", hide_default_value = true)]
    pub pod_uid: String,
    /// Where to look for the application before loopback
    #[arg(long, value_name = "IP", env = "DRAINWELL_POD_IP", value_parser = ips, default_value = "", hide_default_value = true)]
    pub pod_ip: Ips,
    /// The least that is logged: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", env = "DRAINWELL_LOG_LEVEL", default_value = "info")]
    pub log_level: tracing::Level,

    /// The most client connections, over all ports [default: as many as memory allows]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_connections: Option<u32>,
    /// While the pod is closed, how long a request's head may take from its first byte
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = timeout)]
    pub header_timeout: Duration,
    /// While the pod is closed, how long a client may stall while it sends a body or reads a response
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = timeout)]
    pub client_timeout: Duration,
    /// While the pod is closed, how long an HTTP connection may go without a request
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = timeout)]
    pub idle_timeout: Duration,
    /// The container's memory limit. Connections and their buffers are kept within it [default: no limit]
    #[arg(long, value_name = "BYTES", env = "DRAINWELL_MEMORY_LIMIT", value_parser = memory)]
    pub memory_limit: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Proxied {
    pub listen: Address,
    pub target: Address,
    pub tcp: bool,
}

#[derive(Clone)]
struct ForwardTo {
    /// The port of this sidecar whose writes go there.
    from: Option<u16>,
    address: String,
}

#[derive(Args)]
pub struct Redirect {
    /// The sidecar's port, and the application's port whose connections it gets
    #[arg(required = true, num_args = 1..=MAX_REDIRECTED, value_name = "LISTEN=TARGET", value_parser = port_pair)]
    pub ports: Vec<PortPair>,
    /// A port that leads straight to one of the application's, for probes and hooks
    #[arg(long, value_name = "PORT=TARGET", value_parser = port_pair)]
    pub bypass: Vec<PortPair>,
    /// The user of a mesh's proxy that delivers from the pod's own address
    #[arg(long, value_name = "UID")]
    pub mesh_user: Option<u32>,
    /// The pod's addresses, with a comma between them
    #[arg(long, value_name = "IP", env = "DRAINWELL_POD_IP", value_parser = some_ips)]
    pub pod_ip: Ips,
}

#[derive(Clone, Copy)]
pub struct PortPair {
    pub from: u16,
    pub to: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Intercept {
    Redirect,
    Port,
}

#[derive(Clone)]
pub struct Ips(pub Vec<IpAddr>);

impl Cli {
    /// Reads the arguments again, with each key of the preset as the default of the flag of its name.
    fn parse_with(preset: &'static Preset) -> Self {
        let command = Self::command().mut_args(|flag| {
            let key = format!("{}{}", keys::PREFIX, flag.get_long().unwrap_or_default());
            match preset.keys.get(&key) {
                // With no pod to say where the application is, ports are gated by --proxy.
                Some(ports) if key == keys::INGEST_PORTS && ports != "none" => flag,
                Some(value) => flag.default_value(value.as_str()),
                None => flag,
            }
        });
        Self::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }
}

impl Command {
    /// Exits with a usage message if the arguments are bad.
    pub fn from_arguments() -> Self {
        let written = Cli::parse();
        let Cli { other, flags } = written.flags.preset.map_or(written, Cli::parse_with);
        if let Some(other) = other {
            return Self::Other(other);
        }
        match flags.check().and_then(|()| flags.hooks.settings(!flags.proxies.is_empty())) {
            Ok(hooks) => Self::Serve(Box::new(flags), hooks),
            Err(message) => Cli::command().error(ErrorKind::ValueValidation, message).exit(),
        }
    }
}

impl Flags {
    pub fn in_flight(&self) -> InFlight {
        let implied = if self.forward_to.is_empty() { LateWrites::Refuse } else { LateWrites::Forward };
        let late_writes = self.late_writes.unwrap_or(implied);
        InFlight { write_grace: self.write_grace, connections: self.connections, late_writes }
    }

    /// The peers that take the late writes of one port, as `HOST:PORT`.
    pub fn forward_to(&self, proxied: Proxied) -> Vec<String> {
        let peers = self.forward_to.iter().filter(|peer| peer.from.is_none_or(|from| from == proxied.listen.port));
        peers.map(|peer| peer.address.clone()).collect()
    }

    fn check_forwarding(&self) -> Result<(), String> {
        for ForwardTo { from, address } in &self.forward_to {
            let ports = self.proxies.iter().filter(|proxied| from.is_none_or(|from| from == proxied.listen.port));
            match (self.late_writes, ports.count(), from) {
                (Some(LateWrites::Refuse), ..) => return Err("--forward-to needs --late-writes forward".to_owned()),
                (_, 0, _) => return Err(format!("--forward-to {address} is for a port that no --proxy listens on")),
                (_, 2.., None) => {
                    return Err(format!("there are several --proxy; say whose writes go there, as in 9821={address}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        if self.public_key_file.is_some() && self.pod_uid.is_empty() {
            return Err("--public-key-file needs --pod-uid or DRAINWELL_POD_UID, which tokens must name".to_owned());
        }
        if self.intercept == Intercept::Redirect {
            let has_ip = |proxied: &Proxied| proxied.listen.ip.or(proxied.target.ip).is_some();
            if self.pod_ip.0.is_empty() || self.proxies.iter().any(has_ip) || self.proxies.len() > MAX_REDIRECTED {
                let proxies = format!("up to {MAX_REDIRECTED} of --proxy :LISTEN=:TARGET");
                return Err(format!("--intercept redirect takes --pod-ip or DRAINWELL_POD_IP, and {proxies}"));
            }
        }
        let listeners: Vec<_> = self.proxies.iter().map(|proxied| proxied.listen).chain([self.admin]).collect();
        for (i, listener) in listeners.iter().enumerate() {
            if listeners[..i].iter().any(|earlier| earlier.overlaps(*listener)) {
                return Err(format!("{listener} is listened on twice; give each --proxy and --admin its own port"));
            }
            if self.proxies.iter().any(|proxied| proxied.target.overlaps(*listener)) {
                return Err(format!("{listener} is the sidecar's own; a --proxy must forward to the application"));
            }
        }
        self.check_forwarding()
    }
}

fn forward_to(text: &str) -> Result<ForwardTo, String> {
    let wrong = || "write HOST:PORT, as in 10.0.0.2:9821, or 9821=10.0.0.2:9821 for one --proxy of several".to_owned();
    let (from, address) = match text.split_once('=') {
        Some((from, address)) => (Some(from.trim().trim_start_matches(':').parse().map_err(|_| wrong())?), address),
        None => (None, text),
    };
    let address: http::uri::Authority = address.trim().trim_start_matches("http://").parse().map_err(|_| wrong())?;
    if address.host().is_empty() || address.port_u16().is_none_or(|port| port == 0) {
        return Err(wrong());
    }
    Ok(ForwardTo { from, address: address.to_string() })
}

fn memory(text: &str) -> Result<u64, String> {
    match text.trim().parse() {
        Ok(ByteSize(bytes)) if bytes >= 4 << 20 => Ok(bytes),
        _ => Err("write a size of 4Mi or more, as in 128Mi".to_owned()),
    }
}

fn proxied(text: &str) -> Result<Proxied, String> {
    let (addresses, tcp) = split_protocol(text)?;
    let (listen, target) = addresses.split_once('=').ok_or("write LISTEN=TARGET, as in 0.0.0.0:9821=127.0.0.1:8080")?;
    let target: Address = target.parse()?;
    if target.port == 0 {
        return Err("the target's port cannot be 0".to_owned());
    }
    Ok(Proxied { listen: listen.parse()?, target, tcp })
}

fn port_pair(text: &str) -> Result<PortPair, String> {
    let port = |text: &str| text.trim().parse().ok().filter(|&port| port != 0);
    let ports = text.split_once('=').and_then(|(listen, target)| port(listen).zip(port(target)));
    ports.map(|(from, to)| PortPair { from, to }).ok_or_else(|| "write two ports, as in 9821=4317".to_owned())
}

fn ips(text: &str) -> Result<Ips, std::net::AddrParseError> {
    text.split(',').map(str::trim).filter(|ip| !ip.is_empty()).map(str::parse).collect::<Result<_, _>>().map(Ips)
}

fn some_ips(text: &str) -> Result<Ips, String> {
    let found = ips(text).map_err(|error| error.to_string())?;
    if found.0.is_empty() { Err("the pod has no address".to_owned()) } else { Ok(found) }
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    match duration::parse(text) {
        Ok(Duration::ZERO) => Err("a timeout must be longer than 0s".to_owned()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}
