//! A Rollout as its user handles it: edits of the spec, and the patches that `kubectl argo rollouts` sends.

use std::collections::BTreeSet;
use std::ops::Deref;

use drainwell_tests::harness::*;

use crate::definitions;
use crate::driver::{Driver, HASH, Version};

pub const NAME: &str = "ingester";
pub const API_VERSION: &str = "argoproj.io/v1alpha1";

/// The version of the controller that the cluster runs, if it runs one.
pub fn real_argo() -> Option<Version> {
    match std::env::var("DRAINWELL_REAL_ARGO").unwrap_or_default().as_str() {
        "" => None,
        "before-1.7.2" => Some(Version::Before172),
        _ => Some(Version::Current),
    }
}

fn manifest(replicas: u32, strategy: Value) -> Workload {
    Workload::of_kind(API_VERSION, "Rollout", NAME, replicas).policy("delay", "1s").set("/spec/strategy", strategy)
}

/// A pause follows each weight.
pub fn basic_canary(replicas: u32, weights: &[u32]) -> Workload {
    let steps: Vec<_> =
        weights.iter().flat_map(|weight| [json!({"setWeight": weight}), json!({"pause": {}})]).collect();
    manifest(replicas, json!({"canary": {"steps": steps}}))
}

/// With no router named, Argo sizes the ReplicaSets as for any router, and the write Service reaches both.
pub fn routed_canary(replicas: u32, weights: &[u32]) -> Workload {
    basic_canary(replicas, weights)
        .set("/spec/strategy/canary/trafficRouting", json!({}))
        .set("/spec/strategy/canary/scaleDownDelaySeconds", json!(1))
        .set("/spec/strategy/canary/abortScaleDownDelaySeconds", json!(1))
}

/// The write Service is the active one. The analysis lasts until [`Rollout::pass_analysis`].
pub fn blue_green(t: &Test, replicas: u32) -> Workload {
    definitions::install(t);
    let web = json!({"url": format!("http://ledger.{}:8080/tally", t.namespace)});
    t.apply(&json!({
        "apiVersion": API_VERSION,
        "kind": "AnalysisTemplate",
        "metadata": {"name": "endless"},
        "spec": {"metrics": [{"name": "ledger", "interval": "10s", "count": 1000, "provider": {"web": web}}]},
    }));
    let strategy = json!({
        "activeService": format!("{NAME}-write"),
        "postPromotionAnalysis": {"templates": [{"templateName": "endless"}]},
        "scaleDownDelaySeconds": 1,
    });
    manifest(replicas, json!({"blueGreen": strategy}))
        .set("/spec/template/metadata/labels/drainwell.dev~1ingest", json!("open"))
}

pub fn uids(pods: &[Pod]) -> BTreeSet<String> {
    pods.iter().map(|pod| pod.uid().to_owned()).collect()
}

/// Dereferences to the workload.
pub struct Rollout {
    app: App,
    driver: Option<Driver>,
    /// Of the real controller, or else the one that the driver plays.
    pub version: Version,
}

impl Rollout {
    /// Takes up the Rollout [`NAME`], which may be yet to be applied.
    pub fn attach(t: &Test) -> Self {
        Self::attach_as(t, Version::Current)
    }

    fn attach_as(t: &Test, played: Version) -> Self {
        definitions::install(t);
        let (kind, drain_name) = (format!("{API_VERSION}/Rollout"), format!("rollout-{NAME}"));
        let app = App { api: Api::clone(t), name: NAME.to_owned(), kind, drain_name };
        match real_argo() {
            Some(version) => Self { app, driver: None, version },
            None => Self { app, driver: Some(Driver::start(t, played)), version: played },
        }
    }

    /// Applies it with its write Service, and waits until it is healthy.
    pub fn start(t: &Test, workload: &Workload) -> Self {
        Self::start_as(t, workload, Version::Current)
    }

    /// The same, with the version for the driver to play.
    pub fn start_as(t: &Test, workload: &Workload, played: Version) -> Self {
        let rollout = Self::attach_as(t, played);
        t.start(workload);
        rollout.wait_healthy();
        rollout
    }

    /// The same, for a test that the driver must not pass in Argo's place.
    pub fn start_by_argo(t: &Test, workload: &Workload) -> Self {
        assert!(real_argo().is_some(), "this needs Argo itself: run tests/argo");
        Self::start(t, workload)
    }

    fn argo_status(&self) -> Value {
        self.get()["status"].take()
    }

    #[track_caller]
    pub fn wait_argo(&self, what: &str, check: &dyn Fn(&Value) -> bool) -> Value {
        wait(&format!("the Rollout to be {what}"), || {
            let mut rollout = self.get();
            let status = rollout["status"].take();
            let is_observed =
                text(&status["observedGeneration"]).parse().ok() == rollout["metadata"]["generation"].as_u64();
            if is_observed && check(&status) { Ok(status) } else { Err(status.to_string()) }
        })
    }

    #[track_caller]
    pub fn wait_healthy(&self) {
        self.wait_argo("healthy", &|status| status["phase"] == "Healthy");
    }

    /// Waits for the pause that follows the weight with this index.
    #[track_caller]
    pub fn wait_paused_after(&self, weight: usize) {
        self.wait_argo(&format!("paused after weight {weight}"), &|status| {
            status["currentStepIndex"] == 2 * weight + 1 && !items(&status["pauseConditions"]).is_empty()
        });
    }

    pub fn step(&self) -> u64 {
        self.argo_status()["currentStepIndex"].as_u64().unwrap_or(0)
    }

    pub fn stable(&self) -> String {
        text(&self.argo_status()["stableRS"]).to_owned()
    }

    /// The revision that the active Service leads to.
    pub fn active(&self) -> String {
        text(&self.api.get("Service", &format!("{NAME}-write"))["spec"]["selector"][HASH]).to_owned()
    }

    /// Changes the pod template, and returns the new revision's hash.
    #[track_caller]
    pub fn update(&self) -> String {
        self.update_through(self)
    }

    /// The same, where the template is another workload's.
    #[track_caller]
    pub fn update_through(&self, holder: &App) -> String {
        let before = self.argo_status()["currentPodHash"].take();
        holder.patch(&json!({"spec": {"template": {"metadata": {"annotations": {"example.com/follows": before}}}}}));
        text(&self.wait_argo("updating", &|status| status["currentPodHash"] != before)["currentPodHash"]).to_owned()
    }

    fn patch_status(&self, status: &Value) {
        let patched = self.api.patch(&self.kind, &format!("{NAME}/status"), &json!({"status": status}));
        if self.driver.is_none() {
            // Argo ends a reconcile by putting its own copy in its cache, which hides a write that came meanwhile.
            // People are seldom as quick as a test. Any later write shows it the real object again.
            std::thread::sleep(secs(5));
            let version = &patched["metadata"]["resourceVersion"];
            self.patch(&json!({"metadata": {"labels": {"example.com/patched-at": version}}}));
        }
    }

    pub fn promote(&self) {
        self.patch_status(&json!({"pauseConditions": null}));
    }

    /// Goes straight to the weight with this index, so that its pods start together.
    pub fn skip_to(&self, weight: usize) {
        self.patch_status(&json!({"pauseConditions": null, "controllerPause": null, "currentStepIndex": 2 * weight}));
    }

    pub fn abort(&self) {
        self.patch_status(&json!({"abort": true}));
    }

    pub fn retry(&self) {
        self.patch_status(&json!({"abort": false}));
    }

    /// Waits for the post-promotion analysis to run, and returns its name.
    #[track_caller]
    pub fn wait_analysis(&self) -> String {
        let run = |status: &Value| status["blueGreen"]["postPromotionAnalysisRunStatus"].clone();
        text(&run(&self.wait_argo("in analysis", &|status| run(status)["status"] == "Running"))["name"]).to_owned()
    }

    /// Terminates the analysis, which Argo counts as a success.
    #[track_caller]
    pub fn pass_analysis(&self) {
        self.api.patch("AnalysisRun", &self.wait_analysis(), &json!({"spec": {"terminate": true}}));
    }

    /// A revision's pods that are not terminating.
    pub fn pods_of(&self, hash: &str) -> Vec<Pod> {
        self.api.pods(&format!("{HASH}={hash}")).into_iter().filter(|pod| !pod.is_terminating()).collect()
    }

    /// Waits until a revision has just so many pods that are open and Ready, and so many that are closed and not
    /// Ready, and no others. Returns both lots.
    #[track_caller]
    pub fn wait_split(&self, hash: &str, serving: usize, held: usize) -> (Vec<Pod>, Vec<Pod>) {
        wait(&format!("revision {hash} to have {serving} pods serving and {held} held"), || {
            let (closed, open): (Vec<_>, Vec<_>) = self.pods_of(hash).into_iter().partition(Pod::is_closed);
            let is_held = |pod: &Pod| !pod.is_ready() && pod.annotation("prepared-at").is_some();
            let fits = (open.len(), closed.len()) == (serving, held)
                && open.iter().all(Pod::is_ready)
                && closed.iter().all(is_held);
            if fits { Ok((open, closed)) } else { Err((open, closed)) }
        })
    }

    /// The Events that tell of a repair.
    pub fn repairs(&self) -> Vec<String> {
        self.api.events().into_iter().filter(|event| event.starts_with("Warning Repaired")).collect()
    }

    /// None of Argo's writes was refused, changed on its way, or written over afterwards. Only a version with the
    /// blue-green fault may have had a ReplicaSet repaired, and then an Event names it.
    #[track_caller]
    pub fn assert_argo_undisturbed(&self) {
        assert_eq!(self.driver.as_ref().map(Driver::faults).unwrap_or_default(), Vec::<String>::new());
        let repairs = self.repairs();
        assert!(repairs.is_empty() || self.version == Version::Before172, "{repairs:?}");
        for object in self.api.list("ReplicaSet", "").into_iter().chain([self.get()]) {
            let name = text(&object["metadata"]["name"]);
            let is_repaired = repairs.iter().any(|event| event.contains(&format!("ReplicaSet {name} ")));
            for entry in items(&object["metadata"]["managedFields"]) {
                let is_size = object["kind"] == "Rollout" && entry["subresource"] == "scale";
                let is_ours = text(&entry["manager"]).contains("drainwell");
                assert!(is_size || is_repaired || !is_ours, "{name} was written to: {entry}");
            }
        }
    }

    /// What every scenario under live writes ends with.
    #[track_caller]
    pub fn finish(&self, writes: &Writes) {
        writes.assert_none_lost();
        println!("{:?}", writes.tally());
        self.assert_argo_undisturbed();
    }
}

impl Deref for Rollout {
    type Target = App;
    fn deref(&self) -> &App {
        &self.app
    }
}

/// How many pods the namespace's Rollouts have ever had.
pub fn pods_started(t: &Test) -> usize {
    t.history().iter().filter(|seen| seen.pod["metadata"]["labels"][HASH].is_string()).count()
}

/// Waits for these pods to be deleted, and checks that each was drained first.
#[track_caller]
pub fn assert_drained_away(t: &Test, pods: &[Pod]) {
    for pod in pods {
        assert_eq!(t.wait_deleted(pod.uid()).pod.annotation("released"), Some("drained"), "{pod:?}");
    }
}
