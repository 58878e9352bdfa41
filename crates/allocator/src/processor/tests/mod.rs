//! Tests of the processor against a fake API server, on a paused clock.

mod canaries;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, RawQuery, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use futures::future::{join, join_all};
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stadion_api::{
    allocation::{AllocationState, AllocationStatus},
    gates::FeatureGates,
};
use stadion_runtime::{
    api_client::WatchFilter,
    cache::Cache,
    events::Recorder,
    tasks::{STALL_LIMIT, Tasks},
};
use tokio::time::{Instant, sleep};

use super::{
    caches::Caches,
    event_loop::{Processor, TASK_NAME},
    handle::{EVENT_SOURCE, ProcessorHandle},
    queue::RequestQueue,
};
use crate::{demand::DemandReporter, idempotency::IdempotencyStore, request::AllocationRequest};

const WRITE_TIME: Duration = Duration::from_millis(10);
const PARALLEL_WRITES: usize = 1;
/// The namespace whose writes get no answer.
const STALLED: &str = "stalled";

/// The fake API server's GameServers, by name.
type Store = Arc<Mutex<BTreeMap<String, Value>>>;

/// Returns the fake API server's routes. Its watches stay silent, so a cache learns only from
/// listings and from the replies to its own calls.
fn fake_api(store: Store) -> Router {
    Router::new()
        .route("/apis/agones.dev/v1/gameservers", get(list_or_watch))
        .route(
            "/apis/agones.dev/v1/namespaces/{namespace}/gameservers/{name}",
            get(read).patch(patch),
        )
        .with_state(store)
}

async fn list_or_watch(State(store): State<Store>, RawQuery(query): RawQuery) -> Response {
    if query.unwrap_or_default().contains("watch=true") {
        let silence = futures::stream::pending::<Result<Vec<u8>, Infallible>>();
        return Body::from_stream(silence).into_response();
    }
    let items: Vec<_> = store.lock().values().cloned().collect();
    Json(json!({"metadata": {"resourceVersion": "100"}, "items": items})).into_response()
}

async fn read(State(store): State<Store>, Path((_, name)): Path<(String, String)>) -> Json<Value> {
    Json(store.lock()[&name].clone())
}

async fn patch(
    State(store): State<Store>,
    Path((namespace, name)): Path<(String, String)>,
    patch: String,
) -> Response {
    let delay = if namespace == STALLED {
        STALL_LIMIT
    } else {
        WRITE_TIME
    };
    sleep(delay).await;

    let patch: Value = serde_json::from_str(&patch).unwrap();
    let mut store = store.lock();
    let server = store.get_mut(&name).unwrap();
    let version = &server["metadata"]["resourceVersion"];
    if patch["metadata"]["resourceVersion"] != *version {
        let conflict =
            json!({"kind": "Status", "status": "Failure", "reason": "Conflict", "code": 409});
        return (StatusCode::CONFLICT, Json(conflict)).into_response();
    }

    let version: u64 = version.as_str().unwrap().parse().unwrap();
    json_patch::merge(server, &patch);
    server["metadata"]["resourceVersion"] = (version + 1).to_string().into();
    Json(server.clone()).into_response()
}

struct Fixture {
    store: Store,
    processor: ProcessorHandle,
    /// How often the processor's task has been polled.
    polls: Arc<AtomicUsize>,
    tasks: Tasks,
}

impl Fixture {
    /// Starts a processor, with the given number of Ready servers in each namespace.
    async fn start(ready_servers: &[(&str, usize)]) -> Self {
        let store = Store::default();
        for (namespace, count) in ready_servers {
            for number in 0..*count {
                let name = format!("{namespace}-{number}");
                let server = json!({
                    "metadata": {"namespace": namespace, "name": name, "resourceVersion": "100"},
                    "status": {"state": "Ready"},
                });
                store.lock().insert(name, server);
            }
        }

        let client = Client::new(fake_api(store.clone()), "default");
        let mut tasks = Tasks::default();
        let servers = Cache::start(&client, WatchFilter::default(), &mut tasks);
        let fleets = Cache::start(&client, WatchFilter::default(), &mut tasks);
        servers.wait_for_sync().await;

        let queue = Arc::new(RequestQueue::default());
        let idempotency = Arc::new(IdempotencyStore::start(
            &client,
            servers.clone(),
            &mut tasks,
        ));
        let handle = ProcessorHandle::new(&queue, idempotency.clone(), FeatureGates::default());
        let processor = Processor::new(
            Caches { servers, fleets },
            queue,
            idempotency,
            DemandReporter::default(),
            Recorder::start(&client, EVENT_SOURCE),
            tasks.health().clone(),
            PARALLEL_WRITES,
        );
        let polls = Arc::new(AtomicUsize::new(0));
        tasks.spawn(TASK_NAME, count_polls(processor.run(), polls.clone()));

        Self {
            store,
            processor: handle,
            polls,
            tasks,
        }
    }

    async fn allocate(&self, namespace: &str, spec: Value) -> AllocationStatus {
        let spec = serde_json::from_value(spec).unwrap();
        let request = AllocationRequest::parse(namespace, spec, None, FeatureGates::default());
        self.processor.allocate(request.unwrap()).await.unwrap()
    }

    async fn allocate_any(&self, namespace: &str) -> AllocationStatus {
        self.allocate(namespace, json!({})).await
    }
}

async fn count_polls(task: impl Future<Output = ()>, polls: Arc<AtomicUsize>) {
    let mut task = pin!(task);
    poll_fn(|context| {
        polls.fetch_add(1, Ordering::Relaxed);
        task.as_mut().poll(context)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_server_is_allocated_once_after_its_resource_version_has_gone_backwards() {
    let fixture = Fixture::start(&[("games", 1)]).await;
    fixture.store.lock().get_mut("games-0").unwrap()["metadata"]["resourceVersion"] = "50".into();

    let first = fixture.allocate_any("games").await;
    let second = fixture.allocate_any("games").await;

    assert_eq!(first.game_server_name, "games-0");
    assert_eq!(second.state, AllocationState::UnAllocated);
    assert_eq!(
        fixture.store.lock()["games-0"]["status"]["state"],
        "Allocated"
    );
}

#[tokio::test(start_paused = true)]
async fn a_backlog_in_one_namespace_delays_another_by_one_turn() {
    let fixture = Fixture::start(&[("busy", 100), ("quiet", 1)]).await;
    let backlog = join_all((0..100).map(|_| fixture.allocate_any("busy")));
    let latecomer = async {
        sleep(WRITE_TIME / 2).await;
        let start = Instant::now();
        let status = fixture.allocate_any("quiet").await;
        assert_eq!(status.state, AllocationState::Allocated);
        start.elapsed()
    };

    let (backlog, delay) = tokio::join!(backlog, latecomer);

    assert!(delay <= 4 * WRITE_TIME, "{delay:?}");
    assert!(
        backlog
            .iter()
            .all(|status| status.state == AllocationState::Allocated)
    );
}

#[tokio::test(start_paused = true)]
async fn writes_that_stall_in_one_namespace_hold_up_no_other() {
    let fixture = Fixture::start(&[(STALLED, 10), ("quiet", 1)]).await;
    let stalled = join_all((0..10).map(|_| fixture.allocate_any(STALLED)));
    let latecomer = async {
        sleep(WRITE_TIME).await;
        let start = Instant::now();
        let status = fixture.allocate_any("quiet").await;
        (status.state, start.elapsed())
    };

    tokio::select! {
        answer = latecomer => assert_eq!(answer, (AllocationState::Allocated, WRITE_TIME)),
        _ = stalled => panic!("a stalled write was answered"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_huge_request_lets_a_later_one_go_first() {
    let fixture = Fixture::start(&[("games", 2)]).await;
    let values: Vec<_> = (0..1000).map(|value| value.to_string()).collect();
    let slow_selector =
        json!({"matchExpressions": [{"key": "map", "operator": "In", "values": values}]});
    let mut selectors = vec![slow_selector; 30];
    selectors.push(json!({}));

    let huge = fixture.allocate("games", json!({"selectors": selectors}));
    let small = fixture.allocate_any("games");
    let (huge, small) = join(huge, small).await;

    assert_eq!(
        [small.game_server_name, huge.game_server_name],
        ["games-0", "games-1"]
    );
}

#[tokio::test(start_paused = true)]
async fn waiting_requests_leave_the_processor_asleep_and_healthy_until_their_time_is_up() {
    let fixture = Fixture::start(&[]).await;
    let requests = (0..1000).map(|player| {
        let spec = json!({
            "selectors": [{"lists": {"players": {"containsValue": player.to_string()}}}],
            "metadata": {"annotations": {"stadion.dev/wait": "20s"}},
        });
        fixture.allocate("games", spec)
    });
    let start = Instant::now();
    let polls_while_waiting = async {
        sleep(Duration::from_secs(1)).await;
        let before = fixture.polls.load(Ordering::Relaxed);
        sleep(Duration::from_secs(18)).await;
        fixture.polls.load(Ordering::Relaxed) - before
    };

    let (answers, polls) = tokio::join!(join_all(requests), polls_while_waiting);

    assert_eq!((polls, start.elapsed().as_secs()), (0, 20));
    assert!(
        answers
            .iter()
            .all(|status| status.state == AllocationState::UnAllocated)
    );

    sleep(2 * STALL_LIMIT).await;
    assert_eq!(fixture.tasks.health().check(), Ok(()));
}
