//! Hands out game servers. Front ends keep no cache: each passes its requests to the one processor.

mod convert;
mod processor;
pub mod relay;
pub mod resource;
pub mod service;

use std::{sync::Arc, time::Duration};

use kube::{Client, runtime::watcher};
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

use self::{
    processor::{Processor, Request},
    relay::Processors,
};
use crate::cache::Cache;

const EVENT_SOURCE: &str = "GameServerAllocation-Allocator";
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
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
    #[error("the allocation is not known to be stored: {0}")]
    NotStored(String),
}

#[derive(Clone)]
enum Writer {
    Here(mpsc::Sender<Request>),
    Elsewhere(Processors),
}

/// Works for as long as the tasks that it was started with.
#[derive(Clone)]
pub struct Allocator {
    writer: Writer,
    gates: Gates,
    /// Each call holds it for reading. Draining takes it for writing.
    is_open: Arc<RwLock<bool>>,
}

impl Allocator {
    /// With a processor, and a watch, of its own. Returns once it knows every server.
    pub async fn start(client: &Client, gates: Gates, parallel_writes: usize, tasks: &mut JoinSet<()>) -> Self {
        let servers = Cache::start(client, watcher::Config::default(), tasks);
        servers.filled().await;
        Self::on_cache(&servers, gates, parallel_writes, &Recorder::start(client, EVENT_SOURCE), tasks)
    }

    pub(crate) fn on_cache(
        servers: &Cache<GameServer>,
        gates: Gates,
        parallel_writes: usize,
        events: &Recorder,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let (requests, queue) = mpsc::channel(MAX_QUEUED);
        tasks.spawn(Processor::new(servers.clone(), events.with_source(EVENT_SOURCE), parallel_writes).run(queue));
        Self { writer: Writer::Here(requests), gates, is_open: Arc::new(RwLock::new(true)) }
    }

    pub fn relaying_to(processors: Processors, gates: Gates) -> Self {
        Self { writer: Writer::Elsewhere(processors), gates, is_open: Arc::new(RwLock::new(true)) }
    }

    /// Refuses new requests, and waits a while for the answers to those under way.
    pub async fn drain(&self) {
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, async { *self.is_open.write().await = false }).await;
        // Lets the last answers reach their sockets.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    /// Answers once the allocation is stored. If the caller goes away before it is written, no server is taken.
    pub async fn allocate(&self, namespace: &str, spec: AllocationSpec) -> Result<AllocationStatus, AllocationError> {
        admission::check_allocation(&spec, self.gates)?;
        let _call = self.is_open.try_read().ok().filter(|is_open| **is_open).ok_or(AllocationError::Stopping)?;
        let answer = async {
            match &self.writer {
                Writer::Here(requests) => enqueue(requests, namespace, spec).await,
                Writer::Elsewhere(processors) => processors.allocate(namespace, &spec).await,
            }
        };
        tokio::time::timeout(TIMEOUT, answer).await.map_err(|_| AllocationError::TimedOut)?
    }
}

async fn enqueue(
    requests: &mpsc::Sender<Request>,
    namespace: &str,
    spec: AllocationSpec,
) -> Result<AllocationStatus, AllocationError> {
    let (reply, answer) = oneshot::channel();
    requests
        .try_send(Request { namespace: namespace.into(), spec, lost_races: 0, writes_alone: false, reply })
        .map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => AllocationError::Overloaded,
            mpsc::error::TrySendError::Closed(_) => AllocationError::Stopping,
        })?;
    answer.await.map_err(|_| AllocationError::NotStored("the processor stopped".into()))?
}
