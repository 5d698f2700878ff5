//! Another team's webhook makes every write to a pod slow.

use std::net::TcpListener;

use drainwell_tests::harness::*;

/// While it lives, an update of one of the test's pods waits out the timeout of a webhook that never answers.
struct SlowUpdates<'a> {
    test: &'a Test,
    _silent: TcpListener,
}

impl<'a> SlowUpdates<'a> {
    fn start(test: &'a Test, seconds: u64, pod: &Pod) -> Self {
        let silent = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let webhook = json!({
            "name": "slow.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": seconds,
            "clientConfig": {"url": format!("https://{}/", silent.local_addr().expect("it is bound"))},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}],
        });
        let metadata = json!({"name": test.namespace});
        test.apply_owned(json!({"kind": "MutatingWebhookConfiguration", "metadata": metadata, "webhooks": [webhook]}));
        silent.set_nonblocking(true).expect("it is a socket");
        wait("the webhook to be called", || {
            test.patch("Pod", &format!("{}?dryRun=All", pod.name()), &json!({"metadata": {"labels": {"a": "b"}}}));
            silent.accept().is_ok()
        });
        Self { test, _silent: silent }
    }
}

impl Drop for SlowUpdates<'_> {
    fn drop(&mut self) {
        self.test.call("DELETE", "MutatingWebhookConfiguration", &self.test.namespace, &Value::Null);
    }
}

#[test]
fn local_an_eviction_is_refused_and_starts_the_drain_when_writes_outlast_the_webhooks_timeout() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).policy("delay", "1h"));
    let pod = app.pod(1);
    let _slow = SlowUpdates::start(&t, 6, &pod);

    let refusal = pod.evict();

    assert!(refusal.status == 429 && refusal.body.contains("drained first"), "{refusal:?}");
    wait("the pod to close", || pod.reread().is_closed());
    assert!(!pod.reread().is_terminating());
}

#[test]
fn local_a_second_eviction_closes_no_pod_while_the_first_close_is_in_flight() {
    let t = Test::new();
    // Whichever pod the planner prefers, in one of the two it is asked for second.
    let apps = ["a", "b"].map(|name| t.start(&Workload::stateful_set(name, 2).policy("delay", "1h")));
    let pods = [apps[0].pod(0), apps[1].pod(1), apps[0].pod(1), apps[1].pod(0)];
    let _slow = SlowUpdates::start(&t, 2, &pods[0]);

    std::thread::scope(|scope| {
        for pod in &pods {
            scope.spawn(|| assert_eq!(pod.evict().status, 429));
            std::thread::sleep(secs(1) / 2);
        }
    });

    for app in &apps {
        wait("a pod to close", || !app.closed().is_empty());
    }
    stays(secs(6), "no workload has had both pods closed", || {
        let ever_closed: Vec<_> =
            t.history().into_iter().filter(|seen| seen.closed.is_some()).map(|seen| seen.pod).collect();
        if ever_closed.len() <= apps.len() { Ok(()) } else { Err(ever_closed) }
    });
}
