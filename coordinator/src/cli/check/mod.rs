//! `check`: reports, without a cluster, what the coordinator would say about some manifests.
//!
//! `kubectl drainwell check` prints the same [`Report`]. It is made here, by the very code that reads and injects.

mod document;
mod explain;
mod index;
mod input;
mod neighbours;
mod preset;
mod review;

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;
use document::Document;
pub use review::Finding;
use serde::Serialize;
use serde_json::Value;

pub use crate::cache::ReadOptions;
use crate::webhooks::findings::Install;
pub use crate::webhooks::findings::needs::config_map_names;
use crate::webhooks::inject::SidecarTemplate;

const FOLDER_DEPTH: usize = 16;

/// Prints the findings, and fails if any is an error.
pub(super) fn run(paths: &[PathBuf], options: ReadOptions) -> anyhow::Result<()> {
    if paths.is_empty() && io::stdin().is_terminal() {
        bail!("give files or folders to check, or pipe manifests in");
    }
    let stdin = [PathBuf::from("-")];
    let report = Report::of_files(if paths.is_empty() { &stdin } else { paths }, options);
    // A reader that has gone, as `head` does, must not change the verdict.
    write!(io::stdout().lock(), "{report}").ok();
    report.verdict()
}

/// What there is to say about some objects. It prints as text that is safe for a terminal.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    objects: usize,
    managed_workloads: usize,
    errors: usize,
    warnings: usize,
    findings: Vec<Finding>,
    /// Files that hold no object are a mistake. An empty namespace is not.
    #[serde(skip)]
    needs_objects: bool,
}

impl Report {
    /// Of files, folders of them, and `-` for standard input.
    pub fn of_files(paths: &[PathBuf], options: ReadOptions) -> Self {
        let mut inputs = Inputs::default();
        for path in paths {
            inputs.read(path, 0);
        }
        Self { needs_objects: true, ..inputs.report(options, None) }
    }

    /// Of objects that were read from a cluster, each with its `kind` and `apiVersion`. `opting_in` is a running
    /// workload with the keys that it is to get, and `coordinator` the coordinator's namespace, if that is known.
    pub fn of_objects(
        objects: Vec<Value>,
        opting_in: Option<Value>,
        coordinator: Option<&str>,
        options: ReadOptions,
    ) -> Self {
        let mut inputs = Inputs::default();
        if let Some(workload) = opting_in {
            inputs.add("live".to_owned(), Ok(workload));
            inputs.documents.iter_mut().for_each(|document| document.opts_in = true);
        }
        for object in objects {
            inputs.add("live".to_owned(), Ok(object));
        }
        inputs.report(options, coordinator)
    }

    /// Lets the caller add to the first finding what only a cluster can tell.
    pub async fn amend(&mut self, add: impl AsyncFnOnce(&mut Finding) -> anyhow::Result<()>) -> anyhow::Result<()> {
        if let Some(finding) = self.findings.first_mut() {
            add(finding).await?;
        }
        self.count();
        Ok(())
    }

    fn count(&mut self) {
        self.managed_workloads = self.findings.iter().filter(|finding| finding.managed).count();
        self.errors = self.findings.iter().map(|finding| finding.errors.len()).sum();
        self.warnings = self.findings.iter().map(|finding| finding.warnings.len()).sum();
    }

    /// Fails if any finding is an error.
    pub fn verdict(&self) -> anyhow::Result<()> {
        if self.errors > 0 {
            bail!("found {}", counted(self.errors, "error"));
        }
        if self.needs_objects && self.objects == 0 {
            bail!("the input holds no Kubernetes object");
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| write!(f, "{finding}"))?;
        let counts = [
            counted(self.objects, "object"),
            counted(self.managed_workloads, "managed workload"),
            counted(self.errors, "error"),
            counted(self.warnings, "warning"),
        ];
        writeln!(f, "{}.", counts.join(", "))
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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
            self.add(format!("{name}:{}", found.line), found.object);
        }
        Ok(())
    }

    fn add(&mut self, place: String, object: Result<Value, String>) {
        match object.and_then(|value| Document::new(place.clone(), value)) {
            Ok(document) => self.documents.extend(document),
            Err(why) => self.findings.push(Finding::unreadable(place, why)),
        }
    }

    fn report(self, options: ReadOptions, coordinator: Option<&str>) -> Report {
        let Self { documents, mut findings } = self;
        let install =
            Install { namespace: coordinator.unwrap_or("drainwell"), sidecar: &SidecarTemplate::of_the_chart() };
        findings.extend(review::findings(&documents, options, &install));
        let mut report = Report { objects: documents.len(), findings, ..Report::default() };
        report.count();
        report
    }
}
