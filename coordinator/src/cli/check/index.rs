//! Finds the objects that concern a workload, without looking at every object of the input.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use super::document::Document;

/// Items that each belong to a document, by a key.
pub struct Index<'a, Key, Item> {
    items: Vec<Item>,
    /// The positions in `items`, by the key and then by the document's namespace.
    positions: HashMap<Key, HashMap<Option<&'a str>, Vec<usize>>>,
}

impl<'a, Key: Eq + Hash, Item> Index<'a, Key, Item> {
    pub fn new(entries: impl IntoIterator<Item = (Key, &'a Document, Item)>) -> Self {
        let mut index = Self { items: Vec::new(), positions: HashMap::new() };
        for (key, document, item) in entries {
            index.positions.entry(key).or_default().entry(document.namespace()).or_default().push(index.items.len());
            index.items.push(item);
        }
        index
    }

    /// Those under any of the keys that are in the workload's namespace, in the input's order. An object that names no
    /// namespace may be applied to any.
    pub fn beside(&self, workload: &Document, keys: impl IntoIterator<Item = Key>) -> Vec<&Item> {
        let mut found: Vec<usize> = Vec::new();
        for by_namespace in keys.into_iter().filter_map(|key| self.positions.get(&key)) {
            match workload.namespace() {
                Some(own) => found.extend([Some(own), None].iter().filter_map(|it| by_namespace.get(it)).flatten()),
                None => found.extend(by_namespace.values().flatten()),
            }
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|position| &self.items[position]).collect()
    }
}

pub type Label = (String, String);

/// Objects that select pods, by one label that a pod must have to be selected, or by `None` if there is no such label.
pub type Selecting<'a, Item> = Index<'a, Option<Label>, Item>;

impl<'a, Item> Selecting<'a, Item> {
    /// Each goes under its rarest label, since a chart puts its release's name in every selector.
    pub fn by_labels(entries: Vec<(Vec<Label>, &'a Document, Item)>) -> Self {
        let mut uses: HashMap<Label, usize> = HashMap::new();
        for label in entries.iter().flat_map(|(labels, ..)| labels) {
            *uses.entry(label.clone()).or_default() += 1;
        }
        let rarest = |labels: Vec<Label>| labels.into_iter().min_by_key(|label| uses[label]);
        Self::new(entries.into_iter().map(|(labels, document, item)| (rarest(labels), document, item)))
    }

    /// Those that may select a pod with these labels.
    pub fn candidates(&self, workload: &Document, labels: &BTreeMap<String, String>) -> Vec<&Item> {
        self.beside(workload, labels.clone().into_iter().map(Some).chain([None]))
    }
}
