//! `status`: each workload's phase, and what each leaving pod waits for.

mod advice;
mod view;
mod watch;

use std::time::Duration;

use clap::Args;
use console::Term;
use drainwell_protocol::duration;

pub use self::advice::Commands;
pub use self::view::View;
use crate::cluster::Cluster;
use crate::drains::Drain;
use crate::flags::Output;
use crate::target::WorkloadsArgument;
use crate::terminal::{self, Look};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    workloads: WorkloadsArgument,
    /// Keep showing the changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    /// Stop watching after this long
    #[arg(long, value_name = "DURATION", requires = "watch", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

pub async fn run(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let (target, all_namespaces) = (flags.workloads.target()?, flags.workloads.all_namespaces);
    let (scope, mut drains) =
        (cluster.scope(all_namespaces), Drain::select(cluster, target.as_ref(), all_namespaces).await?);
    if let Err(error) = Drain::date(cluster, drains.iter_mut()).await {
        terminal::note(&format!(
            "warning: these figures may be old, since the coordinator's Lease cannot be read: {error}"
        ));
    }
    let view = View { scope, selection: &cluster.selection, look: Look::of(&Term::stdout()) };
    if flags.watch {
        let only = target.map(|_| drains.iter().map(|drain| drain.name.clone()).collect());
        return watch::run(cluster, &view, only, output, flags.timeout).await;
    }
    match output {
        Output::Json => terminal::print_json(&view.json(&drains, cluster.now()))?,
        Output::Text if drains.is_empty() => terminal::note(&view.nothing()),
        Output::Text => terminal::print(&view.text(&drains, cluster.now()))?,
    }
    Ok(())
}
