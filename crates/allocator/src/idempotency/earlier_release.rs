//! Takes part in the protocol of release f28791c, so that retries stay safe during an upgrade.
//!
//! That release keeps each reservation in a Lease of its own, which is named after the id and
//! written by compare-and-swap. This release does the same, besides using its table, for as long as
//! any Lease that the earlier one wrote exists. The last of those is deleted some minutes after the
//! last processor of that release has stopped.

use std::time::Duration;

use parking_lot::Mutex;
use stadion_api::meta::ObjectKey;
use stadion_runtime::lease_store::{LeaseRecord, LeaseStore};
use tokio::{sync::OnceCell, time::Instant};

use super::{RequestDigest, table::Reservation};

const TOPIC: &str = "request";
/// The label of the Leases that this release writes, which must not pass for the earlier one's.
const OWN_TOPIC: &str = "request-copy";
/// How long the answer to whether any such Lease exists is used.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

struct Check {
    started_at: Instant,
    may_have_leases: bool,
}

pub(super) struct EarlierRelease {
    leases: LeaseStore,
    /// Requests wait for the first check. During a later one, they use the answer before it.
    last_check: OnceCell<Mutex<Check>>,
}

impl EarlierRelease {
    pub fn new(leases: LeaseStore) -> Self {
        Self {
            leases,
            last_check: OnceCell::new(),
        }
    }

    /// Returns the id's Lease, not yet read, if the earlier release may be using such Leases.
    pub async fn lease_of(&self, digest: &RequestDigest) -> Option<LeaseRecord> {
        let lease = LeaseRecord::new(TOPIC, digest.as_str()).labelled_as(OWN_TOPIC);
        self.may_have_leases().await.then_some(lease)
    }

    async fn may_have_leases(&self) -> bool {
        let first_check = async || Mutex::new(self.check().await);
        let last_check = self.last_check.get_or_init(first_check).await;
        {
            let mut last_check = last_check.lock();
            if last_check.started_at.elapsed() < CHECK_INTERVAL {
                return last_check.may_have_leases;
            }
            last_check.started_at = Instant::now();
        }

        let check = self.check().await;
        let may_have_leases = check.may_have_leases;
        *last_check.lock() = check;
        may_have_leases
    }

    async fn check(&self) -> Check {
        Check {
            started_at: Instant::now(),
            // A role that was written for that release may not list Leases.
            may_have_leases: self.leases.has_any(TOPIC).await.unwrap_or(true),
        }
    }
}

/// Writes the value of a Lease, which is `namespace/name/resourceVersion`.
pub(super) fn encode(reservation: &Reservation) -> String {
    format!("{}/{}", reservation.server, reservation.revision)
}

/// Returns `None` if the value is no reservation, as when the Lease does not exist.
pub(super) fn decode(value: &str) -> Option<Reservation> {
    let parts: Vec<_> = value.split('/').collect();
    let [namespace, name, revision] = parts[..] else {
        return None;
    };
    Some(Reservation {
        server: ObjectKey::new(namespace, name),
        revision: revision.parse().ok()?,
        made_at: Default::default(),
    })
}
