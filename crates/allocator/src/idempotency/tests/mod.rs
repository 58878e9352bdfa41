//! The protocol between several processors, against an API server in memory on a paused clock.

mod races;

use std::future::pending;

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use serde_json::json;
use stadion_api::{game_server::State, gates::FeatureGates, meta::ObjectKey, patch};
use stadion_apiserver::ApiServer;
use stadion_runtime::{
    api_client::{ApiClient, WatchFilter},
    lease_store::LeaseRecord,
};
use tower::ServiceExt;

use super::*;

const NAMESPACE: &str = "default";

struct Cluster(Arc<ApiServer>);

impl Cluster {
    /// Starts an API server with servers that are named `server-0` and so on.
    async fn with_servers(count: usize) -> Self {
        let api_server = ApiServer::in_memory(FeatureGates::default()).await;
        let servers = ApiClient::<GameServer>::new(&api_server.client());
        for number in 0..count {
            let containers = json!([{"name": "game", "image": "game"}]);
            let server = json!({
                "metadata": {"name": format!("server-{number}")},
                "spec": {"template": {"spec": {"containers": containers}}},
            });
            servers.create(NAMESPACE, server).await.unwrap();
        }
        Self(Arc::new(api_server))
    }

    async fn processor(&self) -> Processor {
        Processor::start(self.0.client()).await
    }

    /// Starts a processor whose cache learns only from listings and from its own calls.
    async fn processor_without_watch(&self) -> Processor {
        let api_server = self.0.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let router = api_server.router();
            async move {
                let query = request.uri().query().unwrap_or_default();
                if query.contains("watch=true") {
                    pending::<()>().await;
                }
                router.oneshot(request).await
            }
        });
        Processor::start(Client::new(service, NAMESPACE)).await
    }

    async fn leases(&self) -> Vec<Lease> {
        let leases = ApiClient::new(&self.0.client());
        leases
            .list(NAMESPACE, &ListParams::default())
            .await
            .unwrap()
    }
}

struct Processor {
    store: IdempotencyStore,
    _tasks: Tasks,
}

impl Processor {
    async fn start(client: Client) -> Self {
        let mut tasks = Tasks::default();
        let servers = Cache::start(&client, WatchFilter::default(), &mut tasks);
        servers.wait_for_sync().await;
        Self {
            store: IdempotencyStore::start(&client, servers, &mut tasks),
            _tasks: tasks,
        }
    }

    fn server(&self, number: usize) -> Arc<GameServer> {
        let key = ObjectKey::new(NAMESPACE, &format!("server-{number}"));
        self.store.servers.get(&key).unwrap()
    }

    /// Reserves `server` for the id, or returns the name of the server that the id already has.
    async fn reserve(&self, id: &str, server: &GameServer) -> Result<(), String> {
        match self.store.reserve(&[digest(id)], server).await.unwrap() {
            ReserveOutcome::Reserved(mut reserved) => {
                reserved.keep();
                Ok(())
            }
            ReserveOutcome::Duplicates(existing) => Err(existing[0].server.name().into()),
        }
    }

    async fn write(&self, id: &str, server: &GameServer) -> Result<(), ApiClientError> {
        let mut next = server.clone();
        next.status.state = State::Allocated;
        request_ids::record(&mut next, digest(id).as_str(), clock::now());
        let patch = patch::game_server_patch(server, &next).unwrap();
        self.store.servers.patch(&server.key(), &patch).await?;
        Ok(())
    }

    async fn allocate(&self, id: &str, server_number: usize) {
        let server = self.server(server_number);
        self.reserve(id, &server).await.unwrap();
        self.write(id, &server).await.unwrap();
    }
}

fn digest(id: &str) -> RequestDigest {
    RequestDigest::new(NAMESPACE, id)
}

#[tokio::test(start_paused = true)]
async fn a_retry_fences_the_write_that_is_still_on_its_way() {
    let cluster = Cluster::with_servers(2).await;
    let first = cluster.processor().await;
    let second = cluster.processor().await;
    let first_choice = first.server(0);
    first.reserve("a", &first_choice).await.unwrap();

    second.allocate("a", 1).await;

    let late_write = first.write("a", &first_choice).await;
    assert!(late_write.unwrap_err().is_conflict());
}

#[tokio::test(start_paused = true)]
async fn a_lagging_processor_finds_an_allocation_by_its_reservation() {
    let cluster = Cluster::with_servers(2).await;
    let first = cluster.processor().await;
    let lagging = cluster.processor_without_watch().await;
    first.allocate("a", 0).await;

    let retry = lagging.reserve("a", &lagging.server(1)).await;
    assert_eq!(retry, Err("server-0".into()));
}

#[tokio::test(start_paused = true)]
async fn a_lagging_processor_finds_an_allocation_whose_reservation_was_removed() {
    let cluster = Cluster::with_servers(3).await;
    let first = cluster.processor().await;
    let reserving = cluster.processor_without_watch().await;
    let reading = cluster.processor_without_watch().await;
    first.allocate("a", 0).await;
    first.allocate("b", 1).await;
    let table = &cluster.leases().await[0];
    assert!(!format!("{:?}", table.annotations()).contains(digest("a").as_str()));

    let found = reading.store.find_allocated(NAMESPACE, &digest("a")).await;
    assert_eq!(found.unwrap().unwrap().name(), "server-0");
    let retry = reserving.reserve("a", &reserving.server(2)).await;
    assert_eq!(retry, Err("server-0".into()));
}

#[tokio::test(start_paused = true)]
async fn what_is_stored_does_not_grow_with_the_ids_that_were_served() {
    const SERVERS: usize = 60;
    let cluster = Cluster::with_servers(SERVERS).await;
    let processors = [cluster.processor().await, cluster.processor().await];

    for number in 0..SERVERS {
        let id = number.to_string();
        processors[number % 2].allocate(&id, number).await;
    }

    let leases = cluster.leases().await;
    assert_eq!(leases.len(), 1);
    assert!(leases[0].annotations().len() <= 4, "{leases:?}");
}

#[tokio::test(start_paused = true)]
async fn requests_that_arrive_together_share_one_patch() {
    const SERVERS: usize = 20;
    let cluster = Cluster::with_servers(SERVERS).await;
    let processor = cluster.processor().await;
    processor.allocate("first", 0).await;
    let revision_before = processor.server(0).revision();
    // The check for the earlier release's Leases is then due, and must cause no write either.
    sleep(Duration::from_secs(11)).await;

    let reserve = async |number: usize| {
        let server = processor.server(number);
        let id = number.to_string();
        processor.reserve(&id, &server).await.unwrap();
    };
    join_all((1..SERVERS).map(reserve)).await;

    let leases = cluster.leases().await;
    assert_eq!(leases.len(), 1);
    assert_eq!(leases[0].revision(), revision_before + 1);
}

#[tokio::test(start_paused = true)]
async fn a_table_that_failed_writes_have_filled_is_emptied_by_fencing_them() {
    clock::set_source(|| jiff::Timestamp::UNIX_EPOCH);
    let cluster = Cluster::with_servers(2).await;
    let stalled = cluster.processor().await;
    let stalled_server = stalled.server(0);
    let mut reserved = 0;
    let mut step = 1024;
    while step > 0 {
        let ids = (reserved..reserved + step).map(|id: usize| digest(&id.to_string()));
        let digests: Vec<_> = ids.collect();
        if let Ok(ReserveOutcome::Reserved(mut reservations)) =
            stalled.store.reserve(&digests, &stalled_server).await
        {
            reservations.keep();
            reserved += step;
        } else {
            step /= 2;
        }
        assert!(reserved < 10_000, "the table has no limit");
    }
    assert!(reserved > 2048, "only {reserved} reservations fit");

    clock::set_source(|| jiff::Timestamp::UNIX_EPOCH + Duration::from_secs(10));
    cluster.processor().await.allocate("later", 1).await;

    let late_write = stalled.write("0", &stalled_server).await;
    assert!(late_write.unwrap_err().is_conflict());
    assert!(cluster.leases().await[0].annotations().len() <= 3);
}

#[tokio::test(start_paused = true)]
async fn a_reservation_of_the_earlier_release_is_fenced_and_replaced() {
    let cluster = Cluster::with_servers(2).await;
    let processor = cluster.processor().await;
    let old_choice = processor.server(0);
    // Release f28791c stores this for the id `a` in the namespace `default`.
    let mut lease = LeaseRecord::new("request", "9efb36117d50566eadc122eb");
    let value = format!("default/server-0/{}", old_choice.resource_version());
    let leases = processor.store.leases();
    assert!(leases.write(&mut lease, &value).await.unwrap());

    processor.allocate("a", 1).await;

    let late_write = processor.write("a", &old_choice).await;
    assert!(late_write.unwrap_err().is_conflict());
    // A processor of that release would now find the allocation. The Lease no longer counts as
    // one of that release's.
    leases.read(&mut lease).await.unwrap();
    assert!(lease.value.starts_with("default/server-1/"));
    assert!(!leases.has_any("request").await.unwrap());
}
