//! The life of one coordinator replica: bind, fetch its keys, serve and stand for leader, then stop in order.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use kube::{Api, Client};
use prometheus::{IntGauge, Registry, opts};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use super::flags::Flags;
use crate::k8s::lease::{self, Election};
use crate::k8s::signing_key;
use crate::k8s::watch::changes;
use crate::pods::Network;
use crate::replica::{Clock, Environment, Replica, Settings, SidecarTemplate};
use crate::server::health::{self, Stage};
use crate::server::tls::Certificate;
use crate::server::tls::files::Files;
use crate::server::tls::own::Own;
use crate::server::{api, requests, serve};

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    exit_on_panic();
    let stage = watch::Sender::new(Stage::Starting("the signing key"));
    stop_on_signal(stage.clone()).context("cannot listen for signals")?;
    let mut cluster = kube::Config::infer().await.context("cannot find a cluster: run in a pod, or set KUBECONFIG")?;
    // Every write rests on what was last seen, so a failed one is decided again, never resent.
    cluster.default_retry = false;
    if let Some(namespace) = &flags.namespace {
        cluster.default_namespace.clone_from(namespace);
    }
    let client = Client::try_from(cluster.clone()).context("cannot make a Kubernetes client")?;
    let https = bind(flags.https_address, flags.https_port).await?;
    let metrics = bind(flags.metrics_address, flags.metrics_port).await?;
    let identity = flags.identity.clone().unwrap_or_else(default_identity);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, namespace = cluster.default_namespace, "starting");

    let registry = Registry::new();
    let (leading, is_leading) = watch::channel(false);
    report_role(&registry, is_leading.clone())?;
    tokio::spawn(serve(metrics, None, health::router(stage.subscribe(), registry.clone()), std::future::pending()));
    let certificate = keep_certificate(&flags, &client, &registry).await?;
    let keys = async {
        let signer = signing_key::follow(Api::default_namespaced(client.clone())).await;
        advance(&stage, Stage::Starting("the certificate, and its caBundle"));
        certificate.loaded().await;
        signer
    };
    let signer = tokio::select! {
        signer = keys => signer,
        () = stopping(&stage) => return Ok(()),
    };

    let namespaces = flags.scope.namespaces();
    let settings = Settings {
        namespaces: namespaces.clone(),
        options: flags.options,
        identity: identity.clone(),
        sidecar: SidecarTemplate {
            image: flags.sidecar_image,
            resources: flags.sidecar_resources,
            pull_secrets: flags.sidecar_pull_secret,
        },
    };
    let pods = Arc::new(Network::new().context("cannot make the client that calls pods")?);
    let environment =
        Environment { client: client.clone(), clock: Clock::system(), pods, signer, registry: registry.clone() };
    let replica = Replica::new(settings, environment)?;
    let (running, groups) = (replica.clone(), replica.clone());
    let _reconciler = run_on_own_thread(running, is_leading);
    let routes = api::router(&cluster, namespaces, Box::new(move |namespace, name| groups.group(namespace, name)));
    let routes = requests::limit(routes.merge(replica.webhooks()), stage.subscribe(), &registry)?;
    advance(&stage, Stage::Running(Arc::new(move || replica.waiting_for())));

    let leases = Api::default_namespaced(client);
    let election = Election { api: leases.clone(), identity, duration: flags.lease_duration, leading };
    let unlisted = async {
        stopping(&stage).await;
        tokio::time::sleep(flags.shutdown_delay).await;
    };
    tokio::join!(
        election.run(changes(leases, lease::NAME), stopping(&stage)),
        serve(https, Some(certificate.acceptor()), routes, unlisted),
    );
    tracing::info!("stopped");
    Ok(())
}

/// Planning a large workload takes long and cannot yield. On a worker it would hold up the webhooks and the Lease.
/// The replica runs until the sender is dropped.
fn run_on_own_thread(replica: Replica, leading: watch::Receiver<bool>) -> oneshot::Sender<()> {
    let (sender, dropped) = oneshot::channel();
    let run = async move {
        tokio::select! {
            () = replica.run(leading) => {}
            _ = dropped => {}
        }
    };
    tokio::task::spawn_blocking(|| Handle::current().block_on(run));
    sender
}

/// A replica that has lost a task would still look healthy. A new one picks every drain up from the cluster.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
}

fn stop_on_signal(stage: watch::Sender<Stage>) -> std::io::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        stage.send_replace(Stage::Stopping);
    });
    Ok(())
}

fn advance(stage: &watch::Sender<Stage>, next: Stage) {
    stage.send_modify(|stage| {
        if !matches!(stage, Stage::Stopping) {
            *stage = next;
        }
    });
}

async fn stopping(stage: &watch::Sender<Stage>) {
    stage.subscribe().wait_for(|stage| matches!(stage, Stage::Stopping)).await.expect("the caller holds the sender");
}

/// Without an address, listens on both IP versions, or on IPv4 where the kernel has no IPv6.
async fn bind(address: Option<SocketAddr>, port: u16) -> anyhow::Result<TcpListener> {
    let everywhere = || vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let addresses = address.map_or_else(everywhere, |address| vec![address]);
    TcpListener::bind(&addresses[..]).await.with_context(|| format!("cannot listen on {}", addresses[0]))
}

fn default_identity() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "drainwell".to_owned());
    format!("{}-{}", host.trim(), std::process::id())
}

async fn keep_certificate(flags: &Flags, client: &Client, registry: &Registry) -> anyhow::Result<Certificate> {
    let certificate = Certificate::new(registry)?;
    if let Some(folder) = flags.tls_dir.clone() {
        let files = Files { folder, certificate: certificate.clone() };
        files.load().await.context("--tls-dir")?;
        tokio::spawn(files.run());
    } else {
        let own = Own::new(client, &flags.webhook_configuration, flags.certificate_lifetime, certificate.clone());
        tokio::spawn(own.run());
    }
    Ok(certificate)
}

fn report_role(registry: &Registry, mut leading: watch::Receiver<bool>) -> prometheus::Result<()> {
    let build = opts!("drainwell_build_info", "Always 1; the label holds the coordinator's version.");
    let build = IntGauge::with_opts(build.const_label("version", env!("CARGO_PKG_VERSION")))?;
    build.set(1);
    registry.register(Box::new(build))?;
    let leader = IntGauge::new("drainwell_leader", "1 on the replica that acts, 0 on a standby.")?;
    registry.register(Box::new(leader.clone()))?;
    tokio::spawn(async move {
        while leading.changed().await.is_ok() {
            leader.set(i64::from(*leading.borrow_and_update()));
        }
    });
    Ok(())
}
