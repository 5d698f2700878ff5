//! Works out the size that a workload is asked to have.

use crate::{Size, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DesiredSize {
    /// Hold mode: `spec.replicas` is the desired size, and the pod gate keeps the surplus until it is drained.
    Hold,
    /// The coordinator drains the surplus first, and then writes `spec.replicas`.
    Declared(u32),
    /// A size is declared but cannot be read. Nothing is closed, reopened or removed on its account.
    Unknown,
}

impl DesiredSize {
    pub fn of(workload: &Workload, group: &[Workload]) -> Self {
        let policy = &workload.config.policy;
        let size = match &policy.size {
            Size::Hold => return Self::Hold,
            Size::Unreadable => return Self::Unknown,
            Size::Fixed(size) => Some(*size),
            Size::OwnDrain => workload.drain.as_ref().filter(|_| !workload.has_inherited_drain()).map(|it| it.replicas),
            Size::From(_) => match &workload.source {
                Some(Ok(scale)) => Some(scale.replicas),
                Some(Err(_)) | None => None,
            },
            Size::Leader { name, when_ready } => {
                let leader = group.iter().find(|zone| zone.name() == name);
                leader.map(|leader| follow(workload, leader, *when_ready))
            }
        };
        match policy.size_override().or(size) {
            Some(size) => Self::Declared(size),
            None => Self::Unknown,
        }
    }

    /// The declared size, or else `replicas`.
    pub fn or(self, replicas: u32) -> u32 {
        match self {
            Self::Declared(size) => size,
            Self::Hold | Self::Unknown => replicas,
        }
    }
}

/// A follower grows with its leader, and shrinks only as far as the leader's pods have really gone.
fn follow(follower: &Workload, leader: &Workload, when_ready: bool) -> u32 {
    let ready = count(leader.active().filter(|pod| pod.ready));
    if leader.replicas <= follower.replicas {
        count(leader.active()).clamp(leader.replicas, follower.replicas)
    } else if when_ready && ready < leader.replicas {
        follower.replicas
    } else {
        leader.replicas
    }
}

pub(crate) fn count<T>(items: impl IntoIterator<Item = T>) -> u32 {
    u32::try_from(items.into_iter().count()).unwrap_or(u32::MAX)
}
