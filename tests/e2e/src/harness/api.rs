//! Blocking calls to the API server, with objects as plain JSON.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{kinds, text};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The one kubeconfig that tests may use. The current context is never read.
pub(super) fn kubeconfig() -> PathBuf {
    std::env::var_os("DRAINWELL_KUBECONFIG")
        .expect("no cluster was given: run this with `tests/cluster test` or `tests/cluster exec`")
        .into()
}

/// The runtime under the blocking calls, for tests that have asynchronous parts.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime starts")
    });
    &RUNTIME
}

/// A client with the kubeconfig's full rights. Take it outside asynchronous code, and pass it in.
pub fn client() -> kube::Client {
    static CLIENT: std::sync::OnceLock<kube::Client> = std::sync::OnceLock::new();
    let connect = async {
        let file = Kubeconfig::read_from(kubeconfig())?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        // A 429 or a 503 is often the very thing that a test looks for.
        config.default_retry = false;
        anyhow::Ok(kube::Client::try_from(config)?)
    };
    CLIENT.get_or_init(|| runtime().block_on(connect).expect("DRAINWELL_KUBECONFIG is usable")).clone()
}

#[derive(Debug, Default)]
pub struct Response {
    /// 0 if no answer came; the body then says why.
    pub status: u16,
    pub body: String,
    pub warnings: Vec<String>,
}

impl Response {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// The body as JSON; panics unless the call succeeded.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.is_ok(), "the call failed with {}: {}", self.status, self.body);
        self.json()
    }
}

/// The objects of one namespace. A kind is `Pod`, `Drain`, ... or `GROUP/VERSION/Kind`, and a name may end in a
/// subresource or a query, as in `web/scale?dryRun=All`. The `try_` calls leave failure to the caller.
#[derive(Clone, Debug)]
pub struct Api {
    pub namespace: String,
}

impl Api {
    /// An empty name lists across all namespaces.
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned() }
    }

    pub fn request(method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let client = client();
        let mut request = http::Request::builder().method(method).uri(path);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let exchange = async {
            let (head, body) = client.send(request.body(body.as_bytes().to_vec().into())?).await?.into_parts();
            let warnings = head.headers.get_all("warning").iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
            anyhow::Ok(Response {
                status: head.status.as_u16(),
                warnings: warnings.map(String::from).collect(),
                body: String::from_utf8_lossy(&body.collect_bytes().await?).into_owned(),
            })
        };
        runtime()
            .block_on(async { tokio::time::timeout(TIME_LIMIT, exchange).await? })
            .unwrap_or_else(|error| Response { body: format!("{method} {path}: {error:#}"), ..Response::default() })
    }

    pub fn path(&self, kind: &str, name: &str) -> String {
        let separator = if name.is_empty() || name.starts_with('?') { "" } else { "/" };
        format!("{}{separator}{name}", kinds::collection(kind, &self.namespace))
    }

    /// Any call with a JSON body. PATCH is a merge patch.
    pub fn call(&self, method: &str, kind: &str, name: &str, body: &Value) -> Response {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        Self::request(method, &self.path(kind, name), &[("content-type", format), ("user-agent", "tests")], &body)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.call("GET", kind, name, &Value::Null).ok()
    }

    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        let response = self.call("GET", kind, name, &Value::Null);
        (response.status != 404).then(|| response.ok())
    }

    /// `selector` is a label selector, or empty.
    #[track_caller]
    pub fn list(&self, kind: &str, selector: &str) -> Vec<Value> {
        let query = selector.bytes().fold(String::from("?labelSelector="), |mut query, byte| {
            let _ = write!(query, "%{byte:02X}");
            query
        });
        match self.get(kind, &query)["items"].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        }
    }

    /// Server-side apply, taking over conflicting fields. A known kind needs no `apiVersion`.
    pub fn try_apply(&self, object: &Value) -> Response {
        let mut object = object.clone();
        if object["apiVersion"].is_null() {
            object["apiVersion"] = json!(kinds::split(text(&object["kind"])).0);
        }
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        let path = self.path(&kind, &format!("{}?fieldManager=owner&force=true", text(&object["metadata"]["name"])));
        Self::request("PATCH", &path, &[("content-type", "application/apply-patch+yaml")], &object.to_string())
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.try_apply(object).ok()
    }

    /// A merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Value {
        self.call("PATCH", kind, name, patch).ok()
    }

    /// Succeeds too if the object is already gone.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        let response = self.call("DELETE", kind, name, &Value::Null);
        if response.status != 404 {
            response.ok();
        }
    }

    /// Applies a CustomResourceDefinition, and waits until it is served.
    #[track_caller]
    pub fn define(&self, definition: &Value) {
        self.apply(definition);
        super::wait("the custom resource to be served", || {
            let stored = self.get("CustomResourceDefinition", text(&definition["metadata"]["name"]));
            super::items(&stored["status"]["conditions"])
                .iter()
                .any(|c| c["type"] == "Established" && c["status"] == "True")
        });
    }

    /// The namespace's Events, oldest first, each as `TYPE REASON KIND/NAME: MESSAGE`.
    pub fn events(&self) -> Vec<String> {
        let mut events = self.list("Event", "");
        events.sort_by_key(|event| text(&event["metadata"]["creationTimestamp"]).to_owned());
        let line = |event: &Value| {
            let [kind, name] = ["kind", "name"].map(|field| text(&event["involvedObject"][field]));
            format!("{} {} {kind}/{name}: {}", text(&event["type"]), text(&event["reason"]), text(&event["message"]))
        };
        events.iter().map(line).collect()
    }

    /// Waits for an Event whose line holds all these words.
    #[track_caller]
    pub fn wait_event(&self, words: &[&str]) -> String {
        super::wait(&format!("an Event with {words:?}"), || {
            self.events().into_iter().find(|event| words.iter().all(|word| event.contains(word)))
        })
    }
}
