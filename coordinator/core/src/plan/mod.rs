//! Compares what is desired with what exists, and says what to do next. A restart just plans again.
//!
//! A plan is made in this order, and no part reads what a later one makes:
//!
//! 1. [`desired`]: the size, and who should leave.
//! 2. [`limits`]: which of them may be closed, and which may be removed.
//! 3. [`pod`]: where each pod stands, and its next step. [`hooks`] adds what its hooks and its check need.
//! 4. [`ends`]: what terminating pods are told, and how those that have ended are reported.
//! 5. [`scale`], [`drain_object`], [`volumes`], [`repair`], [`shortfall`] and [`adoption`]: the steps that are not about one pod.
//! 6. [`status`]: what to tell people.
//!
//! Every part reads one [`Context`], and returns the [`Actions`] that it asks for.
//!
//! Nothing here names a kind of workload or another product. It asks [`Controller`](crate::workloads::Controller).

mod actions;
mod adoption;
mod context;
pub(crate) mod departures;
mod desired;
mod drain_object;
mod ends;
mod hooks;
mod limits;
mod peers;
mod pod;
mod repair;
mod scale;
mod shortfall;
mod status;
pub(crate) mod volumes;

use std::collections::BTreeMap;

use drainwell_protocol::hooks::HookRequest;

use self::actions::Actions;
use self::context::{Context, Group};
use self::limits::{GroupUse, Limits, ZoneTurn};
use self::pod::Decision;
use crate::{History, ObjectVersion, OptIn, Report, Roster, Step, Time, Workload, compat};

/// What to do about one workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Independent of each other, and at most one for each pod. Take any of them, then plan again.
    pub steps: Vec<Step>,
    /// Steps that may not be taken from a snapshot that is not live. Read the group from the API server and plan again.
    pub withheld: Vec<Step>,
    /// What goes with the calls among the steps, by the pod's UID.
    pub hook_requests: BTreeMap<String, HookRequest>,
    /// The open pods that each called pod may forward its late writes to, by its UID.
    pub peers: BTreeMap<String, Vec<ObjectVersion>>,
    /// Pods without Drainwell's label matter here, and belong in the snapshot.
    pub needs_all_pods: bool,
    /// The workload's last valid keys, for the Drain's status.
    pub keys: Vec<String>,
    /// When to plan again, if nothing changes before.
    pub wake: Option<Time>,
    pub report: Report,
    /// The pods whose end is still to be reported, for the Drain's status.
    pub roster: Roster,
    /// For the next snapshot.
    pub history: History,
}

/// Plans the zones of one group together; a workload without a group is a group of one.
///
/// `live` says that all but the pods was read from the API server just now.
/// Pods may be stale either way, since every write to one is conditional. They must only show every leader's releases.
pub fn plan(group: &[Workload], live: bool, now: Time) -> Vec<Plan> {
    let group = Group::new(group, now);
    let mut plans = Vec::new();
    let mut used = GroupUse::default();
    // Two zones that began a turn together would each wait for the other, again and again.
    let mut turn_taken_by = None;
    for desired in &group.zones {
        let context = Context { workload: desired.workload, desired, group: &group, now };
        let mut turn = ZoneTurn::new(context, turn_taken_by);
        plans.push(plan_workload(context, &mut used, &mut turn, live));
        if turn.is_taken() {
            turn_taken_by = Some(desired.workload);
        }
    }
    plans
}

fn plan_workload<'a>(context: Context<'a>, used: &mut GroupUse<'a>, turn: &mut ZoneTurn<'a>, live: bool) -> Plan {
    let Context { desired, .. } = context;
    let missing = volumes::awaited_pods(context);
    let blocking = volumes::blocking_pod(context, &missing);

    // Each pod, in the order in which it has a claim on the limits.
    let mut decisions: Vec<Decision> = desired.staying().filter_map(|pod| pod::decide_staying(context, pod)).collect();
    let mut limits = Limits::new(context, blocking, used, turn);
    for departure in desired.departures.iter() {
        let state = pod::State::of(context, departure);
        let permit = limits.permit(departure, &state);
        decisions.push(pod::decide_departing(context, departure, state, permit));
    }
    let asked = hooks::idle::ask_before_closing(context, &mut decisions);

    let ends = ends::decide(context);

    // The size follows the released pods, and the report follows everything.
    let scale = scale::decide(context, &decisions, blocking, turn);
    let report = status::report(context, &decisions, &missing, scale.wait.as_ref());

    let mut actions: Actions = decisions.into_iter().map(|decision| decision.actions).collect();
    let is_scaling = !scale.actions.steps.is_empty();
    actions.add(scale.actions);
    actions.add(ends.actions);
    actions.add(turn.actions());
    actions.add(limits::zone_budget_timer(context));
    actions.add(volumes::actions(context, &missing, ends.is_settled));
    actions.add(repair::actions(context));
    actions.add(shortfall::actions(context));
    actions.add(adoption::timer(context));
    actions.add(status::timer(context));
    actions.steps.extend(drain_object::next_step(context, ends.is_settled));
    actions.steps.extend(upkeep(context, is_scaling));

    let Actions { mut steps, wake } = actions;
    let is_mark = |step: &Step| matches!(step, Step::Mark { .. });
    let may_be_skewed = steps.iter().any(is_mark) && may_have_pods_ahead_of_their_owner(context.workload);
    let needs_live_read = |step: &Step| step.needs_live_read() || may_be_skewed && is_mark(step);
    let withheld = steps.extract_if(.., |step| !live && needs_live_read(step)).collect();
    let called = steps.iter().filter_map(Step::call).map(|(pod, _)| pod.uid.as_str()).collect();
    let mut hook_requests = hooks::hook_requests(context, &called, &asked);
    hook_requests.extend(ends.notices);
    let peers = peers::for_calls(context, &called);
    Plan {
        steps,
        withheld,
        hook_requests,
        peers,
        needs_all_pods: adoption::needs_all_pods(context),
        keys: adoption::keys(context, ends.is_settled),
        wake,
        report,
        roster: ends.roster,
        history: desired.history,
    }
}

/// Each kind has a watch of its own. Pods that arrive before the write which made them look like a scale-down's
/// surplus, or, after an opt-in, like an opt-out under the pods' keys and so with none of the workload's limits.
pub fn may_have_pods_ahead_of_their_owner(workload: &Workload) -> bool {
    workload.controller().lags_its_pods() || workload.config.opt_in == OptIn::Withdrawn
}

/// Writes that no drain needs, but that others rely on.
fn upkeep(context: Context, is_scaling: bool) -> Vec<Step> {
    let Context { workload, desired, group, now } = context;
    let mut steps = Vec::new();
    if desired.is_valid() {
        steps.extend(compat::upkeep::write_back(workload, group.workloads));
        // This and the scale would both assume the same version of the workload.
        if !is_scaling {
            steps.extend(compat::upkeep::note_downscale(workload, now));
        }
        steps.extend(workload.controller().upkeep());
    }
    steps
}
