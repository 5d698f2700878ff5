//! The command line. Each command's own flags are in its module.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use drainwell_protocol::duration;

use crate::{cancel, check, force, history, off, presets, rehearse, restart, status, target};

const AFTER_HELP: &str = "\
A WORKLOAD is written as for kubectl: sts/ingester, statefulset ingester, deploy/api, ds/agent, or just its name.

Exit codes: 0 done; 1 failed, or not done in time; 2 a mistake in the command line; 130 interrupted.";

/// Show, cancel and rehearse Drainwell's drains
#[derive(Debug, Parser)]
#[command(name = "kubectl-drainwell", bin_name = "kubectl drainwell", version, after_help = AFTER_HELP)]
#[command(args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How to print the result
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub output: Output,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show each leaving pod, what it waits for, and the time left
    Status(status::Flags),
    /// Show how each workload's last 20 pods ended
    History(history::Flags),
    /// Reopen a workload's draining pods, and keep them
    Cancel(cancel::Flags),
    /// Let a cancelled drain go on
    Resume(cancel::Flags),
    /// Let leaving pods go without finishing their drain; what they hold may be lost
    Force(force::Flags),
    /// Close one pod for real, time its check, reopen it, and suggest a delay
    Rehearse(rehearse::Flags),
    /// Replace a workload's pods one at a time, each drained, without writing to the workload
    Restart(restart::Flags),
    /// Check manifests or the live namespace, or look at a running workload before it opts in
    Check(check::Flags),
    /// Take Drainwell out of the cluster's way, with no pod deleted; it needs no coordinator
    Off(off::Flags),
    /// Undo `off`
    On(off::Flags),
    /// List the presets, or print one with what it needs of the application
    #[command(alias = "preset")]
    Presets(presets::Flags),
    /// Print a completion script for `kubectl-drainwell`; `kubectl drainwell` needs only kubectl's own
    Completion { shell: clap_complete::Shell },
    /// Answers `kubectl_complete-drainwell`.
    #[command(name = "__complete", hide = true)]
    Complete {
        #[arg(last = true)]
        words: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Output {
    #[value(alias = "wide")]
    Text,
    Json,
}

/// Which cluster to use, and as whom. These mean what they mean to kubectl.
#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAMESPACE", value_parser = target::name)]
    pub namespace: Option<String>,
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "CONTEXT")]
    pub context: Option<String>,
    /// The kubeconfig's cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, global = true, value_name = "NAME")]
    pub user: Option<String>,
    /// A user or service account to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// How long one request to the API server may take [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration::parse)]
    pub request_timeout: Option<Duration>,
}

impl Connection {
    /// The flags that lead to this cluster, each after a space. Without them a copied command could reach another.
    pub fn selection(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let flags = [("kubeconfig", &kubeconfig), ("context", &self.context), ("cluster", &self.cluster)];
        let given = flags.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        given.flat_map(|(flag, value)| [" --".to_owned(), flag.to_owned(), " ".to_owned(), quoted(value)]).collect()
    }
}

/// As one word of a shell's command.
pub fn quoted(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_to_copy_reaches_the_same_cluster() {
        let cli = Cli::parse_from(["", "status", "--context", "arn:aws/prod", "--kubeconfig=it's here", "-nlogs"]);
        assert_eq!(cli.connection.selection(), r" --kubeconfig 'it'\''s here' --context arn:aws/prod");
    }
}
