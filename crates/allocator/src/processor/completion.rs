//! Decides what becomes of a request once the write that included it has ended.

use std::sync::Arc;

use stadion_api::{
    allocation::{AllocationState, AllocationStatus},
    game_server::{GameServer, Scheduling},
};

use super::{
    queued_request::{QueuedRequest, Refusal},
    write::{FinishedWrite, WriteOutcome},
};
use crate::{
    error::{AllocationError, AllocationResult},
    idempotency::ExistingAllocation,
};

/// After this many conflicts a request is answered with `Contention`.
const MAX_CONFLICTS: u32 = 16;
/// After this many conflicts a request is scheduled as `Distributed`, because processors that rank
/// servers alike would keep choosing the same one.
const CONFLICTS_BEFORE_DISTRIBUTING: u32 = 3;
/// How many servers a request is refused on before it fails. A refusal may be the server's fault,
/// as when its annotations are full.
const MAX_REFUSALS: usize = 3;

/// What the processor does next with a request.
#[expect(
    clippy::large_enum_variant,
    reason = "it is matched at once, and never stored"
)]
pub(super) enum Completion {
    Answer(AllocationResult),
    /// Nothing was stored for the request, and it searches again.
    Retry,
}

/// Completes one of the `write_len` requests that `write` included, and notes in the request what
/// its next attempt must know. `result` is the server as that request left it.
pub(super) fn complete(
    request: &mut QueuedRequest,
    result: &GameServer,
    write: &FinishedWrite,
    write_len: usize,
) -> Completion {
    match &write.outcome {
        WriteOutcome::Committed => Completion::Answer(Ok(AllocationStatus::allocated(result))),
        WriteOutcome::Duplicates(existing) => after_duplicates(request, existing),
        WriteOutcome::Conflict | WriteOutcome::ConflictRefreshFailed => after_conflict(request),
        WriteOutcome::Refused(_) if write_len > 1 => {
            request.must_write_alone = true;
            Completion::Retry
        }
        WriteOutcome::Refused(reason) if request.refusals.len() + 1 < MAX_REFUSALS => {
            request.refusals.push(Refusal {
                server: write.server.clone(),
                reason: reason.clone(),
            });
            Completion::Retry
        }
        WriteOutcome::Refused(reason) | WriteOutcome::Uncertain(reason) => {
            Completion::Answer(Err(AllocationError::WriteFailed(reason.clone())))
        }
    }
}

/// Answers a duplicate with the server that it already has. The other requests of the write were
/// not sent, and try again.
fn after_duplicates(request: &QueuedRequest, existing: &[ExistingAllocation]) -> Completion {
    let digest = request.digest.as_ref();
    match existing
        .iter()
        .find(|existing| Some(&existing.digest) == digest)
    {
        Some(existing) => Completion::Answer(Ok(AllocationStatus::allocated(&existing.server))),
        None => Completion::Retry,
    }
}

fn after_conflict(request: &mut QueuedRequest) -> Completion {
    request.conflicts += 1;
    if request.conflicts >= MAX_CONFLICTS {
        let status = AllocationStatus::without_server(AllocationState::Contention);
        return Completion::Answer(Ok(status));
    }

    if request.conflicts >= CONFLICTS_BEFORE_DISTRIBUTING {
        Arc::make_mut(&mut request.spec).scheduling = Scheduling::Distributed;
    }
    Completion::Retry
}
