//! Puts a workload's snapshot together from the cache.

use std::sync::Arc;

use drainwell_core::config::{Description, services};
use drainwell_core::{
    DisruptionBudget, History, Ingest, Kind, ObjectVersion, OtherOwner, Pod, PodLayout, Scale, Time, Workload,
    WorkloadConfig,
};
use drainwell_protocol::keys;
use kube::core::{Expression, SelectorExt};

use super::{NamespaceCache, Store, WorkloadKey, other_owner};

use crate::cache::read::pod::PodFacts;
use crate::cache::read::{Facts, Object, selector};
use crate::drain::DrainStatus;
use crate::k8s::ObjectKind;

/// A workload, with what its status shows besides the plan.
pub struct Snapshot {
    pub workload: Workload,
    pub warnings: Vec<String>,
    /// A Rollout whose `workloadRef` leads nowhere, so that its template's keys are unknown.
    pub lacks_template: bool,
}

impl Store {
    /// What the reconciler remembers of the workload is left empty.
    pub fn snapshot(&self, key: &WorkloadKey) -> Option<Snapshot> {
        if key.kind == Kind::Other {
            return Some(self.other_owner_snapshot(key, None));
        }
        let objects = self.namespace(&key.namespace);
        let object = objects.get(ObjectKind::Workload(key.kind), &key.name)?;
        let config = objects.config(key).cloned().unwrap_or_default();
        self.assemble(key, object, config)
    }

    /// The snapshot of a workload that is managed, or still has a Drain or a pod's end to see to. It comes with the
    /// selector of its open pods and the Drain's stored status.
    pub fn for_plan(&self, key: &WorkloadKey, public_key: &str) -> Option<(Snapshot, String, Option<DrainStatus>)> {
        let (objects, now) = (self.namespace(&key.namespace), self.clock.now());
        let mut snapshot = self.snapshot(key).unwrap_or_else(|| self.deleted(key));
        let workload = &mut snapshot.workload;
        let stored =
            objects.drain(&key.drain_name()).filter(|_| workload.drain.is_some()).map(|facts| facts.status.clone());
        let former = objects.former_pods(&(key.name.clone(), key.kind), workload, now);
        if let PodLayout::Other(owner) = &mut workload.layout {
            owner.configs.extend(other_owner::configs(&former));
        }
        let config_of =
            |facts: &PodFacts| if key.kind == Kind::Other { workload.config_of(&facts.pod) } else { &workload.config };
        workload.former_pods = former.iter().map(|facts| self.pod(facts, config_of(facts), now)).collect();
        let is_ending = |pod: &Pod| pod.is_terminating() || pod.deletion.is_news;
        if stored.is_none()
            && !workload.config.managed
            && !workload.pods.iter().chain(&workload.former_pods).any(is_ending)
        {
            return None;
        }
        workload.reported = objects.reported(workload, stored.as_ref().map_or(&[], |status| &status.removed));
        for pod in &mut workload.pods {
            pod.stale_key =
                objects.pod(&pod.object_version.name).and_then(|facts| facts.public_key.as_deref()) != Some(public_key);
        }
        let open = Expression::Equal(keys::INGEST.to_owned(), Ingest::Open.as_str().to_owned());
        let selector = objects.workload(key.kind, &key.name).map(|facts| selector::and(objects.selector(facts), open));
        Some((snapshot, selector.unwrap_or_default(), stored))
    }

    /// Stands in for a workload that is gone or is being deleted.
    fn deleted(&self, key: &WorkloadKey) -> Snapshot {
        let objects = self.namespace(&key.namespace);
        // The Drain may be one that somebody made as a source of sizes, or have a name that was cut to fit.
        let drain = objects.get(ObjectKind::Drain, &key.drain_name()).and_then(|object| match &object.facts {
            Facts::Drain(facts)
                if object.controller.as_ref().map_or(facts.drain.outlives_workload, |it| it.name == key.name) =>
            {
                Some(facts.drain.clone())
            }
            _ => None,
        });
        let workload = Workload {
            object_version: ObjectVersion { name: key.name.clone(), ..ObjectVersion::default() },
            replicas: 0,
            counted: 0,
            generation: 0,
            observed: true,
            config: Arc::default(),
            problems: Vec::new(),
            layout: PodLayout::Other(OtherOwner::default()),
            pods: Vec::new(),
            former_pods: Vec::new(),
            reported: Arc::default(),
            is_deleted: true,
            all_pods: false,
            source: None,
            drain,
            history: History::default(),
            last_downscale: None,
            claims: None,
            budgets: Vec::new(),
        };
        Snapshot { workload, warnings: Vec::new(), lacks_template: false }
    }

    /// The snapshot of a workload that was read live or is being admitted, among the cached rest.
    pub fn snapshot_of(&self, key: &WorkloadKey, object: &Object) -> Option<Snapshot> {
        self.assemble(key, object, Arc::new(self.config_of(key, object)?.1))
    }

    /// What the keys of such a workload say.
    pub fn config_of(&self, key: &WorkloadKey, object: &Object) -> Option<(Description, WorkloadConfig)> {
        let objects = self.namespace(&key.namespace);
        let description = objects.describe(&key.name, object.workload()?);
        let config = objects.read_config(object, &description, self.options);
        Some((description, config))
    }

    fn assemble(&self, key: &WorkloadKey, object: &Object, config: Arc<WorkloadConfig>) -> Option<Snapshot> {
        let (objects, facts) = (self.namespace(&key.namespace), object.workload().filter(|facts| !facts.deleting)?);
        let template = objects.template_of(facts);
        let mut layout = facts.layout.clone();
        let mut owners = vec![&object.object_version.uid];
        if let PodLayout::Sets { sets, .. } = &mut layout {
            owners.clear();
            for set in objects.replica_sets(object) {
                owners.push(&set.object_version.uid);
                sets.extend(if let Facts::ReplicaSet(set) = &set.facts { Some(set.clone()) } else { None });
            }
        }
        let pods: Vec<_> =
            owners.iter().flat_map(|uid| objects.children(ObjectKind::Pod, uid)).filter_map(Object::pod).collect();
        let now = self.clock.now();
        // A pod that this zone closes also counts against a budget that it shares with another zone's evicted pod.
        let neighbours = objects.pods_of_other_zones(&(key.name.clone(), key.kind));
        let needs_budgets = pods.iter().copied().chain(neighbours).any(|facts| facts.needs_budgets(now));
        let description = &template.unwrap_or(facts).description;
        let (problems, mut warnings) =
            services::review(description, &config, objects.services_for(&description.template.labels));
        warnings.extend(config.warnings.iter().cloned());
        warnings.extend(config.policy.forced_queue_warning(facts.replicas));
        warnings.extend(self.sources.get(key).and_then(|reading| reading.warning.clone()));
        warnings.extend(objects.zone_budget_warnings(key, &config));
        let template_seen = facts
            .template_from
            .as_ref()
            .zip(template)
            .is_none_or(|((_, observed), template)| *observed == Some(template.generation));
        let workload = Workload {
            object_version: object.object_version.clone(),
            replicas: facts.replicas,
            counted: facts.counted,
            generation: facts.generation,
            observed: facts.observed && template_seen,
            problems,
            layout,
            budgets: if needs_budgets { budgets(objects, &pods, now) } else { Vec::new() },
            pods: pods.into_iter().map(|facts| self.pod(facts, &config, now)).collect(),
            former_pods: Vec::new(),
            reported: Arc::default(),
            is_deleted: false,
            all_pods: false,
            source: self.source(key, &config),
            drain: objects.drain(&key.drain_name()).map(|facts| facts.drain.clone()),
            history: History::default(),
            last_downscale: facts.last_downscale,
            claims: None,
            config,
        };
        Some(Snapshot { workload, warnings, lacks_template: facts.template_from.is_some() && template.is_none() })
    }

    fn source(&self, key: &WorkloadKey, config: &WorkloadConfig) -> Option<Result<Scale, String>> {
        let source = config.policy.size.source()?;
        if !source.is_drain() {
            return self
                .sources
                .get(key)
                .filter(|reading| reading.source == *source)
                .map(|reading| reading.scale.clone());
        }
        let drain = self.namespace(&key.namespace).drain(&source.name).map(|facts| facts.drain.replicas);
        let scale = drain.map(|replicas| Scale { replicas, status_replicas: replicas });
        Some(
            scale.ok_or_else(|| {
                format!("names the Drain {}, which does not exist; see kubectl get drains", source.name)
            }),
        )
    }

    pub(super) fn pod(&self, facts: &PodFacts, config: &WorkloadConfig, now: Time) -> Pod {
        let mut pod = Pod {
            close_in_flight: facts.has_close_in_flight(now),
            was_uncordoned: self.was_uncordoned(facts),
            ..facts.pod.clone()
        };
        config.adopt(&mut pod);
        if let Some(node) = self.node(&pod.placement.node) {
            pod.placement.labels = Arc::clone(&node.labels.0);
        }
        pod.deletion.is_news = facts.is_news(now) && (facts.is_enabled || config.managed);
        pod.deletion.node_ends = self.node_ends(facts, now);
        pod
    }
}

/// The budgets that cover any of these pods.
pub fn budgets(objects: &NamespaceCache, pods: &[&PodFacts], now: Time) -> Vec<DisruptionBudget> {
    if objects.all(ObjectKind::Budget).next().is_none() {
        return Vec::new();
    }
    let ours: Vec<_> = pods.iter().map(|facts| (&facts.pod.object_version.name, facts.labels.to_map())).collect();
    let all = objects.all(ObjectKind::Pod).filter_map(Object::pod);
    let closed = all.filter(|facts| facts.pod.is_ready() && (!facts.pod.is_open() || facts.has_close_in_flight(now)));
    let closed: Vec<_> = closed.map(|facts| facts.labels.to_map()).collect();
    let budget = |object: &Object| {
        let Facts::Budget(facts) = &object.facts else { return None };
        let selector = facts.selector.as_ref()?;
        let covered = ours.iter().filter(|(_, labels)| selector.matches(labels));
        let names: Vec<_> = covered.map(|(name, _)| (*name).clone()).collect();
        if names.is_empty() {
            return None;
        }
        let closed = u32::try_from(closed.iter().filter(|labels| selector.matches(labels)).count()).unwrap_or(u32::MAX);
        Some(DisruptionBudget { name: object.object_version.name.clone(), allowed: facts.allowed, closed, pods: names })
    };
    objects.all(ObjectKind::Budget).filter_map(budget).collect()
}
