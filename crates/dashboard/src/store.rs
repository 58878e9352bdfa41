//! A live copy of the objects of one kind, which knows whether it is current.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use jiff::Timestamp;
use kube::Client;
use parking_lot::{Mutex, MutexGuard};
use stadion_api::{
    backoff::Backoff,
    kinds::Kind,
    meta::{Object, ObjectKey},
};
use stadion_runtime::{
    api_client::{ApiClient, WatchEvent, WatchFilter, WatchStatus},
    tasks::Tasks,
};
use tokio::sync::watch;

/// A user is looking at the page, so a failed watch is retried sooner than a controller's.
const WATCH_BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));

/// How many deleted objects are remembered, for a kind that keeps them.
const MAX_DELETED: usize = 1000;

/// The objects of one kind, each kept as a `T`.
pub(crate) struct Store<T> {
    objects: Mutex<BTreeMap<ObjectKey, T>>,
    /// The last versions of the most recently deleted objects, oldest first.
    deleted: Mutex<VecDeque<(ObjectKey, T)>>,
    pub health: StoreHealth,
}

/// How far a store can be trusted.
pub(crate) struct StoreHealth {
    pub kind: Kind,
    pub watch_status: watch::Sender<WatchStatus>,
    /// When the store was last known to be current, or `None` until its first listing.
    pub current_at: watch::Sender<Option<Timestamp>>,
    /// The objects that exist but cannot be decoded.
    pub unreadable: Mutex<BTreeSet<ObjectKey>>,
}

impl StoreHealth {
    /// Takes note that the API server answered at `time`. That vouches for the store only if its
    /// watch is open.
    pub fn confirm(&self, time: Timestamp) {
        if matches!(*self.watch_status.borrow(), WatchStatus::Open) {
            self.current_at.send_replace(Some(time));
        }
    }

    pub async fn wait_until_listed(&self) {
        // The wait cannot fail, as `self` holds the sender.
        let _ = self.current_at.subscribe().wait_for(Option::is_some).await;
    }
}

impl<T: Send + 'static> Store<T> {
    /// Watches the kind `K`. The watch starts over each time that `clients` changes.
    pub fn start<K>(
        mut clients: watch::Receiver<Client>,
        namespace: &str,
        tasks: &mut Tasks,
    ) -> Arc<Self>
    where
        K: Object,
        T: From<K>,
    {
        let store = Arc::new(Self {
            objects: Mutex::default(),
            deleted: Mutex::default(),
            health: StoreHealth {
                kind: K::KIND,
                watch_status: watch::Sender::new(WatchStatus::Connecting),
                current_at: watch::Sender::new(None),
                unreadable: Mutex::default(),
            },
        });

        let writer = store.clone();
        let namespace = namespace.to_owned();
        tasks.spawn("watch", async move {
            loop {
                let client = clients.borrow_and_update().clone();
                tokio::select! {
                    () = writer.follow::<K>(&client, &namespace) => return,
                    Ok(()) = clients.changed() => {}
                }
            }
        });
        store
    }

    pub fn objects(&self) -> MutexGuard<'_, BTreeMap<ObjectKey, T>> {
        self.objects.lock()
    }

    /// Returns the last version of an object that was recently deleted.
    pub fn find_deleted(&self, key: &ObjectKey) -> Option<T>
    where
        T: Clone,
    {
        let deleted = self.deleted.lock();
        let (_, object) = deleted.iter().rfind(|(other, _)| other == key)?;
        Some(object.clone())
    }

    async fn follow<K>(&self, client: &Client, namespace: &str)
    where
        K: Object,
        T: From<K>,
    {
        let health = &self.health;
        let mut events = pin!(ApiClient::<K>::new(client).watch_with_status(
            namespace,
            WatchFilter::default(),
            WATCH_BACKOFF,
            health.watch_status.clone(),
        ));

        // A listing replaces the store only once it is complete.
        let mut listing = BTreeMap::new();
        while let Some(event) = events.next().await {
            match event {
                WatchEvent::ListStarted => {
                    listing.clear();
                    health.unreadable.lock().clear();
                }
                WatchEvent::Listed(object) => {
                    listing.insert(object.key(), T::from(object));
                }
                WatchEvent::ListEnded { .. } => {
                    *self.objects() = mem::take(&mut listing);
                    health.current_at.send_replace(Some(Timestamp::now()));
                }
                WatchEvent::Changed(object) => {
                    let key = object.key();
                    health.unreadable.lock().remove(&key);
                    self.objects().insert(key, T::from(object));
                }
                WatchEvent::Deleted { key, .. } => self.remove(key),
                WatchEvent::Unreadable(key) => {
                    self.objects().remove(&key);
                    health.unreadable.lock().insert(key);
                }
            }
            // The page's calls share this thread, and must not wait for a long run of events.
            tokio::task::consume_budget().await;
        }
    }

    fn remove(&self, key: ObjectKey) {
        self.health.unreadable.lock().remove(&key);
        let Some(object) = self.objects().remove(&key) else {
            return;
        };

        // Only a server's dialog looks for an object that is gone.
        if self.health.kind == Kind::GameServer {
            let mut deleted = self.deleted.lock();
            deleted.push_back((key, object));
            if deleted.len() > MAX_DELETED {
                deleted.pop_front();
            }
        }
    }
}
