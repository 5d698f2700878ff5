//! Requests to the API server: untyped, with a time limit, and never resent.

use std::time::Duration;

use drainwell_core::Seen;
use http::{Method, Request, header};
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectList};
use kube::{Api, Resource};
use serde_json::{Value, json};

use super::ObjectKind;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// How many objects of a list are in memory at once.
pub const PAGE: u32 = 100;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("cannot reach the API server: {0}")]
    Unreachable(#[source] Box<kube::Error>),
    #[error("the API server did not answer within {TIME_LIMIT:?}")]
    Slow,
    #[error("cannot build the request: {0}")]
    Request(String),
    #[error("cannot read the answer: {0}")]
    Answer(#[from] serde_json::Error),
    /// The cache has not caught up with what a live read found.
    #[error("{0} has changed since it was last seen")]
    Behind(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }

    /// The object is not what the decision saw, or its namespace is going. That is no fault: observe, and decide again.
    pub fn is_stale(&self) -> bool {
        let is_ending = matches!(self, Self::Refused(status) if status.message.contains("it is being terminated"));
        is_ending || matches!(self, Self::Behind(_)) || matches!(self.code(), Some(404 | 409))
    }
}

#[derive(Clone)]
pub struct ApiServer(pub kube::Client);

impl ApiServer {
    /// For a watch, in one namespace or in all.
    pub fn api(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, resource),
            None => Api::all_with(self.0.clone(), resource),
        }
    }

    pub async fn get(&self, path: &str) -> Result<DynamicObject, Error> {
        self.request(Method::GET, path, None).await
    }

    /// `None` if it does not exist.
    pub async fn find(&self, path: &str) -> Result<Option<DynamicObject>, Error> {
        match self.get(path).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// What `keep` makes of the objects, a page at a time.
    pub async fn list<T>(
        &self,
        class: ObjectKind,
        namespace: Option<&str>,
        labels: &str,
        keep: impl Fn(DynamicObject) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let collection = kube::core::Request::new(DynamicObject::url_path(&class.resource(), namespace));
        let (mut params, mut kept) = (ListParams::default().labels(labels).limit(PAGE), Vec::new());
        loop {
            let text = self.send(collection.list(&params)).await?;
            let page: ObjectList<DynamicObject> = serde_json::from_str(&text)?;
            kept.extend(page.items.into_iter().filter_map(&keep));
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(kept),
            }
        }
    }

    pub async fn create(&self, collection: &str, object: Value) -> Result<DynamicObject, Error> {
        self.request(Method::POST, collection, Some(object)).await
    }

    /// A merge patch that has no effect unless the object is still as `seen`.
    pub async fn patch_seen(&self, path: &str, seen: &Seen, mut change: Value) -> Result<DynamicObject, Error> {
        // A resource version is never reused under a name, so it pins the UID too.
        change["metadata"]["resourceVersion"] = json!(seen.version);
        change["metadata"]["uid"] = json!(seen.uid);
        self.patch(path, change).await
    }

    pub async fn patch(&self, path: &str, change: Value) -> Result<DynamicObject, Error> {
        self.request(Method::PATCH, path, Some(change)).await
    }

    pub async fn scale(&self, path: &str, seen: &Seen, replicas: u32) -> Result<DynamicObject, Error> {
        let metadata = json!({"name": seen.name, "uid": seen.uid, "resourceVersion": seen.version});
        let scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": {"replicas": replicas}});
        self.request(Method::PUT, &format!("{path}/scale"), Some(scale)).await
    }

    pub async fn delete(&self, path: &str, seen: &Seen) -> Result<DynamicObject, Error> {
        let options = json!({"preconditions": {"uid": seen.uid, "resourceVersion": seen.version}});
        self.request(Method::DELETE, path, Some(options)).await
    }

    /// Every resource under `/api` or `/apis`, in one answer.
    pub async fn discover(&self, root: &str) -> Result<Value, Error> {
        let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let request = Request::get(root).header(header::ACCEPT, accept).body(Vec::new());
        Ok(serde_json::from_str(&self.send(request).await?)?)
    }

    async fn request(&self, method: Method, path: &str, body: Option<Value>) -> Result<DynamicObject, Error> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let query = if matches!(method, Method::GET | Method::DELETE) { "" } else { "?fieldManager=drainwell" };
        let request =
            Request::builder().method(method).uri(format!("{path}{query}")).header(header::CONTENT_TYPE, media);
        let request = request.body(body.map_or_else(Vec::new, |body| body.to_string().into_bytes()));
        Ok(serde_json::from_str(&self.send(request).await?)?)
    }

    async fn send(&self, request: Result<Request<Vec<u8>>, impl ToString>) -> Result<String, Error> {
        let request = request.map_err(|error| Error::Request(error.to_string()))?;
        match tokio::time::timeout(TIME_LIMIT, self.0.request_text(request)).await {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
            Ok(Err(error)) => Err(Error::Unreachable(Box::new(error))),
            Err(_) => Err(Error::Slow),
        }
    }
}
