//! The budget by zone: every other zone is whole, and the pod's own stays within the limit.

use super::Request;
use crate::size::count;
use crate::{Lifecycle, Pod, Workload};

pub(super) fn check(request: &Request, others: &[&Workload], limit: u32) -> Result<(), String> {
    for zone in others {
        if let Some(outage) = Outage::of(zone, request) {
            return Err(format!("zone {} is not whole: {}", zone.name(), outage.example));
        }
    }
    match Outage::of(request.zone, request) {
        Some(outage) if outage.pods > limit => {
            Err(format!("only {limit} of the pods of {} may be down, and {}", request.zone.name(), outage.example))
        }
        _ => Ok(()),
    }
}

/// What a zone would lack, were the requested pod down.
struct Outage {
    pods: u32,
    /// Names one of the others that are down.
    example: String,
}

impl Outage {
    fn of(zone: &Workload, request: &Request) -> Option<Self> {
        let controller = zone.controller();
        let is_surplus = |pod: &Pod| controller.is_condemned(pod, zone.replicas);
        let (mut up, mut going, mut example) = (0, 0, None);
        for pod in zone.pods.iter().filter(|pod| pod.uid() != request.pod.uid()) {
            match request.how_it_is_down(zone, pod) {
                None if is_surplus(pod) => {}
                None => up += 1,
                // Nothing replaces a surplus pod, so one that is merely not Ready could hold the budget for good.
                Some(_) if is_surplus(pod) && pod.lifecycle != Lifecycle::Terminating && !zone.is_removing(pod) => {}
                Some(how) => {
                    going += u32::from(is_surplus(pod));
                    example.get_or_insert_with(|| format!("{} is {how}", pod.name()));
                }
            }
        }
        let pods = zone.replicas.saturating_sub(up) + going;
        let missing = || format!("it has {} of {} pods", count(zone.active()), zone.replicas);
        (pods > 0).then(|| Self { pods, example: example.unwrap_or_else(missing) })
    }
}
