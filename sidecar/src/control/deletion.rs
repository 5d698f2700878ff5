//! Connects the drain on deletion to the kubelet: the two `preStop` hooks, and the termination message.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use drainwell_protocol::deletion::DeletionReport;
use tokio::net::UnixListener;
use tokio::time::{sleep, timeout};

use super::Control;
use crate::clock;

#[derive(Default)]
pub struct Reporting {
    termination_log: Option<PathBuf>,
    written: Cell<Option<DeletionReport>>,
}

impl Control {
    pub fn with_termination_log(mut self, path: Option<PathBuf>) -> Self {
        self.reporting.termination_log = path;
        self
    }

    /// A connection is the whole message, so the hook returns at once even from a sidecar that hangs. Never returns.
    pub async fn hear_pre_stop(self: Rc<Self>, socket: UnixListener) {
        loop {
            if socket.accept().await.is_ok() {
                tracing::info!("the sidecar's preStop has run");
                self.change(|machine| machine.pre_stop(clock::now()));
            } else {
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    /// Returns once the caller's container may be stopped.
    pub async fn wait_for_drain(&self) {
        let waiter = self.change(|machine| machine.wait_for_drain(clock::now()));
        loop {
            let left_ms = self.machine.borrow().wait_ends(waiter).saturating_sub(clock::now().boot_ms);
            if left_ms == 0 {
                return;
            }
            let _ = timeout(Duration::from_millis(left_ms), self.changed.notified()).await;
        }
    }

    /// The process has been told to end.
    pub fn stop(&self) {
        self.change(|machine| machine.stop(clock::now()));
        self.report_deletion();
    }

    pub(super) fn report_deletion(&self) {
        let report = self.machine.borrow().deletion_report();
        if self.reporting.written.replace(report) == report {
            return;
        }
        let report = report.map(|report| DeletionReport { writes_cut: self.proxy.gate.writes_cut(), ..report });
        match report.map(|report| (report.unfinished, report.took_ms)) {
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
