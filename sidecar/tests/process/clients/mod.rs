//! Real clients across drains. `tests/clients` fetches the programs and runs these.

mod acknowledged;
mod h2spec;
mod syslog;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crate::rig::wait;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/process/clients");

fn given(variable: &str) -> String {
    std::env::var(variable).expect("tests/clients sets this variable")
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A program, and the lines that it has printed.
struct Program {
    process: Child,
    lines: Arc<Mutex<Vec<String>>>,
    reader: Option<JoinHandle<()>>,
}

impl Program {
    fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, lines) = (BufReader::new(process.stdout.take().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let kept = Arc::clone(&lines);
        let reader = std::thread::spawn(move || {
            output.lines().map_while(Result::ok).for_each(|line| kept.lock().unwrap().push(line));
        });
        Self { process, lines, reader: Some(reader) }
    }

    fn serving(command: &mut Command, port: u16) -> Self {
        let program = Self::start(command);
        wait("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        program
    }

    /// A function of `programs.py`.
    fn python(arguments: &[&str]) -> Self {
        Self::start(Command::new(given("CLIENTS_PYTHON")).arg(format!("{SOURCES}/programs.py")).args(arguments))
    }

    fn lines(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    /// Asks it to end, and returns all that it printed.
    fn finish(mut self) -> Vec<String> {
        let _ = self.process.stdin.as_ref().unwrap().write_all(b"\n");
        self.reader.take().unwrap().join().unwrap();
        self.lines()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
