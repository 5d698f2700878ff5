//! Connects the drain on deletion to the kubelet: the `preStop` hooks, and the termination message.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use drainwell_protocol::deletion::DeletionReport;
use drainwell_protocol::held::{HeldContainer, OwnHook};
use drainwell_protocol::machine::{Now, Waiter};
use tokio::net::UnixListener;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use super::Control;
use crate::{clock, pre_stop};

#[derive(Default)]
pub struct Reporting {
    termination_log: Option<PathBuf>,
    written: RefCell<Option<DeletionReport>>,
    /// What the gate was last told, on the boot clock.
    cut_writes_at_ms: Cell<Option<u64>>,
}

impl Control {
    pub fn with_termination_log(mut self, path: Option<PathBuf>) -> Self {
        self.reporting.termination_log = path;
        self
    }

    /// A connection is the whole message, so the hook returns at once even from a sidecar that hangs. Never returns.
    pub async fn hear_pre_stop(self: Rc<Self>, socket: UnixListener) {
        loop {
            if let Ok((watchdog, _)) = socket.accept().await {
                tracing::info!("the sidecar's preStop has run");
                self.change(|machine| machine.pre_stop(clock::now()));
                spawn_local(pre_stop::show_life(watchdog));
            } else {
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    /// Returns once the container may be stopped, with the hook of its own that is due then.
    pub async fn wait_for_drain(&self, container: &str) -> OwnHook {
        let held = self.machine.borrow().deletion_spec().containers.iter().find(|it| it.name == container).cloned();
        let HeldContainer { pre_stop, probe, .. } = held.unwrap_or_default();
        let waiter = self.change(|machine| machine.wait_for_drain(container, clock::now()));
        let probe_fails = async {
            match &probe {
                Some(probe) => self.hooks.probe_fails(probe).await,
                None => false,
            }
        };
        tokio::select! {
            () = self.wait_out(waiter) => {}
            true = probe_fails => self.wait_out(waiter.with_failed_probe()).await,
        }
        OwnHook::of(&pre_stop)
    }

    pub fn ended_undrained_unwatched(&self) -> bool {
        self.machine.borrow().ended_undrained_unwatched()
    }

    async fn wait_out(&self, waiter: Waiter) {
        loop {
            // Whatever is due by now comes first, so that the report is never younger than the container's SIGTERM.
            let now = clock::now();
            self.change(|machine| machine.follow_deletion(now));
            let left_ms = self.machine.borrow().wait_ends(waiter).saturating_sub(now.boot_ms);
            if left_ms == 0 {
                return;
            }
            let moved = self.until(|machine| (machine.wait_ends(waiter) != now.boot_ms + left_ms).then_some(()));
            let _ = timeout(Duration::from_millis(left_ms), moved).await;
        }
    }

    /// The process has been told to end.
    pub fn stop(&self) {
        self.change(|machine| machine.stop(clock::now()));
        self.report_deletion();
    }

    pub(super) fn hurry_writes(&self, now: Now) {
        let at_ms = self.machine.borrow().cut_writes_at_ms();
        if self.reporting.cut_writes_at_ms.replace(at_ms) != at_ms {
            let left = at_ms.map(|at_ms| Duration::from_millis(at_ms.saturating_sub(now.boot_ms)));
            self.proxy.gate.cut_by(left.map(|left| Instant::now() + left));
        }
    }

    pub(super) fn report_deletion(&self) {
        let report = self.machine.borrow().deletion_report().cloned();
        if self.reporting.written.replace(report.clone()) == report {
            return;
        }
        let (writes_cut, connections_moved) = (self.proxy.gate.writes_cut(), self.proxy.gate.connections_moved());
        let report = report.map(|report| DeletionReport { writes_cut, connections_moved, ..report });
        match report.as_ref().map(|report| (report.unfinished, report.took_ms)) {
            Some((None, took_ms)) => tracing::info!("drained on deletion, in {took_ms} ms"),
            Some((Some(unfinished), took_ms)) => {
                tracing::warn!("the drain on deletion ended after {took_ms} ms, before {}", unfinished.describe());
            }
            None => {}
        }
        let message = report.map(|report| serde_json::to_vec(&report).expect("a report is plain data"));
        if let Some(path) = &self.reporting.termination_log
            && let Err(error) = std::fs::write(path, message.unwrap_or_default())
        {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }
}
