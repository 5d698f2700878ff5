//! Lists the files in `presets/`, so that adding a preset takes no change to the code.
//!
//! In the repository that folder is a link to the one at its root. `cargo package` puts the files themselves there.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=presets");
    let folder = fs::read_dir("presets").map_err(|error| {
        io::Error::other(format!("cannot list presets/: {error}; it is a symbolic link, so clone with core.symlinks"))
    })?;
    let mut names = Vec::new();
    for entry in folder {
        let file = entry?.file_name();
        names.extend(file.to_string_lossy().strip_suffix(".yaml").map(str::to_owned));
    }
    names.sort();
    let entry =
        |name| format!(r#"("{name}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/presets/{name}.yaml")))"#);
    let entries: Vec<_> = names.iter().map(entry).collect();
    let output = env::var_os("OUT_DIR").expect("Cargo sets it for a build script");
    fs::write(Path::new(&output).join("presets.rs"), format!("&[{}]", entries.join(", ")))
}
