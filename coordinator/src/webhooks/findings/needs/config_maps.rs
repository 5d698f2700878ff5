//! The ConfigMaps that a pod mounts, or takes variables from. A Secret is never read.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::{Seen, unseen};
use crate::cache::read::{items, text};

/// Those beside the workload; `None` for the coordinator, which has no right to read them.
#[derive(Clone, Copy)]
pub(super) struct ConfigMaps<'a>(pub Option<&'a [&'a Value]>);

/// The names of all that a pod's spec refers to.
pub fn names(pod: &Value) -> BTreeSet<&str> {
    let containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
    let variables = containers.flat_map(|container| {
        let single = items(&container["env"]).map(|variable| &variable["valueFrom"]["configMapKeyRef"]);
        single.chain(items(&container["envFrom"]).map(|source| &source["configMapRef"]))
    });
    let mounted = items(&pod["volumes"]).flat_map(sources);
    variables.chain(mounted).filter_map(|reference| reference["name"].as_str()).collect()
}

/// A volume's references to ConfigMaps.
fn sources(volume: &Value) -> impl Iterator<Item = &Value> {
    let all = items(&volume["projected"]["sources"]).chain([volume]);
    all.map(|source| &source["configMap"]).filter(|reference| reference.is_object())
}

impl<'a> ConfigMaps<'a> {
    /// The `data` of the one that `reference` names.
    pub fn data(self, reference: &Value) -> Seen<&'a Value> {
        let Some(all) = self.0 else { return unseen("the coordinator reads no ConfigMap") };
        let name = text(&reference["name"]);
        let mut named = all.iter().filter(|it| it["metadata"]["name"] == *name).map(|it| &it["data"]);
        match named.next() {
            None => unseen(format!("the ConfigMap {name} was not found")),
            Some(data) if named.any(|other| other != data) => unseen(format!("several ConfigMaps are named {name}")),
            Some(data) => Ok(data),
        }
    }

    /// The text of the file that a container has at this path.
    pub fn file_at(self, pod: &Value, container: &Value, path: &Path) -> Seen<&'a str> {
        let covering = items(&container["volumeMounts"])
            .filter_map(|mount| Some((mount, path.strip_prefix(mount["mountPath"].as_str()?).ok()?)));
        let Some((mount, below)) = covering.min_by_key(|(_, below)| below.components().count()) else {
            return unseen("its configuration file is in no volume");
        };
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap_or(&Value::Null);
        let found = self.file_in(volume, &Path::new(&text(&mount["subPath"])).join(below))?;
        found.map_or_else(|| unseen("its configuration file is in no ConfigMap"), Ok)
    }

    /// The text of the file of this name in any of the pod's volumes.
    pub fn file_named(self, pod: &Value, name: &str) -> Seen<&'a str> {
        let found: Vec<_> =
            items(&pod["volumes"]).filter_map(|volume| self.file_in(volume, Path::new(name)).transpose()).collect();
        // One that was found beats one that could not be read.
        let best = found.into_iter().min_by_key(Result::is_err);
        best.unwrap_or_else(|| unseen(format!("its {name} is in no ConfigMap")))
    }

    fn file_in(self, volume: &Value, path: &Path) -> Seen<Option<&'a str>> {
        for source in sources(volume) {
            let key = match items(&source["items"]).find(|item| Path::new(&text(&item["path"])) == path) {
                Some(item) => text(&item["key"]),
                None if items(&source["items"]).next().is_some() => continue,
                None => path.components().as_path().to_string_lossy().into_owned(),
            };
            if let Some(file) = self.data(source)?[key].as_str() {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }
}
