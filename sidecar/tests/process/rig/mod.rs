//! What the tests stand on: the sidecar's process, an application behind it, and clients in front.

mod app;
mod chop;
mod client;
pub mod frames;
pub mod pod;
mod sidecar;
mod stream;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use app::App;
pub use chop::chopped;
pub use client::{Client, Ending, Reply};
pub use sidecar::{Sidecar, UID, command};
pub use stream::H2;
use tokio::runtime::{Builder, Handle};

/// Generous, because only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Runs the application and the HTTP/2 clients, so that tests can block.
pub static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

#[track_caller]
pub fn wait(what: &str, mut reached: impl FnMut() -> bool) {
    let start = Instant::now();
    while !reached() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        pause(10);
    }
}

/// Asserts that something holds for half a second.
#[track_caller]
pub fn stays(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..20 {
        assert!(holds(), "it did not stay true that {what}");
        pause(25);
    }
}

pub fn pause(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}
