//! The newest known version of every object of one kind, from its watch and from the replies to our own writes.
//!
//! Without the replies, a lagging watch would make controllers create the same deficit twice.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{Client, api::DeleteParams, runtime::watcher};
use parking_lot::Mutex;
use serde_json::Value;
use stadion_api::{
    hash::{HashMap, HashSet},
    meta::{Key, Object},
    remote::{Remote, RemoteError, Seen},
    tasks::Tasks,
};
use tokio::sync::{Notify, watch};

const DOUBT_DELAY: Duration = Duration::from_secs(1);

/// Told of each change as (key, old, new), under the cache's lock: it must be quick and must not call a cache.
type Listener<K> = Box<dyn FnMut(&Key, Option<&Arc<K>>, Option<&Arc<K>>) + Send>;

struct Contents<K> {
    objects: HashMap<Key, Arc<K>>,
    listeners: Vec<Listener<K>>,
    /// How far the watch has come. An object no newer than this that is not here has been deleted.
    watched_revision: u64,
    /// During a listing, the objects that it has yet to vouch for.
    unlisted: HashSet<Key>,
    is_listing: bool,
    listings_ended: u64,
    /// Known from a reply that crossed a listing. If one was deleted just before the listing, no watch will say so.
    doubted: HashSet<Key>,
}

impl<K: Object> Contents<K> {
    fn set(&mut self, key: Key, new: Option<Arc<K>>) {
        self.unlisted.remove(&key);
        let old = match &new {
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => self.objects.remove(&key),
        };
        if old.is_some() || new.is_some() {
            self.listeners.iter_mut().for_each(|listener| listener(&key, old.as_ref(), new.as_ref()));
        }
    }

    fn revision_of(&self, key: &Key) -> Option<u64> {
        self.objects.get(key).map(|object| object.revision())
    }

    fn take_reply(&mut self, object: Arc<K>) {
        let key = object.key();
        if object.revision() > self.revision_of(&key).unwrap_or(self.watched_revision) {
            self.set(key, Some(object));
        }
    }

    fn take_event(&mut self, event: Seen<K>) {
        match event {
            Seen::ListStarted => {
                self.unlisted = self.objects.keys().cloned().collect();
                (self.watched_revision, self.is_listing) = (0, true);
            }
            Seen::Listed(object) | Seen::Changed(object) => {
                let (key, revision) = (object.key(), object.revision());
                self.watched_revision = self.watched_revision.max(revision);
                // A listing may go back in time: the store can be restored from a backup.
                let is_relisted = self.unlisted.remove(&key);
                if self.revision_of(&key).is_none_or(|known| revision > known || (is_relisted && revision < known)) {
                    self.set(key, Some(Arc::new(object)));
                }
            }
            // Its last readable version stays: forgetting it would look like a deletion.
            Seen::Unreadable(key) => drop(self.unlisted.remove(&key)),
            Seen::ListEnded => {
                (self.is_listing, self.listings_ended) = (false, self.listings_ended + 1);
                std::mem::take(&mut self.unlisted).into_iter().for_each(|key| self.set(key, None));
            }
            Seen::Deleted { key, revision } => {
                self.watched_revision = self.watched_revision.max(revision);
                if self.revision_of(&key).is_some_and(|known| known <= revision) {
                    self.set(key, None);
                }
            }
        }
    }
}

impl<K> Default for Contents<K> {
    fn default() -> Self {
        Self {
            objects: HashMap::default(),
            listeners: Vec::new(),
            watched_revision: 0,
            unlisted: HashSet::default(),
            is_listing: false,
            listings_ended: 0,
            doubted: HashSet::default(),
        }
    }
}

#[derive(Clone)]
pub struct Cache<K> {
    remote: Remote<K>,
    contents: Arc<Mutex<Contents<K>>>,
    is_filled: watch::Receiver<bool>,
    has_doubts: Arc<Notify>,
}

impl<K: Object> Cache<K> {
    pub fn start(client: &Client, config: watcher::Config, tasks: &mut Tasks) -> Self {
        let (filled, is_filled) = watch::channel(false);
        let cache =
            Self { remote: Remote::new(client), contents: Arc::default(), is_filled, has_doubts: Arc::default() };
        let (events, contents) = (cache.remote.watch("", config), cache.contents.clone());
        tasks.spawn("watch", async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                let ends_listing = matches!(event, Seen::ListEnded);
                contents.lock().take_event(event);
                if ends_listing {
                    filled.send_replace(true);
                }
                tokio::task::consume_budget().await;
            }
        });
        tasks.spawn("cache rechecks", cache.clone().settle_doubts());
        cache
    }

    async fn settle_doubts(self) {
        loop {
            self.has_doubts.notified().await;
            tokio::time::sleep(DOUBT_DELAY).await;
            let doubted = std::mem::take(&mut self.contents.lock().doubted);
            for key in doubted {
                let is_listing = self.contents.lock().is_listing;
                if is_listing || self.refresh(&key).await.is_err() {
                    self.contents.lock().doubted.insert(key);
                    self.has_doubts.notify_one();
                }
            }
        }
    }

    pub async fn filled(&self) {
        // An error means that the watch has been stopped, and with it whoever waits here.
        let _ = self.is_filled.clone().wait_for(|is_filled| *is_filled).await;
    }

    /// The listener is first told of every object that is already here.
    pub fn subscribe(&self, mut listener: impl FnMut(&Key, Option<&Arc<K>>, Option<&Arc<K>>) + Send + 'static) {
        let mut contents = self.contents.lock();
        contents.objects.iter().for_each(|(key, object)| listener(key, None, Some(object)));
        contents.listeners.push(Box::new(listener));
    }

    /// Keeps the objects' keys grouped by what `group_of` says.
    pub fn group_by(&self, group_of: fn(&K) -> Option<Key>) -> Groups {
        let groups = Groups::default();
        let shared = groups.0.clone();
        self.subscribe(move |key, old, new| {
            let (old, new) = (old.and_then(|old| group_of(old)), new.and_then(|new| group_of(new)));
            if old != new {
                let mut groups = shared.lock();
                if let Some(old) = old
                    && groups.get_mut(&old).is_some_and(|keys| keys.remove(key) && keys.is_empty())
                {
                    groups.remove(&old);
                }
                new.map(|new| groups.entry(new).or_default().insert(key.clone()));
            }
        });
        groups
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.contents.lock().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.contents.lock().objects.values().cloned().collect()
    }

    /// For reads that must bypass the cache.
    pub fn remote(&self) -> &Remote<K> {
        &self.remote
    }

    /// A live read, which also corrects the cache.
    pub async fn refresh(&self, key: &Key) -> Result<Option<Arc<K>>, RemoteError> {
        let (known, listings_ended) = {
            let contents = self.contents.lock();
            (contents.revision_of(key), contents.listings_ended)
        };
        let live = self.remote.get(key).await?.map(|object| self.keep(object, listings_ended));
        let mut contents = self.contents.lock();
        if live.is_none() && contents.revision_of(key) == known {
            contents.set(key.clone(), None);
        }
        Ok(live)
    }

    pub async fn create(&self, namespace: &str, object: Value) -> Result<Arc<K>, RemoteError> {
        self.write(self.remote.create(namespace, object)).await
    }

    pub async fn patch(&self, key: &Key, patch: &Value) -> Result<Arc<K>, RemoteError> {
        self.write(self.remote.patch(key, patch)).await
    }

    pub async fn patch_status(&self, key: &Key, patch: &Value) -> Result<Arc<K>, RemoteError> {
        self.write(self.remote.patch_status(key, patch)).await
    }

    /// Deletes this very version of the object, leaving its dependents to the garbage collector.
    pub async fn delete(&self, object: &K) -> Result<bool, RemoteError> {
        let preconditions = kube::api::Preconditions {
            uid: Some(object.uid().into()),
            resource_version: Some(object.resource_version().into()),
        };
        self.remote.delete(&object.key(), &DeleteParams::background().preconditions(preconditions)).await
    }

    async fn write(&self, call: impl Future<Output = Result<K, RemoteError>>) -> Result<Arc<K>, RemoteError> {
        let listings_ended = self.contents.lock().listings_ended;
        Ok(self.keep(call.await?, listings_ended))
    }

    fn keep(&self, reply: K, listings_ended_when_asked: u64) -> Arc<K> {
        let (reply, mut contents) = (Arc::new(reply), self.contents.lock());
        contents.take_reply(reply.clone());
        if contents.is_listing || contents.listings_ended != listings_ended_when_asked {
            contents.doubted.insert(reply.key());
            self.has_doubts.notify_one();
        }
        reply
    }
}

#[derive(Clone, Default)]
pub struct Groups(Arc<Mutex<HashMap<Key, HashSet<Key>>>>);

impl Groups {
    pub fn members(&self, group: &Key) -> Vec<Key> {
        self.0.lock().get(group).into_iter().flatten().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use stadion_api::game_server::GameServer;

    use super::*;

    fn version(name: &str, revision: u64) -> GameServer {
        let metadata = serde_json::json!({"namespace": "ns", "name": name, "resourceVersion": revision.to_string()});
        serde_json::from_value(serde_json::json!({"metadata": metadata})).unwrap()
    }

    fn revision(contents: &Contents<GameServer>, name: &str) -> Option<u64> {
        contents.revision_of(&Key::new("ns", name))
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_reply() {
        let mut contents = Contents::default();
        contents.take_reply(Arc::new(version("a", 9)));
        contents.take_event(Seen::Changed(version("a", 7)));
        contents.take_event(Seen::Deleted { key: Key::new("ns", "a"), revision: 8 });
        assert_eq!(revision(&contents, "a"), Some(9));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let mut contents = Contents::default();
        contents.take_event(Seen::Changed(version("a", 7)));
        contents.take_event(Seen::Deleted { key: Key::new("ns", "a"), revision: 8 });
        contents.take_reply(Arc::new(version("a", 7)));
        assert_eq!(revision(&contents, "a"), None);
    }

    #[test]
    fn a_listing_drops_only_what_is_really_gone() {
        let mut contents = Contents::default();
        for (name, revision) in [("kept", 1), ("gone", 2), ("garbled", 3)] {
            contents.take_event(Seen::Changed(version(name, revision)));
        }
        contents.take_event(Seen::ListStarted);
        contents.take_reply(Arc::new(version("new", 9)));
        contents.take_event(Seen::Listed(version("kept", 1)));
        contents.take_event(Seen::Unreadable(Key::new("ns", "garbled")));
        contents.take_event(Seen::ListEnded);
        assert_eq!(
            ["kept", "gone", "garbled", "new"].map(|name| revision(&contents, name)),
            [Some(1), None, Some(3), Some(9)]
        );
    }
}
