//! The store of JSON objects: what etcd and the watch cache are to kube-apiserver.
//!
//! Every object is in memory, and all reads come from there. A store that was opened on a file also
//! makes each write durable. The store knows nothing of Kubernetes' rules, which are the
//! [registry](crate::registry)'s.
//!
//! ```text
//!  Store::write ──► queue ──► writer thread ──► DataFile (one synced transaction a batch)
//!       ▲                          │ then publishes the batch
//!       │                          ├──► WatchCache of each kind ──► get, list
//!       │                          │             └──► WatchBuffer of each watcher
//!       │                          ├──► the garbage collector
//!       └───── wakes the caller ───┘
//! ```
//!
//! # Nothing is seen before it is synced
//!
//! Whatever a reader, a watcher or a writer's caller has learned still holds after a crash.
//! Otherwise a matchmaker could be given a server that is Ready again after a power cut.
//!
//! One counter, the revision, numbers all the writes of a store, and is each object's
//! `resourceVersion`. A write takes three steps:
//!
//! 1. **Queued.** Under the state's lock, [`Store::write`] checks that the caller built on the
//!    newest version of the object, takes the next revision, and sends the change to the writer
//!    thread. The lock keeps the queue in the order of revisions.
//! 2. **Committed.** The one writer thread takes all that is queued and commits it in one synced
//!    transaction. Writes that arrive during a sync share the next one, so throughput grows with
//!    the number of callers.
//! 3. **Published.** Only then does the thread apply the batch to the watch caches, under the same
//!    lock, and wake the callers. A caller that is woken can therefore read its own write.
//!
//! The one view of queued changes is [`Store::newest`], which lets a write build on another without
//! waiting for its sync. That is safe because commits are in order: the second write cannot reach
//! the disk without the first. A caller that reads `newest` and then does *not* write must await
//! [`Store::wait_for_queued_writes`] before it answers.
//!
//! If a commit fails, the thread ends. Nothing more is published, every waiting and later write
//! fails, and [`Store::wait_for_failure`] completes so that the engine can exit.
//!
//! A store in memory has no thread, and publishes in step 1.
//!
//! # Further reading
//!
//! - [`watch_cache`] explains watches and their history.
//! - [`data_file`] has the format on disk.
//! - [`compression`] explains how objects are kept small in memory.
//! - [`compaction`] explains how the file shrinks.
//! - [`high_water_mark`] explains how a data file that has lost answered writes is noticed.

mod compaction;
mod compression;
mod data_file;
mod error;
mod filter;
mod high_water_mark;
mod labels;
mod record;
mod state;
mod summary;
mod watch_buffer;
mod watch_cache;
mod writer;

use std::{
    path::Path,
    sync::{Arc, mpsc as sync_mpsc},
    thread::JoinHandle,
};

use parking_lot::Mutex;
use serde_json::Value;
use stadion_api::{clock, kinds::Kind, meta::ObjectKey};
use tokio::sync::{mpsc, watch};

pub use self::error::OpenError;
use self::{
    compaction::Compactor,
    data_file::DataFile,
    state::State,
    writer::{CommitProgress, Writer},
};
pub(crate) use self::{
    data_file::create_data_file,
    error::{StoreFailure, WriteError},
    filter::{FieldRequirement, Filter},
    high_water_mark::remove_high_water_mark,
    record::{Change, ObjectRef, Operation, OwnerReference, Record, kind_of},
    watch_buffer::{WatchBuffer, WatchEvent, take_batch},
    watch_cache::{PagePosition, Watch, WatchStart},
};

/// The objects of every kind, under one sequence of revisions.
pub(crate) struct Store {
    state: Arc<Mutex<State>>,
    progress: watch::Sender<CommitProgress>,
    /// Repeats the error of `progress`, so that waiting for it costs no wake-up at each commit.
    failure: watch::Sender<Option<StoreFailure>>,
    /// `None` in a store in memory, and after [`Self::close`].
    writer_thread: Mutex<Option<JoinHandle<()>>>,
}

/// Objects as they were at one revision.
pub(crate) struct Snapshot {
    pub records: Vec<Arc<Record>>,
    pub revision: u64,
}

/// The history no longer has the revision at which a list began.
pub(crate) struct PageExpired {
    /// The same place in the list, at the present revision.
    pub resume_at: PagePosition,
}

impl Store {
    /// Loads the data file at `path`, or creates it, and starts the writer thread.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let (file, contents) = DataFile::open(path)?;
        let compactor = Compactor::new(&file, &contents.records);
        let (queue_tx, queue_rx) = sync_mpsc::channel();
        let mut state = State::new(contents.records, contents.revision);
        state.queue_tx = Some(queue_tx);
        let store = Self::from_state(state);

        let writer = Writer {
            compactor,
            file,
            queue_rx,
            state: store.state.clone(),
            progress: store.progress.clone(),
            failure: store.failure.clone(),
        };
        *store.writer_thread.lock() = Some(writer.spawn()?);
        Ok(store)
    }

    /// An empty store for what need not outlive the engine. Its revisions start from the clock, so
    /// that those which clients kept from an earlier run are too old to watch from.
    pub fn in_memory() -> Self {
        let revision = clock::now().as_microsecond().unsigned_abs();
        Self::in_memory_with([], revision)
    }

    /// A store without a file that holds `records` and goes on from `revision`.
    pub fn in_memory_with(records: impl IntoIterator<Item = Record>, revision: u64) -> Self {
        Self::from_state(State::new(records, revision))
    }

    fn from_state(state: State) -> Self {
        Self {
            progress: watch::Sender::new(Ok(state.published_revision)),
            failure: watch::Sender::default(),
            state: Arc::new(Mutex::new(state)),
            writer_thread: Mutex::new(None),
        }
    }

    /// Commits what is queued and closes the file. Later writes fail.
    pub fn close(&self) {
        // Dropping the real sender ends the thread once it has drained the queue. The sender that
        // takes its place has no receiver, whereas `None` would mean a store in memory.
        let (disconnected_tx, _) = sync_mpsc::channel();
        self.state.lock().queue_tx = Some(disconnected_tx);

        if let Some(thread) = self.writer_thread.lock().take() {
            let _ = thread.join();
        }
    }

    /// The revision of the last published write.
    pub fn revision(&self) -> u64 {
        self.state.lock().published_revision
    }

    pub fn get(&self, kind: Kind, key: &ObjectKey) -> Option<Arc<Record>> {
        self.state.lock().cache(kind).get(key).cloned()
    }

    /// The objects of one kind that match `filter`, in the order of their keys.
    pub fn list(&self, kind: Kind, filter: &Filter) -> Snapshot {
        let state = self.state.lock();
        Snapshot {
            records: state.cache(kind).select(filter).cloned().collect(),
            revision: state.published_revision,
        }
    }

    /// The first `count` objects that match `filter`, from `position` if this is a later page.
    pub fn list_page(
        &self,
        kind: Kind,
        filter: &Filter,
        position: Option<PagePosition>,
        count: usize,
    ) -> Result<Snapshot, PageExpired> {
        let state = self.state.lock();
        let cache = state.cache(kind);
        let present = state.published_revision;
        let Some(position) = position else {
            return Ok(Snapshot {
                records: cache.select(filter).take(count).cloned().collect(),
                revision: present,
            });
        };

        // A revision from the future is from before the store was restored from a backup.
        match cache.select_from(filter, &position, count) {
            Some(records) if position.revision <= present => Ok(Snapshot {
                records,
                revision: position.revision,
            }),
            _ => Err(PageExpired {
                resume_at: PagePosition {
                    revision: present,
                    ..position
                },
            }),
        }
    }

    /// Every object of every kind.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.state.lock();
        Snapshot {
            records: state.all_records().cloned().collect(),
            revision: state.published_revision,
        }
    }

    pub fn has_any(&self, kind: Kind, filter: &Filter) -> bool {
        let state = self.state.lock();
        state.cache(kind).select(filter).next().is_some()
    }

    /// The objects whose owner references name `owner_uid`.
    pub fn dependents(&self, owner_uid: &str) -> Vec<Arc<Record>> {
        self.state.lock().dependents(owner_uid)
    }

    /// Starts a watch. Returns `None` if `start` is a revision that the history does not cover.
    pub fn watch(&self, kind: Kind, filter: Filter, start: WatchStart) -> Option<Watch> {
        let mut state = self.state.lock();
        let revision = state.published_revision;
        state.cache_mut(kind).watch(filter, start, revision)
    }

    /// Frees the entries of watchers that have left. A change removes only those that it concerns.
    pub fn remove_closed_watchers(&self) {
        self.state.lock().remove_closed_watchers();
    }

    /// From now on, reports the changes that matter to the garbage collector: see
    /// [`Change::affects_ownership`]. A second call replaces the first receiver.
    pub fn subscribe_to_ownership_changes(&self) -> mpsc::UnboundedReceiver<Arc<Change>> {
        let (changes_tx, changes_rx) = mpsc::unbounded_channel();
        self.state.lock().ownership_changes_tx = Some(changes_tx);
        changes_rx
    }

    /// The version of an object that a write must build on. Unlike [`Self::get`], this may return
    /// a version that is not on disk yet.
    pub fn newest(&self, target: &ObjectRef) -> Option<Arc<Record>> {
        self.state.lock().newest(target).cloned()
    }

    /// Stores `object` under a new revision, or deletes it, and waits until that is published.
    ///
    /// This is a compare-and-swap. It fails with [`WriteError::Conflict`] unless `expected` is
    /// still the newest version, where `None` stands for an object that does not exist.
    pub async fn write(
        &self,
        target: &ObjectRef,
        expected: Option<&Record>,
        object: Value,
        operation: Operation,
    ) -> Result<Arc<Record>, WriteError> {
        let record = self.enqueue(target, expected, object, operation)?;
        self.wait_for_revision(record.revision).await?;
        Ok(record)
    }

    fn enqueue(
        &self,
        target: &ObjectRef,
        expected: Option<&Record>,
        mut object: Value,
        operation: Operation,
    ) -> Result<Arc<Record>, WriteError> {
        let mut state = self.state.lock();
        let old = state.newest(target).cloned();
        if old.as_ref().map(|old| old.revision) != expected.map(|expected| expected.revision) {
            return Err(WriteError::Conflict);
        }

        let revision = state.queued_revision + 1;
        object["metadata"]["resourceVersion"] = revision.to_string().into();
        let json = serde_json::to_vec(&object).expect("a Value is JSON");
        let json = state.compressor.compress(target.kind, &target.key, &json);
        let new = Arc::new(Record::with_json(target.kind, &object, json));
        let change = Arc::new(Change {
            old,
            new: new.clone(),
            operation,
        });

        if let Some(queue_tx) = &state.queue_tx {
            queue_tx
                .send(change.clone())
                .map_err(|_| StoreFailure::Closed)?;
            state.queued.insert(target.clone(), change);
        } else {
            state.publish(change);
            self.progress
                .send_modify(|progress| *progress = Ok(revision));
        }
        state.queued_revision = revision;
        Ok(new)
    }

    /// Waits until all that is queued at this moment is on disk, so that an answer based on
    /// [`Self::newest`] still holds after a crash.
    pub async fn wait_for_queued_writes(&self) -> Result<(), WriteError> {
        let revision = self.state.lock().queued_revision;
        self.wait_for_revision(revision).await
    }

    async fn wait_for_revision(&self, revision: u64) -> Result<(), WriteError> {
        let is_decided = |progress: &CommitProgress| match progress {
            Ok(published) => *published >= revision,
            Err(_) => true,
        };
        let mut progress_rx = self.progress.subscribe();
        let progress = progress_rx
            .wait_for(is_decided)
            .await
            .expect("the store holds the sender");
        match &*progress {
            Ok(_) => Ok(()),
            Err(failure) => Err(failure.clone().into()),
        }
    }

    /// Completes when a commit has failed. The store then refuses every write.
    pub async fn wait_for_failure(&self) -> WriteError {
        let mut failure_rx = self.failure.subscribe();
        let failure = failure_rx
            .wait_for(Option::is_some)
            .await
            .expect("the store holds the sender")
            .clone();
        failure.expect("it was waited for").into()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
