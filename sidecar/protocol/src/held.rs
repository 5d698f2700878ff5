//! A container whose `preStop` waits for the drain on deletion, and the hook of its own that this has replaced.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The longest that a restart of one container is put off, if the kubelet may stop it without deleting the pod.
pub const RESTART_WAIT: Duration = Duration::from_secs(10);

const SHELLS: [&str; 4] = ["sh", "bash", "ash", "dash"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HeldContainer {
    pub name: String,
    /// Its own hook as Kubernetes writes it, with the port of an `httpGet` as a number.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub pre_stop: Value,
    /// A probe, a `postStart` or a resize can make the kubelet run the hook although the pod stays.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_restart: bool,
    /// The probe that would cause that, if the sidecar can repeat it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub port: u16,
    /// Without this it only connects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpGet>,
}

/// The parts of Kubernetes' `HTTPGetAction` that say what to ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpGet {
    path: String,
    scheme: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub http_headers: Vec<HttpHeader>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpHeader {
    pub name: String,
    pub value: String,
}

impl HttpGet {
    pub fn uses_tls(&self) -> bool {
        self.scheme == "HTTPS"
    }

    /// The path and query, with what a URL cannot hold encoded as the kubelet would.
    pub fn target(&self) -> String {
        const UNSAFE: &percent_encoding::AsciiSet =
            &percent_encoding::CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'`');
        let path = self.path.strip_prefix('/').unwrap_or(&self.path);
        format!("/{}", percent_encoding::utf8_percent_encode(path, UNSAFE))
    }
}

/// What a container's own `preStop` does.
#[derive(Clone, Debug, PartialEq)]
pub enum OwnHook {
    None,
    /// The sidecar keeps the container waiting for as long.
    Sleep(Duration),
    /// The sidecar sends the kubelet on to it with a redirect.
    Http {
        port: u16,
        get: HttpGet,
    },
    /// A wrapper in the container waits, and then runs it.
    Exec(Vec<String>),
}

impl OwnHook {
    pub fn of(pre_stop: &Value) -> Self {
        let port = pre_stop["httpGet"]["port"].as_u64().and_then(|port| port.try_into().ok());
        if let Some(seconds) = pre_stop["sleep"]["seconds"].as_u64() {
            Self::Sleep(Duration::from_secs(seconds))
        } else if let Some((port, get)) = port.zip(HttpGet::deserialize(&pre_stop["httpGet"]).ok()) {
            Self::Http { port, get }
        } else if let Ok(command) = Vec::<String>::deserialize(&pre_stop["exec"]["command"]) {
            only_sleeps(&command).map_or(Self::Exec(command), Self::Sleep)
        } else {
            Self::None
        }
    }
}

/// Most charts are older than the `sleep` action, and write `sleep 15` or `sh -c 'sleep 15'`.
fn only_sleeps(command: &[String]) -> Option<Duration> {
    let program = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let words: Vec<&str> = match command {
        [shell, flag, script] if SHELLS.contains(&&*program(shell)) && flag == "-c" => {
            script.trim().trim_end_matches(';').split_whitespace().collect()
        }
        _ => command.iter().map(String::as_str).collect(),
    };
    let [sleep, seconds] = words[..] else { return None };
    let seconds: u32 = seconds.strip_suffix('s').unwrap_or(seconds).parse().ok()?;
    (program(sleep) == "sleep").then(|| Duration::from_secs(seconds.into()))
}

impl HeldContainer {
    pub fn own_hook(&self) -> OwnHook {
        OwnHook::of(&self.pre_stop)
    }

    pub fn sleep(&self) -> Duration {
        if let OwnHook::Sleep(sleep) = self.own_hook() { sleep } else { Duration::ZERO }
    }
}

impl FromStr for HeldContainer {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text)
    }
}

impl fmt::Display for HeldContainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).expect("it is plain data"))
    }
}
