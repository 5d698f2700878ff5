//! Waits out the writes that the application had been given when the sidecar's last process died.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::write_record::Writes;
use super::{Port, RESET_WAIT};
use crate::application::TURNING_PORT;

/// The wait where `write-grace` is `never`: an application may leak a connection for good.
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
const LOOK_EVERY: Duration = Duration::from_secs(1);
// States in the kernel's table of sockets.
const FIN_WAIT_1: &str = "04";
const CLOSE_WAIT: &str = "08";

/// Counts one write as in flight while the application may still hold any.
///
/// Their responses can no longer be seen, so they get what a reset write gets. An application that is slower than that
/// shows in the kernel's table, since it has not yet closed the connections that the dead process left.
pub fn wait_for_interrupted_writes(ports: &[Rc<Port>]) {
    let Some(port) = ports.first().filter(|port| port.gate().record.get() == Writes::InFlight).cloned() else { return };
    tracing::warn!(
        "the last process ended with writes in flight; a drain waits until the application is done with them"
    );
    let permit = port.gate().admit(Instant::now());
    let targets: Vec<_> = ports.iter().map(|port| port.proxied.target.port).collect();
    let mut left = half_closed_connections(&targets);
    tokio::task::spawn_local(async move {
        let gate = port.gate();
        let (grace, earliest) = (gate.grace().unwrap_or(LONGEST_WAIT), Instant::now());
        // A process that is ending leaves the wait to the next one.
        while !gate.stopping() {
            if earliest.elapsed() >= RESET_WAIT.min(grace) {
                left = &left & &half_closed_connections(&targets);
                if left.is_empty() {
                    return drop(permit);
                }
                if gate.shut_at().is_some_and(|at| at.elapsed() >= grace) {
                    return port.report_cut("the application still holds a connection of the sidecar's last process");
                }
            }
            sleep(LOOK_EVERY).await;
        }
        gate.stay_unsure(RESET_WAIT);
    });
}

/// The connections to these ports that their client has closed and the application has not, by the client's port.
fn half_closed_connections(ports: &[u16]) -> HashSet<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|path| File::open(path).ok());
    let lines = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
    lines.filter_map(|line| half_closed(&line, ports)).collect()
}

/// A line reads `0: 0100007F:1F90 0100007F:C350 08 ...`: a number, the local and the remote address, and the state.
fn half_closed(line: &str, ports: &[u16]) -> Option<u16> {
    let port = |address: &str| u16::from_str_radix(address.rsplit_once(':')?.1, 16).ok();
    let mut columns = line.split_whitespace().skip(1);
    let (local, remote) = (port(columns.next()?)?, port(columns.next()?)?);
    match columns.next()? {
        CLOSE_WAIT if ports.contains(&local) => Some(remote),
        // The close is still queued behind bytes that the application has not taken.
        FIN_WAIT_1 if remote == TURNING_PORT || ports.contains(&remote) => Some(local),
        _ => None,
    }
}
