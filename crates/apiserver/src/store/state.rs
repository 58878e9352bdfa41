//! All that a store keeps in memory, behind its one lock.

use std::sync::{Arc, mpsc as sync_mpsc};

use stadion_api::{
    hash::{HashMap, HashSet},
    kinds::Kind,
};
use tokio::sync::mpsc;

use super::{
    compression::Compressor,
    record::{Change, ObjectRef, OwnerReference, Record},
    watch_cache::WatchCache,
};

/// The published objects, and the changes that are still on their way to disk.
pub(super) struct State {
    /// The published objects, indexed by `Kind as usize`.
    caches: [WatchCache; Kind::ALL.len()],
    /// The published objects that name an owner, by the owner's uid.
    dependents: HashMap<String, HashSet<ObjectRef>>,
    /// The revision of the last change that was applied to `caches`.
    pub published_revision: u64,
    /// The newest unpublished change to each object that has one.
    pub queued: HashMap<ObjectRef, Arc<Change>>,
    /// The last revision that was given to a write. It is never below `published_revision`.
    pub queued_revision: u64,
    pub compressor: Compressor,
    /// The queue of the writer thread. `None` in a store in memory.
    pub queue_tx: Option<sync_mpsc::Sender<Arc<Change>>>,
    /// Leads to the garbage collector, once that has subscribed.
    pub ownership_changes_tx: Option<mpsc::UnboundedSender<Arc<Change>>>,
}

impl State {
    /// A state that holds `records` at `revision`, and has no history.
    pub fn new(records: impl IntoIterator<Item = Record>, revision: u64) -> Self {
        let mut state = Self {
            caches: std::array::from_fn(|_| WatchCache::new(revision)),
            dependents: HashMap::default(),
            published_revision: revision,
            queued: HashMap::default(),
            queued_revision: revision,
            compressor: Compressor::default(),
            queue_tx: None,
            ownership_changes_tx: None,
        };
        for record in records {
            state.add_dependent(&record.object_ref(), &record.owners);
            state.cache_mut(record.kind).load(record);
        }
        state
    }

    pub fn cache(&self, kind: Kind) -> &WatchCache {
        &self.caches[kind as usize]
    }

    pub fn cache_mut(&mut self, kind: Kind) -> &mut WatchCache {
        &mut self.caches[kind as usize]
    }

    pub fn all_records(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.caches.iter().flat_map(WatchCache::records)
    }

    pub fn dependents(&self, owner_uid: &str) -> Vec<Arc<Record>> {
        let Some(dependents) = self.dependents.get(owner_uid) else {
            return Vec::new();
        };
        dependents
            .iter()
            .filter_map(|dependent| self.cache(dependent.kind).get(&dependent.key))
            .cloned()
            .collect()
    }

    /// An object as it will be once all queued changes are published.
    pub fn newest(&self, target: &ObjectRef) -> Option<&Arc<Record>> {
        match self.queued.get(target) {
            Some(change) if change.is_deletion() => None,
            Some(change) => Some(&change.new),
            None => self.cache(target.kind).get(&target.key),
        }
    }

    /// Shows a change to readers, watchers and the garbage collector. Changes must be published in
    /// the order of their revisions.
    pub fn publish(&mut self, change: Arc<Change>) {
        let target = change.new.object_ref();
        self.cache_mut(target.kind).apply(&change);
        self.published_revision = change.new.revision;

        // A later change to the same object may be queued by now, and must stay.
        if let Some(newest) = self.queued.get(&target)
            && Arc::ptr_eq(newest, &change)
        {
            self.queued.remove(&target);
        }

        if change.owners_before() != change.owners_after() {
            self.remove_dependent(&target, change.owners_before());
            self.add_dependent(&target, change.owners_after());
        }

        if let Some(changes_tx) = &self.ownership_changes_tx
            && change.affects_ownership()
        {
            // The send fails only if the garbage collector has been stopped.
            let _ = changes_tx.send(change);
        }
    }

    pub fn remove_closed_watchers(&mut self) {
        for cache in &mut self.caches {
            cache.remove_closed_watchers();
        }
    }

    fn add_dependent(&mut self, dependent: &ObjectRef, owners: &[OwnerReference]) {
        for owner in owners {
            self.dependents
                .entry(owner.uid.clone())
                .or_default()
                .insert(dependent.clone());
        }
    }

    fn remove_dependent(&mut self, dependent: &ObjectRef, owners: &[OwnerReference]) {
        for owner in owners {
            let Some(dependents) = self.dependents.get_mut(&owner.uid) else {
                continue;
            };
            dependents.remove(dependent);
            if dependents.is_empty() {
                self.dependents.remove(&owner.uid);
            }
        }
    }
}
