//! One look at one Rollout: what both strategies do before and after their own moves.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use drainwell_tests::harness::{Api, Value, items, json, text};

use super::sets::hash_of;
use super::write::{self, Outcome};
use super::{HASH, Version, number};

const REVISION: &str = "rollout.argoproj.io/revision";
const WORKLOAD_GENERATION: &str = "rollout.argoproj.io/workload-generation";

pub struct Pass<'a> {
    pub api: &'a Api,
    pub version: Version,
    pub rollout: &'a Value,
    /// `spec.strategy.canary` or `spec.strategy.blueGreen`.
    pub strategy: &'a Value,
    /// The Rollout's own, or that of the Deployment which it refers to.
    pub template: &'a Value,
    pub replicas: i64,
    pub aborted: bool,
    /// By hash.
    pub sets: BTreeMap<String, Value>,
    pub new: String,
    pub stable: String,
    /// The status to be written.
    pub status: Value,
}

pub fn run(api: &Api, version: Version, rollout: &Value) -> Outcome {
    let spec = &rollout["spec"];
    let referred = spec["workloadRef"]["name"].as_str().map(|name| write::read(api, "Deployment", name)).transpose()?;
    let source = referred.as_ref().map_or(spec, |deployment| &deployment["spec"]);
    let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(source["template"].to_string());
    let new = format!("{:08x}", digest >> 32);
    let sets = sets_of(api, rollout)?;
    let Some(newest) = sets.get(&new) else {
        return create_set(api, rollout, source, &new, sets.len() + 1);
    };

    let mut completed = rollout.clone();
    completed["spec"]["replicas"] = json!(spec["replicas"].as_i64().unwrap_or(1));
    completed["metadata"]["annotations"][REVISION] = newest["metadata"]["annotations"][REVISION].clone();
    let mut status = rollout["status"].clone();
    status["observedGeneration"] = json!(rollout["metadata"]["generation"].to_string());
    if let Some(deployment) = &referred {
        let generation = json!(deployment["metadata"]["generation"].to_string());
        completed["metadata"]["annotations"][WORKLOAD_GENERATION] = generation.clone();
        status["workloadObservedGeneration"] = generation;
    }
    if completed != *rollout {
        return write::update(api, &completed).map(drop);
    }

    let is_canary = spec["strategy"]["canary"].is_object();
    let mut pass = Pass {
        api,
        version,
        rollout,
        strategy: &spec["strategy"][if is_canary { "canary" } else { "blueGreen" }],
        template: &source["template"],
        replicas: number(&spec["replicas"]),
        aborted: status["abort"] == true,
        stable: status["stableRS"].as_str().unwrap_or(&new).to_owned(),
        sets,
        new,
        status,
    };
    if pass.status["currentPodHash"] != pass.new {
        pass.begin_update();
    } else if is_canary {
        pass.canary()?;
    } else {
        pass.blue_green()?;
    }
    pass.report()?;
    referred.as_ref().map_or(Ok(()), |deployment| pass.replace(deployment.clone()))
}

fn sets_of(api: &Api, rollout: &Value) -> Outcome<BTreeMap<String, Value>> {
    let list = write::read(api, "ReplicaSet", "")?;
    let is_owned = |set: &&Value| set["metadata"]["ownerReferences"][0]["uid"] == rollout["metadata"]["uid"];
    let entry = |set: &Value| {
        let mut set = set.clone();
        (set["apiVersion"], set["kind"]) = (json!("apps/v1"), json!("ReplicaSet"));
        (hash_of(&set), set)
    };
    Ok(items(&list["items"]).iter().filter(is_owned).map(entry).collect())
}

/// The metadata of an object that belongs to the Rollout.
pub fn owned_by(rollout: &Value, suffix: &str) -> Value {
    let (name, uid) = (text(&rollout["metadata"]["name"]), &rollout["metadata"]["uid"]);
    let owner =
        json!({"apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": name, "uid": uid, "controller": true});
    json!({"name": format!("{name}-{suffix}"), "ownerReferences": [owner]})
}

fn create_set(api: &Api, rollout: &Value, source: &Value, hash: &str, revision: usize) -> Outcome {
    let (mut template, mut selector) = (source["template"].clone(), source["selector"].clone());
    template["metadata"]["labels"][HASH] = json!(hash);
    selector["matchLabels"][HASH] = json!(hash);
    let mut metadata = owned_by(rollout, hash);
    metadata["labels"] = template["metadata"]["labels"].clone();
    // Argo copies these, so Drainwell's keys turn up on ReplicaSets too.
    metadata["annotations"] = rollout["metadata"]["annotations"].clone();
    metadata["annotations"][REVISION] = json!(revision.to_string());
    let spec = json!({"replicas": 0, "selector": selector, "template": template});
    write::create(api, &json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}))
        .map(drop)
}

impl Pass<'_> {
    pub fn is_promoted(&self) -> bool {
        self.stable == self.new
    }

    /// Until every ReplicaSet has been sized for the Rollout's present size, Argo resizes and does nothing else.
    pub fn is_scaling(&self) -> bool {
        match self.version {
            Version::Current => self.is_behind(&self.new) || self.is_behind(&self.stable),
            Version::Before172 => self.sets.keys().any(|hash| self.is_behind(hash)),
        }
    }

    pub fn forget(&mut self, fields: &[&str]) {
        self.status
            .as_object_mut()
            .expect("a status is an object")
            .retain(|field, _| !fields.contains(&field.as_str()));
    }

    fn begin_update(&mut self) {
        self.forget(&["abort", "pauseConditions", "controllerPause", "currentStepIndex"]);
        self.forget_analysis();
        self.aborted = false;
        self.status["currentPodHash"] = json!(self.new);
    }

    fn report(&mut self) -> Outcome {
        let (pods, updated) = (self.total(|set| set.pods), self.counts(&self.new).pods);
        let active = self.status["blueGreen"]["activeSelector"].as_str().map(|hash| self.counts(hash));
        let available = active.map_or(self.total(|set| set.available), |set| set.available);
        let strategy_is_done = if self.strategy["activeService"].is_string() {
            self.status["blueGreen"]["activeSelector"] == self.new
        } else {
            self.is_routed() || pods <= updated
        };
        let phase = if self.aborted || self.status["message"].is_string() {
            "Degraded"
        } else if !items(&self.status["pauseConditions"]).is_empty() {
            "Paused"
        } else if self.is_promoted() && strategy_is_done && updated >= self.replicas && available >= updated {
            "Healthy"
        } else {
            "Progressing"
        };
        for (field, value) in [
            ("phase", json!(phase)),
            ("stableRS", json!(self.stable)),
            ("replicas", json!(pods)),
            ("updatedReplicas", json!(updated)),
            ("availableReplicas", json!(available)),
            ("HPAReplicas", json!(active.map_or(pods, |set| set.pods))),
        ] {
            self.status[field] = value;
        }
        if self.status != self.rollout["status"] {
            let mut rollout = self.rollout.clone();
            rollout["status"] = self.status.clone();
            write::update_status(self.api, &rollout)?;
        }
        Ok(())
    }

    /// `scaleDown: onsuccess` empties the Deployment once the Rollout's first revision is healthy.
    fn replace(&self, mut deployment: Value) -> Outcome {
        let is_due = self.rollout["spec"]["workloadRef"]["scaleDown"] == "onsuccess"
            && self.sets.len() == 1
            && self.status["phase"] == "Healthy";
        if is_due && deployment["spec"]["replicas"] != 0 {
            deployment["spec"]["replicas"] = json!(0);
            write::update(self.api, &deployment)?;
        }
        Ok(())
    }
}
