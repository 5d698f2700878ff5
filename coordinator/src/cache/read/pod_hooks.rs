//! Reads what a pod's hooks and check mean for the coordinator, from the sidecar's flags.

use drainwell_core::PodHooks;
use drainwell_protocol::hooks::Exit;
use drainwell_protocol::keys;
use kube::ResourceExt;

use super::pod_application::{sidecar_flags, status_of};
use super::pod_object::PodObject;
use crate::clock;

pub(super) fn read(object: &PodObject) -> PodHooks {
    let has = |flag: &str| sidecar_flags(object).any(|given| given.starts_with(flag));
    let has_check = has("--drained-when=");
    let waits_for_exit = has("--restart-lock=");
    let ready = object.status.conditions.iter().find(|it| has_check && it.r#type == "Ready" && it.status == "True");
    PodHooks {
        has_on_start: has("--on-start="),
        has_on_prepare: has("--on-prepare="),
        has_on_cancel: has("--on-cancel="),
        has_check,
        waits_for_exit,
        has_runner: has("--runner="),
        replace_on_cancel: has("--on-cancel=replace"),
        exit: if waits_for_exit { exit(object) } else { None },
        ready_since: ready.and_then(|ready| Some(clock::from_timestamp(ready.last_transition_time.as_ref()?.0))),
    }
}

/// The injector has named the application's container. One that cannot be started again is `waiting`.
fn exit(object: &PodObject) -> Option<Exit> {
    let name = object.annotations().get(keys::CONTAINER)?;
    let status = status_of(object, name).filter(|status| status.state.running.is_none())?;
    let ended = status.state.terminated.as_ref().or(status.last_state.terminated.as_ref())?;
    Some(if ended.exit_code == 0 { Exit::Clean } else { Exit::Failed })
}
