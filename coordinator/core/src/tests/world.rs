//! A tiny cluster in which every step works at once, and time passes only when a test says so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drainwell_protocol::hooks::{HookStatus, Orders};
use drainwell_protocol::keys;
use drainwell_protocol::settings::ContainerPort;
use drainwell_protocol::status::{Check, State, Status};
use drainwell_protocol::token::{Action, Claims};

use crate::config::{Description, Strategy};
use crate::keys::Meta;
use crate::{
    Config, Drain, DrainAnnotations, DrainEdit, History, Ingest, Kind, LastCall, ObjectVersion, Plan, Pod, PodLayout,
    ReplicaSet, StatefulSet, Step, Time, VolumeClaim, Wait, Workload, plan,
};

pub const START: Time = Time(1_000_000_000);

pub fn seen(name: &str) -> ObjectVersion {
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
        has_claims: false,
        strategy: Strategy::Rolling,
        progress_deadline: None,
    }
}

/// An open, Ready pod of the revision or ReplicaSet `a`.
pub fn pod(index: u32, ordinal: Option<u32>) -> Pod {
    Pod {
        seen: seen(&format!("w-{index}")),
        ordinal,
        revision: "a".to_owned(),
        created: Time::from_secs(100 + u64::from(index)),
        ready: true,
        started: true,
        marks: DrainAnnotations { ingest: Some(Ingest::Open), ..DrainAnnotations::default() },
        ..Pod::default()
    }
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch that a test flips by itself")]
pub struct Sidecar {
    pub epoch: u64,
    pub closed_at: Option<Time>,
    pub sealed: bool,
    pub down: bool,
    pub check: Option<bool>,
    /// `on-seal` answers 500.
    pub seal_fails: bool,
    /// Its gate has passed no write.
    pub no_writes: bool,
    pub seals_asked: u32,
    /// `on-cancel` answers 405.
    pub irreversible: bool,
    /// Every call takes effect in memory, and is refused.
    pub cannot_save: bool,
    pub restarts: u32,
    pub held: bool,
    pub in_flight: u64,
    pub writes_cut: u64,
    /// What it says of its hooks. `idle` is told only when it is asked for.
    pub hooks: HookStatus,
    /// The orders of each call that it got.
    pub orders: Vec<Orders>,
}

impl Sidecar {
    /// Takes the orders, and says how its hooks stand.
    fn obey(&mut self, orders: &Orders) -> HookStatus {
        self.orders.push(orders.clone());
        self.hooks.starting &= !orders.start || self.hooks.start_problem.is_some();
        if let Some((trial, check)) = self.hooks.trial.as_mut().zip(orders.correction.clone()) {
            (trial.check, trial.corrected) = (check, trial.refusal.is_none());
            self.check = Some(trial.corrected);
        }
        let mut hooks = self.hooks.clone();
        hooks.idle.take_if(|_| !orders.ask_idle);
        hooks
    }

    fn call(&mut self, claims: &Claims, orders: &Orders, now: Time) -> Result<(bool, Status), String> {
        if self.down {
            return Err("connection refused".to_owned());
        }
        let hooks = self.obey(orders);
        let mut accepted = claims.epoch >= self.epoch;
        if accepted && std::mem::replace(&mut self.restarts, claims.restarts) < claims.restarts {
            (self.closed_at, self.sealed) = (self.closed_at.map(|_| now), false);
        }
        let elapsed_ms = |closed_at: Option<Time>| closed_at.map_or(0, |at| now.0 - at.0);
        match claims.action {
            Action::Prepare if claims.epoch > self.epoch => {
                (self.epoch, self.closed_at) = (claims.epoch, self.closed_at.or(Some(now)));
            }
            Action::Cancel if accepted && self.irreversible && self.sealed => {
                (self.epoch, accepted) = (claims.epoch, false);
            }
            Action::Cancel if accepted => (self.epoch, self.closed_at, self.sealed) = (claims.epoch, None, false),
            Action::Seal => {
                accepted = self.closed_at.is_some() && elapsed_ms(self.closed_at) >= claims.delay_ms;
                accepted &= claims.epoch == self.epoch && self.check != Some(false) && !self.seal_fails;
                self.seals_asked += 1;
                self.sealed |= accepted;
            }
            _ => {}
        }
        self.held = claims.held;
        let permanent = self.sealed && self.epoch.is_multiple_of(2);
        let status = Status {
            state: match self.closed_at {
                None => State::Open,
                Some(_) if permanent => State::Reopening,
                Some(_) if self.sealed => State::Sealed,
                Some(_) => State::Draining,
            },
            timestamp: self.closed_at.map_or(0, |at| at.0 / 1000),
            elapsed_ms: elapsed_ms(self.closed_at),
            check: self.check.map(|passing| Check { passing, detail: "queue_size is 7".to_owned() }),
            problem: match (permanent, self.seal_fails && self.seals_asked > 0) {
                (true, _) => Some("on-cancel answered 405".to_owned()),
                (_, true) => Some("on-seal answered 500".to_owned()),
                _ => None,
            },
            epoch: self.epoch,
            restarts: self.restarts,
            held: self.held,
            no_writes: self.no_writes && self.closed_at.is_some(),

            permanent,
            hooks,
            in_flight: self.in_flight,
            writes_cut: self.writes_cut,
            ..Status::default()
        };
        Ok((accepted && !self.cannot_save, status))
    }
}

pub struct World {
    pub workload: Workload,
    pub now: Time,
    pub claims: Vec<VolumeClaim>,
    /// Every step taken so far.
    pub log: Vec<Step>,
    sidecars: BTreeMap<String, Sidecar>,
}

impl World {
    pub fn stateful_set(replicas: u32, policy: &[(&str, &str)]) -> Self {
        let revision = "a".to_owned();
        let shape =
            StatefulSet { ordered: true, partition: Some(0), update_revision: revision, ..StatefulSet::default() };
        Self::new(PodLayout::Ordinals(shape), (0..replicas).map(|index| pod(index, Some(index))).collect(), policy)
    }

    pub fn deployment(replicas: u32, policy: &[(&str, &str)]) -> Self {
        let set = ReplicaSet {
            name: "a".to_owned(),
            hash: "a".to_owned(),
            revision: 1,
            replicas,
            observed: true,
            is_experiment: false,
        };
        Self::new(
            PodLayout::Sets { sets: vec![set], argo: None },
            (0..replicas).map(|index| pod(index, None)).collect(),
            policy,
        )
    }

    fn new(shape: PodLayout, pods: Vec<Pod>, policy: &[(&str, &str)]) -> Self {
        let replicas = u32::try_from(pods.len()).unwrap();
        let workload = Workload {
            seen: seen("w"),
            replicas,
            observed: true,
            config: Arc::default(),
            problems: Vec::new(),
            shape,
            pods,
            all_pods: true,
            source: None,
            drain: Some(Drain { seen: seen("drain"), owner: Some(seen("w").uid), replicas, ..Drain::default() }),
            record: History::default(),
            last_downscale: None,
            claims: None,
            budgets: Vec::new(),
        };
        let mut world = Self { workload, now: START, claims: Vec::new(), log: Vec::new(), sidecars: BTreeMap::new() };
        world.configure(policy);
        world
    }

    /// Replaces the policy, and lets the coordinator act.
    pub fn configure(&mut self, policy: &[(&str, &str)]) -> Plan {
        self.workload.config = Arc::new(Config::read(&description(self.workload.kind(), policy), false));
        self.settle()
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
        if let PodLayout::Sets { sets, .. } = &mut self.workload.shape {
            sets[0].replicas = replicas;
        }
    }

    pub fn ordinals(&mut self) -> &mut StatefulSet {
        let PodLayout::Ordinals(shape) = &mut self.workload.shape else { panic!("not a StatefulSet") };
        shape
    }

    pub fn sets(&mut self) -> &mut Vec<ReplicaSet> {
        let PodLayout::Sets { sets, .. } = &mut self.workload.shape else { panic!("a StatefulSet") };
        sets
    }

    pub fn pod(&mut self, index: u32) -> &mut Pod {
        self.workload.pods.iter_mut().find(|pod| pod.seen.name == format!("w-{index}")).expect("the pod exists")
    }

    pub fn remove(&mut self, index: u32) {
        self.workload.pods.retain(|pod| pod.seen.name != format!("w-{index}"));
    }

    pub fn sidecar(&mut self, index: u32) -> &mut Sidecar {
        self.sidecars.entry(format!("w-{index}")).or_default()
    }

    pub fn drain(&mut self) -> &mut Drain {
        self.workload.drain.as_mut().expect("the Drain exists")
    }

    /// The indexes of the pods that pass the test.
    pub fn which(&self, test: impl Fn(&Pod) -> bool) -> Vec<u32> {
        self.workload.pods.iter().filter(|pod| test(pod)).map(|pod| pod.seen.name[2..].parse().unwrap()).collect()
    }

    pub fn closed(&self) -> Vec<u32> {
        self.which(|pod| !pod.is_open())
    }

    pub fn released(&self) -> Vec<u32> {
        self.which(|pod| pod.marks.released.is_some())
    }

    pub fn wait_of(&mut self, index: u32) -> Wait {
        let pods = self.settle().report.pods;
        pods.into_iter().find(|pod| pod.name == format!("w-{index}")).expect("the pod is listed").wait
    }

    /// A new coordinator takes over.
    pub fn restart(&mut self) {
        self.workload.pods.iter_mut().for_each(|pod| pod.contact = None);
        self.workload.claims = None;
        self.workload.record.drain = None;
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
            self.workload.record = plan.record;
            if plan.steps.is_empty() {
                return plan;
            }
            plan.steps.into_iter().for_each(|step| self.take(step, &plan.orders));
        }
        panic!("the plans do not settle: {:#?}", &self.log[self.log.len() - 4..]);
    }

    fn make_drain(&mut self, replicas: u32, cancelled: bool) {
        let owner = Some(self.workload.seen.uid.clone());
        self.workload.drain = Some(Drain { seen: seen("drain"), owner, replicas, cancelled, turn_until: None });
    }

    fn take(&mut self, step: Step, orders: &BTreeMap<String, Orders>) {
        let index = step.pod().map(|pod| pod.name[2..].parse().unwrap());
        match (step.clone(), index) {
            (Step::Mark { marks, .. }, Some(index)) => self.pod(index).marks = marks,
            (Step::Call { claims, .. }, Some(index)) => {
                let now = self.now;
                let orders = orders.get(&claims.uid).cloned().unwrap_or_default();
                let answer = self.sidecar(index).call(&claims, &orders, now);
                let pod = self.pod(index);
                let call = LastCall::after(pod.contact.as_ref(), claims.action, claims.epoch, answer, now);
                pod.contact = Some(LastCall { orders, ..call });
            }
            (Step::Rekey { .. }, Some(index)) => self.pod(index).stale_key = false,
            (Step::Delete { .. }, Some(index)) => self.remove(index),
            (Step::Scale { replicas, .. }, _) => self.resize(replicas),
            (Step::ReadClaims { names }, _) => {
                self.workload.claims =
                    Some(crate::VolumeClaims { read_at: self.now, asked: names, list: self.claims.clone() });
            }
            (Step::Disown { claim, .. }, _) => {
                self.claims.iter_mut().filter(|it| it.seen == claim).for_each(|it| it.owner_pod = None);
                self.workload.claims = None;
            }
            (Step::EditDrain { edit: DrainEdit::Cancelled(cancelled), .. }, _) => self.drain().cancelled = cancelled,
            (
                Step::EditDrain {
                    edit: DrainEdit::Replicas(replicas) | DrainEdit::ForgetEarlierSize(replicas), ..
                },
                _,
            ) => self.drain().replicas = replicas,
            (Step::EditDrain { edit: DrainEdit::Delete, .. }, _) => self.workload.drain = None,
            (Step::CreateDrain { replicas }, _) => self.make_drain(replicas, false),
            (Step::RestoreDrain { replicas, cancelled }, _) => self.make_drain(replicas, cancelled),
            (other, _) => panic!("this world has no {other:?}"),
        }
        self.log.push(step);
    }
}
