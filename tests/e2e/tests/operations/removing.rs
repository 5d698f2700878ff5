//! Taking Drainwell away, and putting it back.

use drainwell_tests::harness::*;

use crate::injection::{admit, pod_of};

const CONFIGURATIONS: &str = "mutatingwebhookconfiguration,validatingwebhookconfiguration";

fn helm(args: &str) -> Output {
    run("helm", &args.split(' ').chain(["--namespace", "drainwell"]).collect::<Vec<_>>())
}

#[track_caller]
fn assert_uninstall_refused(words: &str) {
    let refused = helm("uninstall drainwell");
    assert!(!refused.success && refused.stderr.contains("drainwell-no-pod-is-draining"), "{refused:?}");
    let log = Install::api().kubectl("logs job/drainwell-no-pod-is-draining");
    assert!(log.contains(words), "{log}");
}

fn keys() -> [Value; 2] {
    ["drainwell-signing-key", "drainwell-tls"].map(|name| Install::api().get("Secret", name)["metadata"]["uid"].take())
}

#[test]
fn uninstalling_is_refused_while_a_pod_is_draining_or_held_and_otherwise_leaves_ingest_open() {
    let t = Test::exclusive();
    t.install().reinstall_afterwards();
    wait("earlier tests' pods to go", || Api::new("").pods(&key("ingest")).iter().all(Pod::is_terminating));
    let app = t.start(&Workload::stateful_set("a", 2).policy("delay", "1h"));
    let (pods, before) = (app.pods(), keys());
    app.scale(1);
    app.wait_draining(1);
    assert_uninstall_refused("/a-1 is draining");

    // Cancelled, the pod is open again, and only the gate keeps it.
    t.patch("Drain", &app.drain_name, &json!({"spec": {"cancelled": true}}));
    app.wait_open(2);
    assert_uninstall_refused("/a-1 is held");
    // Helm will not upgrade a release whose uninstall failed; the manual gives this step.
    let revision = serde_json::from_str::<Value>(&helm("status drainwell -o json").ok()).unwrap()["version"].take();
    helm(&format!("rollback drainwell {revision}")).ok();
    assert!(helm("list --deployed --short").ok().contains("drainwell"));

    app.scale(2);
    helm("uninstall drainwell --wait").ok();
    assert_eq!(t.kubectl(&format!("get {CONFIGURATIONS},clusterrole -l app.kubernetes.io/name=drainwell -o name")), "");
    assert_eq!(app.wait_open(2), pods);
    assert!(pods.iter().all(|pod| pod.push() == 200));
    assert!(app.drain().is_object(), "the Drain went with the release");

    t.install().upgrade(&[]);
    assert_eq!(keys(), before);
    app.scale(1);
    assert_eq!(app.wait_draining(1), pods[1..]);
}

#[test]
fn there_is_a_way_out_when_the_coordinator_cannot_start_and_the_plain_manifests_install() {
    let t = Test::exclusive();
    t.install().reinstall_afterwards();
    let app = t.start(&Workload::stateful_set("a", 1).declared().policy("delay", "1h").without("drained-when"));
    app.declare(0);
    let closed = app.wait_draining(1).remove(0);
    t.install().stop();
    let pod = pod_of(&Workload::deployment("b", 1));
    assert!(!admit(&t, &pod).is_ok());

    let plugin = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("debug").join("kubectl-drainwell");
    run(&plugin.to_string_lossy(), &["off", "--yes"]).ok();
    wait("pods to be admitted again", || admit(&t, &pod).is_ok());
    assert_eq!(closed.push(), 200);
    helm("uninstall drainwell --no-hooks --wait").ok();

    let folder = tempfile::tempdir().unwrap();
    run("cp", &["-r", "deploy/manifests", &folder.path().to_string_lossy()]).ok();
    let images = ["coordinator", "sidecar"].map(|program| {
        let image = image(program);
        json!({"name": format!("drainwell-{program}"), "newName": image.trim_end_matches(":dev"), "newTag": "dev"})
    });
    // Helm can adopt the CRD again only while it has Helm's marks, which applying on the server leaves alone.
    let overlay = json!({"resources": ["manifests"], "images": images});
    std::fs::write(folder.path().join("kustomization.yaml"), overlay.to_string()).unwrap();
    let _plain = PlainInstall;
    Install::api().kubectl(&format!("apply --server-side --force-conflicts -k {}", folder.path().display()));
    Install::wait_ready();
    wait("a pod to get the overlay's sidecar", || {
        admit(&t, &pod).json()["spec"]["initContainers"][0]["image"] == image("sidecar")
    });
    app.declare(0);
    app.policy("delay", "1s");
    app.wait_open(0);

    // The API server's cache of a policy's parameters must have outlived the policy that was uninstalled.
    let late = t.create(&Workload::deployment("late", 1)).wait_open(1).remove(0);
    t.install().stop();
    assert_eq!(late.evict().status, 403);
}

/// Clears the way for the release that the other tests use.
struct PlainInstall;

impl Drop for PlainInstall {
    fn drop(&mut self) {
        let kinds = format!(
            "{CONFIGURATIONS},validatingadmissionpolicy,validatingadmissionpolicybinding,deployment,service,pdb,\
             serviceaccount,role,rolebinding,clusterrole,clusterrolebinding"
        );
        let selector = "--selector=app.kubernetes.io/name=drainwell";
        Install::api().try_kubectl(&["delete", "deployment", selector, "--cascade=foreground"]);
        Install::api().try_kubectl(&["delete", &kinds, selector]);
    }
}
