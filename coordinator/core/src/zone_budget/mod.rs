//! The zone budget, `max-unavailable`: a few pods of one zone may be down at once, and none while another zone is not
//! whole.
//!
//! This module only counts. The plan hands out the room by closing or releasing a pod (`plan/limits/zone_budget.rs`),
//! and the eviction webhook counts again from a live list before it lets that pod go (`verdict/zone_budget.rs`).

mod by_partition;
mod by_zone;

use drainwell_protocol::keys;

pub(crate) use self::by_partition::Partitions;
use crate::config::value::{self, Parsed};
use crate::{Cause, Lifecycle, Pod, Time, Wait, Workload};

/// A number of pods, or a share of a zone's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxUnavailable {
    Pods(u32),
    Percent(u32),
}

impl MaxUnavailable {
    /// A share is rounded down, but never to 0.
    pub fn of(self, replicas: u32) -> u32 {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => (replicas.saturating_mul(percent) / 100).max(1),
        }
    }

    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        match text.strip_suffix('%') {
            Some(percent) => {
                let percent = value::positive(percent.trim()).ok().filter(|percent| *percent <= 100);
                percent.map(Self::Percent).ok_or_else(|| value::expected(text, "from 1% to 100%"))
            }
            None => value::positive(text).map(Self::Pods),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ZoneBudget {
    /// If it was translated from an object, only the zones under that object count.
    pub(crate) object: Option<String>,
    pub(crate) evictions: MaxUnavailable,
    pub(crate) updates: MaxUnavailable,
    /// With these, the limit is on the pods of one partition across the zones, and not on those of one zone.
    pub(crate) partitions: Option<Partitions>,
}

impl ZoneBudget {
    pub(crate) fn new(limit: MaxUnavailable) -> Self {
        Self { object: None, evictions: limit, updates: limit, partitions: None }
    }

    /// The kind and name of the object that it was translated from.
    pub fn object(&self) -> Option<&str> {
        self.object.as_deref()
    }

    /// Whether there is room to take the pod down. The reason is a [`Wait::ZoneBudget`].
    pub(crate) fn check(&self, request: &Request) -> Result<(), Wait> {
        let limit = if request.cause == Cause::Update { self.updates } else { self.evictions };
        let limit = limit.of(request.zone.replicas);
        let others = request.group.iter().filter(|zone| zone.uid() != request.zone.uid() && self.covers(zone));
        let others: Vec<_> = others.collect();
        let room = match &self.partitions {
            _ if limit == 0 => Err("it allows no eviction".to_owned()),
            Some(partitions) => partitions.check(request, &others, limit),
            None => by_zone::check(request, &others, limit),
        };
        room.map_err(|why| Wait::ZoneBudget { budget: self.object().unwrap_or(keys::MAX_UNAVAILABLE).to_owned(), why })
    }

    fn covers(&self, zone: &Workload) -> bool {
        self.object.is_none() || zone.config.policy.zone_budget.as_ref().is_some_and(|it| it.object == self.object)
    }

    /// The next time at which the budget may have more room, although no pod has changed.
    pub(crate) fn next_change(&self, group: &[Workload], now: Time) -> Option<Time> {
        let partitions = self.partitions.as_ref()?;
        let pods = group.iter().flat_map(Workload::active);
        pods.filter_map(|pod| partitions.counts_as_up_from(pod)).filter(|at| now < *at).min()
    }
}

/// One Ready pod that is to be evicted or updated.
pub(crate) struct Request<'a> {
    pub pod: &'a Pod,
    pub cause: Cause,
    pub zone: &'a Workload,
    pub group: &'a [Workload],
    /// Says which other pods count as down although they are Ready, because they have been given room.
    pub has_room: &'a dyn Fn(&Pod) -> bool,
    pub now: Time,
}

impl Request<'_> {
    /// How another pod is down, if it is. One that a scale-down is draining stays Ready, and is up until it goes.
    fn how_it_is_down(&self, zone: &Workload, pod: &Pod) -> Option<&'static str> {
        if pod.lifecycle == Lifecycle::Terminating {
            Some("terminating")
        } else if !pod.is_ready() {
            Some("not Ready")
        } else if zone.is_removing(pod) {
            Some("being removed")
        } else if (self.has_room)(pod) {
            Some("leaving")
        } else {
            None
        }
    }
}

/// The pod is closed or released for an eviction or an update, and so takes up room in the budget.
pub(crate) fn is_leaving_within_budget(pod: &Pod) -> bool {
    pod.is_leaving_for(Cause::Eviction) || pod.is_leaving_for(Cause::Update)
}
