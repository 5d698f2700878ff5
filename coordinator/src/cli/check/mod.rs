//! `check`: reports, without a cluster, what the coordinator would say about some manifests.

mod document;
mod explain;
mod input;
mod review;

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;
use document::Document;
use review::Finding;

const FOLDER_DEPTH: usize = 16;

/// Prints the findings, and fails if any is an error.
pub fn run(paths: &[PathBuf], grafana: bool) -> anyhow::Result<()> {
    if paths.is_empty() && io::stdin().is_terminal() {
        bail!("give files or folders to check, or pipe manifests in");
    }
    let mut inputs = Inputs::default();
    let stdin = [PathBuf::from("-")];
    for path in if paths.is_empty() { &stdin } else { paths } {
        inputs.read(path, 0);
    }
    let Inputs { documents, mut findings } = inputs;
    findings.extend(review::findings(&documents, grafana));

    let mut out = io::stdout().lock();
    for finding in &findings {
        // A reader that has gone, as `head` does, must not change the verdict.
        write!(out, "{finding}").ok();
    }
    let errors: usize = findings.iter().map(|finding| finding.errors.len()).sum();
    let warnings: usize = findings.iter().map(|finding| finding.warnings.len()).sum();
    let managed = findings.iter().filter(|finding| finding.managed).count();
    let counts = [(documents.len(), "object"), (managed, "managed workload"), (errors, "error"), (warnings, "warning")];
    let counts = counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
    writeln!(out, "{}.", counts.join(", ")).ok();
    if errors > 0 {
        bail!("found {}", counts[2]);
    }
    if documents.is_empty() {
        bail!("the input holds no Kubernetes object");
    }
    Ok(())
}

#[derive(Default)]
struct Inputs {
    documents: Vec<Document>,
    /// What could not be read.
    findings: Vec<Finding>,
}

impl Inputs {
    fn read(&mut self, path: &Path, depth: usize) {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let result = if is_stdin {
            self.file(&name, io::stdin().lock())
        } else if path.is_dir() {
            self.folder(path, depth)
        } else {
            File::open(path).and_then(|file| self.file(&name, file))
        };
        if let Err(error) = result {
            self.findings.push(Finding::unreadable(name, error.to_string()));
        }
    }

    fn folder(&mut self, folder: &Path, depth: usize) -> io::Result<()> {
        if depth == FOLDER_DEPTH {
            return Err(io::Error::other(format!("is more than {FOLDER_DEPTH} folders deep")));
        }
        let mut entries = std::fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(std::fs::DirEntry::file_name);
        for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let path = entry.path();
            let is = |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
            if entry.file_type()?.is_dir() || ["yaml", "yml", "json"].into_iter().any(is) {
                self.read(&path, depth + 1);
            }
        }
        Ok(())
    }

    fn file(&mut self, name: &str, file: impl Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        file.take(input::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        for found in input::objects(&bytes).map_err(io::Error::other)? {
            let place = format!("{name}:{}", found.line);
            match found.object.and_then(|value| Document::new(place.clone(), value)) {
                Ok(document) => self.documents.extend(document),
                Err(why) => self.findings.push(Finding::unreadable(place, why)),
            }
        }
        Ok(())
    }
}
