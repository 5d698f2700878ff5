//! Lets the zones of a group remove pods one at a time, in their `group-order` and with `group-gap` between them.
//!
//! A zone writes the end of its turn into its Drain before it removes anything, and renews that while it does.
//! The gap counts from there, so a restart can lengthen it but never cut it.

use std::collections::BTreeMap;
use std::time::Duration;

use drainwell_protocol::status::State;

use crate::departure::{Order, Readiness};
use crate::plan::actions::Actions;
use crate::plan::context::Context;
use crate::plan::desired::DesiredState;
use crate::pod::Emptiness;
use crate::size::count;
use crate::{Cause, DrainEdit, Lifecycle, Pod, Release, Step, Time, Wait, Workload, compat};

const TURN: Duration = Duration::from_secs(4);
/// A turn is renewed once this much of it is left.
const RENEW_WITHIN: Duration = Duration::from_secs(2);

/// How much a removal costs the group, and so what it waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::plan) enum Removal {
    /// It does not wait, but the other zones count from it.
    Forced,
    /// Its pod is down and holds nothing, so it waits only for the gap. If it waited for the other zones to be whole,
    /// two zones with a crashing template would each hold up the other's fix.
    Empty,
    Ordinary,
}

impl Removal {
    pub fn of(pod: &Pod, release: Release) -> Self {
        match release {
            Release::Forced => Self::Forced,
            Release::NeverStarted | Release::Empty | Release::NoWrites => Self::Empty,
            // Its application may have gone down since its release.
            Release::Drained if Emptiness::of(pod) != Emptiness::MayHoldData => Self::Empty,
            Release::Drained | Release::Exempt | Release::ZoneRoom => Self::Ordinary,
        }
    }
}

/// One zone's turn to remove pods.
pub(in crate::plan) struct ZoneTurn<'a> {
    context: Context<'a>,
    /// An earlier zone that takes its turn in this same plan.
    taken_by: Option<&'a Workload>,
    /// Whether the other zones let this one go, for each sort of removal that has been asked about.
    others_allow: BTreeMap<Removal, Result<(), Wait>>,
    /// When the gap that this zone waits for ends.
    gap_ends: Option<Time>,
    /// Something is to be removed, so the Drain must show a turn.
    is_needed: bool,
}

impl<'a> ZoneTurn<'a> {
    pub fn new(context: Context<'a>, taken_by: Option<&'a Workload>) -> Self {
        Self { context, taken_by, others_allow: BTreeMap::new(), gap_ends: None, is_needed: false }
    }

    /// Whether this zone may remove pods now.
    pub fn take(&mut self, removal: Removal) -> Result<(), Wait> {
        let Context { workload, now, .. } = self.context;
        if workload.config.policy.group.is_none() {
            return Ok(());
        }
        let is_forced = removal == Removal::Forced;
        if !is_forced {
            self.check_order()?;
            let allowed = self.others_allow.remove(&removal).unwrap_or_else(|| self.ask_other_zones(removal));
            self.others_allow.insert(removal, allowed.clone());
            allowed?;
        }
        self.is_needed = true;
        match &workload.drain {
            Some(drain) if is_forced || drain.turn_until > Some(now) => Ok(()),
            // The turn is not in the Drain yet.
            _ => Err(Wait::Seal),
        }
    }

    /// Whether the later zones of this plan must wait.
    pub fn is_taken(&self) -> bool {
        self.others_allow.values().any(Result::is_ok)
    }

    /// Begins or renews the turn, if anything needed it.
    pub fn actions(&self) -> Actions {
        let Context { workload, now, .. } = self.context;
        let after_the_gap = Actions::timer(self.gap_ends, now);
        let Some(drain) = workload.drain.as_ref().filter(|_| self.is_needed) else { return after_the_gap };
        let renew_at = now + drain.turn_until.unwrap_or_default().since(now + RENEW_WITHIN);
        let renew = || Step::EditDrain { drain: drain.object_version.clone(), edit: DrainEdit::TurnUntil(now + TURN) };
        after_the_gap.and(Actions::step_at(renew_at, now, renew))
    }

    fn check_order(&self) -> Result<(), Wait> {
        let Context { workload, desired, group, .. } = self.context;
        let size = desired.size.or(workload.replicas);
        let is_earlier = |other: &Workload| other.config.policy.group_order < workload.config.policy.group_order;
        let is_larger = |other: &Workload| other.replicas.max(count(other.active())) > size;
        match group.zones.iter().find(|other| is_earlier(other.workload) && is_larger(other.workload)) {
            None => Ok(()),
            Some(other) => {
                let is_asked = other.size.or(other.workload.replicas) <= size;
                Err(Wait::GroupOrder { workload: other.workload.name().to_owned(), size, is_asked })
            }
        }
    }

    fn ask_other_zones(&mut self, removal: Removal) -> Result<(), Wait> {
        let Context { workload, group, now, .. } = self.context;
        for other in group.zones.iter().filter(|other| other.workload.uid() != workload.uid()) {
            let zone = other.workload.name().to_owned();
            let skips_gap = workload.config.policy.skips_group_gap();
            let gap = if skips_gap { Duration::ZERO } else { gap_between(workload, other.workload) };
            if let Some(ends) = last_removal(other).map(|last| last + gap).filter(|ends| now < *ends) {
                self.gap_ends = Some(ends);
                return Err(match why_turn_does_not_end(other) {
                    Some(why) => Wait::ZoneNotWhole { zone, why },
                    None => Wait::ZoneTurn { zone, gap },
                });
            }
            let why = match removal {
                Removal::Forced | Removal::Empty => compat::unreadable_last_downscale(other.workload),
                // Neither is whole until its last pod has gone, so they would wait for each other.
                Removal::Ordinary
                    if workload.controller().is_recreating() && other.workload.controller().is_recreating() =>
                {
                    None
                }
                Removal::Ordinary => why_not_whole(other),
            };
            if let Some(why) = why {
                return Err(Wait::ZoneNotWhole { zone, why });
            }
        }
        match self.taken_by {
            Some(other) => Err(Wait::ZoneTurn { zone: other.name().to_owned(), gap: gap_between(workload, other) }),
            None => Ok(()),
        }
    }
}

fn gap_between(one: &Workload, other: &Workload) -> Duration {
    one.config.policy.group_gap.max(other.config.policy.group_gap)
}

fn last_removal(zone: &DesiredState) -> Option<Time> {
    let in_drain = zone.workload.drain.as_ref().and_then(|drain| drain.turn_until);
    let in_deleted_drain = zone.history.drain.and_then(|saved| saved.turn_until);
    in_drain.max(in_deleted_drain).max(zone.workload.last_downscale)
}

/// A zone renews its turn until the pods that it has begun to remove are gone. Time alone may not bring that about.
fn why_turn_does_not_end(zone: &DesiredState) -> Option<String> {
    for departure in zone.departures.iter().filter(|departure| departure.cause == Cause::ScaleDown) {
        let pod = departure.pod;
        let past_prepare = pod.current_status().filter(|status| status.state != State::Closing);
        if let Some(problem) = past_prepare.and_then(|status| status.problem.as_ref()) {
            return Some(format!("{} cannot be sealed: {problem}", pod.name()));
        }
        if let Some(obstacle) = departure.obstacle.as_ref().filter(|_| pod.release().is_some()) {
            return Some(format!("{} {obstacle}", pod.name()));
        }
    }
    // Its controller may be waiting for a pod that is leaving too, and stuck.
    let workload = zone.workload;
    let unready =
        workload.active().find(|pod| !pod.ready && (pod.release().is_none() || !workload.is_removing(pod)))?;
    let removing = workload.active().find(|pod| workload.is_removing(pod))?;
    Some(format!("{} is being removed, and {} is not Ready", removing.name(), unready.name()))
}

/// What the zone lacks, if anything.
fn why_not_whole(zone: &DesiredState) -> Option<String> {
    let workload = zone.workload;
    if let Some(why) = compat::unreadable_last_downscale(workload) {
        return Some(why);
    }
    let unreleased = zone.departures.iter().filter(|it| it.order == Order::HighestFirst && it.pod.release().is_none());
    let first_in_line = unreleased.map(|it| it.pod).max_by_key(|pod| pod.ordinal);
    for pod in &workload.pods {
        if let Some(how) = how_it_is_down(zone, pod, first_in_line) {
            return Some(format!("{} is {how}", pod.name()));
        }
    }
    let size = zone.size.or(workload.replicas).min(workload.replicas);
    let controller = workload.controller();
    let ready = count(workload.active().filter(|pod| pod.ready && !controller.is_condemned(pod, size)));
    (ready < size).then(|| format!("it has {ready} of {size} pods"))
}

/// `first_in_line` is the highest pod of a scale-down that has not been released.
fn how_it_is_down(zone: &DesiredState, pod: &Pod, first_in_line: Option<&Pod>) -> Option<&'static str> {
    let departure = zone.departures.find(pod);
    // Only these updates take turns with the other zones. If others counted, two zones could wait for each other.
    let is_being_updated = zone.problems.is_empty() && departure.is_some_and(|it| it.order == Order::ZoneByZone);
    // A pod that was forced, or released for an update, may stand behind one that waits for the zone that is asking.
    let is_being_removed =
        zone.workload.is_removing(pod) && first_in_line.is_none_or(|first| first.ordinal <= pod.ordinal);
    let has_zone_budget = zone.workload.config.policy.zone_budget.is_some();
    let is_being_evicted = has_zone_budget && pod.is_leaving_for(Cause::Eviction) && pod.release().is_some();
    // It is on its way out, and the zone does not count on it.
    let need_not_be_ready = departure.is_some_and(|it| it.readiness == Readiness::Withdrawn || !pod.is_running())
        || zone.workload.controller().is_superseded(pod);
    if pod.lifecycle == Lifecycle::Terminating {
        Some("terminating")
    } else if is_being_removed {
        Some("being removed")
    } else if is_being_updated {
        Some("being updated")
    } else if is_being_evicted {
        Some("being evicted")
    } else if pod.is_active() && !pod.ready && !need_not_be_ready {
        Some("not Ready")
    } else {
        None
    }
}
