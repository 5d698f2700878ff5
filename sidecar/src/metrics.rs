//! The sidecar's Prometheus metrics. Labels come from fixed sets, and each series is looked up once, at the start.

use std::time::Duration;

use drainwell_protocol::machine::Task;
use drainwell_protocol::status::{State, Status};
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};

use crate::proxy::Budget;

const LATENCY_BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0];
/// By their numbers. The last stands for any other.
const GRPC_CODES: [&str; 18] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
    "other",
];

/// What is counted for the whole process.
pub struct Counters {
    registry: Registry,
    ports: PortFamilies,
    hooks: IntCounterVec,
    pub auth_failures: IntCounter,
    pub save_failures: IntCounter,
}

/// The families that have a series for each port.
struct PortFamilies {
    connections: IntGaugeVec,
    requests: IntCounterVec,
    refused: IntCounterVec,
    upstream_errors: IntCounterVec,
    upstream_connections: IntCounterVec,
    cut: IntCounterVec,
    bytes: IntCounterVec,
    responses: IntCounterVec,
    grpc_responses: IntCounterVec,
    latency: HistogramVec,
}

/// The series of one gated port.
pub struct PortCounters {
    pub connections: IntGauge,
    /// In the order of [`Kind`].
    requests: [(IntCounter, Histogram); 3],
    /// Refusals, by their reason.
    pub closed: IntCounter,
    pub overloaded: IntCounter,
    pub malformed: IntCounter,
    pub slow: IntCounter,
    /// The same series for every port, and for the API.
    pub auth_failures: IntCounter,
    pub upstream_errors: IntCounter,
    pub upstream_connections: IntCounter,
    pub cut: IntCounter,
    pub received: IntCounter,
    pub sent: IntCounter,
    responses: [IntCounter; 5],
    port: String,
    grpc_successes: IntCounter,
    /// Most ports never see gRPC, so all series but `OK` appear when they are first counted.
    grpc_responses: IntCounterVec,
}

/// What a request that the gate passed on was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    /// A write that went to a peer.
    Forwarded,
}

impl Default for Counters {
    fn default() -> Self {
        let registry = registry();
        let counters = |name, help, labels| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let latency = HistogramOpts::new("request_duration_seconds", "From a request's head to its response's end.");
        let ports = PortFamilies {
            connections: add(
                &registry,
                IntGaugeVec::new(Opts::new("connections", "Open client connections."), &["port"]),
            ),
            requests: counters("requests_total", "Requests passed on; on a /tcp port, connections.", &["port", "kind"]),
            refused: counters("refused_total", "Requests and connections that were turned away.", &["port", "reason"]),
            upstream_errors: counters(
                "upstream_errors_total",
                "Times that the application could not be reached, or answered in another protocol.",
                &["port"],
            ),
            upstream_connections: counters(
                "upstream_connections_total",
                "Connections opened to the application.",
                &["port"],
            ),
            cut: counters("writes_cut_total", "Writes that the sidecar broke off.", &["port"]),
            bytes: counters("bytes_total", "Bytes received from and sent to clients.", &["port", "direction"]),
            responses: counters("responses_total", "Responses passed back, by HTTP status.", &["port", "code"]),
            grpc_responses: counters("grpc_responses_total", "gRPC calls that ended, by status.", &["port", "code"]),
            latency: add(&registry, HistogramVec::new(latency.buckets(LATENCY_BUCKETS.into()), &["port", "kind"])),
        };
        let hooks = counters("hook_calls_total", "Calls made to the application's hooks.", &["hook", "result"]);
        for hook in ["on-start", "on-close", "on-prepare", "on-cancel", "on-seal"] {
            for result in ["error", "ok"] {
                hooks.with_label_values(&[hook, result]);
            }
        }
        Self {
            ports,
            hooks,
            auth_failures: counter(
                "auth_failures_total",
                "API calls and forwarded connections refused for want of a valid token.",
            ),
            save_failures: counter("save_failures_total", "Failed writes of the state file."),
            registry,
        }
    }
}

impl Counters {
    /// `port` is the one that the sidecar listens on. Listeners on the same port of two addresses share their series.
    pub fn port(&self, port: u16) -> PortCounters {
        let (families, port) = (&self.ports, port.to_string());
        let only = |family: &IntCounterVec| family.with_label_values(&[&port]);
        let with = |family: &IntCounterVec, label: &str| family.with_label_values(&[&port, label]);
        PortCounters {
            connections: families.connections.with_label_values(&[&port]),
            requests: ["read", "write", "forwarded"]
                .map(|kind| (with(&families.requests, kind), families.latency.with_label_values(&[&port, kind]))),
            closed: with(&families.refused, "closed"),
            overloaded: with(&families.refused, "overloaded"),
            malformed: with(&families.refused, "malformed"),
            slow: with(&families.refused, "slow"),
            auth_failures: self.auth_failures.clone(),
            upstream_errors: only(&families.upstream_errors),
            upstream_connections: only(&families.upstream_connections),
            cut: only(&families.cut),
            received: with(&families.bytes, "received"),
            sent: with(&families.bytes, "sent"),
            responses: ["1xx", "2xx", "3xx", "4xx", "5xx"].map(|class| with(&families.responses, class)),
            grpc_successes: with(&families.grpc_responses, GRPC_CODES[0]),
            grpc_responses: families.grpc_responses.clone(),
            port,
        }
    }

    pub fn count_hook(&self, task: Task, ok: bool) {
        let hook = match task {
            Task::OnPrepare(_) => "on-prepare",
            Task::OnCancel(_) => "on-cancel",
            Task::OnClose(_) => "on-close",
            Task::OnSeal(_) => "on-seal",
            Task::Check => return,
        };
        self.hooks.with_label_values(&[hook, if ok { "ok" } else { "error" }]).inc();
    }

    pub fn count_start(&self, ok: bool) {
        self.hooks.with_label_values(&["on-start", if ok { "ok" } else { "error" }]).inc();
    }

    /// The page that Prometheus scrapes: the counters, and gauges for how things stand now.
    pub fn render(&self, status: &Status, budget: &Budget) -> String {
        let now = registry();
        let gauge = |name, help, value: u64| {
            add(&now, IntGauge::new(name, help)).set(i64::try_from(value).unwrap_or(i64::MAX));
        };
        let by_state =
            add(&now, IntGaugeVec::new(Opts::new("state", "1 for the state that the pod is in."), &["state"]));
        for state in State::ALL {
            by_state.with_label_values(&[state.as_str()]).set((state == status.state).into());
        }
        gauge("epoch", "The highest epoch that the coordinator has set.", status.epoch);
        gauge("prepared_timestamp_seconds", "When ingest stopped, or 0.", status.timestamp);
        gauge("writes_in_flight", "Writes that may still be reaching the application.", status.in_flight);
        gauge("oldest_write_seconds", "The age of the oldest write in flight, or 0.", status.oldest_write_ms / 1000);
        gauge("problem", "1 while a hook fails or the state is not on disk.", status.problem.is_some().into());
        gauge("memory_used_bytes", "The heap, and what the kernel may hold for sockets.", budget.used() as u64);
        if let Some(limit) = budget.limit() {
            gauge("memory_budget_bytes", "What memory_used_bytes is kept within; absent with no limit.", limit as u64);
        }
        if let Some(check) = &status.check {
            gauge("check_passing", "1 if drained-when passes; absent unless it is checked.", check.passing.into());
        }
        let families = [now.gather(), self.registry.gather()].concat();
        TextEncoder::new().encode_to_string(&families).expect("gathered families are well formed")
    }
}

impl PortCounters {
    pub fn count_request(&self, kind: Kind) {
        self.requests[kind as usize].0.inc();
    }

    /// A response with this HTTP status has been passed back whole.
    pub fn count_response(&self, kind: Kind, status: u16, took: Duration) {
        self.responses[usize::from(status / 100).clamp(1, 5) - 1].inc();
        self.requests[kind as usize].1.observe(took.as_secs_f64());
    }

    pub fn count_grpc_status(&self, status: u16) {
        if status == 0 {
            self.grpc_successes.inc();
        } else {
            let code = GRPC_CODES[usize::from(status).min(GRPC_CODES.len() - 1)];
            self.grpc_responses.with_label_values(&[&self.port, code]).inc();
        }
    }
}

fn registry() -> Registry {
    Registry::new_custom(Some("drainwell_sidecar".to_owned()), None).expect("the prefix is not empty")
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("the metric's name and labels are valid");
    registry.register(Box::new(collector.clone())).expect("each metric has a name of its own");
    collector
}
