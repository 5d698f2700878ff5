//! What a pod's sidecar does. The injector writes it as flags, and the sidecar and the coordinator read it back.
//!
//! Unlike a pod's annotations, its flags cannot change, so this is what the pod is owed for as long as it lives.

mod address;
mod flags;
mod redirect;

use std::path::PathBuf;
use std::time::Duration;

pub use address::{Address, Proxied};
use clap::{Args, Command, FromArgMatches};
pub use flags::SpecFlags;
pub use redirect::{MAX_REDIRECTED, PortPair, RedirectSpec};

use crate::deletion::{DeletionSpec, OnDeletion};
use crate::hooks::HookSettings;
use crate::settings::{DEFAULT_SHED_PERIOD, InFlight, Intercept, Routes};
use crate::{ADMIN_PORT, duration, keys};

/// [`SpecFlags`] says what each field means.
#[derive(Clone, Debug, PartialEq)]
pub struct SidecarSpec {
    pub admin: Address,
    pub proxies: Vec<Proxied>,
    pub intercept: Intercept,
    pub host_network: bool,
    pub routes: Routes,
    pub shed_period: Duration,
    pub in_flight: InFlight,
    /// `--ingest-ports=none`
    pub ungated: bool,
    pub hooks: HookSettings,
    pub runner: Option<PathBuf>,
    pub restart_lock: Option<PathBuf>,
    pub deletion: DeletionSpec,
    pub termination_log: Option<PathBuf>,
    pub epoch_file: Option<PathBuf>,
    pub public_key_file: Option<PathBuf>,
}

/// A sidecar with no flags.
impl Default for SidecarSpec {
    fn default() -> Self {
        Self {
            admin: Address::of_pod(ADMIN_PORT),
            proxies: Vec::new(),
            intercept: Intercept::Port,
            host_network: false,
            routes: Routes::default(),
            shed_period: DEFAULT_SHED_PERIOD,
            in_flight: InFlight::default(),
            ungated: false,
            hooks: HookSettings::default(),
            runner: None,
            restart_lock: None,
            deletion: DeletionSpec::default(),
            termination_log: None,
            epoch_file: None,
            public_key_file: None,
        }
    }
}

impl SidecarSpec {
    /// The flags that [`SidecarSpec::from_args`] reads back as this. Defaults are left out, but for the API's address.
    pub fn args(&self) -> Vec<String> {
        let mut args = vec![format!("--admin={}", self.admin)];
        args.extend(self.proxies.iter().map(|proxied| format!("--proxy={proxied}")));
        args.extend((self.intercept != Intercept::Port).then(|| format!("--intercept={}", self.intercept)));
        args.extend(self.host_network.then(|| "--host-network".to_owned()));
        args.extend((!self.routes.is_default()).then(|| format!("--ingest-routes={}", self.routes)));
        for (key, value) in self.in_flight.written() {
            args.push(format!("{}={value}", flag_of(key)));
        }
        args.extend(self.ungated.then(|| "--ingest-ports=none".to_owned()));
        args.extend(self.hooks.args());
        for (flag, value, default) in [
            ("--shed-period", self.shed_period, DEFAULT_SHED_PERIOD),
            ("--delete-grace", self.deletion.grace, Duration::ZERO),
            ("--delay", self.deletion.delay, Duration::ZERO),
            ("--own-grace", self.deletion.own_grace, Duration::ZERO),
        ] {
            args.extend((value != default).then(|| format!("{flag}={}", duration::format(value))));
        }
        let when = self.deletion.when;
        args.extend((when != OnDeletion::Always).then(|| format!("--drain-on-deletion={when}")));
        args.extend(self.deletion.containers.iter().map(|container| format!("--hold={container}")));
        for (flag, path) in [
            ("--runner", &self.runner),
            ("--restart-lock", &self.restart_lock),
            ("--termination-log", &self.termination_log),
            ("--epoch-file", &self.epoch_file),
            ("--public-key-file", &self.public_key_file),
        ] {
            args.extend(path.as_ref().map(|path| format!("{flag}={}", path.display())));
        }
        args
    }

    /// Reads flags in the form `--name=value`. It passes over those that it does not know, which somebody may have
    /// added to tune the process.
    pub fn from_args<'a>(args: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let command = command::<SpecFlags>();
        let is_known = |arg: &&str| {
            let name = arg.strip_prefix("--").and_then(|arg| arg.split('=').next());
            command.get_arguments().any(|flag| flag.get_long() == name)
        };
        let known: Vec<_> = args.into_iter().filter(is_known).collect();
        parse::<SpecFlags>(command, known)?.spec()
    }

    /// The same for the `args` of a container, in which `$$` stands for `$`.
    pub fn from_container_args<'a>(args: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let args: Vec<_> = args.into_iter().map(|arg| arg.replace("$$", "$")).collect();
        Self::from_args(args.iter().map(String::as_str))
    }

    /// [`SidecarSpec::args`] for a container, where the kubelet would expand `$(NAME)` in a user's route or hook.
    pub fn container_args(&self) -> Vec<String> {
        self.args().iter().map(|arg| arg.replace('$', "$$")).collect()
    }
}

/// The flag that takes the text of this key.
fn flag_of(key: &str) -> String {
    format!("--{}", &key[keys::PREFIX.len()..])
}

fn command<Flags: Args>() -> Command {
    Flags::augment_args(Command::new("drainwell-sidecar").no_binary_name(true))
}

fn parse<Flags: FromArgMatches>(command: Command, args: Vec<&str>) -> Result<Flags, String> {
    let flags = command.try_get_matches_from(args).and_then(|matches| Flags::from_arg_matches(&matches));
    flags.map_err(|error| error.to_string())
}
