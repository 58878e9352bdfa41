//! Starts the processor's task, and hands it requests from other tasks of the same process.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use kube::Client;
use stadion_api::{
    allocation::{AllocationSpec, AllocationState, AllocationStatus},
    gates::FeatureGates,
};
use stadion_planning::allocation::{self, ArrivalSeq, SearchCursor, request_ids::REQUEST_ID_TTL};
use stadion_runtime::{events::Recorder, lease_store::LeaseStore, tasks::Tasks};
use tokio::{sync::oneshot, time::Instant};

use super::{
    caches::Caches,
    event_loop::{Processor, TASK_NAME},
    queue::RequestQueue,
    queued_request::QueuedRequest,
};
use crate::{
    demand::DemandReporter,
    error::{AllocationError, AllocationResult},
    idempotency::{DuplicateGuard, IdempotencyStore, RequestDigest},
    request::AllocationRequest,
};

/// The component that the processor's Events name as their source.
pub(crate) const EVENT_SOURCE: &str = "GameServerAllocation-Allocator";
/// By this time, the answer that an Event tells of has reached its caller.
const EVENT_DELAY: Duration = Duration::from_millis(10);

/// A handle to this process's processor.
#[derive(Clone)]
pub(crate) struct ProcessorHandle {
    /// The processor owns the queue. If it stops, the queued requests are dropped, and their
    /// callers get an error instead of waiting for their deadlines.
    queue: Weak<RequestQueue>,
    idempotency: Arc<IdempotencyStore>,
    gates: FeatureGates,
}

impl ProcessorHandle {
    /// Spawns the processor and the tasks that look after its Leases.
    pub fn start(
        client: &Client,
        caches: Caches,
        gates: FeatureGates,
        parallel_writes: usize,
        events: &Recorder,
        tasks: &mut Tasks,
    ) -> Self {
        let queue = Arc::new(RequestQueue::default());
        let leases = LeaseStore::new(client);
        let demand = DemandReporter::default();
        let idempotency = Arc::new(IdempotencyStore::start(
            client,
            caches.servers.clone(),
            tasks,
        ));
        let handle = Self::new(&queue, idempotency.clone(), gates);

        tasks.spawn("demand reports", demand.clone().run(leases.clone()));
        tasks.spawn(
            "removal of old Leases",
            leases.collect_garbage(REQUEST_ID_TTL),
        );

        let processor = Processor::new(
            caches,
            queue,
            idempotency,
            demand,
            events.with_source(EVENT_SOURCE).with_delay(EVENT_DELAY),
            tasks.health().clone(),
            parallel_writes,
        );
        tasks.spawn(TASK_NAME, processor.run());
        handle
    }

    pub(super) fn new(
        queue: &Arc<RequestQueue>,
        idempotency: Arc<IdempotencyStore>,
        gates: FeatureGates,
    ) -> Self {
        Self {
            queue: Arc::downgrade(queue),
            idempotency,
            gates,
        }
    }

    pub fn idempotency(&self) -> &IdempotencyStore {
        &self.idempotency
    }

    /// Makes the processor answer [`AllocationError::Stopping`] to every request that waits for a
    /// server or would have to, so that it is sent to another processor.
    pub fn begin_drain(&self) {
        if let Some(queue) = self.queue.upgrade() {
            queue.begin_drain();
        }
    }

    /// Allocates a server in this cluster, or returns the one that an earlier request with the same
    /// id got. The caller enforces the request's deadline, by dropping the future.
    pub async fn allocate(&self, request: AllocationRequest<'_>) -> AllocationResult {
        let mut request = self.prepare(request);
        let Some(digest) = request.digest.clone() else {
            return self.submit(&request).await;
        };

        // Duplicates are held back until both this call and the processor are done with the id.
        request.duplicate_guard = Some(Arc::new(self.idempotency.lock(digest.as_str()).await));
        if let Some(server) = self.idempotency.find_cached(&digest).await? {
            return Ok(AllocationStatus::allocated(&server));
        }

        // A retry must not wait for a server if its earlier attempt has taken the last one. So a
        // request that may wait first looks without waiting.
        request.is_first_look = request.wait_until.is_some();
        let status = self.submit_with_id(&request, &digest).await?;
        if request.is_first_look && status.state == AllocationState::UnAllocated {
            request.is_first_look = false;
            return self.submit_with_id(&request, &digest).await;
        }
        Ok(status)
    }

    fn prepare<'a>(&self, request: AllocationRequest<'a>) -> PreparedRequest<'a> {
        let namespace = request.namespace;
        let digest = request.id().map(|id| RequestDigest::new(namespace, id));
        let wait_until = request.wait().map(|wait| Instant::now() + wait);
        let caller = request.caller;
        let mut spec = request.into_spec_without_options();
        allocation::set_player_filter(&mut spec, self.gates.player_allocation_filter);

        PreparedRequest {
            namespace,
            spec: Arc::new(spec),
            caller,
            digest,
            duplicate_guard: None,
            wait_until,
            is_first_look: false,
        }
    }

    /// Like [`Self::submit`], but a request that gets no server may turn out to have one already.
    async fn submit_with_id(
        &self,
        request: &PreparedRequest<'_>,
        digest: &RequestDigest,
    ) -> AllocationResult {
        let status = self.submit(request).await?;
        if status.state == AllocationState::Allocated {
            return Ok(status);
        }
        let earlier = self.idempotency.find_allocated(request.namespace, digest);
        match earlier.await? {
            Some(server) => Ok(AllocationStatus::allocated(&server)),
            None => Ok(status),
        }
    }

    /// Queues a request, and waits for the processor's answer.
    async fn submit(&self, request: &PreparedRequest<'_>) -> AllocationResult {
        let (reply_tx, reply) = oneshot::channel();
        let arrival = match self.queue.upgrade() {
            Some(queue) => queue.push(request.to_queued(reply_tx))?,
            None => return Err(AllocationError::Stopping),
        };

        let mut pending = CancelOnDrop {
            queue: &self.queue,
            namespace: request.namespace,
            arrival,
            reply,
        };
        match (&mut pending.reply).await {
            Ok(result) => result,
            Err(_) => Err(AllocationError::WriteFailed("the processor stopped".into())),
        }
    }
}

/// A request before it is queued, which may happen twice. [`QueuedRequest`] explains the fields.
struct PreparedRequest<'a> {
    namespace: &'a str,
    spec: Arc<AllocationSpec>,
    caller: &'a str,
    digest: Option<RequestDigest>,
    duplicate_guard: Option<Arc<DuplicateGuard>>,
    wait_until: Option<Instant>,
    is_first_look: bool,
}

impl PreparedRequest<'_> {
    fn to_queued(&self, reply: oneshot::Sender<AllocationResult>) -> QueuedRequest {
        QueuedRequest {
            namespace: self.namespace.into(),
            spec: self.spec.clone(),
            caller: self.caller.into(),
            digest: self.digest.clone(),
            _duplicate_guard: self.duplicate_guard.clone(),
            wait_until: self.wait_until,
            is_first_look: self.is_first_look,
            arrival: 0,
            cursor: SearchCursor::default(),
            conflicts: 0,
            must_write_alone: false,
            refusals: Vec::new(),
            reply,
        }
    }
}

/// Cancels a request whose caller leaves unanswered, so that the processor need not poll for that.
struct CancelOnDrop<'a> {
    queue: &'a Weak<RequestQueue>,
    namespace: &'a str,
    arrival: ArrivalSeq,
    reply: oneshot::Receiver<AllocationResult>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if !self.reply.is_terminated()
            && let Some(queue) = self.queue.upgrade()
        {
            // The channel is closed first. Otherwise the processor could handle the cancellation,
            // then find the channel open, and let the request wait for a server.
            self.reply.close();
            queue.cancel(self.namespace, self.arrival);
        }
    }
}
