//! Collects every child that ends, orphans included: the runner may be its container's first process.
//! An orphan that a command has left running is ended.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, wait};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::oneshot;

thread_local! {
    /// Who waits for which child. `None` until the first command, so that a pod without any pays nothing.
    static WAITING: RefCell<Option<HashMap<Pid, oneshot::Sender<WaitStatus>>>> = const { RefCell::new(None) };
}

/// Starts a command. Its status comes through the channel, and must not be waited for in any other way.
pub fn spawn(command: &mut Command) -> io::Result<(Child, oneshot::Receiver<WaitStatus>)> {
    WAITING.with_borrow_mut(|waiting| {
        if waiting.is_none() {
            #[cfg(target_os = "linux")]
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
            tokio::task::spawn_local(reap(unix::signal(SignalKind::child())?));
        }
        let (waiting, (sender, receiver)) = (waiting.get_or_insert_default(), oneshot::channel());
        let child = command.spawn()?;
        waiting.insert(Pid::from_child(&child), sender);
        Ok((child, receiver))
    })
}

async fn reap(mut ended: unix::Signal) {
    while ended.recv().await.is_some() {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some(waiter) = WAITING.with_borrow_mut(|waiting| waiting.as_mut()?.remove(&pid)) {
                // Nobody listens for a command that was given up on.
                let _ = waiter.send(status);
            }
        }
        // While a command runs, an orphan may be a helper of that one.
        if WAITING.with_borrow(|waiting| waiting.as_ref().is_some_and(HashMap::is_empty)) {
            for orphan in super::signal::children() {
                // It may have ended by itself.
                let _ = kill_process(orphan, Signal::KILL);
            }
        }
    }
}
