//! Argo CD itself, with automated sync and self-heal. Its objects are in the namespace `default`.

use drainwell_tests::harness::*;
use tempfile::TempDir;

/// Long enough that a wave which does not wait is seen to begin in mid-drain.
const DELAY: &str = "20s";

/// An Application, and the repository that it follows. The ConfigMap `later`, in a later wave, has the size too.
struct Synced<'a> {
    t: &'a Test,
    repository: TempDir,
    workload: Workload,
    /// Where the size is written.
    pointer: &'static str,
}

fn argo() -> Api {
    Api::new("default")
}

const APPLICATION: &str = "argoproj.io/v1alpha1/Application";

impl<'a> Synced<'a> {
    fn start(t: &'a Test, workload: Workload, is_declared: bool) -> Self {
        let mut workload = workload.policy("delay", DELAY);
        if is_declared {
            workload = workload.set("/spec/replicas", Value::Null);
        }
        let pointer = if is_declared { "/metadata/annotations/drainwell.dev~1replicas" } else { "/spec/replicas" };
        let this = Self { t, repository: TempDir::new().unwrap(), workload, pointer };
        this.git(&["init", "--initial-branch=main"]);
        this.commit(3);
        let url = format!("file://{}", this.repository.path().display());
        argo().apply(&json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": t.namespace},
            "spec": {
                "project": "default",
                "source": {"repoURL": url, "path": ".", "targetRevision": "main"},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": t.namespace},
                "syncPolicy": {"automated": {"selfHeal": true, "prune": true}},
            },
        }));
        this.wait_for_later_wave(3);
        this
    }

    fn git(&self, words: &[&str]) {
        let folder = self.repository.path().to_str().unwrap();
        run("git", &[&["-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"], words].concat())
            .ok();
    }

    fn commit(&self, size: usize) {
        let written = if self.pointer == "/spec/replicas" { json!(size) } else { json!(size.to_string()) };
        let metadata = json!({"name": "later", "annotations": {"argocd.argoproj.io/sync-wave": "1"}});
        let later =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"size": size.to_string()}});
        let objects = [self.workload.clone().set(self.pointer, written).manifest, self.workload.service(), later];
        for (index, object) in objects.iter().enumerate() {
            std::fs::write(self.repository.path().join(format!("{index}.json")), object.to_string()).unwrap();
        }
        self.git(&["add", "."]);
        self.git(&["commit", "--message=resize"]);
    }

    /// Returns how many pods were not yet on their way out when the later wave had been synced.
    fn resize(&self, size: usize) -> usize {
        self.commit(size);
        let refresh = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        argo().patch(APPLICATION, &self.t.namespace, &refresh);
        self.wait_for_later_wave(size);
        self.t.app(&self.workload).pods().len()
    }

    fn wait_for_later_wave(&self, size: usize) {
        wait(&format!("the later wave of the size {size}"), || {
            let is_synced =
                self.t.find("ConfigMap", "later").is_some_and(|it| it["data"] == json!({"size": size.to_string()}));
            if is_synced { Ok(()) } else { Err(self.status().to_string()) }
        });
    }

    fn status(&self) -> Value {
        argo().get(APPLICATION, &self.t.namespace)["status"].take()
    }

    /// Self-heal would show as a further operation, and a fight as further writes.
    fn assert_at_peace(&self, commits: usize) {
        let app = self.t.app(&self.workload);
        let seen = || {
            let status = self.status();
            let (operation, generation) = (&status["operationState"], &app.get()["metadata"]["generation"]);
            let state = [&status["sync"]["status"], &status["health"]["status"], &operation["phase"]];
            (json!(state), json!([operation["startedAt"], generation, items(&status["history"]).len()]))
        };
        wait_eq("the Application", &json!(["Synced", "Healthy", "Succeeded"]), || seen().0);
        let settled = seen();
        stays(secs(15), "nothing is synced again", || seen() == settled);
        assert_eq!(settled.1[2], commits, "each commit is synced once");
        assert_eq!(app.status()["overwrites"], 0);
    }
}

impl Drop for Synced<'_> {
    fn drop(&mut self) {
        argo().call("DELETE", APPLICATION, &self.t.namespace, &Value::Null);
    }
}

/// Says whether the later wave waited for the scale-down.
fn scale_down_and_up(t: &Test, workload: Workload, is_declared: bool) -> bool {
    let synced = Synced::start(t, workload, is_declared);
    let app = t.app(&synced.workload);
    app.wait_open(3);
    let writes = t.write_to(&[&app]);
    let has_waited = synced.resize(1) == 1;
    app.wait_open(1);
    synced.assert_at_peace(2);
    synced.resize(2);
    writes.wait_for_writes_to(&app.wait_open(2));
    synced.assert_at_peace(3);
    writes.assert_none_lost();
    println!("{}, declared: {is_declared}, waited: {has_waited}: {:?}", app.kind, writes.tally());
    has_waited
}

/// For a StatefulSet and a Deployment, each in hold mode and with a declared size.
fn in_every_mode(t: &Test) -> [bool; 4] {
    let (set, deployment) = (Workload::stateful_set("ingester", 3), Workload::deployment("ingester", 3));
    let modes = [(set.clone(), false), (set, true), (deployment.clone(), false), (deployment, true)];
    std::thread::scope(|scope| {
        modes
            .map(|(workload, is_declared)| scope.spawn(move || scale_down_and_up(&t.beside(), workload, is_declared)))
            .map(|thread| thread.join().unwrap())
    })
}

#[test]
#[ignore = "needs Argo CD: run tests/argo-cd"]
fn nothing_drifts_or_is_lost_and_with_the_health_checks_a_later_wave_waits_for_the_drain() {
    let t = Test::exclusive();
    let everywhere = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]});
    argo().apply(&json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "default"}, "spec": everywhere,
    }));
    assert_eq!(in_every_mode(&t), [false; 4], "by itself, Argo CD does not wait");

    argo().kubectl("patch configmap argocd-cm --type merge --patch-file deploy/argo-cd/health.yaml");

    assert_eq!(in_every_mode(&t), [true; 4]);
}
