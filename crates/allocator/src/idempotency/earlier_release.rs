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
use tokio::time::Instant;

use super::{RequestDigest, table::Reservation};

const TOPIC: &str = "request";
/// The label of the Leases that this release writes, which must not pass for the earlier one's.
const OWN_TOPIC: &str = "request-copy";
/// How long the answer to whether any such Lease exists is used.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

struct Check {
    made_at: Instant,
    may_have_leases: bool,
}

impl Check {
    fn new(may_have_leases: bool) -> Self {
        Self {
            made_at: Instant::now(),
            may_have_leases,
        }
    }
}

pub(super) struct EarlierRelease {
    leases: LeaseStore,
    last_check: Mutex<Option<Check>>,
}

impl EarlierRelease {
    pub fn new(leases: LeaseStore) -> Self {
        Self {
            leases,
            last_check: Mutex::default(),
        }
    }

    /// Returns the id's Lease, not yet read, if the earlier release may be using such Leases.
    pub async fn lease_of(&self, digest: &RequestDigest) -> Option<LeaseRecord> {
        let lease = LeaseRecord::new(TOPIC, digest.as_str()).labelled_as(OWN_TOPIC);
        self.may_have_leases().await.then_some(lease)
    }

    async fn may_have_leases(&self) -> bool {
        {
            let mut last_check = self.last_check.lock();
            if let Some(check) = &*last_check
                && check.made_at.elapsed() < CHECK_INTERVAL
            {
                return check.may_have_leases;
            }
            // Until this check has its answer, other requests use their own Leases.
            *last_check = Some(Check::new(true));
        }

        // A role that was written for that release may not list Leases.
        let may_have_leases = self.leases.has_any(TOPIC).await.unwrap_or(true);
        *self.last_check.lock() = Some(Check::new(may_have_leases));
        may_have_leases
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
