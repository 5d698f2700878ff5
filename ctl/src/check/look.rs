//! `check WORKLOAD --preset NAME`: what opting in would mean for a running workload. It changes nothing, and needs
//! nothing of Drainwell in the cluster.

use anyhow::{Context, bail};
use clap::Args;
use drainwell_coordinator::cli::check::{Finding, Report};
use drainwell_core::WorkloadConfig;
use drainwell_protocol::hooks::{Entry, Handler, Reading, Verdict};
use drainwell_protocol::keys;
use futures::StreamExt;
use serde_json::{Value, json};

use super::{Flags, WORKLOADS, as_manifest, coordinator_namespace, neighbours};
use crate::cluster::{Cluster, Error, Resource, Right};
use crate::flags::quoted;
use crate::pod::Pod;
use crate::proxy;
use crate::target::Target;

const READERS: usize = 16;

#[derive(Debug, Args)]
pub struct Keys {
    /// Look at a running workload as if it had opted in with this preset
    #[arg(long, value_name = "PRESET", conflicts_with_all = ["filename", "all_namespaces"])]
    preset: Option<String>,
    /// The same with a key, such as delay=5m; may be repeated
    #[arg(long = "key", value_name = "NAME=VALUE", value_parser = key, conflicts_with_all = ["filename", "all_namespaces"])]
    others: Vec<(String, String)>,
}

fn key(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE, as in delay=5m")?;
    let name = name.trim();
    Ok((format!("{}{}", keys::PREFIX, name.strip_prefix(keys::PREFIX).unwrap_or(name)), value.to_owned()))
}

impl Keys {
    pub fn are_given(&self) -> bool {
        self.preset.is_some() || !self.others.is_empty()
    }

    /// The merge patch that opts in. A change of the policy restarts no pod, so those keys go on the workload.
    fn patch(&self, has_a_policy: bool) -> Value {
        let mut patch = json!({"spec": {"template": {"metadata": {"labels": {keys::ENABLED: "true"}}}}});
        let preset = self.preset.iter().map(|name| (keys::PRESET, name));
        for (key, value) in preset.chain(self.others.iter().map(|(key, value)| (key.as_str(), value))) {
            let holder =
                if has_a_policy && keys::POLICY.contains(&key) { &mut patch } else { &mut patch["spec"]["template"] };
            holder["metadata"]["annotations"][key] = value.as_str().into();
        }
        patch
    }
}

pub(super) async fn run(cluster: &Cluster, flags: &Flags) -> anyhow::Result<Report> {
    let words: Vec<_> = flags.files.iter().map(|word| word.to_string_lossy()).collect();
    let target = match &words[..] {
        [one] => Target::parse(one, None),
        [kind, name] => Target::parse(kind, Some(name)),
        _ => Err("with --preset or --key, name one running workload, such as deploy/vmagent".to_owned()),
    };
    let running = find(cluster, &target.map_err(anyhow::Error::msg)?).await?;
    let (kind, name) = (text(&running["kind"]).to_lowercase(), text(&running["metadata"]["name"]));
    if let Some(source) = running["spec"]["workloadRef"]["name"].as_str() {
        bail!("{kind}/{name} takes its pod template from deployment/{source}; look at that");
    }
    let (patch, mut opted_in) = (flags.keys.patch(kind != "daemonset"), running.clone());
    json_patch::merge(&mut opted_in, &patch);
    let objects = neighbours(cluster, std::slice::from_ref(&opted_in), false).await?;
    let coordinator = coordinator_namespace(cluster).await;
    let mut report = Report::of_objects(objects, Some(opted_in), coordinator.as_deref(), flags.options);
    let add = async |finding: &mut Finding| {
        skip_without_right(try_pod(cluster, &running, finding).await, "no new pod was tried", finding)?;
        skip_without_right(read_pods(cluster, &running, finding).await, "no pod was read", finding)?;
        finding.warnings.extend(match &finding.keeps_old_pods {
            Some(why) if finding.errors.is_empty() => Some(format!(
                "its running pods cannot be drained from outside, since its {why}; they are kept until you run kubectl \
                 drainwell force {kind}/{name} --without-sidecar --reason TEXT"
            )),
            Some(_) | None => None,
        });
        let place = format!("-n {}{}", cluster.namespace, cluster.selection);
        finding.explanation.push("To opt in, put this in its manifest, or run:".to_owned());
        finding
            .explanation
            .push(format!("  kubectl patch {kind}/{name} {place} --type merge -p {}", quoted(&patch.to_string())));
        Ok(())
    };
    report.amend(add).await?;
    Ok(report)
}

async fn find(cluster: &Cluster, target: &Target) -> anyhow::Result<Value> {
    let is_meant = |kind: &str| !kind.ends_with("Job") && (target.kind.is_none() || target.is(&kind.to_lowercase()));
    let mut found = Vec::new();
    for (kind, resource, _) in WORKLOADS.into_iter().filter(|(kind, ..)| is_meant(kind)) {
        match cluster.find(resource, &target.name).await {
            Err(Error::NotInstalled(_) | Error::MissingRight { .. }) if target.kind.is_none() => {}
            object => found.extend(object?.map(|object| as_manifest(object, kind, resource))),
        }
    }
    if found.len() > 1 {
        bail!("several workloads are named {target}; give the kind too");
    }
    found.pop().with_context(|| {
        format!(
            "there is no StatefulSet, Deployment, Rollout or DaemonSet {target} in the namespace {}",
            cluster.namespace
        )
    })
}

fn skip_without_right(result: Result<(), Error>, consequence: &str, finding: &mut Finding) -> Result<(), Error> {
    match result {
        Err(error @ Error::MissingRight { .. }) => finding.warnings.push(format!("{consequence}: {error}")),
        other => other?,
    }
    Ok(())
}

/// Lets Pod Security, quotas and policy engines answer for themselves. A pod without the sidecar is the control.
async fn try_pod(cluster: &Cluster, workload: &Value, finding: &mut Finding) -> Result<(), Error> {
    let Some(injected) = &finding.pod else { return Ok(()) };
    let refusal = async |template: &Value| match cluster.dry_run(Resource::PODS, &as_pod(template, workload)).await {
        Ok(_) => Ok(None),
        Err(Error::Refused { message, .. }) => Ok(Some(message)),
        Err(error) => Err(error),
    };
    match refusal(injected).await? {
        None => finding.explanation.push("The cluster admits a pod with the sidecar.".to_owned()),
        Some(why) if refusal(&workload["spec"]["template"]).await?.is_some() => {
            finding.warnings.push(format!("a further pod is refused, with the sidecar or without: {why}"));
        }
        Some(why) => finding.errors.push(format!("a pod with the sidecar is refused: {why}")),
    }
    Ok(())
}

/// It has its sidecar already, so it goes without the label that would call a coordinator.
fn as_pod(template: &Value, workload: &Value) -> Value {
    let mut pod = template.clone();
    let name = format!("{}-", text(&workload["metadata"]["name"]));
    let metadata = json!({"name": null, "generateName": name, "labels": {keys::ENABLED: null}});
    json_patch::merge(&mut pod, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
    let claims =
        workload["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten().map(|it| &it["metadata"]["name"]);
    let claims = claims.map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    pod["spec"]["volumes"] = pod["spec"]["volumes"].as_array().into_iter().flatten().cloned().chain(claims).collect();
    pod
}

/// Reads the conditions that need neither a sidecar nor a prepare, and that only ask.
async fn read_pods(cluster: &Cluster, workload: &Value, finding: &mut Finding) -> Result<(), Error> {
    let Some(settings) = &finding.settings else { return Ok(()) };
    let mut readable = Vec::new();
    for entry in settings.hooks.drained_when.iter() {
        match why_unreadable(entry) {
            Some(why) => finding.explanation.push(format!("{} is not read here: it {why}.", entry.handler)),
            None => readable.push(entry.clone()),
        }
    }
    if readable.is_empty() {
        finding.explanation.push(format!("With no {} to read, nothing shows what its pods hold.", keys::DRAINED_WHEN));
        return Ok(());
    }
    cluster.require(Right::PROXY).await?;
    let pods = Pod::list(cluster, Some(&cluster.namespace), &crate::pod::selector(workload)).await?;
    let read = async |pod: &Pod| {
        let holds = match proxy::application(cluster, pod) {
            Some(application) => describe(&application.read(&readable).await),
            None => "has not started".to_owned(),
        };
        format!("  {} {holds}", pod.name())
    };
    finding.explanation.push(if pods.is_empty() { "It has no pod now." } else { "If its pods went now:" }.to_owned());
    finding.explanation.extend(futures::stream::iter(&pods).map(read).buffered(READERS).collect::<Vec<_>>().await);
    Ok(())
}

fn why_unreadable(entry: &Entry) -> Option<String> {
    WorkloadConfig::needs_a_sidecar(entry).or_else(|| match &entry.handler {
        _ if !entry.is_early() => Some("comes after on-prepare".to_owned()),
        Handler::Http(request) if !matches!(request.method, "GET" | "HEAD") => {
            Some("might change something".to_owned())
        }
        _ => None,
    })
}

fn describe(readings: &[Reading]) -> String {
    let with =
        |verdict| readings.iter().filter(|it| it.verdict == verdict).map(|it| it.detail.as_str()).collect::<Vec<_>>();
    let (words, mut details) = match (with(Verdict::Fails), with(Verdict::Unknown)) {
        (failing, _) if !failing.is_empty() => ("would lose what it holds", failing),
        (_, unknown) if !unknown.is_empty() => ("cannot be judged", unknown),
        _ => ("passes its check", with(Verdict::Holds)),
    };
    details.dedup();
    format!("{words}: {}", details.join("; "))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
