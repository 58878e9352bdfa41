//! Autoscalers own a Fleet's size: nothing else starts or stops its servers.

use std::collections::BTreeSet;

use axum::{Json, Router, routing::post};
use futures::StreamExt;
use kube::api::DeleteParams;
use serde_json::{Value, json};
use stadion_api::{
    fleet::{Fleet, GameServerSet},
    game_server::GameServer,
    kinds::Kind,
    meta::Object,
};
use stadion_runtime::api_client::{ApiClient, WatchEvent};
use stadion_test_support::{
    MockServer, TestNamespace, autoscaler, autoscaler_with, demo_game, development_server, fleet,
    send_to_game,
};

use crate::fixture::{set_replicas, wait_for_replicas, wait_until_unable_to_scale, webhook_policy};

/// Runs `work`, and returns the names of all the servers that existed at any time during it.
async fn servers_during(ns: &TestNamespace, work: impl Future<Output = ()>) -> BTreeSet<String> {
    const MARKER: &str = "end-of-watch";
    let servers = ApiClient::<GameServer>::new(&ns.client);
    let mut events = servers.watch(&ns.name, Default::default()).boxed();
    let mut names = BTreeSet::new();
    while let Some(event) = events.next().await {
        if matches!(event, WatchEvent::ListEnded { .. }) {
            break;
        }
        record_name(&event, &mut names);
    }

    work.await;

    // Events come in order, so the watch has caught up once it shows one more server.
    ns.create(development_server(MARKER, json!({}))).await;
    while !names.contains(MARKER) {
        record_name(&events.next().await.unwrap(), &mut names);
    }
    names.remove(MARKER);
    ns.delete(Kind::GameServer, MARKER, DeleteParams::default())
        .await;
    ns.wait_until_gone(Kind::GameServer, MARKER).await;
    names
}

fn record_name(event: &WatchEvent<GameServer>, names: &mut BTreeSet<String>) {
    if let WatchEvent::Listed(server) | WatchEvent::Changed(server) = event {
        names.insert(server.name().into());
    }
}

fn names_of(servers: &[GameServer]) -> BTreeSet<String> {
    servers.iter().map(|server| server.name().into()).collect()
}

/// Writes the Fleet's `spec.replicas`, waits until the Fleet controller has acted on that, and
/// returns the size of the Fleet's GameServerSet.
async fn size_after_writing_replicas(ns: &TestNamespace, replicas: Value) -> i32 {
    let patch = json!({"spec": {"replicas": replicas}});
    let written = ns.patch(Kind::Fleet, "arena", patch).await;

    let generation = written["metadata"]["generation"].as_i64().unwrap();
    let is_observed =
        |fleet: &Fleet| fleet.status.as_ref().unwrap().progress.observed_generation >= generation;
    ns.wait_for("arena", "has been reconciled", is_observed)
        .await;

    ns.list::<GameServerSet>().await[0].spec.replicas
}

async fn set_policy(ns: &TestNamespace, policy: Value) {
    let patch = json!({"spec": {"policy": policy}});
    ns.patch(Kind::FleetAutoscaler, "arena", patch).await;
}

#[tokio::test]
async fn no_write_of_replicas_starts_or_stops_a_server() {
    let ns = TestNamespace::new().await;
    ns.create(fleet("arena", 0, demo_game(&[]))).await;
    let buffer = json!({"bufferSize": 2, "maxReplicas": 9});
    ns.create(autoscaler("arena", buffer)).await;
    let before = ns.wait_for_fleet("arena", 2, 0).await;

    for replicas in [json!(1), json!(7), Value::Null] {
        assert_eq!(size_after_writing_replicas(&ns, replicas).await, 2);
    }
    wait_for_replicas(&ns, 2).await;
    let after = ns.wait_for_fleet("arena", 2, 0).await;
    assert_eq!(names_of(&after), names_of(&before));

    // Without an autoscaler, `spec.replicas` decides again.
    ns.delete(Kind::FleetAutoscaler, "arena", DeleteParams::default())
        .await;
    set_replicas(&ns, 0).await;
    ns.wait_for_fleet("arena", 0, 0).await;
}

#[tokio::test]
async fn a_failing_autoscaler_holds_its_size_and_one_outside_its_schedule_does_not() {
    let ns = TestNamespace::new().await;
    let reply = Json(json!({"response": {"scale": true, "replicas": 1}}));
    let webhook = MockServer::serve(Router::new().route("/up", post(reply)), None).await;
    let policy_at = |path| webhook_policy(format!("http://{}/{path}", webhook.address));
    ns.create(fleet("arena", 0, demo_game(&[]))).await;
    ns.create(autoscaler_with("arena", policy_at("up"))).await;
    ns.wait_for_fleet("arena", 1, 0).await;

    // While the autoscaler fails, `spec.replicas` can raise the size but cannot lower it.
    set_policy(&ns, policy_at("down")).await;
    wait_until_unable_to_scale(&ns, "arena").await;
    assert_eq!(size_after_writing_replicas(&ns, json!(0)).await, 1);
    assert_eq!(size_after_writing_replicas(&ns, json!(2)).await, 2);

    let schedule = json!({"between": {"start": "2999-01-01T00:00:00Z"}, "policy": policy_at("up")});
    set_policy(&ns, json!({"type": "Schedule", "schedule": schedule})).await;
    ns.wait_for_autoscaler("arena", "has no decision", |status| {
        status.last_decision.is_none()
    })
    .await;
    set_replicas(&ns, 0).await;
    ns.wait_for_fleet("arena", 0, 0).await;
}

#[tokio::test]
async fn two_autoscalers_give_the_larger_size_and_both_warn() {
    let ns = TestNamespace::new().await;
    ns.create(fleet("arena", 0, demo_game(&[]))).await;

    let created = servers_during(&ns, async {
        for (name, buffer_size) in [("large", 2), ("small", 1)] {
            let buffer = json!({"bufferSize": buffer_size, "maxReplicas": 9});
            let mut manifest = autoscaler("arena", buffer);
            manifest["metadata"]["name"] = name.into();
            ns.create(manifest).await;
            ns.wait_for_autoscaler(name, "has run", |status| {
                status.desired_replicas == buffer_size
            })
            .await;
        }
        for (name, other) in [("large", "small"), ("small", "large")] {
            let warning = ns.wait_for_event(name, "MultipleAutoscalers").await;
            assert!(warning.contains(other));
        }
        ns.allocate(json!({})).await;
        ns.wait_for_fleet("arena", 2, 1).await;
    })
    .await;
    assert_eq!(created.len(), 3);

    ns.delete(Kind::FleetAutoscaler, "large", DeleteParams::default())
        .await;
    ns.wait_for_fleet("arena", 1, 1).await;
    wait_for_replicas(&ns, 2).await;
}

#[tokio::test]
async fn a_match_that_ends_with_the_buffer_full_starts_no_server() {
    let buffer = json!({"type": "Buffer", "buffer": {"bufferSize": 1, "maxReplicas": 9}});
    let counter =
        json!({"type": "Counter", "counter": {"key": "seats", "bufferSize": 4, "maxCapacity": 99}});
    for policy in [buffer, counter] {
        let ns = TestNamespace::new().await;
        let mut game = demo_game(&[]);
        game["counters"] = json!({"seats": {"capacity": 4}});
        ns.create(fleet("arena", 0, game)).await;
        ns.create(autoscaler_with("arena", policy)).await;
        let take_every_seat = json!({"counters": {"seats": {"action": "Increment", "amount": 4}}});
        let playing = ns.allocate(take_every_seat).await;
        let before = ns.wait_for_fleet("arena", 1, 1).await;

        let during = servers_during(&ns, async {
            send_to_game(&playing, "EXIT").await;
            ns.wait_for_autoscaler("arena", "wants one", |status| status.desired_replicas == 1)
                .await;
            ns.wait_for_fleet("arena", 1, 0).await;
        })
        .await;

        assert_eq!(during, names_of(&before));
    }
}
