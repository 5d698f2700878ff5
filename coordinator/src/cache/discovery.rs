//! Finds the API resource behind a kind as a user wrote it.

use std::collections::HashMap;
use std::sync::Arc;

use drainwell_core::Source;
use kube::api::{ApiResource, GroupVersionKind};
use kube::core::discovery::v2::{APIGroupDiscovery, APIResourceDiscovery};
use tokio::sync::Mutex;

use crate::k8s::{ApiServer, Error, in_time};

/// A kind and its group, as they were written.
type KindName = (String, Option<String>);

/// The kinds that sources have named, so that a thousand workloads need one discovery.
#[derive(Clone, Default)]
pub struct DiscoveryCache(Arc<Mutex<HashMap<KindName, ApiResource>>>);

impl DiscoveryCache {
    /// The inner error is the user's.
    pub async fn resolve(&self, api: &ApiServer, source: &Source) -> Result<Result<ApiResource, String>, Error> {
        let (mut known, name) = (self.0.lock().await, (source.kind.clone(), source.group.clone()));
        if let Some(resource) = known.get(&name) {
            return Ok(Ok(resource.clone()));
        }
        // kube's `Discovery` drops short names, so its lists are read directly.
        let mut groups = in_time(api.0.list_api_groups_aggregated()).await?.items;
        groups.extend(in_time(api.0.list_core_api_versions_aggregated()).await?.items);
        let found = choose(&groups, source);
        if let Ok(resource) = &found {
            known.insert(name, resource.clone());
        }
        Ok(found)
    }
}

fn choose(groups: &[APIGroupDiscovery], source: &Source) -> Result<ApiResource, String> {
    let found: Vec<_> = groups.iter().filter_map(|group| find_in(group, source)).collect();
    match found.as_slice() {
        [one] => Ok(one.clone()),
        [] => Err(format!("names the kind {}, and this cluster has no such kind with a /scale", source.kind)),
        [one, other, ..] => {
            Err(format!("is ambiguous; write {}.{} or {}.{}", one.kind, one.group, other.kind, other.group))
        }
    }
}

/// A group lists its preferred version first.
fn find_in(group: &APIGroupDiscovery, source: &Source) -> Option<ApiResource> {
    let name = group.metadata.as_ref().and_then(|metadata| metadata.name.as_deref()).unwrap_or_default();
    if source.group.as_ref().is_some_and(|wanted| wanted != name) {
        return None;
    }
    group.versions.iter().find_map(|version| {
        let resource =
            version.resources.iter().find(|resource| is_called(resource, &source.kind) && scales(resource))?;
        let kind = GroupVersionKind::gvk(name, version.version.as_ref()?, kind(resource)?);
        Some(ApiResource::from_gvk_with_plural(&kind, resource.resource.as_ref()?))
    })
}

fn kind(resource: &APIResourceDiscovery) -> Option<&String> {
    resource.response_kind.as_ref()?.kind.as_ref()
}

/// Accepts a kind, a plural or a short name, as kubectl does.
fn is_called(resource: &APIResourceDiscovery, word: &str) -> bool {
    let mut names = kind(resource).into_iter().chain(&resource.resource).chain(&resource.short_names);
    names.any(|name| name.eq_ignore_ascii_case(word))
}

fn scales(resource: &APIResourceDiscovery) -> bool {
    resource.subresources.iter().any(|sub| sub.subresource.as_deref() == Some("scale"))
}
