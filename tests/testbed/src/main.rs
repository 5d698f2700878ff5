//! The programs that the demo and the cluster tests run in pods.

mod connection;
mod hooks;
mod ingester;
mod ledger;
mod mesh;
mod writer;

use clap::Parser;

#[derive(Parser)]
enum Program {
    /// Acknowledge writes, hold them in memory, flush them later, and lose the rest on SIGTERM.
    Ingester(ingester::Settings),
    /// Write to ingesters, receive what they flush, and count the difference.
    Ledger(ledger::Settings),
    /// Stand in for a service mesh's proxy, which refuses clients that lack a credential.
    Mesh(mesh::Settings),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Program::parse() {
        Program::Ingester(settings) => ingester::run(settings).await,
        Program::Ledger(settings) => ledger::run(settings).await,
        Program::Mesh(settings) => mesh::run(settings).await,
    }
}

async fn serve_until_terminated(address: std::net::SocketAddr, routes: axum::Router) -> anyhow::Result<()> {
    use anyhow::Context;
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let listener = tokio::net::TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))?;
    tokio::select! {
        served = axum::serve(listener, routes.into_make_service_with_connect_info::<std::net::SocketAddr>()) => served?,
        _ = terminate.recv() => {}
    }
    Ok(())
}
