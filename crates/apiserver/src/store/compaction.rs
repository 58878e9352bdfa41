//! Shrinks the data file after most of its objects have gone, while writes go on.
//!
//! redb's own compaction would hold up every write. So a second thread writes a snapshot to a new
//! file. The writer thread then adds the changes since that snapshot, and renames the new file over
//! the old one. Until that rename the old file has every write, so a crash loses nothing.

use std::{
    fs,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use stadion_api::hash::HashMap;

use super::{
    data_file::{DataFile, FileCopy},
    record::{Change, ObjectRef, Record},
    state::State,
};

/// How often the size of the file is looked at.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A file may be this many times as large as the JSON of its objects.
const MAX_OVERHEAD: u64 = 2;
/// A smaller file is left alone.
const MIN_FILE_BYTES: u64 = 8 << 20;
/// The objects must have shrunk to this percentage since the last attempt. Otherwise a file that
/// cannot be made smaller would be copied again and again.
const SHRUNK_PERCENT: u64 = 80;
/// While it is written, the copy may take this many times the size of the JSON.
const COPY_OVERHEAD: u64 = 3;
/// The free space that a copy must leave. The archive deletes matches to keep about this much free,
/// and a commit that finds the disk full ends the engine.
const MIN_FREE_BYTES: u64 = 1 << 30;

/// Decides when to compact, and follows a compaction that is under way.
pub(super) struct Compactor {
    /// The size of the stored objects' JSON.
    live_bytes: u64,
    /// The most that `live_bytes` has been since the last attempt.
    peak_bytes: u64,
    checked_at: Instant,
    running: Option<Compaction>,
}

struct Compaction {
    thread: JoinHandle<Result<FileCopy, redb::Error>>,
    /// The last change of each object since the snapshot.
    later_changes: HashMap<ObjectRef, Arc<Change>>,
}

impl Compactor {
    pub fn new(file: &DataFile, records: &[Record]) -> Self {
        // A crash may have left a copy behind.
        let _ = fs::remove_file(file.copy_path());
        let live_bytes = records.iter().map(json_bytes).sum();
        // What the file once held is not stored, so its size stands for that.
        let peak_bytes = file.size().unwrap_or_default() / MAX_OVERHEAD;
        Self {
            live_bytes,
            peak_bytes,
            checked_at: Instant::now(),
            running: None,
        }
    }

    /// Takes in a batch that has been committed.
    pub fn observe(&mut self, batch: &[Arc<Change>]) {
        for change in batch {
            self.live_bytes -= change.old.as_deref().map_or(0, json_bytes);
            if !change.is_deletion() {
                self.live_bytes += json_bytes(&change.new);
            }
            if let Some(running) = &mut self.running {
                running
                    .later_changes
                    .insert(change.new.object_ref(), change.clone());
            }
        }
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
    }

    /// Starts or finishes a compaction, if either is due. Every committed change must have been
    /// published. It fails only if the file can no longer be trusted.
    pub fn advance(
        &mut self,
        file: &mut DataFile,
        state: &Mutex<State>,
    ) -> Result<(), redb::Error> {
        if let Some(finished) = self.running.take_if(|running| running.thread.is_finished()) {
            let revision = state.lock().published_revision;
            return finished.replace(file, revision);
        }
        if self.running.is_none() && self.checked_at.elapsed() >= CHECK_INTERVAL {
            self.checked_at = Instant::now();
            if self.is_due(file) {
                self.start(file, state);
            }
        }
        Ok(())
    }

    fn is_due(&self, file: &DataFile) -> bool {
        let has_shrunk = self.live_bytes <= self.peak_bytes / 100 * SHRUNK_PERCENT;
        let allowed_bytes = MIN_FILE_BYTES.max(self.live_bytes * MAX_OVERHEAD);
        let needed_bytes = MIN_FREE_BYTES + self.live_bytes * COPY_OVERHEAD;
        has_shrunk
            && file.size().is_ok_and(|size| size > allowed_bytes)
            && file
                .free_disk_bytes()
                .is_ok_and(|free| free >= needed_bytes)
    }

    fn start(&mut self, file: &DataFile, state: &Mutex<State>) {
        self.peak_bytes = self.live_bytes;
        let records: Vec<_> = state.lock().all_records().cloned().collect();
        let path = file.copy_path();
        let spawned = thread::Builder::new()
            .name("compaction".into())
            .spawn(move || FileCopy::write(path, &records));
        match spawned {
            Ok(thread) => {
                let later_changes = HashMap::default();
                self.running = Some(Compaction {
                    thread,
                    later_changes,
                });
            }
            Err(error) => tracing::warn!("the data file was not compacted: {error}"),
        }
    }
}

impl Drop for Compactor {
    /// Waits for the copy, so that it is removed before another engine can open the folder.
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            let _ = running.thread.join();
        }
    }
}

impl Compaction {
    fn replace(self, file: &mut DataFile, revision: u64) -> Result<(), redb::Error> {
        let Ok(copy) = self.thread.join() else {
            tracing::warn!("the data file was not compacted, because writing its copy panicked");
            return Ok(());
        };
        let changes: Vec<_> = self.later_changes.into_values().collect();
        match copy.and_then(|copy| file.replace_with(copy, &changes, revision)) {
            // A later write is durable only if the rename is.
            Ok(()) => Ok(file.sync_folder()?),
            Err(error) => {
                tracing::warn!("the data file was not compacted: {error}");
                Ok(())
            }
        }
    }
}

fn json_bytes(record: &Record) -> u64 {
    record.json_len() as u64
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use serde_json::json;
    use stadion_api::kinds::Kind;

    use super::*;
    use crate::store::{Operation, Store, data_file::size_on_disk};

    const OBJECTS: usize = 4000;
    const KEPT: usize = 1000;

    async fn write(store: &Store, number: usize, operation: Operation) {
        let name = number.to_string();
        let target = ObjectRef::new(Kind::Secret, "games", &name);
        let object = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": "games", "name": name},
            "data": {"text": "x".repeat(3500)},
        });
        let old = store.newest(&target);
        store
            .write(&target, old.as_deref(), object, operation)
            .await
            .unwrap();
    }

    fn contents(store: &Store) -> (u64, Vec<bytes::Bytes>) {
        let snapshot = store.snapshot();
        let objects = snapshot.records.iter().map(|record| record.json());
        (snapshot.revision, objects.collect())
    }

    #[tokio::test]
    async fn the_file_shrinks_and_keeps_the_writes_that_were_made_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.redb");
        let size = || size_on_disk(&path).unwrap();
        let store = Store::open(&path).unwrap();
        join_all((0..OBJECTS).map(|number| write(&store, number, Operation::Put))).await;
        join_all((KEPT..OBJECTS).map(|number| write(&store, number, Operation::Delete))).await;

        // Each round replaces one object with a new one.
        let start = Instant::now();
        let mut round = 0;
        while size() > MIN_FILE_BYTES {
            assert!(start.elapsed().as_secs() < 90, "it has {} bytes", size());
            write(&store, round, Operation::Delete).await;
            write(&store, round + KEPT, Operation::Put).await;
            round += 1;
        }
        write(&store, round, Operation::Put).await;

        let expected = contents(&store);
        drop(store);
        assert!(contents(&Store::open(&path).unwrap()) == expected);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
