//! How a request reaches a pod: over the network, or in a simulation by a function call.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::{Request, Response, request};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// A sidecar answers within 4 s even if it is not done.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(6);
const BODY_LIMIT: usize = 64 * 1024;
/// The most characters of a pod's text that reach a status, an Event or the log.
const TEXT_LIMIT: usize = 300;
const TOO_SLOW: &str = "no answer in time";

/// A page of metrics may be long, so an answer comes in pieces.
pub type Body = BoxStream<'static, Result<Bytes, String>>;

/// Carries one request to `http://IP:PORT/PATH`, or the same with `https`. The error says, for people, why there is no answer.
pub trait PodTransport: Send + Sync {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Body>, String>>;
}

/// Through no proxy, and following no redirect. As with the kubelet's probes, any certificate is taken.
pub struct Network(reqwest::Client);

impl Network {
    pub fn new() -> reqwest::Result<Self> {
        let client = reqwest::Client::builder()
            .tls_danger_accept_invalid_certs(true)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .pool_idle_timeout(Duration::from_secs(4));
        client.build().map(Self)
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Body>, String> {
        let request = reqwest::Request::try_from(request).map_err(|error| cause(&error))?;
        let response = self.0.execute(request).await.map_err(|error| cause(&error))?;
        let status = response.status();
        let chunks = stream::try_unfold(response, async |mut response| {
            Ok(response.chunk().await.map_err(|error| cause(&error))?.map(|chunk| (chunk, response)))
        });
        let mut answer = Response::new(chunks.boxed());
        *answer.status_mut() = status;
        Ok(answer)
    }
}

impl PodTransport for Network {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Body>, String>> {
        Box::pin(self.exchange(request))
    }
}

fn cause(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return TOO_SLOW.to_owned();
    }
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

/// The path is a user's text, so the URL's own rules encode it.
pub(super) fn request(method: http::Method, ip: IpAddr, port: u16, path: &str) -> request::Builder {
    let text = format!("http://{}{path}", SocketAddr::new(ip, port));
    let encoded = reqwest::Url::parse(&text).map_or(text, String::from);
    Request::builder().method(method).uri(encoded)
}

/// Sends a request that has no body, within the time limit.
pub(super) async fn send(
    transport: &dyn PodTransport,
    request: request::Builder,
) -> Result<(http::StatusCode, Bytes), String> {
    send_within(transport, request, TIME_LIMIT).await
}

pub(super) async fn send_within(
    transport: &dyn PodTransport,
    request: request::Builder,
    limit: Duration,
) -> Result<(http::StatusCode, Bytes), String> {
    let request = request.body(Bytes::new()).map_err(|error| format!("cannot build the request: {error}"))?;
    let exchange = async {
        let (mut response, mut body) = (transport.send(request).await?, Vec::new());
        while let Some(chunk) = response.body_mut().try_next().await? {
            body.extend_from_slice(&chunk);
            if body.len() > BODY_LIMIT {
                return Err(format!("its answer is longer than {BODY_LIMIT} bytes"));
            }
        }
        Ok((response.status(), body.into()))
    };
    tokio::time::timeout(limit, exchange).await.map_err(|_| TOO_SLOW)?
}

/// The start of a pod's text, on one line.
pub(super) fn excerpt(text: &str) -> String {
    one_line(text, TEXT_LIMIT)
}

pub(super) fn one_line(text: &str, most: usize) -> String {
    text.trim().chars().take(most).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_address_is_bracketed_and_the_path_is_encoded() {
        let request = request(http::Method::GET, "fd00::5".parse().unwrap(), 80, "/a b").body(()).unwrap();
        assert_eq!(request.uri(), "http://[fd00::5]/a%20b");
    }
}
