//! Groups of zones, run step by step in a small model of the cluster.

use std::sync::Arc;
use std::time::Duration;

use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::Action;

use crate::compat::{CompatPolicy, MaxUnavailable, Updates};
use crate::{
    Cause, Drain, DrainEdit, Endpoint, LastCall, Lifecycle, ObjectVersion, Pod, PodLayout, Policy, Size, StatefulSet,
    Step, Time, Wait, Workload, WorkloadConfig, plan,
};

const GAP: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);

fn object_version(name: String) -> ObjectVersion {
    ObjectVersion { uid: name.clone(), name, version: String::new() }
}

fn pod(zone: &str, ordinal: u32, revision: &str) -> Pod {
    let (object_version, revision) = (object_version(format!("{zone}-{ordinal}")), revision.to_owned());
    Pod {
        object_version,
        ordinal: Some(ordinal),
        revision,
        started: true,
        endpoint: Endpoint::Application,
        ..Pod::default()
    }
}

/// Four Ready pods of the revision `old`.
fn zone(name: &str, wanted: u32, delay: Duration, max_unavailable: u32) -> Workload {
    let updates = Some(Updates { max_unavailable: MaxUnavailable::Pods(max_unavailable), paused: false });
    let policy = Policy {
        delay,
        size: Size::Fixed(wanted),
        drain_on: vec![Cause::ScaleDown],
        group: Some("ingester".to_owned()),
        group_gap: GAP,
        grafana: CompatPolicy { direct: true, updates, ..CompatPolicy::default() },
        ..Policy::default()
    };
    Workload {
        object_version: object_version(name.to_owned()),
        replicas: 4,
        counted: 4,
        generation: 1,
        observed: true,
        config: Arc::new(WorkloadConfig { managed: true, policy, ..WorkloadConfig::default() }),
        problems: Vec::new(),
        layout: PodLayout::Ordinals(StatefulSet { update_revision: "old".to_owned(), ..StatefulSet::default() }),
        pods: (0..4).map(|ordinal| Pod { ready: true, ..pod(name, ordinal, "old") }).collect(),
        former_pods: Vec::new(),
        reported: Arc::default(),
        is_deleted: false,
        all_pods: true,
        source: None,
        drain: Some(Drain {
            owner: Some(name.to_owned()),
            outlives_workload: true,
            replicas: wanted,
            ..Drain::default()
        }),
        history: crate::History::default(),
        last_downscale: None,
        claims: None,
        budgets: Vec::new(),
    }
}

struct Model {
    zones: Vec<Workload>,
    now: Time,
    random: fastrand::Rng,
    /// When each scale-down took effect, and in which zone.
    removals: Vec<(Time, usize)>,
}

impl Model {
    const START: Time = Time(1_000_000);

    fn new(seed: u64, zone: impl Fn(&str) -> Workload) -> Self {
        let zones = ["a", "b", "c"].map(zone).to_vec();
        Self { zones, now: Self::START, random: fastrand::Rng::with_seed(seed), removals: Vec::new() }
    }

    fn update(&mut self, index: usize) {
        if let PodLayout::Ordinals(layout) = &mut self.zones[index].layout {
            "new".clone_into(&mut layout.update_revision);
        }
    }

    /// Each second the coordinator takes most of its steps, or is away; then the cluster moves.
    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds {
            for (index, plan) in plan(&self.zones, true, self.now).into_iter().enumerate() {
                for step in plan.steps {
                    if self.random.u8(..10) > 0 {
                        self.take(index, step);
                    }
                }
            }
            self.zones.iter_mut().for_each(|zone| settle(zone, &mut self.random));
            let down: Vec<_> =
                self.zones.iter().filter(|zone| down(zone) > 0).map(|zone| &zone.object_version.name).collect();
            assert!(down.len() <= 1, "pods are down in {down:?}");
            self.now = self.now + if self.random.u8(..50) == 0 { 20 * SECOND } else { SECOND };
        }
    }

    fn take(&mut self, index: usize, step: Step) {
        let (zone, now) = (&mut self.zones[index], self.now);
        let pod = zone.pods.iter_mut().find(|pod| Some(&pod.object_version) == step.pod());
        match (step, pod) {
            (Step::Mark { annotations, .. }, Some(pod)) => pod.annotations = annotations,
            (Step::Delete { .. }, Some(pod)) => pod.lifecycle = Lifecycle::Terminating,
            (Step::Call { claims, .. }, Some(pod)) => {
                let state = match claims.action {
                    Action::Cancel => State::Open,
                    Action::Seal => State::Sealed,
                    Action::Prepare | Action::Status => pod.status().map_or(State::Draining, |status| status.state),
                };
                let elapsed_ms = now.0 - Self::START.0;
                let status = Status { state, epoch: claims.epoch, timestamp: 1, elapsed_ms, ..Status::default() };
                pod.last_call = Some(LastCall::after(None, claims.action, claims.epoch, Ok((true, status)), now));
            }
            (Step::EditDrain { edit: DrainEdit::TurnUntil(until), .. }, _) => {
                zone.drain.as_mut().unwrap().turn_until = Some(until);
            }
            (Step::EditDrain { edit: DrainEdit::Cancelled(cancelled), .. }, _) => {
                zone.drain.as_mut().unwrap().cancelled = cancelled;
            }
            (Step::Scale { replicas, .. }, _) => {
                zone.replicas = replicas;
                self.removals.push((now, index));
            }
            _ => {}
        }
    }

    fn sizes(&self) -> Vec<usize> {
        self.zones.iter().map(|zone| zone.pods.len()).collect()
    }

    fn outdated(&self) -> Vec<&str> {
        let pods = self.zones.iter().flat_map(|zone| &zone.pods);
        pods.filter(|pod| pod.revision == "old").map(|pod| pod.object_version.name.as_str()).collect()
    }
}

/// The StatefulSet controller and the kubelet, which take their time.
fn settle(zone: &mut Workload, random: &mut fastrand::Rng) {
    let (replicas, revision) = (zone.replicas, zone.ordinals().unwrap().update_revision.clone());
    zone.pods.retain_mut(|old| {
        let ordinal = old.ordinal.unwrap();
        match (old.lifecycle, ordinal < replicas) {
            _ if random.u8(..3) > 0 => {}
            (Lifecycle::Terminating, true) => *old = pod(&zone.object_version.name, ordinal, &revision),
            (Lifecycle::Terminating, false) => return false,
            (_, true) => old.ready = true,
            (_, false) => old.lifecycle = Lifecycle::Terminating,
        }
        true
    });
}

fn down(zone: &Workload) -> usize {
    zone.pods.iter().filter(|pod| !pod.is_ready()).count()
}

#[test]
fn zones_that_are_ripe_together_all_shrink_a_gap_apart() {
    for seed in 0..20 {
        let mut model = Model::new(seed, |name| zone(name, 2, 10 * SECOND, 1));
        model.run(600);
        assert_eq!(model.sizes(), [2, 2, 2], "seed {seed}");
        for pair in model.removals.windows(2).filter(|pair| pair[0].1 != pair[1].1) {
            assert!(pair[1].0.since(pair[0].0) >= GAP, "seed {seed}: {pair:?}");
        }
    }
}

/// A zone that goes after the others, although its name and its delay would have it go first.
fn late_zone(wanted: u32) -> Workload {
    let mut zone = zone("a", wanted, SECOND, 1);
    Arc::make_mut(&mut zone.config).policy.group_order = 1;
    zone
}

#[test]
fn a_higher_group_order_shrinks_last() {
    for seed in 0..20 {
        let mut model = Model::new(seed, |name| zone(name, 2, 100 * SECOND, 1));
        model.zones[0] = late_zone(2);
        for _ in 0..600 {
            model.run(1);
            let sizes = model.sizes();
            assert!(sizes[0] == 4 || sizes[1..] == [2, 2], "seed {seed}: {sizes:?}");
        }
        assert_eq!(model.sizes(), [2, 2, 2], "seed {seed}");
    }
}

#[test]
fn a_higher_group_order_is_blocked_by_a_workload_that_is_not_asked_to_shrink_as_far() {
    let mut model = Model::new(0, |name| zone(name, if name == "b" { 3 } else { 2 }, SECOND, 1));
    model.zones[0] = late_zone(2);
    model.run(600);
    assert_eq!(model.sizes(), [4, 3, 2]);
    let report = plan(&model.zones, true, model.now).remove(0).report;
    let wait = &report.pods[0].wait;
    assert_eq!(wait, &Wait::GroupOrder { workload: "b".to_owned(), size: 2, is_asked: false });
    assert!(wait.blocks());
}

#[test]
fn an_update_stays_in_one_zone_and_within_max_unavailable() {
    for (seed, limit) in (0..20).zip([1, 2, 3, 50].into_iter().cycle()) {
        let mut model = Model::new(seed, |name| zone(name, 4, SECOND, limit));
        (0..3).for_each(|index| model.update(index));
        for _ in 0..300 {
            model.run(1);
            assert!(model.zones.iter().all(|zone| down(zone) <= limit as usize), "seed {seed}");
        }
        assert_eq!(model.outdated(), [""; 0], "seed {seed}");
    }
}

#[test]
fn an_update_and_a_scale_down_never_take_pods_from_two_zones_and_both_end() {
    for seed in 0..40 {
        let mut model = Model::new(seed, |name| zone(name, 3, 10 * SECOND, 2));
        for index in [2, 1, 0] {
            let pause = model.random.u32(..15);
            model.run(pause);
            model.update(index);
        }
        model.run(600);
        assert_eq!((model.sizes(), model.outdated()), (vec![3, 3, 3], vec![]), "seed {seed}");
    }
}

#[test]
fn an_update_passes_over_draining_pods() {
    let mut model = Model::new(0, |name| zone(name, 3, 100_000 * SECOND, 1));
    (0..3).for_each(|index| model.update(index));
    model.run(300);
    assert_eq!(model.outdated(), ["a-3", "b-3", "c-3"]);
}

#[test]
fn a_group_with_a_zone_that_is_not_on_delete_is_not_updated() {
    let mut model = Model::new(0, |name| zone(name, 4, SECOND, 1));
    Arc::make_mut(&mut model.zones[2].config).policy.grafana.updates = None;
    model.update(0);
    model.run(30);
    assert_eq!(model.outdated().len(), 12);
}

#[test]
fn a_last_downscale_that_cannot_be_read_holds_the_other_zones() {
    let mut model = Model::new(0, |name| zone(name, if name == "c" { 4 } else { 3 }, SECOND, 1));
    Arc::make_mut(&mut model.zones[2].config).policy.grafana.notes_downscale = true;
    model.run(200);
    assert_eq!(model.sizes(), [4, 4, 4]);
    model.zones[2].last_downscale = Some(Model::START);
    model.run(300);
    assert_eq!(model.sizes(), [3, 3, 4]);
}

#[test]
fn a_cancelled_update_stays_so_whatever_pods_do_until_it_is_withdrawn() {
    for seed in 0..40 {
        let mut model = Model::new(seed, |name| zone(name, 4, SECOND, 1));
        (0..3).for_each(|index| model.update(index));
        let pause = model.random.u32(..25);
        model.run(pause);
        model.zones[1].drain.as_mut().unwrap().cancelled = true;
        model.run(60);
        let outdated = model.outdated().len();
        for _ in 0..3 {
            let (zone, pod) = (model.random.usize(..3), model.random.usize(..4));
            model.zones[zone].pods[pod].ready = false;
            model.run(60);
        }
        assert!(outdated >= 4 && model.outdated().len() == outdated, "seed {seed}: {:?}", model.outdated());
        assert!(model.zones[1].drain.as_ref().unwrap().cancelled, "seed {seed}");

        for zone in &mut model.zones {
            zone.pods.iter_mut().for_each(|pod| "new".clone_into(&mut pod.revision));
        }
        model.run(10);
        assert!(!model.zones[1].drain.as_ref().unwrap().cancelled, "seed {seed}");
    }
}
