//! Finds out whether the API server can reach the webhooks, which nothing else shows until a pod is refused.
//!
//! It asks for a dry run of something harmless that one webhook sees, and looks for that webhook's refusal.

use std::time::Duration;

use anyhow::bail;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep};

use crate::k8s::in_time;
use crate::webhooks::INSTALL_CHECK_ANSWER;

/// The chart's webhook selects on this.
const LABEL: &str = "drainwell.dev/install-check";
const PAUSE: Duration = Duration::from_secs(1);

pub async fn run(client: Client, namespace: Option<&str>, limit: Duration) -> anyhow::Result<()> {
    let leases = Api::<Lease>::namespaced(client.clone(), namespace.unwrap_or(client.default_namespace()));
    let metadata = ObjectMeta {
        name: Some("drainwell-install-check".to_owned()),
        labels: Some([(LABEL.to_owned(), "true".to_owned())].into()),
        ..ObjectMeta::default()
    };
    let (probe, dry_run) = (Lease { metadata, spec: None }, PostParams { dry_run: true, field_manager: None });
    let deadline = Instant::now() + limit;
    loop {
        let why = match in_time(leases.create(&dry_run, &probe)).await {
            Ok(_) => "it called no webhook".to_owned(),
            Err(error) => error.to_string(),
        };
        if why.contains(INSTALL_CHECK_ANSWER) {
            println!("The API server reaches the webhooks.");
            return Ok(());
        }
        if Instant::now() >= deadline {
            bail!(
                "the API server cannot reach Drainwell's webhooks, so no labelled pod can be created: {why}\n{}",
                advice(&why)
            );
        }
        sleep(PAUSE).await;
    }
}

fn advice(why: &str) -> &'static str {
    if !why.contains("failed calling webhook") {
        "Check that the chart is installed in this namespace, with its webhook configurations and its Role."
    } else if why.contains("x509") {
        "The API server does not trust the coordinator's certificate; check tls.secretName and tls.caBundle."
    } else {
        "If the coordinator's pods are not Ready, see why. If they are, the network is in the way. Behind a firewall, \
         as in a private GKE cluster, open their port or set webhooks.port=10250. Where the API server has no route to \
         pods, as on EKS with an overlay network, set coordinator.hostNetwork=true."
    }
}
