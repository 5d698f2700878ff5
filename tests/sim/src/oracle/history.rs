//! What a coordinator could have known.
//!
//! Kubernetes has no write that is conditional on a second object, so no controller can keep a limit against a change
//! that it has not been told of. A fact counts against a request only if it has held in every version since the last
//! one that had reached the sender.

use crate::api::{Kind, Object};
use crate::coordinator::Sent;
use crate::world::World;

impl World {
    /// Every version of an object of this kind that the sender may have believed in, the present ones included.
    pub(super) fn versions_since(&self, sent: &Sent, kind: Kind) -> impl Iterator<Item = &Object> {
        let replaced = self.store.changes[kind][sent.known[kind]..].iter().filter_map(|change| change.old.as_ref());
        replaced.chain(self.store.objects.all(kind)).map(|object| &**object)
    }

    /// Every version of an object of this kind that has existed at this time or later.
    pub(super) fn versions_from(&self, time: u64, kind: Kind) -> impl Iterator<Item = &Object> {
        let changes = self.store.changes[kind].iter().rev().take_while(move |change| change.at >= time);
        changes.filter_map(|change| change.old.as_ref()).chain(self.store.objects.all(kind)).map(|object| &**object)
    }

    /// Whether the sender knew of the object, and the fact has held ever since.
    pub(super) fn held_throughout(&self, sent: &Sent, object: &Object, fact: impl Fn(&Object) -> bool) -> bool {
        let unknown = &self.store.changes[object.kind][sent.known[object.kind]..];
        let was_known = unknown.first().is_none_or(|first| object.id < first.new.version);
        was_known && self.versions_since(sent, object.kind).filter(|version| version.id == object.id).all(fact)
    }

    /// Whether the sender had itself closed the pod, in an earlier request that it has not given up on.
    pub(super) fn closed_earlier_by_sender(&self, sent: &Sent, pod: &Object) -> bool {
        self.truth.closings.get(&pod.id).is_some_and(|(closing, _)| {
            closing.process == sent.process && closing.number < sent.number && !closing.is_abandoned()
        })
    }

    pub(super) fn is_knowably_closed(&self, sent: &Sent, pod: &Object) -> bool {
        self.closed_earlier_by_sender(sent, pod) || self.held_throughout(sent, pod, Object::is_closed)
    }
}
