//! Reads what a pod's hooks and check mean for the coordinator.

use drainwell_core::PodHooks;
use drainwell_protocol::hooks::Exit;
use drainwell_protocol::keys;
use drainwell_protocol::spec::SidecarSpec;
use kube::ResourceExt;

use super::pod_application::status_of;
use super::pod_object::PodObject;
use crate::clock;

pub(super) fn read(object: &PodObject, sidecar: &SidecarSpec) -> PodHooks {
    let hooks = PodHooks::of(&sidecar.hooks);
    let ready =
        object.status.conditions.iter().find(|it| hooks.has_check && it.r#type == "Ready" && it.status == "True");
    PodHooks {
        has_runner: sidecar.runner.is_some(),
        exit: if hooks.waits_for_exit { exit(object) } else { None },
        ready_since: ready.and_then(|ready| Some(clock::from_timestamp(ready.last_transition_time.as_ref()?.0))),
        ..hooks
    }
}

/// The injector has named the application's container. One that cannot be started again is `waiting`.
fn exit(object: &PodObject) -> Option<Exit> {
    let name = object.annotations().get(keys::CONTAINER)?;
    let status = status_of(object, name).filter(|status| status.state.running.is_none())?;
    let ended = status.state.terminated.as_ref().or(status.last_state.terminated.as_ref())?;
    Some(if ended.exit_code == 0 { Exit::Clean } else { Exit::Failed })
}
