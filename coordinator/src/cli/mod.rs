//! The program: parses the command line and runs the command.

pub mod check;
mod flags;
mod install_check;
mod serve;
mod uninstall;
mod upgrade_check;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Parser;
use drainwell_protocol::settings::Intercept;
use flags::{Cli, Command, Flags, LogFormat, Scope};
use kube::CustomResourceExt;
use tracing_subscriber::prelude::*;

use crate::drain::Drain;
use crate::k8s::ApiServer;
use crate::server::tls;

/// Shorter than the deadline of the chart's Jobs, so that the reason is printed.
const CHECK_LIMIT: Duration = Duration::from_secs(90);
const OBSTACLES_SHOWN: usize = 20;

pub fn main() -> ExitCode {
    let Cli { command, flags } = Cli::parse();
    tls::provider().install_default().expect("nothing has used TLS yet");
    let result = match command {
        None => {
            start_logging(&flags);
            if let Err(error) = block_on(serve::run(flags)) {
                tracing::error!("{error:#}");
                return ExitCode::FAILURE;
            }
            Ok(())
        }
        Some(Command::Check { files, options }) => check::run(&files, options),
        Some(Command::Crd) => crd(),
        Some(Command::InstallCheck { namespace, timeout }) => block_on(async {
            let client = kube::Client::try_default().await.context("cannot find a cluster")?;
            install_check::run(client, namespace.as_deref(), timeout).await
        }),
        Some(Command::UninstallCheck(scope)) => block_on(uninstall_check(scope)),
        Some(Command::UpgradeCheck { scope, sidecar_intercept }) => block_on(upgrade_check(scope, sidecar_intercept)),
    };
    result.map_or_else(
        |error| {
            eprintln!("drainwell-coordinator: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // Planning has its own thread. What is left is short pieces of I/O, and further workers would mostly wake each other.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.context("cannot start the runtime")?.block_on(work)
}

fn start_logging(flags: &Flags) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match flags.log_format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(flags.log_level.clone()).init();
}

fn crd() -> anyhow::Result<()> {
    let yaml = serde_saphyr::to_string(&serde_json::to_value(Drain::crd())?)?;
    Ok(std::io::stdout().write_all(yaml.as_bytes())?)
}

async fn uninstall_check(scope: Scope) -> anyhow::Result<()> {
    let rest = ApiServer(kube::Client::try_default().await.context("cannot find a cluster")?);
    let survey = tokio::time::timeout(CHECK_LIMIT, uninstall::obstacles(&rest, &scope.namespaces())).await;
    let obstacles = survey.context("the API server did not answer in time")?.context("cannot list the pods")?;
    if obstacles.is_empty() {
        println!("No pod is draining or held.");
        return Ok(());
    }
    let mut lines = obstacles[..obstacles.len().min(OBSTACLES_SHOWN)].join("\n  ");
    if obstacles.len() > OBSTACLES_SHOWN {
        lines = format!("{lines}\n  and {} more", obstacles.len() - OBSTACLES_SHOWN);
    }
    bail!(
        "removing Drainwell now would delete pods undrained, or leave them closed:\n  {lines}\n\
         Let these drains finish, or raise the workloads' sizes again; `kubectl get drains -A` shows them."
    )
}

async fn upgrade_check(scope: Scope, intercept: Intercept) -> anyhow::Result<()> {
    let api = ApiServer(kube::Client::try_default().await.context("cannot find a cluster")?);
    let survey = tokio::time::timeout(CHECK_LIMIT, upgrade_check::refusals(&api, &scope.namespaces(), intercept)).await;
    let refusals = survey.context("the API server did not answer in time")?.context("cannot list the workloads")?;
    if !refusals.is_empty() {
        bail!(upgrade_check::explain(&refusals));
    }
    println!("No workload would be refused.");
    Ok(())
}
