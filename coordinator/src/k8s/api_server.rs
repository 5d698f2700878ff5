//! Requests to the API server: untyped, with a time limit, and never resent.

use std::time::Duration;

use drainwell_core::ObjectVersion;
use http::{Method, Request, header};
use kube::api::{ApiResource, ListParams};
use kube::core::{DynamicResourceScope, Status};
use kube::{Api, Resource};
use serde_json::{Value, json};

use super::{ApiObject, ObjectKind};
use crate::causes::with_causes;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// How many objects of a list are in memory at once.
pub const PAGE: u32 = 100;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// The causes are in the text, which also goes into a status, an Event or a refusal.
    #[error("the request to the API server failed: {}", with_causes(&**.0))]
    Client(#[source] Box<kube::Error>),
    #[error("the API server did not answer in time")]
    Slow,
    #[error("cannot read the answer: {0}")]
    Answer(#[from] serde_json::Error),
    /// The cache has not caught up with what a live read found.
    #[error("{0} has changed since it was last seen")]
    Behind(String),
    /// The API server took a write, and dropped this field of it.
    #[error("its source does not keep {0}")]
    NotKept(&'static str),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            error => Self::Client(Box::new(error)),
        }
    }
}

impl Error {
    /// The object is not what the decision saw, or its namespace is going. That is no fault: observe, and decide again.
    pub fn is_stale(&self) -> bool {
        match self {
            Self::Behind(_) => true,
            Self::Refused(status) => {
                let mut causes = status.details.iter().flat_map(|details| &details.causes);
                let namespace_is_going = causes.any(|cause| cause.reason == "NamespaceTerminating");
                status.is_not_found() || status.is_conflict() || status.is_already_exists() || namespace_is_going
            }
            Self::Client(_) | Self::Slow | Self::Answer(_) | Self::NotKept(_) => false,
        }
    }
}

/// Gives a request its time limit.
pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(TIME_LIMIT, request).await.map_err(|_| Error::Slow)??)
}

#[derive(Clone)]
pub struct ApiServer(pub kube::Client);

impl ApiServer {
    /// In one namespace or in all.
    pub fn api<K>(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, resource),
            None => Api::all_with(self.0.clone(), resource),
        }
    }

    pub async fn get(&self, path: &str) -> Result<ApiObject, Error> {
        self.request(Method::GET, path, None).await
    }

    /// `None` if it does not exist.
    pub async fn find(&self, path: &str) -> Result<Option<ApiObject>, Error> {
        match self.get(path).await {
            Err(Error::Refused(status)) if status.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn namespace(&self, name: &str) -> Result<ApiObject, Error> {
        self.get(&format!("/api/v1/namespaces/{name}")).await
    }

    /// What `keep` makes of the objects, a page at a time.
    pub async fn list<T>(
        &self,
        class: ObjectKind,
        namespace: Option<&str>,
        labels: &str,
        keep: impl Fn(ApiObject) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let mut kept = Vec::new();
        self.for_each(&class.resource(), namespace, labels, |object| kept.extend(keep(object))).await?;
        Ok(kept)
    }

    /// Visits the objects of any resource, with one page of them in memory.
    pub async fn for_each(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        labels: &str,
        mut visit: impl FnMut(ApiObject),
    ) -> Result<(), Error> {
        let api = self.api::<ApiObject>(resource, namespace);
        let mut params = ListParams::default().labels(labels).limit(PAGE);
        loop {
            let page = in_time(api.list(&params)).await?;
            page.items.into_iter().for_each(&mut visit);
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(()),
            }
        }
    }

    pub async fn create(&self, collection: &str, object: Value) -> Result<ApiObject, Error> {
        self.request(Method::POST, collection, Some(object)).await
    }

    /// A merge patch that has no effect unless the object is still as `object_version`.
    pub async fn patch_if_unchanged(
        &self,
        path: &str,
        object_version: &ObjectVersion,
        mut change: Value,
    ) -> Result<ApiObject, Error> {
        // A resource version is never reused under a name, so it pins the UID too.
        change["metadata"]["resourceVersion"] = json!(object_version.version);
        change["metadata"]["uid"] = json!(object_version.uid);
        self.patch(path, change).await
    }

    pub async fn patch(&self, path: &str, change: Value) -> Result<ApiObject, Error> {
        self.request(Method::PATCH, path, Some(change)).await
    }

    pub async fn scale(&self, path: &str, object_version: &ObjectVersion, replicas: u32) -> Result<ApiObject, Error> {
        let metadata =
            json!({"name": object_version.name, "uid": object_version.uid, "resourceVersion": object_version.version});
        let scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": {"replicas": replicas}});
        self.request(Method::PUT, &format!("{path}/scale"), Some(scale)).await
    }

    pub async fn delete(&self, path: &str, object_version: &ObjectVersion) -> Result<ApiObject, Error> {
        let options = json!({"preconditions": {"uid": object_version.uid, "resourceVersion": object_version.version}});
        self.request(Method::DELETE, path, Some(options)).await
    }

    async fn request(&self, method: Method, path: &str, body: Option<Value>) -> Result<ApiObject, Error> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let query = if matches!(method, Method::GET | Method::DELETE) { "" } else { "?fieldManager=drainwell" };
        let request =
            Request::builder().method(method).uri(format!("{path}{query}")).header(header::CONTENT_TYPE, media);
        let body = body.map_or_else(Vec::new, |body| body.to_string().into_bytes());
        in_time(self.0.request(request.body(body).map_err(kube::Error::HttpError)?)).await
    }
}
