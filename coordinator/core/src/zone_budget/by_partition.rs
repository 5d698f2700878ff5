//! The budget by partition: each zone has one pod for a partition, and only so many of those may be down.

use std::time::Duration;

use drainwell_protocol::duration;
use regex::Regex;

use super::Request;
use crate::size::count;
use crate::{Pod, Time, Workload};

/// How a pod's name gives its partition.
#[derive(Clone, Debug)]
pub(crate) struct Partitions {
    /// Matches the whole name.
    pub pattern: Regex,
    /// The number of the capture group that is the partition.
    pub capture: usize,
    /// How long a pod still counts as down after it has become Ready.
    pub catch_up: Duration,
}

impl PartialEq for Partitions {
    fn eq(&self, other: &Self) -> bool {
        self.pattern.as_str() == other.pattern.as_str()
            && (self.capture, self.catch_up) == (other.capture, other.catch_up)
    }
}

impl Partitions {
    pub(super) fn check(&self, request: &Request, others: &[&Workload], limit: u32) -> Result<(), String> {
        let Some(partition) = self.of(request.pod) else {
            return Err("its pattern finds no partition in this pod's name".to_owned());
        };
        if others.is_empty() {
            return Err(format!("no other zone serves partition {partition}"));
        }
        let down: Vec<_> = others.iter().filter_map(|zone| self.why_not_served(zone, partition, request)).collect();
        if count(&down) < limit {
            return Ok(());
        }
        Err(format!("only {limit} of the pods of partition {partition} may be down, and {}", down.join(", and ")))
    }

    fn of<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        let partition = self.pattern.captures(pod.name())?.get(self.capture)?;
        (!partition.is_empty()).then_some(partition.as_str())
    }

    fn why_not_served(&self, zone: &Workload, partition: &str, request: &Request) -> Option<String> {
        let mut pods = zone.pods.iter().filter(|pod| self.of(pod) == Some(partition)).peekable();
        if pods.peek().is_none() {
            return Some(format!("zone {} has none", zone.name()));
        }
        pods.find_map(|pod| match request.how_it_is_down(zone, pod) {
            Some(how) => Some(format!("{} is {how}", pod.name())),
            None if self.counts_as_up_from(pod).is_some_and(|at| request.now < at) => {
                Some(format!("{} has been Ready for less than {}", pod.name(), duration::format(self.catch_up)))
            }
            None => None,
        })
    }

    /// `None` where a Ready pod counts as up at once, so that no two clocks are compared for nothing.
    pub(super) fn counts_as_up_from(&self, pod: &Pod) -> Option<Time> {
        (pod.ready && !self.catch_up.is_zero()).then(|| pod.ready_since + self.catch_up)
    }
}
