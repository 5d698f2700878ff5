//! The blue-green strategy: bring up a whole new ReplicaSet, switch the active Service, analyse, and promote.

use drainwell_tests::harness::{Value, json, text};

use super::pass::{Pass, owned_by};
use super::write::{self, Outcome};
use super::{HASH, Version};

const ANALYSIS: &str = "postPromotionAnalysisRunStatus";

impl Pass<'_> {
    pub fn blue_green(&mut self) -> Outcome {
        let mut service = write::read(self.api, "Service", text(&self.strategy["activeService"]))?;
        self.forget(&["message"]);
        if let Some(label) = self.foreign_label(&service) {
            self.status["message"] = json!(format!("InvalidSpec: the pod template lacks the Service's label {label}"));
            return Ok(());
        }
        let is_scaling = self.is_scaling();
        self.size_blue_green(text(&service["spec"]["selector"][HASH]))?;
        if is_scaling {
            return Ok(());
        }

        // The switch back on an abort waits for the new ReplicaSet too.
        let is_whole = self.counts(&self.new).is_available_at(self.replicas);
        let wanted = if self.aborted { &self.stable } else { &self.new };
        if is_whole && service["spec"]["selector"][HASH] != *wanted {
            service["spec"]["selector"][HASH] = json!(wanted);
            write::update(self.api, &service)?;
        }
        let Some(active) = service["spec"]["selector"][HASH].as_str() else {
            return Ok(());
        };
        self.status["blueGreen"]["activeSelector"] = json!(active);
        if self.aborted {
            self.forget_analysis();
        } else if active == self.new && !self.is_promoted() && self.passes_analysis()? {
            self.stable = self.new.clone();
        }
        Ok(())
    }

    /// Argo does nothing for a Rollout whose Service selects on a label that the pod template lacks.
    fn foreign_label(&self, service: &Value) -> Option<String> {
        let mut selector = service["spec"]["selector"].as_object()?.iter();
        let labels = &self.template["metadata"]["labels"];
        selector.find(|(key, value)| *key != HASH && labels[key] != **value).map(|(key, _)| key.clone())
    }

    fn size_blue_green(&mut self, active: &str) -> Outcome {
        self.reprieve()?;
        let kept = match self.version {
            Version::Current => self.stable.clone(),
            Version::Before172 => active.to_owned(),
        };
        self.resize(&kept, self.replicas)?;
        if self.aborted && !self.is_promoted() {
            self.retire_aborted()?;
        } else {
            self.resize(&self.new.clone(), self.replicas)?;
        }
        self.old().iter().filter(|old| *old != active).try_for_each(|old| self.retire(old, "scaleDownDelaySeconds"))
    }

    /// An analysis runs until somebody terminates it, and has then passed. An old Argo itself terminates it as soon as
    /// the new ReplicaSet has too few or too many pods available.
    fn passes_analysis(&mut self) -> Outcome<bool> {
        if self.strategy["postPromotionAnalysis"].is_null() {
            return Ok(true);
        }
        let Some(name) = self.status["blueGreen"][ANALYSIS]["name"].as_str() else {
            self.start_analysis()?;
            return Ok(false);
        };
        let is_cut_short = self.version == Version::Before172 && !self.counts(&self.new).is_available_at(self.replicas);
        let passed = is_cut_short || write::read(self.api, "AnalysisRun", name)?["spec"]["terminate"] == true;
        if passed {
            self.status["blueGreen"][ANALYSIS]["status"] = json!("Successful");
        }
        Ok(passed)
    }

    fn start_analysis(&mut self) -> Outcome {
        // The version makes the name new, should the status that names the run fail to be written.
        let suffix = format!("{}-{}-post", self.new, text(&self.rollout["metadata"]["resourceVersion"]));
        let template = text(&self.strategy["postPromotionAnalysis"]["templates"][0]["templateName"]);
        let run = json!({
            "apiVersion": self.rollout["apiVersion"],
            "kind": "AnalysisRun",
            "metadata": owned_by(self.rollout, &suffix),
            "spec": write::read(self.api, "argoproj.io/v1alpha1/AnalysisTemplate", template)?["spec"],
        });
        write::create(self.api, &run)?;
        self.status["blueGreen"][ANALYSIS] = json!({"name": run["metadata"]["name"], "status": "Running"});
        Ok(())
    }

    pub fn forget_analysis(&mut self) {
        if let Some(fields) = self.status.get_mut("blueGreen").and_then(Value::as_object_mut) {
            fields.remove(ANALYSIS);
        }
    }
}
