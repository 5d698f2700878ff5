//! What the init container of `intercept: redirect` is told to do.

use std::fmt;
use std::str::FromStr;

use clap::Args;

const COMMAND: &str = "redirect";
/// As many as `ingest-ports` may list.
pub const MAX_REDIRECTED: usize = 64;

#[derive(Args, Clone, Debug, Default, PartialEq, Eq)]
pub struct RedirectSpec {
    /// Send PORT straight to the application's TARGET, with no sidecar in between, for the kubelet's probes and hooks
    #[arg(long, value_name = "PORT=TARGET")]
    pub bypass: Vec<PortPair>,
    /// The user of a mesh's proxy that delivers connections from the pod's own address
    #[arg(long, value_name = "UID")]
    pub mesh_user: Option<u32>,
    /// The sidecar's listener, and the application's port that it stands in for
    #[arg(required = true, num_args = 1..=MAX_REDIRECTED, value_name = "LISTEN=TARGET")]
    pub ports: Vec<PortPair>,
}

/// A port that Drainwell adds to a pod, and the application's port that it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortPair {
    pub from: u16,
    pub to: u16,
}

impl RedirectSpec {
    /// The container's arguments, from the name of the command on.
    pub fn args(&self) -> Vec<String> {
        let mut args = vec![COMMAND.to_owned()];
        args.extend(self.bypass.iter().map(|pair| format!("--bypass={pair}")));
        args.extend(self.mesh_user.map(|user| format!("--mesh-user={user}")));
        args.extend(self.ports.iter().map(PortPair::to_string));
        args
    }

    /// The inverse of [`RedirectSpec::args`].
    pub fn from_args<'a>(args: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        super::parse(super::command::<Self>(), args.into_iter().skip_while(|arg| *arg == COMMAND).collect())
    }
}

impl FromStr for PortPair {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let port = |text: &str| text.trim().parse().ok().filter(|&port| port != 0);
        let ports = text.split_once('=').and_then(|(from, to)| port(from).zip(port(to)));
        ports.map(|(from, to)| Self { from, to }).ok_or_else(|| "write two ports, as in 9821=4317".to_owned())
    }
}

impl fmt::Display for PortPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.from, self.to)
    }
}
