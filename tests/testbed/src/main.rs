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
    /// POST to a path of the ingester in this pod, as a command in a preStop hook might.
    Post { path: String },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Program::parse() {
        Program::Ingester(settings) => ingester::run(settings).await,
        Program::Ledger(settings) => ledger::run(settings).await,
        Program::Mesh(settings) => mesh::run(settings).await,
        Program::Post { path } => {
            connection::Connection::new("127.0.0.1:8080").post(&path, String::new()).await.map(drop)
        }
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
