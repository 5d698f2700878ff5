//! The driver's calls. Every write is checked for having been stored as it was sent.

use drainwell_tests::harness::{Api, Value, items, text};

/// Why a pass ends early.
pub enum Stop {
    /// What it read is out of date, or not there yet. The next pass reads again.
    Stale,
    Fault(String),
}

pub type Outcome<T = ()> = Result<T, Stop>;

pub fn read(api: &Api, kind: &str, name: &str) -> Outcome<Value> {
    let response = api.call("GET", kind, name, &Value::Null);
    if response.is_ok() { Ok(response.json()) } else { Err(Stop::Stale) }
}

pub fn create(api: &Api, object: &Value) -> Outcome<Value> {
    send(api, "POST", "", object, "spec")
}

pub fn update(api: &Api, object: &Value) -> Outcome<Value> {
    send(api, "PUT", text(&object["metadata"]["name"]), object, "spec")
}

pub fn update_status(api: &Api, object: &Value) -> Outcome<Value> {
    send(api, "PUT", &format!("{}/status", text(&object["metadata"]["name"])), object, "status")
}

fn send(api: &Api, method: &str, name: &str, object: &Value, part: &str) -> Outcome<Value> {
    let kind = text(&object["kind"]);
    let response = api.call(method, kind, name, object);
    let stored = response.json();
    let annotations = |object: &Value| object["metadata"]["annotations"].clone();
    match response.status {
        0 => Err(Stop::Stale),
        409 if !response.body.contains("admission webhook") => Err(Stop::Stale),
        _ if !response.is_ok() => Err(Stop::Fault(format!("{method} {kind} {name} was refused: {}", response.body))),
        _ if holds(&stored[part], &object[part]) && holds(&annotations(&stored), &annotations(object)) => Ok(stored),
        _ => Err(Stop::Fault(format!("{method} {kind} {name} was changed from {object} to {stored}"))),
    }
}

/// Whether everything that was sent is there. The API server adds defaults.
fn holds(stored: &Value, sent: &Value) -> bool {
    match sent {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(name, sent)| holds(&stored[name], sent)),
        Value::Array(sent) => {
            sent.len() == items(stored).len()
                && items(stored).iter().zip(sent).all(|(stored, sent)| holds(stored, sent))
        }
        _ => stored == sent,
    }
}

#[test]
fn the_driver_tells_a_changed_write_from_a_defaulted_one() {
    use drainwell_tests::harness::json;
    let sent = json!({"replicas": 0, "ports": [{"port": 80}]});
    assert!(holds(&json!({"replicas": 0, "ports": [{"port": 80, "protocol": "TCP"}], "paused": false}), &sent));
    assert!(!holds(&json!({"replicas": 3, "ports": [{"port": 80}]}), &sent));
    assert!(!holds(&json!({"replicas": 0, "ports": []}), &sent));
    assert!(!holds(&json!({"ports": [{"port": 80}]}), &sent));
}
