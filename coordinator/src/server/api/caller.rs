//! Who is calling and about what: a client that has only the caller's rights, and a workload with a well-formed name.

use drainwell_core::Kind;
use http::{HeaderMap, header};
use kube::config::AuthInfo;
use kube::{Client, Config};

use super::refusal::Refusal;
use crate::cache::WorkloadKey;
use crate::drain;

/// The other owners that have a path of their own. A custom resource's pods are reached by the name of their Drain.
const OTHER_KINDS: [&str; 4] = ["DaemonSet", "Job", "ReplicaSet", "Pod"];

/// Where the API server is and how to trust it, and nothing that could say who we are.
pub struct Anonymous(Config);

impl Anonymous {
    pub fn new(ours: &Config) -> Self {
        let mut config = ours.clone();
        config.auth_info = AuthInfo::default();
        config.headers.clear();
        Self(config)
    }

    pub fn client_for(&self, headers: &HeaderMap) -> Result<Client, Refusal> {
        let mut config = self.0.clone();
        config.auth_info.token = Some(bearer(headers).ok_or_else(Refusal::no_token)?.into());
        Ok(Client::try_from(config)?)
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub struct Target {
    pub namespace: String,
    pub kind: Kind,
    pub name: String,
}

impl Target {
    /// The names go into a URL, so anything that Kubernetes would not accept as one is refused here.
    pub fn parse(namespace: String, kinds: &str, name: String) -> Result<Self, Refusal> {
        let singular = kinds.strip_suffix(['s', 'S']).unwrap_or(kinds);
        let mut known = Kind::ALL.map(Kind::as_str).into_iter().chain(OTHER_KINDS).chain(["Drain"]);
        let kind = known.find(|kind| kind.eq_ignore_ascii_case(singular)).ok_or_else(Refusal::no_route)?;
        if namespace.len() > 63 || !is_label(&namespace) {
            return Err(Refusal::bad_name("namespace", &namespace));
        }
        if name.len() > 253 || !name.split('.').all(is_label) {
            return Err(Refusal::bad_name(kind, &name));
        }
        if let Some(kind) = Kind::parse(kind) {
            return Ok(Self { namespace, kind, name });
        }
        let drain = if kind == "Drain" { name } else { drain::name_after(kind, &name) };
        let WorkloadKey { namespace, kind, name } = WorkloadKey::of_drain(&namespace, &drain);
        Ok(Self { namespace, kind, name })
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.kind == Kind::Other { "Drain" } else { self.kind.as_str() };
        write!(f, "{kind} {}/{}", self.namespace, self.name)
    }
}

pub fn is_label(text: &str) -> bool {
    !text.is_empty()
        && text.trim_matches('-') == text
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kubernetes_names_get_into_a_url() {
        let parse = |namespace: &str, kind, name: &str| Target::parse(namespace.into(), kind, name.into());
        assert_eq!(parse("a-1", "StatefulSets", "b.c").unwrap().to_string(), "StatefulSet a-1/b.c");
        assert_eq!(parse("a", "rollout", "b").unwrap().kind, Kind::Rollout);
        assert_eq!(parse("a", "jobs", "b").unwrap().to_string(), "Drain a/job-b");
        assert_eq!(parse("a", "drains", "x.example.com-b").unwrap().to_string(), "Drain a/x.example.com-b");
        assert_eq!(parse("a", "drains", "rollout-b").unwrap().to_string(), "Rollout a/b");
        assert!(parse("a", "secrets", "b").is_err());
        for bad in ["", "..", "a/b", "a?watch=1", "a#", "A", "-a", "a b", "é", &"a".repeat(254)] {
            assert!(parse("a", "deployments", bad).is_err(), "{bad}");
            assert!(parse(bad, "deployments", "a").is_err(), "{bad}");
        }
    }

    #[test]
    fn a_token_must_be_there_and_be_a_bearer_token() {
        for (value, token) in [("Bearer a", Some("a")), ("bearer  a ", Some("a")), ("Bearer ", None), ("Basic a", None)]
        {
            let headers = HeaderMap::from_iter([(header::AUTHORIZATION, value.parse().unwrap())]);
            assert_eq!(bearer(&headers), token);
        }
    }

    #[test]
    fn our_own_credentials_are_left_behind() {
        let mut ours = Config::new("https://127.0.0.1:1".parse().unwrap());
        ours.auth_info.token_file = Some("/token".into());
        ours.auth_info.client_key = Some("/key".into());
        let Anonymous(config) = Anonymous::new(&ours);
        assert_eq!((config.auth_info.token_file, config.auth_info.client_key), (None, None));
    }
}
