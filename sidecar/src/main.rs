//! The sidecar: gates a pod's ingest and serves the prepare-downscale endpoints.

mod address;
mod admin;
mod application;
mod auth;
mod calls;
mod clock;
mod control;
mod flags;
mod log;
#[expect(dead_code, reason = "the data path does not count everything yet")]
mod metrics;
mod proxy;
#[cfg(target_os = "linux")]
mod redirect;
mod serve;
mod store;

use std::error::Error;
use std::process::ExitCode;

use flags::Command;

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
    match command {
        Command::Serve(flags) => {
            log::start(flags.log_level);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            Ok(tokio::task::LocalSet::new().block_on(&runtime, serve::run(*flags))?)
        }
        #[cfg(target_os = "linux")]
        Command::Redirect(ports) => {
            log::start(tracing::Level::INFO);
            Ok(redirect::install(&ports)?)
        }
        #[cfg(not(target_os = "linux"))]
        Command::Redirect(_) => {
            log::start(tracing::Level::INFO);
            Err("redirect needs Linux".into())
        }
    }
}
