//! `ingest-routes`: which requests are writes.
//!
//! Servers disagree about which spellings of a path are the same, so a request is a write if any common reading of
//! its path matches. Refusing a read by mistake costs a retry; passing a write by mistake loses it.

use std::fmt;

use super::{hooks, list};

/// The kubelet's gRPC probe is a POST. Refusing it would restart the application in mid-drain.
pub const GRPC_PROBE: &[u8] = b"/grpc.health.v1.Health/Check";

/// The requests that are writes. With no route listed, that is all but GET, HEAD and OPTIONS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routes(Vec<Route>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Route {
    method: Option<&'static str>,
    written: String,
    /// The canonical path, with no slash at its end.
    path: Vec<u8>,
    reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reach {
    /// `/push`
    Exact,
    /// `/otlp/*`
    Below,
    /// `/push*`
    Prefix,
}

impl Routes {
    pub fn parse(text: &str) -> Result<Self, String> {
        list::parse(text, Route::parse).map(Self)
    }

    pub fn is_default(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a request is a write. `target` is as on the request line. Plain paths cost no allocation.
    pub fn is_write(&self, method: &str, target: &[u8]) -> bool {
        if self.0.is_empty() {
            return !matches!(method, "GET" | "HEAD" | "OPTIONS") && target != GRPC_PROBE;
        }
        let path = path_of(target);
        let matches = |path: &[u8]| self.0.iter().any(|route| route.matches(method, path));
        if matches(path) {
            return true;
        }
        if is_plain(path) {
            return false;
        }
        let decoded = decode(path);
        let decodings = [path, &decode_dots(path), &decoded, &decode(&decoded)];
        let matches_tidied = |path: &[u8]| [false, true].iter().any(|&dots| matches(&decode(&tidy(path, dots))));
        decodings.iter().any(|path| {
            let has_dots = path.windows(2).any(|pair| pair == b"..");
            matches_tidied(path) || (has_dots && Reading::all().any(|reading| matches_tidied(&reading.resolve(path))))
        })
    }
}

impl fmt::Display for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        list::write(f, &self.0)
    }
}

impl Route {
    fn parse(text: &str) -> Result<Self, String> {
        let (method, written) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [path] | ["*", path] => (None, path),
            [method, path] => (Some(hooks::method(method)?), path),
            _ => return Err(format!("{text:?} is not [METHOD] PATH; put a comma between routes")),
        };
        let (stem, reach) = match written.strip_suffix('*') {
            Some(stem) if stem.is_empty() || stem.ends_with('/') => (stem, Reach::Below),
            Some(stem) => (stem, Reach::Prefix),
            None => (written, Reach::Exact),
        };
        if !written.starts_with('/') && written != "*" {
            return Err(format!("{written:?} is not a path; start it with a slash, as in POST /api/v1/push"));
        }
        if let Some(bad) = stem.chars().find(|&c| "*?#{}".contains(c) || c.is_control()) {
            return Err(format!(
                "{written:?} has {bad:?} in it; a route is a path with no query, and only its end may be *"
            ));
        }
        Ok(Self { method, written: written.to_owned(), path: tidy(&decode(stem.as_bytes()), true), reach })
    }

    fn matches(&self, method: &str, path: &[u8]) -> bool {
        let Some((start, rest)) = path.split_at_checked(self.path.len()) else { return false };
        self.method.is_none_or(|wanted| wanted.eq_ignore_ascii_case(method))
            && start.eq_ignore_ascii_case(&self.path)
            && match self.reach {
                Reach::Exact => rest.is_empty() || rest == b"/",
                Reach::Below => rest.is_empty() || rest[0] == b'/',
                Reach::Prefix => true,
            }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.method {
            Some(method) => write!(f, "{method} {}", self.written),
            None => f.write_str(&self.written),
        }
    }
}

/// Drops the query, and the scheme and host of an absolute target.
fn path_of(target: &[u8]) -> &[u8] {
    let path = &target[..target.iter().position(|b| matches!(b, b'?' | b'#')).unwrap_or(target.len())];
    if path.starts_with(b"/") {
        return path;
    }
    let Some(colon) = path.iter().position(|&b| b == b':') else { return path };
    let rest = &path[colon + 1..];
    let Some(host) = rest.strip_prefix(b"//") else { return rest };
    &host[host.iter().position(|&b| b == b'/').unwrap_or(host.len())..]
}

fn is_plain(path: &[u8]) -> bool {
    path.starts_with(b"/")
        && !path.iter().any(|b| matches!(b, b'%' | b'\\' | b';'))
        && !path.windows(2).any(|pair| matches!(pair, b"//" | b"/."))
}

fn decode(path: &[u8]) -> Vec<u8> {
    let hex = |at: usize| path.get(at).and_then(|&b| char::from(b).to_digit(16)).and_then(|d| u8::try_from(d).ok());
    let mut decoded = Vec::with_capacity(path.len());
    let mut at = 0;
    while at < path.len() {
        if let (b'%', Some(high), Some(low)) = (path[at], hex(at + 1), hex(at + 2)) {
            decoded.push(high << 4 | low);
            at += 3;
        } else {
            decoded.push(path[at]);
            at += 1;
        }
    }
    decoded
}

/// Decodes `%2e` alone, as browsers and Node.js do before they resolve `..`.
fn decode_dots(path: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(path.len());
    for &byte in path {
        decoded.push(byte);
        if decoded.ends_with(b"%2e") || decoded.ends_with(b"%2E") {
            decoded.splice(decoded.len() - 3.., [b'.']);
        }
    }
    decoded
}

/// One way to tell what the segment before a `..` is.
#[derive(Clone, Copy)]
struct Reading {
    backslash_separates: bool,
    drops_parameters: bool,
    drops_empty_segments: bool,
}

impl Reading {
    fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|bits| Self {
            backslash_separates: bits & 1 != 0,
            drops_parameters: bits & 2 != 0,
            drops_empty_segments: bits & 4 != 0,
        })
    }

    fn resolve(self, path: &[u8]) -> Vec<u8> {
        let mut kept = Vec::new();
        for segment in path.split(|&b| b == b'/' || (b == b'\\' && self.backslash_separates)) {
            match segment.split(|&b| b == b';' && self.drops_parameters).next().unwrap_or_default() {
                b"" if self.drops_empty_segments => {}
                b"." => {}
                b".." => drop(kept.pop()),
                segment => kept.push(segment),
            }
        }
        kept.join(&b'/')
    }
}

/// Drops empty segments, `.` and `;parameters`; with `dots`, also resolves `..`.
fn tidy(path: &[u8], dots: bool) -> Vec<u8> {
    let mut tidied = Vec::with_capacity(path.len());
    for segment in path.split(|b| matches!(b, b'/' | b'\\')) {
        match segment.split(|&b| b == b';').next().unwrap_or_default() {
            b"" | b"." => {}
            b".." if dots => tidied.truncate(tidied.iter().rposition(|&b| b == b'/').unwrap_or(0)),
            segment => {
                tidied.push(b'/');
                tidied.extend_from_slice(segment);
            }
        }
    }
    tidied
}
