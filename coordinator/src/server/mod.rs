//! Accepts HTTP and HTTPS connections, within limits, and stops without dropping a request.

pub mod api;
pub mod health;
pub mod requests;
pub mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::causes::with_causes;

/// Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 1024;
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// From connecting to the end of the TLS handshake, or to the first byte of a plain request.
const GREETING_LIMIT: Duration = Duration::from_secs(10);
/// hyper counts idle time too. The API server drops an idle connection after 90 s; closing one first could race with
/// its next admission.
const HEAD_LIMIT: Duration = Duration::from_secs(100);
const FINISH_LIMIT: Duration = Duration::from_secs(10);

/// Serves until `stop`, and then lets requests in flight finish. HTTP/1.1 only, which is what API servers use for webhooks.
pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router, stop: impl Future<Output = ()>) {
    let connections = GracefulShutdown::new();
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accept = async {
        loop {
            let permit = room.clone().acquire_owned().await.expect("the semaphore is never closed");
            match listener.accept().await {
                Ok((stream, _)) => {
                    let connection = greet(stream, tls.clone(), router.clone(), connections.watcher());
                    tokio::spawn(async move {
                        connection.await;
                        drop(permit);
                    });
                }
                Err(error) => {
                    tracing::warn!(error = with_causes(&error), "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = stop => {}
    }
    drop(listener);
    if timeout(FINISH_LIMIT, connections.shutdown()).await.is_err() {
        tracing::warn!("stopping with connections still open");
    }
}

async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, watcher: Watcher) {
    // Fails only for a connection that is already gone.
    stream.set_nodelay(true).ok();
    if let Some(tls) = tls {
        match timeout(GREETING_LIMIT, tls.accept(stream)).await {
            Ok(Ok(stream)) => answer(stream, router, watcher).await,
            Ok(Err(error)) => tracing::debug!(error = with_causes(&error), "TLS handshake failed"),
            Err(_) => tracing::debug!("TLS handshake timed out"),
        }
    } else if timeout(GREETING_LIMIT, stream.readable()).await.is_ok() {
        answer(stream, router, watcher).await;
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router, watcher: Watcher) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_LIMIT)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    if let Err(error) = watcher.watch(connection).await {
        tracing::debug!(error = with_causes(&error), "connection failed");
    }
}
