//! One byte on disk that tells the next process whether this one died with writes in flight.
//!
//! It is set before a write's first byte goes to the application. The page cache outlives the process, and a reboot
//! ends the application too, so only the very first write is synced.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const FILE: &str = "writes";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Writes {
    NoneEver = b'-',
    Finished = b'0',
    InFlight = b'1',
}

pub struct WriteRecord {
    file: File,
    writes: Cell<Writes>,
}

impl WriteRecord {
    /// `may_have_run` says that an earlier process may have passed writes, even if it has left no record.
    pub fn open(directory: &Path, may_have_run: bool) -> io::Result<Self> {
        let path = directory.join(FILE);
        let is_new = !path.try_exists()?;
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if is_new {
            // Once the byte has its place, a full disk cannot keep it from changing.
            let first = if may_have_run { Writes::Finished } else { Writes::NoneEver };
            let _ = file.write_at(&[first as u8], 0);
        }
        // Without it, nobody can tell that no write has passed.
        let mut byte = [Writes::Finished as u8];
        file.read_at(&mut byte, 0)?;
        let writes = match byte[0] {
            b'-' => Writes::NoneEver,
            b'0' => Writes::Finished,
            _ => Writes::InFlight,
        };
        Ok(Self { file, writes: Cell::new(writes) })
    }

    pub(super) fn get(&self) -> Writes {
        self.writes.get()
    }

    pub(super) fn set(&self, writes: Writes) {
        let before = self.writes.replace(writes);
        if before == writes {
            return;
        }
        // A full disk must not stop ingest. It stops any drain, because the state cannot be saved either.
        let _ = self.file.write_at(&[writes as u8], 0);
        if before == Writes::NoneEver
            && let Ok(file) = self.file.try_clone()
        {
            tokio::task::spawn_blocking(move || file.sync_all());
        }
    }
}
