//! What Drainwell knows of each kind of workload. The rest of the core asks through [`Controller`].
//!
//! A new kind is a file here that implements that trait, with its lines in [`Kind`], [`PodLayout`] and
//! [`Workload::controller`] below.

mod deployment;
mod other_owner;
mod replica_set;
pub mod rollout;
mod spread;
mod stateful_set;
mod zone_update;

pub use other_owner::OtherOwner;
pub use replica_set::ReplicaSet;
pub use rollout::Rollout;
pub use stateful_set::StatefulSet;

use self::deployment::DeploymentController;
use self::other_owner::OtherController;
use self::rollout::RolloutController;
use self::stateful_set::StatefulSetController;
use crate::departure::Departure;
use crate::size::DesiredSize;
use crate::{Cause, Pod, Policy, Step, Time, Workload, WorkloadConfig};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    StatefulSet,
    Deployment,
    Rollout,
    /// The pods of any other owner, or one pod with none. Such a workload has the name of its Drain.
    Other,
}

impl Kind {
    /// The kinds whose objects are read, which leaves out [`Kind::Other`].
    pub const ALL: [Self; 3] = [Self::StatefulSet, Self::Deployment, Self::Rollout];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::StatefulSet => "StatefulSet",
            Self::Deployment => "Deployment",
            Self::Rollout => "Rollout",
            Self::Other => "Other",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(text))
    }
}

/// The part of a workload's snapshot that differs from kind to kind.
#[derive(Clone, Debug, PartialEq)]
pub enum PodLayout {
    /// A StatefulSet numbers its pods.
    Ordinals(StatefulSet),
    /// A Deployment keeps its pods in ReplicaSets, and so does a Rollout, which alone has `argo`.
    Sets { sets: Vec<ReplicaSet>, argo: Option<Rollout> },
    /// Pods whose owner is not read, or is gone.
    Other(OtherOwner),
}

impl Workload {
    pub fn kind(&self) -> Kind {
        match &self.layout {
            PodLayout::Ordinals(_) => Kind::StatefulSet,
            PodLayout::Sets { argo: None, .. } => Kind::Deployment,
            PodLayout::Sets { argo: Some(_), .. } => Kind::Rollout,
            PodLayout::Other(_) => Kind::Other,
        }
    }

    /// How messages name it: "StatefulSet ingester".
    pub(crate) fn title(&self) -> String {
        match self.kind() {
            Kind::Other => format!("Drain {}", self.name()),
            kind => format!("{} {}", kind.as_str(), self.name()),
        }
    }

    /// The name of its Drain, unless that would be too long for a name.
    pub(crate) fn drain_name(&self) -> String {
        match self.kind() {
            Kind::Other => self.name().to_owned(),
            kind => format!("{}-{}", kind.as_str().to_lowercase(), self.name()),
        }
    }

    /// The policy for whatever concerns one pod: its delay, its causes, and the limits on closing it.
    pub(crate) fn policy_of(&self, pod: &Pod) -> &Policy {
        &self.config_of(pod).policy
    }

    pub fn config_of(&self, pod: &Pod) -> &WorkloadConfig {
        match &self.layout {
            PodLayout::Other(owner) => owner.configs.get(pod.uid()).unwrap_or(&self.config),
            PodLayout::Ordinals(_) | PodLayout::Sets { .. } => &self.config,
        }
    }

    /// Whether a new leader must list the pods before it releases one. Its cache may still lack the last leader's
    /// releases, and it would then release other pods for the same surplus.
    pub fn needs_pods_listed(&self) -> bool {
        self.controller().counts_surplus()
    }

    /// `Some` for a StatefulSet.
    pub fn ordinals(&self) -> Option<&StatefulSet> {
        match &self.layout {
            PodLayout::Ordinals(spec) => Some(spec),
            PodLayout::Sets { .. } | PodLayout::Other(_) => None,
        }
    }

    pub(crate) fn controller(&self) -> Box<dyn Controller<'_> + '_> {
        let workload = self;
        match &self.layout {
            PodLayout::Ordinals(spec) => Box::new(StatefulSetController { workload, spec }),
            PodLayout::Sets { sets, argo: None } => Box::new(DeploymentController { workload, sets }),
            PodLayout::Sets { sets, argo: Some(status) } => Box::new(RolloutController { workload, sets, status }),
            PodLayout::Other(_) => Box::new(OtherController { workload }),
        }
    }
}

/// A model of the controller that owns one workload's pods.
///
/// Only the first two methods must be written. The defaults of the rest describe a controller whose pods are
/// interchangeable, and which has no peculiarity.
pub(crate) trait Controller<'a> {
    /// The pods that a scale-down or an update takes away, with why, in what order they can go and who deletes them.
    /// Where a limit lets only some of them drain, the earlier ones do.
    fn departures(&self, size: DesiredSize, group: &[Workload], now: Time) -> Vec<Departure<'a>>;

    /// The lowest `spec.replicas` at which the controller would remove only released pods.
    fn lowest_safe_size(&self, is_released: &dyn Fn(&Pod) -> bool) -> u32;

    /// Whether `replicas` is a size that somebody asked for. Otherwise it only counts the pods.
    fn has_size(&self) -> bool {
        true
    }

    /// Whether an update has pods left to replace, even if none of them is departing at this moment.
    fn has_pending_update(&self) -> bool {
        false
    }

    /// Whether only the size from before tells a scale-down's surplus from an update's, and a drain depends on that.
    fn needs_earlier_size(&self) -> bool {
        false
    }

    /// Names the pods among which Drainwell chooses, if any of them could be the surplus one in this pod's place.
    fn pool_of<'p>(&self, _pod: &'p Pod) -> Option<&'p str> {
        None
    }

    /// Whether any pods will do as the surplus, so that it is a count, and each release lowers it.
    fn counts_surplus(&self) -> bool {
        true
    }

    /// Whether it would put another pod just like this one in its place, since their pool has none too many.
    fn has_no_surplus_beside(&self, _pod: &Pod) -> bool {
        false
    }

    /// Whether the snapshot has pods that its copy of the controller has neither asked for nor counted. They may be a
    /// scale-up's, of which that copy has yet to hear.
    fn lags_its_pods(&self) -> bool {
        false
    }

    /// Why a declared scale-down cannot even begin.
    fn scale_down_obstacle(&self) -> Option<String> {
        None
    }

    /// The pods that a scale-down to `size` gives up and that are not there to be drained, the first to go first.
    fn missing_pods(&self, _size: u32) -> Vec<MissingPod> {
        Vec::new()
    }

    /// Whether this very pod is one that the controller removes at `size`, whatever the other pods do.
    fn is_condemned(&self, _pod: &Pod, _size: u32) -> bool {
        false
    }

    /// The very pods that a write of `replicas`, with `start` as the first ordinal, would remove.
    /// `None` where the controller may take any.
    fn condemned_by(&self, _replicas: u32, _start: u32) -> Option<Vec<&'a Pod>> {
        None
    }

    /// Whether an update replaces the pod with one of the same name, on the same claims.
    fn updates_in_place(&self, _pod: &Pod) -> bool {
        false
    }

    /// Why the controller, at `size`, would not have kept a pod that something else has removed.
    fn takes_away(&self, _pod: &Pod, _size: u32) -> Option<Cause> {
        None
    }

    /// Whether an update has given the pod up, but leaves it for as long as any surplus is held.
    fn is_superseded(&self, _pod: &Pod) -> bool {
        false
    }

    /// Whether it makes a pod of this name again, on the same claims. `None` where no pod ever comes back.
    fn keeps_name(&self, _name: &str) -> Option<bool> {
        None
    }

    /// Whether `other` can take the writes of a pod that is closed.
    fn can_stand_in(&self, _departure: &Departure, _other: &Pod) -> bool {
        true
    }

    /// Whether the controller makes a surplus pod the owner of its claims, so that they are deleted with it.
    fn deletes_claims(&self) -> bool {
        false
    }

    /// Writes that the controller leaves to whoever deletes its pods.
    fn upkeep(&self) -> Option<Step> {
        None
    }

    /// Whether it makes no new pod until all its present ones are gone.
    fn is_recreating(&self) -> bool {
        false
    }

    /// Pods that the controller is due to create, and has not.
    fn uncreated(&self) -> Option<Uncreated> {
        None
    }

    /// A known fault of the controller that it is now stuck on.
    fn stall(&self) -> Option<Stall> {
        None
    }
}

/// A controller waits for something that it will never do itself.
pub(crate) struct Stall {
    pub message: String,
    /// The write that it waits for.
    pub repair: Step,
}

pub(crate) struct Uncreated {
    pub message: String,
    /// A write that makes the controller try again at once.
    pub nudge: Step,
    /// How long it may take over a pod without anything being wrong.
    pub patience: std::time::Duration,
}

/// A pod that should exist and does not, or has ended.
pub(crate) struct MissingPod {
    pub name: String,
    pub ordinal: u32,
    /// The lowest size at which the controller still makes it again.
    pub kept_from_size: u32,
    /// The claims that it would mount.
    pub claims: Vec<String>,
    /// The last pod of this name was released, and is on its way out.
    pub was_released: bool,
    /// The last pod of this name ran on a volume, whatever was read of the claims before they were bound.
    pub ran_on_a_volume: bool,
}

/// The most missing pods that one plan looks at. The size is not lowered past the last of them until the next plan.
pub(crate) const MISSING_LIMIT: usize = 1000;
