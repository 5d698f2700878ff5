//! The sidecar: gates a pod's ingest and serves the prepare-downscale endpoints.

mod address;
mod admin;
mod application;
mod auth;
mod clock;
mod commands;
mod control;
mod flags;
mod hooks;
mod log;
mod metrics;
mod pod_epoch;
mod pre_stop;
mod proxy;
#[cfg(target_os = "linux")]
mod redirect;
mod serve;
mod store;

use std::error::Error;
use std::process::ExitCode;

use flags::{Command, Other};

fn main() -> ExitCode {
    match run(Command::from_arguments()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    log::start(if let Command::Serve(_, flags) = &command { flags.log_level } else { tracing::Level::INFO });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let tasks = tokio::task::LocalSet::new();
    match command {
        Command::Serve(spec, flags) => Ok(tasks.block_on(&runtime, serve::run(*spec, *flags))?),
        #[cfg(target_os = "linux")]
        Command::Other(Other::Redirect(rules)) => Ok(redirect::install(&rules)?),
        #[cfg(not(target_os = "linux"))]
        Command::Other(Other::Redirect(_)) => Err("redirect needs Linux".into()),
        Command::Other(Other::PreStop { state_dir }) => pre_stop::announce(&state_dir)
            .map_err(|error| format!("no sidecar with a --delete-grace uses {}: {error}", state_dir.display()).into()),
        Command::Other(Other::Watchdog) => Ok(pre_stop::watch()?),
        Command::Other(Other::AfterDrain { port, container, command }) => {
            Err(pre_stop::wait_then_run(port, &container, &command[0], &command[1..]).into())
        }
        Command::Other(Other::Install { path }) => {
            commands::install(&path).map_err(|error| format!("cannot install as {}: {error}", path.display()).into())
        }
        Command::Other(Other::Runner { socket }) => tasks
            .block_on(&runtime, commands::serve(&socket))
            .map_err(|error| format!("cannot take commands on {}: {error}", socket.display()).into()),
    }
}
