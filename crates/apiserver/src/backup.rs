//! Backups: every durable object as of one revision, in a text file.
//!
//! The first line is a header, and each further line is the JSON of one object:
//!
//! ```text
//! {"stadionBackup":2,"revision":1207,"objects":2}
//! {"apiVersion":"agones.dev/v1","kind":"Fleet",...}
//! {"apiVersion":"v1","kind":"Namespace",...}
//! ```
//!
//! A running engine serves a backup at [`URL_PATH`]. For a folder whose engine is not running,
//! there are [`export_offline`] and [`Backup::restore_offline`]. Events are not backed up.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stadion_api::kinds::Kind;
use stadion_host::folder::{DataFolder, DataFolderLock};

use crate::store::{self, OpenError, Record, Snapshot, Store};

/// The path at which a running engine answers a GET with a backup.
pub const URL_PATH: &str = "/stadion/backup";

/// The format that this release writes, and the newest that it reads. Format 2 may hold
/// FleetHistories, and is otherwise format 1.
const FORMAT: u64 = 2;

/// Some editors put this at the start of a file that they save.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The first line of a backup.
#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(rename = "stadionBackup")]
    format: u64,
    revision: u64,
    /// How many lines follow, which shows a file that was cut short.
    #[serde(rename = "objects")]
    object_count: usize,
}

/// Why a text is not a usable backup. The messages call the file "it", and are meant to follow a
/// context that names it.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// The first line is not a backup's header.
    #[error("it is not a Stadion backup")]
    NotABackup,
    /// A later release of Stadion wrote the backup, in this format.
    #[error("it has format {0}, and this Stadion reads up to format {FORMAT}: run a newer one")]
    NewerFormat(u64),
    /// The line with this number, counted from 1, is not the JSON of an object of a known kind.
    #[error("line {0} is damaged")]
    DamagedLine(usize),
    /// The number of objects is not the one in the header.
    #[error("it should hold {expected} objects, and has {found}")]
    Incomplete {
        /// The number in the header.
        expected: usize,
        /// The number in the file.
        found: usize,
    },
}

/// Makes a backup of an open store.
pub(crate) fn export(store: &Store) -> Vec<u8> {
    let Snapshot { records, revision } = store.snapshot();
    let header = Header {
        format: FORMAT,
        revision,
        object_count: records.len(),
    };

    let mut bytes = serde_json::to_vec(&header).expect("it is JSON");
    bytes.push(b'\n');
    for record in records {
        bytes.extend_from_slice(&record.json());
        bytes.push(b'\n');
    }
    bytes
}

/// Makes a backup of a folder whose engine is not running, as the lock proves.
pub fn export_offline(folder: &DataFolder, _lock: &DataFolderLock) -> Result<Vec<u8>, OpenError> {
    let path = folder.state_file();
    // Opening an empty file would set it up as a new store, and give a backup of nothing.
    if fs::metadata(&path)?.len() == 0 {
        return Err(OpenError::Missing);
    }
    Ok(export(&Store::open(&path)?))
}

/// A backup that has been read and found complete.
pub struct Backup {
    revision: u64,
    /// Each object with its kind, in the order of the file.
    pub objects: Vec<(Kind, Value)>,
}

impl Backup {
    /// Reads the text of a backup file. Blank lines are skipped.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let lines = text.trim_start_matches(BYTE_ORDER_MARK).lines();
        let mut numbered_lines = (1..).zip(lines).filter(|(_, line)| !line.trim().is_empty());

        let (_, first_line) = numbered_lines.next().ok_or(ParseError::NotABackup)?;
        let header = parse_header(first_line)?;

        let mut objects = Vec::new();
        for (number, line) in numbered_lines {
            objects.push(parse_object(line).ok_or(ParseError::DamagedLine(number))?);
        }
        if objects.len() != header.object_count {
            return Err(ParseError::Incomplete {
                expected: header.object_count,
                found: objects.len(),
            });
        }

        Ok(Self {
            revision: header.revision,
            objects,
        })
    }

    /// Makes this backup the data file of a folder whose engine is not running, as the lock proves.
    /// The old data file, if there is one, is kept under a new name, which is returned.
    pub fn restore_offline(
        &self,
        folder: &DataFolder,
        _lock: &DataFolderLock,
    ) -> Result<Option<PathBuf>, OpenError> {
        // The new file is complete before one rename puts it in place of the old one, so a crash
        // leaves the folder with one or the other.
        let path = folder.state_file();
        let temporary = path.with_added_extension("new");
        if temporary.exists() {
            fs::remove_file(&temporary)?;
        }
        store::create_data_file(&temporary, self.records(), self.revision)?;

        let old_file = keep_old_file(&path)?;
        fs::rename(temporary, &path)?;
        // A rename is durable only once its folder has been synced.
        File::open(folder.path())?.sync_all()?;

        // The mark goes last. Without it, an old file that has lost writes would pass for whole.
        store::remove_high_water_mark(&path)?;
        File::open(folder.path())?.sync_all()?;
        Ok(old_file)
    }

    pub(crate) fn to_store_in_memory(&self) -> Store {
        Store::in_memory_with(self.records(), self.revision)
    }

    fn records(&self) -> impl Iterator<Item = Record> {
        self.objects
            .iter()
            .map(|(kind, object)| Record::new(*kind, object))
    }
}

fn parse_header(line: &str) -> Result<Header, ParseError> {
    let header: Value = serde_json::from_str(line).map_err(|_| ParseError::NotABackup)?;
    // The format is checked first, because a newer header may have other fields.
    if let Some(format) = header["stadionBackup"].as_u64()
        && format > FORMAT
    {
        return Err(ParseError::NewerFormat(format));
    }
    Header::deserialize(header).map_err(|_| ParseError::NotABackup)
}

fn parse_object(line: &str) -> Option<(Kind, Value)> {
    let object: Value = serde_json::from_str(line).ok()?;
    Some((store::kind_of(&object)?, object))
}

/// Gives the file at `path`, if there is one, a second name with the present time in it. Returns
/// that path.
fn keep_old_file(path: &Path) -> io::Result<Option<PathBuf>> {
    if !path.exists() {
        return Ok(None);
    }
    let now = jiff::Timestamp::now().as_millisecond();
    let new_path = path.with_added_extension(format!("before-{now}"));
    if fs::hard_link(path, &new_path).is_err() {
        // Some file systems have no hard links. A copy is no substitute, because the file may be
        // unreadable. After a crash at this point, the restore has to be run again.
        fs::rename(path, &new_path)?;
    }
    Ok(Some(new_path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_data_file_stays_in_place_until_it_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        assert_eq!(keep_old_file(&path).unwrap(), None);

        fs::write(&path, "old").unwrap();
        let kept = keep_old_file(&path).unwrap().unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");

        let replacement = folder.path().join("replacement");
        fs::write(&replacement, "new").unwrap();
        fs::rename(replacement, &path).unwrap();
        assert_eq!(fs::read_to_string(kept).unwrap(), "old");
    }
}
