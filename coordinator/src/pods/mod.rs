//! Calls a pod at its IP address, so that no Service or DNS record has to exist.

mod application;
mod transport;

use std::net::IpAddr;
use std::sync::Arc;

use drainwell_core::{Endpoint, ObjectVersion};
use drainwell_protocol::status::Status;
use drainwell_protocol::token::{Action, Claims, Signer};
use drainwell_protocol::{ADMIN_PORT, PREPARE_PATH, SEAL_PATH};
use http::{Method, StatusCode, header};
use tokio::sync::{Semaphore, watch};

use self::application::Application;
pub use self::transport::{Network, PodTransport};
use self::transport::{excerpt, request, send};
use crate::cache::{Cache, WorkloadKey};
use crate::clock::Clock;

/// The most calls at once.
const CALLS: usize = 900;

/// Whether the pod did as asked, and its state; or why there is no answer.
pub type Answer = Result<(bool, Status), String>;

pub struct PodClient {
    transport: Arc<dyn PodTransport>,
    signer: watch::Receiver<Arc<Signer>>,
    clock: Clock,
    calls: Semaphore,
}

impl PodClient {
    pub fn new(transport: Arc<dyn PodTransport>, signer: watch::Receiver<Arc<Signer>>, clock: Clock) -> Self {
        Self { transport, signer, clock, calls: Semaphore::new(CALLS) }
    }

    pub fn public_key(&self) -> String {
        self.signer.borrow().public_key()
    }

    pub async fn call(&self, cache: &Cache, key: &WorkloadKey, pod: &ObjectVersion, claims: &Claims) -> Answer {
        let _permit = self.calls.acquire().await;
        let (ip, endpoints) = {
            let store = cache.lock();
            let objects = store.namespace(&key.namespace);
            let facts = objects.pod(&pod.name).filter(|facts| facts.pod.seen.uid == pod.uid).ok_or("it is gone")?;
            let config = objects.config(key).filter(|_| facts.pod.endpoint != Endpoint::Sidecar);
            (facts.ip.ok_or("it has no IP address yet")?, config.map(|config| config.policy.grafana.clone()))
        };
        match endpoints {
            Some(endpoints) => {
                let (transport, namespace) = (&*self.transport, &key.namespace);
                Application { transport, clock: self.clock, ip, namespace, endpoints: &endpoints, claims }.call().await
            }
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
        let request = request(method, ip, ADMIN_PORT, path).header(header::AUTHORIZATION, format!("Bearer {token}"));
        let (code, body) = send(&*self.transport, request).await?;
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
