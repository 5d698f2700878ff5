//! `deploy/pack-image` labels an image with its program's architecture, and never packs one that could not start.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::repository::run;

/// This machine's architecture, the other, and the other's number in an ELF header.
const ARCHITECTURES: (&str, &str, u8) =
    if cfg!(target_arch = "aarch64") { ("arm64", "amd64", 0x3e) } else { ("amd64", "arm64", 0xb7) };
const DYNAMIC: &str = "/bin/true";

/// A copy of a program whose header says that it is for the other architecture.
fn as_foreign(folder: &Path, is_static: bool) -> String {
    let mut program = std::fs::read(DYNAMIC).unwrap();
    program[18] = ARCHITECTURES.2;
    if is_static {
        // With no program headers, it names no loader.
        program[32..40].fill(0);
        program[56..58].fill(0);
    }
    let path = folder.join("foreign");
    std::fs::write(&path, program).unwrap();
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    path.display().to_string()
}

/// The archive, as text.
fn pack(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let archive = folder.join("image.tar").display().to_string();
    run("bash", &[&["deploy/pack-image", &archive, "a:1"], arguments].concat())?;
    Ok(String::from_utf8_lossy(&std::fs::read(archive).unwrap()).into_owned())
}

#[test]
fn an_image_has_the_architecture_of_its_program() {
    let (folder, (own, other, _)) = (tempfile::tempdir().unwrap(), ARCHITECTURES);
    for (program, architecture) in [(DYNAMIC, own), (&as_foreign(folder.path(), true), other)] {
        let archive = pack(folder.path(), &[program]).unwrap();
        assert!(archive.contains(&format!(r#""architecture":"{architecture}""#)), "{architecture}");
    }
}

#[test]
fn a_program_that_could_not_run_in_the_image_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |arguments: &[&str]| pack(folder.path(), arguments).map(drop).unwrap_err();
    assert!(refusal(&[&as_foreign(folder.path(), false)]).contains("link it statically"));
    assert!(refusal(&[DYNAMIC, "--program", &as_foreign(folder.path(), true)]).contains("and the image for"));
}
