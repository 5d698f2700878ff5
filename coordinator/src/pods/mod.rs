//! Calls a pod at its IP address, so that no Service or DNS record has to exist.

mod adopted;
mod application;
mod outside;
mod transport;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drainwell_core::{Endpoint, Kind, ObjectVersion};
use drainwell_protocol::status::Status;
use drainwell_protocol::token::{Action, Claims, ExtraClaims, Signer};
use drainwell_protocol::{PREPARE_PATH, SEAL_PATH};
use http::{Method, StatusCode, header};
use tokio::sync::{Semaphore, watch};

use self::adopted::AdoptedPods;
use self::application::Application;
pub use self::outside::Outside;
pub use self::transport::{Body, Network, PodTransport};
use self::transport::{TIME_LIMIT, excerpt, one_line, request, send_within};
use crate::cache::{Cache, WorkloadKey, other_owner};
use crate::clock::Clock;

/// The most calls at once.
const CALLS: usize = 900;
/// The most characters of a check's result, which lists each failing condition.
const CHECK_LIMIT: usize = 900;

/// Whether the pod did as asked, and its state; or why there is no answer.
pub type Answer = Result<(bool, Status), String>;

pub struct PodClient {
    transport: Arc<dyn PodTransport>,
    signer: watch::Receiver<Arc<Signer>>,
    clock: Clock,
    calls: Semaphore,
    adopted: AdoptedPods,
}

impl PodClient {
    pub fn new(transport: Arc<dyn PodTransport>, signer: watch::Receiver<Arc<Signer>>, clock: Clock) -> Self {
        Self { transport, signer, clock, calls: Semaphore::new(CALLS), adopted: AdoptedPods::default() }
    }

    /// The present key.
    pub fn signer(&self) -> Arc<Signer> {
        self.signer.borrow().clone()
    }

    pub fn public_key(&self) -> String {
        self.signer.borrow().public_key()
    }

    pub async fn call(
        &self,
        cache: &Cache,
        key: &WorkloadKey,
        pod: &ObjectVersion,
        claims: &Claims,
        extra_claims: Option<&ExtraClaims>,
    ) -> Answer {
        let _permit = self.calls.acquire().await;
        let (facts, config) = {
            let store = cache.lock();
            let objects = store.namespace(&key.namespace);
            let facts = objects.pod(&pod.name).filter(|facts| facts.pod.uid() == pod.uid).ok_or("it is gone")?;
            let config = match key.kind {
                Kind::Other if facts.pod.endpoint != Endpoint::Sidecar => Arc::new(other_owner::config(facts)),
                _ => objects.config(key).cloned().unwrap_or_default(),
            };
            (facts.clone(), config)
        };
        let (ip, namespace, clock) = (facts.ip.ok_or("it has no IP address yet")?, &key.namespace, self.clock);
        match &config.settings {
            _ if facts.pod.endpoint == Endpoint::Sidecar => {
                let asks_idle = extra_claims.is_some_and(|extra_claims| extra_claims.hooks.ask_idle);
                let limit = if asks_idle { facts.pod.idle_patience() } else { TIME_LIMIT };
                self.sidecar(SocketAddr::new(ip, facts.admin_port), claims, extra_claims, limit).await
            }
            _ if config.policy.grafana.direct => {
                let (transport, endpoints) = (&*self.transport, &config.policy.grafana);
                Application { transport, clock, ip, namespace, endpoints, claims }.call().await
            }
            Some(settings) => {
                let pod = Outside::new(Arc::clone(&self.transport), namespace, &pod.name, ip);
                Ok(self.adopted.call(adopted::Call { pod, settings, claims, clock }).await)
            }
            None => Err("it has no sidecar".to_owned()),
        }
    }

    async fn sidecar(
        &self,
        api: SocketAddr,
        claims: &Claims,
        extra_claims: Option<&ExtraClaims>,
        limit: Duration,
    ) -> Answer {
        let (method, path) = match claims.action {
            Action::Status => (Method::GET, PREPARE_PATH),
            Action::Prepare => (Method::POST, PREPARE_PATH),
            Action::Seal => (Method::POST, SEAL_PATH),
            Action::Cancel => (Method::DELETE, PREPARE_PATH),
        };
        let token = self.signer.borrow().sign_with(claims, extra_claims);
        let request =
            request(method, api.ip(), api.port(), path).header(header::AUTHORIZATION, format!("Bearer {token}"));
        let (code, body) = send_within(&*self.transport, request, limit).await?;
        // Every field has a default, so any JSON would pass for an open sidecar unless it has to say so.
        let said = serde_json::from_slice::<serde_json::Value>(&body).ok().filter(|body| body["state"].is_string());
        let mut status = said
            .filter(|_| matches!(code.as_u16(), 200 | 409 | 503))
            .and_then(|body| serde_json::from_value::<Status>(body).ok())
            .ok_or_else(|| format!("its sidecar answered {code}: {}", excerpt(&String::from_utf8_lossy(&body))))?;
        let unproven_check = status
            .hooks
            .unproven_check
            .iter_mut()
            .flat_map(|unproven_check| unproven_check.refusal.iter_mut().chain([&mut unproven_check.missing]));
        for text in status.problem.iter_mut().chain(&mut status.hooks.start_problem).chain(unproven_check) {
            *text = excerpt(text);
        }
        if let Some(check) = &mut status.check {
            check.detail = one_line(&check.detail, CHECK_LIMIT);
        }
        Ok((code == StatusCode::OK, status))
    }
}
