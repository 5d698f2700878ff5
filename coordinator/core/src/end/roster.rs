//! The pods whose end has yet to be reported. It is kept in the Drain's status, in about 13 bytes a pod.
//!
//! Each line is for the pods whose names begin alike: `ingester-{0:9f3a01,1:c07e5d}` is `ingester-0` and `ingester-1`. The
//! tag after the colon is the end of the pod's UID, since a name may be used again.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use crate::Pod;

const TAG_LENGTH: usize = 6;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster(pub Vec<String>);

/// One pod, among all that have had its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodRef<'a> {
    /// Up to the last dash, and with it.
    prefix: &'a str,
    suffix: &'a str,
    pub tag: &'a str,
}

impl<'a> PodRef<'a> {
    pub fn new(name: &'a str, tag: &'a str) -> Self {
        let (prefix, suffix) = name.split_at(name.rfind('-').map_or(0, |dash| dash + 1));
        Self { prefix, suffix, tag }
    }

    pub fn of(pod: &'a Pod) -> Self {
        let uid = pod.uid();
        Self::new(pod.name(), &uid[uid.floor_char_boundary(uid.len().saturating_sub(TAG_LENGTH))..])
    }

    /// The inverse of how it prints.
    pub fn parse(text: &'a str) -> Option<Self> {
        text.split_once(':').map(|(name, tag)| Self::new(name, tag))
    }

    pub fn name(self) -> String {
        [self.prefix, self.suffix].concat()
    }
}

impl fmt::Display for PodRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}:{}", self.prefix, self.suffix, self.tag)
    }
}

impl Roster {
    pub fn of(pods: &BTreeSet<PodRef>) -> Self {
        let pods: Vec<_> = pods.iter().collect();
        let line = |pods: &[&PodRef]| {
            let mut line = format!("{}{{", pods[0].prefix);
            for PodRef { suffix, tag, .. } in pods {
                write!(line, "{suffix}:{tag},").expect("a string takes any text");
            }
            line.pop();
            line + "}"
        };
        Self(pods.chunk_by(|one, next| one.prefix == next.prefix).map(line).collect())
    }

    pub fn has(&self, pod: PodRef) -> bool {
        let mut lines =
            self.0.iter().filter_map(|line| line.strip_prefix(pod.prefix)?.strip_prefix('{')?.strip_suffix('}'));
        lines.any(|line| line.split(',').any(|listed| listed.split_once(':') == Some((pod.suffix, pod.tag))))
    }

    /// Whatever somebody else has written here, and could not be a pod's name, is passed over.
    pub fn pods(&self) -> impl Iterator<Item = PodRef<'_>> {
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        let lines = self.0.iter().filter_map(|line| line.strip_suffix('}')?.split_once('{'));
        lines.filter(move |(prefix, _)| is_plain(prefix)).flat_map(move |(prefix, pods)| {
            let pods = pods.split(',').filter_map(|pod| pod.split_once(':'));
            let is_name = move |suffix: &str| is_plain(suffix) && suffix.ends_with(|c: char| c.is_ascii_alphanumeric());
            pods.filter(move |(suffix, _)| is_name(suffix)).map(move |(suffix, tag)| PodRef { prefix, suffix, tag })
        })
    }
}
