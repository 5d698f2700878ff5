//! The canary strategy. A basic canary trades stable pods for new ones; a routed one leaves stable at full size.

use drainwell_tests::harness::{Value, items, json};
use jiff::Timestamp;

use super::pass::Pass;
use super::sets::Counts;
use super::write::Outcome;

impl<'a> Pass<'a> {
    pub fn canary(&mut self) -> Outcome {
        let is_scaling = self.is_scaling();
        if self.rollout["spec"]["paused"] == true {
            return Ok(());
        }
        self.reprieve()?;
        if self.is_routed() {
            self.size_routed()?;
        } else {
            self.size_basic()?;
        }
        self.shrink_old()?;
        if !is_scaling {
            self.step();
        }
        Ok(())
    }

    pub fn is_routed(&self) -> bool {
        self.strategy["trafficRouting"].is_object()
    }

    fn steps(&self) -> &'a [Value] {
        items(&self.strategy["steps"])
    }

    fn index(&self) -> usize {
        let index = self.status["currentStepIndex"].as_u64().unwrap_or(0).try_into().expect("steps are few");
        if self.is_promoted() { self.steps().len() } else { index }
    }

    /// The sizes of the new and the stable ReplicaSet at this step.
    fn targets(&self) -> (i64, i64) {
        let weight = match self.steps().get(..=self.index()) {
            _ if self.is_promoted() => 100,
            _ if self.aborted => 0,
            Some(so_far) => so_far.iter().rev().find_map(|step| step["setWeight"].as_i64()).unwrap_or(0),
            None => 100,
        };
        let new = (self.replicas * weight + 99) / 100;
        (new, if self.is_routed() { self.replicas } else { self.replicas - new })
    }

    fn least_available(&self) -> i64 {
        self.replicas - self.strategy["maxUnavailable"].as_i64().unwrap_or(self.replicas / 4)
    }

    fn size_routed(&mut self) -> Outcome {
        self.resize(&self.stable.clone(), self.replicas)?;
        if self.aborted && !self.is_promoted() {
            self.retire_aborted()
        } else {
            self.resize(&self.new.clone(), self.targets().0)
        }
    }

    /// One side grows as far as `maxSurge` allows. The other shrinks only as the first becomes available.
    fn size_basic(&mut self) -> Outcome {
        let (new, stable) = self.targets();
        let mut sides = vec![(self.stable.clone(), stable), (self.new.clone(), new)];
        if self.is_promoted() {
            sides.remove(0);
        }
        let most = self.replicas + self.strategy["maxSurge"].as_i64().unwrap_or((self.replicas + 3) / 4);
        for (hash, target) in &sides {
            let size = self.counts(hash).size;
            let others = sides.iter().filter(|(other, _)| other != hash).map(|(other, _)| self.counts(other));
            let serving: i64 = others.map(|other| other.available.min(other.size)).sum();
            let next = if size <= *target {
                (size + most - self.total(|set| set.size)).clamp(size, *target)
            } else if self.old().iter().any(|old| self.counts(old).size > 0) {
                size
            } else {
                (self.least_available() - serving).clamp(*target, size)
            };
            self.resize(hash, next)?;
        }
        Ok(())
    }

    fn shrink_old(&mut self) -> Outcome {
        for hash in self.old() {
            let Counts { size, available, .. } = self.counts(&hash);
            let spare = self.total(|set| set.available) - self.least_available();
            match size {
                0 => {}
                // Argo takes this for an error, and leaves the old ReplicaSets as they are.
                _ if available > size => break,
                _ if available < size => self.resize(&hash, available)?,
                _ if spare <= 0 => break,
                _ if self.is_routed() && self.is_promoted() => self.retire(&hash, "scaleDownDelaySeconds")?,
                _ => self.resize(&hash, if self.is_routed() { 0 } else { (size - spare).max(0) })?,
            }
        }
        Ok(())
    }

    /// Of the new ReplicaSet Argo counts the available pods, and of the stable one all that exist.
    fn is_at_weight(&self) -> bool {
        let ((new_target, stable_target), stable) = (self.targets(), self.counts(&self.stable));
        self.counts(&self.new).is_available_at(new_target)
            && (stable.size, stable.pods) == (stable_target, stable_target)
            && (self.is_routed() || self.old().iter().all(|old| self.counts(old).available == 0))
    }

    fn step(&mut self) {
        let mut index = self.index();
        match self.steps().get(index) {
            _ if self.is_promoted() => {}
            _ if self.aborted => {
                self.forget(&["pauseConditions", "controllerPause"]);
                index = 0;
            }
            None if self.counts(&self.new).available >= self.replicas => self.stable = self.new.clone(),
            Some(step) if step["pause"].is_null() => index += usize::from(self.is_at_weight()),
            Some(_) if self.status["controllerPause"] != true => {
                let since = Timestamp::now().strftime("%FT%TZ").to_string();
                self.status["pauseConditions"] = json!([{"reason": "CanaryPauseStep", "startTime": since}]);
                self.status["controllerPause"] = json!(true);
            }
            // A promotion clears the pause's condition.
            Some(_) if items(&self.status["pauseConditions"]).is_empty() => {
                self.forget(&["controllerPause"]);
                index += 1;
            }
            None | Some(_) => {}
        }
        self.status["currentStepIndex"] = json!(index);
    }
}
