//! `intercept`: how connections to an ingest port reach the sidecar.

use std::fmt;
use std::str::FromStr;

use super::list;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Intercept {
    /// An init container sends the port through the sidecar. Nothing moves, and the application sees its clients.
    #[default]
    Redirect,
    /// The port's name moves to the sidecar, or clients use `LISTEN`. The application sees the pod's own address.
    Port,
}

impl FromStr for Intercept {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match list::bounded(text)?.to_ascii_lowercase().as_str() {
            "redirect" => Ok(Self::Redirect),
            "port" | "none" | "" => Ok(Self::Port),
            other => Err(format!("{other:?} is not a way to intercept; write redirect or port")),
        }
    }
}

impl fmt::Display for Intercept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Redirect => "redirect",
            Self::Port => "port",
        })
    }
}
