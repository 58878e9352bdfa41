//! What a cache holds, and the rules by which watch events and replies change it.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use serde_json::Value;
use stadion_api::{
    hash::{HashMap, HashSet},
    meta::{Object, ObjectKey},
};

use crate::api_client::WatchEvent;

/// Called with the key, the old version and the new version of each object that changes, and with
/// the lowest revision at which the old version can have been replaced.
type Listener<K> = Box<dyn FnMut(&ObjectKey, Option<&Arc<K>>, Option<&Arc<K>>, u64) + Send>;

/// Everything behind a cache's lock.
pub(super) struct CacheState<K> {
    /// The newest known version of each object.
    ///
    /// Invariant: while an object is here, its revision falls only through a listing. Anything else
    /// replaces it only with a higher revision, so a lagging watch cannot undo a reply, nor a slow
    /// reply a watch event.
    pub objects: HashMap<ObjectKey, Arc<K>>,
    /// Invariant: each listener hears of every change to `objects`, in order. It holds because only
    /// [`Self::replace`] changes `objects`, and calls the listeners before the lock is released.
    pub listeners: Vec<Listener<K>>,
    /// The highest revision that the watch has reported since its last listing began.
    ///
    /// Invariant, between listings: if a reply no newer than this is about an object that is not in
    /// `objects`, the object has been deleted. The watch reports changes in order, so it has
    /// already reported that version, and only a deletion can have removed it. The cache thus needs
    /// no record of the deletions that the watch has reported.
    watched_revision: u64,
    /// No change up to this revision is still to be heard of. Unlike `watched_revision`, it stays
    /// where it was until a listing has ended.
    complete_through: u64,
    /// The store's revision at the last listing that has ended.
    listed_revision: u64,
    /// The highest revision that was stored in `objects` since the last listing began.
    highest_stored_revision: u64,
    /// During a listing, the objects from before it that neither the listing nor a reply has
    /// confirmed yet. Those that are left at its end no longer exist.
    pub unconfirmed: HashSet<ObjectKey>,
    /// Whether a listing is under way, or has been asked for.
    pub is_listing: bool,
    /// How many listings have ended. A call during which this changes has overlapped a listing.
    pub completed_listings: u64,
    /// Objects named by a reply that overlapped a listing, each of which is owed a live read.
    ///
    /// A listing does not come in order of revision and shows no deletions, so `watched_revision`
    /// cannot judge such a reply. If its object was deleted just before the listing, the reply
    /// brings it back, and no watch event would ever remove it.
    pub needs_recheck: HashSet<ObjectKey>,
    /// Those of `objects` whose deletion has been asked for since the listeners last heard of them.
    ///
    /// Whoever asked is waiting to hear of the deletion. If a restore undoes it before the watch
    /// reports it, the next listing shows no change, and that wait would never end.
    awaiting_deletion: BTreeSet<ObjectKey>,
    /// The uid of each object that a live read has found deleted, until the watch reports that too.
    ///
    /// A lagging watch would otherwise bring the object back with its earlier versions, and the
    /// listeners would hear of the same changes twice.
    found_deleted: BTreeMap<ObjectKey, String>,
}

/// What the cache knew when a call was sent, against which the reply is judged.
#[derive(Clone, Copy)]
pub(super) struct CallStart {
    completed_listings: u64,
    /// A reply with a lower revision than this proves that the store has gone back in time.
    pub known_revision: Option<u64>,
    /// The revision that a guarded write requires.
    pub guard: Option<u64>,
}

// A derived `Default` would require `K: Default`.
impl<K> Default for CacheState<K> {
    fn default() -> Self {
        Self {
            objects: HashMap::default(),
            listeners: Vec::new(),
            watched_revision: 0,
            complete_through: 0,
            listed_revision: 0,
            highest_stored_revision: 0,
            unconfirmed: HashSet::default(),
            is_listing: false,
            completed_listings: 0,
            needs_recheck: HashSet::default(),
            awaiting_deletion: BTreeSet::new(),
            found_deleted: BTreeMap::new(),
        }
    }
}

impl<K: Object + PartialEq> CacheState<K> {
    pub fn revision_of(&self, key: &ObjectKey) -> Option<u64> {
        self.objects.get(key).map(|object| object.revision())
    }

    /// The revision up to which every change has been heard of. It is `None` during a listing,
    /// which may be of a restored store.
    pub fn complete_revision(&self) -> Option<u64> {
        (!self.is_listing).then_some(self.complete_through.max(self.listed_revision))
    }

    /// The highest revision that has been heard of. It is `None` during a listing.
    pub fn newest_revision(&self) -> Option<u64> {
        Some(self.complete_revision()?.max(self.highest_stored_revision))
    }

    /// Notes the start of a read of one object.
    pub fn start_call(&self, key: &ObjectKey) -> CallStart {
        CallStart {
            completed_listings: self.completed_listings,
            known_revision: self.revision_of(key),
            guard: None,
        }
    }

    /// Notes the start of a patch of one object.
    pub fn start_patch(&self, key: &ObjectKey, patch: &Value) -> CallStart {
        let guard = patch["metadata"]["resourceVersion"].as_str();
        CallStart {
            guard: guard.and_then(|version| version.parse().ok()),
            ..self.start_call(key)
        }
    }

    /// Notes the start of a creation, whose result must be newer than all that has been watched.
    pub fn start_creation(&self) -> CallStart {
        CallStart {
            completed_listings: self.completed_listings,
            known_revision: Some(self.watched_revision),
            guard: None,
        }
    }

    /// Notes the start of a deletion of one object.
    pub fn start_deletion(&mut self, key: &ObjectKey) {
        if self.objects.contains_key(key) {
            self.awaiting_deletion.insert(key.clone());
        }
    }

    /// Whether a listing was under way at any time since `start`.
    pub fn overlaps_listing(&self, start: CallStart) -> bool {
        self.is_listing || self.completed_listings != start.completed_listings
    }

    /// Takes in the object that a call returned, unless something newer is known of it.
    pub fn apply_reply(&mut self, object: Arc<K>) {
        let key = object.key();
        let known_revision = self.revision_of(&key).unwrap_or(self.watched_revision);
        if object.revision() > known_revision && !self.was_found_deleted(&key, &object) {
            self.set(key, Some(object));
        }
    }

    /// Takes in the answer of a live read that the object does not exist.
    pub fn apply_not_found(&mut self, key: &ObjectKey) {
        // A listing may be of a restored store, and must be able to bring the object back.
        if let Some(object) = self.objects.get(key)
            && !self.is_listing
        {
            self.found_deleted.insert(key.clone(), object.uid().into());
        }
        self.set(key.clone(), None);
    }

    fn was_found_deleted(&self, key: &ObjectKey, object: &K) -> bool {
        self.found_deleted
            .get(key)
            .is_some_and(|uid| uid == object.uid())
    }

    /// Takes in the reply to a write that was guarded by `revision`, and so is the very next version.
    pub fn apply_guarded_reply(&mut self, object: Arc<K>, revision: u64) {
        let key = object.key();
        let replaced_at = object.revision();
        if self.revision_of(&key) == Some(revision) && replaced_at > revision {
            self.replace(key, Some(object), replaced_at);
        } else {
            self.apply_reply(object);
        }
    }

    pub fn apply_event(&mut self, event: WatchEvent<K>) {
        match event {
            WatchEvent::ListStarted => self.start_listing(),
            WatchEvent::Listed(object) => self.apply_watched(object),
            WatchEvent::Changed(object) => {
                // The watch reports changes in order, so it has reported all those before this one.
                let revision = object.revision();
                self.complete_through = revision.saturating_sub(1);
                self.apply_watched(object);
                self.complete_through = revision;
            }
            // The last readable version stays, because forgetting it would look like a deletion.
            WatchEvent::Unreadable(key) => {
                self.unconfirmed.remove(&key);
            }
            WatchEvent::ListEnded { revision } => self.end_listing(revision),
            WatchEvent::Deleted { key, revision } => self.apply_deletion(key, revision),
        }
    }

    fn start_listing(&mut self) {
        self.unconfirmed = self.objects.keys().cloned().collect();
        self.found_deleted.clear();
        self.watched_revision = 0;
        self.highest_stored_revision = 0;
        self.is_listing = true;
    }

    fn end_listing(&mut self, revision: u64) {
        self.listed_revision = revision;
        self.is_listing = false;
        self.completed_listings += 1;
        self.complete_through = self.watched_revision;
        for key in mem::take(&mut self.unconfirmed) {
            self.set(key, None);
        }
    }

    fn apply_watched(&mut self, object: K) {
        let key = object.key();
        let revision = object.revision();
        self.watched_revision = self.watched_revision.max(revision);

        // A listing replaces whatever was known before it began. A restored store may have an older
        // version, or a different one under the same revision.
        let is_relisted = self.unconfirmed.remove(&key);
        let supersedes = match self.objects.get(&key) {
            Some(known) => {
                revision > known.revision() || (is_relisted && **known != object.to_cached())
            }
            None => !self.was_found_deleted(&key, &object),
        };
        let has_survived_deletion = self.awaiting_deletion.contains(&key) && is_relisted;
        if supersedes || has_survived_deletion {
            self.set(key, Some(Arc::new(object.to_cached())));
        }
    }

    fn apply_deletion(&mut self, key: ObjectKey, revision: u64) {
        self.watched_revision = self.watched_revision.max(revision);
        self.found_deleted.remove(&key);

        // A version newer than the deletion is that of a new object with the same name.
        if self
            .revision_of(&key)
            .is_some_and(|known| known <= revision)
        {
            self.set(key, None);
        }
    }

    /// Stores an object, or removes it if `new` is `None`, and tells the listeners.
    pub fn set(&mut self, key: ObjectKey, new: Option<Arc<K>>) {
        let known_through = self
            .revision_of(&key)
            .unwrap_or(0)
            .max(self.complete_through);
        self.replace(key, new, known_through.saturating_add(1));
    }

    fn replace(&mut self, key: ObjectKey, new: Option<Arc<K>>, earliest_revision: u64) {
        self.unconfirmed.remove(&key);
        self.awaiting_deletion.remove(&key);
        let old = match &new {
            Some(new) => {
                self.highest_stored_revision = self.highest_stored_revision.max(new.revision());
                self.objects.insert(key.clone(), new.clone())
            }
            None => self.objects.remove(&key),
        };

        if old.is_some() || new.is_some() {
            for listener in &mut self.listeners {
                listener(&key, old.as_ref(), new.as_ref(), earliest_revision);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stadion_api::game_server::GameServer;

    use super::*;

    fn key(name: &str) -> ObjectKey {
        ObjectKey::new("ns", name)
    }

    fn version(name: &str, revision: u64) -> GameServer {
        let metadata = json!({
            "namespace": "ns",
            "name": name,
            "resourceVersion": revision.to_string(),
        });
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_reply() {
        let mut state = CacheState::default();
        state.apply_reply(Arc::new(version("a", 9)));
        state.apply_event(WatchEvent::Changed(version("a", 7)));
        state.apply_event(WatchEvent::Deleted {
            key: key("a"),
            revision: 8,
        });

        assert_eq!(state.revision_of(&key("a")), Some(9));
    }

    #[test]
    fn listeners_hear_which_revisions_a_change_may_have_skipped() {
        let (sender, heard) = std::sync::mpsc::channel();
        let mut state = CacheState::default();
        state.apply_event(WatchEvent::Changed(version("a", 3)));
        state.listeners.push(Box::new(move |_, _, new, earliest| {
            sender.send(earliest..=new.unwrap().revision()).unwrap();
        }));

        state.apply_event(WatchEvent::Changed(version("b", 7)));
        state.apply_reply(Arc::new(version("a", 12)));
        state.apply_guarded_reply(Arc::new(version("a", 15)), 12);
        state.apply_event(WatchEvent::ListStarted);
        state.apply_event(WatchEvent::Listed(version("a", 30)));
        state.apply_event(WatchEvent::Listed(version("b", 20)));

        let heard: Vec<_> = heard.try_iter().collect();
        assert_eq!(heard, [7..=7, 8..=12, 15..=15, 16..=30, 8..=20]);
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let mut state = CacheState::default();
        state.apply_event(WatchEvent::Changed(version("a", 7)));
        state.apply_event(WatchEvent::Deleted {
            key: key("a"),
            revision: 8,
        });
        state.apply_reply(Arc::new(version("a", 7)));

        assert_eq!(state.revision_of(&key("a")), None);
    }

    #[test]
    fn a_listing_drops_only_what_is_really_gone() {
        let mut state = CacheState::default();
        for (name, revision) in [("kept", 1), ("gone", 2), ("garbled", 3)] {
            state.apply_event(WatchEvent::Changed(version(name, revision)));
        }

        state.apply_event(WatchEvent::ListStarted);
        state.apply_reply(Arc::new(version("new", 9)));
        state.apply_event(WatchEvent::Listed(version("kept", 1)));
        state.apply_event(WatchEvent::Unreadable(key("garbled")));
        state.apply_event(WatchEvent::ListEnded { revision: 0 });

        assert_eq!(
            ["kept", "gone", "garbled", "new"].map(|name| state.revision_of(&key(name))),
            [Some(1), None, Some(3), Some(9)]
        );
    }

    #[test]
    fn listeners_hear_once_of_an_object_that_is_listed_in_spite_of_its_deletion() {
        let (sender, heard) = std::sync::mpsc::channel();
        let mut state = CacheState::default();
        state.apply_event(WatchEvent::Changed(version("deleted", 1)));
        state.apply_event(WatchEvent::Changed(version("untouched", 2)));
        state.listeners.push(Box::new(move |key, _, new, _| {
            sender.send((key.clone(), new.is_some())).unwrap();
        }));

        state.start_deletion(&key("deleted"));
        for _ in 0..2 {
            state.apply_event(WatchEvent::ListStarted);
            state.apply_event(WatchEvent::Listed(version("deleted", 1)));
            state.apply_event(WatchEvent::Listed(version("untouched", 2)));
            state.apply_event(WatchEvent::ListEnded { revision: 0 });
        }

        let heard: Vec<_> = heard.try_iter().collect();
        assert_eq!(heard, [(key("deleted"), true)]);
    }

    #[test]
    fn a_listing_replaces_another_version_that_has_the_same_revision() {
        let mut state = CacheState::default();
        state.apply_event(WatchEvent::Changed(version("a", 7)));

        let mut restored = version("a", 7);
        restored.status.address = "restored".into();
        state.apply_event(WatchEvent::ListStarted);
        state.apply_event(WatchEvent::Listed(restored));

        assert_eq!(state.objects[&key("a")].status.address, "restored");
    }

    fn version_with_uid(uid: &str, revision: u64) -> GameServer {
        let mut server = version("a", revision);
        server.metadata.uid = Some(uid.into());
        server
    }

    #[test]
    fn a_lagging_watch_does_not_bring_back_what_a_live_read_found_deleted() {
        let key = key("a");
        let mut state = CacheState::default();
        state.apply_event(WatchEvent::Changed(version_with_uid("old", 1)));

        state.apply_not_found(&key);
        state.apply_event(WatchEvent::Changed(version_with_uid("old", 2)));
        state.apply_reply(Arc::new(version_with_uid("old", 3)));
        assert_eq!(state.revision_of(&key), None);

        state.apply_reply(Arc::new(version_with_uid("new", 5)));
        assert_eq!(state.revision_of(&key), Some(5));
    }

    #[test]
    fn a_listing_does_bring_it_back() {
        let key = key("a");
        let mut state = CacheState::default();
        state.apply_event(WatchEvent::Changed(version_with_uid("old", 1)));

        state.apply_not_found(&key);
        state.apply_event(WatchEvent::ListStarted);
        state.apply_event(WatchEvent::Listed(version_with_uid("old", 1)));

        assert_eq!(state.revision_of(&key), Some(1));
    }
}
