//! `status`: each workload's phase, and what each leaving pod waits for.

mod advice;
mod view;
mod watch;

use std::time::Duration;

use anyhow::bail;
use clap::Args;
use console::Term;
use drainwell_protocol::duration;

pub use self::advice::Commands;
pub use self::view::View;
use crate::cluster::Cluster;
use crate::drains::Drain;
use crate::flags::Output;
use crate::target::Target;
use crate::terminal::{self, Look};

#[derive(Debug, Args)]
pub struct Flags {
    /// The workload, such as sts/ingester [default: all in the namespace]
    #[arg(value_name = "WORKLOAD")]
    first: Option<String>,
    #[arg(hide = true, value_name = "NAME")]
    second: Option<String>,
    /// Show every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Keep showing the changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    /// Stop watching after this long
    #[arg(long, value_name = "DURATION", requires = "watch", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

pub async fn run(cluster: &Cluster, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let target = flags.first.as_ref().map(|first| Target::parse(first, flags.second.as_deref()));
    let target = target.transpose().map_err(anyhow::Error::msg)?;
    let scope = cluster.scope(flags.all_namespaces);
    let drains = match &target {
        None => Drain::list(cluster, scope).await?,
        Some(target) if flags.all_namespaces => {
            let mut drains = Drain::list(cluster, None).await?;
            drains.retain(|drain| drain.answers_to(target));
            if drains.is_empty() {
                bail!("Drainwell manages no {target} in any namespace");
            }
            drains
        }
        Some(target) => vec![Drain::of(cluster, target).await?],
    };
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
