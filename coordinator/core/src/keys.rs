//! Finds `drainwell.dev/` keys that are unknown, or written where nothing reads them.

use std::collections::BTreeMap;

use drainwell_protocol::keys;

use crate::Problem;

/// An object's labels and annotations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Meta {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().chain(self.annotations.keys()).map(String::as_str)
    }
}

/// Whether the key is Drainwell's, or was meant to be: a mistyped prefix must not switch a key off unnoticed.
pub fn is_ours(key: &str) -> bool {
    key.split_once('/').is_some_and(|(domain, _)| {
        let domain = domain.to_ascii_lowercase();
        domain.starts_with("drainwell.") && domain.matches('.').count() == 1
            || domain == "drainwell"
            || domain.starts_with('d') && strsim::damerau_levenshtein(&domain, "drainwell.dev") <= 2
    })
}

/// The known key nearest to `key`, if one is near.
pub(crate) fn nearest<'a>(key: &str, known: impl IntoIterator<Item = &'a str>, limit: usize) -> Option<&'a str> {
    let word = |key: &str| key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
    let distances = known.into_iter().map(|known| (strsim::damerau_levenshtein(&word(key), &word(known)), known));
    distances.min().filter(|(distance, _)| *distance <= limit).map(|(_, known)| known)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    WorkloadLabels,
    WorkloadAnnotations,
    PodLabels,
    PodAnnotations,
}

/// Where a key is read, and how to say so.
fn home(key: &str) -> Option<(&'static [Place], &'static str)> {
    if key == keys::REPLICAS {
        Some((&[Place::WorkloadAnnotations], "the workload's metadata.annotations"))
    } else if keys::POLICY.contains(&key) {
        Some((&[Place::WorkloadAnnotations, Place::PodAnnotations], "the workload's metadata.annotations"))
    } else if keys::SIDECAR.contains(&key) {
        Some((&[Place::PodAnnotations], "spec.template.metadata.annotations"))
    } else if key == keys::ENABLED || key == keys::INGEST {
        Some((&[Place::PodLabels], "spec.template.metadata.labels"))
    } else if keys::REQUESTS.contains(&key) || keys::WRITTEN.contains(&key) {
        Some((&[Place::PodAnnotations], "a single pod's annotations"))
    } else {
        None
    }
}

/// The unknown and misplaced keys of a pod by itself.
pub fn check_pod(pod: &Meta) -> Vec<Problem> {
    check(&Meta::default(), pod)
}

/// The unknown and misplaced keys of a workload and its pod template.
pub fn check(workload: &Meta, template: &Meta) -> Vec<Problem> {
    let places = [
        (Place::WorkloadLabels, &workload.labels),
        (Place::WorkloadAnnotations, &workload.annotations),
        (Place::PodLabels, &template.labels),
        (Place::PodAnnotations, &template.annotations),
    ];
    let mut problems = Vec::new();
    for (key, value) in places.iter().flat_map(|(_, map)| *map).filter(|(key, _)| is_ours(key)) {
        let message = match home(key) {
            // Kustomize and Helm helpers copy one set of keys to both levels; a copy of a well-placed key is harmless.
            Some((homes, _)) if places.iter().any(|(at, map)| homes.contains(at) && map.get(key) == Some(value)) => {
                continue;
            }
            Some((_, home)) => format!("is not read here; move it to {home}"),
            None => unknown(key),
        };
        let problem = Problem { key: key.clone(), message };
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }
    problems
}

fn unknown(key: &str) -> String {
    let known = keys::POLICY.iter().chain(keys::SIDECAR).chain(keys::REQUESTS).copied().chain([keys::ENABLED]);
    match nearest(key, known, 3) {
        Some(known) => format!("is not a known key; did you mean {known}?"),
        None => "is not a known key; remove it".to_owned(),
    }
}
