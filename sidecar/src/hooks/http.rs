//! Makes one HTTP call to the application, on a connection of its own.

use std::net::IpAddr;

use bytes::Bytes;
use drainwell_protocol::held::Probe;
use drainwell_protocol::hooks::{Gatherer, Request, Variables};
use http::{HeaderValue, header};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::address::Address;
use crate::application::Application;

/// None of these quotes the request or the answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Message(String),
    #[error(transparent)]
    Connect(#[from] std::io::Error),
    #[error("the TLS handshake failed: {0}")]
    Tls(#[source] std::io::Error),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
}

/// Feeds the answer's body to the gatherer, and returns its status.
pub async fn call(
    request: &Request,
    variables: &Variables,
    pod_ips: &[IpAddr],
    gatherer: &mut Gatherer,
) -> Result<u16, Error> {
    let message = request.message(variables, gatherer.wants_metrics()).map_err(Error::Message)?.map(Full::from);
    let stream = Application::new(Address { ip: None, port: request.port }, pod_ips).connect().await?;
    send(stream, request.tls, message, |data| gatherer.feed(data)).await
}

/// Repeats a probe of the kubelet's. Only a refusal counts as a failure: on a busy node a healthy answer may be slow.
pub async fn probe_fails(probe: &Probe, pod_ips: &[IpAddr]) -> bool {
    let stream = match Application::new(Address { ip: None, port: probe.port }, pod_ips).connect().await {
        Ok(stream) => stream,
        Err(error) => return error.kind() == std::io::ErrorKind::ConnectionRefused,
    };
    let Some(get) = &probe.http else { return false };
    let headers = get.http_headers.iter();
    let message = headers.fold(http::Request::get(get.target()), |message, it| message.header(&it.name, &it.value));
    let Ok(message) = message.body(Full::default()) else { return false };
    send(stream, get.uses_tls(), message, |_| ()).await.is_ok_and(|status| status >= 400)
}

async fn send(
    stream: TcpStream,
    uses_tls: bool,
    mut message: http::Request<Full<Bytes>>,
    feed: impl FnMut(&[u8]),
) -> Result<u16, Error> {
    let peer = stream.peer_addr()?;
    let host = HeaderValue::try_from(peer.to_string()).map_err(http::Error::from)?;
    message.headers_mut().entry(header::HOST).or_insert(host);
    if uses_tls {
        exchange(super::tls::connect(stream, peer.ip()).await.map_err(Error::Tls)?, message, feed).await
    } else {
        exchange(stream, message, feed).await
    }
}

/// Reads the answer to its end: an application may send its status first and then do the work.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    message: http::Request<Full<Bytes>>,
    mut feed: impl FnMut(&[u8]),
) -> Result<u16, Error> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let answer = async {
        let mut response = sender.send_request(message).await?;
        while let Some(frame) = response.frame().await {
            if let Some(data) = frame?.data_ref() {
                feed(data);
            }
        }
        Ok(response.status().as_u16())
    };
    // The connection's errors also reach the request, so it only has to be driven.
    let drive = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        status = answer => status,
        never = drive => never,
    }
}
