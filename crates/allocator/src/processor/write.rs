//! Stores one batch at most once, whatever becomes of the API server's replies.
//!
//! Sending the same patch again is always safe, because its `resourceVersion` lets it commit only
//! once. The hard case is a conflict that follows a lost reply: the other writer may have been our
//! own earlier attempt. Each allocation stamps the server with its time in nanoseconds, so the
//! stamp on the live server tells which it was.

use std::{sync::Arc, time::Duration};

use stadion_api::{
    backoff::Backoff,
    game_server::{GameServer, State},
    meta::{Object, ObjectKey},
    patch,
};
use stadion_runtime::cache::Cache;
use tokio::time::{sleep, timeout};

use crate::idempotency::{ExistingAllocation, IdempotencyStore, RequestDigest, ReserveOutcome};

/// The longest that a write may take, with all its retries. It is below the time after which work
/// counts as stalled, so that an outage of the API server fails requests and not the process.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ATTEMPTS: u32 = 8;
/// With these delays, all the attempts span 2.5 s.
const RETRY_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(20), Duration::from_secs(2)).without_jitter();

/// The write of one batch.
pub(super) struct BatchWrite {
    /// The version of the server that the write is guarded by.
    pub base: Arc<GameServer>,
    /// The server as it is to be stored.
    pub result: Arc<GameServer>,
    /// The request ids of the allocations that the write includes.
    pub digests: Vec<RequestDigest>,
}

/// How a write ended.
pub(super) enum WriteOutcome {
    Committed,
    /// Another writer changed or deleted the server first, so the write can never commit.
    Conflict,
    /// As `Conflict`, but the server's newer version could not be read.
    ConflictRefreshFailed,
    /// The API server refused the write for this reason, and would refuse it again.
    Refused(String),
    /// The write failed for this reason. It may have committed, so its requests must not be given
    /// another server.
    Uncertain(String),
    /// The write was not sent, because these of its requests already have a server.
    Duplicates(Vec<ExistingAllocation>),
}

/// What a write's task reports to the processor.
pub(super) struct FinishedWrite {
    pub server: ObjectKey,
    pub outcome: WriteOutcome,
    /// The version that the cache held when the write began.
    pub cached_before: Option<Arc<GameServer>>,
    /// The version that the API server last replied with, if it replied with one.
    pub replied: Option<Arc<GameServer>>,
}

impl BatchWrite {
    /// Reserves the base version for each request id, and then patches the server.
    ///
    /// `replied` receives the version that the API server last replied with. It is apart from the
    /// outcome because a commit, a conflict and an uncertain write can each have one. The index
    /// needs it after a restore from a backup, when the cache ignores the reply as older. See
    /// [`FinishedWrite::version_to_index`].
    pub async fn run(
        &self,
        servers: &Cache<GameServer>,
        idempotency: &IdempotencyStore,
        replied: &mut Option<Arc<GameServer>>,
    ) -> WriteOutcome {
        let write = self.reserve_and_commit(servers, idempotency, replied);
        match timeout(WRITE_TIMEOUT, write).await {
            Ok(outcome) => outcome,
            Err(_) => WriteOutcome::Uncertain(format!("no answer within {WRITE_TIMEOUT:?}")),
        }
    }

    async fn reserve_and_commit(
        &self,
        servers: &Cache<GameServer>,
        idempotency: &IdempotencyStore,
        replied: &mut Option<Arc<GameServer>>,
    ) -> WriteOutcome {
        if self.digests.is_empty() {
            return self.commit(servers, replied).await;
        }
        let mut reserved = match idempotency.reserve(&self.digests, &self.base).await {
            Ok(ReserveOutcome::Reserved(reserved)) => reserved,
            Ok(ReserveOutcome::Duplicates(existing)) => return WriteOutcome::Duplicates(existing),
            Err(error) => return WriteOutcome::Uncertain(error.to_string()),
        };

        reserved.keep();
        let outcome = self.commit(servers, replied).await;
        // A refusal leaves the server as it was, so nothing else would remove the reservations.
        if matches!(outcome, WriteOutcome::Refused(_)) {
            reserved.withdraw();
        }
        outcome
    }

    /// Sends the patch until its fate is known, or the attempts run out.
    async fn commit(
        &self,
        servers: &Cache<GameServer>,
        replied: &mut Option<Arc<GameServer>>,
    ) -> WriteOutcome {
        let key = self.base.key();
        // A batch of retries may change nothing. An empty guarded patch still proves that the base
        // is current.
        let patch = patch::game_server_patch(&self.base, &self.result)
            .unwrap_or_else(|| patch::guarded(&*self.base, Default::default()));

        let mut attempt = 1;
        let mut may_have_committed = false;
        loop {
            let error = match servers.patch(&key, &patch).await {
                Ok(written) => {
                    *replied = Some(written);
                    return WriteOutcome::Committed;
                }
                Err(error) if error.is_conflict() || error.is_not_found() => {
                    match servers.refresh(&key).await {
                        Ok(live) => {
                            *replied = live;
                            if may_have_committed {
                                return self.outcome_after_lost_reply(replied.as_deref());
                            }
                            return WriteOutcome::Conflict;
                        }
                        Err(_) if !may_have_committed => {
                            return WriteOutcome::ConflictRefreshFailed;
                        }
                        Err(error) => error,
                    }
                }
                Err(error) if error.is_permanent() && !may_have_committed => {
                    return WriteOutcome::Refused(error.to_string());
                }
                Err(error) => error,
            };

            if attempt == MAX_ATTEMPTS {
                return WriteOutcome::Uncertain(error.to_string());
            }
            // An error without a status code leaves open what the API server did.
            may_have_committed |= error.code().is_none();

            sleep(RETRY_BACKOFF.delay_after(attempt)).await;
            attempt += 1;
        }
    }

    /// Tells from the live server's stamp what became of an attempt whose reply was lost.
    fn outcome_after_lost_reply(&self, live: Option<&GameServer>) -> WriteOutcome {
        if let Some(live) = live {
            let stamp = live.last_allocated();
            if stamp == self.base.last_allocated() {
                return WriteOutcome::Conflict;
            }
            let is_in_match = live.status.state == State::Allocated && !live.is_deleting();
            if stamp == self.result.last_allocated() && is_in_match {
                return WriteOutcome::Committed;
            }
        }
        let reason = "the reply to its write was lost, and the server has changed since";
        WriteOutcome::Uncertain(reason.into())
    }
}

impl FinishedWrite {
    /// Returns the version of the server that the index should hold from now on, given the write's
    /// `base` and the version that is `cached` now. `None` leaves the server out of the index.
    pub fn version_to_index(
        &self,
        base: &GameServer,
        cached: Option<Arc<GameServer>>,
    ) -> Option<Arc<GameServer>> {
        let cached = cached?;

        // If the cache has not moved, the reply is the later of the two. That holds even if its
        // `resourceVersion` is lower, as it is after the API server was restored from a backup.
        let is_cache_unchanged = self
            .cached_before
            .as_ref()
            .is_some_and(|before| Arc::ptr_eq(before, &cached));
        if is_cache_unchanged && self.replied.is_some() {
            return self.replied.clone();
        }

        // A version that is known to be stale stays out, or every request would try it first.
        let is_base_stale = matches!(self.outcome, WriteOutcome::ConflictRefreshFailed);
        if is_base_stale && cached.resource_version() == base.resource_version() {
            return None;
        }
        Some(cached)
    }
}
