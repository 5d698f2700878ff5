//! `check`: the coordinator's own review of manifests, on files or on what a namespace holds now.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use clap::Args;
use drainwell_coordinator::cli::check::{ReadOptions, Report};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Error, Resource};
use crate::flags::{Connection, Output};
use crate::terminal;

#[derive(Debug, Args)]
pub struct Flags {
    /// YAML or JSON files, or folders of them; `-` reads standard input [default: the live namespace]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The same, as kubectl writes it
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Check every live namespace
    #[arg(short = 'A', long, conflicts_with_all = ["files", "filename"])]
    all_namespaces: bool,
    #[command(flatten)]
    options: ReadOptions,
}

/// Whether the check means anything without a kind.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
}

const KINDS: [(&str, Resource, Need); 9] = [
    ("StatefulSet", Resource::new("apps", "v1", "statefulsets"), Need::Required),
    ("Deployment", Resource::new("apps", "v1", "deployments"), Need::Required),
    ("Service", Resource::new("", "v1", "services"), Need::Required),
    ("DaemonSet", Resource::new("apps", "v1", "daemonsets"), Need::Optional),
    ("CronJob", Resource::new("batch", "v1", "cronjobs"), Need::Optional),
    ("Job", Resource::new("batch", "v1", "jobs"), Need::Optional),
    ("Rollout", Resource::new("argoproj.io", "v1alpha1", "rollouts"), Need::Optional),
    ("HorizontalPodAutoscaler", Resource::new("autoscaling", "v2", "horizontalpodautoscalers"), Need::Optional),
    ("ScaledObject", Resource::new("keda.sh", "v1alpha1", "scaledobjects"), Need::Optional),
];

pub async fn run(connection: &Connection, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let files = [&flags.files[..], &flags.filename].concat();
    let report = if files.is_empty() {
        if is_input_piped() {
            terminal::note("This checks the live cluster. To check what is piped in, pass - as the file.");
        }
        let cluster = Cluster::connect(connection).await?;
        Report::of_objects(live_objects(&cluster, flags.all_namespaces).await?, flags.options)
    } else {
        Report::of_files(&files, flags.options)
    };
    // A reader that has gone, as `head` does, must not change the verdict.
    match output {
        Output::Text => report.to_string().lines().try_for_each(terminal::say).ok(),
        Output::Json => terminal::print_json(&json!(report)).ok(),
    };
    report.verdict()
}

fn is_input_piped() -> bool {
    let input = std::io::stdin().as_fd().try_clone_to_owned().and_then(|input| File::from(input).metadata());
    input.is_ok_and(|input| input.is_file() || input.file_type().is_fifo())
}

async fn live_objects(cluster: &Cluster, all_namespaces: bool) -> anyhow::Result<Vec<Value>> {
    let scope = cluster.scope(all_namespaces);
    let mut objects = Vec::new();
    for (kind, resource, need) in KINDS {
        match cluster.list(resource, scope, "").await {
            Ok(list) => objects.extend(list.into_iter().map(|object| as_manifest(object, kind, resource))),
            Err(Error::NotInstalled(_)) if need == Need::Optional => {}
            Err(error @ Error::MissingRight { .. }) if need == Need::Optional => {
                terminal::note(&format!("warning: no {kind} is checked: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
    }
    if let Some(namespace) = scope.filter(|_| objects.is_empty()) {
        terminal::note(&format!("The namespace {namespace} has no workload; is it the right one?"));
    }
    objects.extend(namespaces(cluster, all_namespaces).await?);
    Ok(objects)
}

/// The namespaces, whose labels say whether `intercept: redirect` can work there.
async fn namespaces(cluster: &Cluster, all_namespaces: bool) -> anyhow::Result<Vec<Value>> {
    let found = if all_namespaces {
        cluster.list(Resource::NAMESPACES, None, "").await
    } else {
        cluster.find_namespace().await.map(Vec::from_iter)
    };
    match found {
        Ok(found) => {
            Ok(found.into_iter().map(|namespace| as_manifest(namespace, "Namespace", Resource::NAMESPACES)).collect())
        }
        Err(error @ Error::MissingRight { .. }) => {
            terminal::note(&format!("warning: no Pod Security level is checked: {error}"));
            Ok(Vec::new())
        }
        Err(error) => Err(error.into()),
    }
}

/// The API server leaves the kind out of a list's items.
fn as_manifest(mut object: Value, kind: &str, Resource { group, version, .. }: Resource) -> Value {
    object["kind"] = kind.into();
    object["apiVersion"] = if group.is_empty() { version.into() } else { format!("{group}/{version}").into() };
    // The review takes an owned object for a copy of its owner's template. Of these kinds only a Job is one.
    if kind != "Job" {
        object["metadata"]["ownerReferences"] = Value::Null;
    }
    object
}
