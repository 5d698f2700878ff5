//! Three zones, their controllers, the leader, and evicters that go through the webhook.

use std::sync::Arc;
use std::time::Duration;

use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::Action;

use crate::compat::ZoneAwareBudget;
use crate::config::{Description, Strategy};
use crate::tests::world::{self, START, World};
use crate::verdict::{self, Eviction};
use crate::{DrainEdit, Kind, LastCall, Lifecycle, Pod, PodLayout, Step, Time, Wait, Workload, WorkloadConfig, plan};

pub const UNDRAINED: (&str, &str) = ("drain-on", "scale-down");
pub const DELAY: u64 = 60;

pub fn description(policy: &[(&str, &str)]) -> Description {
    let policy = [&[("group", "ingester")], policy].concat();
    Description { strategy: Strategy::OnDelete, ..world::description(Kind::StatefulSet, &policy) }
}

fn new_pod(zone: &str, ordinal: u32) -> Pod {
    Pod { object_version: world::object_version(&format!("{zone}-{ordinal}")), ..world::pod(ordinal, Some(ordinal)) }
}

pub struct Zones {
    pub zones: Vec<Workload>,
    pub now: Time,
}

impl Zones {
    /// The `OnDelete` StatefulSets `a`, `b` and `c`, of four pods each.
    pub fn new(policy: &[(&str, &str)]) -> Self {
        Self::with(&WorkloadConfig::read(&description(policy), false))
    }

    pub fn under(budget: &ZoneAwareBudget) -> Self {
        let mut description = description(&[UNDRAINED]);
        description.workload.labels.insert(crate::compat::GROUP.to_owned(), "ingester".to_owned());
        let mut config = WorkloadConfig::read(&description, true);
        config.add_zone_aware_budgets(&description, [budget]);
        Self::with(&config)
    }

    fn with(config: &WorkloadConfig) -> Self {
        assert_eq!(config.problems, []);
        let zone = |name: &str| {
            let mut world = World::stateful_set(4, &[]);
            (world.ordinals().partition, world.ordinals().ordered) = (None, false);
            (world.drain().owner, world.drain().roster) =
                (Some(world::object_version(name).uid), crate::Roster::default());
            let pods = (0..4).map(|ordinal| new_pod(name, ordinal)).collect();
            Workload {
                object_version: world::object_version(name),
                config: Arc::new(config.clone()),
                pods,
                ..world.workload
            }
        };
        Self { zones: ["a", "b", "c"].map(zone).to_vec(), now: START }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.zones.iter().flat_map(|zone| &zone.pods)
    }

    pub fn pod(&mut self, name: &str) -> &mut Pod {
        self.zones.iter_mut().flat_map(|zone| &mut zone.pods).find(|pod| pod.name() == name).expect("the pod exists")
    }

    pub fn which(&self, test: impl Fn(&Pod) -> bool) -> Vec<&str> {
        self.pods().filter(|pod| test(pod)).map(Pod::name).collect()
    }

    pub fn closed(&self) -> Vec<&str> {
        self.which(|pod| pod.is_active() && !pod.is_open())
    }

    pub fn terminating(&self) -> Vec<&str> {
        self.which(|pod| pod.lifecycle == Lifecycle::Terminating)
    }

    pub fn wait_of(&self, name: &str) -> Wait {
        let mut pods = plan(&self.zones, true, self.now).into_iter().flat_map(|plan| plan.report.pods);
        pods.find(|pod| pod.name == name).expect("the pod is listed").wait
    }

    pub fn new_revision(&mut self) {
        for zone in &mut self.zones {
            if let PodLayout::Ordinals(spec) = &mut zone.layout {
                "b".clone_into(&mut spec.update_revision);
            }
        }
    }

    /// What a webhook answers, with the request noted as it would be. The pod is not deleted yet.
    pub fn review(&mut self, name: &str) -> Result<(), String> {
        let (pod, now) = (self.pod(name).clone(), self.now);
        let zone = self.zones.iter().find(|zone| name.starts_with(zone.name())).unwrap();
        let verdict = match verdict::eviction(&pod, zone, &self.zones, verdict::Zones::Cached, now) {
            Eviction::ListZones => verdict::eviction(&pod, zone, &self.zones, verdict::Zones::Listed, now),
            verdict => verdict,
        };
        let (answer, note) = match verdict {
            Eviction::Pass => (Ok(()), false),
            Eviction::PassOnceNoted => (Ok(()), true),
            Eviction::Refuse(why) => (Err(why), false),
            Eviction::RefuseAndNote(why) | Eviction::AwaitRoom(why) => (Err(why), true),
            Eviction::ListZones => panic!("they have been listed"),
        };
        if note {
            self.pod(name).eviction_seen = Some(now);
        }
        answer
    }

    /// Asks for all of these at the same moment, twice, with the leader acting between. Returns those that went.
    pub fn evict<'a>(&mut self, names: &[&'a str]) -> Vec<&'a str> {
        for name in names {
            let _ = self.review(name);
        }
        self.settle();
        let passed: Vec<_> = names.iter().copied().filter(|name| self.review(name).is_ok()).collect();
        for name in &passed {
            self.pod(name).lifecycle = Lifecycle::Terminating;
        }
        passed
    }

    /// Makes a pod that is not Ready in the place of each terminating one.
    pub fn recreate(&mut self) {
        for zone in &mut self.zones {
            let (name, spec) = (zone.name().to_owned(), zone.ordinals().unwrap().clone());
            zone.pods.retain(|pod| pod.is_active() || spec.keeps(zone.replicas, pod));
            for pod in zone.pods.iter_mut().filter(|pod| !pod.is_active()) {
                let revision = spec.update_revision.clone();
                *pod = Pod { ready: false, revision, ..new_pod(&name, pod.ordinal.unwrap()) };
            }
        }
    }

    /// Brings every pod back.
    pub fn mend(&mut self) {
        self.recreate();
        for pod in self.zones.iter_mut().flat_map(|zone| &mut zone.pods).filter(|pod| !pod.ready) {
            (pod.ready, pod.ready_since) = (true, self.now);
        }
    }

    pub fn pass(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.settle();
    }

    pub fn settle(&mut self) {
        for _ in 0..50 {
            let steps = self.steps();
            if steps.is_empty() {
                return;
            }
            for (zone, step) in steps {
                self.take(zone, step);
            }
        }
        panic!("the plans do not settle: {:#?}", self.steps());
    }

    pub fn steps(&self) -> Vec<(usize, Step)> {
        let plans = plan(&self.zones, true, self.now).into_iter().enumerate();
        plans.flat_map(|(zone, plan)| plan.steps.into_iter().map(move |step| (zone, step))).collect()
    }

    /// A write to a pod has no effect if another has come first.
    pub fn take(&mut self, zone: usize, step: Step) {
        let (zone, now) = (&mut self.zones[zone], self.now);
        let pod = zone.pods.iter_mut().find(|pod| pod.is_active() && Some(&pod.object_version) == step.pod());
        match (step, pod) {
            (Step::Mark { annotations, .. }, Some(pod)) => {
                pod.annotations = annotations;
                pod.object_version.version.push('+');
            }
            (Step::Delete { .. }, Some(pod)) => pod.lifecycle = Lifecycle::Terminating,
            (Step::Call { claims, .. }, Some(pod)) => {
                let state = match claims.action {
                    Action::Cancel => State::Open,
                    Action::Seal => State::Sealed,
                    Action::Prepare | Action::Status => pod.current_status().map_or(State::Draining, |it| it.state),
                };
                let elapsed_ms = pod.annotations.since.map_or(0, |since| now.0 - since.0);
                let status = Status { state, epoch: claims.epoch, timestamp: 1, elapsed_ms, ..Status::default() };
                pod.last_call = Some(LastCall::after(None, claims.action, claims.epoch, Ok((true, status)), now));
            }
            (Step::EditDrain { edit, .. }, _) => {
                let drain = zone.drain.as_mut().unwrap();
                match edit {
                    DrainEdit::TurnUntil(until) => drain.turn_until = Some(until),
                    DrainEdit::Cancelled(cancelled) => drain.cancelled = cancelled,
                    DrainEdit::Replicas(size) | DrainEdit::ForgetEarlierSize { replicas: size, .. } => {
                        drain.replicas = size;
                    }
                    DrainEdit::Adopt | DrainEdit::Renew(_) | DrainEdit::Delete => panic!("the Drain is in order"),
                }
            }
            (Step::Report(end), _) => drop(Arc::make_mut(&mut zone.reported).insert(end.id().to_string())),
            (Step::FinishUpdate { revision, .. }, _) => {
                if let PodLayout::Ordinals(spec) = &mut zone.layout {
                    spec.current_revision = revision;
                }
            }
            (Step::Mark { .. } | Step::Delete { .. } | Step::Call { .. }, None) => {}
            (other, _) => panic!("this model has no {other:?}"),
        }
    }
}
