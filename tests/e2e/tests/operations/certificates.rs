//! The webhooks' certificate changes while admissions go on.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drainwell_tests::harness::*;

use crate::injection::{admit, pod_of};

const MUTATING: &str = "MutatingWebhookConfiguration";

/// The certificates that the API server trusts for the injector.
pub fn bundle() -> String {
    let configuration = Install::api().get(MUTATING, "drainwell");
    let encoded = text(&configuration["webhooks"][0]["clientConfig"]["caBundle"]);
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

/// The certificate that a new connection to this replica gets.
fn served(pod: &Pod) -> String {
    let output = run("openssl", &["s_client", "-connect", &format!("{}:9443", pod.ip())]).stdout;
    let body = output.split("-----").nth(2).expect("a certificate is served");
    format!("-----BEGIN CERTIFICATE-----{body}-----END CERTIFICATE-----\n")
}

/// Does `work` while pods are admitted without a pause, and asserts that every one got its sidecar.
pub fn under_admissions(t: &Test, work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (api, pod, stopped) = (Api::clone(t), pod_of(&Workload::deployment("a", 1)), AtomicBool::new(false));
    wait("the first admission", || admit(&api, &pod).is_ok());
    let responses: Vec<_> = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let rounds = (0..5000).take_while(|_| !stopped.load(Relaxed));
            rounds.map(|_| admit(&api, &pod)).inspect(|_| std::thread::sleep(Duration::from_millis(50))).collect()
        });
        let stop = Stop(&stopped);
        work();
        drop(stop);
        load.join().unwrap()
    });
    let failed: Vec<_> = responses.iter().filter(|r| !crate::injection::has_sidecar(&r.json())).collect();
    assert!(responses.len() > 5 && failed.is_empty(), "of {} admissions these failed: {failed:?}", responses.len());
}

#[test]
fn local_the_certificate_rotates_on_both_replicas_and_no_admission_fails() {
    let t = Test::exclusive();
    t.install().upgrade(&["--set", "coordinator.replicas=2,coordinator.extraArgs={--certificate-lifetime=24s}"]);
    wait("the old replica to go", || Install::api().pods("app.kubernetes.io/name=drainwell").len() == 2);
    let replicas = Install::coordinators();
    under_admissions(&t, || {
        // This asks for the first rotation; the short lifetime brings the second.
        Install::api().delete("Secret", "drainwell-tls");
        let mut seen = [BTreeSet::new(), BTreeSet::new()];
        wait("each replica to have served three certificates", || {
            for (pod, seen) in replicas.iter().zip(&mut seen) {
                // The API server keeps its connections, so this stands for the new one that it could open at any time.
                let certificate = served(pod);
                assert!(bundle().contains(&certificate), "{} serves a certificate that is not trusted", pod.name());
                seen.insert(certificate);
            }
            seen[0].len() >= 3 && seen[0] == seen[1]
        });
    });
    assert!(replicas.iter().all(|pod| pod.reread()["status"]["containerStatuses"][0]["restartCount"] == 0));
    // Left in place, the short-lived certificate would rotate during the next test.
    t.install().stop();
    Install::api().delete("Secret", "drainwell-tls");
}

#[test]
fn a_bundle_that_a_gitops_tool_wipes_is_put_back() {
    let t = Test::exclusive();
    for kind in [MUTATING, "ValidatingWebhookConfiguration"] {
        let mut configuration = t.get(kind, "drainwell");
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["clientConfig"]["caBundle"].take();
        }
        t.call("PUT", kind, "drainwell", &configuration).ok();
        wait("every webhook to have its bundle", || {
            items(&t.get(kind, "drainwell")["webhooks"]).iter().all(|hook| hook["clientConfig"]["caBundle"].is_string())
        });
    }
    wait("an admission", || admit(&t, &pod_of(&Workload::deployment("a", 1))).is_ok());
}

#[test]
fn local_certificates_from_files_are_served_and_reloaded() {
    let t = Test::exclusive();
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_string_lossy().into_owned();
    let pairs = ["first", "second"].map(|name| {
        let request = "req -x509 -newkey rsa:2048 -nodes -addext subjectAltName=DNS:drainwell.drainwell.svc -subj";
        let rest = [&format!("/CN={name}"), "-keyout", &path("key")];
        let certificate = run("openssl", &request.split(' ').chain(rest).collect::<Vec<_>>()).ok();
        (certificate, std::fs::read_to_string(path("key")).unwrap())
    });
    let store = |(certificate, key): &(String, String)| {
        let data = json!({"tls.crt": certificate, "tls.key": key});
        Install::api().apply(&json!({"kind": "Secret", "metadata": {"name": "from-files"}, "stringData": data}));
    };
    // As the manual says: the bundle includes the certificate that the outgoing replica serves.
    let trusted = format!("{}{}{}", pairs[0].0, pairs[1].0, bundle());
    std::fs::write(path("bundle"), &trusted).unwrap();
    store(&pairs[0]);

    under_admissions(&t, || {
        let bundle = format!("--set-file=tls.caBundle={}", path("bundle"));
        t.install().upgrade(&["--set", "tls.secretName=from-files", &bundle]);
        let replica = Install::leader();
        assert_eq!(served(&replica), pairs[0].0);
        store(&pairs[1]);
        wait("the new certificate", || {
            // A changed pod makes the kubelet refresh its volumes now, and not within a minute.
            let touch = json!({"metadata": {"annotations": {"touched": fastrand::u64(..).to_string()}}});
            Install::api().patch("Pod", replica.name(), &touch);
            served(&replica) == pairs[1].0
        });
    });
    assert_eq!(bundle(), trusted);
    assert_eq!(Install::leader()["status"]["containerStatuses"][0]["restartCount"], 0);
}
