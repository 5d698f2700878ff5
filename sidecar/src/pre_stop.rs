//! The commands that the kubelet runs as `preStop` hooks: the sidecar's own, and the wrapper of a container's own.
//!
//! The kubelet's HTTP hook has no time limit, so a sidecar that hangs would keep the application from its SIGTERM until
//! the grace period was over. The sidecar's hook therefore leaves a watchdog behind, which ends such a sidecar.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use drainwell_protocol::deletion::WAIT_PATH;
use rustix::process::{Signal, kill_process};
use tokio::io::AsyncWriteExt;

use crate::store;

const BEAT: Duration = Duration::from_millis(500);
/// The watchdog counts its own turns and not the time, so a node that starves both processes does not set it off.
const MISSED_BEATS: u32 = 10;

/// The sidecar's own hook. It returns at once, since the sidecar gets no SIGTERM before that.
pub fn announce(state_dir: &Path) -> io::Result<()> {
    let sidecar = OwnedFd::from(store::connect_for_pre_stop(state_dir)?);
    let mut watchdog = Command::new(std::env::current_exe()?);
    watchdog.arg("watchdog").stdin(sidecar).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

/// Reads the sidecar's signs of life from the standard input, until it ends or they do.
pub fn watch() -> io::Result<()> {
    let mut sidecar = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    sidecar.set_read_timeout(Some(BEAT))?;
    let mut missed = 0;
    while missed < MISSED_BEATS {
        match sidecar.read(&mut [0; 64]) {
            Ok(0) => return Ok(()),
            Ok(_) => missed = 0,
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => missed += 1,
            Err(error) => return Err(error),
        }
    }
    // A container's first process cannot be sent SIGKILL from inside. A stopped one runs its handler after SIGCONT.
    let pid = rustix::net::sockopt::socket_peercred(&sidecar)?.pid;
    Ok(kill_process(pid, Signal::QUIT).and_then(|()| kill_process(pid, Signal::CONT))?)
}

/// Makes SIGQUIT end this process from the signal handler itself, whatever its threads are stuck on.
pub fn obey_watchdog() -> io::Result<()> {
    signal_hook::flag::register_conditional_shutdown(Signal::QUIT.as_raw(), 1, Arc::new(AtomicBool::new(true)))
        .map(drop)
}

/// The sidecar's end of [`watch`].
pub async fn show_life(mut watchdog: tokio::net::UnixStream) {
    while watchdog.write_u8(0).await.is_ok() {
        tokio::time::sleep(BEAT).await;
    }
}

/// Waits for the drain, and then becomes the container's own hook. That runs even if no sidecar answers, but the hook
/// then fails, so that the kubelet raises a Warning.
pub fn wait_then_run(port: u16, container: &str, program: &str, arguments: &[String]) -> io::Error {
    let answer_length = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).and_then(|mut sidecar| {
        write!(sidecar, "GET {WAIT_PATH}/{container} HTTP/1.0\r\n\r\n")?;
        io::copy(&mut sidecar, &mut io::sink())
    });
    let mut own_hook = Command::new(program);
    own_hook.args(arguments);
    let error = match answer_length {
        Ok(1..) => own_hook.exec(),
        Ok(0) | Err(_) => match own_hook.status() {
            Ok(_) => return io::Error::other("the sidecar did not say that the pod is drained"),
            Err(error) => error,
        },
    };
    io::Error::other(format!("cannot run {program}: {error}"))
}
