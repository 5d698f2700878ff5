//! What the kubelet does with a deleted pod: both `preStop` hooks, SIGTERM, and a last status.

use std::time::Duration;

use drainwell_protocol::CONTAINER;
use drainwell_protocol::deletion::DeleteGrace;
use drainwell_protocol::machine::Waiter;
use drainwell_protocol::spec::SidecarSpec;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::{Kind, Object, Writer};
use crate::world::World;

/// The longest that the kubelet takes to run a hook.
const HOOK_LAG_MS: u64 = 400;

#[derive(Clone, Copy)]
pub struct Termination {
    pub began_at: u64,
    /// Its remover gave it less time than it asks for.
    pub is_cut_short: bool,
    /// Its application was broken when it was deleted, although a person may have mended that since.
    pub had_defect: bool,
    /// The application's `preStop`, once it has called.
    waiter: Option<Waiter>,
}

/// As the injector wrote it into the sidecar's flags.
pub fn delete_grace(pod: &Object) -> DeleteGrace {
    let mut containers = pod.spec("initContainers").as_array().into_iter().flatten();
    let flags = containers.find(|container| container["name"] == CONTAINER).and_then(|it| it["args"].as_array());
    let spec = SidecarSpec::from_container_args(flags.into_iter().flatten().filter_map(|flag| flag.as_str()));
    let spec = spec.expect("the injector writes flags that can be read");
    let millis = |duration: Duration| u64::try_from(duration.as_millis()).expect("a duration is at most a year");
    DeleteGrace { limit_ms: millis(spec.delete_grace), delay_ms: millis(spec.delay) }
}

impl World {
    /// `pod` is its last active version.
    pub(super) fn terminate(&mut self, pod: &Object, writer: &Writer) {
        let id = pod.id;
        if delete_grace(pod).limit_ms == 0 {
            self.stop_containers(id);
            return self.within(800..1500, move |world| _ = world.forget_pod(id, &Writer::Kubelet));
        }
        let is_cut_short = matches!(writer, Writer::Person | Writer::Ungated) && self.rng.u8(..8) == 0;
        let (began_at, had_defect) = (self.now(), self.containers[&id].application.defect.is_some());
        self.containers_of(id).termination = Some(Termination { began_at, is_cut_short, had_defect, waiter: None });
        self.within(0..HOOK_LAG_MS, move |world| world.run_sidecars_hook(id));
        self.within(0..HOOK_LAG_MS, move |world| world.run_applications_hook(id));
        if is_cut_short {
            self.within(500..3000, move |world| world.stop_application(id));
        }
    }

    fn run_sidecars_hook(&mut self, id: usize) {
        let now = self.node_clocks(id);
        if let Some(machine) = &mut self.containers_of(id).sidecar.machine {
            machine.pre_stop(now);
            self.run_sidecar(id);
        }
    }

    /// A container that is not running has no hook, and one whose hook fails is stopped at once.
    fn run_applications_hook(&mut self, id: usize) {
        let (now, containers) = (self.node_clocks(id), self.containers_of(id));
        let is_running = containers.application_state.is_running;
        match (&mut containers.sidecar.machine, &mut containers.termination) {
            (Some(machine), Some(termination)) if is_running => {
                termination.waiter = Some(machine.wait_for_drain(now));
                self.run_sidecar(id);
            }
            _ => self.stop_application(id),
        }
    }

    /// Stops the application if its hook has returned. If not, says when it will, on the boot clock.
    pub(super) fn follow_applications_hook(&mut self, id: usize) -> Option<u64> {
        let containers = &self.containers[&id];
        let ends = containers.sidecar.machine.as_ref()?.wait_ends(containers.termination?.waiter?);
        if self.node_clocks(id).boot_ms < ends {
            return Some(ends);
        }
        self.stop_application(id);
        None
    }

    /// The sidecar gets its own SIGTERM once the application has exited.
    fn stop_application(&mut self, id: usize) {
        let Some(termination) = self.containers_of(id).termination.take() else { return };
        let (pod, scenario) = (self.pod(id).expect("it goes only after its containers"), self.scenario);
        self.check_drain_on_deletion(&pod, termination);
        let containers = &self.containers[&id];
        // One that had crashed before shows that, and the kubelet does not say when.
        let stopped_at =
            if containers.application.is_up() { self.now() } else { termination.began_at.saturating_sub(1000) };
        let seconds = (self.wall(containers.skew) - self.now() + stopped_at) / 1000;
        let stopped_at = Timestamp::from_second(seconds.cast_signed()).expect("a schedule is short").to_string();
        let had_started = containers.application_state.starts > 0;
        self.containers_of(id).application.crash(&scenario);
        self.within(100..700, move |world| world.end_pod(id, had_started.then_some(&stopped_at)));
    }

    fn end_pod(&mut self, id: usize, application_stopped_at: Option<&str>) {
        let (pod, now) = (self.pod(id).expect("it goes only after its containers"), self.node_clocks(id));
        let report = self.containers_of(id).sidecar.machine.as_mut().and_then(|machine| {
            machine.stop(now);
            machine.deletion_report()
        });
        self.stop_sidecar(id);
        let message = report.map(|report| json!(report).to_string()).unwrap_or_default();
        self.edit(Kind::Pod, &pod.name, &Writer::Kubelet, |json| {
            json["status"]["phase"] = json!("Succeeded");
            for list in ["initContainerStatuses", "containerStatuses"] {
                for container in json["status"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                    if container["name"] == CONTAINER {
                        container["state"] = json!({"terminated": {"exitCode": 0, "message": message}});
                    } else if let Some(at) = &application_stopped_at {
                        container["state"] = json!({"terminated": {"exitCode": 0, "finishedAt": at}});
                    }
                }
            }
        });
        self.within(100..600, move |world| _ = world.forget_pod(id, &Writer::Kubelet));
    }
}
