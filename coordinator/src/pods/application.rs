//! Calls the prepare endpoints of an application that has no sidecar. It gets no token, and no redirect is followed.

use std::net::IpAddr;

use drainwell_core::compat::CompatPolicy;
use drainwell_core::compat::endpoints::{self, Url};
use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::{Action, Claims};
use http::{Method, StatusCode};

use super::Answer;
use super::transport::{PodTransport, excerpt, request, send};
use crate::clock::Clock;

pub(super) struct Application<'a> {
    pub transport: &'a dyn PodTransport,
    pub clock: Clock,
    pub ip: IpAddr,
    pub namespace: &'a str,
    pub endpoints: &'a CompatPolicy,
    pub claims: &'a Claims,
}

impl Application<'_> {
    pub async fn call(&self) -> Answer {
        match self.claims.action {
            // These endpoints promise only POST and DELETE; a repeated POST keeps the timestamp.
            Action::Status | Action::Prepare => self.prepare().await.map(|status| (true, status)),
            Action::Seal => self.seal().await,
            Action::Cancel => self.cancel().await,
        }
    }

    async fn prepare(&self) -> Result<Status, String> {
        let Some(delayed) = &self.endpoints.delayed else {
            return Ok(endpoints::in_state(self.claims, State::Draining));
        };
        let reply = self.request(Method::POST, delayed).await?;
        if !reply.code.is_success() {
            return Err(reply.text);
        }
        let body = serde_json::from_slice::<serde_json::Value>(&reply.body).unwrap_or_default();
        endpoints::draining(self.claims, body["timestamp"].as_u64().unwrap_or(0), self.clock.wall())
    }

    /// With no seal to rely on, the timestamp is read once more just before the pod is let go.
    async fn seal(&self) -> Answer {
        let status = self.prepare().await?;
        if !endpoints::may_seal(self.claims, &status) {
            return Ok((false, status));
        }
        if let Some(marker) = &self.endpoints.marker {
            let reply = self.request(Method::POST, marker).await?;
            if !reply.code.is_success() {
                return Ok((false, Status { problem: Some(reply.text), ..status }));
            }
        }
        Ok((true, Status { state: State::Sealed, ..status }))
    }

    /// A 409, with which an application says that a person has locked its state, is retried like any refusal.
    async fn cancel(&self) -> Answer {
        let mut refusal = self.clear_marker().await?;
        if let Some(delayed) = self.endpoints.delayed.as_ref().filter(|_| refusal.is_none()) {
            refusal = Some(self.request(Method::DELETE, delayed).await?).filter(|reply| !reply.code.is_success());
        }
        let Some(reply) = refusal else { return Ok((true, endpoints::in_state(self.claims, State::Open))) };
        let reopening = endpoints::in_state(self.claims, State::Reopening);
        Ok((false, Status { permanent: reply.is_unsupported(), problem: Some(reply.text), ..reopening }))
    }

    /// The refusal, if the marker may still be set.
    async fn clear_marker(&self) -> Result<Option<Reply>, String> {
        // A pod that was never closed was never marked.
        let Some(marker) = self.endpoints.marker.as_ref().filter(|_| self.claims.epoch > 0) else { return Ok(None) };
        let state = self.request(Method::GET, marker).await?;
        // Mimir with ingest storage refuses every DELETE here.
        if state.body.trim_ascii() == b"unset" {
            return Ok(None);
        }
        let reply = self.request(Method::DELETE, marker).await?;
        // An endpoint that takes only POST must not keep every cancelled pod closed.
        let takes_only_post = state.is_unsupported() && reply.is_unsupported();
        Ok(Some(reply).filter(|reply| !reply.code.is_success() && !takes_only_post))
    }

    async fn request(&self, method: Method, to: &Url) -> Result<Reply, String> {
        // Mimir's cluster validation expects the namespace here.
        let request = request(method.clone(), self.ip, to.port, &to.path).header("X-Cluster", self.namespace);
        let (code, body) = send(self.transport, request).await?;
        let text = excerpt(&format!("{method} {} answered {code}", to.path));
        Ok(Reply { code, body, text })
    }
}

struct Reply {
    code: StatusCode,
    body: bytes::Bytes,
    /// The exchange in words, should it have failed. Others may read those, so the body is left out.
    text: String,
}

impl Reply {
    fn is_unsupported(&self) -> bool {
        matches!(self.code, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED)
    }
}
