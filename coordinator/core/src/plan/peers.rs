//! `late-writes: forward`: which open pods a closed or terminating pod is told to hand its writes to.

use std::collections::{BTreeMap, BTreeSet};

use super::context::Context;
use crate::{ObjectVersion, Pod};

/// Enough that one can fail and another close between two calls.
const PEERS: usize = 3;

/// The peers that go with the calls to the pods whose UIDs are `called`, by UID.
pub(super) fn for_calls(context: Context, called: &BTreeSet<&str>) -> BTreeMap<String, Vec<ObjectVersion>> {
    let all = context.workload.pods.iter().chain(&context.workload.former_pods);
    let closed = all.filter(|pod| pod.forwards_late_writes && (!pod.is_open() || pod.is_terminating()));
    let mut closed = closed.enumerate().filter(|(_, pod)| called.contains(pod.uid())).peekable();
    if closed.peek().is_none() {
        return BTreeMap::new();
    }
    // Only a pod that forwards too has said that any pod may take any write.
    let is_open = |pod: &&Pod| pod.forwards_late_writes && pod.is_serving() && !pod.counts_as_closed();
    let (staying, departing): (Vec<_>, Vec<_>) =
        context.workload.active().filter(is_open).partition(|pod| context.desired.departures.find(pod).is_none());
    let peers = closed.map(|(index, pod)| {
        // A pod whose own turn is coming will do if no other can.
        let mut chosen = choose(context, pod, &staying, index);
        if chosen.is_empty() {
            chosen = choose(context, pod, &departing, index);
        }
        (pod.uid().to_owned(), chosen)
    });
    peers.collect()
}

/// Each closed pod starts at another place, so that the late writes are spread over the open ones.
fn choose(context: Context, closed: &Pod, open: &[&Pod], index: usize) -> Vec<ObjectVersion> {
    let (controller, departure) = (context.workload.controller(), context.desired.departures.find(closed));
    let (before, after) = open.split_at((index * PEERS).checked_rem(open.len()).unwrap_or(0));
    let fitting = after.iter().chain(before).filter(|pod| departure.is_none_or(|it| controller.can_stand_in(it, pod)));
    fitting.take(PEERS).map(|pod| pod.object_version.clone()).collect()
}
