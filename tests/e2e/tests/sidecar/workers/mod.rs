//! Real Celery and Sidekiq workers, with the manifests in `deploy/examples`. `tests/workers` makes their image.

use drainwell_tests::harness::*;

use crate::checks::wait_to_show;

const IMAGE: &str = "localhost/workers:test";
const WORKER: &str = "/spec/template/spec/containers/0";

fn start_redis(t: &Test) {
    let mut redis = container("redis", IMAGE, &[]);
    redis["command"] = json!(["/usr/bin/redis-server", "--save", "", "--protected-mode", "no"]);
    redis["readinessProbe"] = json!({"tcpSocket": {"port": 6379}, "periodSeconds": 1});
    let metadata = json!({"name": "redis", "labels": {"app": "redis"}});
    t.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(&redis)}));
    let spec = json!({"selector": {"app": "redis"}, "ports": [{"port": 6379}]});
    t.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}));
    wait("Redis", || t.pod("redis").is_ready());
}

fn redis(t: &Test, command: &[&str]) -> String {
    t.try_kubectl(&[&["exec", "redis", "--", "/usr/bin/redis-cli"], command].concat()).ok().trim().to_owned()
}

/// An example as it is written, in the tests' image.
fn example(t: &Test, file: &str) -> Workload {
    let path = format!("deploy/examples/{file}");
    let manifest = t.try_kubectl(&["create", "--dry-run=client", "--output=json", "--filename", &path]).ok();
    Workload { manifest: serde_json::from_str(&manifest).expect("kubectl prints JSON") }
        .set(&format!("{WORKER}/image"), json!(IMAGE))
        .set(&format!("{WORKER}/workingDir"), json!("/app"))
        .set("/spec/template/spec/terminationGracePeriodSeconds", json!(1))
        .env("PATH", "/usr/local/bin:/usr/bin:/bin:/app/python/bin")
        .env("PYTHONPATH", "/app/python")
        .declared()
}

fn worker_of(t: &Test, job: &str) -> String {
    wait(&format!("the job {job} to start"), || Some(redis(t, &["hget", "started", job])).filter(|pod| !pod.is_empty()))
}

fn wait_done(t: &Test, jobs: &[&str]) {
    wait_eq("each job to be done once", &jobs.join("\n"), || redis(t, &["sort", "done", "alpha"]));
}

#[test]
#[ignore = "needs the image that tests/workers makes"]
fn local_idle_celery_workers_leave_first_no_task_is_lost_and_a_cancel_resumes_the_consumer() {
    let t = Test::new();
    start_redis(&t);
    // Each worker also has a queue of its own, so that the test can choose who is busy.
    let command = json!(["busybox", "sh", "-c", "exec celery --app=tasks worker --queues=celery,$HOSTNAME"]);
    // The preset's hooks know only the queue `celery`, and its check holds a worker that still consumes another.
    let for_both_queues = |action: &str| {
        let step =
            |queue| json!({"exec": ["celery", "control", "--timeout=5", "-d", "celery@$(POD_NAME)", action, queue]});
        json!(["celery", "$(POD_NAME)"].map(step)).to_string()
    };
    let workers = example(&t, "celery.yaml")
        .set(&format!("{WORKER}/command"), command)
        .template("on-prepare", &for_both_queues("cancel_consumer"))
        .template("on-cancel", &for_both_queues("add_consumer"));
    let app = t.create(&workers);
    let mut pods = app.wait_open(4);
    let celery = |pod: &Pod, args: &[&str]| {
        t.try_kubectl(&[&["exec", pod.name(), "--container=worker", "--", "celery", "--app=tasks"], args].concat()).ok()
    };
    let send = |via: &Pod, job: &str, queue: &str| {
        celery(via, &["call", "tasks.work", &format!("--args=[\"{job}\"]"), &format!("--queue={queue}")]);
    };
    // With no check to go by, the first two would be chosen.
    pods.sort_by_key(|pod| std::cmp::Reverse(text(&pod["metadata"]["creationTimestamp"]).to_owned()));
    let (busy, idle) = pods.split_at(2);
    for (pod, job) in busy.iter().zip(["a", "b"]) {
        send(pod, job, pod.name());
        assert_eq!(worker_of(&t, job), pod.name());
    }
    for pod in &pods {
        wait("its check to work", || pod.by_hand("GET").json()["hooks"]["trial"].is_null());
    }
    app.declare(2);
    for pod in idle {
        assert_eq!(t.wait_deleted(pod.uid()).pod.annotation("released"), Some("drained"));
    }
    assert!(app.wait_open(2).iter().all(|pod| busy.contains(pod)));

    app.declare(1);
    let leaving = app.wait_draining(1).remove(0);
    let consumes = || {
        let name = format!("celery@{}", leaving.name());
        let queues = celery(&leaving, &["inspect", "--timeout=20", "-d", &name, "--json", "active_queues"]);
        let queues: Value = serde_json::from_str(&queues).expect("celery prints JSON");
        items(&queues[&name]).iter().any(|queue| queue["name"] == "celery")
    };
    app.wait_status("the running task", &|status| text(&status["reason"]).contains("is a list of 1"));
    assert!(!consumes());
    app.declare(2);
    assert!(app.wait_open(2).contains(&leaving) && consumes());

    redis(&t, &["sadd", "finish", "c", "d", "e"]);
    for job in ["c", "d", "e"] {
        send(&leaving, job, "celery");
    }
    app.declare(1);
    wait_to_show(&app, "is a list of");
    redis(&t, &["sadd", "finish", "a", "b"]);
    app.wait_open(1);
    wait_done(&t, &["a", "b", "c", "d", "e"]);
}

#[test]
#[ignore = "needs the image that tests/workers makes"]
fn local_sidekiq_is_quieted_by_a_signal_finishes_its_job_and_is_replaced_after_a_cancel() {
    let t = Test::new();
    start_redis(&t);
    let app = t.create(&example(&t, "sidekiq.yaml").set("/spec/replicas", json!(1)).declared());
    let first = app.wait_open(1).remove(0);
    let send = |job: &str| {
        let job = json!({"class": "Work", "args": [job], "queue": "default", "jid": job, "retry": false});
        redis(&t, &["lpush", "queue:default", &job.to_string()]);
    };
    send("a");
    assert_eq!(worker_of(&t, "a"), first.name());

    app.declare(0);
    app.wait_draining(1);
    wait("Sidekiq to be quiet", || first.log("worker").contains("Received TSTP, no longer accepting new work"));
    app.declare(1);
    redis(&t, &["sadd", "finish", "b"]);
    send("b");
    stays(secs(20), "the quiet worker keeps its job and takes no other", || {
        app.closed() == [first.clone()] && redis(&t, &["hlen", "started"]) == "1"
    });

    redis(&t, &["sadd", "finish", "a"]);
    assert_eq!(t.wait_deleted(first.uid()).pod.annotation("released"), Some("drained"));
    assert_eq!(worker_of(&t, "b"), app.wait_open(1)[0].name());
    wait_done(&t, &["a", "b"]);
    assert_eq!(app.replicas(), 1);
}
