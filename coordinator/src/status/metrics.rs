//! The reconciler's and the webhooks' metrics. Those of a workload are made from its last report at each scrape, so they go when it goes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use drainwell_core::{Cause, Outcome, Phase, Report, Time};
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, IntCounterVec, Registry, opts};

use crate::cache::WorkloadKey;
use crate::clock::Clock;

/// As long as the alert on undrained pods looks back.
const KEPT: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Metrics {
    workloads: Arc<Mutex<BTreeMap<WorkloadKey, Shown>>>,
    steps: IntCounterVec,
    admissions: IntCounterVec,
    clock: Clock,
}

#[derive(Default)]
struct Shown {
    report: Option<Report>,
    counts: Counts,
    /// When the counts go, if there is no report.
    kept_until: Time,
}

#[derive(Default)]
pub(super) struct Counts {
    pub cancelled: u64,
    /// In the order of `Outcome::ALL`.
    removed: [u64; Outcome::ALL.len()],
}

impl Metrics {
    pub(super) fn register(registry: &Registry, clock: Clock) -> prometheus::Result<Self> {
        let steps = opts!("drainwell_steps_total", "Writes and calls that the leader made, by outcome.");
        let admissions =
            opts!("drainwell_admissions_total", "Answers of the gate, workload, eviction and undo webhooks.");
        let metrics = Self {
            workloads: Arc::default(),
            clock,
            steps: IntCounterVec::new(steps, &["step", "result"])?,
            admissions: IntCounterVec::new(admissions, &["webhook", "verdict"])?,
        };
        registry.register(Box::new(metrics.clone()))?;
        Ok(metrics)
    }

    pub fn admission(&self, webhook: &str, allowed: bool) {
        self.admissions.with_label_values(&[webhook, if allowed { "allowed" } else { "refused" }]).inc();
    }

    pub(super) fn step(&self, step: &str, result: &str) {
        self.steps.with_label_values(&[step, result]).inc();
    }

    pub fn show(&self, key: &WorkloadKey, report: Report) {
        self.workloads().entry(key.clone()).or_default().report = Some(report);
    }

    /// The workload is gone. Its count of removed pods stays a while, or no scrape would see its last pods go.
    pub fn forget(&self, key: &WorkloadKey) {
        if let Some(shown) = self.workloads().get_mut(key) {
            shown.report = None;
            shown.kept_until = self.clock.now() + KEPT;
        }
    }

    /// This replica no longer leads.
    pub fn forget_all(&self) {
        self.workloads().clear();
    }

    pub(super) fn tidy(&self) {
        let now = self.clock.now();
        self.workloads().retain(|_, shown| shown.report.is_some() || now < shown.kept_until);
    }

    pub(super) fn removed(&self, key: &WorkloadKey, outcome: Outcome) {
        let mut workloads = self.workloads();
        let shown = workloads.entry(key.clone()).or_default();
        shown.kept_until = self.clock.now() + KEPT;
        shown.counts.removed[outcome as usize] += 1;
    }

    pub(super) fn count(&self, key: &WorkloadKey, add: impl FnOnce(&mut Counts)) {
        if let Some(shown) = self.workloads().get_mut(key) {
            add(&mut shown.counts);
        }
    }

    fn workloads(&self) -> MutexGuard<'_, BTreeMap<WorkloadKey, Shown>> {
        self.workloads.lock().expect("a panic ends the process")
    }
}

impl Collector for Metrics {
    fn desc(&self) -> Vec<&Desc> {
        self.steps.desc().into_iter().chain(self.admissions.desc()).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let scrape = Scrape::new().expect("the names are fixed and valid");
        let now = self.clock.now();
        for (key, shown) in self.workloads().iter() {
            scrape.add(key, shown, now);
        }
        let gauges = [scrape.phase, scrape.wanted, scrape.current, scrape.conflict, scrape.leaving, scrape.remaining];
        let counters = [scrape.removed, scrape.cancelled, self.steps.clone(), self.admissions.clone()];
        gauges.iter().flat_map(Collector::collect).chain(counters.iter().flat_map(Collector::collect)).collect()
    }
}

struct Scrape {
    phase: GaugeVec,
    wanted: GaugeVec,
    current: GaugeVec,
    conflict: GaugeVec,
    leaving: GaugeVec,
    remaining: GaugeVec,
    removed: IntCounterVec,
    cancelled: IntCounterVec,
}

impl Scrape {
    fn new() -> prometheus::Result<Self> {
        let labels = |more: &[&'static str]| [&["namespace", "kind", "name"], more].concat();
        let gauge = |name: &str, help: &str, more| GaugeVec::new(opts!(name, help), &labels(more));
        let counter = |name: &str, help: &str, more| IntCounterVec::new(opts!(name, help), &labels(more));
        Ok(Self {
            phase: gauge("drainwell_drain_phase", "1 for the Drain's phase and 0 for the others.", &["phase"])?,
            wanted: gauge("drainwell_drain_wanted_replicas", "The size that is asked for.", &[])?,
            current: gauge("drainwell_drain_current_replicas", "Pods that exist and are not terminating.", &[])?,
            conflict: gauge("drainwell_drain_conflict", "1 while something keeps overwriting the declared size.", &[])?,
            leaving: gauge(
                "drainwell_pod_leaving",
                "1 for each pod that is wanted gone or is being reopened, with what it waits for.",
                &["pod", "cause", "state", "waiting_for", "blocked"],
            )?,
            remaining: gauge(
                "drainwell_pod_delay_remaining_seconds",
                "What is left of a draining pod's delay.",
                &["pod"],
            )?,
            removed: counter(
                "drainwell_pods_removed_total",
                "Managed pods that ended, by outcome. Those that may have lost data are forced, lossy, out-of-time, vanished or unknown.",
                &["outcome"],
            )?,
            cancelled: counter("drainwell_pods_cancelled_total", "Pods whose drain was cancelled.", &[])?,
        })
    }

    fn add(&self, key: &WorkloadKey, Shown { report, counts, .. }: &Shown, now: Time) {
        let workload = [key.namespace.as_str(), key.kind.as_str(), key.name.as_str()];
        let set = |gauge: &GaugeVec, more: &[&str], value: f64| {
            gauge.with_label_values(&[&workload, more].concat()).set(value);
        };
        for (outcome, count) in Outcome::ALL.iter().map(|outcome| outcome.as_str()).zip(counts.removed) {
            self.removed.with_label_values(&[&workload[..], &[outcome]].concat()).inc_by(count);
        }
        let Some(report) = report else { return };
        self.cancelled.with_label_values(&workload).inc_by(counts.cancelled);
        for phase in Phase::ALL {
            set(&self.phase, &[phase.as_str()], f64::from(*phase == report.phase));
        }
        set(&self.wanted, &[], report.wanted.into());
        set(&self.current, &[], report.current.into());
        set(&self.conflict, &[], f64::from(report.conflict.is_some()));
        for pod in &report.pods {
            let (cause, blocked) =
                (pod.cause.map_or("none", Cause::as_str), if pod.wait.blocks() { "true" } else { "false" });
            set(&self.leaving, &[&pod.name, cause, pod.stage.as_str(), pod.wait.word(), blocked], 1.0);
            if let Some(due) = pod.due {
                set(&self.remaining, &[&pod.name], due.since(now).as_secs_f64());
            }
        }
    }
}
