//! The clients: h2load for requests, and plain sockets for idle connections.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::servers::{Mode, Rig};

pub struct Load {
    pub mode: Mode,
    pub body: usize,
    pub connections: u32,
    pub streams: u32,
    /// Each request says `Connection: close`.
    pub reconnects: bool,
}

impl Load {
    /// Keeps every connection busy, and returns how many requests were answered.
    pub fn saturate(&self, rig: &Rig, port: u16, seconds: u32) -> Result<f64> {
        let Self { connections, streams, .. } = self;
        // h2load starts its clock again with each connection, so it would never stop by time.
        let length = if self.reconnects { format!("-n{}", 8000 * seconds) } else { format!("-D{seconds}") };
        self.h2load(rig, port, &[format!("-c{connections}"), format!("-m{streams}"), length])
    }

    /// The p50 and p99 of requests sent one at a time.
    pub fn latency_us(&self, rig: &Rig, port: u16) -> Result<[f64; 2]> {
        let log = rig.path("latency");
        std::fs::write(&log, "")?;
        let requests = if self.body > 1 << 16 { 150 } else { 1500 };
        self.h2load(rig, port, &[format!("-n{requests}"), format!("--log-file={}", log.display())])?;
        // Each line is a start time, a status and a duration in microseconds.
        let log = std::fs::read_to_string(log)?;
        let mut times: Vec<u32> = log.lines().filter_map(|line| line.split('\t').nth(2)?.parse().ok()).collect();
        ensure!(times.len() == requests, "h2load logged {} of {requests} requests", times.len());
        times.sort_unstable();
        Ok([50, 99].map(|percent| times[requests * percent / 100].into()))
    }

    fn h2load(&self, rig: &Rig, port: u16, flags: &[String]) -> Result<f64> {
        let body = rig.path(&format!("body-{}", self.body));
        if !body.exists() {
            std::fs::write(&body, vec![b'x'; self.body])?;
        }
        let mut command = rig.beside("h2load");
        command.args(flags).args((self.mode != Mode::Http2).then_some("--h1")).arg("--data").arg(body);
        command.args(["--connection-inactivity-timeout=20", "--header=content-type: application/x-protobuf"]);
        command.args(self.reconnects.then_some("--header=connection: close"));
        let output =
            command.arg(format!("http://127.0.0.1:{port}/api/v1/push")).output().context("cannot run h2load")?;
        let report = String::from_utf8_lossy(&output.stdout);
        // "requests: 9 total, 9 started, 9 done, 9 succeeded, 0 failed, 0 errored, 0 timeout"
        let counts = report.lines().find_map(|line| line.strip_prefix("requests: ")).unwrap_or_default();
        let count =
            |name: &str| counts.split(", ").find_map(|part| part.strip_suffix(name)?.trim().parse::<u32>().ok());
        let succeeded = count("succeeded").filter(|&succeeded| succeeded > 0 && count("failed") == Some(0));
        succeeded.map(f64::from).with_context(|| format!("requests failed:\n{report}"))
    }
}

/// Opens connections that have each made one request.
pub fn idle(port: u16, count: usize) -> Result<Vec<TcpStream>> {
    let open = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_read_timeout(Some(Duration::from_secs(20)))?;
        stream.write_all(b"POST /api/v1/push HTTP/1.1\r\nhost: bench\r\ncontent-length: 2\r\n\r\n{}")?;
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
        ensure!(head.first().is_some_and(|line| line.contains(" 204 ")), "an idle connection's request got {head:?}");
        Ok(stream)
    };
    let connections = (0..count).map(open).collect::<Result<Vec<_>>>()?;
    // Time for a proxy to give back what it no longer needs.
    std::thread::sleep(Duration::from_secs(1));
    for stream in &connections {
        stream.set_nonblocking(true)?;
        ensure!(
            stream.peek(&mut [0]).is_err_and(|e| e.kind() == std::io::ErrorKind::WouldBlock),
            "a connection was closed"
        );
    }
    Ok(connections)
}
