//! Wakes the driver when a Rollout or a ReplicaSet changes, as Argo's informers wake its controller.

use std::sync::mpsc::{self, Receiver};

use drainwell_tests::harness::{Api, client, runtime};
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use tokio::task::JoinHandle;

/// Watches until it is dropped, which also closes the channel.
pub struct Changes(JoinHandle<()>);

impl Changes {
    /// Changes that come during a pass amount to one message.
    pub fn watch(api: &Api) -> (Self, Receiver<()>) {
        let (client, namespace, (sender, receiver)) = (client(), api.namespace.clone(), mpsc::sync_channel(1));
        let watch = runtime().spawn(async move {
            let watches =
                [("argoproj.io", "v1alpha1", "Rollout"), ("apps", "v1", "ReplicaSet")].map(|(group, version, kind)| {
                    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
                    let objects = kube::Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource);
                    watcher(objects, watcher::Config::default()).default_backoff().boxed()
                });
            let mut events = futures::stream::select_all(watches);
            while events.next().await.is_some() {
                let _ = sender.try_send(());
            }
        });
        (Self(watch), receiver)
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        self.0.abort();
    }
}
