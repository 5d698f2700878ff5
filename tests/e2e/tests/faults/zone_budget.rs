//! The zone budget, when both coordinators are asked at the same moment.

use std::collections::BTreeSet;

use drainwell_tests::harness::*;

/// Whether this coordinator would let the pod go. The API server would ask only one of them, and then delete the pod.
fn admits(coordinator: &Pod, t: &Test, pod: &Pod) -> bool {
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": pod.uid(),
            "kind": {"group": "policy", "version": "v1", "kind": "Eviction"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "subResource": "eviction",
            "name": pod.name(),
            "namespace": t.namespace,
            "operation": "CREATE",
            "userInfo": {},
        },
    });
    let path = Install::api().path("Pod", &format!("https:{}:9443/proxy/eviction", coordinator.name()));
    let answer = Api::request("POST", &path, &[("content-type", "application/json")], &review.to_string());
    answer.ok()["response"]["allowed"] == true
}

/// Needs two replicas. No pod is deleted, so only what the coordinators have written keeps the other zones' pods.
pub fn both_coordinators_let_only_one_zone_go(t: &Test) {
    let zones = ["zone-a", "zone-b", "zone-c"].map(|name| {
        let zone = Workload::stateful_set(name, 1).policy("group", "ingester").policy("max-unavailable", "1");
        // With claims, evictions are not drained.
        t.create(&zone.with_claims(t, 3))
    });
    let pods = zones.map(|zone| zone.wait_open(1).remove(0));
    let coordinators = Install::coordinators();
    assert_eq!(coordinators.len(), 2);

    let mut admitted = BTreeSet::new();
    let mut ask_both = || {
        std::thread::scope(|scope| {
            let requests = pods.iter().flat_map(|pod| coordinators.iter().map(move |coordinator| (pod, coordinator)));
            let answers: Vec<_> = requests
                .map(|(pod, coordinator)| scope.spawn(move || admits(coordinator, t, pod).then(|| pod.name())))
                .collect();
            admitted.extend(answers.into_iter().filter_map(|answer| answer.join().expect("the request was answered")));
        });
        admitted.len()
    };
    wait("an eviction to be admitted", || ask_both() > 0);
    stays(secs(2), "only that one is", || ask_both() == 1);
}
