//! Counts each Fleet's allocations until its status has them.
//!
//! An allocation also changes the status of the server's set, and so that of its Fleet. The count
//! therefore waits for that write, and gets one of its own only if none comes.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use stadion_api::{hash::HashMap, meta::ObjectKey};
use tokio::time::Instant;

use crate::status::MAX_STATUS_DELAY;

struct Unstored {
    count: i64,
    /// When the count gets a write of its own.
    due_at: Instant,
}

impl Unstored {
    fn new(count: i64) -> Self {
        Self {
            count,
            due_at: Instant::now() + MAX_STATUS_DELAY,
        }
    }
}

/// The allocations that are not yet in a status, by Fleet. Clones share the counts.
#[derive(Clone, Default)]
pub(super) struct AllocationCounter(Arc<Mutex<HashMap<ObjectKey, Unstored>>>);

impl AllocationCounter {
    pub fn add_one(&self, fleet: &ObjectKey) {
        let mut fleets = self.0.lock();
        let unstored = fleets.entry(fleet.clone()).or_insert(Unstored::new(0));
        unstored.count += 1;
    }

    pub fn unstored(&self, fleet: &ObjectKey) -> i64 {
        let fleets = self.0.lock();
        fleets.get(fleet).map_or(0, |unstored| unstored.count)
    }

    /// How much longer the Fleet's count may wait for another write. It is zero if there is no count.
    pub fn time_until_due(&self, fleet: &ObjectKey) -> Duration {
        match self.0.lock().get(fleet) {
            Some(unstored) => unstored.due_at.saturating_duration_since(Instant::now()),
            None => Duration::ZERO,
        }
    }

    /// Takes `count` off. The allocations that arrived during its write begin a new wait.
    pub fn mark_stored(&self, fleet: &ObjectKey, count: i64) {
        let mut fleets = self.0.lock();
        if let Some(unstored) = fleets.remove(fleet)
            && unstored.count > count
        {
            fleets.insert(fleet.clone(), Unstored::new(unstored.count - count));
        }
    }

    pub fn forget(&self, fleet: &ObjectKey) {
        self.0.lock().remove(fleet);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn later_allocations_do_not_put_off_the_write_of_the_first() {
        let counter = AllocationCounter::default();
        let fleet = ObjectKey::new("games", "arena");

        counter.add_one(&fleet);
        advance(MAX_STATUS_DELAY).await;
        counter.add_one(&fleet);

        assert_eq!(counter.unstored(&fleet), 2);
        assert_eq!(counter.time_until_due(&fleet), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn an_allocation_during_a_write_is_kept_and_causes_no_write_at_once() {
        let counter = AllocationCounter::default();
        let fleet = ObjectKey::new("games", "arena");
        counter.add_one(&fleet);
        advance(MAX_STATUS_DELAY).await;

        let being_written = counter.unstored(&fleet);
        counter.add_one(&fleet);
        counter.mark_stored(&fleet, being_written);

        assert_eq!(counter.unstored(&fleet), 1);
        assert_eq!(counter.time_until_due(&fleet), MAX_STATUS_DELAY);
    }
}
