//! The HTTP that a pod speaks: the sidecar's API, or without one the application's own endpoints.

use std::net::Ipv4Addr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use drainwell_protocol::machine::Task;
use drainwell_protocol::token::{Claims, ExtraClaims};
use http::{Method, Request, StatusCode, header};
use serde_json::{Value, json};

use crate::coordinator::Sent;
use crate::manifests::{DELAYED_PATH, MARKER_PATH};
use crate::world::{Sim, World};

const FIRST_ADDRESS: u32 = Ipv4Addr::new(10, 0, 0, 0).to_bits();

pub fn address_of(pod: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(FIRST_ADDRESS + u32::try_from(pod).expect("a schedule is short"))
}

impl Sim {
    /// `None` if the connection fails.
    pub async fn call_pod(self, request: Arc<Request<Bytes>>, sent: Arc<Sent>) -> Option<(StatusCode, String)> {
        let address: Ipv4Addr = request.uri().host()?.parse().ok()?;
        let id = (address.to_bits() - FIRST_ADDRESS) as usize;
        let answer = {
            let mut world = self.lock();
            if world.now() < world.containers[&id].cut_off_until {
                return None;
            }
            if !world.pod(id)?.has_sidecar() {
                return world.call_application(id, request.method(), request.uri().path());
            }
            let (claims, extra_claims) = message(&request);
            world.tell_sidecar(id, &extra_claims);
            world.call_sidecar(id, &claims, &sent)?
        };
        answer.await.ok()
    }
}

/// The signature is not verified, which would take longer than all else that a call does.
fn message(request: &Request<Bytes>) -> (Claims, ExtraClaims) {
    let token = request.headers()[header::AUTHORIZATION].to_str().expect("a token is text");
    let json = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).expect("a token has three parts"));
    let mut json: Value = serde_json::from_slice(&json.expect("its claims are base64")).expect("they are JSON");
    let extra_claims = serde_json::from_value(json["attachment"].take()).unwrap_or_default();
    (serde_json::from_value(json).expect("they are claims"), extra_claims)
}

impl World {
    fn call_application(&mut self, id: usize, method: &Method, path: &str) -> Option<(StatusCode, String)> {
        let (now, scenario, name) = (self.now(), self.scenario, self.pod(id)?.name.clone());
        let start = self.wall(0) - now;
        let application = &mut self.containers_of(id).application;
        if !application.is_up() {
            return None;
        }
        let is_done = match (method.as_str(), path) {
            ("POST", DELAYED_PATH | "/prepare") => application.run(Task::OnPrepare(0), &scenario, now),
            ("DELETE", DELAYED_PATH) | ("POST", "/cancel") => application.run(Task::OnCancel(0), &scenario, now),
            ("POST", MARKER_PATH | "/seal") => application.run(Task::OnSeal(0), &scenario, now),
            ("GET", "/drained") => application.run(Task::Check, &scenario, now),
            ("GET" | "DELETE", MARKER_PATH) => true,
            _ => return Some((StatusCode::NOT_FOUND, String::new())),
        };
        let body = match path {
            DELAYED_PATH => {
                json!({"timestamp": application.last_write().map_or(0, |at| (start + at) / 1000)}).to_string()
            }
            _ if application.is_sealed() => "set".to_owned(),
            _ => "unset".to_owned(),
        };
        trace!(self, "the application of {name} answers {method} {path}: done={is_done} {body}");
        self.check_pod(id);
        Some((if is_done { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR }, body))
    }
}
