//! Calls to a pod's application, through the API server's proxy.

use std::sync::Arc;

use bytes::Bytes;
use drainwell_coordinator::causes::with_causes;
use drainwell_coordinator::replica::{Body, Outside, PodTransport};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Limited};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::cluster::{Cluster, Resource};
use crate::pod::Pod;

const REFUSAL_LIMIT: usize = 1 << 20;

/// `None` while the pod has no address.
pub fn application(cluster: &Cluster, pod: &Pod) -> Option<Outside> {
    let (namespace, name) = (pod.namespace().to_owned(), pod.name().to_owned());
    let transport = Arc::new(Proxy { client: cluster.client.clone(), namespace, name });
    Some(Outside::new(transport, pod.namespace(), pod.name(), pod.0["status"]["podIP"].as_str()?.parse().ok()?))
}

struct Proxy {
    client: kube::Client,
    namespace: String,
    name: String,
}

impl PodTransport for Proxy {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Body>, String>> {
        Box::pin(self.exchange(request))
    }
}

impl Proxy {
    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Body>, String> {
        let (mut head, body) = request.into_parts();
        // The request is made with the caller's own rights, so a hook must not be able to speak to the API server.
        let is_for_the_api = |name: &str| name == "authorization" || name.starts_with("impersonate-");
        if head.headers.keys().any(|name| is_for_the_api(name.as_str())) {
            return Err("the API server's proxy does not pass credentials on".to_owned());
        }
        if percent_decode_str(head.uri.path()).decode_utf8_lossy().split('/').any(|segment| segment == "..") {
            return Err("its path has .. in it".to_owned());
        }
        head.headers.remove(header::HOST);
        head.headers.remove(header::CONNECTION);
        let (scheme, port) = (head.uri.scheme_str().unwrap_or_default(), head.uri.port_u16().unwrap_or_default());
        let (pods, path) =
            (Resource::PODS.path(Some(&self.namespace)), head.uri.path_and_query().map_or("/", |it| it.as_str()));
        head.uri =
            format!("{pods}/{scheme}:{}:{port}/proxy{path}", self.name).parse().map_err(|error| format!("{error}"))?;
        let response =
            self.client.send(Request::from_parts(head, body.into())).await.map_err(|error| with_causes(&error))?;
        if response.status().is_success() {
            return Ok(response.map(|body| body.into_data_stream().map_err(|error| error.to_string()).boxed()));
        }
        let (head, body) = response.into_parts();
        let body = Limited::new(body, REFUSAL_LIMIT).collect().await.map_err(|error| error.to_string())?.to_bytes();
        match serde_json::from_slice::<Value>(&body) {
            Ok(own) if own["kind"] == "Status" => Err(own["message"].as_str().unwrap_or_default().to_owned()),
            Ok(_) | Err(_) => Ok(Response::from_parts(head, futures::stream::iter([Ok(body)]).boxed())),
        }
    }
}
