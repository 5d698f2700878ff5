//! Checks that have never given a known result: the warning, and the correction from the template.

use std::time::Duration;

use drainwell_protocol::hooks::Orders;
use drainwell_protocol::keys;

use crate::Pod;
use crate::plan::context::Context;

/// How long a Ready pod's check may stay unknown before that is taken for a mistake.
const GRACE: Duration = Duration::from_secs(60);

/// The template's check, if the pod is to be judged by it and has not been sent it.
pub(super) fn correction(context: Context, pod: &Pod) -> Option<String> {
    let trial = pod.trial().filter(|_| context.desired.is_valid() && (pod.marks.is_leaving() || is_overdue(pod)))?;
    let check = &context.workload.config.settings.as_ref()?.hooks.drained_when;
    // A template with no check corrects nothing: the pod would go unchecked.
    let text = (!check.is_empty()).then(|| check.to_string())?;
    (text != trial.check && Orders::can_carry(&text)).then_some(text)
}

pub(super) fn warning(context: Context) -> Option<String> {
    let overdue = context.workload.active().filter(|pod| is_overdue(pod) && correction(context, pod).is_none());
    let mut unknown = overdue.filter_map(|pod| Some((pod, pod.trial().filter(|trial| !trial.corrected)?)));
    let (first, trial) = unknown.next()?;
    let way_out = match &trial.refusal {
        None => "correct it in the template, and running pods will take it from there".to_owned(),
        Some(why) => format!("the template's check cannot stand in, since {why}"),
    };
    let pods = super::naming(first, unknown.count());
    Some(format!("{} has never given a known result in {pods}: {}; {way_out}", keys::DRAINED_WHEN, trial.missing))
}

/// Judged by when the pod answered, so that an old answer raises nothing.
fn is_overdue(pod: &Pod) -> bool {
    let answered = pod.contact.as_ref().map(|call| call.at);
    pod.trial().is_some() && pod.hooks.ready_since.is_some_and(|since| answered >= Some(since + GRACE))
}
