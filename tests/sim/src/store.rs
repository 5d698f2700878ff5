//! The API server's objects of one kind, and a watch cache that follows them.

use std::ops::Deref;

/// One version of an object. Its key stands for its name.
#[derive(Clone, Debug)]
pub struct Entry<T> {
    pub key: u32,
    pub version: usize,
    pub value: T,
}

impl<T> Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

struct Change<T> {
    at: u64,
    entry: Entry<T>,
    deleted: bool,
}

pub struct Store<T> {
    pub objects: Vec<Entry<T>>,
    /// Version `n` is at index `n - 1`.
    log: Vec<Change<T>>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: Vec::new(), log: Vec::new() }
    }
}

impl<T: Clone + PartialEq> Store<T> {
    pub fn get(&self, key: u32) -> Option<&Entry<T>> {
        self.objects.iter().find(|entry| entry.key == key)
    }

    pub fn version(&self) -> usize {
        self.log.len()
    }

    /// A write that changes nothing makes no new version.
    pub fn put(&mut self, key: u32, value: T, now: u64) -> Entry<T> {
        if let Some(same) = self.get(key).filter(|entry| entry.value == value) {
            return same.clone();
        }
        let entry = Entry { key, version: self.log.len() + 1, value };
        self.log.push(Change { at: now, entry: entry.clone(), deleted: false });
        upsert(&mut self.objects, &entry);
        entry
    }

    pub fn edit(&mut self, key: u32, now: u64, change: impl FnOnce(&mut T)) -> Option<Entry<T>> {
        let mut value = self.get(key)?.value.clone();
        change(&mut value);
        Some(self.put(key, value, now))
    }

    pub fn remove(&mut self, key: u32, now: u64) {
        if let Some(index) = self.objects.iter().position(|entry| entry.key == key) {
            let entry = Entry { version: self.log.len() + 1, ..self.objects.remove(index) };
            self.log.push(Change { at: now, entry, deleted: true });
        }
    }
}

/// Whether the list changed. An entry never goes back to an older version.
fn upsert<T: Clone>(objects: &mut Vec<Entry<T>>, entry: &Entry<T>) -> bool {
    match objects.iter_mut().find(|known| known.key == entry.key) {
        Some(known) if known.version >= entry.version => return false,
        Some(known) => *known = entry.clone(),
        None => objects.push(entry.clone()),
    }
    true
}

/// Sees each change `lag` late. While it is stalled it sees none, and afterwards only where they all led.
pub struct Cache<T> {
    pub objects: Vec<Entry<T>>,
    pub version: usize,
    pub stalled_until: u64,
    lag: u64,
}

impl<T: Clone + PartialEq> Cache<T> {
    /// A cache that has seen what happened up to `at`.
    pub fn as_of(store: &Store<T>, at: u64, lag: u64) -> Self {
        let mut cache = Self { objects: Vec::new(), version: 0, stalled_until: 0, lag };
        cache.follow(store, at + lag);
        cache
    }

    pub fn get(&self, key: u32) -> Option<&Entry<T>> {
        self.objects.iter().find(|entry| entry.key == key)
    }

    /// When the next change arrives.
    pub fn due(&self, store: &Store<T>) -> u64 {
        store.log.get(self.version).map_or(u64::MAX, |change| (change.at + self.lag).max(self.stalled_until))
    }

    /// Takes in what has arrived, and says whether that was news.
    pub fn follow(&mut self, store: &Store<T>, now: u64) -> bool {
        let mut changed = false;
        while self.due(store) <= now {
            let Change { entry, deleted, .. } = &store.log[self.version];
            self.version += 1;
            if *deleted {
                self.objects.retain(|known| known.key != entry.key || known.version > entry.version);
            }
            changed |= *deleted || upsert(&mut self.objects, entry);
        }
        changed
    }

    /// Takes in the answer to a write or a live read, unless the watch has passed it.
    pub fn learn(&mut self, entries: &[Entry<T>]) {
        for entry in entries.iter().filter(|entry| entry.version > self.version) {
            upsert(&mut self.objects, entry);
        }
    }
}
