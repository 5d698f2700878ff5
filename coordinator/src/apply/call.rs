//! Calls a pod at its IP address, so that no Service or DNS record has to exist.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use drainwell_core::{Endpoint, Seen};
use drainwell_protocol::status::Status;
use drainwell_protocol::token::{Action, Claims, Signer};
use drainwell_protocol::{ADMIN_PORT, PREPARE_PATH, SEAL_PATH};
use reqwest::{Method, RequestBuilder, StatusCode};
use tokio::sync::{Semaphore, watch};

use super::application;
use crate::observe::{Key, View};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// A sidecar answers within 4 s even if it is not done.
const TIME_LIMIT: Duration = Duration::from_secs(6);
const BODY_LIMIT: usize = 64 * 1024;
/// The most characters of a pod's text that reach a status, an Event or the log.
const TEXT_LIMIT: usize = 300;
const CALLS: usize = 900;

/// Whether the pod did as asked, and its state; or why there is no answer.
pub type Answer = Result<(bool, Status), String>;

pub struct Caller {
    client: reqwest::Client,
    signer: watch::Receiver<Arc<Signer>>,
    calls: Semaphore,
}

impl Caller {
    pub fn new(signer: watch::Receiver<Arc<Signer>>) -> reqwest::Result<Self> {
        let client = reqwest::Client::builder()
            // Pods speak plain HTTP, and the image has no root certificates to load.
            .tls_certs_only([])
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .timeout(TIME_LIMIT)
            .pool_idle_timeout(Duration::from_secs(4))
            .build()?;
        Ok(Self { client, signer, calls: Semaphore::new(CALLS) })
    }

    pub fn public_key(&self) -> String {
        self.signer.borrow().public_key()
    }

    pub async fn call(&self, view: &View, key: &Key, pod: &Seen, claims: &Claims) -> Answer {
        let _permit = self.calls.acquire().await;
        let (ip, endpoints) = {
            let cache = view.lock();
            let space = cache.space(&key.namespace);
            let facts = space.pod(&pod.name).filter(|facts| facts.pod.seen.uid == pod.uid).ok_or("it is gone")?;
            let config = space.config(key).filter(|_| facts.pod.endpoint != Endpoint::Sidecar);
            (facts.ip.ok_or("it has no IP address yet")?, config.map(|config| config.policy.grafana.clone()))
        };
        match endpoints {
            Some(endpoints) => application::call(&self.client, ip, &key.namespace, &endpoints, claims).await,
            None => self.sidecar(ip, claims).await,
        }
    }

    async fn sidecar(&self, ip: IpAddr, claims: &Claims) -> Answer {
        let (method, path) = match claims.action {
            Action::Status => (Method::GET, PREPARE_PATH),
            Action::Prepare => (Method::POST, PREPARE_PATH),
            Action::Seal => (Method::POST, SEAL_PATH),
            Action::Cancel => (Method::DELETE, PREPARE_PATH),
        };
        let token = self.signer.borrow().sign(claims);
        let (code, body) = send(self.client.request(method, url(ip, ADMIN_PORT, path)).bearer_auth(token)).await?;
        // Every field has a default, so any JSON would pass for an open sidecar unless it has to say so.
        let said = serde_json::from_slice::<serde_json::Value>(&body).ok().filter(|body| body["state"].is_string());
        let mut status = said
            .filter(|_| matches!(code.as_u16(), 200 | 409 | 503))
            .and_then(|body| serde_json::from_value::<Status>(body).ok())
            .ok_or_else(|| format!("its sidecar answered {code}: {}", excerpt(&String::from_utf8_lossy(&body))))?;
        for text in status.problem.iter_mut().chain(status.check.iter_mut().map(|check| &mut check.detail)) {
            *text = excerpt(text);
        }
        Ok((code == StatusCode::OK, status))
    }
}

pub(super) fn url(ip: IpAddr, port: u16, path: &str) -> String {
    format!("http://{}{path}", SocketAddr::new(ip, port))
}

pub(super) async fn send(request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), String> {
    let mut response = request.send().await.map_err(|error| cause(&error))?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| cause(&error))? {
        body.extend_from_slice(&chunk);
        if body.len() > BODY_LIMIT {
            return Err(format!("its answer is longer than {BODY_LIMIT} bytes"));
        }
    }
    Ok((response.status(), body))
}

fn cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    if error.is_timeout() {
        "no answer in time".to_owned()
    } else {
        chain.last().map(ToString::to_string).unwrap_or_default()
    }
}

/// The start of a pod's text, on one line.
pub(super) fn excerpt(text: &str) -> String {
    text.trim().chars().take(TEXT_LIMIT).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_pod_is_called_at_its_bracketed_address() {
        let url = reqwest::Url::parse(&url("fd00::5".parse().unwrap(), ADMIN_PORT, PREPARE_PATH)).unwrap();
        assert_eq!(url.as_str(), "http://[fd00::5]:9820/prepare-downscale");
    }
}
