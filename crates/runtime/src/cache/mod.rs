//! The newest known version of every object of one kind.
//!
//! This is written by hand because kube's reflector learns only from its watch, and a watch lags.
//! A controller that had created ten GameServers would not see them in its next reconcile, and
//! would create ten more. A [`Cache`] also takes in the replies to the calls made through it.
//!
//! ```text
//!  watch events ──────────────────────────┐
//!                                         ├──► objects ──► listeners and indexes
//!  replies to create, patch and refresh ──┘
//! ```
//!
//! The two sources race, and four rules merge them. The invariants that they keep are in
//! `state.rs`, beside the fields.
//!
//! 1. **Between listings, the higher revision wins**, whichever source it comes from.
//! 2. **A reply does not bring back a deleted object.** A reply about an unknown object is taken in
//!    only if it is newer than everything that the watch has reported.
//! 3. **A listing replaces what was known before it**, because a store that was restored from a
//!    backup has lower revisions. The watch lists again when it suspects a restore. The cache
//!    starts a listing too, when a reply is older than what it knew before it sent the call.
//! 4. **A reply that overlapped a listing is checked by a live read** soon after, because rule 2
//!    cannot judge it.
//!
//! A deletion has no reply to take in, so a restore can undo one that the cache never saw. If a
//! listing shows an object that was deleted through the cache, the listeners therefore hear of it,
//! even if it has not changed.

mod index;
mod state;
#[cfg(test)]
mod tests;

use std::{mem, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Client,
    api::{DeleteParams, Preconditions},
};
use parking_lot::Mutex;
use serde_json::Value;
use stadion_api::{
    backoff::Backoff,
    meta::{Object, ObjectKey},
    names::ALL_NAMESPACES,
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

pub use self::index::Index;
use self::state::{CacheState, CallStart};
use crate::{
    api_client::{ApiClient, ApiClientError, WatchEvent, WatchFilter},
    tasks::Tasks,
};

const WATCH_TASK: &str = "watch";
const RECHECK_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
/// How long [`Cache::catch_up`] waits for a silent watch before it asks for a listing.
const MAX_WATCH_SILENCE: Duration = Duration::from_secs(5);
const CATCH_UP_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(1), Duration::from_millis(50)).without_jitter();

/// The objects of one kind in all namespaces. Clones share the objects and the watch.
#[derive(Clone)]
pub struct Cache<K> {
    api: ApiClient<K>,
    state: Arc<Mutex<CacheState<K>>>,
    /// Becomes true when the first listing has ended, and stays so.
    has_synced: watch::Receiver<bool>,
    /// Notified whenever a key is added to [`CacheState::needs_recheck`].
    recheck_requested: Arc<Notify>,
    /// Notified to replace the watch with a new one, which begins with a listing.
    relist_requested: Arc<Notify>,
}

impl<K: Object + PartialEq> Cache<K> {
    /// Starts to watch the objects that `filter` selects, until `tasks` is dropped.
    pub fn start(client: &Client, filter: WatchFilter, tasks: &mut Tasks) -> Self {
        let (synced_tx, synced_rx) = watch::channel(false);
        let cache = Self {
            api: ApiClient::new(client),
            state: Arc::default(),
            has_synced: synced_rx,
            recheck_requested: Arc::default(),
            relist_requested: Arc::default(),
        };

        // A watch is woken at least at each renewal, so one that is not woken has stalled.
        let health = tasks.health().clone();
        let watch = cache.clone().run_watch(filter, synced_tx);
        tasks.spawn(
            WATCH_TASK,
            async move { health.track(WATCH_TASK, watch).await },
        );

        tasks.spawn("cache rechecks", cache.clone().run_rechecks());
        cache
    }

    /// Waits until the first listing has ended. Before that, a missing object may well exist.
    pub async fn wait_for_sync(&self) {
        // An error means that the watch has been stopped, and with it whoever waits here.
        let _ = self.has_synced.clone().wait_for(|synced| *synced).await;
    }

    /// Whether the cache is known to have heard of every change up to `revision`.
    pub fn is_complete_through(&self, revision: u64) -> bool {
        self.state.lock().complete_revision() >= Some(revision)
    }

    /// Returns the highest revision that the cache has heard of, or `None` during a listing. It
    /// falls if the store has gone back.
    pub fn newest_revision(&self) -> Option<u64> {
        self.state.lock().newest_revision()
    }

    /// Waits until the cache has heard of a change that was stored at `revision`, and of all before
    /// it. Returns `revision`, or a lower one if the store has since gone back.
    ///
    /// The cache lists again if the store is behind it or behind `revision`, as after a restore, or
    /// if its watch stops making progress. The caller sets the deadline.
    pub async fn catch_up(&self, revision: u64) -> Result<u64, ApiClientError> {
        let mut last_complete = self.state.lock().complete_revision();
        let store_revision = self.api.store_revision().await?;
        let store_went_back = store_revision < revision.max(last_complete.unwrap_or(0));

        let mut progressed_at = Instant::now();
        let mut listings_before_request = None;
        let mut backoff = CATCH_UP_BACKOFF;
        loop {
            {
                let mut state = self.state.lock();
                if state.complete_revision() != last_complete {
                    last_complete = state.complete_revision();
                    progressed_at = Instant::now();
                }
                if let Some(complete) = last_complete {
                    let has_relisted = listings_before_request
                        .is_some_and(|before| state.completed_listings > before);
                    if has_relisted || (complete >= revision && !store_went_back) {
                        return Ok(complete.min(revision));
                    }
                    if store_went_back || progressed_at.elapsed() >= MAX_WATCH_SILENCE {
                        listings_before_request = Some(state.completed_listings);
                        state.is_listing = true;
                        self.relist_requested.notify_one();
                    }
                }
            }
            sleep(backoff.next_delay()).await;
        }
    }

    /// Calls `listener` with the key, the old version and the new version of each object that
    /// changes. It is first called for every object that is already here, as if that were new.
    /// After a deletion that did not last, the two versions may be equal.
    ///
    /// The listener runs under the cache's lock, so it must be quick and must not call any cache.
    pub fn subscribe(
        &self,
        mut listener: impl FnMut(&ObjectKey, Option<&Arc<K>>, Option<&Arc<K>>) + Send + 'static,
    ) {
        self.subscribe_with_earliest_revision(move |key, old, new, _| listener(key, old, new));
    }

    /// Like [`Self::subscribe`], but also passes the lowest revision at which the old version can
    /// have been replaced. That is the new version's, unless a read or a listing may have skipped
    /// versions between the two.
    pub fn subscribe_with_earliest_revision(
        &self,
        mut listener: impl FnMut(&ObjectKey, Option<&Arc<K>>, Option<&Arc<K>>, u64) + Send + 'static,
    ) {
        let mut state = self.state.lock();
        for (key, object) in &state.objects {
            listener(key, None, Some(object), 0);
        }
        state.listeners.push(Box::new(listener));
    }

    /// Returns an index that files each object under its `index_key`, if it has one.
    pub fn index_by(&self, index_key: fn(&K) -> Option<ObjectKey>) -> Index {
        let index = Index::default();
        let subscribed = index.clone();
        self.subscribe(move |key, old, new| {
            let old = old.and_then(|object| index_key(object));
            let new = new.and_then(|object| index_key(object));
            subscribed.update(key, old, new);
        });
        index
    }

    /// Returns the cached version of one object.
    pub fn get(&self, key: &ObjectKey) -> Option<Arc<K>> {
        self.state.lock().objects.get(key).cloned()
    }

    /// Like [`Self::get`], but leaves out a version that a listing under way has yet to confirm. Such
    /// a version may be from before a restore.
    pub fn get_confirmed(&self, key: &ObjectKey) -> Option<Arc<K>> {
        let state = self.state.lock();
        let object = state.objects.get(key)?;
        (!state.unconfirmed.contains(key)).then(|| object.clone())
    }

    /// Returns all cached objects, in no particular order.
    pub fn list(&self) -> Vec<Arc<K>> {
        self.state.lock().objects.values().cloned().collect()
    }

    /// Returns the client for calls that bypass the cache, which does not see their replies.
    pub fn api_client(&self) -> &ApiClient<K> {
        &self.api
    }

    /// Reads one object from the API server, and corrects the cache with the result.
    pub async fn refresh(&self, key: &ObjectKey) -> Result<Option<Arc<K>>, ApiClientError> {
        let start = self.state.lock().start_call(key);
        if let Some(object) = self.api.get(key).await? {
            return Ok(Some(self.accept_reply(object, start)));
        }

        // "Not found" has no revision, so it counts only if no other version has arrived meanwhile.
        let mut state = self.state.lock();
        if state.revision_of(key) == start.known_revision {
            state.apply_not_found(key);
        }
        Ok(None)
    }

    /// Creates an object, and caches the result.
    pub async fn create(&self, namespace: &str, object: Value) -> Result<Arc<K>, ApiClientError> {
        let start = self.state.lock().start_creation();
        let created = self.api.create(namespace, object).await?;
        Ok(self.accept_reply(created, start))
    }

    /// Sends a JSON merge patch, and caches the result.
    pub async fn patch(&self, key: &ObjectKey, patch: &Value) -> Result<Arc<K>, ApiClientError> {
        let start = self.state.lock().start_patch(key, patch);
        let patched = self.api.patch(key, patch).await?;
        Ok(self.accept_reply(patched, start))
    }

    /// Sends a JSON merge patch to the `status` subresource, and caches the result.
    pub async fn patch_status(
        &self,
        key: &ObjectKey,
        patch: &Value,
    ) -> Result<Arc<K>, ApiClientError> {
        let start = self.state.lock().start_patch(key, patch);
        let patched = self.api.patch_status(key, patch).await?;
        Ok(self.accept_reply(patched, start))
    }

    /// Deletes this very version of the object, and returns whether it existed.
    ///
    /// Its dependents are left to the garbage collector. The cache learns of the deletion only from
    /// its watch.
    pub async fn delete(&self, object: &K) -> Result<bool, ApiClientError> {
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: Some(object.uid().into()),
            resource_version: Some(object.resource_version().into()),
        });
        self.delete_with(&object.key(), &params).await
    }

    /// Like [`Self::delete`], with the caller's own preconditions and propagation.
    pub async fn delete_with(
        &self,
        key: &ObjectKey,
        params: &DeleteParams,
    ) -> Result<bool, ApiClientError> {
        self.state.lock().start_deletion(key);
        self.api.delete(key, params).await
    }

    /// Merges a reply into the cache, and returns it whether or not the cache knows a newer one.
    fn accept_reply(&self, reply: K, start: CallStart) -> Arc<K> {
        let reply = Arc::new(reply.to_cached());
        let mut state = self.state.lock();
        let overlaps_listing = state.overlaps_listing(start);

        let store_went_back = start
            .known_revision
            .is_some_and(|known| reply.revision() < known);
        if store_went_back && !overlaps_listing {
            tracing::warn!(
                "the store has gone back in time, so the {} are listed again",
                K::KIND.plural()
            );
            state.is_listing = true;
            self.relist_requested.notify_one();
        }

        match start.guard {
            Some(revision) => state.apply_guarded_reply(reply.clone(), revision),
            None => state.apply_reply(reply.clone()),
        }

        if overlaps_listing {
            state.needs_recheck.insert(reply.key());
            self.recheck_requested.notify_one();
        }
        reply
    }

    /// Feeds the watch's events to the cache. Never returns.
    async fn run_watch(self, filter: WatchFilter, has_synced: watch::Sender<bool>) {
        loop {
            let events = self.api.watch(ALL_NAMESPACES, filter.clone());
            let mut events = pin!(events.take_until(self.relist_requested.notified()));

            while let Some(event) = events.next().await {
                let ends_listing = matches!(event, WatchEvent::ListEnded { .. });
                self.state.lock().apply_event(event);
                if ends_listing {
                    has_synced.send_replace(true);
                }

                // A long listing is ready all at once, and would keep other tasks from running.
                tokio::task::consume_budget().await;
            }
        }
    }

    /// Makes the live reads that [`CacheState::needs_recheck`] asks for. Never returns.
    async fn run_rechecks(self) {
        let mut backoff = RECHECK_BACKOFF;
        loop {
            self.recheck_requested.notified().await;
            sleep(backoff.next_delay()).await;

            let keys = mem::take(&mut self.state.lock().needs_recheck);
            let mut all_checked = true;
            for key in keys {
                // A read during a listing would itself need a recheck, so it is put off.
                let is_listing = self.state.lock().is_listing;
                if is_listing || self.refresh(&key).await.is_err() {
                    self.state.lock().needs_recheck.insert(key);
                    self.recheck_requested.notify_one();
                    all_checked = false;
                }
            }

            if all_checked {
                backoff.reset();
            }
        }
    }
}
