//! Sends a signal to a process that is known by its name.

use std::collections::BTreeMap;
use std::fs;

use drainwell_protocol::hooks;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process};

struct Process {
    parent: i32,
    has_the_name: bool,
    /// The signals that it catches or waits for, one bit each.
    handled: u64,
}

/// Workers that have their parent's name are left to that parent, and our own commands are never meant.
pub fn send(wanted: &hooks::Signal) -> Result<(), String> {
    let (signal, name) = (number(&wanted.name)?, &wanted.process);
    let processes = processes(name)?;
    let is_ours = |pid: i32| {
        let lineage = std::iter::successors(Some(pid), |pid| Some(processes.get(pid)?.parent));
        lineage.take(processes.len()).any(|pid| pid == getpid().as_raw_nonzero().get())
    };
    let is_worker = |process: &Process| processes.get(&process.parent).is_some_and(|parent| parent.has_the_name);
    let meant =
        processes.iter().filter(|&(&pid, process)| process.has_the_name && !is_worker(process) && !is_ours(pid));
    let meant: Vec<_> = meant.collect();
    if meant.is_empty() {
        return Err(format!("no process is named {name}"));
    }
    // An application that is still starting would be stopped or killed by the signal, or never hear of it.
    let needs_a_handler = ![Signal::TERM, Signal::INT, Signal::CONT].contains(&signal);
    if needs_a_handler && meant.iter().any(|(_, process)| process.handled & (1 << (signal.as_raw() - 1)) == 0) {
        return Err(format!("{name} has no handler for it yet"));
    }
    for pid in meant.into_iter().filter_map(|(&pid, _)| Pid::from_raw(pid)) {
        kill_process(pid, signal).map_err(|error| match error {
            Errno::PERM => format!("{name} runs as another user than its container"),
            other => other.to_string(),
        })?;
    }
    Ok(())
}

/// The running children of this process.
pub(super) fn children() -> impl Iterator<Item = Pid> {
    let all = processes("").unwrap_or_default().into_iter();
    all.filter(|(_, process)| process.parent == getpid().as_raw_nonzero().get())
        .filter_map(|(pid, _)| Pid::from_raw(pid))
}

fn processes(name: &str) -> Result<BTreeMap<i32, Process>, String> {
    let listed = fs::read_dir("/proc").map_err(|error| format!("the processes cannot be listed: {error}"))?;
    let pids = listed.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids.filter_map(|pid| Some((pid, read(pid, name)?))).collect())
}

/// `None` for a process that has ended.
fn read(pid: i32, name: &str) -> Option<Process> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |label: &str| status.lines().find_map(|line| line.strip_prefix(label)).map(str::trim);
    let mask = |label| u64::from_str_radix(field(label)?, 16).ok();
    field("State:").filter(|state| !state.starts_with('Z'))?;
    // Programs rewrite their command line, as in `sidekiq 6.4.1 shop [0 of 5 busy]` and `nginx: master process`.
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let line = String::from_utf8_lossy(&line);
    let title = line.split(['\0', ' ']).next()?.rsplit('/').next()?.trim_end_matches(':');
    Some(Process {
        parent: field("PPid:")?.parse().ok()?,
        has_the_name: title == name || field("Name:")? == name,
        handled: mask("SigCgt:")? | mask("SigBlk:")?,
    })
}

fn number(name: &str) -> Result<Signal, String> {
    Ok(match name {
        "HUP" => Signal::HUP,
        "INT" => Signal::INT,
        "QUIT" => Signal::QUIT,
        "USR1" => Signal::USR1,
        "USR2" => Signal::USR2,
        "TERM" => Signal::TERM,
        "CONT" => Signal::CONT,
        "TSTP" => Signal::TSTP,
        "TTIN" => Signal::TTIN,
        "TTOU" => Signal::TTOU,
        "WINCH" => Signal::WINCH,
        _ => return Err(format!("{name} is not a signal")),
    })
}
