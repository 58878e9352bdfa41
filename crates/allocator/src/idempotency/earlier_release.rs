//! Reads the reservations of release f28791c, so that a retry across an upgrade stays safe.
//!
//! That release keeps each reservation in a Lease of its own, which is named after the id. Reading
//! it costs a call for each request, so that is done only while any such Lease exists. The last
//! one is deleted some minutes after the last processor of that release has stopped.

use std::time::Duration;

use parking_lot::Mutex;
use stadion_api::meta::ObjectKey;
use stadion_runtime::{
    api_client::ApiClientError,
    lease_store::{LeaseRecord, LeaseStore},
};
use tokio::time::Instant;

use super::{RequestDigest, table::Reservation};

const TOPIC: &str = "request";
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

    pub async fn reservation_of(
        &self,
        digest: &RequestDigest,
    ) -> Result<Option<Reservation>, ApiClientError> {
        if !self.may_have_leases().await {
            return Ok(None);
        }
        let mut lease = LeaseRecord::new(TOPIC, digest.as_str());
        self.leases.read(&mut lease).await?;
        Ok(decode(&lease.value))
    }

    async fn may_have_leases(&self) -> bool {
        {
            let mut last_check = self.last_check.lock();
            if let Some(check) = &*last_check
                && check.made_at.elapsed() < CHECK_INTERVAL
            {
                return check.may_have_leases;
            }
            // Until this check has its answer, other requests read their own Leases.
            *last_check = Some(Check::new(true));
        }

        // A role that was written for that release may not list Leases.
        let may_have_leases = self.leases.has_any(TOPIC).await.unwrap_or(true);
        *self.last_check.lock() = Some(Check::new(may_have_leases));
        may_have_leases
    }
}

/// Reads `namespace/name/resourceVersion`.
fn decode(value: &str) -> Option<Reservation> {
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
