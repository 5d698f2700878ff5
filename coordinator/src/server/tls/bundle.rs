//! Tells the API server which certificates to trust, through `caBundle` in the two webhook configurations.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::Error;
use crate::cache::read::items;
use crate::k8s::watch::changes;

pub struct Configurations {
    client: Client,
    name: String,
}

/// The configurations that exist, as read. One that is missing is not an error: removing them is the way out of an outage.
pub struct Read(Vec<(Api<DynamicObject>, DynamicObject)>);

impl Configurations {
    pub fn new(client: &Client, name: &str) -> Self {
        Self { client: client.clone(), name: name.to_owned() }
    }

    pub fn changes(&self) -> BoxStream<'static, ()> {
        let mutating = changes(Api::<MutatingWebhookConfiguration>::all(self.client.clone()), &self.name);
        let validating = changes(Api::<ValidatingWebhookConfiguration>::all(self.client.clone()), &self.name);
        stream::select(mutating.map(drop), validating.map(drop)).boxed()
    }

    pub async fn read(&self) -> Result<Read, Error> {
        let mut found = Vec::new();
        for kind in [
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        ] {
            let api = Api::all_with(self.client.clone(), &kind);
            let object = api.get_opt(&self.name).await.map_err(Error::api("read a webhook configuration"))?;
            found.extend(object.map(|object| (api, object)));
        }
        Ok(Read(found))
    }

    /// Writes `bundle` wherever it is not yet, and says whether it had to.
    pub async fn publish(&self, read: &Read, bundle: &str) -> Result<bool, Error> {
        let bundle = BASE64_STANDARD.encode(bundle);
        let params = PatchParams { field_manager: Some("drainwell".to_owned()), ..PatchParams::default() };
        let mut rewritten = false;
        for (api, object) in &read.0 {
            let stale: Vec<_> = items(&object.data["webhooks"])
                .filter(|webhook| webhook["clientConfig"]["caBundle"] != *bundle)
                .map(|webhook| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}}))
                .collect();
            if !stale.is_empty() {
                let patch =
                    json!({"metadata": {"resourceVersion": object.metadata.resource_version}, "webhooks": stale});
                api.patch(&self.name, &params, &Patch::Strategic(patch)).await.map_err(Error::api("write caBundle"))?;
                rewritten = true;
            }
        }
        Ok(rewritten)
    }
}
