//! What the kubelet does with a deleted pod: each container's `preStop`, its SIGTERM, the deadline, and a last status.

use std::sync::Arc;

use drainwell_protocol::CONTAINER;
use drainwell_protocol::deletion::{DeletionReport, DeletionSpec};
use drainwell_protocol::machine::Waiter;
use drainwell_protocol::spec::SidecarSpec;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::status::ContainerState;
use super::{Containers, Defect};
use crate::api::{Kind, Object, Writer, number};
use crate::scenario::{FLUSH_ON_SIGTERM_MS, Layout, OWN_GRACE_MS, OwnHook};
use crate::world::{World, pick};

/// The longest that the kubelet takes to notice a deletion, and then to run a hook.
const LAG_MS: u64 = 400;
/// The same for a hook that is a command, on a node that is short of CPU.
const STARVED_LAG_MS: u64 = 5000;
/// What a container gets after its SIGTERM, even if its hook has used the whole grace period.
const LEAST_GRACE_MS: u64 = 2000;

#[derive(Clone, Copy, PartialEq)]
enum Container {
    Application,
    Helper,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Its hook has not called yet, or is past the drain.
    Running,
    WaitingForDrain(Waiter),
    Signalled,
}

#[derive(Clone)]
pub struct Termination {
    /// The pod's last active version.
    pub pod: Arc<Object>,
    /// When the kubelet begins, and from when it counts the grace period.
    pub began_at: u64,
    pub granted_ms: u64,
    /// Its node was slow, or something in the pod was broken or broke.
    pub is_disturbed: bool,
    /// When a coordinator first told its sidecar of the deletion.
    pub told_at: Option<u64>,
    stages: [Stage; 2],
}

/// As the injector wrote it into the sidecar's flags.
pub fn deletion_spec(pod: &Object) -> DeletionSpec {
    let mut containers = pod.spec("initContainers").as_array().into_iter().flatten();
    let flags = containers.find(|container| container["name"] == CONTAINER).and_then(|it| it["args"].as_array());
    let spec = SidecarSpec::from_container_args(flags.into_iter().flatten().filter_map(|flag| flag.as_str()));
    spec.expect("the injector writes flags that can be read").deletion
}

impl Container {
    const ALL: [Self; 2] = [Self::Application, Self::Helper];

    fn name(self) -> &'static str {
        ["app", "helper"][self as usize]
    }
}

impl Containers {
    fn state_of(&mut self, container: Container) -> &mut ContainerState {
        match container {
            Container::Application => &mut self.application_state,
            Container::Helper => &mut self.helper_state,
        }
    }
}

impl World {
    /// A deletion that has passed admission. Returns the pod as the API server would.
    pub fn delete_pod(&mut self, name: &str, writer: &Writer) -> Option<Arc<Object>> {
        let pod = self.get(Kind::Pod, name)?;
        if pod.is_terminating() {
            return Some(pod);
        }
        let asked_ms = 1000 * number(pod.spec("terminationGracePeriodSeconds")) as u64;
        let granted_ms = match writer {
            _ if pod.has_failed() || !pod.is_scheduled() => 0,
            Writer::Person | Writer::Ungated if self.rng.u8(..4) == 0 => {
                pick(&mut self.rng, &[0, 1000, OWN_GRACE_MS, OWN_GRACE_MS, OWN_GRACE_MS + 3000])
            }
            _ => asked_ms,
        };
        let deadline = timestamp(self.wall(0) + granted_ms);
        let deleted = self.edit(Kind::Pod, name, writer, |json| {
            json["metadata"]["deletionTimestamp"] = json!(deadline);
            json["metadata"]["deletionGracePeriodSeconds"] = json!(granted_ms / 1000);
            let conditions = json["status"].get_mut("conditions").and_then(Value::as_array_mut);
            if let (Writer::Eviction { .. }, Some(conditions)) = (writer, conditions) {
                conditions
                    .push(json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}));
            }
        });
        if granted_ms > 0 {
            self.terminate(pod, granted_ms);
            return deleted;
        }
        if !pod.has_failed() {
            self.kill_containers(&pod);
        }
        self.forget_pod(pod.id, writer)
    }

    /// With no hook, and no last status.
    pub(super) fn kill_containers(&mut self, pod: &Object) {
        let (scenario, now) = (self.scenario, self.now());
        self.note_end(pod.id, self.containers[&pod.id].application.has_unsent(now));
        self.stop_sidecar(pod.id);
        self.containers_of(pod.id).application.crash(&scenario, now);
    }

    fn terminate(&mut self, pod: Arc<Object>, granted_ms: u64) {
        let (id, odds, lag_ms) = (pod.id, self.scenario.odds.node, self.rng.u64(..LAG_MS));
        let (is_starved, breaks) = (self.strikes(odds), self.strikes(odds));
        let containers = &self.containers[&id];
        let is_broken = !containers.application.is_up()
            || containers.application.defect.is_some()
            || self.scenario.pod.layout != Layout::ApplicationAlone && !containers.helper_state.is_running
            || containers.sidecar.state().is_none();
        let is_disturbed = is_broken || odds > 0 && self.now() < self.outages.calm_at + STARVED_LAG_MS;
        let (began_at, stages) = (self.now() + lag_ms, [Stage::Running; 2]);
        self.containers_of(id).termination =
            Some(Termination { pod, began_at, granted_ms, is_disturbed, told_at: None, stages });

        let slowest_ms = if is_starved { STARVED_LAG_MS } else { LAG_MS };
        self.within(lag_ms..lag_ms + slowest_ms, move |world| world.run_sidecars_hook(id));
        for container in Container::ALL {
            self.within(lag_ms..lag_ms + LAG_MS, move |world| world.run_hook(id, container));
            self.after(lag_ms + granted_ms, move |world| world.signal(id, container));
        }
        if breaks {
            self.within(0..3000, move |world| world.break_terminating_pod(id));
        }
    }

    /// Nothing is restarted in a terminating pod.
    fn break_terminating_pod(&mut self, id: usize) {
        if self.rng.bool() && self.containers[&id].termination.is_some() {
            trace!(self, "!! the sidecar of the terminating pod {id} is killed");
            self.stop_sidecar(id);
            self.follow_hooks(id);
        } else if self.containers[&id].application_state.is_running {
            trace!(self, "!! the application of the terminating pod {id} crashes");
            self.exit(id, Container::Application, false);
        }
    }

    fn run_sidecars_hook(&mut self, id: usize) {
        let now = self.node_clocks(id);
        if let Some(machine) = &mut self.containers_of(id).sidecar.machine {
            machine.pre_stop(now);
            self.run_sidecar(id);
        }
    }

    /// A container that is not running has no hook.
    fn run_hook(&mut self, id: usize, container: Container) {
        let (now, containers) = (self.node_clocks(id), self.containers_of(id));
        if !containers.state_of(container).is_running {
            return self.signal(id, container);
        }
        let Some(termination) = &mut containers.termination else { return };
        if deletion_spec(&termination.pod).containers.iter().all(|held| held.name != container.name()) {
            let own_ms = if container == Container::Application { self.scenario.pod.own_hook.takes_ms() } else { 0 };
            return self.after(own_ms, move |world| world.signal(id, container));
        }
        match &mut containers.sidecar.machine {
            Some(machine) => {
                termination.stages[container as usize] =
                    Stage::WaitingForDrain(machine.wait_for_drain(container.name(), now));
                self.run_sidecar(id);
            }
            None => self.run_own_hook(id, container),
        }
    }

    /// Lets the containers go on whose wait is over, and says when the next one's will be, on the boot clock.
    pub(super) fn follow_hooks(&mut self, id: usize) -> Option<u64> {
        let (now, mut next) = (self.node_clocks(id), Vec::new());
        for container in Container::ALL {
            let Containers { termination, sidecar, .. } = self.containers_of(id);
            let stage = &mut termination.as_mut()?.stages[container as usize];
            let Stage::WaitingForDrain(waiter) = *stage else { continue };
            match sidecar.machine.as_ref().map(|machine| machine.wait_ends(waiter)) {
                Some(ends) if now.boot_ms < ends => next.push(ends),
                Some(_) | None => {
                    *stage = Stage::Running;
                    self.run_own_hook(id, container);
                }
            }
        }
        next.into_iter().min()
    }

    /// The sidecar has seen to a sleep.
    fn run_own_hook(&mut self, id: usize, container: Container) {
        let own_hook = self.scenario.pod.own_hook;
        let has_one = container == Container::Application && matches!(own_hook, OwnHook::Http | OwnHook::Exec);
        let is_redirected = has_one && own_hook == OwnHook::Http;
        let machine = self.containers[&id].sidecar.machine.as_ref();
        if machine.is_none_or(|machine| machine.ended_undrained_unwatched() && !is_redirected) {
            self.note_failed_hook(id);
        }
        self.after(if has_one { own_hook.takes_ms() } else { 0 }, move |world| world.signal(id, container));
    }

    fn signal(&mut self, id: usize, container: Container) {
        let (now, flushes) = (self.now(), self.scenario.pod.flushes_on_sigterm && container == Container::Application);
        let containers = self.containers_of(id);
        let Some(termination) =
            containers.termination.as_mut().filter(|it| it.stages[container as usize] != Stage::Signalled)
        else {
            return;
        };
        termination.stages[container as usize] = Stage::Signalled;
        let (left_ms, termination) =
            ((termination.began_at + termination.granted_ms).saturating_sub(now), termination.clone());
        let left_ms = left_ms.max(LEAST_GRACE_MS);
        let flushes = flushes && containers.application.is_up();
        let has_flushed =
            flushes && FLUSH_ON_SIGTERM_MS <= left_ms && containers.application.defect != Some(Defect::BackendDown);
        if container == Container::Application {
            self.check_drain_on_deletion(&termination, left_ms);
        }
        let takes_ms = if flushes { FLUSH_ON_SIGTERM_MS.min(left_ms) } else { 0 };
        self.after(takes_ms, move |world| world.exit(id, container, has_flushed));
    }

    /// The sidecar gets its own SIGTERM once the other containers have exited.
    fn exit(&mut self, id: usize, container: Container, has_flushed: bool) {
        let (scenario, now) = (self.scenario, self.now());
        let containers = self.containers_of(id);
        let Some(termination) = &mut containers.termination else { return };
        termination.stages[container as usize] = Stage::Signalled;
        let are_all_signalled = termination.stages == [Stage::Signalled; 2];
        let was_running = containers.state_of(container).is_running;
        containers.state_of(container).stop(now);
        let has_unsent = containers.application.has_unsent(now) && !has_flushed;
        let is_last =
            are_all_signalled && !containers.application_state.is_running && !containers.helper_state.is_running;
        if is_last {
            containers.termination = None;
        }
        match container {
            Container::Application => {
                containers.application.crash(&scenario, now);
                self.note_end(id, has_unsent);
            }
            Container::Helper
                if was_running && scenario.pod.layout == Layout::WithHelper && !scenario.pod.flushes_on_sigterm =>
            {
                self.note_end(id, has_unsent);
            }
            Container::Helper => {}
        }
        if is_last {
            self.within(100..700, move |world| world.end_pod(id));
        }
    }

    fn end_pod(&mut self, id: usize) {
        let (pod, now) = (self.pod(id).expect("it goes only after its containers"), self.node_clocks(id));
        let sidecar = &mut self.containers_of(id).sidecar;
        let report = sidecar.machine.as_mut().and_then(|machine| {
            machine.stop(now);
            Some(DeletionReport { writes_cut: sidecar.writes_cut, ..machine.deletion_report()?.clone() })
        });
        self.stop_sidecar(id);
        trace!(self, "the sidecar of {} reports {report:?}", pod.name);
        let message = report.map(|report| json!(report).to_string()).unwrap_or_default();
        let containers = &self.containers[&id];
        let start = self.wall(containers.skew) - self.now();
        let [application, helper] = [containers.application_state, containers.helper_state]
            .map(|state| state.stopped_at.map(|at| timestamp(start + at)));
        self.edit(Kind::Pod, &pod.name, &Writer::Kubelet, |json| {
            json["status"]["phase"] = json!("Succeeded");
            for list in ["initContainerStatuses", "containerStatuses"] {
                for container in json["status"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                    container["state"]["terminated"] = match container["name"].as_str() {
                        Some(CONTAINER) => json!({"exitCode": 0, "message": message}),
                        Some("app") => json!({"exitCode": 0, "finishedAt": application}),
                        _ => json!({"exitCode": 0, "finishedAt": helper}),
                    };
                    json_patch::merge(container, &json!({"state": {"running": null, "waiting": null}}));
                }
            }
        });
        self.within(100..600, move |world| _ = world.forget_pod(id, &Writer::Kubelet));
    }
}

fn timestamp(unix_ms: u64) -> String {
    Timestamp::from_second((unix_ms / 1000).cast_signed()).expect("a schedule is short").to_string()
}
