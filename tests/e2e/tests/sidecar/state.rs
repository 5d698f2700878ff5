//! The sidecar's state, which is in the pod's `/dev/shm`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use drainwell_tests::harness::*;

/// The sidecar's `/dev/shm`, through its process.
fn shared_memory(pod: &Pod) -> PathBuf {
    let pod = pod.reread();
    let id = text(&pod.container_status(pod.sidecar())["containerID"]).trim_start_matches("containerd://");
    let tasks = run("ctr", &["--namespace", "k8s.io", "tasks", "list"]).ok();
    let pid = tasks.lines().find_map(|line| line.strip_prefix(id)?.split_whitespace().next());
    format!("/proc/{}/root/dev/shm", pid.expect("the sidecar runs")).into()
}

fn state_of(pod: &Pod) -> PathBuf {
    shared_memory(pod).join(format!(".drainwell-{}", pod.uid()))
}

#[test]
fn local_a_full_dev_shm_stops_no_drain_and_a_lost_state_revokes_the_release() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).policy("delay", "2s").without("drained-when"));
    let pod = app.pod(0);
    let mut filler = fs::File::create(shared_memory(&pod).join("filler")).unwrap();
    assert!((0..100).any(|_| filler.write_all(&vec![0; 1 << 20]).is_err()), "/dev/shm holds more than 64 MiB");

    // An eviction that is not repeated leaves the pod released.
    assert_eq!(pod.evict().status, 429);
    let released = wait("the release", || Some(pod.reread()).filter(|pod| pod.annotation("released").is_some()));
    drop(filler);
    fs::remove_file(shared_memory(&pod).join("filler")).unwrap();
    let epoch = shared_memory(&pod).join("../../etc/drainwell/epoch");
    wait("the kubelet to pass the epoch on", || fs::read_to_string(&epoch).unwrap() == "1");

    fs::remove_dir_all(state_of(&pod)).unwrap();
    pod.restart(pod.sidecar());

    assert_eq!(pod.push(), 503);
    t.wait_event(&["Revoked", pod.name()]);
    wait("a new clock", || pod.reread().annotation("prepared-at") > released.annotation("prepared-at"));
}

#[test]
fn local_pods_that_share_the_nodes_dev_shm_or_mount_their_own_keep_their_own_clocks() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2)
        .policy("delay", "1h")
        .set("/spec/template/spec/hostIPC", json!(true))
        .set("/spec/template/spec/volumes", json!([{"name": "shm", "emptyDir": {"medium": "Memory"}}]))
        .set("/spec/template/spec/containers/0/volumeMounts", json!([{"name": "shm", "mountPath": "/dev/shm"}]));
    let app = t.start(&workload);
    app.scale(1);
    let (open, closed) = (app.pod(0), app.wait_draining(1).remove(0));
    assert!(shared_memory(&open).join(state_of(&closed).file_name().unwrap()).exists(), "the two share nothing");
    let timestamp = closed.by_hand("GET").json()["timestamp"].take();

    for pod in [&open, &closed] {
        pod.restart(pod.sidecar());
    }

    assert_eq!((open.push(), closed.push()), (200, 503));
    assert_eq!(closed.by_hand("GET").json()["timestamp"], timestamp);
    for pod in [&open, &closed] {
        fs::remove_dir_all(state_of(pod)).unwrap();
    }
}
