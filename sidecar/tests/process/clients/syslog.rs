//! rsyslog, whose lines nobody acknowledges.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::{Program, given};
use crate::rig::{RUNTIME, Sidecar, pause, wait};

const LINES: usize = 3000;

/// Keeps the lines that it is sent. Ending its task closes the port and every connection at once.
fn collect(address: SocketAddr, lines: &Arc<Mutex<Vec<String>>>) -> (JoinHandle<()>, SocketAddr) {
    let (listener, lines) = (RUNTIME.block_on(TcpListener::bind(address)).unwrap(), Arc::clone(lines));
    let address = listener.local_addr().unwrap();
    let task = RUNTIME.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            let (mut stream, lines) = (BufReader::new(stream).lines(), Arc::clone(&lines));
            connections.spawn(async move {
                while let Ok(Some(line)) = stream.next_line().await {
                    lines.lock().unwrap().push(line);
                }
            });
        }
    });
    (task, address)
}

/// Sends numbered lines through rsyslog, 200 a second, and calls `before` ahead of each. Returns how many were lost.
fn send(name: &str, to: SocketAddr, lines: &Mutex<Vec<String>>, mut before: impl FnMut(usize)) -> usize {
    let directory = tempfile::tempdir().unwrap();
    let [config, socket] = ["config", "socket"].map(|name| directory.path().join(name));
    let text = format!(
        r#"module(load="imuxsock" SysSock.Use="off")
        input(type="imuxsock" Socket="{}" RateLimit.Interval="0")
        template(name="bare" type="string" string="%msg%\n")
        if $programname == "test" then action(type="omfwd" target="{}" port="{}" protocol="tcp" template="bare"
          action.resumeRetryCount="-1" action.resumeInterval="1" queue.type="LinkedList" queue.size="100000")"#,
        socket.display(),
        to.ip(),
        to.port()
    );
    std::fs::write(&config, text).unwrap();
    let _rsyslog = Program::start(
        Command::new("rsyslogd").args(["-n", "-iNONE", "-M", &given("RSYSLOG_MODULES"), "-f"]).arg(config),
    );
    wait("rsyslog has its socket", || socket.exists());
    let sender = UnixDatagram::unbound().unwrap();
    for number in 0..LINES {
        before(number);
        sender.send_to(format!("<14>test: {number}").as_bytes(), &socket).unwrap();
        pause(5);
    }
    wait("the last line arrives", || lines.lock().unwrap().iter().any(|line| line.trim() == (LINES - 1).to_string()));
    pause(500);
    let arrived = lines.lock().unwrap().clone();
    let distinct = BTreeSet::from_iter(&arrived).len();
    println!("rsyslog, {name}: {LINES} sent, {} lost, {} twice", LINES - distinct, arrived.len() - distinct);
    assert_eq!(arrived.len(), distinct);
    LINES - distinct
}

fn in_front_of(application: SocketAddr, flags: &[&str]) -> (Sidecar, SocketAddr) {
    let sidecar = Sidecar::start(&[&[&*format!("--proxy=127.0.0.1:0={application}/tcp")], flags].concat());
    let address = SocketAddr::from(([127, 0, 0, 1], sidecar.port));
    (sidecar, address)
}

#[test]
#[ignore = "tests/clients runs it"]
fn rsyslog_loses_no_more_than_without_the_sidecar_while_the_application_restarts() {
    let lost = [("no sidecar", false), ("sidecar", true)].map(|(name, gated)| {
        let lines = Arc::default();
        let (mut task, application) = collect("127.0.3.1:0".parse().unwrap(), &lines);
        let (_sidecar, through) = in_front_of(application, &[]);
        send(&format!("6 s outage, {name}"), if gated { through } else { application }, &lines, |number| match number {
            600 => task.abort(),
            1800 => task = collect(application, &lines).0,
            _ => {}
        })
    });
    // Either may lose the line that is on its way as the application ends.
    assert!(lost[1] <= lost[0].max(1));
}

#[test]
#[ignore = "tests/clients runs it"]
fn rsyslog_loses_nothing_across_drains() {
    let lines = Arc::default();
    let [(_own, own), (_other, other)] = [(); 2].map(|()| collect("127.0.0.1:0".parse().unwrap(), &lines));
    let (peer, peer_address) = in_front_of(other, &[]);
    let (sidecar, address) = in_front_of(own, &[&format!("--forward-to={peer_address}"), "--write-grace=4s"]);
    let lost = send("two drains", address, &lines, |number| match number {
        200 => sidecar.start_closing(),
        1500 => {
            assert!(sidecar.status().timestamp > 0 && sidecar.by_hand("DELETE").code == 200);
            peer.start_closing();
        }
        _ => {}
    });
    assert!(lost == 0 && peer.status().timestamp > 0 && peer.metric("requests_total", "write") > 0);
}
