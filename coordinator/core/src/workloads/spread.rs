//! The order in which a ReplicaSet's pods leave.
//!
//! After what [`Standing`] says, it keeps the spread that the template asks for, and then prefers idle pods, crowded
//! nodes and new pods. Each criterion is one stable sort, the least important first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use crate::{Cause, Lifecycle, Pod, Release, Time};

/// Puts the pod that goes first at the front.
pub(super) fn sort(pods: &mut [&Pod], spread_keys: &[String], now: Time) {
    let mut ranked: Vec<_> =
        pods.iter().map(|pod| Ranked { standing: Standing::of(pod, now), level: 0, pod }).collect();
    ranked.sort_by_key(|it| (it.standing, busyness(it.pod), Reverse(it.pod.created), it.pod.name()));
    count_levels(&mut ranked, |pod| &pod.placement.node);
    ranked.sort_by_key(|it| (it.standing, busyness(it.pod), Reverse(it.level)));

    // Zones matter more than the nodes in them.
    let mut spread_keys: Vec<_> = spread_keys.iter().collect();
    let domains = |key: &str| pods.iter().map(|pod| pod.placement.domain(key)).collect::<BTreeSet<_>>().len();
    spread_keys.sort_by_cached_key(|key| Reverse(domains(key)));
    for key in spread_keys {
        count_levels(&mut ranked, |pod| pod.placement.domain(key));
        ranked.sort_by_key(|it| (it.standing, Reverse(it.level)));
    }
    pods.iter_mut().zip(ranked).for_each(|(place, it)| *place = it.pod);
}

struct Ranked<'a> {
    pod: &'a Pod,
    standing: Standing,
    /// How many pods its domain has when its turn comes. Taking the highest first evens the domains out.
    level: usize,
}

fn count_levels<'a>(ranked: &mut [Ranked<'a>], domain: impl Fn(&'a Pod) -> &'a str) {
    let mut behind = HashMap::new();
    for it in ranked.iter_mut().rev() {
        it.level = *behind.entry(domain(it.pod)).and_modify(|pods| *pods += 1).or_insert(1);
    }
}

/// Whether it is not idle, and its writes in flight: as many as can be, in a pod that did not say.
fn busyness(pod: &Pod) -> (bool, u64) {
    let answer = pod.idle_question().and_then(|call| call.answer.as_ref().ok());
    answer.map_or((true, u64::MAX), |status| (status.hooks.idle != Some(true), status.in_flight))
}

/// The lowest goes first. Fields are compared from the top, and `false` is lower than `true`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::struct_excessive_bools, reason = "each is one criterion of the order")]
struct Standing {
    /// The ReplicaSet takes unscheduled pods first, and the pod gate does not stop it.
    scheduled: bool,

    // The pods that are furthest along come next, so that the choice holds and the others reopen first.
    not_chosen_yet: bool,
    not_released: bool,
    not_sealed: bool,
    not_forced: bool,
    open: bool,
    prepared_at: u64,

    // Among the rest, the pod that is worth least.
    not_being_evicted: bool,
    started: bool,
    ready: bool,
    deletion_cost: i32,
}

impl Standing {
    fn of(pod: &Pod, now: Time) -> Self {
        // Room for an eviction is no drain. If it counted, a cancel would move the choice from pod to pod without end.
        let has_only_room = pod.annotations.released == Some(Release::ZoneRoom);
        Self {
            scheduled: pod.lifecycle != Lifecycle::Unscheduled,
            not_chosen_yet: !matches!(pod.annotations.cause, Some(Cause::ScaleDown | Cause::Update)),
            not_released: pod.annotations.released.is_none() || has_only_room,
            not_sealed: !pod.seal_has_begun(),
            not_forced: pod.annotations.force.is_none(),
            open: !pod.counts_as_closed() || has_only_room,
            prepared_at: pod.annotations.prepared_at.unwrap_or(u64::MAX),
            not_being_evicted: pod.eviction_until(now).is_none(),
            started: pod.started,
            ready: pod.ready,
            deletion_cost: pod.cost,
        }
    }
}
