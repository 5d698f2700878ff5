//! The command line. Everything is checked here, before a socket opens.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use drainwell_protocol::presets::Preset;
use drainwell_protocol::settings::{Intercept, LateWrites};
pub use drainwell_protocol::spec::Proxied;
use drainwell_protocol::spec::{MAX_REDIRECTED, RedirectSpec, SidecarSpec, SpecFlags};
use drainwell_protocol::{duration, keys};

pub enum Command {
    Serve(Box<SidecarSpec>, Box<Flags>),
    Other(Other),
}

/// Gates an application's ingest and serves POST, GET and DELETE /prepare-downscale.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    spec: SpecFlags,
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
    /// Started by pre-stop: ends the sidecar if it hangs while its pod is being deleted
    #[command(hide = true)]
    Watchdog,
    /// Wait until the sidecar of this pod lets a container go, then run that container's own preStop command
    AfterDrain {
        /// The port of the sidecar's API
        #[arg(long)]
        port: u16,
        #[arg(long, value_name = "NAME")]
        container: String,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Copy this program to a path, for other containers to run, then exit
    Install { path: PathBuf },
    /// Run the commands and send the signals that a sidecar asks for on a Unix socket
    Runner { socket: PathBuf },
}

/// What concerns only this process, and not the coordinator.
#[derive(Args)]
pub struct Flags {
    /// An application's name. It supplies the defaults of the other flags, but for the ports to gate
    #[arg(long, value_name = "NAME", value_parser = Preset::named)]
    preset: Option<&'static Preset>,
    /// Another sidecar's gated port, which takes late writes. With several --proxy, start with the port that it stands in for
    #[arg(long, value_name = "[PORT=]HOST:PORT", value_parser = forward_to, value_delimiter = ',')]
    forward_to: Vec<ForwardTo>,
    /// How long one call of a hook may take, unless it has a timeout of its own
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = timeout)]
    pub hook_timeout: Duration,

    /// A directory that outlives this process, for the state of the drain
    #[arg(long, value_name = "DIR", env = "DRAINWELL_STATE_DIR", required = true)]
    pub state_dir: Option<PathBuf>,
    /// Let any caller read, prepare and cancel without a token, as rollout-operator does
    #[arg(long)]
    pub allow_unauthenticated: bool,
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

#[derive(Clone)]
struct ForwardTo {
    /// The port of this sidecar whose writes go there.
    from: Option<u16>,
    address: String,
}

#[derive(Args)]
pub struct Redirect {
    #[command(flatten)]
    pub spec: RedirectSpec,
    /// The pod's addresses, with a comma between them
    #[arg(long, value_name = "IP", env = "DRAINWELL_POD_IP", value_parser = some_ips)]
    pub pod_ip: Ips,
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
                // Only whoever has installed the rules may say that they are there.
                Some(_) if key == keys::INTERCEPT => flag,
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
        let Cli { other, mut spec, flags } = written.flags.preset.map_or(written, Cli::parse_with);
        if let Some(other) = other {
            return Self::Other(other);
        }
        if !flags.forward_to.is_empty() {
            spec.late_writes.get_or_insert(LateWrites::Forward);
        }
        match spec.spec().and_then(|spec| flags.check(&spec).map(|()| spec)) {
            Ok(spec) => Self::Serve(Box::new(spec), Box::new(flags)),
            Err(message) => Cli::command().error(ErrorKind::ValueValidation, message).exit(),
        }
    }
}

impl Flags {
    /// The peers that take the late writes of one port, as `HOST:PORT`.
    pub fn forward_to(&self, proxied: Proxied) -> Vec<String> {
        let peers = self.forward_to.iter().filter(|peer| peer.from.is_none_or(|from| from == proxied.listen.port));
        peers.map(|peer| peer.address.clone()).collect()
    }

    fn check_forwarding(&self, spec: &SidecarSpec) -> Result<(), String> {
        for ForwardTo { from, address } in &self.forward_to {
            let ports = spec.proxies.iter().filter(|proxied| from.is_none_or(|from| from == proxied.listen.port));
            match (spec.in_flight.late_writes, ports.count(), from) {
                (LateWrites::Refuse, ..) => return Err("--forward-to needs --late-writes forward".to_owned()),
                (_, 0, _) => return Err(format!("--forward-to {address} is for a port that no --proxy listens on")),
                (_, 2.., None) => {
                    return Err(format!("there are several --proxy; say whose writes go there, as in 9821={address}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check(&self, spec: &SidecarSpec) -> Result<(), String> {
        if spec.public_key_file.is_some() && self.pod_uid.is_empty() {
            return Err("--public-key-file needs --pod-uid or DRAINWELL_POD_UID, which tokens must name".to_owned());
        }
        if spec.intercept == Intercept::Redirect {
            let has_ip = |proxied: &Proxied| proxied.listen.ip.or(proxied.target.ip).is_some();
            if self.pod_ip.0.is_empty() || spec.proxies.iter().any(has_ip) || spec.proxies.len() > MAX_REDIRECTED {
                let proxies = format!("up to {MAX_REDIRECTED} of --proxy :LISTEN=:TARGET");
                return Err(format!("--intercept redirect takes --pod-ip or DRAINWELL_POD_IP, and {proxies}"));
            }
        }
        let listeners: Vec<_> = spec.proxies.iter().map(|proxied| proxied.listen).chain([spec.admin]).collect();
        for (i, listener) in listeners.iter().enumerate() {
            if listeners[..i].iter().any(|earlier| earlier.overlaps(*listener)) {
                return Err(format!("{listener} is listened on twice; give each --proxy and --admin its own port"));
            }
            if spec.proxies.iter().any(|proxied| proxied.target.overlaps(*listener)) {
                return Err(format!("{listener} is the sidecar's own; a --proxy must forward to the application"));
            }
        }
        self.check_forwarding(spec)?;
        let only_the_check_decides = spec.ungated && !spec.hooks.drained_when.is_empty();
        if spec.proxies.is_empty() && spec.hooks.on_prepare.is_empty() && !only_the_check_decides {
            let fix = "give --proxy or --on-prepare, or --ingest-ports none with --drained-when";
            return Err(format!("nothing would stop ingest; {fix}"));
        }
        Ok(())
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

fn ips(text: &str) -> Result<Ips, std::net::AddrParseError> {
    text.split(',').map(str::trim).filter(|ip| !ip.is_empty()).map(str::parse).collect::<Result<_, _>>().map(Ips)
}

fn some_ips(text: &str) -> Result<Ips, String> {
    let found = ips(text).map_err(|error| error.to_string())?;
    if found.0.is_empty() { Err("the pod has no address".to_owned()) } else { Ok(found) }
}

fn timeout(text: &str) -> Result<Duration, String> {
    match duration::parse(text) {
        Ok(Duration::ZERO) => Err("a timeout must be longer than 0s".to_owned()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}
