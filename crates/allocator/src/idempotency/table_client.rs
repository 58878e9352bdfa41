//! Reads and patches one table, for many requests at a time.
//!
//! The requests that arrive while a call to the API server is under way share the next one. So the
//! busier the processor is, the less an id costs it.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stadion_api::{clock, game_server::GameServer, meta::ObjectKey};
use stadion_runtime::{
    api_client::{ApiClient, ApiClientError, with_deadline},
    cache::Cache,
    tasks::Tasks,
};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::timeout,
};

use super::{
    RequestDigest,
    fence::fence,
    table::{PatchId, Reservation, Table, TableView},
};

/// The next call does not wait longer than this for the one before, which may have been lost.
const MAX_WAIT_FOR_LAST_CALL: Duration = Duration::from_secs(1);
/// How many servers are fenced at a time to make room in a full table.
const MAX_FENCES: usize = 64;

/// The table as one call returned it. The cache has reached its watermark.
#[derive(Clone)]
pub(super) struct Snapshot {
    table: Arc<Table>,
    /// The id under which the call added its reservations.
    pub patch: PatchId,
}

impl Snapshot {
    pub fn reservations_of<'a>(
        &'a self,
        digest: &'a RequestDigest,
    ) -> impl Iterator<Item = &'a Reservation> {
        self.table.reservations_of(digest)
    }
}

/// One request's part in a call.
struct Job {
    /// It is empty if the request only reads.
    additions: Vec<(RequestDigest, Reservation)>,
    reply: oneshot::Sender<Result<Snapshot, ApiClientError>>,
}

/// A handle to the task that calls the API server about one table.
pub(super) struct TableClient {
    jobs: mpsc::UnboundedSender<Job>,
    view: Arc<Mutex<TableView>>,
}

impl TableClient {
    pub fn start(
        client: &Client,
        number: u8,
        servers: Cache<GameServer>,
        tasks: &mut Tasks,
    ) -> Self {
        let name = format!("stadion-request-ids-{number}");
        let worker = Worker {
            leases: ApiClient::new(client),
            key: ObjectKey::new(client.default_namespace(), &name),
            servers,
            view: Arc::default(),
        };
        let view = worker.view.clone();

        // The processor's limits on requests bound this channel.
        let (jobs_tx, jobs_rx) = mpsc::unbounded_channel();
        let keep_open = jobs_tx.clone();
        tasks.spawn("request id table", async move {
            // A task that ends counts as a failure, so this one outlives the handle.
            let _keep_open = keep_open;
            worker.run(jobs_rx).await;
        });
        Self {
            jobs: jobs_tx,
            view,
        }
    }

    pub async fn read(&self) -> Result<Snapshot, ApiClientError> {
        self.submit(Vec::new()).await
    }

    /// Adds `reservation` under each of the ids.
    pub async fn add(
        &self,
        digests: &[RequestDigest],
        reservation: Reservation,
    ) -> Result<Snapshot, ApiClientError> {
        let additions = digests
            .iter()
            .map(|digest| (digest.clone(), reservation.clone()));
        self.submit(additions.collect()).await
    }

    /// Has the next patch remove the reservations that `patch` added under these ids.
    pub fn withdraw(&self, digests: &[RequestDigest], patch: PatchId) {
        let keys = digests.iter().map(|digest| patch.reservation_key(digest));
        self.view.lock().withdraw(keys);
    }

    async fn submit(
        &self,
        additions: Vec<(RequestDigest, Reservation)>,
    ) -> Result<Snapshot, ApiClientError> {
        let (reply, answer) = oneshot::channel();
        // If the task has stopped, the job is dropped, and with it the sender of its answer.
        let _ = self.jobs.send(Job { additions, reply });
        answer
            .await
            .unwrap_or_else(|_| Err(ApiClientError::Uncertain("the processor stopped".into())))
    }
}

#[derive(Clone)]
struct Worker {
    leases: ApiClient<Lease>,
    key: ObjectKey,
    servers: Cache<GameServer>,
    view: Arc<Mutex<TableView>>,
}

impl Worker {
    async fn run(self, mut queue: mpsc::UnboundedReceiver<Job>) {
        let mut calls = JoinSet::new();
        let mut jobs = Vec::new();
        while queue.recv_many(&mut jobs, usize::MAX).await > 0 {
            while let Some(result) = calls.try_join_next() {
                result.expect("a call does not panic");
            }

            let (ended_tx, ended_rx) = oneshot::channel();
            let call = self.clone().serve(std::mem::take(&mut jobs));
            calls.spawn(async move {
                call.await;
                let _ = ended_tx.send(());
            });
            let _ = timeout(MAX_WAIT_FOR_LAST_CALL, ended_rx).await;
        }
    }

    /// Answers all of the jobs from one call.
    async fn serve(self, jobs: Vec<Job>) {
        let patch_id = PatchId::random();
        let additions: Vec<_> = jobs
            .iter()
            .flat_map(|job| &job.additions)
            .map(|(digest, reservation)| (patch_id.reservation_key(digest), reservation.encode()))
            .collect();

        let result = if additions.is_empty() {
            self.read(patch_id).await
        } else {
            self.add(patch_id, &additions).await
        };
        // After a failure, the patch may have been stored. Its reservations then stay until their
        // servers change, as they do with the next allocation.
        for job in jobs {
            let _ = job.reply.send(result.clone());
        }
    }

    async fn read(&self, patch_id: PatchId) -> Result<Snapshot, ApiClientError> {
        let lease = self.leases.get(&self.key).await?;
        self.take_in(lease.unwrap_or_default(), patch_id).await
    }

    async fn add(
        &self,
        patch_id: PatchId,
        additions: &[(String, String)],
    ) -> Result<Snapshot, ApiClientError> {
        let send = async || {
            let patch = self.build_patch(patch_id, additions);
            self.leases.patch(&self.key, &patch).await
        };
        let lease = match send().await {
            Err(error) if error.is_not_found() => {
                self.create_lease().await?;
                send().await?
            }
            Err(error) if error.is_permanent() => {
                self.make_room(patch_id).await?;
                send().await?
            }
            result => result?,
        };
        self.take_in(lease, patch_id).await
    }

    /// Prepares the removal of the reservations that failed writes have left in a full table.
    async fn make_room(&self, patch_id: PatchId) -> Result<(), ApiClientError> {
        self.read(patch_id).await?;
        let mut overdue = self.view.lock().overdue_reservations(clock::now());
        // A random choice keeps servers that cannot be written from blocking the others.
        fastrand::shuffle(&mut overdue);
        overdue.truncate(MAX_FENCES);

        let fences = overdue
            .iter()
            .map(|reservation| fence(&self.servers, reservation));
        // A fence that fails or is late only leaves its reservations in the table.
        let _ = timeout(MAX_WAIT_FOR_LAST_CALL, join_all(fences)).await;
        Ok(())
    }

    fn build_patch(&self, patch_id: PatchId, additions: &[(String, String)]) -> Value {
        let mut view = self.view.lock();
        let mut annotations = view.plan_removals(patch_id, &self.servers, clock::now());
        for (key, value) in additions {
            annotations.insert(key.clone(), Some(value.clone()));
        }
        // Without `managedFields`, Kubernetes does not track who set each key.
        json!({"metadata": {"annotations": annotations, "managedFields": [{}]}})
    }

    async fn create_lease(&self) -> Result<(), ApiClientError> {
        let lease = json!({"metadata": {"name": self.key.name()}});
        match self.leases.create(self.key.namespace(), lease).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    /// Waits until the cache has reached the watermark of the table in `lease`.
    async fn take_in(&self, lease: Lease, patch_id: PatchId) -> Result<Snapshot, ApiClientError> {
        let annotations = lease.metadata.annotations.unwrap_or_default();
        let table = Arc::new(Table::decode(annotations));

        let revision_to_reach = self.view.lock().revision_to_reach(&table, patch_id);
        let mut reached = 0;
        if let Some(revision) = revision_to_reach {
            reached = with_deadline(self.servers.catch_up(revision)).await?;
        }

        self.view.lock().observe(table.clone(), reached);
        Ok(Snapshot {
            table,
            patch: patch_id,
        })
    }
}
