//! Changing the install while pods drain.

use drainwell_tests::harness::*;

use crate::certificates::{bundle, under_admissions};

#[test]
fn an_upgrade_in_mid_drain_keeps_the_clock_the_old_sidecars_and_every_admission() {
    let t = Test::exclusive();
    let app = t.start(&Workload::stateful_set("a", 2).policy("delay", "1h"));
    let writes = t.write_to(&[&app]);
    app.scale(1);
    let pod = app.wait_draining(1).remove(0);
    let due = app.wait_status("a due time", &|status| status["leaving"][0]["dueAt"].is_string())["leaving"][0]["dueAt"]
        .take();
    let (trusted, leader) = (bundle(), Install::leader());
    // Stands for the CRD of an older release.
    let crd = || t.get("CustomResourceDefinition", "drains.drainwell.dev")["spec"]["versions"].take();
    let (current, mut older) = (crd(), crd());
    older[0]["additionalPrinterColumns"].as_array_mut().unwrap().pop();
    t.patch("CustomResourceDefinition", "drains.drainwell.dev", &json!({"spec": {"versions": older}}));

    under_admissions(&t, || {
        t.install().upgrade(&["--set", "coordinator.logFormat=json,sidecar.image=localhost/newer-sidecar:2"]);
        wait("the old coordinator to go", || Install::api().find("Pod", leader.name()).is_none());
    });
    assert_eq!((bundle(), crd()), (trusted, current));
    let log = Install::leader().log("coordinator");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "leading" && line["level"] == "INFO"), "{log}");
    let after = pod.reread();
    assert_eq!(
        ["prepared-at", "epoch"].map(|key| after.annotation(key)),
        ["prepared-at", "epoch"].map(|key| pod.annotation(key))
    );
    app.wait_status("the same due time", &|status| status["leaving"][0]["dueAt"] == due);

    app.policy("delay", "1s");
    app.wait_open(1);
    writes.assert_none_lost();
}

#[test]
fn a_replaced_signing_key_reaches_sidecars_that_are_running_and_draining() {
    let t = Test::exclusive();
    let app = t.start(&Workload::stateful_set("a", 2).declared().policy("delay", "1h"));
    app.declare(1);
    let draining = app.wait_draining(1).remove(0);
    let replaced = |old: Option<&str>| {
        wait("every pod to have a new public key", || app.pods().iter().all(|pod| pod.annotation("public-key") != old));
    };

    Install::api().delete("Secret", "drainwell-signing-key");
    replaced(draining.annotation("public-key"));
    let made = app.pod(0);
    let set = |key: &str| Install::api().patch("Secret", "drainwell-signing-key", &json!({"stringData": {"key": key}}));
    set("not a key");
    wait("the complaint", || Install::leader().log("coordinator").contains("ignoring the Secret"));
    set(&run("openssl", &["genpkey", "-algorithm", "ed25519"]).ok());
    replaced(made.annotation("public-key"));

    assert_eq!(draining.reread().annotation("prepared-at"), draining.annotation("prepared-at"));
    app.declare(0);
    app.policy("delay", "1s");
    app.wait_open(0);
}

#[test]
fn with_watch_namespaces_rights_and_webhooks_end_at_the_namespaces_named() {
    let t = Test::exclusive();
    t.install().upgrade(&["--set", &format!("watchNamespaces={{{}}}", t.namespace)]);
    let may = |verb, resource: &str, namespace: &str| {
        let user = "--as=system:serviceaccount:drainwell:drainwell";
        Api::new(namespace).try_kubectl(&["auth", "can-i", verb, resource, user]).stdout.trim() == "yes"
    };
    assert!(may("delete", "pods", &t.namespace));
    assert!(
        may("get", &format!("namespaces/{}", t.namespace), &t.namespace)
            && !may("get", "namespaces/default", "default")
    );
    assert!(!may("list", "pods", "default") && !may("get", "secrets", &t.namespace));
    assert!(!may("get", "secrets/other", "drainwell") && !may("patch", "statefulsets", &t.namespace));

    let workload = Workload::stateful_set("a", 2);
    let outside = crate::injection::admit(&Api::new("default"), &crate::injection::pod_of(&workload)).ok();
    assert!(outside["spec"]["initContainers"].is_null());
    let app = t.start(&workload);
    let leaving = app.pod(1);
    app.scale(1);
    assert_eq!(app.wait_draining(1), [leaving]);
    app.wait_open(1);
    let log = Install::leader().log("coordinator");
    assert!(!log.to_lowercase().contains("forbidden"), "{log}");
}

#[test]
fn an_install_can_choose_port_for_the_pods_that_do_not_choose() {
    let t = Test::exclusive();
    t.install().upgrade(&["--set", "sidecar.intercept=port"]);
    t.enforce("restricted");
    let workload = Workload::stateful_set("a", 1);
    assert!(t.try_apply(&workload.manifest).warnings.concat().contains("allow lists"));
    assert_eq!(t.start(&workload).pod(0).port("http"), 9821);
    assert_eq!(t.try_apply(&workload.template("intercept", "redirect").manifest).status, 403);
}

#[test]
fn an_upgrade_is_refused_beforehand_until_no_workload_needs_a_redirect_that_cannot_work() {
    let t = Test::exclusive();
    let values = |intercept| {
        format!("--set=upgradeCheck.enabled=true,watchNamespaces={{{}}},sidecar.intercept={intercept}", t.namespace)
    };
    t.install().upgrade(&[&values("port")]);
    t.enforce("baseline");
    t.start(&Workload::deployment("plain", 1));
    t.create(&Workload::stateful_set("chosen", 0).template("intercept", "port"));
    let mut bare = crate::injection::pod_of(&Workload::stateful_set("bare", 1));
    (bare["kind"], bare["metadata"]["name"]) = (json!("Pod"), json!("bare"));
    t.apply(&bare);

    let coordinator = Install::leader();
    let refusal = run(&repository().join("tests/cluster").to_string_lossy(), &["install", &values("redirect")]);
    let named = format!("Deployment {0}/plain, Pod {0}/bare: ", t.namespace);
    assert!(!refusal.success && refusal.stderr.contains(&named) && !refusal.stderr.contains("chosen"), "{refusal:?}");
    assert_eq!(Install::coordinators(), [coordinator]);
    assert!(t.find("Role", "drainwell-upgrade-check").is_none(), "the check has kept its rights");

    t.enforce("privileged");
    t.install().upgrade(&[&values("redirect")]);
}

#[test]
fn the_api_server_accepts_the_network_policies() {
    let t = Test::new();
    let values = "networkPolicy.enabled=true,networkPolicy.isolatedNamespaces={$0},\
                  networkPolicy.httpsFrom[0].ipBlock.cidr=10.0.0.0/8,networkPolicy.metricsFrom[0].podSelector.matchLabels.a=b";
    let render = "helm template deploy/chart --namespace $0 --kube-version 1.33.0 -s templates/network-policies.yaml";
    let script = format!("{render} --set \"{values}\" | kubectl apply --dry-run=server --filename -");
    assert_eq!(run("sh", &["-c", &script, &t.namespace]).ok().matches("networkpolicy.networking.k8s.io/").count(), 2);
}
