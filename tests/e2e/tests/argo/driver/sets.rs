//! A Rollout's ReplicaSets: their counts, and the ways in which Argo resizes them.

use drainwell_tests::harness::{Value, json, text};
use jiff::{SignedDuration, Timestamp};

use super::pass::Pass;
use super::write::{self, Outcome};
use super::{HASH, number};

/// The size that the Rollout had when it last sized this ReplicaSet.
const SIZED_FOR: &str = "rollout.argoproj.io/desired-replicas";
const DEADLINE: &str = "scale-down-deadline";
const DEFAULT_DELAY_SECONDS: i64 = 30;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// `spec.replicas`.
    pub size: i64,
    /// Pods that exist, held ones included.
    pub pods: i64,
    pub available: i64,
}

impl Counts {
    /// Argo compares exactly: one Ready pod too many stops it as surely as one too few.
    pub fn is_available_at(self, size: i64) -> bool {
        self.size == size && self.available == size
    }
}

pub fn hash_of(set: &Value) -> String {
    text(&set["metadata"]["labels"][HASH]).to_owned()
}

impl Pass<'_> {
    pub fn counts(&self, hash: &str) -> Counts {
        self.sets.get(hash).map_or_else(Counts::default, |set| Counts {
            size: number(&set["spec"]["replicas"]),
            pods: number(&set["status"]["replicas"]),
            available: number(&set["status"]["availableReplicas"]),
        })
    }

    pub fn total(&self, count: fn(Counts) -> i64) -> i64 {
        self.sets.keys().map(|hash| count(self.counts(hash))).sum()
    }

    /// The ReplicaSets that are neither the stable nor the new one.
    pub fn old(&self) -> Vec<String> {
        self.sets.keys().filter(|hash| **hash != self.new && **hash != self.stable).cloned().collect()
    }

    /// Whether a ReplicaSet in use was last sized for another size of the Rollout.
    pub fn is_behind(&self, hash: &str) -> bool {
        let sized_for = |set: &Value| text(&set["metadata"]["annotations"][SIZED_FOR]).parse().ok();
        self.counts(hash).size > 0 && self.sets.get(hash).and_then(sized_for) != Some(self.replicas)
    }

    fn edit(&mut self, hash: &str, change: impl FnOnce(&mut Value)) -> Outcome {
        let Some(set) = self.sets.get_mut(hash) else {
            return Ok(());
        };
        let mut changed = set.clone();
        change(&mut changed);
        if changed != *set {
            *set = write::update(self.api, &changed)?;
        }
        Ok(())
    }

    pub fn resize(&mut self, hash: &str, size: i64) -> Outcome {
        let sized_for = self.replicas.to_string();
        self.edit(hash, |set| {
            set["spec"]["replicas"] = json!(size);
            set["metadata"]["annotations"][SIZED_FOR] = json!(sized_for);
        })
    }

    /// Takes back the deadlines of the ReplicaSets that are wanted.
    pub fn reprieve(&mut self) -> Outcome {
        let wanted = if self.aborted { vec![self.stable.clone()] } else { vec![self.stable.clone(), self.new.clone()] };
        wanted.iter().try_for_each(|hash| {
            self.edit(hash, |set| {
                set["metadata"]["annotations"].as_object_mut().map(|annotations| annotations.remove(DEADLINE));
            })
        })
    }

    /// Gives the ReplicaSet a deadline, as far off as the strategy's field `delay` says, and empties it then.
    pub fn retire(&mut self, hash: &str, delay: &str) -> Outcome {
        if self.counts(hash).size == 0 {
            return Ok(());
        }
        match self.deadline(hash) {
            Some(deadline) if deadline <= Timestamp::now() => self.resize(hash, 0),
            Some(_) => Ok(()),
            None => {
                let delay = SignedDuration::from_secs(self.strategy[delay].as_i64().unwrap_or(DEFAULT_DELAY_SECONDS));
                let deadline = (Timestamp::now() + delay).to_string();
                self.edit(hash, |set| set["metadata"]["annotations"][DEADLINE] = json!(deadline))
            }
        }
    }

    /// An aborted ReplicaSet gets its deadline only once the stable one is whole.
    pub fn retire_aborted(&mut self) -> Outcome {
        let new = self.new.clone();
        if self.deadline(&new).is_some() || self.counts(&self.stable).available == self.replicas {
            self.retire(&new, "abortScaleDownDelaySeconds")?;
        }
        Ok(())
    }

    fn deadline(&self, hash: &str) -> Option<Timestamp> {
        text(&self.sets.get(hash)?["metadata"]["annotations"][DEADLINE]).parse().ok()
    }
}
