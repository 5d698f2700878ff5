//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use drainwell_protocol::duration;
use drainwell_protocol::settings::Intercept;
use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;
use serde_json::Value;
use tracing_subscriber::filter::Targets;

use crate::cache::ReadOptions;
use crate::replica::SidecarTemplate;
use crate::server::api::caller::is_label;

/// Drains pods before a scale-down, update or eviction removes them. Without a command, it runs the coordinator.
#[derive(Debug, Parser)]
#[command(name = "drainwell-coordinator", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Check manifests without a cluster, and say what each workload will do on a scale-down
    Check {
        /// YAML or JSON files, or folders of them; none, or `-`, reads standard input
        files: Vec<PathBuf>,
        #[command(flatten)]
        options: ReadOptions,
    },
    /// Print the CustomResourceDefinition of Drain
    Crd,
    /// Fail, with the reason, unless the API server reaches the webhooks
    InstallCheck {
        /// The release's namespace [default: its pod's, or the kubeconfig's]
        #[arg(long, value_name = "NAME", value_parser = namespace)]
        namespace: Option<String>,
        /// How long to keep trying
        #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = at_least::<0>)]
        timeout: Duration,
    },
    /// Fail if removing Drainwell now would delete a pod undrained, or leave one closed
    UninstallCheck(Scope),
    /// Fail, naming them, if this release would refuse the pods of workloads that are in the cluster now
    UpgradeCheck {
        #[command(flatten)]
        scope: Scope,
        /// The chart's sidecar.intercept after the upgrade
        #[arg(long, value_name = "redirect|port", default_value = "redirect")]
        sidecar_intercept: Intercept,
    },
}

#[derive(Debug, Args)]
pub struct Scope {
    /// Only these namespaces, comma-separated [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = namespace)]
    watch_namespaces: Vec<String>,
}

impl Scope {
    /// Empty for all.
    pub fn namespaces(&self) -> Vec<String> {
        let names: std::collections::BTreeSet<_> = self.watch_namespaces.iter().filter(|n| !n.is_empty()).collect();
        names.into_iter().cloned().collect()
    }
}

#[derive(Debug, Args)]
pub struct Flags {
    /// The image of the injected sidecar
    #[arg(long, value_name = "IMAGE", default_value = SidecarTemplate::IMAGE)]
    pub sidecar_image: String,
    /// The sidecar's requests and limits
    #[arg(long, value_name = "JSON", default_value = SidecarTemplate::RESOURCES, value_parser = resources)]
    pub sidecar_resources: ResourceRequirements,
    /// An image pull Secret to add to injected pods; may be repeated
    #[arg(long, value_name = "NAME")]
    pub sidecar_pull_secret: Vec<String>,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub options: ReadOptions,
    /// The port of the webhooks and the API
    #[arg(long, value_name = "PORT", default_value_t = 9443)]
    pub https_port: u16,
    /// The port of /metrics, /healthz and /ready
    #[arg(long, value_name = "PORT", default_value_t = 9830)]
    pub metrics_port: u16,
    /// Where to serve the webhooks and the API [default: --https-port of every address]
    #[arg(long, value_name = "IP:PORT")]
    pub https_address: Option<SocketAddr>,
    /// Where to serve /metrics, /healthz and /ready [default: --metrics-port of every address]
    #[arg(long, value_name = "IP:PORT")]
    pub metrics_address: Option<SocketAddr>,
    /// Serve tls.crt and tls.key from this folder, and leave caBundle alone
    #[arg(long, value_name = "FOLDER")]
    pub tls_dir: Option<PathBuf>,
    /// The lifetime of the coordinator's own certificate; it is replaced after two thirds
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = at_least::<15>)]
    pub certificate_lifetime: Duration,
    /// The name of the two webhook configurations whose caBundle it keeps
    #[arg(long, value_name = "NAME", default_value = "drainwell")]
    pub webhook_configuration: String,
    /// The namespace of its Service, Secrets and Lease [default: its pod's, or the kubeconfig's]
    #[arg(long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// This replica's name in the Lease and in Events; no two may share one [default: from the host and process]
    #[arg(long, value_name = "NAME", env = "POD_NAME")]
    pub identity: Option<String>,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = at_least::<3>)]
    pub lease_duration: Duration,
    /// How long to go on answering after SIGTERM, while the Service drops this replica
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = at_least::<0>)]
    pub shutdown_delay: Duration,
    /// error, warn, info, debug or trace; or a list such as `info,drainwell_coordinator=debug`
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = log_level)]
    pub log_level: Targets,
    /// How to write log lines
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    if name.is_empty() || is_label(name) { Ok(name.to_owned()) } else { Err("not the name of a namespace") }
}

fn at_least<const SECONDS: u64>(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text).map_err(|error| error.to_string())?;
    if duration.as_secs() < SECONDS { Err(format!("the least is {SECONDS}s")) } else { Ok(duration) }
}

/// A bare word that is no level would be taken for a module's name, and silence everything.
fn log_level(text: &str) -> Result<Targets, String> {
    let text = text.to_ascii_lowercase().replace(' ', "").replace("warning", "warn");
    let targets: Targets = text.parse().map_err(|error| format!("{error}"))?;
    targets.default_level().map(|_| targets).ok_or("give one of error, warn, info, debug and trace".to_owned())
}

/// Helm writes `cpu: 1` as a number, and a value that was unset as null.
fn resources(text: &str) -> Result<ResourceRequirements, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        requests: Option<serde_json::Map<String, Value>>,
        limits: Option<serde_json::Map<String, Value>>,
    }
    let Written { requests, limits } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let quantities = |written: serde_json::Map<String, Value>| {
        let set = written.into_iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| (name, Quantity(value.as_str().map_or_else(|| value.to_string(), str::to_owned))))
            .collect()
    };
    Ok(ResourceRequirements { requests: requests.map(quantities), limits: limits.map(quantities), claims: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(flag: &str) -> Result<Flags, String> {
        Cli::try_parse_from(["drainwell-coordinator", flag]).map(|cli| cli.flags).map_err(|error| error.to_string())
    }

    #[test]
    fn ordinary_variations_are_accepted() {
        assert_eq!(parse("--watch-namespaces=b, a,b,").unwrap().scope.namespaces(), ["a", "b"]);
        assert!(parse("--log-level=WARNING").is_ok() && parse("--log-format=JSON").is_ok());
        let flags = parse(r#"--sidecar-resources={"limits":{"cpu":0.5,"memory":null}}"#).unwrap();
        assert_eq!(serde_json::json!(flags.sidecar_resources), serde_json::json!({"limits": {"cpu": "0.5"}}));
    }

    #[test]
    fn a_bad_value_is_refused_by_its_flag() {
        for bad in [
            "--log-level=verbose",
            "--lease-duration=1s",
            "--watch-namespaces=a/b",
            r#"--sidecar-resources={"limit":{}}"#,
        ] {
            assert!(parse(bad).unwrap_err().contains(bad.split('=').next().unwrap()), "{bad}");
        }
    }
}
