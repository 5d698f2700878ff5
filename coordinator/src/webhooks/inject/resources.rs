//! Sizes the injected containers so that a pod keeps its QoS class, passes its namespace's LimitRanges, and takes little
//! of a quota.

use drainwell_protocol::settings::{Amounts, Resource, Resources, quantity};
use serde_json::{Value, json};

use crate::cache::read::items;

/// A request is raised to meet its limit only this far. Past that the limit comes down, so that a pod does not reserve
/// a whole core for its sidecar.
const MOST_CPU_RESERVED: u64 = 250;
const MOST_MEMORY_RESERVED: u64 = 256 << 20;
/// The limits of a sidecar that gates no port, and so carries no traffic.
const MOST_CPU_UNGATED: u64 = 100;
const MOST_MEMORY_UNGATED: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QosClass {
    BestEffort,
    Burstable,
    Guaranteed,
    /// The pod has `resources` of its own, which decide its class and which its containers share.
    PodLevel,
}

impl QosClass {
    pub fn of(spec: &Value) -> Self {
        let is_set = |amounts: &Amounts| *amounts != Amounts::default();
        if Resource::ALL.iter().any(|&resource| is_set(&amounts(spec, resource))) {
            return Self::PodLevel;
        }
        let containers = items(&spec["containers"]).chain(items(&spec["initContainers"]));
        let all: Vec<_> = containers.flat_map(|it| Resource::ALL.map(|resource| amounts(it, resource))).collect();
        if !all.iter().any(is_set) {
            Self::BestEffort
        } else if all.iter().all(|it| it.limit.is_some() && it.request.or(it.limit) == it.limit) {
            Self::Guaranteed
        } else {
            Self::Burstable
        }
    }

    /// Whether an injected container may have resources at all.
    pub fn takes_resources(self) -> bool {
        matches!(self, Self::Burstable | Self::Guaranteed)
    }
}

/// What LimitRanges allow a container of one resource.
#[derive(Clone, Copy)]
struct Bounds {
    min: u64,
    max: Option<u64>,
    /// Of the limit to the request, rounded down.
    ratio: Option<u64>,
}

impl Bounds {
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a ratio is rounded down on purpose")]
    fn of(limit_ranges: &[Value], resource: Resource) -> Self {
        let name = resource.name();
        let of_containers = || limit_ranges.iter().filter(|item| item["type"] == "Container");
        // If the rest of the pod is within a ratio for whole pods, it stays so with a container that is within it too.
        let ratios = limit_ranges.iter().filter_map(|item| quantity(&item["maxLimitRequestRatio"][name]));
        Self {
            min: of_containers().filter_map(|item| resource.amount(&item["min"][name])).max().unwrap_or(0),
            max: of_containers().filter_map(|item| resource.amount(&item["max"][name])).min(),
            ratio: ratios.map(|ratio| (ratio as u64).max(1)).min(),
        }
    }

    fn clamp(self, amount: u64) -> u64 {
        amount.max(self.min).min(self.max.unwrap_or(u64::MAX))
    }
}

/// What one pod asks of the containers that are added to it.
pub struct Sizing<'a> {
    pub class: QosClass,
    /// The `spec.limits` of every LimitRange in its namespace.
    pub limit_ranges: &'a [Value],
    /// The application's container.
    pub application: &'a Value,
    pub gates_a_port: bool,
}

impl Sizing<'_> {
    /// Fits the sidecar, or an init container made from its image, which starts out with the chart's resources.
    pub fn fit_own(&self, container: &mut Value, written: Resources) {
        // Kubernetes evicts a pod by the sum of its containers' limits on storage, even if only one has any.
        if let Some(limits) = container.pointer_mut("/resources/limits").and_then(Value::as_object_mut) {
            limits.retain(|kind, _| !self.application["resources"]["limits"][kind].is_null());
        }
        self.fit_within(container, written, |resource| {
            let most_ungated = match resource {
                Resource::Cpu => MOST_CPU_UNGATED,
                Resource::Memory => MOST_MEMORY_UNGATED,
            };
            let applications = amounts(self.application, resource).limit.unwrap_or(u64::MAX);
            if self.gates_a_port { applications } else { applications.min(most_ungated) }
        });
    }

    /// Fits the runner, whose limits are the application's own.
    pub fn fit_runner(&self, container: &mut Value) {
        self.fit_within(container, Resources::default(), |_| u64::MAX);
    }

    /// Changes the container's default resources as far as it must. What is `written` is taken as it stands.
    fn fit_within(&self, container: &mut Value, written: Resources, ceiling: impl Fn(Resource) -> u64) {
        for resource in Resource::ALL {
            let default = amounts(container, resource);
            let mut bounds = Bounds::of(self.limit_ranges, resource);
            if self.class == QosClass::Guaranteed {
                bounds.ratio = Some(1);
            }
            let fitted = if self.class.takes_resources() {
                fit(resource, default, written.of(resource), bounds, ceiling(resource))
            } else {
                written.of(resource)
            };
            let sides = [("requests", default.request, fitted.request), ("limits", default.limit, fitted.limit)];
            for (side, _, amount) in sides.into_iter().filter(|(_, before, after)| before != after) {
                let amount = amount.map(|amount| resource.format(amount));
                json_patch::merge(container, &json!({"resources": {side: {resource.name(): amount}}}));
            }
        }
    }
}

fn fit(resource: Resource, default: Amounts, written: Amounts, bounds: Bounds, ceiling: u64) -> Amounts {
    let most_reserved = match resource {
        Resource::Cpu => MOST_CPU_RESERVED,
        Resource::Memory => MOST_MEMORY_RESERVED,
    };
    let needs_limit = bounds.ratio.is_some() || bounds.max.is_some();
    let default_limit = default.limit.or(needs_limit.then_some(most_reserved)).map(|limit| limit.min(ceiling));
    let request = written.request.or(default.request.map(|amount| bounds.clamp(amount)));
    let limit = written.limit.or(default_limit.map(|amount| bounds.clamp(amount)));
    // Kubernetes makes a missing request equal to its limit.
    let (Some(mut request), Some(mut limit)) = (request, limit) else { return Amounts { request, limit } };
    let ratio = bounds.ratio.unwrap_or(u64::MAX);
    if written.request.is_none() {
        let needed = limit.div_ceil(ratio);
        let raised = if written.limit.is_some() { needed } else { needed.min(most_reserved) };
        request = request.max(raised).min(limit);
    }
    if written.limit.is_none() {
        limit = limit.clamp(request, request.saturating_mul(ratio));
    }
    Amounts { request: Some(request), limit: Some(limit) }
}

/// Of a container, or of a pod's spec. Kubernetes takes 0 for none.
fn amounts(holder: &Value, resource: Resource) -> Amounts {
    let read = |side: &str| resource.amount(&holder["resources"][side][resource.name()]).filter(|&amount| amount > 0);
    Amounts { request: read("requests"), limit: read("limits") }
}
