//! Keeps the kubelet from starting an application again after it has drained and exited.
//!
//! Kubernetes restarts every container of such a pod, and has no switch for that. So the application's container mounts
//! a `subPath` beneath a directory of ours. While a file stands in that directory's place, the mount cannot be made and
//! the container is not created. A running container keeps the mount that it has.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub struct RestartLock {
    directory: Option<PathBuf>,
    /// What the disk is known to say.
    locked: Cell<Option<bool>>,
}

impl RestartLock {
    pub fn new(directory: Option<PathBuf>) -> Self {
        Self { directory, locked: Cell::new(None) }
    }

    pub fn set(&self, locked: bool) -> Result<(), String> {
        let Some(directory) = self.directory.as_deref().filter(|_| self.locked.get() != Some(locked)) else {
            return Ok(());
        };
        let (result, verb) = if locked { (lock(directory), "forbid") } else { (unlock(directory), "allow") };
        self.locked.set(result.is_ok().then_some(locked));
        result.map_err(|error| format!("cannot {verb} a restart of the application: {}: {error}", directory.display()))
    }
}

fn lock(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        fs::rename(directory, directory.with_extension("aside"))?;
    }
    fs::write(directory, "The application is to exit once it is drained, and not to start again.\n")
}

fn unlock(directory: &Path) -> io::Result<()> {
    if directory.is_file() {
        fs::remove_file(directory)?;
    }
    let aside = directory.with_extension("aside");
    if aside.is_dir() {
        fs::rename(aside, directory)?;
    }
    Ok(())
}
