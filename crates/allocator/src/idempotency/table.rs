//! A table of reservations as it is stored, and what one processor knows of it.
//!
//! The table is the annotations of a Lease:
//!
//! | Key | Value |
//! |---|---|
//! | `<digest>.<patch>` | A reservation, as `namespace/name/resourceVersion/second` |
//! | `watermark.<patch>` | A revision. The table's watermark is the highest of these. |
//!
//! `<patch>` is a random id of the patch that added the key. So no key ever changes its value, and
//! a patch removes only keys that its writer has seen. Patches therefore need no guard: they cannot
//! conflict, and one that arrives late can at worst add reservations that nobody needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use stadion_api::{
    game_server::GameServer,
    meta::{Object, ObjectKey, StringMap},
};
use stadion_planning::allocation::request_ids::REQUEST_ID_TTL;
use stadion_runtime::cache::Cache;

use super::RequestDigest;

const WATERMARK_PREFIX: &str = "watermark.";
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_secs(3);

/// The annotations of a merge patch. `None` removes a key.
pub(super) type AnnotationPatch = BTreeMap<String, Option<String>>;

/// Makes the keys that one patch adds differ from those of every other.
#[derive(Clone, Copy)]
pub(super) struct PatchId(u64);

impl PatchId {
    pub fn random() -> Self {
        Self(fastrand::u64(..))
    }

    pub fn reservation_key(self, digest: &RequestDigest) -> String {
        format!("{}.{:x}", digest.as_str(), self.0)
    }

    fn watermark_key(self) -> String {
        format!("{WATERMARK_PREFIX}{:x}", self.0)
    }
}

/// The one version of one server on which an attempt of a request may be written.
#[derive(Clone)]
pub(super) struct Reservation {
    pub server: ObjectKey,
    pub revision: u64,
    pub made_at: Timestamp,
}

impl Reservation {
    pub fn new(server: &GameServer, now: Timestamp) -> Self {
        Self {
            server: server.key(),
            revision: server.revision(),
            made_at: now,
        }
    }

    pub fn is_on_same_version_as(&self, other: &Self) -> bool {
        self.server == other.server && self.revision == other.revision
    }

    pub fn encode(&self) -> String {
        let second = self.made_at.as_second();
        format!("{}/{}/{second}", self.server, self.revision)
    }

    fn decode(value: &str) -> Option<Self> {
        let parts: Vec<_> = value.split('/').collect();
        let [namespace, name, revision, second] = parts[..] else {
            return None;
        };
        Some(Self {
            server: ObjectKey::new(namespace, name),
            revision: revision.parse().ok()?,
            made_at: Timestamp::from_second(second.parse().ok()?).ok()?,
        })
    }
}

/// One version of a table. Both maps are by the key of the annotation.
#[derive(Default)]
pub(super) struct Table {
    reservations: BTreeMap<String, Reservation>,
    watermarks: BTreeMap<String, u64>,
}

impl Table {
    /// Skips the annotations that other programs have put on the Lease.
    pub fn decode(annotations: StringMap) -> Self {
        let mut table = Self::default();
        for (key, value) in annotations {
            if key.starts_with(WATERMARK_PREFIX) {
                if let Ok(revision) = value.parse() {
                    table.watermarks.insert(key, revision);
                }
            } else if let Some(reservation) = Reservation::decode(&value) {
                table.reservations.insert(key, reservation);
            }
        }
        table
    }

    pub fn reservations_of<'a>(
        &'a self,
        digest: &'a RequestDigest,
    ) -> impl Iterator<Item = &'a Reservation> {
        self.reservations
            .range(digest.as_str().to_owned()..)
            .take_while(|(key, _)| key.starts_with(digest.as_str()))
            .map(|(_, reservation)| reservation)
    }
}

/// What one processor knows of a table, from which it decides what its next patch removes.
#[derive(Default)]
pub(super) struct TableView {
    /// The version that was last taken in.
    table: Arc<Table>,
    /// The keys of the watermarks that this processor wrote, or whose revisions its cache has reached.
    ///
    /// Invariant: its cache has heard of every write that was removed from the table under one of
    /// these. So only other watermarks need to be waited for, and only these may be replaced.
    covered_watermarks: BTreeSet<String>,
    /// The revision that a watch must reach to have heard of all those writes.
    covered_revision: u64,
    /// The keys of this processor's reservations whose writes will never commit.
    withdrawn: BTreeSet<String>,
}

impl TableView {
    /// Has the next patch remove these reservations.
    pub fn withdraw(&mut self, keys: impl IntoIterator<Item = String>) {
        self.withdrawn.extend(keys);
    }

    /// Returns one reservation for each version that has been reserved for longer than a write
    /// usually takes.
    pub fn overdue_reservations(&self, now: Timestamp) -> Vec<Reservation> {
        let mut by_version = BTreeMap::new();
        for reservation in self.table.reservations.values() {
            if now.duration_since(reservation.made_at) >= OVERDUE_AFTER {
                by_version.insert((&reservation.server, reservation.revision), reservation);
            }
        }
        by_version.into_values().cloned().collect()
    }

    /// Returns the part of a patch that removes what is no longer needed, and raises the watermark
    /// to make up for it.
    pub fn plan_removals(
        &mut self,
        patch_id: PatchId,
        servers: &Cache<GameServer>,
        now: Timestamp,
    ) -> AnnotationPatch {
        let mut patch = AnnotationPatch::new();
        for (key, reservation) in &self.table.reservations {
            // This is asked first, so that a server which is then missing has been deleted.
            let has_heard_of_version = servers.is_complete_through(reservation.revision);
            let is_needed = match servers.get_confirmed(&reservation.server) {
                _ if self.withdrawn.contains(key) => false,
                Some(server) if server.revision() > reservation.revision => {
                    self.covered_revision = self.covered_revision.max(server.revision());
                    false
                }
                None if has_heard_of_version && servers.get(&reservation.server).is_none() => false,
                _ => now.duration_since(reservation.made_at) <= REQUEST_ID_TTL,
            };
            if !is_needed {
                patch.insert(key.clone(), None);
            }
        }

        for key in self.table.watermarks.keys() {
            if self.covered_watermarks.contains(key) {
                patch.insert(key.clone(), None);
            }
        }
        // After a restore, no watch would reach a revision from before it.
        if let Some(newest) = servers.newest_revision() {
            self.covered_revision = self.covered_revision.min(newest);
        }
        let watermark = self.covered_revision.to_string();
        patch.insert(patch_id.watermark_key(), Some(watermark));
        patch
    }

    /// Returns the revision that the cache must reach before it can stand in for the reservations
    /// that others have removed from `table`. `patch_id` is that of the call which returned it.
    pub fn revision_to_reach(&self, table: &Table, patch_id: PatchId) -> Option<u64> {
        let own_key = patch_id.watermark_key();
        table
            .watermarks
            .iter()
            .filter(|(key, _)| **key != own_key && !self.covered_watermarks.contains(*key))
            .map(|(_, revision)| *revision)
            .max()
    }

    /// Takes in a version of the table, once the cache has reached [`Self::revision_to_reach`].
    pub fn observe(&mut self, table: Arc<Table>, reached_revision: u64) {
        self.covered_revision = self.covered_revision.max(reached_revision);
        self.covered_watermarks = table.watermarks.keys().cloned().collect();
        self.withdrawn
            .retain(|key| table.reservations.contains_key(key));
        self.table = table;
    }
}
