//! Pods of a DaemonSet, a Job, a custom resource or no owner.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

/// The test ingester under this kind, with its delay on the template.
fn owner(version: &str, kind: &str, name: &str, delay: &str) -> Workload {
    let workload = Workload::of_kind(version, kind, name, 1).without("delay").template("delay", delay);
    match kind {
        "ReplicaSet" => workload,
        "Job" => workload
            .set("/spec/replicas", Value::Null)
            .set("/spec/selector", Value::Null)
            .set("/spec/template/spec/restartPolicy", json!("Never")),
        _ => workload.set("/spec/replicas", Value::Null),
    }
}

fn pod(name: &str, delay: &str) -> Workload {
    let mut manifest = owner("v1", "Pod", name, delay).manifest["spec"]["template"].take();
    (manifest["apiVersion"], manifest["kind"]) = (json!("v1"), json!("Pod"));
    Workload { manifest }.set("/metadata/name", json!(name))
}

/// A custom resource, as an owner reference.
fn runner(t: &Test) -> Value {
    let group = format!("{}.example.com", t.namespace);
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let definition = json!({
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("runners.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Runner", "plural": "runners"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    t.apply_owned(definition);
    let version = format!("{group}/v1");
    let object = json!({"apiVersion": version, "kind": "Runner", "metadata": {"name": "r"}});
    let uid =
        wait("the kind to be served", || t.try_apply(&object).json()["metadata"]["uid"].as_str().map(str::to_owned));
    json!([{"apiVersion": version, "kind": "Runner", "name": "r", "uid": uid, "controller": true}])
}

fn wait_counted(t: &Test, drain: &str, outcome: &str, count: usize) {
    let parts =
        [format!("namespace=\"{}\"", t.namespace), format!("name=\"{drain}\""), format!("outcome=\"{outcome}\"")];
    wait(&format!("{count} pods of {drain} to be counted as {outcome}"), || {
        let metrics = Install::leader().http("GET", 9830, "/metrics", "").body;
        let line = metrics.lines().find(|line| parts.iter().all(|part| line.contains(part))).unwrap_or_default();
        if line.ends_with(&format!(" {count}")) { Ok(()) } else { Err(line.to_owned()) }
    });
}

#[test]
fn whoever_owns_a_pod_its_eviction_waits_for_its_drain_and_loses_nothing() {
    let t = Test::new();
    let runner = runner(&t);
    let owned = |workload: Workload| workload.set("/metadata/ownerReferences", runner.clone());
    let like_a_deployments = owned(owner("apps/v1", "ReplicaSet", "hashed", "3s"))
        .set("/spec/template/metadata/labels/pod-template-hash", json!("a"));
    let workloads = [
        pod("bare", "3s"),
        owned(pod("custom", "3s")),
        owner("apps/v1", "DaemonSet", "agent", "3s"),
        owner("batch/v1", "Job", "work", "3s").set("/spec/backoffLimit", json!(0)),
        owned(owner("apps/v1", "ReplicaSet", "set", "3s")),
        like_a_deployments,
    ];
    let mut apps = workloads.map(|workload| {
        t.apply(&Workload::deployment(workload.name(), 1).service());
        t.create(&workload)
    });
    apps[1].drain_name = format!("runner.{}.example.com-r", t.namespace);
    let pods: Vec<_> =
        apps.iter().map(|app| wait("a Ready pod", || app.pods().into_iter().find(Pod::is_ready))).collect();
    let writes = t.write_to(&apps.iter().collect::<Vec<_>>());
    for app in &apps[..5] {
        app.wait_phase("Idle");
    }

    for pod in &pods {
        assert_eq!(pod.evict().status, 429, "{pod:?}");
    }
    for (app, pod) in apps.iter().zip(&pods) {
        expect::waiting(app, pod, "removal");
        pod.evict().ok();
    }

    for (app, pod) in apps.iter().zip(&pods) {
        expect::drained(&t, pod, DELAY);
        wait_counted(&t, &app.drain_name, "drained", 1);
    }
    wait("the Drains without pods to go", || [0, 1, 3].iter().all(|index| apps[*index].drain().is_null()));
    writes.assert_none_lost();
}

#[test]
fn a_cancel_reopens_such_a_pod_and_its_owner_can_still_replace_it() {
    let t = Test::new();
    let workload = owner("apps/v1", "ReplicaSet", "set", "1h");
    let said = t.try_apply(&workload.manifest).warnings.concat();
    assert!(said.contains("only an eviction waits") && said.contains("GKE"), "{said}");
    let app = t.create(&workload);
    let pods = app.wait_open(1);
    let rights = json!([{"apiGroups": ["drainwell.dev"], "resources": ["drains"], "verbs": ["get", "patch"]}]);
    let (token, coordinator) = (t.token("on-call", &rights), Install::api().forward("service/drainwell", 443));
    let call = |method, what| {
        coordinator
            .https(method, &format!("/v1/namespaces/{}/{what}/prepare-downscale", t.namespace), Some(&token))
            .ok()
    };
    assert_eq!(pods[0].evict().status, 429);
    app.wait_draining(1);

    call("DELETE", "replicasets/set");
    expect::serving(&app, &pods);
    call("POST", "drains/replicaset-set");
    app.wait_draining(1);
    t.patch("Drain", &app.drain_name, &json!({"spec": {"cancelled": true}}));
    expect::serving(&app, &pods);

    app.scale(0);
    t.wait_deleted(pods[0].uid());
    wait("the Drain to go", || app.drain().is_null());
}

#[test]
fn a_daemon_sets_update_drains_each_pod_as_it_is_deleted() {
    let t = Test::new();
    let workload = owner("apps/v1", "DaemonSet", "agent", "1s").without("delete-grace");
    t.apply(&workload.service());
    let app = t.create(&workload);
    let old = wait("a Ready pod", || app.pods().into_iter().find(Pod::is_ready));
    let writes = t.write_to(&[&app]);

    t.apply(&workload.env("VERSION", "2").manifest);

    t.wait_event(&["DrainedOnDeletion", "daemonset-agent", old.name()]);
    wait("a new pod", || app.pods().into_iter().find(|pod| pod.is_ready() && *pod != old));
    writes.assert_none_lost();
}

#[test]
fn local_a_job_completes_in_mid_drain_and_raises_no_alarm() {
    let t = Test::new();
    let app = t.create(&owner("batch/v1", "Job", "work", "1h").without("delete-grace"));
    let pod = app.wait_open(1).remove(0);
    assert_eq!(pod.evict().status, 429);
    app.wait_draining(1);

    assert!(pod.signal("ingester", "SIGTERM"), "on which it exits with 0");

    t.kubectl("wait job/work --for=condition=Complete --timeout=120s");
    wait_counted(&t, "job-work", "other", 1);
}

#[test]
fn a_job_of_short_pods_completes_and_leaves_no_drain() {
    let t = Test::new();
    let job = owner("batch/v1", "Job", "work", "10m")
        .without("delete-grace")
        .set("/spec/completions", json!(3))
        .set("/spec/parallelism", json!(2))
        .set("/spec/template/spec/containers/0/args", json!(["--help"]));
    let app = t.create(&job);

    t.kubectl("wait job/work --for=condition=Complete --timeout=120s");

    wait_counted(&t, "job-work", "other", 3);
    wait("the Drain to go", || app.drain().is_null());
    assert!(t.events().iter().all(|event| !event.starts_with("Warning") || !event.contains("Drain/")));
}

#[test]
fn a_delay_that_the_pods_will_not_have_is_warned_of_when_it_is_applied() {
    let t = Test::new();
    let misplaced = |version, kind| owner(version, kind, "a", "1s").without("delay").policy("delay", "1s").manifest;
    let job = misplaced("batch/v1", "Job");
    let schedule = json!({"schedule": "@yearly", "jobTemplate": {"spec": job["spec"]}});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "a"}, "spec": schedule});
    let bare = pod("a", "1s").set("/metadata/annotations/drainwell.dev~1delay", Value::Null).manifest;
    for (object, words) in [
        (misplaced("apps/v1", "DaemonSet"), "move it to the pod template"),
        (job, "move it to the pod template"),
        (cron, "delay: is required"),
        (bare, "delay: is required"),
    ] {
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        let answer = t.call("POST", &kind, "?dryRun=All", &object);
        assert!(answer.is_ok() && answer.warnings.concat().contains(words), "{kind}: {answer:?}");
    }
}
