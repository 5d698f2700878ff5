//! Finds rollout-operator's keys that are misspelled or misplaced, which would switch a safety off unnoticed.

use super::{ANNOTATIONS, GAP, LABELS};
use crate::Problem;
use crate::keys::{Meta, nearest};

const DOMAIN: &str = "grafana.com/";

/// A key that nothing reads, and the one that was probably meant.
pub(super) struct Slip {
    pub meant: &'static str,
    pub problem: Problem,
}

/// Whether the key could be rollout-operator's, spelled rightly or not.
pub fn may_be_theirs(key: &str) -> bool {
    let is_near = |start: &str| key.starts_with('g') && strsim::damerau_levenshtein(start, DOMAIN) <= 2;
    key.starts_with("grafana") || key.starts_with("rollout-") || key.get(..DOMAIN.len()).is_some_and(is_near)
}

/// The value of a key, from where it is read. A blank one counts as absent.
pub(super) fn find<'a>(workload: &'a Meta, key: &str) -> Option<&'a String> {
    let label = workload.labels.get(key).filter(|_| LABELS.contains(&key));
    // Loki's chart and Mimir's jsonnet for its usage tracker write the gap as an annotation.
    let annotation = workload.annotations.get(key).filter(|_| ANNOTATIONS.contains(&key) || key == GAP);
    label.or(annotation).filter(|text| !text.trim().is_empty())
}

/// Warns of keys that a later rollout-operator may have. A slip has been reported already.
pub(super) fn unknown(workload: &Meta, slips: &[Slip]) -> Vec<String> {
    let is_known = |key: &str| ANNOTATIONS.contains(&key) || slips.iter().any(|slip| slip.problem.key == key);
    let unknown = workload.keys().filter(|key| key.starts_with("grafana.com/rollout-") && !is_known(key));
    unknown.map(|key| format!("{key}: is not a key of rollout-operator 0.38, so Drainwell ignores it")).collect()
}

/// A stray copy or near miss beside the key itself is harmless, and is left out.
pub(super) fn slips(workload: &Meta) -> Vec<Slip> {
    let written = workload.labels.iter().chain(&workload.annotations);
    let slip = |(key, _): (&String, _)| {
        let known = || LABELS.into_iter().chain(ANNOTATIONS);
        // The first finds a wrong or missing domain, the second a missing slash.
        let meant = nearest(key, known(), 3).or_else(|| known().find(|known| strsim::osa_distance(key, known) <= 1))?;
        let message = if key == meant {
            let home = if LABELS.contains(&meant) { "labels" } else { "annotations" };
            format!("is not read here; move it to the workload's metadata.{home}")
        } else {
            format!("is not a key of rollout-operator; did you mean {meant}?")
        };
        find(workload, meant).is_none().then(|| Slip { meant, problem: Problem { key: key.clone(), message } })
    };
    let unread = written.filter(|(key, text)| !text.trim().is_empty() && find(workload, key).is_none());
    unread.filter(|(key, _)| may_be_theirs(key)).filter_map(slip).collect()
}
