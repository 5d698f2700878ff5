//! `kubectl drainwell`: shows and steers drains, under the caller's own rights.
//!
//! It talks only to the API server. It asks by writing to a Drain or a pod, and the coordinator decides and acts.
//! Only `off` acts by itself, since it is for when no coordinator can.

// The commands.
mod cancel;
mod check;
mod complete;
mod force;
mod history;
mod off;
mod presets;
mod rehearse;
mod restart;
mod status;

// What they share.
mod cluster;
mod drains;
mod flags;
mod install;
mod kubeconfig;
mod pod;
mod proxy;
mod target;
mod terminal;
mod wait;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::cluster::Cluster;
use crate::flags::{Cli, Command};
use crate::wait::Interrupted;

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
    let provider = rustls::crypto::ring::default_provider();
    provider.install_default().expect("nothing has used TLS yet");
    let cli = Cli::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.context("cannot start the runtime").and_then(|runtime| runtime.block_on(run(cli))) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error) if error.is::<terminal::OutputError>() && is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) if error.is::<Interrupted>() && error.chain().count() == 1 => ExitCode::from(INTERRUPTED),
        Err(error) => {
            terminal::note(&format!("error: {error:#}"));
            if error.is::<Interrupted>() { ExitCode::from(INTERRUPTED) } else { ExitCode::FAILURE }
        }
    }
}

async fn run(Cli { command, connection, output }: Cli) -> anyhow::Result<()> {
    let cluster = || Cluster::connect(&connection);
    match command {
        Command::Status(flags) => status::run(&cluster().await?, &flags, output).await,
        Command::History(flags) => history::run(&cluster().await?, &flags, output).await,
        Command::Cancel(flags) => cancel::cancel(&cluster().await?, &flags, output).await,
        Command::Resume(flags) => cancel::resume(&cluster().await?, &flags, output).await,
        Command::Force(flags) => force::run(&cluster().await?, &flags, output).await,
        Command::Rehearse(flags) => rehearse::run(&cluster().await?, &flags, output).await,
        Command::Restart(flags) => restart::run(&cluster().await?, &flags, output).await,
        Command::Check(flags) => check::run(&connection, &flags, output).await,
        Command::Off(flags) => off::off(&cluster().await?, &flags, output).await,
        Command::On(flags) => off::on(&cluster().await?, &flags, output).await,
        Command::Presets(flags) => presets::run(&flags, output),
        Command::Completion { shell } => complete::script(shell),
        Command::Complete { words } => complete::answer(&words).await,
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.root_cause().downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
