//! Reads the pod's `epoch` annotation from the file in which the kubelet keeps a copy.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The file is empty while the pod has no such annotation.
pub fn read(path: &Path) -> io::Result<u64> {
    let mut bytes = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut bytes)?;
    Ok(drainwell_protocol::parse_epoch(&String::from_utf8_lossy(&bytes)))
}
