//! Hands out game servers. Front ends keep no cache: each passes its requests to the one processor.

pub mod certificates;
mod convert;
mod processor;
pub mod resource;
pub mod service;

use std::{sync::Arc, time::Duration};

use stadion_api::{
    admission,
    allocation::{AllocationSpec, AllocationStatus},
    events::Recorder,
    field::Problems,
    game_server::GameServer,
    gates::Gates,
};
use tokio::{
    sync::{RwLock, mpsc, oneshot},
    task::JoinSet,
};

use self::processor::{Processor, Request};
use crate::{Settings, cache::Cache};

const MAX_QUEUED: usize = 10_000;
const TIMEOUT: Duration = Duration::from_secs(30);
/// The largest request, in bytes. Annotations may take 256 KiB of it.
const MAX_REQUEST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum AllocationError {
    #[error(transparent)]
    Invalid(#[from] Problems),
    #[error("{MAX_QUEUED} allocations are already waiting")]
    Overloaded,
    #[error("the allocator is stopping")]
    Stopping,
    #[error("no server was allocated within {TIMEOUT:?}")]
    TimedOut,
    #[error("the allocation could not be stored: {0}")]
    NotStored(String),
}

#[derive(Clone)]
pub struct Allocator {
    requests: mpsc::Sender<Request>,
    gates: Gates,
    /// Each call holds it for reading. Draining takes it for writing.
    is_open: Arc<RwLock<bool>>,
}

impl Allocator {
    pub(crate) fn start(
        servers: &Cache<GameServer>,
        settings: &Settings,
        events: &Recorder,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let (requests, queue) = mpsc::channel(MAX_QUEUED);
        let events = events.with_source("GameServerAllocation-Allocator");
        tasks.spawn(Processor::new(servers.clone(), events, settings.parallel_writes).run(queue));
        Self { requests, gates: settings.pods.gates, is_open: Arc::new(RwLock::new(true)) }
    }

    /// Refuses new requests, and waits for the answers to those under way.
    pub async fn drain(&self) {
        *self.is_open.write().await = false;
    }

    /// Answers once the allocation is stored. If the caller goes away before it is written, no server is taken.
    pub async fn allocate(&self, namespace: &str, spec: AllocationSpec) -> Result<AllocationStatus, AllocationError> {
        admission::check_allocation(&spec, self.gates)?;
        let _call = self.is_open.try_read().ok().filter(|is_open| **is_open).ok_or(AllocationError::Stopping)?;
        let (reply, answer) = oneshot::channel();
        let request = Request { namespace: namespace.into(), spec, lost_races: 0, reply };
        self.requests.try_send(request).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => AllocationError::Overloaded,
            mpsc::error::TrySendError::Closed(_) => AllocationError::Stopping,
        })?;
        let answer = tokio::time::timeout(TIMEOUT, answer).await.map_err(|_| AllocationError::TimedOut)?;
        answer.map_err(|_| AllocationError::Stopping)?
    }
}
