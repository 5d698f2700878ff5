//! Decides when each test runs.
//!
//! The lock is on the kubeconfig file, so it holds between test programs too. A waiting writer does not hold up a
//! file lock's readers: the ordinary tests of a program therefore run as one batch, and never queue behind
//! exclusive ones. Each takes the lock before it waits for a slot, so that the batch has no gaps.

use std::fs::File;
use std::sync::LazyLock;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::api::{kubeconfig, runtime};

const DEFAULT_SLOTS: usize = 8;

static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
    let given = std::env::var("DRAINWELL_PARALLEL").ok();
    let parse = |count: String| count.parse::<std::num::NonZeroU16>().expect("DRAINWELL_PARALLEL is a count above 0");
    Semaphore::new(given.map_or(DEFAULT_SLOTS, |count| parse(count).get().into()))
});

pub struct Turn {
    _lock: Option<File>,
    _slot: Option<SemaphorePermit<'static>>,
}

impl Turn {
    /// A long test takes no slot: it starts at once, and spends most of its time waiting beside the others.
    pub fn shared(long: bool) -> Self {
        let lock = open();
        lock.lock_shared().expect("the kubeconfig can be locked");
        let slot = (!long).then(slot);
        Self { _lock: Some(lock), _slot: slot }
    }

    pub fn exclusive() -> Self {
        let lock = open();
        lock.lock().expect("the kubeconfig can be locked");
        Self { _lock: Some(lock), _slot: None }
    }

    /// Only a slot, under a lock that another test holds.
    pub fn beside() -> Self {
        Self { _lock: None, _slot: Some(slot()) }
    }
}

fn slot() -> SemaphorePermit<'static> {
    runtime().block_on(SLOTS.acquire()).expect("the slots are never closed")
}

fn open() -> File {
    File::open(kubeconfig()).expect("DRAINWELL_KUBECONFIG can be read")
}
