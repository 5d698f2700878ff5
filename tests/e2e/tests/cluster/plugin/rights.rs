//! The plugin acts as its caller, who is found as kubectl finds one.

use drainwell_tests::harness::*;

use super::plugin;
use crate::expect;

/// The tests' kubeconfig, with a further context whose token comes from a program.
fn kubeconfig_with(t: &Test, name: &str, token: &str) -> tempfile::NamedTempFile {
    let mut config: Value = serde_json::from_str(&t.kubectl("config view --flatten --minify -o json")).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    let exec =
        json!({"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});
    let context = json!({"name": name, "context": {"cluster": config["clusters"][0]["name"], "user": name}});
    config["users"].as_array_mut().unwrap().push(json!({"name": name, "user": {"exec": exec}}));
    config["contexts"].as_array_mut().unwrap().push(context);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

pub fn bind(t: &Test, user: &str, role: &str) {
    t.apply(&json!({
        "kind": "RoleBinding",
        "metadata": {"name": user},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": user}],
    }));
}

#[test]
fn a_missing_right_is_named_and_the_usual_roles_are_enough() {
    let t = Test::new();
    bind(&t, "viewer", "view");
    bind(&t, "editor", "edit");
    let token =
        t.token("lister", &json!([{"apiGroups": ["drainwell.dev"], "resources": ["drains"], "verbs": ["list"]}]));
    let app = t.start(&Workload::stateful_set("ingester", 2).declared().policy("delay", "1h"));
    let pods = app.pods();
    app.declare(1);
    expect::waiting(&app, &pods[1], "delay");

    let config = kubeconfig_with(&t, "lister", &token);
    let lister = format!("--kubeconfig {} --context lister", config.path().display());
    plugin(&t, &format!("status {lister}")).says("ingester-1");
    plugin(&t, "check --as viewer").says("1 managed workload");
    for (arguments, right) in [
        (format!("status -w {lister}"), "watch drains.drainwell.dev in the namespace"),
        (format!("check {lister}"), "list statefulsets.apps in the namespace"),
        ("status -A --as viewer".to_owned(), "list drains.drainwell.dev in all namespaces"),
        ("cancel sts/ingester --as viewer".to_owned(), "patch drains.drainwell.dev in the namespace"),
        ("force ingester-1 --reason why --as viewer".to_owned(), "patch pods in the namespace"),
        ("restart sts/ingester --as viewer".to_owned(), "create pods/eviction in the namespace"),
    ] {
        plugin(&t, &arguments).fails(&format!("you lack the right to {right}"));
    }
    assert_eq!((app.pods(), app.closed()), (pods.clone(), pods[1..].to_vec()));

    plugin(&t, "cancel sts/ingester --as editor").says("is cancelled");
    plugin(&t, "resume sts/ingester --as editor").says("is resumed");
    plugin(&t, "force ingester-1 --reason why --as editor").says("released");
    app.wait_open(1);
    app.policy("delay", "0s");
    app.wait_phase("Idle");
    plugin(&t, "restart sts/ingester --allow-downtime --as editor").says("was drained");
}
