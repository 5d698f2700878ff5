//! Answers the coordinator's requests, but for watches. None of its writes is subject to admission.

use http::{Method, StatusCode, Uri};
use serde_json::{Value, json};

use super::selector::Selector;
use super::{Kind, Object, Writer, number};
use crate::Violation;
use crate::world::World;

pub type Reply = (StatusCode, String);

/// What a request's URI names.
pub struct Query {
    pub plural: String,
    pub name: Option<String>,
    pub subresource: Option<String>,
    pub selector: Selector,
    /// For a watch, the resource version after which it starts.
    pub watch_from: Option<usize>,
}

impl Query {
    pub fn parse(uri: &Uri) -> Self {
        let segments: Vec<_> = uri.path().split('/').skip(1).collect();
        let rest = match segments.as_slice() {
            ["api", _, rest @ ..] if matches!(rest, ["namespaces", _]) => rest,
            ["api", _, "namespaces", _, rest @ ..]
            | ["apis", _, _, "namespaces", _, rest @ ..]
            | ["api", _, rest @ ..]
            | ["apis", _, _, rest @ ..]
            | rest => rest,
        };
        let segment = |index: usize| rest.get(index).map(|segment| (*segment).to_owned());
        let parameters: Vec<_> = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
        let parameter = |name| parameters.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value);
        Self {
            plural: segment(0).unwrap_or_default(),
            name: segment(1),
            subresource: segment(2),
            selector: Selector::parse(parameter("labelSelector"), parameter("fieldSelector")),
            watch_from: (parameter("watch") == "true").then(|| parameter("resourceVersion").parse().unwrap_or(0)),
        }
    }

    pub fn kind(&self) -> Option<Kind> {
        Kind::of_plural(&self.plural)
    }
}

impl World {
    pub fn serve(&mut self, method: &Method, query: &Query, body: &[u8], writer: &Writer) -> Reply {
        let Some(kind) = query.kind() else { return self.serve_other(method, query) };
        let body = serde_json::from_slice(body).unwrap_or_default();
        let Some(name) = &query.name else {
            return match *method {
                Method::GET => self.list(kind, &query.selector),
                Method::POST if kind == Kind::Event => self.take_event(&body, writer),
                Method::POST => match self.create(kind, body, writer) {
                    Some(object) => (StatusCode::CREATED, object.text().to_owned()),
                    None => failure(StatusCode::CONFLICT, "AlreadyExists"),
                },
                _ => self.refuse_unknown(method, query),
            };
        };
        let Some(object) = self.get(kind, name) else { return failure(StatusCode::NOT_FOUND, "NotFound") };
        let assumed = if method == Method::DELETE { &body["preconditions"] } else { &body["metadata"] };
        let differs = |field| assumed[field].is_string() && assumed[field] != object.json["metadata"][field];
        if differs("uid") || differs("resourceVersion") {
            trace!(self, "{writer} has a conflict on {kind:?} {name}");
            return failure(StatusCode::CONFLICT, "Conflict");
        }
        let subresource = query.subresource.as_deref();
        let result = match (method.as_str(), subresource) {
            ("GET", _) => Some(object),
            ("PUT" | "PATCH", Some("scale")) => {
                let replicas = number(&body["spec"]["replicas"]);
                self.edit(kind, name, writer, |json| json["spec"]["replicas"] = json!(replicas))
            }
            ("PATCH", Some("status")) => {
                // The status of a built-in kind takes annotations too.
                let mut patch = json!({"status": body.get("status").unwrap_or(&json!({}))});
                if let (Kind::StatefulSet, Some(annotations)) = (kind, body["metadata"].get("annotations")) {
                    patch["metadata"] = json!({"annotations": annotations});
                }
                self.edit(kind, name, writer, |json| json_patch::merge(json, &patch))
            }
            ("PATCH", None) if body.is_object() => self.edit(kind, name, writer, |json| json_patch::merge(json, &body)),
            ("DELETE", None) if kind == Kind::Pod => self.delete_pod(name, writer),
            ("DELETE", None) => self.remove(kind, name, writer),
            _ => return self.refuse_unknown(method, query),
        };
        let object = result.expect("it existed a moment ago");
        (
            StatusCode::OK,
            if subresource == Some("scale") { scale(&object).to_string() } else { object.text().to_owned() },
        )
    }

    fn list(&self, kind: Kind, selector: &Selector) -> Reply {
        let objects = self.store.objects.all(kind).iter().filter(|object| selector.matches(object));
        let items = objects.map(|object| object.text()).collect::<Vec<_>>().join(",");
        let version = self.store.version;
        (StatusCode::OK, format!(r#"{{"metadata":{{"resourceVersion":"{version}"}},"items":[{items}]}}"#))
    }

    fn take_event(&mut self, event: &Value, writer: &Writer) -> Reply {
        trace!(self, "{writer} reports {}: {}", event["reason"], event["note"]);
        self.note_event(event);
        (StatusCode::CREATED, r#"{"apiVersion":"events.k8s.io/v1","kind":"Event","metadata":{}}"#.to_owned())
    }

    /// Discovery, the namespace, and the kinds of which it has none.
    fn serve_other(&mut self, method: &Method, query: &Query) -> Reply {
        match query.plural.as_str() {
            "apis" => (StatusCode::OK, json!({"items": [Kind::ReplicaTemplate.discovery()]}).to_string()),
            "api" => (StatusCode::OK, json!({"items": []}).to_string()),
            "namespaces" => (StatusCode::OK, json!({"metadata": {"name": query.name, "uid": "namespace"}}).to_string()),
            "horizontalpodautoscalers" | "resourcequotas" | "limitranges" | "networkpolicies"
                if method == Method::GET =>
            {
                (StatusCode::OK, json!({"metadata": {}, "items": []}).to_string())
            }
            _ => self.refuse_unknown(method, query),
        }
    }

    fn refuse_unknown(&mut self, method: &Method, query: &Query) -> Reply {
        let request = format!("{method} {} {:?} {:?}", query.plural, query.name, query.subresource);
        self.fail(Violation::NotModelled, format!("the model's API server does not serve {request}"));
        failure(StatusCode::NOT_FOUND, "NotFound")
    }
}

pub(super) fn scale(object: &Object) -> Value {
    let metadata = json!({
        "name": object.name,
        "namespace": super::store::NAMESPACE,
        "uid": object.uid(),
        "resourceVersion": object.version.to_string(),
    });
    // A size of zero is left out.
    let spec = if object.replicas() == 0 { json!({}) } else { json!({"replicas": object.replicas()}) };
    let status = json!({"replicas": number(object.status("replicas"))});
    json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": spec, "status": status})
}

pub fn failure(code: StatusCode, reason: &str) -> Reply {
    let status =
        json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": reason});
    (code, status.to_string())
}
