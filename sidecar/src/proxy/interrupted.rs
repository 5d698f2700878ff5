//! Waits out the writes that the application had been given when the sidecar's last process died.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::write_record::Writes;
use super::{Gate, RESET_WAIT};

/// The wait where `write-grace` is `never`: an application may leak a connection for good.
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
const LOOK_EVERY: Duration = Duration::from_secs(1);
// States in the kernel's table of sockets.
const FIN_WAIT_1: &str = "04";
const CLOSE_WAIT: &str = "08";

/// Counts one write as in flight while the application may still hold any. `ports` are the application's.
///
/// Their responses can no longer be seen, so they get what a reset write gets. An application that is slower than that
/// shows in the kernel's table, since it has not yet closed the connections that the dead process left.
pub fn wait_for_interrupted_writes(gate: &Rc<Gate>, ports: Vec<u16>) {
    if gate.record.get() != Writes::InFlight {
        return;
    }
    tracing::warn!(
        "the last process ended with writes in flight; a drain waits until the application is done with them"
    );
    let (gate, permit) = (Rc::clone(gate), gate.admit(Instant::now()));
    let limit = gate.grace().unwrap_or(LONGEST_WAIT);
    let give_up_at = Instant::now() + limit;
    let mut left = half_closed_connections(&ports);
    tokio::task::spawn_local(async move {
        sleep(RESET_WAIT.min(limit)).await;
        while !left.is_empty() {
            left = &left & &half_closed_connections(&ports);
            if left.is_empty() {
                break;
            }
            if Instant::now() >= give_up_at {
                tracing::warn!("the application has not closed {} connections of the last process", left.len());
                gate.count_cut();
                break;
            }
            sleep(LOOK_EVERY).await;
        }
        drop(permit);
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
        FIN_WAIT_1 if ports.contains(&remote) => Some(local),
        _ => None,
    }
}
