//! The state directory: the state of the drain in one file, which is replaced atomically, and the `preStop` socket.
//!
//! In a pod it is in `/dev/shm`, which the application may fill. So two files take turns at holding the state, and both
//! have their room from the start.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drainwell_protocol::machine::Stored;
use tokio::net::UnixListener;

const FILE: &str = "state.json";
const NEXT: &str = "state.json.next";
/// Becomes [`NEXT`] after a save.
const SPARE: &str = "state.json.spare";
const SOCKET: &str = "pre-stop";
/// Files are padded with spaces to this length.
const ROOM: usize = 4096;
/// A longer file is not one of ours.
const MAX_LEN: u64 = 64 * 1024;
/// How the injector names a pod's directory.
const POD_DIRECTORY: &str = ".drainwell-";
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

pub struct Store {
    path: PathBuf,
    /// Locked for as long as the process lives, so that two sidecars never share a state.
    directory: File,
}

impl Store {
    pub fn open(path: &Path) -> io::Result<Self> {
        create_directory(path)?;
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
        let directory = File::open(path)?;
        if let Err(TryLockError::WouldBlock) = directory.try_lock() {
            return Err(io::Error::other("another sidecar is using it"));
        }
        for name in [NEXT, SPARE] {
            // A lack of room must not stop ingest. A save reports it.
            let _ = File::create_new(path.join(name)).and_then(|mut file| file.write_all(&[b' '; ROOM]));
        }
        remove_abandoned_neighbours(path);
        Ok(Self { path: path.to_owned(), directory })
    }

    /// Only a file that does not exist means that nothing was saved.
    pub fn load(&self) -> Result<Option<Stored>, String> {
        let mut bytes = Vec::new();
        match File::open(self.path.join(FILE)).and_then(|file| file.take(MAX_LEN).read_to_end(&mut bytes)) {
            Ok(_) => Stored::decode(&bytes).map(Some),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Blocks until the state is as safe as its file system can make it.
    pub fn save(&self, stored: &Stored) -> io::Result<()> {
        let [current, next, spare] = [FILE, NEXT, SPARE].map(|name| self.path.join(name));
        // The application may have emptied `/dev/shm`.
        create_directory(&self.path)?;
        let mut bytes = stored.encode();
        bytes.resize(bytes.len().max(ROOM), b' ');
        let mut file = File::options().write(true).create(true).truncate(false).open(&next)?;
        file.write_all(&bytes)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_all()?;
        // A second name keeps the replaced file's room. If that fails, the next save only has to find new room.
        let _ = fs::hard_link(&current, &spare);
        fs::rename(&next, current)?;
        let _ = fs::rename(spare, next);
        self.directory.sync_all()
    }

    /// Listens for [`connect_for_pre_stop`]. Unlike a port, this cannot be reached from the network.
    pub fn listen_for_pre_stop(&self) -> io::Result<UnixListener> {
        let socket = self.path.join(SOCKET);
        // An earlier process leaves its socket behind. If it cannot be removed, binding says so.
        let _ = fs::remove_file(&socket);
        UnixListener::bind(socket)
    }
}

/// Tells the sidecar that uses this directory that its container is about to be stopped.
pub fn connect_for_pre_stop(directory: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(directory.join(SOCKET))
}

fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Under `hostIPC` a pod's directory is in the node's own `/dev/shm`, and outlives the pod. A sidecar cannot remove its
/// own, since it cannot tell its last stop from a restart.
fn remove_abandoned_neighbours(own: &Path) {
    let is_a_pods = |path: &Path| path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(POD_DIRECTORY));
    let Some(Ok(entries)) = own.parent().filter(|_| is_a_pods(own)).map(fs::read_dir) else { return };
    for entry in entries.flatten().filter(|entry| is_a_pods(&entry.path())) {
        let age = entry.metadata().ok().filter(fs::Metadata::is_dir).and_then(|it| it.modified().ok()?.elapsed().ok());
        let is_unused = || File::open(entry.path()).is_ok_and(|directory| directory.try_lock().is_ok());
        if age.is_some_and(|age| age > ABANDONED_AFTER) && is_unused() {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
