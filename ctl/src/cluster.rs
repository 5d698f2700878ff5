//! Requests to the API server: on plain JSON, each with a limit, and with errors that name a missing right.

use std::cell::Cell;
use std::time::Duration;

use drainwell_coordinator::causes::with_causes;
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::flags::Connection;
use crate::kubeconfig;

const REQUEST_LIMIT: Duration = Duration::from_secs(30);
const ANSWER_LIMIT: usize = 256 << 20;
const PAGE: usize = 250;
const LIST_LIMIT: usize = 200_000;
/// The `Date` header has whole seconds, and takes time to arrive. A difference below this says nothing.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(3);

/// A kind of object, as RBAC and URLs name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

impl Resource {
    pub const DRAINS: Self = Self::new("drainwell.dev", "v1alpha1", "drains");
    pub const DEPLOYMENTS: Self = Self::new("apps", "v1", "deployments");
    pub const NAMESPACES: Self = Self::new("", "v1", "namespaces");
    pub const PODS: Self = Self::new("", "v1", "pods");
    pub const REPLICA_SETS: Self = Self::new("apps", "v1", "replicasets");
    pub const DAEMON_SETS: Self = Self::new("apps", "v1", "daemonsets");
    pub const ROLLOUTS: Self = Self::new("argoproj.io", "v1alpha1", "rollouts");
    pub const SERVICES: Self = Self::new("", "v1", "services");
    pub const STATEFUL_SETS: Self = Self::new("apps", "v1", "statefulsets");

    pub const fn new(group: &'static str, version: &'static str, plural: &'static str) -> Self {
        Self { group, version, plural }
    }

    pub fn path(self, namespace: Option<&str>) -> String {
        let Self { group, version, plural } = self;
        let api = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        match namespace {
            Some(namespace) => format!("{api}/namespaces/{namespace}/{plural}"),
            None => format!("{api}/{plural}"),
        }
    }
}

/// What a request needs of RBAC.
#[derive(Clone, Copy, Debug)]
pub struct Right {
    pub verb: &'static str,
    pub resource: Resource,
    pub subresource: Option<&'static str>,
}

impl Right {
    pub const EVICT: Self = Self { verb: "create", resource: Resource::PODS, subresource: Some("eviction") };

    pub const PROXY: Self = Self { verb: "get", resource: Resource::PODS, subresource: Some("proxy") };

    pub const fn to(verb: &'static str, resource: Resource) -> Self {
        Self { verb, resource, subresource: None }
    }

    /// Such as "patch drains.drainwell.dev in the namespace logs".
    fn describe(self, namespace: Option<&str>) -> String {
        let Resource { group, plural, .. } = self.resource;
        let group = if group.is_empty() { String::new() } else { format!(".{group}") };
        let subresource = self.subresource.map(|name| format!("/{name}")).unwrap_or_default();
        let place = namespace.map_or("all namespaces".to_owned(), |name| format!("the namespace {name}"));
        format!("{} {plural}{group}{subresource} in {place}", self.verb)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("you lack the right to {right}{}", .detail.as_ref().map(|text| format!(" ({text})")).unwrap_or_default())]
    MissingRight { right: String, detail: Option<String> },
    #[error("the API server does not accept your credentials; log in again, or check the kubeconfig's user")]
    Unauthorized,
    #[error("this cluster has no {}.{}{}", .0.plural, .0.group, install_hint(*.0))]
    NotInstalled(Resource),
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
    #[error("the request to the API server at {server} failed: {why}")]
    Unreachable { server: String, why: String },
    #[error("the API server's answer {0}")]
    Answer(String),
}

fn install_hint(resource: Resource) -> &'static str {
    if resource == Resource::DRAINS { ", so Drainwell is not installed in it; is this the right context?" } else { "" }
}

impl Error {
    pub fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }

    /// Whether the same request may well succeed in a moment.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } => true,
            Self::Refused { status, .. } => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            Self::MissingRight { .. } | Self::Unauthorized | Self::NotInstalled(_) | Self::Answer(_) => false,
        }
    }

    /// Reads a refusal. Admission webhooks answer 403 too, so only the authorizer's own words mean a missing right.
    pub fn refusal(status: StatusCode, message: Option<&str>, right: Right, namespace: Option<&str>) -> Self {
        let denial = format!(" cannot {} resource ", right.verb);
        match (status, message) {
            (StatusCode::UNAUTHORIZED, _) => Self::Unauthorized,
            (StatusCode::FORBIDDEN, Some(message)) if message.contains(&denial) => {
                let user = message.split_once("User ").and_then(|(_, rest)| rest.split_once(&denial));
                let detail = user.map(|(user, _)| format!("as the user {user}"));
                Self::MissingRight { right: right.describe(namespace), detail }
            }
            (StatusCode::NOT_FOUND, None | Some("the server could not find the requested resource")) => {
                Self::NotInstalled(right.resource)
            }
            (_, Some(message)) => Self::Refused { status, message: message.to_owned() },
            (_, None) => Self::Refused { status, message: format!("the API server answered {status}") },
        }
    }
}

pub struct Cluster {
    pub client: kube::Client,
    /// From `-n`, or else the context.
    pub namespace: String,
    /// The flags that chose this cluster, for a command that the user is to copy.
    pub selection: String,
    request_limit: Duration,
    server: String,
    /// How far the API server's clock is ahead of this machine's.
    clock_offset: Cell<SignedDuration>,
}

impl Cluster {
    pub async fn connect(flags: &Connection) -> anyhow::Result<Self> {
        let config = kubeconfig::config(flags).await?;
        let (namespace, server) = (config.default_namespace.clone(), config.cluster_url.to_string());
        let client = kube::Client::try_from(config);
        let client = client.map_err(|error| anyhow::anyhow!("cannot use the kubeconfig: {}", with_causes(&error)))?;
        let request_limit = flags.request_timeout.filter(|limit| !limit.is_zero()).unwrap_or(REQUEST_LIMIT);
        Ok(Self {
            client,
            namespace,
            selection: flags.selection(),
            request_limit,
            server,
            clock_offset: Cell::default(),
        })
    }

    /// The time in the cluster. A laptop's clock may be minutes off, and a countdown would be too.
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + self.clock_offset.get()
    }

    /// The namespace to list in; `None` stands for all.
    pub fn scope(&self, all_namespaces: bool) -> Option<&str> {
        (!all_namespaces).then_some(&self.namespace)
    }

    /// `None` if it does not exist.
    pub async fn find(&self, resource: Resource, name: &str) -> Result<Option<Value>, Error> {
        self.find_in(Some(&self.namespace), resource, name).await
    }

    /// The same in any namespace, or with `None` in none.
    pub async fn find_in(
        &self,
        namespace: Option<&str>,
        resource: Resource,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        let path = format!("{}/{name}", resource.path(namespace));
        match self.request(Method::GET, &path, None, Right::to("get", resource), namespace).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Has admission judge a new object, which is not stored.
    pub async fn dry_run(&self, resource: Resource, object: &Value) -> Result<Value, Error> {
        let namespace = Some(self.namespace.as_str());
        let path = format!("{}?dryRun=All", resource.path(namespace));
        self.request(Method::POST, &path, Some(object), Right::to("create", resource), namespace).await
    }

    /// A merge patch of an object that was read from any namespace.
    pub async fn patch_object(&self, resource: Resource, object: &Value, change: &Value) -> Result<Value, Error> {
        let (namespace, name) = (object["metadata"]["namespace"].as_str(), object["metadata"]["name"].as_str());
        let path = format!("{}/{}?fieldManager=kubectl-drainwell", resource.path(namespace), name.unwrap_or_default());
        self.request(Method::PATCH, &path, Some(change), Right::to("patch", resource), namespace).await
    }

    /// The object of [`Cluster::namespace`]; `None` if it does not exist.
    pub async fn find_namespace(&self) -> Result<Option<Value>, Error> {
        let (path, right) =
            (format!("{}/{}", Resource::NAMESPACES.path(None), self.namespace), Right::to("get", Resource::NAMESPACES));
        match self.request(Method::GET, &path, None, right, Some(&self.namespace)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            result => result.map(Some),
        }
    }

    /// A merge patch. It is conditional on any `metadata.uid` or `metadata.resourceVersion` that it holds.
    pub async fn patch(&self, resource: Resource, name: &str, change: &Value) -> Result<Value, Error> {
        let path = format!("{name}?fieldManager=kubectl-drainwell");
        self.on_object(Method::PATCH, Right::to("patch", resource), &path, Some(change)).await
    }

    /// Evicts this very pod, and no later one of the same name.
    pub async fn evict(&self, name: &str, uid: &str) -> Result<(), Error> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        self.on_object(Method::POST, Right::EVICT, &format!("{name}/eviction"), Some(&eviction)).await.map(drop)
    }

    /// The objects that match a label selector, which may be empty. Of `managedFields` only Helm's entries are kept.
    pub async fn list(&self, resource: Resource, namespace: Option<&str>, labels: &str) -> Result<Vec<Value>, Error> {
        let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let first = format!("{}?limit={PAGE}&labelSelector={}", resource.path(namespace), encode(labels));
        let (mut path, mut objects) = (first.clone(), Vec::new());
        for _ in 0..LIST_LIMIT / PAGE {
            let mut page = self.request(Method::GET, &path, None, Right::to("list", resource), namespace).await?;
            for mut object in page["items"].as_array_mut().map(std::mem::take).unwrap_or_default() {
                if let Some(entries) = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut) {
                    entries.retain(|entry| entry["manager"] == "helm");
                }
                objects.push(object);
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(objects),
                Some(token) => path = format!("{first}&continue={}", encode(token)),
            }
        }
        Err(Error::Answer(format!("lists more than {LIST_LIMIT} {}; ask for one namespace", resource.plural)))
    }

    /// Fails unless the caller has the right in the namespace. For a command that should not find out halfway.
    pub async fn require(&self, right: Right) -> Result<(), Error> {
        let reviews = Resource::new("authorization.k8s.io", "v1", "selfsubjectaccessreviews");
        let attributes = json!({
            "namespace": self.namespace,
            "verb": right.verb,
            "group": right.resource.group,
            "resource": right.resource.plural,
            "subresource": right.subresource,
        });
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let path = reviews.path(None);
        let answer = self.request(Method::POST, &path, Some(&review), Right::to("create", reviews), None).await?;
        if answer["status"]["allowed"] == true {
            Ok(())
        } else {
            Err(Error::MissingRight { right: right.describe(Some(&self.namespace)), detail: None })
        }
    }

    /// The name that the API server knows the caller by, if it will say.
    pub async fn user(&self) -> Result<Option<String>, Error> {
        let reviews = Resource::new("authentication.k8s.io", "v1", "selfsubjectreviews");
        match self
            .request(Method::POST, &reviews.path(None), Some(&json!({})), Right::to("create", reviews), None)
            .await
        {
            Ok(answer) => Ok(answer["status"]["userInfo"]["username"].as_str().map(str::to_owned)),
            Err(Error::MissingRight { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn unreachable(&self, why: String) -> Error {
        Error::Unreachable { server: self.server.clone(), why }
    }

    async fn on_object(&self, method: Method, right: Right, rest: &str, body: Option<&Value>) -> Result<Value, Error> {
        let namespace = Some(self.namespace.as_str());
        self.request(method, &format!("{}/{rest}", right.resource.path(namespace)), body, right, namespace).await
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        right: Right,
        namespace: Option<&str>,
    ) -> Result<Value, Error> {
        let exchange = tokio::time::timeout(self.request_limit, self.exchange(method, path, body)).await;
        let limit = drainwell_protocol::duration::format(self.request_limit);
        let (status, answer) = exchange.map_err(|_| self.unreachable(format!("there was no answer in {limit}")))??;
        match answer {
            Some(answer) if status.is_success() => Ok(answer),
            None if status.is_success() => Err(Error::Answer("is not a JSON object".to_owned())),
            _ => Err(Error::refusal(status, answer.as_ref().and_then(|it| it["message"].as_str()), right, namespace)),
        }
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<(StatusCode, Option<Value>), Error> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let body = body.map_or_else(Vec::new, |body| body.to_string().into_bytes());
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, media).body(body.into());
        let request = request.map_err(|error| self.unreachable(error.to_string()))?;
        let response = self.client.send(request).await.map_err(|error| self.unreachable(with_causes(&error)))?;
        if let Some(date) = response.headers().get(header::DATE).and_then(|date| date.to_str().ok()) {
            self.clock_offset.set(clock_offset(date, Timestamp::now()));
        }
        let status = response.status();
        let body = Limited::new(response.into_body(), ANSWER_LIMIT).collect().await;
        let body = body.map_err(|error| self.unreachable(error.to_string()))?.to_bytes();
        Ok((status, serde_json::from_slice(&body).ok().filter(Value::is_object)))
    }
}

fn clock_offset(date: &str, now: Timestamp) -> SignedDuration {
    let server = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date);
    let offset = server.map(|server| server.duration_since(now)).unwrap_or_default();
    if offset.abs() < CLOCK_TOLERANCE { SignedDuration::ZERO } else { offset }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(status: u16, message: Option<&str>, right: Right) -> String {
        Error::refusal(StatusCode::from_u16(status).unwrap(), message, right, Some("logs")).to_string()
    }

    #[test]
    fn only_the_authorizers_refusal_is_a_missing_right() {
        let denied = r#"pods "a" is forbidden: User "dev" cannot create resource "pods/eviction" in API group """#;
        assert_eq!(
            refusal(403, Some(denied), Right::EVICT),
            r#"you lack the right to create pods/eviction in the namespace logs (as the user "dev")"#
        );
        for other in ["admission webhook denied the request", r#"User "dev" cannot impersonate resource "users""#] {
            assert_eq!(refusal(403, Some(other), Right::EVICT), other);
        }
    }

    #[test]
    fn a_missing_kind_is_told_from_a_missing_object() {
        let right = Right::to("get", Resource::DRAINS);
        assert!(refusal(404, None, right).contains("Drainwell is not installed"));
        assert_eq!(refusal(404, Some("drains \"a\" not found"), right), "drains \"a\" not found");
    }

    #[test]
    fn a_clock_that_is_far_off_is_corrected_and_one_that_is_near_is_kept() {
        let now: Timestamp = "2026-03-02T10:00:00.9Z".parse().unwrap();
        assert_eq!(clock_offset("Mon, 02 Mar 2026 10:00:00 GMT", now), SignedDuration::ZERO);
        assert_eq!(clock_offset("Mon, 02 Mar 2026 10:05:01 GMT", now).as_secs(), 300);
        assert_eq!(clock_offset("soon", now), SignedDuration::ZERO);
    }
}
