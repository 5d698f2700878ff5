//! What the drain on deletion adds to a pod.

use std::time::Duration;

use super::*;

fn with_default_grace(pod: Value) -> Value {
    let (default_delete_grace, delay) = (Duration::from_secs(30), Duration::from_secs(5));
    let pod_context = PodContext { default_delete_grace, delay, ..PodContext::default() };
    super::super::inject(pod, &template(), "KEY", &pod_context).unwrap().pod
}

fn without_own_pre_stop(annotations: &Value, grace_period: u64) -> Value {
    let mut pod = pod(annotations);
    pod["spec"]["terminationGracePeriodSeconds"] = grace_period.into();
    pod["spec"]["containers"][0]["lifecycle"].as_object_mut().unwrap().remove("preStop");
    pod["spec"]["containers"][0]["startupProbe"]["terminationGracePeriodSeconds"] = 3.into();
    pod
}

#[test]
fn its_time_is_added_to_the_pods_and_the_probes_keep_what_they_had() {
    for (written, own, total, probes) in [(None, 60, 90, 60), (Some("1500ms"), 10, 12, 10), (Some("1m"), 0, 60, 1)] {
        let annotations = json!({keys::INGEST_PORTS: "http", keys::DELETE_GRACE: written});
        let pod = with_default_grace(without_own_pre_stop(&annotations, own));
        let (app, sidecar) = (&pod["spec"]["containers"][0], sidecar(&pod));
        let holders = [&pod["spec"], &app["livenessProbe"], &sidecar["livenessProbe"], &app["startupProbe"]];
        assert_eq!(holders.map(|it| &it["terminationGracePeriodSeconds"]), [total, probes, probes, 3]);
        assert!(app["readinessProbe"]["terminationGracePeriodSeconds"].is_null());
        assert!(sidecar["args"].as_array().unwrap().contains(&json!("--delay=5s")));
        assert_eq!(with_default_grace(pod.clone()), pod, "a second invocation");
    }
}

#[test]
fn every_container_waits_but_one_with_a_pre_stop_of_its_own() {
    let pod = with_default_grace(gated());
    let hook = |list: &str, index: usize| &pod["spec"][list][index]["lifecycle"]["preStop"];
    assert_eq!(hook("containers", 0), &json!({"httpGet": {"port": 9822}}));
    assert_eq!(hook("containers", 1)["httpGet"]["path"], "/wait-for-drain");
    assert_eq!(hook("initContainers", 1)["exec"]["command"][1], "pre-stop");
}

#[test]
fn of_the_native_sidecars_only_the_application_waits() {
    let mut pod = without_own_pre_stop(&json!({keys::INGEST_PORTS: "http"}), 30);
    let mut app = pod["spec"]["containers"].as_array_mut().unwrap().remove(0);
    app["restartPolicy"] = "Always".into();
    pod["spec"]["initContainers"] = json!([{"name": "setup"}, {"name": "mesh", "restartPolicy": "Always"}, app]);
    let pod = with_default_grace(pod);
    let waits = [2, 3, 4].map(|index| pod["spec"]["initContainers"][index]["lifecycle"]["preStop"].is_object());
    assert_eq!(waits, [false, false, true]);
}

#[test]
fn a_copy_that_turns_it_off_is_as_if_it_had_never_been_on() {
    let mut copy = with_default_grace(without_own_pre_stop(&json!({keys::INGEST_PORTS: "http"}), 45));
    copy["metadata"]["annotations"][keys::DELETE_GRACE] = "Off".into();
    let never = without_own_pre_stop(&json!({keys::INGEST_PORTS: "http", keys::DELETE_GRACE: "Off"}), 45);
    assert_eq!(with_default_grace(copy), injected(never));
}
