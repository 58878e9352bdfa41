//! The published objects of one kind, their recent history and their watchers.
//!
//! # Watches
//!
//! A watcher gets every change that concerns it exactly once, in the order of revisions, or else
//! its watch ends. A [`Watch`] has two parts: a backlog up to the store's present revision, and a
//! [`WatchBuffer`] for all later changes. No change can fall between the two or be in both, because
//! the backlog is built and the buffer is registered under the lock that publishing also takes.
//!
//! # History
//!
//! So that a client can resume a watch, the cache keeps its latest changes. The history holds every
//! change to this kind after `compacted_revision`, and a watch may start from there up to the
//! present revision. An earlier start would miss changes. A later one comes from a client that knew
//! the store before it was restored from a backup. Both are refused, and the client lists again.
//!
//! The history is not stored, so after a restart it begins at the data file's revision.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    sync::{Arc, Weak},
};

use stadion_api::{hash::HashMap, meta::ObjectKey};

use super::{
    filter::Filter,
    record::{Change, Operation, Record},
    watch_buffer::{EventType, WatchBuffer, WatchEvent},
};

/// The history of a kind holds at most this many changes.
const MAX_HISTORY_CHANGES: usize = 4096;
/// The history of a kind holds at most this much JSON, counting old and new versions.
const MAX_HISTORY_BYTES: usize = 32 << 20;

/// Where a watch begins.
#[derive(Clone, Copy)]
pub(crate) enum WatchStart {
    /// With an `ADDED` event for each object that exists.
    CurrentObjects,
    /// With the first change after this revision.
    AfterRevision(u64),
}

/// Where a page of a list begins.
pub(crate) struct PagePosition {
    /// The revision of the list's first page.
    pub revision: u64,
    /// The last key of the page before.
    pub after: ObjectKey,
}

/// A watch that has just begun. Dropping `buffer` ends it.
pub(crate) struct Watch {
    /// The events from the watch's start up to `revision`.
    pub backlog: VecDeque<WatchEvent>,
    /// The store's revision when the watch began.
    pub revision: u64,
    /// Receives the events after `revision`.
    pub buffer: Arc<WatchBuffer>,
}

/// Serves the reads and watches of one kind.
pub(super) struct WatchCache {
    records: BTreeMap<ObjectKey, Arc<Record>>,
    /// Every change after `compacted_revision`, oldest first.
    history: VecDeque<Arc<Change>>,
    /// The sum of [`json_bytes`] over `history`.
    history_bytes: usize,
    compacted_revision: u64,
    /// Watchers by [`Filter::single_key`]. Each game has a watcher of one object, and filing those
    /// under their keys lets a change skip all but its own.
    watchers: HashMap<Option<ObjectKey>, Vec<Watcher>>,
}

impl WatchCache {
    /// An empty cache whose history begins after `revision`.
    pub fn new(revision: u64) -> Self {
        Self {
            records: BTreeMap::new(),
            history: VecDeque::new(),
            history_bytes: 0,
            compacted_revision: revision,
            watchers: HashMap::default(),
        }
    }

    /// Adds an object that the store starts with. That is not a change, and leaves no history.
    pub fn load(&mut self, record: Record) {
        self.records.insert(record.key.clone(), Arc::new(record));
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Arc<Record>> {
        self.records.get(key)
    }

    pub fn records(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.records.values()
    }

    /// The objects that match `filter`, in the order of their keys.
    pub fn select<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a Arc<Record>> {
        // The keys of a namespace are adjacent, so only the range that can match is scanned.
        let candidates = if let Some(key) = filter.single_key() {
            self.records.range(key.clone()..=key)
        } else if filter.namespace.is_empty() {
            self.records.range::<ObjectKey, _>(..)
        } else {
            self.records.range(ObjectKey::new(&filter.namespace, "")..)
        };
        candidates
            .take_while(|(key, _)| filter.matches_namespace(key))
            .map(|(_, record)| record)
            .filter(|record| filter.matches(record))
    }

    /// The first `count` objects after `position` that matched `filter` at its revision. Returns
    /// `None` if the history no longer reaches back that far.
    pub fn select_from(
        &self,
        filter: &Filter,
        position: &PagePosition,
        count: usize,
    ) -> Option<Vec<Arc<Record>>> {
        if position.revision < self.compacted_revision {
            return None;
        }

        // The oldest of an object's later changes comes last, and has the version that is wanted.
        let mut earlier_versions = BTreeMap::new();
        let newest_first = self.history.iter().rev();
        for change in newest_first.take_while(|change| change.new.revision > position.revision) {
            earlier_versions.insert(&change.new.key, change.old.as_ref());
        }

        let unchanged = self
            .records
            .range((Bound::Excluded(&position.after), Bound::Unbounded))
            .take_while(|(key, _)| filter.matches_namespace(key))
            .filter(|(key, record)| !earlier_versions.contains_key(key) && filter.matches(record))
            .map(|(_, record)| record)
            .take(count);
        let changed = earlier_versions
            .values()
            .flatten()
            .copied()
            .filter(|record| record.key > position.after && filter.matches(record));

        let mut records: Vec<_> = unchanged.chain(changed).cloned().collect();
        records.sort_by(|left, right| left.key.cmp(&right.key));
        records.truncate(count);
        Some(records)
    }

    /// Applies a change to the objects, adds it to the history, and sends it to the watchers.
    pub fn apply(&mut self, change: &Arc<Change>) {
        let key = &change.new.key;
        match change.operation {
            Operation::Put => self.records.insert(key.clone(), change.new.clone()),
            Operation::Delete => self.records.remove(key),
        };

        self.append_to_history(change);

        // The watchers of collections come first, then those of this one object.
        for watched_key in [None, Some(key.clone())] {
            if let Some(watchers) = self.watchers.get_mut(&watched_key) {
                watchers.retain(|watcher| watcher.notify(change));
            }
        }
    }

    fn append_to_history(&mut self, change: &Arc<Change>) {
        self.history.push_back(change.clone());
        self.history_bytes += json_bytes(change);

        while (self.history.len() > MAX_HISTORY_CHANGES || self.history_bytes > MAX_HISTORY_BYTES)
            && let Some(oldest) = self.history.pop_front()
        {
            self.history_bytes -= json_bytes(&oldest);
            self.compacted_revision = oldest.new.revision;
        }
    }

    /// Starts a watch in a store that is at `store_revision`. Returns `None` if `start` is a
    /// revision that the history does not cover.
    pub fn watch(
        &mut self,
        filter: Filter,
        start: WatchStart,
        store_revision: u64,
    ) -> Option<Watch> {
        let backlog = match start {
            WatchStart::CurrentObjects => self.initial_events(&filter),
            WatchStart::AfterRevision(revision) => {
                if !(self.compacted_revision..=store_revision).contains(&revision) {
                    return None;
                }
                self.events_after(revision, &filter)
            }
        };

        let buffer = Arc::default();
        let watchers = self.watchers.entry(filter.single_key()).or_default();
        watchers.push(Watcher {
            filter,
            buffer: Arc::downgrade(&buffer),
        });

        Some(Watch {
            backlog,
            revision: store_revision,
            buffer,
        })
    }

    fn initial_events(&self, filter: &Filter) -> VecDeque<WatchEvent> {
        self.select(filter)
            .map(|record| WatchEvent {
                event_type: EventType::Added,
                record: record.clone(),
            })
            .collect()
    }

    fn events_after(&self, revision: u64, filter: &Filter) -> VecDeque<WatchEvent> {
        let first = self
            .history
            .partition_point(|change| change.new.revision <= revision);
        self.history
            .range(first..)
            .filter_map(|change| event_for(change, filter))
            .collect()
    }

    pub fn remove_closed_watchers(&mut self) {
        self.watchers.retain(|_, watchers| {
            watchers.retain(|watcher| watcher.buffer.strong_count() > 0);
            !watchers.is_empty()
        });
    }
}

/// The cache's end of a watch.
struct Watcher {
    filter: Filter,
    /// The response owns the buffer, so that a client that leaves frees its events at once.
    buffer: Weak<WatchBuffer>,
}

impl Watcher {
    /// Sends the change if it concerns this watcher. Returns false if that shows the watch to have
    /// ended, because its client has left or its buffer has overflowed.
    fn notify(&self, change: &Change) -> bool {
        let Some(event) = event_for(change, &self.filter) else {
            return true;
        };
        match self.buffer.upgrade() {
            Some(buffer) => buffer.push(event),
            None => false,
        }
    }
}

/// What a change looks like through a filter. An object that begins to match is added, and one
/// that stops matching is deleted.
fn event_for(change: &Change, filter: &Filter) -> Option<WatchEvent> {
    let matched_before = change.old.as_ref().is_some_and(|old| filter.matches(old));
    let matches_now = !change.is_deletion() && filter.matches(&change.new);
    let event_type = match (matched_before, matches_now) {
        (false, true) => EventType::Added,
        (true, true) => EventType::Modified,
        (true, false) => EventType::Deleted,
        (false, false) => return None,
    };
    Some(WatchEvent {
        event_type,
        record: change.new.clone(),
    })
}

/// How much JSON a change keeps in memory.
fn json_bytes(change: &Change) -> usize {
    let old_bytes = change.old.as_ref().map_or(0, |old| old.json_len());
    old_bytes + change.new.json_len()
}
