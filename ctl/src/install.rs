//! Finds where Drainwell is installed, and whether a coordinator leads there.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::cluster::{Cluster, Error, Resource};

pub const LABEL: &str = "app.kubernetes.io/name=drainwell";
pub const VALIDATING: Resource = Resource::new("admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations");
pub const MUTATING: Resource = Resource::new("admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations");
pub const POLICIES: Resource = Resource::new("admissionregistration.k8s.io", "v1", "validatingadmissionpolicies");
/// Of the coordinator's Deployment and its Lease.
pub const NAME: &str = "drainwell";
const LEASES: Resource = Resource::new("coordination.k8s.io", "v1", "leases");

pub struct Install {
    pub namespace: String,
    /// The name of its two webhook configurations.
    pub webhooks: String,
    /// The namespaces that it watches, each as a list takes it.
    pub scopes: Vec<Option<String>>,
}

impl Install {
    pub async fn all(cluster: &Cluster) -> Result<Vec<Self>, Error> {
        let read = |configuration: &Value| {
            let gate = &configuration["webhooks"][0];
            let watched = gate["namespaceSelector"]["matchExpressions"][0]["values"].as_array();
            Some(Self {
                namespace: gate["clientConfig"]["service"]["namespace"].as_str()?.to_owned(),
                webhooks: configuration["metadata"]["name"].as_str()?.to_owned(),
                scopes: watched
                    .map_or(vec![None], |names| names.iter().map(|it| it.as_str().map(str::to_owned)).collect()),
            })
        };
        Ok(cluster.list(VALIDATING, None, LABEL).await?.iter().filter_map(read).collect())
    }
}

/// When a coordinator of this namespace last led, unless one does now.
pub async fn unled_since(cluster: &Cluster, namespace: &str) -> Result<Option<Timestamp>, Error> {
    let namespace = crate::target::name(namespace).map_err(Error::Answer)?;
    let lease = cluster.find_in(Some(&namespace), LEASES, NAME).await?.unwrap_or_default();
    Ok(last_led(&lease["spec"], cluster.now()))
}

fn last_led(lease: &Value, now: Timestamp) -> Option<Timestamp> {
    let renewed = lease["renewTime"].as_str().and_then(|time| time.parse().ok()).unwrap_or(Timestamp::UNIX_EPOCH);
    let lasts = SignedDuration::from_secs(lease["leaseDurationSeconds"].as_i64().unwrap_or(0));
    let is_held = lease["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty());
    (!is_held || now.duration_since(renewed) > lasts).then_some(renewed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_that_is_released_or_has_run_out_has_no_leader() {
        let renewed = "2026-03-02T10:00:00.000000Z";
        let at = |holder: Option<&str>, now: &str| {
            let lease = json!({"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 15});
            last_led(&lease, now.parse().unwrap())
        };
        assert_eq!(at(Some("a"), "2026-03-02T10:00:14Z"), None);
        assert_eq!(at(Some("a"), "2026-03-02T10:00:16Z"), renewed.parse().ok());
        assert_eq!(at(None, "2026-03-02T10:00:01Z"), renewed.parse().ok());
    }
}
