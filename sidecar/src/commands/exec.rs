//! Runs one command, and ends whatever it started.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use drainwell_protocol::hooks::MAX_ANSWER;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, sink};
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::{Ended, reaper};

/// How long its output is still read once a command has exited.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// The command's processes. They are killed when this is dropped.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        // The group is gone if all went well.
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

pub async fn run(words: &[String]) -> Result<Ended, String> {
    let (program, arguments) = words.split_first().ok_or("the command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let (mut child, exit) = reaper::spawn(&mut command).map_err(|error| format!("it cannot be started: {error}"))?;
    let group = Group(Pid::from_child(&child));
    let (mut output, mut complaint) = (Vec::new(), Vec::new());
    let (stdout, stderr) = (child.stdout.take().map(Into::into), child.stderr.take().map(Into::into));
    let exited = Notify::new();
    let exit = async {
        let status = exit.await;
        drop(group);
        exited.notify_one();
        status.map_err(io::Error::other)
    };
    let reading = async {
        tokio::select! {
            biased;
            both = async { tokio::try_join!(read(stdout, &mut output), read(stderr, &mut complaint)) } => both.map(drop),
            // A process that has left the group may hold the pipes open until the reaper ends it.
            () = async { exited.notified().await; sleep(LAST_OUTPUT).await } => Ok(()),
        }
    };
    let (status, ()) = tokio::try_join!(exit, reading).map_err(|error| error.to_string())?;
    let (output, complaint) = (String::from_utf8_lossy(&output).into_owned(), String::from_utf8_lossy(&complaint));
    let Some(code) = status.exit_status() else {
        return Err(format!("it was ended by signal {}", status.terminating_signal().unwrap_or_default()));
    };
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    Ok(Ended {
        code,
        output,
        // A traceback ends with its cause.
        complaint: complaint.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().to_owned(),
        environment: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
    })
}

/// Reads to the end, so that the command is never blocked, and keeps the start.
async fn read(pipe: Option<OwnedFd>, kept: &mut Vec<u8>) -> io::Result<()> {
    let mut pipe = Receiver::from_owned_fd(pipe.expect("the pipe was asked for"))?;
    (&mut pipe).take(MAX_ANSWER as u64 + 1).read_to_end(kept).await?;
    tokio::io::copy(&mut pipe, &mut sink()).await.map(drop)
}
