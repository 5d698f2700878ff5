//! Drives an application's own prepare endpoints, which have neither epoch nor seal, so that they look like a sidecar.

use std::time::Duration;

use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::Claims;

use crate::Time;
use crate::time::millis;

/// A timestamp of this size is in milliseconds: in seconds it would be past the year 5000.
const MILLISECONDS: u64 = 100_000_000_000;
/// How far ahead a pod's clock may be before its timestamp is refused.
const SKEW: Duration = Duration::from_secs(5);
const PATH_LIMIT: usize = 1024;

/// An endpoint at the pod's own address.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub port: u16,
    /// Starts with `/`, and may end in a query.
    pub path: String,
}

impl Url {
    /// Reads `http://pod:8080/path`. The host stands for the pod, whatever it says.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let rest = text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"));
        let (_, rest) = rest.ok_or("must be a plain HTTP URL, such as http://pod:8080/prepare")?;
        let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if host.contains('@') {
            return Err("must not hold a user name or password, since no credentials are sent".to_owned());
        }
        let port = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map(|(_, port)| Self::port(port));
        Ok(Self { port: port.transpose()?.unwrap_or(80), path: Self::path(path)? })
    }

    pub(crate) fn port(text: &str) -> Result<u16, String> {
        text.parse().ok().filter(|port| *port > 0).ok_or_else(|| "needs a port number from 1 to 65535".to_owned())
    }

    pub(crate) fn path(text: &str) -> Result<String, String> {
        if text.len() > PATH_LIMIT || !text.chars().all(|c| c.is_ascii_graphic() && !matches!(c, '#' | '\\')) {
            return Err(format!("needs a path of at most {PATH_LIMIT} characters, with no space, '#' or backslash"));
        }
        Ok(format!("/{}", text.trim_start_matches('/')))
    }
}

/// The state of a pod whose delayed endpoint answered a POST with `timestamp`.
/// `wall` is the coordinator's wall clock: here, and only here, two nodes' clocks are compared.
pub fn draining(claims: &Claims, timestamp: u64, wall: Time) -> Result<Status, String> {
    if timestamp == 0 {
        return Err("its answer has no timestamp".to_owned());
    }
    if timestamp >= MILLISECONDS {
        return Err(format!("its timestamp {timestamp} is in milliseconds, not seconds"));
    }
    if Time::from_secs(timestamp) > wall + SKEW {
        return Err(format!("its timestamp {timestamp} is in the future"));
    }
    // The timestamp is rounded down, so ingest may have run until the end of that second.
    let elapsed_ms = millis(wall.since(Time::from_secs(timestamp + 1)));
    Ok(Status { timestamp, elapsed_ms, ..in_state(claims, State::Draining) })
}

/// The state that a pod is taken to have after a call that went through.
pub fn in_state(claims: &Claims, state: State) -> Status {
    Status { state, epoch: claims.epoch, restarts: claims.restarts, held: claims.held, ..Status::default() }
}

/// Whether a seal may go on to the marker endpoint, given the timestamp that was just read again.
pub fn may_seal(claims: &Claims, status: &Status) -> bool {
    status.elapsed_ms >= claims.delay_ms
}

#[cfg(test)]
mod tests {
    use drainwell_protocol::token::Action;

    use super::*;

    const NOW: u64 = 1_800_000_000;

    fn claims(delay_ms: u64) -> Claims {
        Claims { uid: "a".to_owned(), epoch: 1, action: Action::Seal, delay_ms, restarts: 0, held: false }
    }

    #[test]
    fn a_url_gives_its_port_and_path_and_never_its_host() {
        let urls = [
            ("http://pod/ingester/prepare", 80, "/ingester/prepare"),
            ("HTTP://example.com:3200/a?b=c", 3200, "/a?b=c"),
            ("http://[::1]/a", 80, "/a"),
            ("http://[::1]:81//a", 81, "/a"),
            ("http://pod:8080", 8080, "/"),
            ("http://pod?a=b:1", 80, "/?a=b:1"),
        ];
        for (text, port, path) in urls {
            assert_eq!(Url::parse(text), Ok(Url { port, path: path.to_owned() }));
        }
    }

    #[test]
    fn a_url_that_cannot_be_called_as_written_is_refused() {
        let long = format!("http://pod/{}", "a".repeat(PATH_LIMIT));
        let urls = ["pod:80/a", "https://pod/a", "http://pod:0/", "http://pod:web/", "http://me:pw@pod:80/"];
        for text in urls.into_iter().chain(["http://pod/a b", "http://pod/a#b", "http://pod/a\r\nb: c", &long]) {
            assert!(Url::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_timestamp_that_is_missing_in_milliseconds_or_in_the_future_is_refused() {
        for (timestamp, why) in [(0, "no timestamp"), (NOW * 1000, "milliseconds"), (NOW + 6, "future")] {
            assert!(draining(&claims(0), timestamp, Time::from_secs(NOW)).unwrap_err().contains(why));
        }
        assert_eq!(draining(&claims(0), NOW + 5, Time::from_secs(NOW)).unwrap().elapsed_ms, 0);
    }

    #[test]
    fn a_seal_never_comes_before_the_whole_delay_and_at_most_a_second_after() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..10_000 {
            let (stopped, waited) = (NOW * 1000 + random.u64(..1000), random.u64(..5000));
            let claims = claims(random.u64(1..4000));
            let status = draining(&claims, stopped / 1000, Time(stopped + waited)).unwrap();
            let seals = may_seal(&claims, &status);
            assert!(if seals { waited >= claims.delay_ms } else { waited < claims.delay_ms + 1000 });
        }
    }
}
