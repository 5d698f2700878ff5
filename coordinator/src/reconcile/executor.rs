//! Carries a plan's steps out. Nothing is decided here, and a write that finds its object changed is not resent.

use std::sync::Arc;

use drainwell_core::compat::LAST_DOWNSCALE;
use drainwell_core::workloads::rollout::SIZED_FOR;
use drainwell_core::{DrainEdit, End, Kind, ObjectVersion, Step, VolumeClaims};
use drainwell_protocol::hooks::HookRequest;
use drainwell_protocol::keys;
use drainwell_protocol::token::ExtraClaims;
use futures::future::try_join_all;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::annotations;
use crate::cache::{Cache, WorkloadKey, live, read};
use crate::clock::{self, Clock};
use crate::drain::OTHER_OWNER;
use crate::k8s::{ApiServer, Error, ObjectKind, WriteLimiter};
use crate::pods::{Answer, PodClient};
use crate::status::{Reporter, Subject};

/// No key of the policy, so it has a prefix of its own.
const NUDGED: &str = "retry.drainwell.dev/at";

pub struct Executor {
    pub api: ApiServer,
    pub cache: Cache,
    pub pods: Arc<PodClient>,
    pub limiter: Arc<WriteLimiter>,
    pub reporter: Arc<Reporter>,
    pub clock: Clock,
}

/// What a step brought back, besides what it put in the cache.
pub enum StepOutcome {
    Done,
    /// It worked, but the cache will know only once a watch says so.
    Unseen,
    /// With the hook request that it answers.
    Answer(Box<Answer>, HookRequest),
    Claims(VolumeClaims),
    /// These zones have been read from the API server.
    ReadLive(Vec<WorkloadKey>),
    /// A pod's end has been announced and counted.
    Reported,
    /// The pod was not let go undrained, since nothing will replace it.
    NamespaceIsGoing,
}

impl Executor {
    /// Reads the pods too, of the zones in `with_pods`.
    pub async fn read_live(&self, group: &[WorkloadKey], with_pods: &[WorkloadKey]) -> Result<(), Error> {
        let _permit = self.limiter.acquire().await;
        try_join_all(with_pods.iter().map(|key| live::read_pods(&self.api, &self.cache, key))).await?;
        live::read_group(&self.api, &self.cache, group).await
    }

    /// `owner` is the workload's UID. `extra_claims` goes with a call.
    pub async fn take(
        &self,
        subject: &Subject,
        owner: &str,
        step: &Step,
        extra_claims: &ExtraClaims,
    ) -> Result<StepOutcome, Error> {
        let (key, namespace) = (&subject.key, &subject.key.namespace);
        let is_write = step.call().is_none() && !matches!(step, Step::Report(_));
        let _permit = if is_write { Some(self.limiter.acquire().await) } else { None };
        match step {
            Step::Notify { rests_on_workload: true, .. } if self.is_going(namespace).await? => {
                Ok(StepOutcome::NamespaceIsGoing)
            }
            Step::Report(end) => self.report(subject, owner, end).await,
            Step::Call { pod, claims } | Step::Notify { pod, claims, .. } => {
                let answer = self.pods.call(&self.cache, key, pod, claims, Some(extra_claims)).await;
                Ok(StepOutcome::Answer(Box::new(answer), extra_claims.hooks.clone()))
            }
            Step::Mark { pod, change, annotations } => {
                let cached = self.cache.lock().namespace(namespace).pod(&pod.name).cloned();
                let facts = cached.ok_or_else(|| Error::Behind(pod.name.clone()))?;
                let patch = annotations::patch(&facts, *change, annotations, self.clock.now());
                self.patch(namespace, ObjectKind::Pod, pod, "", patch).await
            }
            Step::Rekey { pod } => {
                let patch = json!({"metadata": {"annotations": {keys::PUBLIC_KEY: self.pods.public_key()}}});
                self.patch(namespace, ObjectKind::Pod, pod, "", patch).await
            }
            Step::Rehearsal { pod, record } => {
                self.patch(namespace, ObjectKind::Pod, pod, "", annotations::rehearsal(record)).await
            }
            Step::Delete { pod } => {
                let deleted = self.api.delete(&ObjectKind::Pod.path(namespace, &pod.name), pod).await?;
                self.cache.lock().refresh(namespace, ObjectKind::Pod, read::object(ObjectKind::Pod, &deleted)?);
                Ok(StepOutcome::Unseen)
            }
            Step::Scale { workload, replicas } => {
                let scale = self.api.scale(&key.path(), workload, *replicas).await?;
                self.cache.lock().scaled(key, workload, scale.resource_version().unwrap_or_default(), *replicas);
                Ok(StepOutcome::Done)
            }
            Step::ReadClaims { names } => {
                live::read_claims(&self.api, namespace, names.clone(), self.clock.now()).await.map(StepOutcome::Claims)
            }
            Step::Disown { claim, pod_uid } => {
                let path = ObjectKind::Claim.path(namespace, &claim.name);
                let mut owners = self.api.get(&path).await?.metadata.owner_references.unwrap_or_default();
                owners.retain(|owner| owner.uid != *pod_uid);
                self.api.patch_if_unchanged(&path, claim, json!({"metadata": {"ownerReferences": owners}})).await?;
                Ok(StepOutcome::Done)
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
            // The status is all that the coordinator may write of a StatefulSet, and a write to it takes annotations too.
            Step::NudgeStatefulSet { workload } => {
                self.patch(namespace, ObjectKind::Workload(key.kind), workload, "/status", self.nudge()).await
            }
            Step::NudgeReplicaSet { set } => self.patch(namespace, ObjectKind::ReplicaSet, set, "", self.nudge()).await,
            Step::ResizeStable { set, replicas } => {
                let annotations = json!({SIZED_FOR: replicas.to_string()});
                let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}});
                self.patch(namespace, ObjectKind::ReplicaSet, set, "", patch).await
            }
        }
    }

    fn nudge(&self) -> Value {
        json!({"metadata": {"annotations": {NUDGED: clock::format(self.clock.now())}}})
    }

    async fn is_going(&self, namespace: &str) -> Result<bool, Error> {
        Ok(self.api.namespace(namespace).await?.metadata.deletion_timestamp.is_some())
    }

    async fn report(&self, subject: &Subject, owner: &str, end: &End) -> Result<StepOutcome, Error> {
        let has_ended = !end.is_unseen || {
            let _permit = self.limiter.acquire().await;
            live::is_gone(&self.api, &self.cache, &subject.key, owner, end.id()).await?
        };
        if has_ended {
            self.reporter.end(subject, end).await?;
        }
        Ok(if has_ended { StepOutcome::Reported } else { StepOutcome::Done })
    }

    /// The metadata that makes a Drain this workload's. With its namespace as a second owner, it outlives the workload.
    async fn ownership(&self, key: &WorkloadKey, uid: &str) -> Result<Value, Error> {
        if key.kind == Kind::Other {
            return Ok(json!({"labels": {OTHER_OWNER: "true"}}));
        }
        let (resource, namespace) =
            (ObjectKind::Workload(key.kind).resource(), self.api.namespace(&key.namespace).await?);
        Ok(json!({"ownerReferences": [
            {"apiVersion": resource.api_version, "kind": resource.kind, "name": key.name, "uid": uid, "controller": true},
            {"apiVersion": "v1", "kind": "Namespace", "name": key.namespace, "uid": namespace.uid()},
        ]}))
    }

    async fn create_drain(
        &self,
        key: &WorkloadKey,
        owner: &str,
        replicas: u32,
        cancelled: bool,
    ) -> Result<StepOutcome, Error> {
        let mut metadata = self.ownership(key, owner).await?;
        metadata["name"] = key.drain_name().into();
        let drain = json!({
            "apiVersion": ObjectKind::Drain.resource().api_version,
            "kind": "Drain",
            "metadata": metadata,
            "spec": {"replicas": replicas, "cancelled": cancelled},
        });
        self.api.create(&ObjectKind::Drain.collection(&key.namespace), drain).await.map(|_| StepOutcome::Unseen)
    }

    async fn edit(
        &self,
        key: &WorkloadKey,
        owner: &str,
        drain: &ObjectVersion,
        edit: DrainEdit,
    ) -> Result<StepOutcome, Error> {
        let (part, patch) = match edit {
            DrainEdit::Cancelled(cancelled) => ("", json!({"spec": {"cancelled": cancelled}})),
            DrainEdit::Replicas(replicas) => ("", json!({"spec": {"replicas": replicas}})),
            DrainEdit::ForgetEarlierSize { replicas, pods } => {
                live::confirm_pods(&self.api, &self.cache, key, pods).await?;
                ("", json!({"spec": {"replicas": replicas}}))
            }
            DrainEdit::TurnUntil(until) => ("/status", json!({"status": {"turnUntil": clock::format(until)}})),
            DrainEdit::Adopt => ("", json!({"metadata": self.ownership(key, owner).await?})),
            DrainEdit::Renew(replicas) => {
                let spec = json!({"replicas": replicas, "cancelled": false});
                ("", json!({"metadata": self.ownership(key, owner).await?, "spec": spec}))
            }
            DrainEdit::Delete => return self.api.delete(&key.drain_path(), drain).await.map(|_| StepOutcome::Unseen),
        };
        self.patch(&key.namespace, ObjectKind::Drain, drain, part, patch).await
    }

    async fn write_back(&self, key: &WorkloadKey, replicas: u32) -> Result<StepOutcome, Error> {
        let reading = self.cache.lock().reading(key).cloned();
        let Some((reading, path)) = reading.as_ref().and_then(|it| Some((it, it.path.as_ref()?))) else {
            return Ok(StepOutcome::Unseen);
        };
        self.api
            .patch_if_unchanged(
                &format!("{path}/status"),
                &reading.object_version,
                json!({"status": {"replicas": replicas}}),
            )
            .await?;
        let reading = reading.again(&self.api).await?;
        let is_kept = reading.scale.as_ref().is_ok_and(|scale| scale.status_replicas == replicas);
        self.cache.lock().set_reading(key, reading);
        if is_kept { Ok(StepOutcome::Done) } else { Err(Error::NotKept("status.replicas")) }
    }

    async fn patch(
        &self,
        namespace: &str,
        class: ObjectKind,
        object_version: &ObjectVersion,
        part: &str,
        patch: Value,
    ) -> Result<StepOutcome, Error> {
        live::patch(&self.api, &self.cache, namespace, class, object_version, part, patch).await?;
        Ok(StepOutcome::Done)
    }
}
