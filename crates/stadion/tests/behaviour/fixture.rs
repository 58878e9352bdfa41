//! Steps that several modules of this suite share. Most tests have one Fleet, named `arena`, and
//! the helpers here that take no name act on that one.

use futures::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};
use stadion_api::{fleet::Fleet, game_server::GameServer, kinds::Kind, names};
use stadion_runtime::api_client::{ApiClient, WatchEvent, WatchFilter};
use stadion_test_support::{TestNamespace, demo_game, development_server};

/// The spec of a game that exits with code 2 before it is Ready.
pub fn broken_game() -> Value {
    demo_game(&["--no-such-flag"])
}

/// Gives an autoscaler a sync interval so long that its timer never fires during a test.
pub fn with_hourly_sync(mut autoscaler: Value) -> Value {
    autoscaler["spec"]["sync"] =
        json!({"type": "FixedInterval", "fixedInterval": {"seconds": 3600}});
    autoscaler
}

/// An autoscaler policy that asks the webhook at `url`.
pub fn webhook_policy(url: String) -> Value {
    json!({"type": "Webhook", "webhook": {"url": url}})
}

/// Writes the Fleet's `spec.replicas`.
pub async fn set_replicas(ns: &TestNamespace, replicas: i32) {
    let patch = json!({"spec": {"replicas": replicas}});
    ns.patch(Kind::Fleet, "arena", patch).await;
}

/// Starts a rollout by merging `game` into the spec of the Fleet's template.
pub async fn set_game(ns: &TestNamespace, game: Value) {
    let patch = json!({"spec": {"template": {"spec": game}}});
    ns.patch(Kind::Fleet, "arena", patch).await;
}

/// Starts a rollout by setting the label `version` in the Fleet's template.
pub async fn set_version(ns: &TestNamespace, version: &str) {
    let patch = json!({"spec": {"template": {"metadata": {"labels": {"version": version}}}}});
    ns.patch(Kind::Fleet, "arena", patch).await;
}

/// Waits until the Fleet's `spec.replicas` is `replicas`, whatever servers it has.
pub async fn wait_for_replicas(ns: &TestNamespace, replicas: i32) {
    let has_size = |fleet: &Fleet| fleet.spec.replicas == replicas;
    ns.wait_for("arena", &format!("has the size {replicas}"), has_size)
        .await;
}

/// Waits until the named autoscaler reports that it cannot scale.
pub async fn wait_until_unable_to_scale(ns: &TestNamespace, name: &str) {
    ns.wait_for_autoscaler(name, "is unable to scale", |status| !status.able_to_scale)
        .await;
}

/// Waits until the allocator has seen every change made to a server so far.
///
/// The allocator sees changes in order. So this creates one more server, and allocates it.
pub async fn wait_for_allocator_sync(ns: &TestNamespace) {
    let mut marker = development_server(&names::generate_name("z-marker-"), json!({}));
    marker["metadata"]["labels"] = json!({"marker": "true"});
    ns.create(marker).await;

    let request = json!({"selectors": [{"matchLabels": {"marker": "true"}}]});
    ns.allocate(request).await;
}

/// Watches the namespace's servers, and skips the initial listing so that only changes follow.
pub async fn watch_server_changes(
    ns: &TestNamespace,
    filter: WatchFilter,
) -> BoxStream<'static, WatchEvent<GameServer>> {
    let servers = ApiClient::<GameServer>::new(&ns.client);
    let mut events = servers.watch(&ns.name, filter).boxed();
    while !matches!(events.next().await, Some(WatchEvent::ListEnded { .. })) {}
    events
}
