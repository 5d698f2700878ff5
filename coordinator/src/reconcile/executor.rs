//! Carries a plan's steps out. Nothing is decided here, and a write that finds its object changed is not resent.

use std::sync::Arc;

use drainwell_core::compat::LAST_DOWNSCALE;
use drainwell_core::workloads::rollout::SIZED_FOR;
use drainwell_core::{DrainEdit, Kind, ObjectVersion, Step, VolumeClaims};
use drainwell_protocol::hooks::Orders;
use drainwell_protocol::keys;
use drainwell_protocol::token::Attachment;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::marks;
use crate::cache::{Cache, WorkloadKey, live, read};
use crate::clock::{self, Clock};
use crate::drain::OTHER_OWNER;
use crate::k8s::{ApiServer, Error, ObjectKind, WriteLimiter};
use crate::pods::{Answer, PodClient};

pub struct Executor {
    pub api: ApiServer,
    pub cache: Cache,
    pub pods: Arc<PodClient>,
    pub limiter: Arc<WriteLimiter>,
    pub clock: Clock,
}

/// What a step brought back, besides what it put in the cache.
pub enum Outcome {
    Done,
    /// It worked, but the cache will know only once a watch says so.
    Unseen,
    /// With the orders that it answers.
    Answer(Box<Answer>, Orders),
    Claims(VolumeClaims),
}

impl Executor {
    pub async fn read_live(&self, group: &[WorkloadKey]) -> Result<(), Error> {
        let _permit = self.limiter.acquire().await;
        live::read_group(&self.api, &self.cache, group).await
    }

    /// `owner` is the workload's UID. `attachment` goes with a call.
    pub async fn take(
        &self,
        key: &WorkloadKey,
        owner: &str,
        step: &Step,
        attachment: &Attachment,
    ) -> Result<Outcome, Error> {
        let namespace = &key.namespace;
        let _permit = if matches!(step, Step::Call { .. }) { None } else { Some(self.limiter.acquire().await) };
        match step {
            Step::Call { pod, claims } => {
                let answer = self.pods.call(&self.cache, key, pod, claims, Some(attachment)).await;
                Ok(Outcome::Answer(Box::new(answer), attachment.hooks.clone()))
            }
            Step::Mark { pod, change, marks } => {
                let cached = self.cache.lock().namespace(namespace).pod(&pod.name).cloned();
                let facts = cached.ok_or_else(|| Error::Behind(pod.name.clone()))?;
                let patch = marks::patch(&facts, *change, marks, self.clock.now());
                self.patch(namespace, ObjectKind::Pod, pod, "", patch).await
            }
            Step::Rekey { pod } => {
                let patch = json!({"metadata": {"annotations": {keys::PUBLIC_KEY: self.pods.public_key()}}});
                self.patch(namespace, ObjectKind::Pod, pod, "", patch).await
            }
            Step::Rehearsal { pod, record } => {
                self.patch(namespace, ObjectKind::Pod, pod, "", marks::rehearsal(record)).await
            }
            Step::Delete { pod } => {
                let deleted = self.api.delete(&ObjectKind::Pod.path(namespace, &pod.name), pod).await?;
                self.cache.lock().refresh(namespace, ObjectKind::Pod, read::object(ObjectKind::Pod, &deleted)?);
                Ok(Outcome::Unseen)
            }
            Step::Scale { workload, replicas } => {
                let scale = self.api.scale(&key.path(), workload, *replicas).await?;
                self.cache.lock().scaled(key, workload, scale.resource_version().unwrap_or_default(), *replicas);
                Ok(Outcome::Done)
            }
            Step::ReadClaims { names } => {
                live::read_claims(&self.api, namespace, names.clone(), self.clock.now()).await.map(Outcome::Claims)
            }
            Step::Disown { claim, pod_uid } => {
                let path = ObjectKind::Claim.path(namespace, &claim.name);
                let mut owners = self.api.get(&path).await?.metadata.owner_references.unwrap_or_default();
                owners.retain(|owner| owner.uid != *pod_uid);
                self.api.patch_seen(&path, claim, json!({"metadata": {"ownerReferences": owners}})).await?;
                Ok(Outcome::Done)
            }
            Step::CreateDrain { replicas } => self.create_drain(key, owner, *replicas, false).await,
            Step::RestoreDrain { replicas, cancelled } => self.create_drain(key, owner, *replicas, *cancelled).await,
            Step::EditDrain { drain, edit } => self.edit(key, owner, drain, *edit).await,
            Step::WriteBack { replicas } => self.write_back(key, *replicas).await,
            Step::NoteDownscale { workload, at } => {
                let patch = json!({"metadata": {"annotations": {LAST_DOWNSCALE: clock::format(*at)}}});
                self.patch(namespace, ObjectKind::Workload(key.kind), workload, "", patch).await
            }
            Step::FinishUpdate { workload, revision } => {
                let patch = json!({"status": {"currentRevision": revision}});
                self.patch(namespace, ObjectKind::Workload(key.kind), workload, "/status", patch).await
            }
            Step::ResizeStable { set, replicas } => {
                let annotations = json!({SIZED_FOR: replicas.to_string()});
                let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}});
                self.patch(namespace, ObjectKind::ReplicaSet, set, "", patch).await
            }
        }
    }

    async fn create_drain(
        &self,
        key: &WorkloadKey,
        owner: &str,
        replicas: u32,
        cancelled: bool,
    ) -> Result<Outcome, Error> {
        let mut metadata = ownership(key, owner);
        metadata["name"] = key.drain_name().into();
        let drain = json!({
            "apiVersion": ObjectKind::Drain.resource().api_version,
            "kind": "Drain",
            "metadata": metadata,
            "spec": {"replicas": replicas, "cancelled": cancelled},
        });
        self.api.create(&ObjectKind::Drain.collection(&key.namespace), drain).await.map(|_| Outcome::Unseen)
    }

    async fn edit(
        &self,
        key: &WorkloadKey,
        owner: &str,
        drain: &ObjectVersion,
        edit: DrainEdit,
    ) -> Result<Outcome, Error> {
        let (part, patch) = match edit {
            DrainEdit::Cancelled(cancelled) => ("", json!({"spec": {"cancelled": cancelled}})),
            DrainEdit::Replicas(replicas) | DrainEdit::ForgetEarlierSize(replicas) => {
                ("", json!({"spec": {"replicas": replicas}}))
            }
            DrainEdit::TurnUntil(until) => ("/status", json!({"status": {"turnUntil": clock::format(until)}})),
            DrainEdit::Adopt => ("", json!({"metadata": ownership(key, owner)})),
            DrainEdit::Delete => return self.api.delete(&key.drain_path(), drain).await.map(|_| Outcome::Unseen),
        };
        self.patch(&key.namespace, ObjectKind::Drain, drain, part, patch).await
    }

    async fn write_back(&self, key: &WorkloadKey, replicas: u32) -> Result<Outcome, Error> {
        let reading = self.cache.lock().reading(key).cloned();
        let Some((reading, path)) = reading.as_ref().and_then(|it| Some((it, it.path.as_ref()?))) else {
            return Ok(Outcome::Unseen);
        };
        self.api
            .patch_seen(&format!("{path}/status"), &reading.seen, json!({"status": {"replicas": replicas}}))
            .await?;
        let reading = reading.again(&self.api).await?;
        let is_kept = reading.scale.as_ref().is_ok_and(|scale| scale.status_replicas == replicas);
        self.cache.lock().set_reading(key, reading);
        if is_kept { Ok(Outcome::Done) } else { Err(Error::NotKept("status.replicas")) }
    }

    async fn patch(
        &self,
        namespace: &str,
        class: ObjectKind,
        seen: &ObjectVersion,
        part: &str,
        patch: Value,
    ) -> Result<Outcome, Error> {
        live::patch(&self.api, &self.cache, namespace, class, seen, part, patch).await?;
        Ok(Outcome::Done)
    }
}

/// The metadata that makes a Drain this workload's.
fn ownership(key: &WorkloadKey, uid: &str) -> Value {
    if key.kind == Kind::Other {
        return json!({"labels": {OTHER_OWNER: "true"}});
    }
    let resource = ObjectKind::Workload(key.kind).resource();
    let (version, kind) = (resource.api_version, resource.kind);
    json!({"ownerReferences": [{"apiVersion": version, "kind": kind, "name": key.name, "uid": uid, "controller": true}]})
}
