//! Reopens a closed pod as the coordinator would: a new epoch, the cancel, and only then the label.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use drainwell_coordinator::cli::check::{ReadOptions, Report};
use drainwell_protocol::spec::SidecarSpec;
use drainwell_protocol::token::{Action, Claims, Signer};
use drainwell_protocol::{PREPARE_PATH, keys, parse_epoch};
use http::{Request, header};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Resource};
use crate::install::Install;
use crate::pod::Pod;
use crate::proxy;
use crate::wait::Poll;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub fn is_needed(pod: &Pod) -> bool {
    pod.is_closed() || pod.annotation(keys::RELEASED).is_some()
}

/// The coordinator's key. Only its token reopens a pod that is sealed, or that shares its node's network.
pub async fn signer(cluster: &Cluster, install: &Install) -> anyhow::Result<Signer> {
    let secrets = Resource::new("", "v1", "secrets");
    let secret = cluster.find_in(Some(&install.namespace), secrets, "drainwell-signing-key").await?.unwrap_or_default();
    let key = secret["data"]["key"].as_str().context("the Secret drainwell-signing-key holds no key")?;
    Ok(Signer::from_pkcs8(&BASE64_STANDARD.decode(key)?)?)
}

/// Without a `signer`, the pod gets the cancel that a person would send. `workload` has the hooks of a pod with no sidecar.
pub async fn reopen(
    cluster: &Cluster,
    pod: &Pod,
    workload: Option<Value>,
    signer: Option<&Signer>,
) -> anyhow::Result<()> {
    let epoch = (pod.annotation(keys::EPOCH).map_or(0, parse_epoch) + 1).next_multiple_of(2);
    let forgotten = keys::WRITTEN.iter().chain(keys::REQUESTS).filter(|key| **key != keys::PUBLIC_KEY);
    let mut annotations: Value = forgotten.map(|key| (*key, Value::Null)).collect();
    annotations[keys::EPOCH] = epoch.to_string().into();
    annotations[DELETION_COST] = pod.annotation(keys::SAVED_DELETION_COST).into();
    let write =
        async |metadata: Value| cluster.patch_object(Resource::PODS, &pod.0, &json!({"metadata": metadata})).await;
    write(json!({"uid": pod.uid(), "annotations": annotations})).await?;

    let cancel = async {
        match pod.sidecar() {
            Some(sidecar) => cancel_at_sidecar(cluster, pod, sidecar, epoch, signer).await,
            None => cancel_from_outside(cluster, pod, workload).await,
        }
    };
    tokio::time::timeout(TIME_LIMIT, cancel).await.context("it did not reopen in time")??;
    write(json!({"uid": pod.uid(), "labels": {keys::INGEST: "open"}})).await?;
    Ok(())
}

async fn cancel_at_sidecar(
    cluster: &Cluster,
    pod: &Pod,
    sidecar: &Value,
    epoch: u64,
    signer: Option<&Signer>,
) -> anyhow::Result<()> {
    let args = sidecar["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let port = SidecarSpec::from_container_args(args).map_err(anyhow::Error::msg)?.admin.port;
    let claims =
        Claims { uid: pod.uid().to_owned(), epoch, action: Action::Cancel, delay_ms: 0, restarts: 0, held: false };
    let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(cluster.client.clone(), pod.namespace());
    let mut poll = Poll::within(TIME_LIMIT / 2);
    loop {
        let mut request = Request::delete(PREPARE_PATH).header(header::HOST, "localhost");
        if let Some(signer) = signer {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", signer.sign_with(&claims, None)));
        }
        // The API server's proxy would drop the token.
        let stream =
            pods.portforward(pod.name(), &[port]).await?.take_stream(port).context("the port is not forwarded")?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let status = tokio::select! {
            biased;
            response = sender.send_request(request.body(Empty::<Bytes>::new())?) => response?.status(),
            Err(error) = connection => return Err(error.into()),
        };
        if status.is_success() {
            return Ok(());
        }
        // A 503 means that `on-cancel` has not succeeded yet.
        ensure!(status.is_server_error() && poll.again().await, "its sidecar answered {status}; its log says why");
    }
}

async fn cancel_from_outside(cluster: &Cluster, pod: &Pod, workload: Option<Value>) -> anyhow::Result<()> {
    let mut hooks = None;
    let mut report = Report::of_objects(Vec::new(), workload, None, ReadOptions::default());
    let take = async |finding: &mut drainwell_coordinator::cli::check::Finding| {
        hooks = finding.settings.take().map(|settings| settings.hooks);
        Ok(())
    };
    report.amend(take).await?;
    let Some((hooks, application)) = hooks.zip(proxy::application(cluster, pod)) else {
        bail!("it has no sidecar, and its workload no keys of Drainwell's that say how to undo its prepare")
    };
    ensure!(!hooks.replace_on_cancel, "its on-cancel is replace");
    for entry in hooks.on_cancel.iter() {
        let outcome = application.clone().run(entry.clone()).await;
        ensure!(outcome.ok, "{}", outcome.detail);
    }
    Ok(())
}
