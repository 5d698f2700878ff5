//! A Rollout as its user handles it: edits of the spec, and the patches that `kubectl argo rollouts` sends.

use std::collections::BTreeSet;
use std::ops::Deref;

use drainwell_tests::harness::*;

use crate::definitions;
use crate::driver::{Driver, HASH, Version};

pub const NAME: &str = "ingester";
pub const API_VERSION: &str = "argoproj.io/v1alpha1";

pub fn uses_real_argo() -> bool {
    std::env::var_os("DRAINWELL_REAL_ARGO").is_some_and(|value| !value.is_empty())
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
}

impl Rollout {
    /// Takes up the Rollout [`NAME`], which may be yet to be applied.
    pub fn attach(t: &Test) -> Self {
        Self::driven(t, (!uses_real_argo()).then_some(Version::Current))
    }

    fn driven(t: &Test, version: Option<Version>) -> Self {
        definitions::install(t);
        let (kind, drain_name) = (format!("{API_VERSION}/Rollout"), format!("rollout-{NAME}"));
        let app = App { api: Api::clone(t), name: NAME.to_owned(), kind, drain_name };
        Self { app, driver: version.map(|version| Driver::start(t, version)) }
    }

    /// Applies it with its write Service, and waits until it is healthy.
    pub fn start(t: &Test, workload: &Workload) -> Self {
        Self::attach(t).started(workload)
    }

    /// This is always the driver's. A real controller leaves a Rollout with another's instance ID alone.
    pub fn start_before_1_7_2(t: &Test, workload: Workload) -> Self {
        let label = "/metadata/labels/argo-rollouts.argoproj.io~1controller-instance-id";
        Self::driven(t, Some(Version::Before172)).started(&workload.set(label, json!("driver")))
    }

    fn started(self, workload: &Workload) -> Self {
        self.api.start(workload);
        self.wait_healthy();
        self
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
        self.api.patch(&self.kind, &format!("{NAME}/status"), &json!({"status": status}));
    }

    pub fn promote(&self) {
        self.patch_status(&json!({"pauseConditions": null}));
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

    /// None of Argo's writes was refused, changed on its way, or written over afterwards.
    #[track_caller]
    pub fn assert_argo_undisturbed(&self) {
        assert_eq!(self.driver.as_ref().map(Driver::faults).unwrap_or_default(), Vec::<String>::new());
        for object in self.api.list("ReplicaSet", "").into_iter().chain([self.get()]) {
            for entry in items(&object["metadata"]["managedFields"]) {
                let is_size = object["kind"] == "Rollout" && entry["subresource"] == "scale";
                let name = &object["metadata"]["name"];
                assert!(is_size || !text(&entry["manager"]).contains("drainwell"), "{name} was written to: {entry}");
            }
        }
    }

    /// What every scenario under live writes ends with.
    #[track_caller]
    pub fn finish(&self, writes: &Writes) {
        writes.assert_none_lost();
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
