//! Clusters as they are: QoS classes, LimitRanges, ranges of users, and firewalls.

use drainwell_tests::harness::*;

use crate::injection::{admit, pod_of};

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn with_resources(resources: Value) -> Workload {
    Workload::deployment("a", 1).set(&format!("{CONTAINER}/resources"), resources)
}

#[test]
fn a_pod_keeps_its_qos_class_and_can_size_its_sidecar() {
    let t = Test::new();
    let amounts = json!({"cpu": "500m", "memory": "64Mi"});
    for (resources, class) in [
        (json!({}), "BestEffort"),
        (json!({"requests": amounts}), "Burstable"),
        (json!({"requests": amounts, "limits": amounts}), "Guaranteed"),
    ] {
        let workload = with_resources(resources);
        for workload in [workload.clone().unmanaged(), workload.clone(), workload.template("on-seal", "- exec: [sync]")]
        {
            assert_eq!(admit(&t, &pod_of(&workload)).ok()["status"]["qosClass"], class);
        }
    }
    let sized = with_resources(json!({"limits": amounts})).template("sidecar-resources", "limits: {cpu: 50m}");
    let pod = admit(&t, &pod_of(&sized)).ok();
    assert_eq!(Pod::new(&t, pod.clone()).sidecar_spec()["resources"]["requests"]["cpu"], "50m");
    assert_eq!(pod["status"]["qosClass"], "Guaranteed");
}

#[test]
fn a_pod_that_passes_a_limit_range_passes_it_with_its_sidecar() {
    let t = Test::new();
    let limits = json!([{
        "type": "Container",
        "min": {"cpu": "20m", "memory": "24Mi"},
        "max": {"cpu": "400m", "memory": "1Gi"},
        "maxLimitRequestRatio": {"cpu": "4", "memory": "1.5"},
    }]);
    t.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "a"}, "spec": {"limits": limits}}));
    let own = json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "64Mi"}});
    let as_the_chart_says = "{requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 1, memory: 128Mi}}";
    let unfitted = pod_of(&with_resources(own.clone()).template("sidecar-resources", as_the_chart_says));
    wait("the LimitRange to take effect", || admit(&t, &unfitted).body.contains("ratio"));

    assert_eq!(admit(&t, &pod_of(&with_resources(own))).ok()["status"]["qosClass"], "Burstable");
}

#[test]
fn a_pod_whose_containers_must_run_as_a_user_from_a_range_is_admitted_and_drains() {
    let t = Test::new();
    // This stands in for the check that OpenShift's security context constraints make.
    let in_range = "(object.spec.containers + object.spec.?initContainers.orValue([]))\
                    .all(c, c.?securityContext.?runAsUser.orValue(0) / 10000 == 100068)";
    let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": t.namespace}));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": t.namespace}});
    t.apply_owned(json!({
        "apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": metadata,
        "spec": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [{"expression": in_range, "message": "the user is out of range"}],
        },
    }));
    t.apply_owned(json!({
        "apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata,
        "spec": {"policyName": t.namespace, "validationActions": ["Deny"]},
    }));
    // The init container of `redirect` runs as root, which such a constraint does not admit.
    let workload =
        Workload::stateful_set("a", 1).policy("delay", "0s").without("delete-grace").template("intercept", "port");
    wait("the policy to take effect", || admit(&t, &pod_of(&workload)).body.contains("out of range"));

    let app = t.start(&workload.set(&format!("{CONTAINER}/securityContext/runAsUser"), json!(1_000_680_000)));
    t.delete("Pod", app.pod(0).name());
    t.wait_event(&["DrainedOnDeletion", "a-0"]);
}

/// Drops what the node, and so the API server, sends to the webhooks' usual port.
struct Firewall;

impl Firewall {
    fn rule(verb: &str) {
        cluster_dir();
        cluster(&["exec", "iptables", "--wait", verb, "OUTPUT", "-p", "tcp", "--dport", "9443", "-j", "DROP"]);
    }

    fn raise() -> Self {
        Self::rule("--insert");
        Self
    }
}

impl Drop for Firewall {
    fn drop(&mut self) {
        let _ = std::panic::catch_unwind(|| Self::rule("--delete"));
    }
}

#[test]
fn local_an_install_behind_a_firewall_fails_with_the_reason_and_works_on_another_port() {
    let t = Test::exclusive();
    t.install().reinstall_afterwards();
    let upgrade = |values: &str| {
        let values = format!("--set=installCheck.enabled=true,{values}");
        run(
            "helm",
            &[
                "upgrade",
                "drainwell",
                "deploy/chart",
                "--namespace=drainwell",
                "--reuse-values",
                &values,
                "--force-conflicts",
            ],
        )
    };
    let _firewall = Firewall::raise();

    let failed = upgrade("installCheck.timeoutSeconds=1");
    assert!(!failed.success && failed.stderr.contains("drainwell-api-server-reaches-webhooks"), "{failed:?}");
    let printed = format!("{}{}", failed.stdout, failed.stderr);
    assert!(printed.contains("cannot reach Drainwell's webhooks") && printed.contains("webhooks.port"), "{printed}");

    // `restricted` allows no hostNetwork. The next install puts it back.
    Install::api().kubectl("label namespace drainwell pod-security.kubernetes.io/enforce-");
    upgrade(
        "installCheck.timeoutSeconds=90,webhooks.port=10260,coordinator.metricsPort=10261,coordinator.hostNetwork=true",
    )
    .ok();
    let coordinator = Install::coordinators().remove(0);
    assert_eq!(coordinator.ip(), coordinator["status"]["hostIP"]);
    assert!(crate::injection::has_sidecar(&admit(&t, &pod_of(&Workload::deployment("a", 1))).ok()));
}
