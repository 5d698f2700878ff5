//! The things that can be done to an application, and how a variable's value stays text in each.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderName, HeaderValue, header};
use serde::{Deserialize, Serialize};

use super::text::{Text, Variables, json_escaped, percent_encoded};

/// The names of the signals that a hook may send.
pub(super) const SIGNALS: [&str; 11] =
    ["HUP", "INT", "QUIT", "USR1", "USR2", "TERM", "CONT", "TSTP", "TTIN", "TTOU", "WINCH"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handler {
    Http(Request),
    /// A program and its arguments, with no shell.
    Exec(Vec<Text>),
    Signal(Signal),
    /// Nothing is done: the application is to exit with 0 by itself.
    Exit,
}

/// A call to a port of the pod. It has no host, so a setting cannot send the sidecar anywhere else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub method: &'static str,
    pub port: u16,
    pub tls: bool,
    pub(super) path: Text,
    /// With names in lower case.
    pub(super) headers: Vec<(String, Text)>,
    pub(super) body: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    /// Such as `TSTP`.
    pub name: String,
    pub process: String,
}

impl Handler {
    /// Whether it has to happen as the application's user, in its image.
    pub fn needs_runner(&self) -> bool {
        matches!(self, Self::Exec(_) | Self::Signal(_))
    }

    pub(super) fn texts(&self) -> Vec<&Text> {
        match self {
            Self::Http(Request { path, headers, body, .. }) => {
                [path].into_iter().chain(headers.iter().map(|(_, value)| value)).chain(body).collect()
            }
            Self::Exec(words) => words.iter().collect(),
            Self::Signal(_) | Self::Exit => Vec::new(),
        }
    }
}

impl Request {
    /// The request to send, with only its path as its URI. The error quotes nothing of it.
    pub fn message(&self, variables: &Variables, wants_metrics: bool) -> Result<http::Request<String>, String> {
        let body = self.body(variables)?;
        let mut message = http::Request::builder()
            .method(self.method)
            .uri(self.path(variables)?)
            .header(header::USER_AGENT, concat!("drainwell-sidecar/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, if wants_metrics { "text/plain;version=0.0.4" } else { "*/*" })
            .header(header::CONNECTION, "close");
        if !body.is_empty() || !matches!(self.method, "GET" | "HEAD") {
            message = message.header(header::CONTENT_LENGTH, body.len());
        }
        let mut message = message.body(body).map_err(|error| error.to_string())?;
        for (name, value) in self.headers(variables)? {
            let name = HeaderName::try_from(name).map_err(|error| error.to_string())?;
            message.headers_mut().insert(name, HeaderValue::try_from(value).map_err(|error| error.to_string())?);
        }
        Ok(message)
    }

    /// The path and query, with values percent-encoded.
    pub fn path(&self, variables: &Variables) -> Result<String, String> {
        self.path.fill_with(variables, |name, value| match value {
            // Servers resolve these even when they are encoded.
            "." | ".." => Err(format!("the variable {name} would change which path is called")),
            _ => Ok(percent_encoded(value)),
        })
    }

    /// The headers. Base64 has no colon, so `Basic USER:PASSWORD` is known to need encoding.
    pub fn headers(&self, variables: &Variables) -> Result<Vec<(&str, String)>, String> {
        let mut headers = Vec::new();
        for (header, text) in &self.headers {
            let mut filled = text.fill_with(variables, |name, value| {
                if value.contains(|c: char| c.is_control() && c != '\t') {
                    return Err(format!(
                        "the variable {name} has a line break or another control character, so it cannot go in a header"
                    ));
                }
                Ok(value.to_owned())
            })?;
            if let ("authorization", Some((scheme, credentials))) = (header.as_str(), filled.split_once(' '))
                && scheme.eq_ignore_ascii_case("basic")
                && credentials.contains(':')
            {
                filled = format!("Basic {}", STANDARD.encode(credentials));
            }
            headers.push((header.as_str(), filled));
        }
        Ok(headers)
    }

    /// The body, with values escaped if it is JSON or a form.
    pub fn body(&self, variables: &Variables) -> Result<String, String> {
        let Some(body) = &self.body else { return Ok(String::new()) };
        let content_type = self.headers.iter().find(|(name, _)| name == "content-type");
        let encode = match content_type.map(|(_, value)| value.as_str().to_ascii_lowercase()) {
            Some(named) if named.contains("json") => json_escaped,
            Some(named) if named.contains("x-www-form-urlencoded") => percent_encoded,
            None if body.as_str().trim_start().starts_with(['{', '[', '"']) => json_escaped,
            Some(_) | None => str::to_owned,
        };
        body.fill_with(variables, |_, value| Ok(encode(value)))
    }
}

/// Names the handler in a message. Variables are shown by name, and headers and bodies not at all.
impl fmt::Display for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(Request { method, port, path, .. }) => write!(f, "{method} :{port}{path}"),
            Self::Exec(words) => {
                let line = words.iter().map(Text::as_str).collect::<Vec<_>>().join(" ");
                write!(f, "`{}`", super::secrets::one_line(&line, 120))
            }
            Self::Signal(Signal { name, process }) => write!(f, "SIG{name} to {process}"),
            Self::Exit => f.write_str("exit"),
        }
    }
}
