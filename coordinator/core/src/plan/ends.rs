//! The pods that are terminating or have ended: each gets its notice, is reported once, and then leaves the roster.

use std::collections::{BTreeMap, BTreeSet};

use drainwell_protocol::deletion::Terminating;
use drainwell_protocol::hooks::HookRequest;

use super::actions::Actions;
use super::context::Context;
use super::pod::calls;
use crate::end::{self, Ended};
use crate::time::millis;
use crate::{Endpoint, Pod, PodRef, Release, Roster, Step};

pub(super) struct Ends {
    pub actions: Actions,
    /// What goes with each notice, by the pod's UID.
    pub notices: BTreeMap<String, HookRequest>,
    pub roster: Roster,
    /// No pod is terminating, and no end is left to report.
    pub is_settled: bool,
}

pub(super) fn decide(context: Context) -> Ends {
    let Context { workload, desired, now, .. } = context;
    let size = desired.requested_size.or(workload.replicas).min(workload.replicas);
    let mut unseen: BTreeSet<PodRef> = workload.drain.iter().flat_map(|drain| drain.roster.pods()).collect();
    let (mut listed, mut ended) = (BTreeSet::new(), Vec::new());
    let (mut actions, mut notices, mut is_settled) = (Actions::none(), BTreeMap::new(), true);
    let is_reported = |id: PodRef| workload.reported.contains(&id.to_string());
    let controlled = workload.pods.iter().map(|pod| (pod, true));
    for (pod, is_controlled) in controlled.chain(workload.former_pods.iter().map(|pod| (pod, false))) {
        let id = PodRef::of(pod);
        let was_listed = unseen.remove(&id);
        if !pod.is_active() && is_reported(id) || workload.leaves_alone(pod) {
            continue;
        }
        if pod.has_ended(now) {
            ended.extend((was_listed || pod.deletion.is_news).then_some(Ended::Seen(pod)));
            continue;
        }
        // Any other pod is watched only now and then, so a later leader could take it for gone.
        let is_held = workload.config.managed && pod.annotations.ingest.is_some();
        if pod.endpoint != Endpoint::Missing || is_held || was_listed && !is_controlled {
            listed.insert(id);
        }
        if pod.is_terminating() {
            is_settled = false;
            actions.add(Actions::timer(pod.given_up_at(), now));
            if let Some((notify, request)) = notify(context, pod, end::notice(pod, is_controlled, workload, size)) {
                actions.add(notify);
                notices.insert(pod.uid().to_owned(), request);
            }
        }
    }
    ended.extend(unseen.into_iter().filter(|id| !is_reported(*id)).map(Ended::Unseen));
    for ended in ended {
        is_settled = false;
        listed.insert(ended.id());
        actions.steps.extend(end::judge(ended, workload, size, now).map(Step::Report));
    }
    Ends { actions, notices, roster: Roster::of(&listed), is_settled }
}

/// Tells the pod until it has heard, and again whenever the word changes, or its peers may have.
fn notify(context: Context, pod: &Pod, word: Terminating) -> Option<(Actions, HookRequest)> {
    // A sealed sidecar knows that it needs no drain.
    if pod.deletion.when.is_none() || !pod.started || pod.release() == Some(Release::Drained) {
        return None;
    }
    let granted_ms = Some(millis(pod.deletion.grace_period));
    let request = HookRequest { terminating: Some(word), granted_ms, ..super::hooks::request(context, pod) };
    let is_same =
        |told: &HookRequest| (told.terminating, told.granted_ms, told.exit) == (Some(word), granted_ms, request.exit);
    let last = pod.last_call.as_ref().filter(|call| is_same(&call.hook_request));
    let at = match last.map(|call| (call, call.answer.is_ok())) {
        None => context.now,
        Some((call, false)) => calls::Pace::NOTICE.after(call),
        Some((call, true)) if pod.forwards_late_writes && word == Terminating::NeedsDrain => {
            calls::Pace::POLL.after(call)
        }
        Some((_, true)) => return None,
    };
    // A pod that is let go for coming back to its data cannot be called back if its workload has just been deleted.
    let rests_on_workload = word == Terminating::NeedsNoDrain && !pod.deletion.was_down && pod.release().is_none();
    Some((Actions::step_at(at, context.now, || calls::notice(pod, rests_on_workload)), request))
}
