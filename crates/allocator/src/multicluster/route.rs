//! Remembers which cluster last had a request id.
//!
//! Clusters share no records, so only the one that was sent a request knows whether it served it.
//! A Lease therefore names the cluster *before* the request is sent there, and moves on only once
//! that cluster is known to have allocated nothing. A retry starts at the cluster that the Lease
//! names, where [`crate::idempotency`] gives it the same server again.

use stadion_runtime::lease_store::{LeaseRecord, LeaseStore};

use crate::{
    error::AllocationError,
    idempotency::{DuplicateGuard, IdempotencyStore, RequestDigest},
    request::AllocationRequest,
};

const ROUTE_TOPIC: &str = "route";
/// The value of a Lease that names no cluster.
const NO_CLUSTER: &str = "";

/// The cluster that has a request's id. For a request without an id, every method does nothing.
pub(super) struct Route<'a> {
    leases: &'a LeaseStore,
    lease: Option<LockedLease>,
    /// Whether the Lease still holds what an earlier attempt of the request left in it.
    is_inherited: bool,
}

struct LockedLease {
    record: LeaseRecord,
    _duplicate_guard: DuplicateGuard,
}

impl<'a> Route<'a> {
    /// Reads a request's route. Duplicates in this process wait here until the route is dropped.
    pub async fn read(
        idempotency: &'a IdempotencyStore,
        request: &AllocationRequest<'_>,
    ) -> Result<Self, AllocationError> {
        let leases = idempotency.leases();
        let mut lease = None;
        if let Some(id) = request.id() {
            let digest = RequestDigest::new(request.namespace, id);
            let mut record = LeaseRecord::new(ROUTE_TOPIC, digest.as_str());
            let duplicate_guard = idempotency.lock(&record.name).await;
            leases.read(&mut record).await?;
            lease = Some(LockedLease {
                record,
                _duplicate_guard: duplicate_guard,
            });
        }
        Ok(Self {
            leases,
            lease,
            is_inherited: true,
        })
    }

    /// Whether an earlier attempt of the request was left with this cluster, which may have served
    /// it.
    pub fn had_earlier_attempt(&self, cluster: &str) -> bool {
        let Some(lease) = &self.lease else {
            return false;
        };
        self.is_inherited && lease.record.value == encode(cluster)
    }

    /// Records that the request is about to be sent to this cluster.
    pub async fn point_to(&mut self, cluster: &str) -> Result<(), AllocationError> {
        self.write(&encode(cluster)).await
    }

    /// Records that no cluster has served the request.
    pub async fn clear(&mut self) -> Result<(), AllocationError> {
        self.write(NO_CLUSTER).await
    }

    /// Writes the Lease again after a wait, so that it lasts as long as the cluster remembers the
    /// id. That time counts from the allocation.
    pub async fn renew(&mut self) {
        if let Some(LockedLease { record, .. }) = &mut self.lease {
            let value = record.value.clone();
            // A failure is ignored, because the caller must hear of its server in any case.
            let _ = self.leases.write(record, &value).await;
        }
    }

    async fn write(&mut self, value: &str) -> Result<(), AllocationError> {
        let Some(LockedLease { record, .. }) = &mut self.lease else {
            return Ok(());
        };
        if record.value == value {
            return Ok(());
        }

        let is_written = self.leases.write(record, value).await?;
        if !is_written {
            // A duplicate in another process has changed the Lease since it was read.
            let reason = "a request with this id is under way: try again";
            return Err(AllocationError::Overloaded(reason.into()));
        }
        self.is_inherited = false;
        Ok(())
    }
}

/// Adds a prefix, because a cluster's name may be empty and must not read as [`NO_CLUSTER`].
fn encode(cluster: &str) -> String {
    format!("cluster {cluster}")
}
