//! The watches that fill the cache.

use std::collections::BTreeSet;
use std::fmt::Debug;

use drainwell_core::Kind;
use drainwell_core::config::ENABLED;
use drainwell_protocol::keys;
use futures::StreamExt;
use futures::future::join_all;
use kube::core::{Expression, Selector};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::task::AbortHandle;

use super::namespace::Origin;
use super::{Cache, WorkloadKey};
use crate::cache::read::node::{self, NodeObject};
use crate::cache::read::pod::PodObject;
use crate::cache::read::{self, Object, selector};
use crate::k8s::watch::{RetryingWatch, changes};
use crate::k8s::{ApiObject, ApiServer, ObjectKind, PAGE};

/// For each page, etcd counts all that follow it, so small pages make a long list slow. Large ones raise the peak of
/// memory, since the client holds a page's text twice.
const POD_PAGE: u32 = 300;

/// The kinds that exist wherever Drainwell is installed.
const BUILT_IN: [ObjectKind; 7] = [
    ObjectKind::Workload(Kind::StatefulSet),
    ObjectKind::Workload(Kind::Deployment),
    ObjectKind::ReplicaSet,
    ObjectKind::Pod,
    ObjectKind::Drain,
    ObjectKind::Service,
    ObjectKind::Budget,
];

/// The label selector of the pods, and so the ReplicaSets, that have the sidecar.
pub fn enabled() -> Expression {
    Expression::In(keys::ENABLED.to_owned(), enabled_values())
}

fn enabled_values() -> BTreeSet<String> {
    ENABLED.iter().map(ToString::to_string).collect()
}

/// Where to list and watch: in each of these namespaces, or with none given, once in all.
pub fn scopes(namespaces: &[String]) -> Vec<Option<String>> {
    if namespaces.is_empty() { vec![None] } else { namespaces.iter().cloned().map(Some).collect() }
}

/// Starts the watches that every replica keeps. They count as unsynced at once, and end when the future is dropped.
pub fn start_all(api: &ApiServer, cache: &Cache, namespaces: &[String]) -> impl Future<Output = ()> + use<> {
    let scopes = scopes(namespaces);
    let mut reflectors = Vec::new();
    for class in BUILT_IN {
        let labels = if matches!(class, ObjectKind::ReplicaSet | ObjectKind::Pod) {
            enabled().to_string()
        } else {
            String::new()
        };
        for scope in &scopes {
            reflectors.push(Reflector::start(api, cache, class, scope.as_deref(), &labels, None));
        }
    }
    if namespaces.is_empty() {
        reflectors.push(Reflector::start(api, cache, ObjectKind::Node, None, "", None));
        let interruptions = Reflector::start(api, cache, ObjectKind::Event, None, "", None);
        // Nothing waits for these, since some clusters keep their Events in a store that is slow or down.
        cache.lock().unsynced.remove(&interruptions.number);
        reflectors.push(interruptions);
    }
    let zone_budgets = cache.lock().options.grafana.then_some(ObjectKind::ZoneBudget);
    let mut optional = Vec::new();
    for class in [ObjectKind::Workload(Kind::Rollout), ObjectKind::Experiment].into_iter().chain(zone_budgets) {
        let waiting = unsynced(cache, format!("the definition of {}", class.resource().plural));
        optional.push(while_defined(api.clone(), cache.clone(), class, scopes.clone(), waiting));
    }
    async move {
        join_all(optional).await;
        drop(reflectors);
    }
}

/// Watches a custom kind whenever its definition is installed.
async fn while_defined(api: ApiServer, cache: Cache, class: ObjectKind, scopes: Vec<Option<String>>, waiting: u64) {
    let resource = class.resource();
    let name = format!("{}.{}", resource.plural, resource.group);
    let mut definitions =
        changes(api.api::<ApiObject<IgnoredAny, IgnoredAny>>(&ObjectKind::Definition.resource(), None), &name);
    let mut reflectors = Vec::new();
    while let Some(is_defined) = definitions.next().await.map(|definition| definition.is_some()) {
        if !is_defined {
            reflectors.clear();
        } else if reflectors.is_empty() {
            reflectors
                .extend(scopes.iter().map(|scope| Reflector::start(&api, &cache, class, scope.as_deref(), "", None)));
            if class == ObjectKind::Workload(Kind::Rollout) {
                reflectors.extend(scopes.iter().map(|scope| Reflector::argo_sets(&api, &cache, scope.as_deref())));
            }
        }
        cache.update(|store| store.unsynced.remove(&waiting));
    }
}

/// Notes a watch as unsynced, and gives it its number.
fn unsynced(cache: &Cache, what: String) -> u64 {
    let mut store = cache.lock();
    store.reflectors += 1;
    let number = store.reflectors;
    store.unsynced.insert(number, what);
    number
}

/// A running watch. Dropping it ends the watch and forgets what it delivered; the cache must not be locked then.
pub struct Reflector {
    number: u64,
    class: ObjectKind,
    cache: Cache,
    task: AbortHandle,
}

impl Reflector {
    /// The workload's pods that lack Drainwell's label, which no other watch delivers, and a Deployment's ReplicaSets.
    pub fn unlabelled(api: &ApiServer, cache: &Cache, key: &WorkloadKey, selector: &Selector) -> Vec<Self> {
        let labels = selector::and(selector, Expression::NotIn(keys::ENABLED.to_owned(), enabled_values()));
        let classes =
            [ObjectKind::Pod].into_iter().chain((key.kind == Kind::Deployment).then_some(ObjectKind::ReplicaSet));
        classes.map(|class| Self::start(api, cache, class, Some(&key.namespace), &labels, Some(key.clone()))).collect()
    }

    /// Argo's ReplicaSets that lack the label: a Rollout's from before its opt-in, and an Experiment's, which do not
    /// get their template's labels.
    fn argo_sets(api: &ApiServer, cache: &Cache, namespace: Option<&str>) -> Self {
        let unlabelled = Expression::NotIn(keys::ENABLED.to_owned(), enabled_values());
        let labels = format!("{},{unlabelled}", read::related::ARGO_HASH);
        Self::start(api, cache, ObjectKind::ReplicaSet, namespace, &labels, None)
    }

    pub fn is_synced(&self) -> bool {
        !self.cache.lock().unsynced.contains_key(&self.number)
    }

    fn start(
        api: &ApiServer,
        cache: &Cache,
        class: ObjectKind,
        namespace: Option<&str>,
        labels: &str,
        key: Option<WorkloadKey>,
    ) -> Self {
        let resource = class.resource();
        let number = unsynced(cache, format!("{} in {}", resource.plural, namespace.unwrap_or("all namespaces")));
        let (config, filled) = (watcher::Config::default().labels(labels).page_size(PAGE), cache.clone());
        let task = match class {
            ObjectKind::Pod => {
                let events = RetryingWatch::<PodObject>::new(api.api(&resource, namespace), config.page_size(POD_PAGE));
                tokio::spawn(fill(filled, class, number, events, |_, pod| Ok(read::pod(pod)), key))
            }
            ObjectKind::Node => {
                let events = RetryingWatch::<NodeObject>::new(api.api(&resource, namespace), config);
                tokio::spawn(fill(filled, class, number, events, |_, it| Ok(node::node(it)), key))
            }
            ObjectKind::Event => {
                let events =
                    RetryingWatch::new(Api::namespaced(api.0.clone(), "default"), config.fields(node::INTERRUPTIONS));
                tokio::spawn(fill(filled, class, number, events, |_, it| Ok(node::interruption(it)), key))
            }
            _ => {
                let events = RetryingWatch::new(api.api(&resource, namespace), config);
                tokio::spawn(fill(filled, class, number, events, read::object, key))
            }
        };
        let task = task.abort_handle();
        Self { number, class, cache: cache.clone(), task }
    }
}

impl Drop for Reflector {
    fn drop(&mut self) {
        self.task.abort();
        self.cache.update(|store| {
            store.unsynced.remove(&self.number);
            store.forget_watch(self.class, self.number);
        });
    }
}

async fn fill<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static>(
    cache: Cache,
    class: ObjectKind,
    reflector: u64,
    mut events: RetryingWatch<K>,
    read: fn(ObjectKind, &K) -> Result<Object, serde_json::Error>,
    waiting: Option<WorkloadKey>,
) {
    let mut origin = Origin { reflector, list: 0 };
    loop {
        let (object, listed, deleted) = match events.next().await {
            Event::Init => {
                origin.list = cache.lock().begin_list();
                continue;
            }
            Event::InitDone => {
                cache.update(|store| {
                    store.sweep(class, origin);
                    store.unsynced.remove(&reflector);
                    store.dirty.extend(waiting.clone());
                });
                continue;
            }
            Event::InitApply(object) => (object, true, false),
            Event::Apply(object) => (object, false, false),
            Event::Delete(object) => (object, false, true),
        };
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let read = read(class, &object);
        cache.update(|store| match read {
            Ok(object) if !deleted => store.apply(&namespace, class, object, origin, listed),
            Ok(last) => {
                store.refresh(&namespace, class, last);
                store.remove(&namespace, class, &name, reflector);
            }
            Err(error) => {
                tracing::warn!(?class, namespace, name, %error, "cannot read an object; leaving it out");
                store.remove(&namespace, class, &name, reflector);
            }
        });
    }
}
