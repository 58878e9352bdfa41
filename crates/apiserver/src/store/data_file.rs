//! The data file: plain JSON in a redb database, under a format version.
//!
//! | Table | Key | Value |
//! |---|---|---|
//! | `meta` | `format` | The format version |
//! | `meta` | `revision` | The revision of the last committed write |
//! | `objects` | `plural/namespace/name` | The object's JSON |
//!
//! The file is read once, when it is opened. From then on it is only written, until
//! [compaction](super::compaction) replaces it with a smaller one.

use std::{
    fs::{self, File},
    io, mem,
    os::unix::fs::MetadataExt,
    panic,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use redb::{CompactionMode, Database, KeyRange, ReadableDatabase, ReadableTable, TableDefinition};
use stadion_api::kinds::Kind;
use stadion_host::{folder::private_file_options, linux};

use super::{
    compression::Compressor,
    error::OpenError,
    high_water_mark::{HighWaterMark, remove_high_water_mark},
    record::{Change, Operation, Record, key_of, kind_of},
    summary,
};

/// The format that this release writes, and the newest that it reads. Format 2 may hold
/// FleetHistories, and is otherwise format 1.
const FORMAT: u64 = 2;

const META_TABLE: TableDefinition<&str, u64> = TableDefinition::new("meta");
const FORMAT_KEY: &str = "format";
const REVISION_KEY: &str = "revision";
const OBJECTS_TABLE: TableDefinition<&str, &[u8]> = TableDefinition::new("objects");

/// The revision of a file that has had no write. To clients, a `resourceVersion` of 0 means "any".
const INITIAL_REVISION: u64 = 1;
/// Reads come from memory, so redb needs to cache only the pages that writes pass through.
const CACHE_BYTES: usize = 4 << 20;

/// An open data file.
pub(super) struct DataFile {
    /// The canonical path, so that a rename replaces the file and not a link to it.
    path: PathBuf,
    /// The file's folder stays open, so that syncing a rename needs no new file descriptor.
    folder: File,
    database: Database,
    high_water_mark: HighWaterMark,
}

/// A compact file beside the data file, which may take its place. It is removed if it does not.
pub(super) struct FileCopy {
    database: Database,
    path: TemporaryPath,
}

struct TemporaryPath(PathBuf);

impl Drop for TemporaryPath {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl FileCopy {
    pub fn write(path: PathBuf, records: &[Arc<Record>]) -> Result<Self, redb::Error> {
        let path = TemporaryPath(path);
        private_file_options().truncate(true).open(&path.0)?;
        let mut database = open_database(&path.0)?;

        let transaction = database.begin_write()?;
        transaction
            .open_table(META_TABLE)?
            .insert(FORMAT_KEY, FORMAT)?;
        {
            let mut objects = transaction.open_table(OBJECTS_TABLE)?;
            for record in records {
                objects.insert(row_key(record).as_str(), &record.json()[..])?;
            }
        }
        transaction.commit()?;
        database.compact(CompactionMode::Maximum)?;
        Ok(Self { database, path })
    }
}

/// What a data file held when it was opened.
pub(super) struct Contents {
    pub revision: u64,
    pub records: Vec<Record>,
}

/// The rows of the `meta` table.
struct Meta {
    format: u64,
    revision: u64,
}

/// Writes a new data file that holds `records` at `revision`. It leaves no high-water mark behind,
/// so the file can be renamed.
pub(crate) fn create_data_file(
    path: &Path,
    records: impl IntoIterator<Item = Record>,
    revision: u64,
) -> Result<(), OpenError> {
    let creations: Vec<_> = records
        .into_iter()
        .map(|record| Change {
            old: None,
            new: Arc::new(record),
            operation: Operation::Put,
        })
        .map(Arc::new)
        .collect();

    // An attempt that was interrupted may have left a mark, which would refuse the empty file.
    remove_high_water_mark(path)?;
    {
        let (file, _) = DataFile::open(path)?;
        file.commit(&creations, revision)?;
    }
    Ok(remove_high_water_mark(path)?)
}

impl DataFile {
    /// Opens or creates the file, checks it, and reads every object.
    pub fn open(path: &Path) -> Result<(Self, Contents), OpenError> {
        // The file holds Secrets, so it is created with a private mode before redb opens it.
        private_file_options().truncate(false).open(path)?;

        // redb trusts the pages that it reads before it checks their checksums, and may panic on a
        // damaged one.
        panic::catch_unwind(|| Self::load(path))
            .unwrap_or_else(|_| Err(OpenError::Corrupt("a page is unreadable".into())))
    }

    fn load(path: &Path) -> Result<(Self, Contents), OpenError> {
        let mut database = open_database(path).map_err(to_open_error)?;
        database.check_integrity().map_err(to_open_error)?;
        let full_path = path.canonicalize()?;
        let file = Self {
            folder: File::open(full_path.parent().expect("a file has a folder"))?,
            path: full_path,
            database,
            high_water_mark: HighWaterMark::open(path)?,
        };

        // The last engine may have been killed between a rename and its sync.
        file.sync_folder()?;

        let Meta { format, revision } = file.read_and_upgrade_meta()?;
        if format > FORMAT {
            return Err(OpenError::NewerFormat {
                found: format,
                supported: FORMAT,
            });
        }
        file.high_water_mark.check(revision)?;

        let records = file.read_records()?.into_iter().collect::<Result<_, _>>()?;
        Ok((file, Contents { revision, records }))
    }

    /// Reads the `meta` table. A new file gets its tables, and an older one is marked with the
    /// current format. A newer file is left as it is.
    fn read_and_upgrade_meta(&self) -> Result<Meta, redb::Error> {
        let transaction = self.database.begin_write()?;
        let mut meta = transaction.open_table(META_TABLE)?;
        let format = meta.get(FORMAT_KEY)?.map(|row| row.value());
        let revision = meta.get(REVISION_KEY)?.map(|row| row.value());

        if format.is_none_or(|format| format < FORMAT) {
            meta.insert(FORMAT_KEY, FORMAT)?;
            // Opening a table creates it. An open table borrows the transaction.
            transaction.open_table(OBJECTS_TABLE)?;
            drop(meta);
            transaction.commit()?;
        }

        Ok(Meta {
            format: format.unwrap_or(FORMAT),
            revision: revision.unwrap_or(INITIAL_REVISION),
        })
    }

    /// Reads the `objects` table. The outer error is redb's, and an inner one is a damaged object.
    ///
    /// Most rows are GameServers or Pods, so each of two threads reads one of those kinds.
    fn read_records(&self) -> Result<Vec<Result<Record, OpenError>>, redb::Error> {
        let first_pod = Kind::Pod.plural();
        thread::scope(|scope| {
            let from_pods = scope.spawn(|| self.read_rows(first_pod..));
            let mut records = self.read_rows(..first_pod)?;
            let from_pods = from_pods
                .join()
                .unwrap_or_else(|panic| panic::resume_unwind(panic));
            records.extend(from_pods?);
            Ok(records)
        })
    }

    fn read_rows(
        &self,
        keys: impl KeyRange<&'static str>,
    ) -> Result<Vec<Result<Record, OpenError>>, redb::Error> {
        let table = self.database.begin_read()?.open_table(OBJECTS_TABLE)?;
        let mut compressor = Compressor::default();
        let mut records = Vec::new();
        for row in table.range(keys)? {
            let (key, json) = row?;
            let record = decode_record(json.value(), &mut compressor);
            records.push(record.ok_or_else(|| OpenError::DamagedObject(key.value().into())));
        }
        Ok(records)
    }

    /// Applies all of the changes or none, and moves the file to `revision`. The file is synced
    /// before this returns.
    pub fn commit(&self, changes: &[Arc<Change>], revision: u64) -> Result<(), redb::Error> {
        commit(&self.database, changes, revision)?;
        Ok(self.high_water_mark.advance(revision)?)
    }

    pub fn size(&self) -> io::Result<u64> {
        size_on_disk(&self.path)
    }

    pub fn free_disk_bytes(&self) -> io::Result<u64> {
        linux::free_disk_bytes(&self.path)
    }

    /// Where a [`FileCopy`] of this file is written.
    pub fn copy_path(&self) -> PathBuf {
        self.path.with_added_extension("compacting")
    }

    /// Brings `copy` to `revision` with `changes`, and puts it in this file's place. After a failure
    /// this file is as it was. After a success the caller must [sync the folder](Self::sync_folder).
    pub fn replace_with(
        &mut self,
        copy: FileCopy,
        changes: &[Arc<Change>],
        revision: u64,
    ) -> Result<(), redb::Error> {
        commit(&copy.database, changes, revision)?;
        fs::rename(&copy.path.0, &self.path)?;

        // Closing the old file frees its blocks, which takes too long for writes to wait.
        let old = mem::replace(&mut self.database, copy.database);
        let _ = thread::Builder::new().spawn(move || drop(old));
        Ok(())
    }

    pub fn sync_folder(&self) -> io::Result<()> {
        self.folder.sync_all()
    }
}

/// redb doubles a file's length as it grows, but the unused end takes no disk space.
pub(super) fn size_on_disk(path: &Path) -> io::Result<u64> {
    /// The unit in which `stat` counts blocks.
    const BLOCK_BYTES: u64 = 512;
    Ok(fs::metadata(path)?.blocks() * BLOCK_BYTES)
}

fn open_database(path: &Path) -> Result<Database, redb::DatabaseError> {
    Database::builder().set_cache_size(CACHE_BYTES).create(path)
}

fn commit(database: &Database, changes: &[Arc<Change>], revision: u64) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    {
        let mut objects = transaction.open_table(OBJECTS_TABLE)?;
        for change in changes {
            let key = row_key(&change.new);
            match change.operation {
                Operation::Put => objects.insert(key.as_str(), &change.new.json()[..])?,
                Operation::Delete => objects.remove(key.as_str())?,
            };
        }
    }
    transaction
        .open_table(META_TABLE)?
        .insert(REVISION_KEY, revision)?;
    Ok(transaction.commit()?)
}

fn row_key(record: &Record) -> String {
    let key = &record.key;
    [record.kind.plural(), key.namespace(), key.name()].join("/")
}

fn decode_record(json: &[u8], compressor: &mut Compressor) -> Option<Record> {
    let summary = summary::parse(str::from_utf8(json).ok()?).ok()?;
    let kind = kind_of(&summary)?;
    let json = compressor.compress(kind, &key_of(&summary), json);
    Some(Record::with_json(kind, &summary, json))
}

/// Singles out damage, for which the message can name a remedy.
fn to_open_error(error: redb::DatabaseError) -> OpenError {
    match error.into() {
        redb::Error::Corrupted(detail) => OpenError::Corrupt(detail),
        // redb reports a file that lacks its magic number as an I/O error of this kind.
        redb::Error::Io(error) if error.kind() == io::ErrorKind::InvalidData => {
            OpenError::Corrupt("its header is unreadable".into())
        }
        other => OpenError::Database(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.redb");
        let (file, _) = DataFile::open(&path).unwrap();
        let transaction = file.database.begin_write().unwrap();
        transaction
            .open_table(META_TABLE)
            .unwrap()
            .insert("format", FORMAT + 1)
            .unwrap();
        transaction.commit().unwrap();
        drop(file);

        // The second attempt shows that the first did not rewrite the format.
        for _ in 0..2 {
            assert!(matches!(
                DataFile::open(&path),
                Err(OpenError::NewerFormat { found, .. }) if found == FORMAT + 1
            ));
        }
    }
}
