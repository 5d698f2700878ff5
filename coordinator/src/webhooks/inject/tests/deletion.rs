//! What the drain on deletion adds to a pod.

use drainwell_protocol::held::OwnHook;

use super::*;

fn without_own_pre_stop(annotations: &Value, grace_period: u64) -> Value {
    let mut pod = pod(annotations);
    pod["spec"]["terminationGracePeriodSeconds"] = grace_period.into();
    pod["spec"]["containers"][0]["lifecycle"].as_object_mut().unwrap().remove("preStop");
    pod["spec"]["containers"][0]["startupProbe"]["terminationGracePeriodSeconds"] = 3.into();
    pod
}

#[test]
fn its_time_is_added_to_the_pods_and_a_failed_probe_gets_only_what_a_restart_may_wait() {
    for (written, own, total, probes) in
        [(None, 60, 90, [70, 60, 13]), (Some("1500ms"), 10, 12, [12, 10, 5]), (Some("1m"), 0, 60, [11, 1, 13])]
    {
        let annotations = json!({keys::INGEST_PORTS: "http", keys::DELETE_GRACE: written});
        let pod = injected(without_own_pre_stop(&annotations, own));
        let (app, sidecar) = (&pod["spec"]["containers"][0], sidecar(&pod));
        let holders = [&pod["spec"], &app["livenessProbe"], &sidecar["livenessProbe"], &app["startupProbe"]];
        assert_eq!(holders.map(|it| &it["terminationGracePeriodSeconds"]), [total, probes[0], probes[1], probes[2]]);
        assert!(app["readinessProbe"]["terminationGracePeriodSeconds"].is_null());
        assert_eq!(spec_of(&pod).deletion.own_grace.as_secs(), own);
        assert_eq!(injected(pod.clone()), pod, "a second invocation");
    }
}

fn with_pre_stop(hook: &Value) -> Value {
    let mut pod = without_own_pre_stop(&json!({keys::INGEST_PORTS: "http"}), 45);
    pod["spec"]["containers"][0]["lifecycle"]["preStop"] = hook.clone();
    pod
}

#[test]
fn every_container_waits_and_only_a_command_of_its_own_brings_a_volume() {
    for (own, grace_period, is_wrapped) in [
        (
            json!({"httpGet": {"port": 8081, "path": "/quit", "httpHeaders": [{"name": "Key", "value": "$(1)"}]}}),
            75,
            false,
        ),
        (json!({"sleep": {"seconds": 15}}), 90, false),
        (json!({"exec": {"command": ["/bin/sh", "-c", "sleep 15"]}}), 90, false),
        (json!({"exec": {"command": ["/bin/sh", "-c", "sleep 15; nginx -s quit"]}}), 75, true),
    ] {
        let pod = injected(with_pre_stop(&own));
        let hook = |index: usize| &pod["spec"]["containers"][index]["lifecycle"]["preStop"];
        assert_eq!(spec_of(&pod).deletion.containers[0].own_hook(), OwnHook::of(&own));
        assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], grace_period);
        assert_eq!(hook(1)["httpGet"]["path"], "/wait-for-drain/other");
        assert_eq!(pod["spec"]["volumes"].to_string().contains("emptyDir"), is_wrapped, "{own}");
        if is_wrapped {
            let command = hook(0)["exec"]["command"].as_array().unwrap();
            assert!(command[1] == "after-drain" && command.ends_with(own["exec"]["command"].as_array().unwrap()));
        } else {
            assert_eq!(hook(0)["httpGet"]["path"], "/wait-for-drain/app");
            assert_eq!(hook(0)["httpGet"]["httpHeaders"], own["httpGet"]["httpHeaders"]);
        }
        assert_eq!(sidecar(&pod)["lifecycle"]["preStop"]["exec"]["command"][1], "pre-stop");
        assert_eq!(injected(pod.clone()), pod, "a second invocation");
    }
}

#[test]
fn on_the_hosts_network_the_hook_names_its_host() {
    let mut pod = pod(&json!({keys::ON_PREPARE: "POST :8080/stop"}));
    pod["spec"]["hostNetwork"] = true.into();
    assert_eq!(injected(pod)["spec"]["containers"][0]["lifecycle"]["preStop"]["httpGet"]["host"], "127.0.0.1");
}

#[test]
fn of_the_native_sidecars_only_the_application_waits() {
    let mut pod = without_own_pre_stop(&json!({keys::INGEST_PORTS: "http"}), 30);
    let mut app = pod["spec"]["containers"].as_array_mut().unwrap().remove(0);
    app["restartPolicy"] = "Always".into();
    pod["spec"]["initContainers"] = json!([{"name": "setup"}, {"name": "mesh", "restartPolicy": "Always"}, app]);
    let pod = injected(pod);
    let waits = [2, 3, 4].map(|index| pod["spec"]["initContainers"][index]["lifecycle"]["preStop"].is_object());
    assert_eq!(waits, [false, false, true]);
}

#[test]
fn a_copy_that_turns_it_off_is_as_if_it_had_never_been_on() {
    for own in
        [json!({"sleep": {"seconds": 15}}), json!({"exec": {"command": ["stop"]}}), json!({"httpGet": {"port": 1}})]
    {
        let [mut copy, mut never] = [injected(with_pre_stop(&own)), with_pre_stop(&own)];
        for pod in [&mut copy, &mut never] {
            pod["metadata"]["annotations"][keys::DELETE_GRACE] = "Off".into();
        }
        assert_eq!(injected(copy)["spec"], injected(never)["spec"], "{own}");
    }
}
