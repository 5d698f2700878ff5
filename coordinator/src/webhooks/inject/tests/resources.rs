//! The resources of the injected containers.

use drainwell_protocol::settings::Resource;

use super::super::resources::QosClass;
use super::*;

fn sized(cpu: [&str; 2], memory: [&str; 2]) -> Value {
    json!({"requests": {"cpu": cpu[0], "memory": memory[0]}, "limits": {"cpu": cpu[1], "memory": memory[1]}})
}

fn charts() -> Value {
    sized(["10m", "1"], ["16Mi", "128Mi"])
}

fn guaranteed() -> Value {
    sized(["2", "2000m"], ["1Gi", "1024Mi"])
}

fn burstable() -> Value {
    sized(["100m", "2"], ["64Mi", "1Gi"])
}

/// Injects a pod that needs every kind of injected container, and whose own containers have these resources.
fn inject_beside(own: &Value, written: &str, limit_ranges: &[Value]) -> Injected {
    let mut pod = pod(&json!({
        keys::INGEST_PORTS: "8080", keys::INTERCEPT: "redirect", keys::ON_SEAL: "- exec: [sync]",
        keys::SIDECAR_RESOURCES: written,
    }));
    for container in pod["spec"]["containers"].as_array_mut().unwrap() {
        container["resources"] = own.clone();
    }
    let template = SidecarTemplate { resources: serde_json::from_value(charts()).unwrap(), ..template() };
    let pod_context = PodContext { limit_ranges: limit_ranges.to_vec(), ..PodContext::default() };
    super::super::inject(pod, &template, "KEY", &pod_context).unwrap()
}

fn of_sidecar(injected: &Injected) -> &Value {
    &injected.pod["spec"]["initContainers"][2]["resources"]
}

#[test]
fn a_pod_keeps_its_class() {
    let cases = [
        (json!({}), QosClass::BestEffort, json!({"requests": {}, "limits": {}})),
        (burstable(), QosClass::Burstable, charts()),
        (guaranteed(), QosClass::Guaranteed, sized(["250m", "250m"], ["128Mi", "128Mi"])),
        (json!({"limits": guaranteed()["limits"]}), QosClass::Guaranteed, sized(["250m", "250m"], ["128Mi", "128Mi"])),
    ];
    for (own, class, sidecar) in cases {
        let injected = inject_beside(&own, "", &[]);
        assert_eq!(init_names(&injected.pod).len(), 4);
        assert_eq!((QosClass::of(&injected.pod["spec"]), of_sidecar(&injected)), (class, &sidecar));
    }
}

#[test]
fn no_injected_container_has_a_limit_above_the_applications_or_of_a_kind_that_it_lacks() {
    let requests = json!({"cpu": "50m"});
    for (own, expected) in [
        (json!({"cpu": "200m", "memory": "64Mi"}), json!({"cpu": "200m", "memory": "64Mi"})),
        (json!({"memory": "1Gi"}), json!({"memory": "128Mi"})),
        (json!({"cpu": "4"}), json!({"cpu": "1"})),
        (json!({}), json!({})),
    ] {
        let injected = inject_beside(&json!({"requests": requests, "limits": own}), "", &[]);
        for name in ["drainwell", "drainwell-redirect", "drainwell-install"] {
            let resources = &init_container(&injected.pod, name)["resources"];
            assert_eq!(resources, &json!({"requests": charts()["requests"], "limits": expected}), "{name}");
        }
    }
    let small = sized(["100m", "100m"], ["32Mi", "32Mi"]);
    assert_eq!(of_sidecar(&inject_beside(&small, "", &[])), &small);
}

#[test]
fn a_sidecar_that_gates_no_port_has_less_still() {
    let mut pod = pod(&json!({keys::ON_PREPARE: "POST :8080/stop"}));
    pod["spec"]["containers"][0]["resources"] = burstable();
    let mut resources = charts();
    resources["limits"]["ephemeral-storage"] = "1Mi".into();
    let template = SidecarTemplate { resources: serde_json::from_value(resources).unwrap(), ..template() };
    let pod = inject(pod, &template, "KEY").unwrap().pod;
    assert_eq!(sidecar(&pod)["resources"], sized(["10m", "100m"], ["16Mi", "64Mi"]));
}

#[test]
fn a_pod_with_resources_of_its_own_shares_them() {
    let mut pod = gated();
    pod["spec"]["resources"] = guaranteed();
    assert!(!sidecar(&injected(pod))["resources"].to_string().contains("cpu"));
}

#[test]
fn what_is_written_wins_and_the_rest_follows_it() {
    let cases = [
        (burstable(), "limits: {memory: 1Gi}", sized(["10m", "1"], ["16Mi", "1024Mi"])),
        (burstable(), "{requests: {cpu: 2}, limits: {memory: 8Mi}}", sized(["2000m", "2000m"], ["8Mi", "8Mi"])),
        (guaranteed(), r#"{"limits": {"cpu": 0.5}}"#, sized(["500m", "500m"], ["128Mi", "128Mi"])),
        (guaranteed(), "requests:\n  cpu: 50m\n  memory: 32Mi\n", sized(["50m", "50m"], ["32Mi", "32Mi"])),
    ];
    for (own, written, expected) in cases {
        let injected = inject_beside(&own, written, &[]);
        assert_eq!((of_sidecar(&injected), &injected.warnings), (&expected, &vec![]), "{written}");
    }
    let changed = inject_beside(&guaranteed(), "{requests: {cpu: 1m}, limits: {cpu: 1}}", &[]);
    assert!(changed.warnings[0].message.contains("from Guaranteed to Burstable"));
}

#[test]
fn bad_resources_are_denied_with_the_cause() {
    for (written, words) in [
        ("cpu: 1", "takes only the requests and limits"),
        ("limits: {gpu: 1}", "takes only the requests and limits"),
        ("limits: {memory: 128MB}", "\"128MB\" is not an amount of memory"),
        ("limits: {cpu: -1}", "-1 is not an amount of cpu"),
        ("limits: {memory: 128m}", "\"128m\" is not an amount of memory"),
        ("limits: {memory: 1Mi}", "4Mi or more"),
        ("{requests: {cpu: 2}, limits: {cpu: 1}}", "request 2 is above its limit 1"),
    ] {
        let denial = denial(pod(&json!({keys::INGEST_PORTS: "http", keys::SIDECAR_RESOURCES: written})));
        assert!(denial.starts_with(keys::SIDECAR_RESOURCES) && denial.contains(words), "{denial}");
    }
}

#[test]
fn every_injected_container_is_within_any_limit_range() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (min, max, percent) = (rng.u64(1..100), rng.u64(200..2000), rng.u64(100..1500));
        let both = |amount: u64| json!({"cpu": format!("{amount}m"), "memory": format!("{amount}Mi")});
        let ratio = format!("{percent}0m");
        let ranges = [
            json!({"type": "Container", "min": both(min), "max": both(max)}),
            json!({"type": if rng.bool() { "Container" } else { "Pod" }, "maxLimitRequestRatio": {"cpu": ratio, "memory": ratio}}),
        ];
        let pod = inject_beside(&if rng.bool() { burstable() } else { guaranteed() }, "", &ranges).pod;
        for container in pod["spec"]["initContainers"].as_array().unwrap() {
            for (resource, unit) in [(Resource::Cpu, 1), (Resource::Memory, 1 << 20)] {
                let read = |side: &str| resource.amount(&container["resources"][side][resource.name()]).unwrap();
                let (request, limit) = (read("requests"), read("limits"));
                let is_within = min * unit <= request && request <= limit && limit <= max * unit;
                assert!(is_within && limit * 100 <= request * percent, "seed {seed}: {container}");
            }
        }
    }
}
