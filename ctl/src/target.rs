//! Reads a workload or a pod as people write it for kubectl: `sts/NAME`, `statefulset NAME` or `NAME`.

use std::fmt;

use clap::Args;

/// Each kind that has a short name or a group to leave out: its name, its short names, and its group.
const KINDS: [(&str, &[&str], &str); 9] = [
    ("statefulset", &["sts"], "apps"),
    ("deployment", &["deploy"], "apps"),
    ("rollout", &["ro"], "argoproj.io"),
    ("daemonset", &["ds"], "apps"),
    ("replicaset", &["rs"], "apps"),
    ("job", &[], "batch"),
    ("replicationcontroller", &["rc"], ""),
    ("pod", &["po"], ""),
    ("drain", &[], "drainwell.dev"),
];
const NAME_LIMIT: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// In lower case. One of Kubernetes' own kinds is singular, and has no group.
    pub kind: Option<String>,
    pub name: String,
}

impl Target {
    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    /// Each word is an object, unless the first is a kind for all the rest.
    pub fn parse_all(words: &[String]) -> Result<Vec<Self>, String> {
        let is_kind = |word: &str| KINDS.iter().any(|(kind, ..)| *kind == usual_kind(word.to_lowercase()));
        match words {
            [kind, names @ ..] if !names.is_empty() && is_kind(kind) => {
                names.iter().map(|name| Self::parse(kind, Some(name))).collect()
            }
            _ => words.iter().map(|word| Self::parse(word, None)).collect(),
        }
    }

    /// `second` is the name, where the kind is a word of its own.
    pub fn parse(first: &str, second: Option<&str>) -> Result<Self, String> {
        let (kind, object) = match (first.split_once('/'), second) {
            (Some(_), Some(second)) => return Err(format!("give one object at a time, not {first} and {second}")),
            (Some((kind, object)), None) => (Some(kind), object),
            (None, Some(object)) => (Some(first), object),
            (None, None) => (None, first),
        };
        if object.contains('/') {
            return Err(format!("{object:?} is not a name; write KIND/NAME, and give the namespace with -n"));
        }
        Ok(Self { kind: kind.map(name).transpose()?.map(usual_kind), name: name(object)? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Some(kind) => write!(f, "{kind}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// The argument of a command that takes one workload.
#[derive(Debug, Args)]
pub struct WorkloadArgument {
    /// The workload, such as sts/ingester
    #[arg(value_name = "WORKLOAD")]
    first: String,
    #[arg(hide = true, value_name = "NAME")]
    second: Option<String>,
}

impl WorkloadArgument {
    pub fn target(&self) -> anyhow::Result<Target> {
        Target::parse(&self.first, self.second.as_deref()).map_err(anyhow::Error::msg)
    }
}

/// The arguments of a command that shows one workload, or all.
#[derive(Debug, Args)]
pub struct WorkloadsArgument {
    /// The workload, such as sts/ingester [default: all in the namespace]
    #[arg(value_name = "WORKLOAD")]
    first: Option<String>,
    #[arg(hide = true, value_name = "NAME")]
    second: Option<String>,
    /// Show every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

impl WorkloadsArgument {
    pub fn target(&self) -> anyhow::Result<Option<Target>> {
        let target = self.first.as_ref().map(|first| Target::parse(first, self.second.as_deref()));
        target.transpose().map_err(anyhow::Error::msg)
    }
}

/// The argument of a command that takes one pod.
#[derive(Debug, Args)]
pub struct PodArgument {
    /// The pod, as NAME or pod/NAME
    #[arg(value_name = "POD")]
    first: String,
    #[arg(hide = true, value_name = "NAME")]
    second: Option<String>,
}

impl PodArgument {
    pub fn name(&self) -> anyhow::Result<String> {
        let target = Target::parse(&self.first, self.second.as_deref()).map_err(anyhow::Error::msg)?;
        anyhow::ensure!(
            target.kind.is_none() || target.is("pod"),
            "this command takes one pod, and {target} is not a pod"
        );
        Ok(target.name)
    }
}

/// An object's name, in lower case. It goes into URLs, so it may hold only what Kubernetes allows in one.
pub fn name(text: &str) -> Result<String, String> {
    let name = text.trim().to_ascii_lowercase();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
    if name.len() > NAME_LIMIT {
        Err(format!("a name has at most {NAME_LIMIT} characters"))
    } else if is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        Ok(name)
    } else {
        Err(format!("{text:?} is not a name; one has letters, digits, '-' and '.'"))
    }
}

/// `sts`, `statefulsets.apps` and `statefulset.v1.apps` are all `statefulset`. Other projects reuse these kinds'
/// names, so one in another group is kept as it is.
fn usual_kind(written: String) -> String {
    let (word, suffix) = written.split_once('.').unwrap_or((&written, ""));
    let group = ["v1alpha1", "v1"].iter().find_map(|version| suffix.strip_prefix(version)).unwrap_or(suffix);
    let group = group.trim_start_matches('.');
    let known = KINDS.iter().find(|(kind, short_names, own_group)| {
        let is_named = word == *kind || word.strip_suffix('s') == Some(kind) || short_names.contains(&word);
        is_named && (group.is_empty() || group == *own_group)
    });
    known.map(|(kind, ..)| (*kind).to_owned()).unwrap_or(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, String> {
        let mut words = text.split(' ');
        Target::parse(words.next().unwrap(), words.next()).map(|target| target.to_string())
    }

    #[test]
    fn kubectls_spellings_are_one_workload() {
        for text in
            ["sts/a", "sts a", "StatefulSet/A", "statefulsets/a", "statefulset.apps/a", "statefulsets.v1.apps a"]
        {
            assert_eq!(parse(text).as_deref(), Ok("statefulset/a"), "{text}");
        }
        assert_eq!(parse("rollouts.argoproj.io/a").as_deref(), Ok("rollout/a"));
        assert_eq!(parse("a.b").as_deref(), Ok("a.b"));
    }

    #[test]
    fn another_projects_kind_of_the_same_name_keeps_its_group() {
        assert_eq!(parse("statefulset.apps.kruise.io/a").as_deref(), Ok("statefulset.apps.kruise.io/a"));
    }

    #[test]
    fn nothing_but_a_name_reaches_a_url() {
        for text in
            ["", "sts/", "/a", "..", "sts/../a", "a?watch=1", "a%2f", "logs/sts/a", "sts/a sts/b", &"a".repeat(254)]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
