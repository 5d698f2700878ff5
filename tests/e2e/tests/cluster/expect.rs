//! Assertions that several subjects share.

use std::time::Duration;

use drainwell_tests::harness::*;

/// The builder's default.
pub const DELAY: Duration = secs(3);
/// How long to watch for something that must not happen.
pub const A_WHILE: Duration = secs(4);

/// The pod goes, released, and only after having been closed for the whole delay.
#[track_caller]
pub fn drained(t: &Test, pod: &Pod, delay: Duration) {
    let seen = t.wait_deleted(pod.uid());
    assert!(seen.pod.annotation("released").is_some(), "{pod:?} went unreleased");
    // The shed period, which comes on top of the delay, makes up for a watch that lags.
    assert!(seen.closed_for() >= Some(delay), "{pod:?} was closed for only {:?}", seen.closed_for());
}

#[track_caller]
pub fn all_drained(t: &Test, pods: &[Pod], delay: Duration) {
    assert!(!pods.is_empty());
    for pod in pods {
        drained(t, pod, delay);
    }
}

/// These very pods are all that the workload has, each takes writes, and none bears a mark of a drain.
#[track_caller]
pub fn serving(app: &App, pods: &[Pod]) {
    assert_eq!(app.wait_open(pods.len()), pods);
    for pod in app.pods() {
        assert_eq!(pod.http("POST", 8080, "/push", "discard").status, 200, "{pod:?}");
        wait(&format!("{pod:?} to lose its marks"), || {
            let pod = pod.reread();
            let marked = ["prepared-at", "released", "leaving"].iter().any(|mark| pod.annotation(mark).is_some());
            if marked || !deletion_cost(&pod).is_null() { Err(pod["metadata"].to_string()) } else { Ok(()) }
        });
    }
}

pub fn deletion_cost(pod: &Pod) -> &Value {
    &pod["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"]
}

/// For a while, no pod goes and none is added.
#[track_caller]
pub fn kept(app: &App, pods: &[Pod]) {
    stays(A_WHILE, &format!("the pods are {pods:?}"), || {
        let now = app.pods();
        if now == pods { Ok(()) } else { Err(now) }
    });
}

/// The workload has never had more pods than these.
#[track_caller]
pub fn no_replacement(t: &Test, app: &App, pods: &[Pod]) {
    let ever = t.history().into_iter().map(|seen| seen.pod);
    let added: Vec<_> =
        ever.filter(|pod| pod["metadata"]["labels"]["app"] == *app.name && !pods.contains(pod)).collect();
    assert!(added.is_empty(), "these pods were started: {added:?}");
}

/// Waits until the Drain says that the pod waits for this, and returns its status.
#[track_caller]
pub fn waiting(app: &App, pod: &Pod, reason: &str) -> Value {
    app.wait_status(&format!("{} waiting for {reason}", pod.name()), &|status| {
        items(&status["leaving"]).iter().any(|entry| entry["pod"] == pod.name() && entry["waitingFor"] == reason)
    })
}

/// The pods of `all` that are not in `some`.
pub fn others(all: &[Pod], some: &[Pod]) -> Vec<Pod> {
    all.iter().filter(|pod| !some.contains(pod)).cloned().collect()
}
