//! Builds the core's snapshots from a process's caches.

use std::sync::Arc;

use drainwell_core as core;
use drainwell_core::{Config, Ordinals, Record, Seen};

use crate::objects::{Claim, Pod, View, Workload, key, number_of, zone_of};
use crate::scenario::{Scenario, Shape, Volumes};
use crate::store::Entry;

/// The configurations met so far, by declared size and validity.
#[derive(Default)]
pub struct Configs(Vec<((u32, bool), Arc<Config>)>);

impl Configs {
    fn of(&mut self, scenario: &Scenario, workload: &Workload) -> Arc<Config> {
        let id = (workload.declared, workload.invalid);
        if let Some((_, config)) = self.0.iter().find(|(known, _)| *known == id) {
            return Arc::clone(config);
        }
        let config = Arc::new(scenario.config(workload));
        self.0.push((id, Arc::clone(&config)));
        config
    }
}

/// A name of the form `z1-4`.
pub fn pod_name(key: u32) -> String {
    format!("z{}-{}", zone_of(key), number_of(key))
}

/// The key in the name of a pod or of its claim.
pub fn key_in(name: &str) -> u32 {
    let parts = name.split_once('z').and_then(|(_, rest)| rest.split_once('-'));
    let number = |text: &str| text.parse().expect("the model made this name");
    parts.map(|(zone, rest)| key(number(zone), number(rest))).expect("the model made this name")
}

pub fn uid_in(seen: &Seen) -> usize {
    seen.uid.parse().expect("the model made this UID")
}

pub fn pod(scenario: &Scenario, pod: &Entry<Pod>) -> core::Pod {
    let name = pod_name(pod.key);
    core::Pod {
        ordinal: (scenario.shape != Shape::Deployment).then_some(number_of(pod.key)),
        revision: pod.template.to_string(),
        created: pod.created,
        life: pod.life,
        ready: pod.ready,
        started: pod.started,
        restarts: pod.restarts,
        claims: (scenario.volumes() != Volumes::None).then(|| ["data-", &name].concat()).into_iter().collect(),
        marks: pod.marks.clone(),
        seen: Seen { name, uid: pod.uid.to_string(), version: pod.version.to_string() },
        ..core::Pod::default()
    }
}

pub fn claim(claim: &Entry<Claim>) -> core::Claim {
    let name = format!("data-{}", pod_name(claim.key));
    core::Claim {
        seen: Seen { name, uid: String::new(), version: claim.version.to_string() },
        created: claim.created,
        bound: claim.bound,
        owner_pod: claim.owner.map(|uid| uid.to_string()),
    }
}

/// Without its pods, and without what only an engine remembers.
pub fn workload(scenario: &Scenario, configs: &mut Configs, view: &View, workload: &Entry<Workload>) -> core::Workload {
    let zone = workload.key;
    let seen = |version: usize| Seen { name: format!("z{zone}"), uid: zone.to_string(), version: version.to_string() };
    let shape = match scenario.shape {
        Shape::StatefulSet { ordered, volumes } => core::Shape::Ordinals(Ordinals {
            start: workload.start,
            ordered,
            partition: Some(0),
            current_revision: String::new(),
            update_revision: workload.update_revision.to_string(),
            claim_templates: (volumes != Volumes::None).then(|| "data".to_owned()).into_iter().collect(),
            deletes_claims: volumes == Volumes::Deleted,
        }),
        Shape::Deployment => {
            let sets = view.sets.objects.iter().filter(|set| zone_of(set.key) == zone).map(|set| core::Set {
                name: number_of(set.key).to_string(),
                hash: String::new(),
                revision: set.revision,
                replicas: set.replicas,
                is_experiment: false,
                observed: set.observed_generation == set.generation,
            });
            core::Shape::Sets { sets: sets.collect(), argo: None }
        }
    };
    let drain = view.drains.get(zone).map(|drain| core::Drain {
        seen: Seen { version: drain.version.to_string(), ..Seen::default() },
        owner: Some(zone.to_string()),
        replicas: drain.replicas,
        cancelled: drain.cancelled,
        turn_until: drain.turn_until,
    });
    core::Workload {
        seen: seen(workload.version),
        replicas: workload.replicas,
        observed: workload.observed_generation == workload.generation,
        config: configs.of(scenario, workload),
        problems: Vec::new(),
        shape,
        pods: Vec::new(),
        all_pods: true,
        source: None,
        drain,
        record: Record::default(),
        last_downscale: None,
        claims: None,
        budgets: Vec::new(),
    }
}
