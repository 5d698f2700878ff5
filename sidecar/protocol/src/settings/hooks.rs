//! The one-line spelling of calls to the application: `POST :8080/flush`. [`crate::hooks`] makes entries of them.

use super::list;
use super::ports::{self, ContainerPort};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// A port and path of the application. It has no host, so a setting cannot send the sidecar anywhere else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub port: u16,
    /// The path and query, in characters that are safe in a request line.
    pub path: String,
}

impl Endpoint {
    pub(super) fn parse(text: &str, declared: &[ContainerPort]) -> Result<Self, String> {
        if text.starts_with("https://") {
            return Err(format!("{text:?} uses TLS, which needs the long form: write - http: GET https://:PORT/PATH"));
        }
        let bare = text.strip_prefix("http://").unwrap_or(text);
        let bare = ["localhost", "127.0.0.1"].iter().find_map(|host| bare.strip_prefix(host)).unwrap_or(bare);
        let Some(rest) = bare.strip_prefix(':') else {
            return Err(format!("{text:?} must be a port and path of this pod, with no host, such as :8080/path"));
        };
        let (port, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        if let Some(bad) = path.chars().find(|&c| !c.is_ascii_graphic() || "#\"<>\\`".contains(c)) {
            return Err(format!("the path {path:?} has {bad:?} in it; percent-encode that character"));
        }
        Ok(Self { port: ports::resolve(port, declared)?, path: path.to_owned() })
    }
}

/// One call to the application.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hook {
    pub method: &'static str,
    pub endpoint: Endpoint,
}

impl Hook {
    pub(crate) fn parse(text: &str, declared: &[ContainerPort]) -> Result<Self, String> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [word, endpoint] => Ok(Self { method: method(word)?, endpoint: Endpoint::parse(endpoint, declared)? }),
            _ => Err(format!(
                "{text:?} is not METHOD :PORT/PATH; write calls such as POST :8080/flush with commas between them"
            )),
        }
    }
}

/// Calls that are made in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hooks(pub Vec<Hook>);

impl Hooks {
    pub fn parse(text: &str, declared: &[ContainerPort]) -> Result<Self, String> {
        list::parse(text, |item| Hook::parse(item, declared)).map(Self)
    }
}

impl std::ops::Deref for Hooks {
    type Target = [Hook];

    fn deref(&self) -> &[Hook] {
        &self.0
    }
}

/// Only known methods pass: a misspelt one in a route would leave the gate open without a sign.
pub(super) fn method(word: &str) -> Result<&'static str, String> {
    let known = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(word));
    known.ok_or_else(|| format!("{word:?} is not an HTTP method; use one of {}", METHODS.join(", ")))
}
