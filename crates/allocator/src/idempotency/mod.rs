//! Request ids: why a retried request cannot take two servers.
//!
//! A caller gives a request an id with the annotation `stadion.dev/request-id`. A request without
//! one has none of this protection.
//!
//! A caller that gets no answer cannot know whether its allocation was stored, so it sends the
//! request again with the same id. The retry may reach another processor, and the first attempt may
//! still be on its way to the API server. The two may choose different servers, and Kubernetes has
//! no transaction over two objects that could make one of them fail.
//!
//! # The records
//!
//! - **The server records the id** in its annotation `stadion.dev/requests`, in the same write as
//!   the allocation. So the allocation is stored if and only if the id is. See [`request_ids`].
//!   Each processor keeps an [`index`] of the ids in its cache.
//! - **A [`table`] holds the reservations of the writes under way.** A reservation names an id and
//!   the one `resourceVersion` of one server that its write is guarded by. The table is a Lease,
//!   and one patch of it carries the reservations of many requests. [`table_client`] sends those.
//! - **The table also has a watermark**, which is a revision of the GameServers. A processor
//!   removes a reservation once its cache has a later version of the server, and in the same patch
//!   raises the watermark to that version.
//!
//! # The protocol
//!
//! Before a processor writes an allocation, it [reserves](IdempotencyStore::reserve) it:
//!
//! 1. It adds its reservation to the table. The reply shows all those that came before.
//! 2. It waits until its cache has reached the table's watermark, and looks the id up in its index.
//! 3. It resolves each other reservation of the id, by a live read of the server that it names:
//!    - The server has changed, and records the id. The earlier write committed.
//!    - The server has changed without the id, or is gone. The earlier write can never commit.
//!    - The server is still at the reserved version. The earlier write may yet commit, so the
//!      processor waits a moment, *fences* it if it still has not, and reads the server again.
//!
//! If step 2 or 3 finds a server, the request is answered with that one, and nothing is written.
//!
//! To fence is to make an unrelated write on the reserved version. Both it and the earlier
//! allocation are guarded by that `resourceVersion`, so at most one of them commits.
//!
//! # The invariant
//!
//! **A write with an id that has committed, or still can, either has a reservation in the table or
//! committed at or below the table's watermark.** It does not cover a write whose id is forgotten,
//! or whose server is gone.
//!
//! The API server orders the patches of a table. So of two attempts of one request, the later one
//! meets the earlier in step 2 or in step 3. None of this depends on there being one processor, or
//! on the order in which delayed writes arrive.
//!
//! # Limits
//!
//! An id is forgotten after [`request_ids::REQUEST_ID_TTL`], when its match ends, or when too many
//! later ids have been recorded on the same server. A retry then counts as a new request.
//!
//! After etcd is restored, a processor may take its cache for current until its watch notices. A
//! check of the store's revision prevents that, unless the store has already caught up again.
//!
//! The protocol covers one cluster. `multicluster/route.rs` brings a retry back to the cluster that
//! had the request before. [`earlier_release`] covers a retry during an upgrade.

mod earlier_release;
mod fence;
mod index;
mod locks;
mod table;
mod table_client;
#[cfg(test)]
mod tests;

use std::{ops::Range, sync::Arc, time::Duration};

use futures::future::try_join_all;
use kube::Client;
use sha2::{Digest, Sha256};
use stadion_api::{clock, game_server::GameServer, meta::Object};
use stadion_planning::allocation::request_ids;
use stadion_runtime::{
    api_client::ApiClientError,
    cache::Cache,
    lease_store::{LeaseRecord, LeaseStore},
    tasks::Tasks,
};
use tokio::time::sleep;

pub(crate) use self::locks::DuplicateGuard;
use self::{
    earlier_release::EarlierRelease,
    fence::fence,
    index::IdIndex,
    locks::Locks,
    table::{PatchId, Reservation},
    table_client::{Snapshot, TableClient},
};

const DIGEST_HEX_DIGITS: usize = 24;
/// How many tables an installation has. Each namespace uses one, which the digest of its name
/// chooses. All processors must agree on that, so this number cannot change.
const TABLES: u8 = 16;
/// The range of the random delay before another attempt's write is fenced.
const FENCE_DELAY_MILLIS: Range<u64> = 50..250;

/// A request id in the form in which it is stored: a digest of the id and its namespace, which is
/// short and fits in an object's name.
#[derive(Clone, PartialEq)]
pub(crate) struct RequestDigest(String);

impl RequestDigest {
    pub fn new(namespace: &str, request_id: &str) -> Self {
        let mut digest = format!("{:x}", Sha256::digest(format!("{namespace}/{request_id}")));
        digest.truncate(DIGEST_HEX_DIGITS);
        Self(digest)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The server that an earlier attempt of a request got.
pub(crate) struct ExistingAllocation {
    pub digest: RequestDigest,
    pub server: Arc<GameServer>,
}

/// The reservations of one write. Dropping this withdraws them, unless [`Self::keep`] is called.
pub(crate) struct Reserved<'a> {
    table: &'a TableClient,
    digests: &'a [RequestDigest],
    patch: PatchId,
    is_kept: bool,
}

impl Reserved<'_> {
    /// Leaves the reservations in the table. Call it before the write is sent.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }

    /// Withdraws the reservations of a write that is known never to commit.
    pub fn withdraw(mut self) {
        self.is_kept = false;
    }
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        if !self.is_kept {
            self.table.withdraw(self.digests, self.patch);
        }
    }
}

/// The result of [`IdempotencyStore::reserve`].
pub(crate) enum ReserveOutcome<'a> {
    Reserved(Reserved<'a>),
    /// These requests have a server already, so the write must not be sent.
    Duplicates(Vec<ExistingAllocation>),
}

/// Reserves the writes of requests with ids, and finds what earlier attempts got.
pub(crate) struct IdempotencyStore {
    leases: LeaseStore,
    servers: Cache<GameServer>,
    index: IdIndex,
    tables: Vec<TableClient>,
    earlier_release: EarlierRelease,
    locks: Locks,
}

impl IdempotencyStore {
    /// Spawns the tasks that write the tables.
    pub fn start(client: &Client, servers: Cache<GameServer>, tasks: &mut Tasks) -> Self {
        let leases = LeaseStore::new(client);
        Self {
            index: IdIndex::subscribe(&servers),
            tables: (0..TABLES)
                .map(|number| TableClient::start(client, number, servers.clone(), tasks))
                .collect(),
            earlier_release: EarlierRelease::new(leases.clone()),
            locks: Locks::default(),
            leases,
            servers,
        }
    }

    pub fn leases(&self) -> &LeaseStore {
        &self.leases
    }

    /// Waits until no other request in this process holds the lock of this name.
    ///
    /// Duplicates thus run one after another, and the later ones find the answer of the first
    /// instead of competing with it.
    pub async fn lock(&self, name: &str) -> DuplicateGuard {
        self.locks.lock(name).await
    }

    /// Returns the server that was allocated to an earlier attempt of the request, if this process
    /// has heard of it. It makes no call for an id that is new to the cache.
    pub async fn find_cached(
        &self,
        digest: &RequestDigest,
    ) -> Result<Option<Arc<GameServer>>, ApiClientError> {
        for key in self.index.servers_with(digest) {
            // The match may have ended since the cache last heard of the server.
            if let Some(live) = self.servers.refresh(&key).await?
                && has_served(&live, digest)
            {
                return Ok(Some(live));
            }
        }
        Ok(None)
    }

    /// Returns the server that was allocated to an earlier attempt of the request. `None` also
    /// means that no earlier attempt's write can still commit.
    pub async fn find_allocated(
        &self,
        namespace: &str,
        digest: &RequestDigest,
    ) -> Result<Option<Arc<GameServer>>, ApiClientError> {
        let snapshot = self.table_of(namespace).read().await?;
        self.find_earlier_attempt(digest, &snapshot, None).await
    }

    /// Reserves this version of `server` for the requests with these ids.
    pub async fn reserve<'a>(
        &'a self,
        digests: &'a [RequestDigest],
        server: &GameServer,
    ) -> Result<ReserveOutcome<'a>, ApiClientError> {
        let table = self.table_of(server.namespace());
        let reservation = Reservation::new(server, clock::now());
        let snapshot = table.add(digests, reservation.clone()).await?;
        let reserved = Reserved {
            table,
            digests,
            patch: snapshot.patch,
            is_kept: false,
        };

        let searches = digests
            .iter()
            .map(|digest| self.find_earlier_attempt(digest, &snapshot, Some(&reservation)));
        let mut existing = Vec::new();
        for (digest, server) in digests.iter().zip(try_join_all(searches).await?) {
            if let Some(server) = server {
                let digest = digest.clone();
                existing.push(ExistingAllocation { digest, server });
            }
        }

        if existing.is_empty() {
            Ok(ReserveOutcome::Reserved(reserved))
        } else {
            Ok(ReserveOutcome::Duplicates(existing))
        }
    }

    fn table_of(&self, namespace: &str) -> &TableClient {
        let number = Sha256::digest(namespace)[0] % TABLES;
        &self.tables[usize::from(number)]
    }

    /// Takes steps 2 and 3 of the protocol for one id. `own` is this attempt's reservation.
    async fn find_earlier_attempt(
        &self,
        digest: &RequestDigest,
        snapshot: &Snapshot,
        own: Option<&Reservation>,
    ) -> Result<Option<Arc<GameServer>>, ApiClientError> {
        if let Some(server) = self.find_cached(digest).await? {
            return Ok(Some(server));
        }

        for other in snapshot.reservations_of(digest) {
            if let Some(server) = self.resolve(digest, other, own).await? {
                return Ok(Some(server));
            }
        }

        match self.earlier_release.lease_of(digest).await {
            Some(lease) => self.take_over_lease(lease, digest, own).await,
            None => Ok(None),
        }
    }

    /// Resolves the reservation in a Lease of the earlier release, and replaces it with `own`.
    async fn take_over_lease(
        &self,
        mut lease: LeaseRecord,
        digest: &RequestDigest,
        own: Option<&Reservation>,
    ) -> Result<Option<Arc<GameServer>>, ApiClientError> {
        loop {
            self.leases.read(&mut lease).await?;
            if let Some(other) = earlier_release::decode(&lease.value)
                && let Some(server) = self.resolve(digest, &other, own).await?
            {
                return Ok(Some(server));
            }

            let Some(own) = own else {
                return Ok(None);
            };
            let value = earlier_release::encode(own);
            // The write fails if another processor has replaced the reservation first.
            if self.leases.write(&mut lease, &value).await? {
                return Ok(None);
            }
        }
    }

    /// Returns the server of the `other` reservation if its write committed. `None` means that it
    /// cannot commit as well as the write of `own`.
    async fn resolve(
        &self,
        digest: &RequestDigest,
        other: &Reservation,
        own: Option<&Reservation>,
    ) -> Result<Option<Arc<GameServer>>, ApiClientError> {
        // Of two writes on one version, at most one commits.
        if own.is_some_and(|own| own.is_on_same_version_as(other)) {
            return Ok(None);
        }
        let live = self.wait_until_stale(other).await?;
        Ok(live.filter(|live| has_served(live, digest)))
    }

    /// Makes sure that the reservation's write has committed or never will. Returns the live
    /// server, unless it is gone.
    async fn wait_until_stale(
        &self,
        reservation: &Reservation,
    ) -> Result<Option<Arc<GameServer>>, ApiClientError> {
        let mut has_waited = false;
        while let Some(live) = self.servers.refresh(&reservation.server).await? {
            if live.revision() != reservation.revision {
                return Ok(Some(live));
            }

            if has_waited {
                fence(&self.servers, reservation).await?;
            } else {
                // The holder of the reservation is probably about to write. Two processors that
                // kept fencing each other at once would both fail.
                sleep(Duration::from_millis(fastrand::u64(FENCE_DELAY_MILLIS))).await;
                has_waited = true;
            }
        }
        Ok(None)
    }
}

fn has_served(server: &GameServer, digest: &RequestDigest) -> bool {
    request_ids::has_served(server, digest.as_str(), clock::now())
}
