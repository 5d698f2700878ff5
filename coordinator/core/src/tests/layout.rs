//! The borders between the parts of this crate, checked on its source.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Kind;

/// Other products, and the types and fields through which a kind or their keys could be told apart.
const FOREIGN: [&str; 16] = [
    "Job",
    "OtherOwner",
    "ReplicaSet",
    "DaemonSet",
    "Argo",
    "Grafana",
    "Mimir",
    "Loki",
    "Tempo",
    "canary",
    "PodLayout",
    "Kind::",
    ".kind()",
    ".shape",
    ".ordinals()",
    ".revision",
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The forbidden name in this line, however it is cased or joined.
fn foreign_name(line: &str) -> Option<&'static str> {
    let fold = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    Kind::ALL.map(Kind::as_str).into_iter().chain(FOREIGN).find(|name| fold(line).contains(&fold(name)))
}

#[test]
fn the_planner_names_no_kind_and_no_vendor() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let named_in = |folder: &str| {
        let mut found = Vec::new();
        for path in sources(&source.join(folder)) {
            for (index, line) in fs::read_to_string(&path).unwrap().lines().enumerate() {
                found.extend(foreign_name(line).map(|name| format!("{}:{}: {name}", path.display(), index + 1)));
            }
        }
        found
    };
    assert_eq!(named_in("plan"), [""; 0], "ask through workloads::Controller, or a method of Policy in compat/");
    assert!(!named_in("workloads").is_empty() && !named_in("compat").is_empty(), "the search finds nothing anywhere");
}
