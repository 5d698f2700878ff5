//! Checks that have never given a known result: the warning, and the correction from the template.

use std::time::Duration;

use drainwell_protocol::hooks::HookRequest;
use drainwell_protocol::keys;

use crate::Pod;
use crate::plan::context::Context;

/// How long a Ready pod's check may stay unknown before that is taken for a mistake.
const GRACE: Duration = Duration::from_secs(60);

/// The template's check, if the pod is to be judged by it and has not been sent it.
pub(super) fn correction(context: Context, pod: &Pod) -> Option<String> {
    let unproven_check = pod
        .unproven_check()
        .filter(|_| context.desired.is_valid() && (pod.annotations.is_leaving() || is_overdue(pod)))?;
    let check = &context.workload.config.settings.as_ref()?.hooks.drained_when;
    // A template with no check corrects nothing: the pod would go unchecked.
    let text = (!check.is_empty()).then(|| check.to_string())?;
    (text != unproven_check.check && HookRequest::can_carry(&text)).then_some(text)
}

pub(super) fn warning(context: Context) -> Option<String> {
    let overdue = context.workload.active().filter(|pod| is_overdue(pod) && correction(context, pod).is_none());
    let mut unknown =
        overdue.filter_map(|pod| Some((pod, pod.unproven_check().filter(|unproven_check| !unproven_check.corrected)?)));
    let (first, unproven_check) = unknown.next()?;
    let way_out = match &unproven_check.refusal {
        None => "correct it in the template, and running pods will take it from there".to_owned(),
        Some(why) => format!("the template's check cannot stand in, since {why}"),
    };
    let pods = super::naming(first, unknown.count());
    Some(format!(
        "{} has never given a known result in {pods}: {}; {way_out}",
        keys::DRAINED_WHEN,
        unproven_check.missing
    ))
}

/// Judged by when the pod answered, so that an old answer raises nothing.
fn is_overdue(pod: &Pod) -> bool {
    let answered = pod.last_call.as_ref().map(|call| call.at);
    pod.unproven_check().is_some() && pod.hooks.ready_since.is_some_and(|since| answered >= Some(since + GRACE))
}
