//! What is stored, and what running sidecars send and expect, spelt out so that no rename in Rust can change it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use drainwell_protocol::machine::Stored;
use drainwell_protocol::status::Status;
use drainwell_protocol::token::Signer;
use serde_json::{Value, from_value, json};

#[test]
fn a_state_file_of_version_1_is_read_whole_in_every_phase() {
    let clock = json!({"timestamp": 1_798_180_328, "counted_ms": 5, "at_ms": 2_277_666});
    let phases = [
        json!({"name": "open"}),
        json!({"name": "shedding", "until_ms": 7}),
        json!({"name": "finishing"}),
        json!({"name": "preparing", "hook": 1, "clock": null}),
        json!({"name": "draining", "clock": clock}),
        json!({"name": "sealing", "hook": 1, "clock": clock}),
        json!({"name": "sealed", "clock": clock}),
        json!({"name": "reopening", "hook": 1}),
    ];
    for phase in phases {
        let least = json!({
            "version": 1, "uid": "u", "boot_id": "b", "epoch": 3, "phase": phase,
            "prepared": true, "locked": true, "restarts": 2, "held": true,
        });
        let mut most = least.clone();
        most["closed_by_deletion"] = json!(true);
        most["hooks"] = json!({"started": true, "check_works": true, "correction": [4, "GET :1/"]});
        for file in [least, most] {
            let written = Stored::decode(file.to_string().as_bytes()).unwrap().encode();
            assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), file);
        }
    }
}

#[test]
fn a_status_keeps_the_names_of_its_fields() {
    let sent = json!({
        "timestamp": 1, "state": "draining", "epoch": 3, "elapsed_ms": 4, "restarts": 5, "held": true, "in_flight": 6,
        "oldest_write_ms": 7, "writes_cut": 8, "attachment": 9, "no_writes": true, "problem": "p", "permanent": true,
        "check": {"passing": true, "detail": "d"}, "connections_moved": 10, "has_passed_a_write": true,
        "hooks": {
            "starting": true, "start_problem": "s", "idle": true, "lost": 2,
            "trial": {"missing": "m", "check": "c", "corrected": true, "refusal": "r"},
        },
    });
    assert_eq!(json!(from_value::<Status>(sent.clone()).unwrap()), sent);
}

#[test]
fn a_token_keeps_the_names_of_its_fields() {
    let expected = json!({
        "uid": "u", "epoch": 1, "action": "seal", "delay_ms": 2, "restarts": 3, "held": true,
        "attachment": {
            "number": 4,
            "peers": [{"uid": "p", "ip": "10.0.0.7"}],
            "hooks": {"start": true, "ask_idle": true, "exit": "clean", "correction": "c", "terminating": "needs-drain"},
        },
    });
    let (claims, extra) = (from_value(expected.clone()).unwrap(), from_value(expected["attachment"].clone()).unwrap());
    let token = Signer::from_pkcs8(&Signer::generate().unwrap()).unwrap().sign_with(&claims, Some(&extra));
    let content = URL_SAFE_NO_PAD.decode(token.strip_prefix("v1.").unwrap().split('.').next().unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&content).unwrap(), expected);
}
