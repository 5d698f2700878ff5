//! Windows, and seccomp profiles.

use super::*;

fn with_spec(mut pod: Value, fields: &Value) -> Value {
    json_patch::merge(&mut pod["spec"], fields);
    pod
}

fn affinity(terms: &[(&str, &[&str])]) -> Value {
    let rule = |(operator, values): &(&str, &[&str])| json!({"key": "kubernetes.io/os", "operator": operator, "values": values});
    let terms: Vec<_> = terms.iter().map(|term| json!({"matchExpressions": [rule(term)]})).collect();
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

#[test]
fn a_pod_that_can_run_only_on_windows_is_refused_with_the_field_that_says_so() {
    for (fields, field) in [
        (json!({"os": {"name": "windows"}}), "os.name"),
        (json!({"nodeSelector": {"kubernetes.io/os": "windows"}}), "nodeSelector"),
        (json!({"nodeSelector": {"node.kubernetes.io/windows-build": "10.0.20348"}}), "nodeSelector"),
        (affinity(&[("In", &["windows"]), ("NotIn", &["linux"])]), "node affinity"),
        (json!({"securityContext": {"windowsOptions": {"hostProcess": true}}}), "hostProcess"),
    ] {
        let problems = inject(with_spec(gated(), &fields), &template(), "").unwrap_err();
        let words = format!("only on Linux, and the pod's {field} asks for Windows");
        assert!(problems.len() == 1 && problems[0].message.contains(&words), "{problems:?}");
    }
}

#[test]
fn a_pod_that_can_run_on_linux_is_injected() {
    for fields in [
        json!({"os": {"name": "linux"}, "nodeSelector": {"kubernetes.io/os": "linux"}}),
        affinity(&[("In", &["windows", "linux"])]),
        affinity(&[("In", &["windows"]), ("In", &["linux"])]),
        affinity(&[("NotIn", &["windows"])]),
        affinity(&[]),
    ] {
        assert!(inject(with_spec(gated(), &fields), &template(), "").is_ok(), "{fields}");
    }
}

/// It gets every container that the injector has.
fn with_a_command() -> Value {
    pod(&json!({keys::INGEST_PORTS: "http", keys::ON_PREPARE: "- exec: [stop]"}))
}

fn profiles(pod: &Value) -> Vec<Option<&str>> {
    let ours = pod["spec"]["initContainers"].as_array().unwrap().iter();
    ours.map(|container| container["securityContext"]["seccompProfile"]["type"].as_str()).collect()
}

#[test]
fn our_containers_have_a_seccomp_profile_only_if_the_application_has_one() {
    let confined = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    let mut pod = injected(with_a_command());
    assert_eq!(profiles(&pod), [None; 4]);

    // As a later webhook might.
    pod["spec"]["containers"][0]["securityContext"] = confined.clone();
    assert_eq!(profiles(&injected(pod)), [Some("RuntimeDefault"); 4]);

    // The runner is the application's copy, and inherits the pod's.
    let pod = injected(with_spec(with_a_command(), &json!({"securityContext": confined})));
    assert_eq!(profiles(&pod)[..3], [Some("RuntimeDefault"); 3]);
}
