//! `write-grace`, `connections` and `late-writes`: what becomes of the work that meets a closing gate.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::list;
use crate::{duration, keys};

const DEFAULT_WRITE_GRACE: Duration = Duration::from_secs(5 * 60);

/// The three keys, as written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InFlight {
    pub write_grace: Option<WriteGrace>,
    pub connections: Connections,
    pub late_writes: LateWrites,
}

/// How long a write that was let in may take after the gate shuts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteGrace {
    Limit(Duration),
    Never,
}

/// What becomes of `/tcp` connections and upgraded writes when the gate shuts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Connections {
    /// Each is half-closed once it is quiet and owed no reply.
    #[default]
    Move,
    /// Each is left until it ends.
    Finish,
}

/// What becomes of a write that arrives at a shut gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LateWrites {
    #[default]
    Refuse,
    /// It is handed to an open pod of the same workload.
    Forward,
}

impl InFlight {
    /// How long after the gate shuts a write is cut, with the default filled in. `None` is never.
    pub fn cut_after(&self) -> Option<Duration> {
        match (self.write_grace, self.connections) {
            (Some(WriteGrace::Limit(limit)), _) => Some(limit),
            (None, Connections::Move) => Some(DEFAULT_WRITE_GRACE),
            (Some(WriteGrace::Never), _) | (None, Connections::Finish) => None,
        }
    }

    /// The keys that differ from their defaults, with their values.
    pub(crate) fn written(&self) -> Vec<(&'static str, String)> {
        let mut written = Vec::new();
        if let Some(grace) = self.write_grace {
            written.push((keys::WRITE_GRACE, grace.to_string()));
        }
        if self.connections == Connections::Finish {
            written.push((keys::CONNECTIONS, "finish".to_owned()));
        }
        if self.late_writes == LateWrites::Forward {
            written.push((keys::LATE_WRITES, "forward".to_owned()));
        }
        written
    }
}

impl FromStr for WriteGrace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("never") {
            return Ok(Self::Never);
        }
        duration::parse(text).map(Self::Limit).map_err(|error| format!("{error}; for no limit, write never"))
    }
}

impl fmt::Display for WriteGrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limit(limit) => f.write_str(&duration::format(*limit)),
            Self::Never => f.write_str("never"),
        }
    }
}

impl FromStr for Connections {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match list::bounded(text)?.to_ascii_lowercase().as_str() {
            "move" => Ok(Self::Move),
            "finish" => Ok(Self::Finish),
            other => Err(format!("{other:?} is not a way to end connections; write move or finish")),
        }
    }
}

impl FromStr for LateWrites {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match list::bounded(text)?.to_ascii_lowercase().as_str() {
            "refuse" => Ok(Self::Refuse),
            "forward" => Ok(Self::Forward),
            other => Err(format!("{other:?} is not a way to treat late writes; write refuse or forward")),
        }
    }
}
