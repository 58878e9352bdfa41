//! A whole cache against an API server that is restored from a backup or stops answering.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::time::timeout;

use super::*;
use crate::{
    tasks::STALL_LIMIT,
    test_store::{OpenWatches, TestStore},
};

fn config_map(name: &str, value: &str) -> Value {
    json!({"metadata": {"name": name}, "data": {"value": value}})
}

/// Returns each cached object as `name=value`, sorted.
fn values(cache: &Cache<ConfigMap>) -> Vec<String> {
    let mut values = Vec::new();
    for object in cache.list() {
        let value = &object.data.as_ref().unwrap()["value"];
        values.push(format!("{}={value}", object.name()));
    }
    values.sort();
    values
}

async fn create(api: &ApiClient<ConfigMap>, name: &str, value: &str) {
    api.create("default", config_map(name, value))
        .await
        .unwrap();
}

async fn create_through(cache: &Cache<ConfigMap>, name: &str, value: &str) {
    cache
        .create("default", config_map(name, value))
        .await
        .unwrap();
}

async fn let_the_watch_catch_up() {
    sleep(Duration::from_secs(1)).await;
}

/// Returns a cache in which, since the backup, one object has changed, one has been created and one
/// has been deleted.
async fn cache_ahead_of_backup(store: &TestStore, tasks: &mut Tasks) -> Cache<ConfigMap> {
    let backup = ApiClient::new(&store.backup.client());
    create(&backup, "changed", "old").await;
    create(&backup, "deleted", "old").await;

    let cache = Cache::start(&store.client(), WatchFilter::default(), tasks);
    cache.wait_for_sync().await;
    create_through(&cache, "changed", "new").await;
    create_through(&cache, "created", "new").await;
    let_the_watch_catch_up().await;

    assert_eq!(values(&cache), ["changed=new", "created=new"]);
    cache
}

#[tokio::test(start_paused = true)]
async fn a_cache_follows_its_store_back_in_time_and_then_forwards() {
    let store = TestStore::new().await;
    let mut tasks = Tasks::default();
    let cache = cache_ahead_of_backup(&store, &mut tasks).await;

    store.restore(OpenWatches::End);
    let_the_watch_catch_up().await;
    assert_eq!(values(&cache), ["changed=old", "deleted=old"]);

    create_through(&cache, "ours", "later").await;
    assert_eq!(values(&cache), ["changed=old", "deleted=old", "ours=later"]);

    create(cache.api_client(), "theirs", "later").await;
    let_the_watch_catch_up().await;
    assert_eq!(
        values(&cache),
        ["changed=old", "deleted=old", "ours=later", "theirs=later"]
    );
}

#[tokio::test(start_paused = true)]
async fn any_reply_from_a_restored_store_corrects_the_cache_before_the_watch_notices() {
    for call in ["read", "patch", "create"] {
        let store = TestStore::new().await;
        let mut tasks = Tasks::default();
        let cache = cache_ahead_of_backup(&store, &mut tasks).await;
        store.restore(OpenWatches::StaySilent);

        let key = ObjectKey::new("default", "changed");
        match call {
            "read" => {
                cache.refresh(&key).await.unwrap();
            }
            "patch" => {
                let patch = json!({"data": {"other": "1"}});
                cache.patch(&key, &patch).await.unwrap();
            }
            _ => create_through(&cache, "ours", "later").await,
        }
        let_the_watch_catch_up().await;

        assert_eq!(
            values(&cache)[..2],
            ["changed=old", "deleted=old"],
            "after a {call}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn catching_up_waits_for_the_change_of_another_writer() {
    let store = TestStore::new().await;
    let mut tasks = Tasks::default();
    let cache = cache_ahead_of_backup(&store, &mut tasks).await;

    let theirs = config_map("theirs", "later");
    let created = cache.api_client().create("default", theirs).await.unwrap();

    let reached = cache.catch_up(created.revision()).await.unwrap();
    assert_eq!(reached, created.revision());
    assert!(cache.get(&created.key()).is_some());
}

#[tokio::test(start_paused = true)]
async fn catching_up_with_a_restored_store_lists_again() {
    for revision in [1, u64::MAX] {
        let store = TestStore::new().await;
        let mut tasks = Tasks::default();
        let cache = cache_ahead_of_backup(&store, &mut tasks).await;
        store.restore(OpenWatches::StaySilent);

        assert!(cache.catch_up(revision).await.unwrap() < u64::MAX);
        assert_eq!(values(&cache), ["changed=old", "deleted=old"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_outage_of_the_api_server_is_no_stall() {
    let store = TestStore::new().await;
    let mut tasks = Tasks::default();
    let _cache = cache_ahead_of_backup(&store, &mut tasks).await;

    store.go_silent();

    let failure = timeout(STALL_LIMIT * 10, tasks.health().failure()).await;
    assert_eq!(failure.ok(), None);
}
