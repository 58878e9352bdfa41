//! Limits how often the statuses of sets are written.
//!
//! Each set has a limit of its own, and all sets share a second one. Without the second, a burst of
//! allocations on ten Fleets would cause half as many status writes as allocations.

use std::time::Duration;

use stadion_runtime::rate_limit::RateLimiter;
use tokio::time::Instant;

use crate::status::MAX_STATUS_DELAY;

const SET_BURST: u32 = 12;
const SET_INTERVAL: Duration = Duration::from_millis(500);
const SHARED_BURST: u32 = 24;
const SHARED_INTERVAL: Duration = Duration::from_millis(50);

/// The limit of one set.
#[derive(Default)]
pub(super) struct StatusLimiter {
    own: RateLimiter,
    last_write: Option<Instant>,
}

impl StatusLimiter {
    /// Permits one write, or fails with the time until it may be tried again.
    pub fn try_acquire(&mut self, shared: &mut RateLimiter) -> Result<(), Duration> {
        // The token is taken from a copy, so that a write which must wait does not use one up.
        let mut own = self.own;
        own.try_acquire(SET_INTERVAL, SET_BURST)?;

        if shared.try_acquire(SHARED_INTERVAL, SHARED_BURST).is_err() {
            // Waiting for the next shared token would wake every busy set for it.
            let wait = self.time_until_guaranteed_write();
            if !wait.is_zero() {
                return Err(wait);
            }
        }

        self.own = own;
        Ok(())
    }

    /// Notes a write that succeeded. One that failed does not put off the next.
    pub fn mark_stored(&mut self) {
        self.last_write = Some(Instant::now());
    }

    /// A set's autoscaler and its rollout act on its status, so the shared limit may delay that by at
    /// most [`MAX_STATUS_DELAY`].
    fn time_until_guaranteed_write(&self) -> Duration {
        match self.last_write {
            Some(last_write) => MAX_STATUS_DELAY.saturating_sub(last_write.elapsed()),
            None => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets each set ask for a write every 10 ms for 3 s. Returns how many each was permitted.
    async fn count_writes_of_busy_sets(set_count: usize) -> Vec<u32> {
        let mut shared = RateLimiter::default();
        let mut limiters = Vec::from_iter((0..set_count).map(|_| StatusLimiter::default()));
        let mut writes = vec![0; set_count];
        for _ in 0..300 {
            for (limiter, count) in limiters.iter_mut().zip(&mut writes) {
                if limiter.try_acquire(&mut shared).is_ok() {
                    limiter.mark_stored();
                    *count += 1;
                }
            }
            tokio::time::advance(Duration::from_millis(10)).await;
        }
        writes
    }

    #[tokio::test(start_paused = true)]
    async fn one_busy_set_has_its_whole_burst_and_then_its_own_rate() {
        assert_eq!(count_writes_of_busy_sets(1).await, [SET_BURST + 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn ten_busy_sets_write_little_more_than_half_of_what_their_own_limits_allow() {
        let total: u32 = count_writes_of_busy_sets(10).await.iter().sum();
        assert!(total < 10 * (SET_BURST + 5) * 6 / 10, "{total}");
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_stored_write_makes_a_set_wait_beyond_the_shared_limit() {
        let mut shared = RateLimiter::default();
        while shared.try_acquire(SHARED_INTERVAL, SHARED_BURST).is_ok() {}
        let mut limiter = StatusLimiter::default();

        assert_eq!(limiter.try_acquire(&mut shared), Ok(()));
        assert_eq!(limiter.try_acquire(&mut shared), Ok(()));
        limiter.mark_stored();
        assert_eq!(limiter.try_acquire(&mut shared), Err(MAX_STATUS_DELAY));
    }

    #[tokio::test(start_paused = true)]
    async fn each_of_many_busy_sets_is_written_every_second() {
        let writes = count_writes_of_busy_sets(200).await;
        assert_eq!(writes.iter().min(), Some(&3));
    }
}
