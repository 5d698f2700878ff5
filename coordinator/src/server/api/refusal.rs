//! Every way in which the API says no.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

use crate::causes::with_causes;

const ROUTE: &str = "/v1/namespaces/NAMESPACE/{statefulsets,deployments,rollouts,daemonsets,jobs,replicasets,pods,drains}/NAME/prepare-downscale";

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn no_route() -> Self {
        Self::not_found(format!("no such path; the API is {ROUTE}"))
    }

    pub fn bad_method() -> Self {
        let message = "use GET to see the drain, DELETE to cancel it, or POST to start it again".to_owned();
        Self { status: StatusCode::METHOD_NOT_ALLOWED, message }
    }

    pub fn bad_name(what: &str, name: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message: format!("{name:?} cannot be the name of a {what}") }
    }

    pub fn no_token() -> Self {
        let message = "send a Kubernetes token as `Authorization: Bearer TOKEN`; `kubectl create token SERVICE-ACCOUNT` makes one";
        Self { status: StatusCode::UNAUTHORIZED, message: message.to_owned() }
    }

    pub fn not_found(message: String) -> Self {
        Self { status: StatusCode::NOT_FOUND, message }
    }

    pub fn timeout() -> Self {
        let message = "Kubernetes did not answer in time; repeating the call is safe".to_owned();
        Self { status: StatusCode::GATEWAY_TIMEOUT, message }
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        let (status, message) = match &error {
            kube::Error::Api(status) if status.code == 401 => {
                (StatusCode::UNAUTHORIZED, "Kubernetes does not accept this token; it may have expired".to_owned())
            }
            kube::Error::Api(status) if status.is_forbidden() => (
                StatusCode::FORBIDDEN,
                format!("{}; the role `view` lets one see a drain, and `edit` change it", status.message),
            ),
            kube::Error::Api(status) if status.is_not_found() => (StatusCode::NOT_FOUND, status.message.clone()),
            _ => (
                StatusCode::BAD_GATEWAY,
                format!("the call to Kubernetes failed, and repeating it is safe: {}", with_causes(&error)),
            ),
        };
        Self { status, message }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({"error": self.message}))).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
