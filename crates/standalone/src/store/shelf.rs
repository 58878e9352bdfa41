//! The committed objects of one kind, their recent history and their watchers.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use stadion_api::meta::Key;
use tokio::sync::mpsc;

use super::record::{Change, Filter, Record};

/// How many changes back a watch may resume.
const HISTORY: usize = 4096;
/// A watcher this far behind is dropped. It then resumes, or lists again.
const WATCH_BACKLOG: usize = 16_384;

pub type Event = (&'static str, Arc<Record>);

struct Watcher {
    filter: Filter,
    events: mpsc::Sender<Event>,
}

#[derive(Default)]
pub struct Shelf {
    pub records: BTreeMap<Key, Arc<Record>>,
    history: VecDeque<Arc<Change>>,
    /// No change up to this revision is in the history.
    pub forgotten: u64,
    /// Watchers of one object are filed under its key, so that a change costs nothing for the others.
    watchers: HashMap<Option<Key>, Vec<Watcher>>,
}

impl Shelf {
    pub fn select<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a Arc<Record>> {
        let only = filter.only_key();
        let first = only.clone().or_else(|| (!filter.namespace.is_empty()).then(|| Key::new(&filter.namespace, "")));
        let range = first.map_or_else(|| self.records.range::<Key, _>(..), |first| self.records.range(first..));
        range
            .take(if only.is_some() { 1 } else { usize::MAX })
            .take_while(|(key, _)| filter.namespace.is_empty() || key.namespace() == filter.namespace)
            .map(|(_, record)| record)
            .filter(|record| filter.admits(record))
    }

    pub fn apply(&mut self, change: &Arc<Change>) {
        let key = &change.new.key;
        if change.is_deletion {
            self.records.remove(key);
        } else {
            self.records.insert(key.clone(), change.new.clone());
        }
        self.history.push_back(change.clone());
        if self.history.len() > HISTORY {
            self.forgotten = self.history.pop_front().map_or(0, |oldest| oldest.new.revision);
        }
        for group in [None, Some(key.clone())] {
            if let Some(watchers) = self.watchers.get_mut(&group) {
                watchers.retain(|watcher| {
                    let event_type = watcher.filter.event_type(change);
                    event_type
                        .is_none_or(|event_type| watcher.events.try_send((event_type, change.new.clone())).is_ok())
                });
            }
        }
    }

    pub fn events_after(&self, revision: u64, filter: &Filter) -> Vec<Event> {
        let later = self.history.range(self.history.partition_point(|change| change.new.revision <= revision)..);
        later.filter_map(|change| Some((filter.event_type(change)?, change.new.clone()))).collect()
    }

    pub fn subscribe(&mut self, filter: Filter) -> mpsc::Receiver<Event> {
        let (events, receiver) = mpsc::channel(WATCH_BACKLOG);
        self.watchers.entry(filter.only_key()).or_default().push(Watcher { filter, events });
        receiver
    }

    pub fn forget_closed_watchers(&mut self) {
        self.watchers.retain(|_, watchers| {
            watchers.retain(|watcher| !watcher.events.is_closed());
            !watchers.is_empty()
        });
    }
}
