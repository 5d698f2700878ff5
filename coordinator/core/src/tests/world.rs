//! A tiny cluster in which every step works at once, and time passes only when a test says so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drainwell_protocol::hooks::HookRequest;
use drainwell_protocol::keys;
use drainwell_protocol::rehearsal::Record;
use drainwell_protocol::settings::{ContainerPort, PodNetwork};

use super::sidecar::Sidecar;
use crate::config::{Claims, Description, Strategy};
use crate::keys::Meta;
use crate::verdict::{self, Deletion, Eviction, Owner, Zones};
use crate::{
    Drain, DrainAnnotations, DrainEdit, End, Ending, Endpoint, History, Ingest, Kind, LastCall, Lifecycle,
    ObjectVersion, Plan, Pod, PodLayout, ReplicaSet, StatefulSet, Step, Time, VolumeClaim, Wait, Workload,
    WorkloadConfig, plan,
};

pub const START: Time = Time(1_000_000_000);

pub fn object_version(name: &str) -> ObjectVersion {
    ObjectVersion { name: name.to_owned(), uid: format!("uid-{name}"), version: "1".to_owned() }
}

/// A valid description, with these policy keys (without their prefix) on the workload.
pub fn description(kind: Kind, policy: &[(&str, &str)]) -> Description {
    let entry = |key: &str, value: &str| (key.to_owned(), value.to_owned());
    let own = policy.iter().map(|(key, value)| entry(&format!("{}{key}", keys::PREFIX), value));
    Description {
        kind,
        workload: Meta { annotations: [entry(keys::DELAY, "60s")].into_iter().chain(own).collect(), ..Meta::default() },
        template: Meta {
            labels: [entry(keys::ENABLED, "true"), entry("app", "w")].into(),
            annotations: [entry(keys::INGEST_PORTS, "http")].into(),
        },
        selector_keys: vec!["app".to_owned()],
        ports: vec![ContainerPort { name: Some("http".to_owned()), port: 8080 }],
        containers: Vec::new(),
        network: PodNetwork::default(),
        claims: Claims::None,
        spread_keys: Vec::new(),
        strategy: Strategy::Rolling,
        progress_deadline: None,
    }
}

/// An open, Ready pod of the revision or ReplicaSet `a`.
pub fn pod(index: u32, ordinal: Option<u32>) -> Pod {
    Pod {
        object_version: object_version(&format!("w-{index}")),
        ordinal,
        revision: "a".to_owned(),
        created: Time::from_secs(100 + u64::from(index)),
        ready: true,
        started: true,
        annotations: DrainAnnotations { ingest: Some(Ingest::Open), ..DrainAnnotations::default() },
        ..Pod::default()
    }
}

pub struct World {
    pub workload: Workload,
    pub now: Time,
    pub claims: Vec<VolumeClaim>,
    /// Every step taken so far.
    pub log: Vec<Step>,
    /// What the workload's template says of claims, from the next [`World::configure`] on.
    pub claim_templates: Claims,
    sidecars: BTreeMap<String, Sidecar>,
}

impl World {
    pub fn stateful_set(replicas: u32, policy: &[(&str, &str)]) -> Self {
        let revision = "a".to_owned();
        let layout =
            StatefulSet { ordered: true, partition: Some(0), update_revision: revision, ..StatefulSet::default() };
        Self::new(PodLayout::Ordinals(layout), (0..replicas).map(|index| pod(index, Some(index))).collect(), policy)
    }

    pub fn deployment(replicas: u32, policy: &[(&str, &str)]) -> Self {
        let set = ReplicaSet {
            name: "a".to_owned(),
            hash: "a".to_owned(),
            revision: 1,
            replicas,
            observed: true,
            ..ReplicaSet::default()
        };
        Self::new(
            PodLayout::Sets { sets: vec![set], argo: None },
            (0..replicas).map(|index| pod(index, None)).collect(),
            policy,
        )
    }

    /// Pods of another owner, each with these policy keys (without their prefix) of its own.
    pub fn other_owner(keys_of_pods: &[&[(&str, &str)]]) -> Self {
        let mut world = Self::deployment(u32::try_from(keys_of_pods.len()).unwrap(), &[]);
        let mut owner = crate::OtherOwner::default();
        for (pod, own) in world.workload.pods.iter().zip(keys_of_pods) {
            let annotations = own.iter().map(|(key, value)| (format!("{}{key}", keys::PREFIX), (*value).to_owned()));
            owner.configs.insert(pod.uid().to_owned(), Arc::new(WorkloadConfig::of_pod(annotations.collect())));
        }
        world.workload.config = Arc::new(owner.config(&world.workload.pods));
        world.workload.layout = PodLayout::Other(owner);
        world.workload.drain = None;
        world.workload.history = History::default();
        world.settle();
        world
    }

    fn new(layout: PodLayout, pods: Vec<Pod>, policy: &[(&str, &str)]) -> Self {
        let replicas = u32::try_from(pods.len()).unwrap();
        let workload = Workload {
            object_version: object_version("w"),
            replicas,
            counted: 0,
            generation: 1,
            observed: true,
            config: Arc::default(),
            problems: Vec::new(),
            layout,
            pods,
            former_pods: Vec::new(),
            reported: Arc::default(),
            is_deleted: false,
            all_pods: true,
            source: None,
            drain: Some(Drain {
                object_version: object_version("drain"),
                owner: Some(object_version("w").uid),
                outlives_workload: true,
                replicas,
                ..Drain::default()
            }),
            history: History::default(),
            last_downscale: None,
            claims: None,
            budgets: Vec::new(),
        };
        let mut world = Self {
            workload,
            now: START,
            claims: Vec::new(),
            log: Vec::new(),
            claim_templates: Claims::None,
            sidecars: BTreeMap::new(),
        };
        world.configure(policy);
        world
    }

    /// Replaces the policy, and lets the coordinator act.
    pub fn configure(&mut self, policy: &[(&str, &str)]) -> Plan {
        let description = Description { claims: self.claim_templates, ..description(self.workload.kind(), policy) };
        self.workload.config = Arc::new(WorkloadConfig::read(&description, false));
        self.settle()
    }

    /// Replaces the whole manifest, takes over the pods without a sidecar as the cache does, and lets the coordinator act.
    pub fn apply(&mut self, description: &Description) -> Plan {
        let kept = self.workload.drain.as_ref().map(|drain| drain.keys.clone()).unwrap_or_default();
        self.workload.config = Arc::new(WorkloadConfig::read_with_kept(description, false, &kept));
        for pod in self.workload.pods.iter_mut().filter(|pod| pod.endpoint != Endpoint::Sidecar) {
            pod.endpoint = Endpoint::Missing;
            self.workload.config.adopt(pod);
        }
        self.settle()
    }

    /// Whether the pod gate lets the pod's controller delete it.
    pub fn gate_passes(&mut self, index: u32) -> bool {
        let pod = self.pod(index).clone();
        verdict::gate(&pod, Owner::Workload(&self.workload), true) == Deletion::Pass
    }

    pub fn declare(&mut self, replicas: u32) -> Plan {
        self.configure(&[("replicas", &replicas.to_string())])
    }

    /// Someone writes `spec.replicas`, and the coordinator acts.
    pub fn scale(&mut self, replicas: u32) -> Plan {
        self.resize(replicas);
        self.settle()
    }

    fn resize(&mut self, replicas: u32) {
        self.workload.replicas = replicas;
        if let PodLayout::Sets { sets, .. } = &mut self.workload.layout {
            sets[0].replicas = replicas;
        }
    }

    pub fn ordinals(&mut self) -> &mut StatefulSet {
        let PodLayout::Ordinals(layout) = &mut self.workload.layout else { panic!("not a StatefulSet") };
        layout
    }

    pub fn sets(&mut self) -> &mut Vec<ReplicaSet> {
        let PodLayout::Sets { sets, .. } = &mut self.workload.layout else { panic!("a StatefulSet") };
        sets
    }

    pub fn pod(&mut self, index: u32) -> &mut Pod {
        self.workload
            .pods
            .iter_mut()
            .find(|pod| pod.object_version.name == format!("w-{index}"))
            .expect("the pod exists")
    }

    /// The pod is deleted and stops, and the coordinator sees both.
    pub fn end(&mut self, index: u32, ending: Ending) -> Option<End> {
        let (before, now) = (self.pod(index).clone(), self.now);
        self.remove(index);
        let mut pod = Pod { lifecycle: Lifecycle::Terminating, ..before.clone() };
        (pod.deletion.ending, pod.deletion.is_news) = (ending, true);
        pod.follow(Some(&before), now);
        self.workload.former_pods.push(pod);
        let earlier = self.ends().len();
        self.settle();
        self.ends().into_iter().skip(earlier).find(|end| end.pod == before.name())
    }

    /// Every end that has been reported so far.
    pub fn ends(&self) -> Vec<End> {
        self.log.iter().filter_map(|step| if let Step::Report(end) = step { Some(end.clone()) } else { None }).collect()
    }

    /// The pod is gone, and no watch has told of it.
    pub fn remove(&mut self, index: u32) {
        self.workload.pods.retain(|pod| pod.object_version.name != format!("w-{index}"));
    }

    pub fn sidecar(&mut self, index: u32) -> &mut Sidecar {
        self.sidecars.entry(format!("w-{index}")).or_default()
    }

    pub fn drain(&mut self) -> &mut Drain {
        self.workload.drain.as_mut().expect("the Drain exists")
    }

    /// The indexes of the pods that pass the test.
    pub fn which(&self, test: impl Fn(&Pod) -> bool) -> Vec<u32> {
        self.workload
            .pods
            .iter()
            .filter(|pod| test(pod))
            .map(|pod| pod.object_version.name[2..].parse().unwrap())
            .collect()
    }

    pub fn closed(&self) -> Vec<u32> {
        self.which(|pod| !pod.is_open())
    }

    pub fn released(&self) -> Vec<u32> {
        self.which(|pod| pod.annotations.released.is_some())
    }

    pub fn wait_of(&mut self, index: u32) -> Wait {
        let pods = self.settle().report.pods;
        pods.into_iter().find(|pod| pod.name == format!("w-{index}")).expect("the pod is listed").wait
    }

    /// One try of an evicter, as the webhook takes it. Says whether the pod went.
    pub fn try_evict(&mut self, index: u32) -> bool {
        let (pod, now) = (self.pod(index).clone(), self.now);
        let verdict = verdict::eviction(&pod, &self.workload, &[], Zones::Cached, now);
        let passes = matches!(verdict, Eviction::Pass | Eviction::PassOnceNoted);
        if passes {
            self.remove(index);
        } else if let Eviction::RefuseAndNote(_) = verdict {
            *self.pod(index) = Pod { eviction: pod.next_eviction(now), eviction_seen: Some(now), ..pod };
        } else if let Eviction::Refuse(why) = verdict {
            self.pod(index).eviction_refused = Some((now, why.into()));
        }
        self.settle();
        passes
    }

    /// A new coordinator takes over.
    pub fn restart(&mut self) {
        self.workload.pods.iter_mut().for_each(|pod| pod.last_call = None);
        (self.workload.claims, self.workload.reported) = Default::default();
        self.workload.former_pods.clear();
        self.workload.history.drain = None;
    }

    /// Lets time pass, planning only when a plan has asked to be woken.
    pub fn pass(&mut self, seconds: u64) -> Plan {
        let end = self.now + Duration::from_secs(seconds);
        loop {
            let plan = self.settle();
            let Some(wake) = plan.wake.filter(|wake| *wake <= end) else {
                self.now = end;
                return plan;
            };
            assert!(wake > self.now, "a plan without steps asks to be made again at once");
            self.now = wake;
        }
    }

    /// Plans and acts until nothing is left to do.
    pub fn settle(&mut self) -> Plan {
        for _ in 0..100 {
            let plan = plan(std::slice::from_ref(&self.workload), true, self.now).remove(0);
            self.workload.history = plan.history;
            if let Some(drain) = &mut self.workload.drain {
                (drain.roster, drain.keys) = (plan.roster.clone(), plan.keys.clone());
            }
            if plan.steps.is_empty() {
                return plan;
            }
            plan.steps.into_iter().for_each(|step| self.take(step, &plan.hook_requests));
        }
        panic!("the plans do not settle: {:#?}", &self.log[self.log.len() - 4..]);
    }

    fn make_drain(&mut self, replicas: u32, cancelled: bool) {
        let owner = Some(self.workload.object_version.uid.clone());
        self.workload.drain = Some(Drain {
            object_version: object_version("drain"),
            owner,
            outlives_workload: true,
            replicas,
            cancelled,
            ..Drain::default()
        });
    }

    fn take(&mut self, step: Step, hook_request: &BTreeMap<String, HookRequest>) {
        let index = step.pod().map(|pod| pod.name[2..].parse().unwrap());
        match (step.clone(), index) {
            (Step::Mark { change: crate::Change::Withdraw, annotations, .. }, Some(index)) => {
                let pod = self.pod(index);
                (pod.annotations, pod.was_uncordoned) = (annotations, false);
                (pod.eviction_seen, pod.eviction) = Default::default();
            }
            (Step::Mark { annotations, .. }, Some(index)) => {
                let pod = self.pod(index);
                pod.annotations = annotations;
            }
            (Step::Call { claims, .. } | Step::Notify { claims, .. }, Some(index)) => {
                let now = self.now;
                let hook_request = hook_request.get(&claims.uid).cloned().unwrap_or_default();
                let answer = self.sidecar(index).call(&claims, &hook_request, now);
                let pod = self.pod(index);
                let call = LastCall::after(pod.last_call.as_ref(), claims.action, claims.epoch, answer, now);
                pod.last_call = Some(LastCall { hook_request, ..call });
            }
            (Step::Rehearsal { record: Record::Running { since_ms }, .. }, Some(index)) => {
                self.pod(index).rehearsal.since = Some(Time(since_ms));
            }
            (Step::Rehearsal { .. }, Some(index)) => self.pod(index).rehearsal = crate::PodRehearsal::default(),
            (Step::Rekey { .. }, Some(index)) => self.pod(index).stale_key = false,
            (Step::Delete { .. }, Some(index)) => self.remove(index),
            (Step::Report(end), _) => drop(Arc::make_mut(&mut self.workload.reported).insert(end.id().to_string())),
            (Step::Scale { replicas, .. }, _) => self.resize(replicas),
            (Step::ReadClaims { names }, _) => {
                self.workload.claims =
                    Some(crate::VolumeClaims { read_at: self.now, asked: names, list: self.claims.clone() });
            }
            (Step::Disown { claim, .. }, _) => {
                self.claims.iter_mut().filter(|it| it.object_version == claim).for_each(|it| it.owner_pod = None);
                self.workload.claims = None;
            }
            (Step::EditDrain { edit: DrainEdit::Cancelled(cancelled), .. }, _) => self.drain().cancelled = cancelled,
            (
                Step::EditDrain {
                    edit: DrainEdit::Replicas(replicas) | DrainEdit::ForgetEarlierSize { replicas, .. },
                    ..
                },
                _,
            ) => self.drain().replicas = replicas,
            (Step::EditDrain { edit: DrainEdit::Delete, .. }, _) => self.workload.drain = None,
            (Step::CreateDrain { replicas }, _) => self.make_drain(replicas, false),
            (Step::RestoreDrain { replicas, cancelled }, _) => self.make_drain(replicas, cancelled),
            (Step::ResizeStable { set, replicas }, _) => {
                let set = self.sets().iter_mut().find(|it| it.object_version == set).unwrap();
                (set.replicas, set.sized_for) = (replicas, Some(replicas));
            }
            (Step::NudgeStatefulSet { .. } | Step::NudgeReplicaSet { .. }, _) => {
                self.workload.history = self.workload.history.nudged();
            }
            (other, _) => panic!("this world has no {other:?}"),
        }
        self.log.push(step);
    }
}
