//! Makes one HTTP call to the application, on a connection of its own.

use std::net::IpAddr;

use bytes::Bytes;
use drainwell_protocol::hooks::{Gatherer, Request, Variables};
use http::{HeaderName, HeaderValue, header};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::address::Address;
use crate::application::Application;

/// None of these quotes the request or the answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Variable(String),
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
    let mut message = build(request, variables, gatherer.wants_metrics())?;
    let stream = Application::new(Address { ip: None, port: request.port }, pod_ips).connect().await?;
    let peer = stream.peer_addr()?;
    let host = HeaderValue::try_from(peer.to_string()).map_err(http::Error::from)?;
    message.headers_mut().entry(header::HOST).or_insert(host);
    if request.tls {
        exchange(super::tls::connect(stream, peer.ip()).await.map_err(Error::Tls)?, message, gatherer).await
    } else {
        exchange(stream, message, gatherer).await
    }
}

fn build(request: &Request, variables: &Variables, wants_metrics: bool) -> Result<http::Request<Full<Bytes>>, Error> {
    let body = request.body(variables).map_err(Error::Variable)?;
    let mut message = http::Request::builder()
        .method(request.method)
        .uri(request.path(variables).map_err(Error::Variable)?)
        .header(header::USER_AGENT, concat!("drainwell-sidecar/", env!("CARGO_PKG_VERSION")))
        .header(header::ACCEPT, if wants_metrics { "text/plain;version=0.0.4" } else { "*/*" })
        .header(header::CONNECTION, "close");
    if !body.is_empty() || !matches!(request.method, "GET" | "HEAD") {
        message = message.header(header::CONTENT_LENGTH, body.len());
    }
    let mut message = message.body(Full::from(body))?;
    for (name, value) in request.headers(variables).map_err(Error::Variable)? {
        let name = HeaderName::try_from(name).map_err(http::Error::from)?;
        message.headers_mut().insert(name, HeaderValue::try_from(value).map_err(http::Error::from)?);
    }
    Ok(message)
}

/// Reads the answer to its end: an application may send its status first and then do the work.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    message: http::Request<Full<Bytes>>,
    gatherer: &mut Gatherer,
) -> Result<u16, Error> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let answer = async {
        let mut response = sender.send_request(message).await?;
        while let Some(frame) = response.frame().await {
            if let Some(data) = frame?.data_ref() {
                gatherer.feed(data);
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
