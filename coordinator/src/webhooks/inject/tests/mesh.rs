//! Injection beside Istio's and Linkerd's.

use super::super::strings;
use super::*;

const ISTIO: &str = "traffic.sidecar.istio.io/excludeInboundPorts";
const LINKERD: &str = "config.linkerd.io/skip-inbound-ports";
const INJECT: &str = "linkerd.io/inject";

#[test]
fn the_api_port_is_added_once_to_what_the_pod_or_its_namespace_excludes() {
    for (own, inherited, istio, linkerd) in [
        (json!({}), json!({LINKERD: "25"}), "9820", None),
        (json!({ISTIO: "1, 2", INJECT: "enabled"}), json!({}), "1, 2,9820", Some("4567,4568,9820")),
        (json!({ISTIO: "9820"}), json!({INJECT: "enabled", LINKERD: "20-25"}), "9820", Some("20-25,9820")),
        (json!({LINKERD: "98200"}), json!({INJECT: "ingress", LINKERD: "25"}), "9820", Some("98200,9820")),
        (json!({INJECT: "disabled"}), json!({INJECT: "enabled"}), "9820", None),
    ] {
        let mut pod = gated();
        json_patch::merge(&mut pod["metadata"]["annotations"], &own);
        let mut pod_context = PodContext::default();
        pod_context.namespace.annotations = strings(&inherited);
        for _ in 0..2 {
            pod = super::super::inject(pod, &template(), "KEY", &pod_context).unwrap().pod;
            let annotations = &pod["metadata"]["annotations"];
            assert_eq!((annotations[ISTIO].as_str(), annotations[LINKERD].as_str()), (Some(istio), linkerd), "{own}");
        }
    }
}

#[test]
fn linkerds_user_is_passed_once_its_proxy_is_there_and_we_still_start_before_it() {
    let mut pod = injected(gated());
    assert_eq!(redirect_of(&pod).mesh_user, None);
    let theirs = [
        json!({"name": "linkerd-init"}),
        json!({"name": "linkerd-proxy", "restartPolicy": "Always", "securityContext": {"runAsUser": 2200}}),
    ];
    pod["spec"]["initContainers"].as_array_mut().unwrap().splice(0..0, theirs);
    let pod = injected(pod);
    assert_eq!(init_names(&pod), ["linkerd-init", "drainwell-redirect", "drainwell", "linkerd-proxy"]);
    assert_eq!(redirect_of(&pod).mesh_user, Some(2200));
}

#[test]
fn a_mesh_that_was_injected_first_has_the_port_added_to_its_rules() {
    let mut pod = gated();
    pod["spec"]["initContainers"] =
        json!([{"name": "istio-init", "args": ["istio-iptables", "-d", "15090", "-b", "*"]}]);
    let pod = injected(injected(pod));
    assert_eq!(init_container(&pod, "istio-init")["args"], json!(["istio-iptables", "-d", "15090,9820", "-b", "*"]));
    assert_eq!(redirect_of(&pod).mesh_user, None);
}
