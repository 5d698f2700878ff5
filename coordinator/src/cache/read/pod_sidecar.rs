//! Reads a pod's [`SidecarSpec`] from its sidecar's flags.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use drainwell_protocol::CONTAINER;
use drainwell_protocol::spec::SidecarSpec;
use kube::ResourceExt;

use super::pod_object::{Container, PodObject};

/// More kinds of sidecar than a cluster is likely to have at once.
const MOST_REMEMBERED: usize = 2048;

thread_local! {
    /// A check may have to be compiled, and all the pods of one template have the same flags.
    static REMEMBERED: RefCell<HashMap<Vec<String>, Rc<SidecarSpec>>> = RefCell::default();
}

pub(super) fn container(pod: &PodObject) -> Option<&Container> {
    pod.spec.init_containers.iter().find(|init| init.name == CONTAINER)
}

/// A pod with no sidecar has the spec of one that does nothing.
pub(super) fn spec(pod: &PodObject) -> Rc<SidecarSpec> {
    let args = container(pod).map_or(&[][..], |sidecar| &sidecar.args);
    REMEMBERED.with_borrow_mut(|remembered| {
        if let Some(spec) = remembered.get(args) {
            return Rc::clone(spec);
        }
        let spec = SidecarSpec::from_container_args(args.iter().map(String::as_str)).unwrap_or_else(|error| {
            tracing::warn!(namespace = pod.namespace(), pod = pod.name_any(), error, "cannot read a sidecar's flags");
            SidecarSpec::default()
        });
        if remembered.len() == MOST_REMEMBERED {
            remembered.clear();
        }
        Rc::clone(remembered.entry(args.to_vec()).or_insert(Rc::new(spec)))
    })
}
