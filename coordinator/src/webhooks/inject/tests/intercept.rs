//! How a pod's ports are gated, and where `redirect` is refused.

use drainwell_protocol::settings::Intercept;

use super::*;

fn inject_in(pod: Value, default_intercept: Intercept, level: &str) -> Result<Injected, Vec<Problem>> {
    let mut pod_context = PodContext { default_intercept, ..PodContext::default() };
    pod_context.namespace.labels.insert("pod-security.kubernetes.io/enforce".to_owned(), level.to_owned());
    super::super::inject(pod, &template(), "KEY", &pod_context)
}

#[test]
fn by_default_no_port_is_moved_or_added_but_the_apis() {
    let pod = injected(gated());
    assert_eq!(init_names(&pod), ["drainwell-redirect", "drainwell"]);
    assert_eq!(pod["spec"]["containers"][0]["ports"], gated()["spec"]["containers"][0]["ports"]);
    assert_eq!(sidecar(&pod)["ports"], json!([{"name": "drainwell", "containerPort": 9820}]));
    assert_eq!(spec_of(&pod).intercept, Intercept::Redirect);
    assert_eq!(sidecar(&pod)["securityContext"]["capabilities"], json!({"drop": ["ALL"]}));
    for container in pod["spec"]["initContainers"].as_array().unwrap() {
        assert!(container["env"].to_string().contains("status.podIPs"), "{container}");
    }
}

#[test]
fn the_pod_chooses_and_else_the_install() {
    use Intercept::{Port, Redirect};
    for (written, install, expected) in [
        (None, Redirect, Redirect),
        (None, Port, Port),
        (Some("redirect"), Port, Redirect),
        (Some("Port"), Redirect, Port),
        (Some("none"), Redirect, Port),
        (Some(""), Redirect, Port),
    ] {
        let pod = pod(&json!({keys::INGEST_PORTS: "http", keys::INTERCEPT: written}));
        let pod = inject_in(pod, install, "privileged").unwrap().pod;
        assert_eq!(spec_of(&pod).intercept, expected, "{written:?} {install}");
        assert_eq!(init_names(&pod).contains(&"drainwell-redirect"), expected == Redirect);
    }
}

#[test]
fn where_redirect_cannot_work_the_denial_gives_both_ways_out_and_the_cost() {
    let mut on_host = gated();
    on_host["spec"]["hostNetwork"] = true.into();
    for (pod, level, way_out) in [
        (gated(), "restricted", "enforce=privileged"),
        (gated(), "baseline", "enforce=privileged"),
        (on_host, "privileged", "remove hostNetwork"),
    ] {
        let denial = inject_in(pod.clone(), Intercept::Redirect, level).unwrap_err()[0].to_string();
        for words in [way_out, "set drainwell.dev/intercept: port", "allow lists"] {
            assert!(denial.contains(words), "{denial}");
        }
        assert!(inject_in(pod, Intercept::Port, level).is_ok());
    }
}

#[test]
fn a_pod_with_no_ingest_port_gets_no_init_container_and_is_not_refused() {
    let pod = pod(&json!({keys::ON_PREPARE: "POST :8080/stop"}));
    let pod = inject_in(pod, Intercept::Redirect, "restricted").unwrap().pod;
    assert_eq!((init_names(&pod), spec_of(&pod).intercept), (vec!["drainwell"], Intercept::Port));
}

#[test]
fn a_listener_that_was_written_stays_and_its_target_is_redirected_too() {
    let pod = injected(pod(&json!({keys::INGEST_PORTS: "18080=http, 28080=8080"})));
    let listeners: Vec<_> = spec_of(&pod).proxies.iter().map(ToString::to_string).collect();
    assert_eq!(listeners, [":18080=:8080", ":28080=:8080"]);
    assert_eq!(redirect_of(&pod).ports[0].to_string(), "18080=8080");
}

#[test]
fn a_copy_of_a_pod_whose_name_had_moved_gets_it_back() {
    let mut copy = injected(by_name());
    copy["metadata"]["annotations"].as_object_mut().unwrap().remove(keys::INTERCEPT);
    let copy = injected(copy);
    assert_eq!(copy["spec"]["containers"][0]["ports"], gated()["spec"]["containers"][0]["ports"]);
    assert_eq!(sidecar(&copy), sidecar(&injected(gated())));
}
