//! The flags of a [`SidecarSpec`]. One that has the name of an annotation takes that annotation's text.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::{Address, Proxied, SidecarSpec, flag_of};
use crate::deletion::{DeletionSpec, OnDeletion};
use crate::held::HeldContainer;
use crate::hooks::HookSettings;
use crate::settings::{Connections, InFlight, Intercept, LateWrites, Routes, WriteGrace};
use crate::{duration, keys};

#[derive(Args, Clone)]
pub struct SpecFlags {
    /// A port to gate. An address is IP:PORT, or :PORT for this pod; add /tcp if the stream is not plain HTTP
    #[arg(long = "proxy", value_name = "LISTEN=TARGET[/tcp]", value_delimiter = ',')]
    proxies: Vec<Proxied>,
    /// 'redirect' says that the rules of the redirect command are in place, so the application can be shown each client's address
    #[arg(long, value_name = "redirect|port", default_value = "port")]
    intercept: Intercept,
    /// The requests that are writes, as in 'POST /push, /otlp/*' [default: all but GET, HEAD and OPTIONS]
    #[arg(long, value_name = "ROUTES", value_parser = Routes::parse)]
    ingest_routes: Option<Routes>,
    /// How long clients are moved away before writes are refused
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration::parse)]
    shed_period: Duration,
    /// How long writes in flight get to finish once the gate has shut, or 'never' [default: 5m]
    #[arg(long, value_name = "DURATION")]
    write_grace: Option<WriteGrace>,
    /// What becomes of /tcp connections and upgraded writes when the gate shuts
    #[arg(long, value_name = "move|finish", default_value = "move")]
    connections: Connections,
    /// What becomes of writes that arrive at a shut gate [default: forward with --forward-to, else refuse]
    #[arg(long, value_name = "refuse|forward")]
    pub late_writes: Option<LateWrites>,

    /// 'GET :8080/drained', 'metric :8080/metrics queue <= 0', 'exit', or a YAML list of conditions
    #[arg(long, value_name = "CHECK", allow_hyphen_values = true)]
    drained_when: Option<String>,
    /// What to do once in a pod that is to stay
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_start: Option<String>,
    /// What to do as soon as the pod closes, before any connection is moved
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_close: Option<String>,
    /// What to do once writes have stopped, as in 'POST :8080/flush, POST :8080/leave', or a YAML list
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_prepare: Option<String>,
    /// What to do before ingest resumes, or 'replace' if it cannot
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_cancel: Option<String>,
    /// What to do when the pod is about to be removed
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_seal: Option<String>,
    /// Says that nothing stops the intake, so that only the check decides
    #[arg(long, value_parser = ["none"], ignore_case = true, conflicts_with = "proxies")]
    ingest_ports: Option<String>,
    /// The socket of the runner that takes commands and signals [default: the sidecar runs them itself]
    #[arg(long, value_name = "SOCKET")]
    runner: Option<PathBuf>,
    /// A directory that the application's container needs in order to start, for '--drained-when exit'
    #[arg(long, value_name = "DIR")]
    restart_lock: Option<PathBuf>,

    /// How long a deleted pod may drain before its application is stopped; 0s is off
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    delete_grace: Duration,
    /// How long a deleted pod is kept after its ingest stops, as far as --delete-grace allows
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    delay: Duration,
    /// Whether a deleted pod drains at once, or first waits for the coordinator's word
    #[arg(long, value_name = "always|unless-told|if-told", default_value = "always")]
    drain_on_deletion: OnDeletion,
    /// How much of a remover's grace period is the application's own
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    own_grace: Duration,
    /// A container whose preStop waits for the drain, as the injector describes it; the application comes first
    #[arg(long = "hold", value_name = "JSON")]
    held: Vec<HeldContainer>,
    /// Where to write how the drain on deletion ended
    #[arg(long, value_name = "FILE")]
    termination_log: Option<PathBuf>,

    /// Where the API and the metrics are served
    #[arg(long, value_name = "ADDRESS", default_value = ":9820")]
    admin: Address,
    /// The pod shares its node's network, so a caller on loopback needs a token like any other
    #[arg(long)]
    host_network: bool,
    /// A file with the pod's epoch annotation, which keeps a draining pod closed if the state is lost
    #[arg(long, value_name = "FILE")]
    epoch_file: Option<PathBuf>,
    /// A file with the coordinator's public key; it is read again when a token does not verify
    #[arg(long, value_name = "FILE")]
    public_key_file: Option<PathBuf>,
}

impl SpecFlags {
    /// Fails, naming the flag, if a hook or the check cannot be used.
    pub fn spec(self) -> Result<SidecarSpec, String> {
        Ok(SidecarSpec {
            hooks: self.hooks()?,
            admin: self.admin,
            proxies: self.proxies,
            intercept: self.intercept,
            host_network: self.host_network,
            routes: self.ingest_routes.unwrap_or_default(),
            shed_period: self.shed_period,
            in_flight: InFlight {
                write_grace: self.write_grace,
                connections: self.connections,
                late_writes: self.late_writes.unwrap_or_default(),
            },
            ungated: self.ingest_ports.is_some(),
            runner: self.runner,
            restart_lock: self.restart_lock,
            deletion: DeletionSpec {
                grace: self.delete_grace,
                delay: self.delay,
                when: self.drain_on_deletion,
                own_grace: self.own_grace,
                containers: self.held,
            },
            termination_log: self.termination_log,
            epoch_file: self.epoch_file,
            public_key_file: self.public_key_file,
        })
    }

    fn hooks(&self) -> Result<HookSettings, String> {
        let mut hooks = HookSettings::default();
        for (key, text) in [
            (keys::ON_START, &self.on_start),
            (keys::ON_CLOSE, &self.on_close),
            (keys::ON_PREPARE, &self.on_prepare),
            (keys::DRAINED_WHEN, &self.drained_when),
            (keys::ON_CANCEL, &self.on_cancel),
            (keys::ON_SEAL, &self.on_seal),
        ] {
            if let Some(text) = text.as_deref().filter(|text| !text.trim().is_empty()) {
                hooks.set(key, text, &[]).map_err(|why| format!("{}: {why}", flag_of(key)))?;
            }
        }
        match hooks.conflicts().first() {
            Some(conflict) => Err(format!("{}: {}", flag_of(&conflict.key), conflict.message)),
            None => Ok(hooks),
        }
    }
}
