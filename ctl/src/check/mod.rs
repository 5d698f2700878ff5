//! `check`: the coordinator's own review, of files, of what a namespace holds now, or of a workload that may opt in.

mod look;

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use clap::Args;
use drainwell_coordinator::cli::check::{ReadOptions, Report, config_map_names};
use drainwell_protocol::keys;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Error, Resource};
use crate::drains::Drain;
use crate::flags::{Connection, Output};
use crate::install::Install;
use crate::terminal;

#[derive(Debug, Args)]
pub struct Flags {
    /// YAML or JSON files, or folders of them; `-` reads standard input. With --preset or --key, a running workload
    /// [default: the live namespace]
    #[arg(value_name = "FILE|WORKLOAD")]
    files: Vec<PathBuf>,
    /// The same, as kubectl writes it
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Check every live namespace
    #[arg(short = 'A', long, conflicts_with_all = ["files", "filename"])]
    all_namespaces: bool,
    #[command(flatten)]
    keys: look::Keys,
    #[command(flatten)]
    options: ReadOptions,
}

/// Whether the check means anything without a kind.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
}

const WORKLOADS: [(&str, Resource, Need); 6] = [
    ("StatefulSet", Resource::STATEFUL_SETS, Need::Required),
    ("Deployment", Resource::DEPLOYMENTS, Need::Required),
    ("DaemonSet", Resource::DAEMON_SETS, Need::Optional),
    ("Rollout", Resource::ROLLOUTS, Need::Optional),
    ("CronJob", Resource::new("batch", "v1", "cronjobs"), Need::Optional),
    ("Job", Resource::new("batch", "v1", "jobs"), Need::Optional),
];

const NEIGHBOURS: [(&str, Resource, Need); 6] = [
    ("Service", Resource::SERVICES, Need::Optional),
    ("HorizontalPodAutoscaler", Resource::new("autoscaling", "v2", "horizontalpodautoscalers"), Need::Optional),
    ("ScaledObject", Resource::new("keda.sh", "v1alpha1", "scaledobjects"), Need::Optional),
    ("ResourceQuota", Resource::new("", "v1", "resourcequotas"), Need::Optional),
    ("LimitRange", Resource::new("", "v1", "limitranges"), Need::Optional),
    ("NetworkPolicy", Resource::new("networking.k8s.io", "v1", "networkpolicies"), Need::Optional),
];

const CONFIG_MAPS: Resource = Resource::new("", "v1", "configmaps");

pub async fn run(connection: &Connection, flags: &Flags, output: Output) -> anyhow::Result<()> {
    let files = [&flags.files[..], &flags.filename].concat();
    let report = if flags.keys.are_given() {
        look::run(&Cluster::connect(connection).await?, flags).await?
    } else if files.is_empty() {
        if is_input_piped() {
            terminal::note("This checks the live cluster. To check what is piped in, pass - as the file.");
        }
        let cluster = Cluster::connect(connection).await?;
        let mut objects = list(&cluster, &WORKLOADS, flags.all_namespaces).await?;
        if objects.is_empty() && !flags.all_namespaces {
            terminal::note(&format!("The namespace {} has no workload; is it the right one?", cluster.namespace));
        }
        objects.extend(neighbours(&cluster, &objects, flags.all_namespaces).await?);
        Report::of_objects(objects, None, coordinator_namespace(&cluster).await.as_deref(), flags.options)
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

async fn neighbours(cluster: &Cluster, workloads: &[Value], all_namespaces: bool) -> anyhow::Result<Vec<Value>> {
    let listed = list(cluster, &NEIGHBOURS, all_namespaces).await?;
    Ok([listed, namespaces(cluster, all_namespaces).await?, config_maps(cluster, workloads).await?].concat())
}

/// The namespace and the name of each ConfigMap that may show whether a preset's needs are met.
fn wanted_config_maps(workloads: &[Value]) -> BTreeSet<(Option<&str>, &str)> {
    let mut wanted = BTreeSet::new();
    for workload in workloads {
        let template = workload.pointer("/spec/jobTemplate/spec/template").unwrap_or(&workload["spec"]["template"]);
        if template["metadata"]["annotations"][keys::PRESET].is_string() {
            let namespace = workload["metadata"]["namespace"].as_str();
            // Kubernetes takes any text as a volume's ConfigMap, and this one goes into a path.
            let names =
                config_map_names(&template["spec"]).into_iter().filter(|name| crate::target::name(name).is_ok());
            wanted.extend(names.map(|name| (namespace, name)));
        }
    }
    wanted
}

async fn config_maps(cluster: &Cluster, workloads: &[Value]) -> anyhow::Result<Vec<Value>> {
    let mut found = Vec::new();
    for (namespace, name) in wanted_config_maps(workloads) {
        match cluster.find_in(namespace, CONFIG_MAPS, name).await {
            Ok(object) => found.extend(object.map(|object| as_manifest(object, "ConfigMap", CONFIG_MAPS))),
            Err(error @ Error::MissingRight { .. }) => {
                terminal::note(&format!("warning: the ConfigMap {name} is not checked: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(found)
}

/// `None` if Drainwell is not installed, or nothing that the caller may read says where.
async fn coordinator_namespace(cluster: &Cluster) -> Option<String> {
    if let Ok(installs) = Install::all(cluster).await {
        return installs.into_iter().next().map(|install| install.namespace);
    }
    let drains = Drain::list(cluster, Some(&cluster.namespace)).await.ok()?;
    drains.into_iter().map(|drain| drain.status.coordinator).find(|namespace| !namespace.is_empty())
}

async fn list(cluster: &Cluster, kinds: &[(&str, Resource, Need)], all_namespaces: bool) -> anyhow::Result<Vec<Value>> {
    let scope = cluster.scope(all_namespaces);
    let mut objects = Vec::new();
    for &(kind, resource, need) in kinds {
        match cluster.list(resource, scope, "").await {
            Ok(list) => objects.extend(list.into_iter().map(|object| as_manifest(object, kind, resource))),
            Err(Error::NotInstalled(_)) if need == Need::Optional => {}
            Err(error @ Error::MissingRight { .. }) if need == Need::Optional => {
                terminal::note(&format!("warning: no {kind} is checked: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
    }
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

pub fn as_workload(object: Value, resource: Resource) -> Value {
    let kind = WORKLOADS.iter().find(|(_, known, _)| *known == resource).map_or("", |(kind, ..)| kind);
    as_manifest(object, kind, resource)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_config_maps_of_workloads_with_a_preset_are_read() {
        let workload = |namespace: &str, annotations: Value| {
            let spec = json!({
                "containers": [{"envFrom": [{"configMapRef": {"name": "env"}}, {"secretRef": {"name": "secret"}}]}],
                "volumes": [{"configMap": {"name": "file"}}, {"configMap": {"name": "a/b"}}, {"secret": {"secretName": "secret"}}],
            });
            let template = json!({"metadata": {"annotations": annotations}, "spec": spec});
            json!({"metadata": {"namespace": namespace}, "spec": {"template": template}})
        };
        let workloads = [workload("a", json!({keys::PRESET: "loki"})), workload("b", json!({}))];
        assert_eq!(wanted_config_maps(&workloads), [(Some("a"), "env"), (Some("a"), "file")].into());
    }
}
