//! A request inside the processor, with all that it carries from one attempt to the next.

use std::sync::Arc;

use stadion_api::{allocation::AllocationSpec, meta::ObjectKey};
use stadion_planning::allocation::{ArrivalSeq, SearchCursor};
use tokio::{sync::oneshot, time::Instant};

use crate::{
    error::AllocationResult,
    idempotency::{DuplicateGuard, RequestDigest},
};

/// A request that has been handed to the processor, and is not yet answered.
pub(super) struct QueuedRequest {
    pub namespace: String,
    pub spec: Arc<AllocationSpec>,
    /// Who sent the request. It is empty if that is not known.
    pub caller: String,
    /// The digest of the request's id, if it has one.
    pub digest: Option<RequestDigest>,
    /// Holds duplicates back until this request's write has ended, even if its caller has left.
    pub _duplicate_guard: Option<Arc<DuplicateGuard>>,
    /// When the request stops waiting for a server. `None` if it does not wait.
    pub wait_until: Option<Instant>,
    /// Whether the request is sent again if it finds no server, and so is not yet unmet demand.
    /// [`ProcessorHandle::allocate`](super::ProcessorHandle::allocate) says why.
    pub is_first_look: bool,
    /// The request's place in the order of arrival, which the queue assigns. It also identifies the
    /// request.
    pub arrival: ArrivalSeq,
    /// Where a search that has paused goes on.
    pub cursor: SearchCursor,
    /// How many of the request's writes have lost to another writer.
    pub conflicts: u32,
    /// Set once the API server has refused a write that this request shared with others. Any of
    /// them may have been the cause, so none joins another's write again.
    pub must_write_alone: bool,
    /// The servers on which the API server refused this request. Its searches skip them.
    pub refusals: Vec<Refusal>,
    pub reply: oneshot::Sender<AllocationResult>,
}

/// The API server's refusal to store a request on one server.
pub(super) struct Refusal {
    pub server: ObjectKey,
    pub reason: String,
}

impl QueuedRequest {
    /// Whether the caller has stopped waiting for an answer.
    pub fn is_cancelled(&self) -> bool {
        self.reply.is_closed()
    }

    pub fn answer(self, result: AllocationResult) {
        // Sending fails only if the caller has left, and then there is nobody to tell.
        let _ = self.reply.send(result);
    }
}
