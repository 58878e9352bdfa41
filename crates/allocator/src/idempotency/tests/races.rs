//! Seeded races of duplicates through several processors, whose calls and watches are delayed.

use std::collections::BTreeMap;

use axum::body::Body;
use futures::StreamExt;
use tower::BoxError;

use super::*;

const SEEDS: u64 = 25;
const PROCESSORS: usize = 3;
const IDS: usize = 6;
const ATTEMPTS_PER_ID: usize = 3;
const LOST_REPLY_PERCENT: u8 = 5;

/// Sleeps for a time that is mostly short, and sometimes longer than a processor waits to fence.
async fn random_delay() {
    let longest_millis = [5, 5, 50, 2000][fastrand::usize(..4)];
    sleep(Duration::from_millis(fastrand::u64(..longest_millis))).await;
}

/// Returns a client whose requests and replies are delayed, and some of whose replies are lost.
fn unreliable_client(cluster: &Cluster) -> Client {
    let api_server = cluster.0.clone();
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let router = api_server.router();
        async move {
            random_delay().await;
            let response = router.oneshot(request).await?;
            if fastrand::u8(..100) < LOST_REPLY_PERCENT {
                return Err(BoxError::from("the reply was lost"));
            }
            Ok(response.map(|body| {
                Body::from_stream(body.into_data_stream().then(async |chunk| {
                    if chunk
                        .as_ref()
                        .is_ok_and(|bytes| bytes.starts_with(br#"{"type""#))
                    {
                        random_delay().await;
                    }
                    chunk
                }))
            }))
        }
    });
    Client::new(service, NAMESPACE)
}

/// Tries to allocate `server` for the id, as a processor would. Any step may fail.
async fn attempt(processor: &Processor, id: &str, server: &GameServer) {
    sleep(Duration::from_millis(fastrand::u64(..3000))).await;
    let digests = [digest(id)];
    let _duplicate_guard = processor.store.lock(id).await;
    if let Ok(ReserveOutcome::Reserved(mut reserved)) =
        processor.store.reserve(&digests, server).await
    {
        reserved.keep();
        let _ = processor.write(id, server).await;
    }
}

/// Returns how many servers each id has got.
async fn race(seed: u64) -> BTreeMap<String, usize> {
    fastrand::seed(seed);
    let cluster = Cluster::with_servers(IDS * ATTEMPTS_PER_ID).await;
    let mut processors = Vec::new();
    for _ in 0..PROCESSORS {
        processors.push(Processor::start(unreliable_client(&cluster)).await);
    }

    // Each attempt has a server of its own, so only the protocol keeps an id from getting two.
    let attempts = (0..IDS * ATTEMPTS_PER_ID).map(async |number| {
        let processor = &processors[fastrand::usize(..PROCESSORS)];
        let id = (number % IDS).to_string();
        attempt(processor, &id, &processor.server(number)).await;
    });
    join_all(attempts).await;

    let mut servers_by_digest = BTreeMap::new();
    for server in cluster.processor().await.store.servers.list() {
        for digest in request_ids::of_running_match(&server) {
            *servers_by_digest.entry(digest.to_owned()).or_default() += 1;
        }
    }
    servers_by_digest
}

#[tokio::test(start_paused = true)]
async fn no_id_gets_two_servers() {
    for seed in 0..SEEDS {
        let counts = race(seed).await;
        assert!(counts.len() >= IDS / 2, "seed {seed}: {counts:?}");
        let has_duplicate = counts.values().any(|count| *count > 1);
        assert!(!has_duplicate, "seed {seed}: {counts:?}");
    }
}
