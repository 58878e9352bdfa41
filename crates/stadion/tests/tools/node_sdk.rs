use serde_json::json;
use stadion_api::{
    game_server::{GameServer, State},
    kinds::Kind,
    meta::Object,
};

use crate::support::{Space, game_server, talk};

#[tokio::test]
async fn the_official_node_sdk_plays_a_whole_match() {
    let space = Space::new().await;
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/node");
    assert!(std::fs::exists(format!("{folder}/node_modules")).unwrap(), "run `npm ci` in {folder}");
    let game = json!({"name": "game", "command": ["node", "game.js"], "workingDir": folder});
    let spec = json!({
        "ports": [{"name": "game", "containerPort": 7654}],
        "health": {"initialDelaySeconds": 1, "periodSeconds": 2, "failureThreshold": 5},
        "counters": {"seats": {"capacity": 4}},
        "lists": {"players": {"capacity": 2}},
        "template": {"spec": {"containers": [game]}},
    });
    space.create(game_server("node", spec)).await;
    let ready = space.server_in("node", State::Ready).await;
    assert_eq!(ready.label("agones.dev/sdk-build"), Some("7"));
    assert_eq!(ready.annotation("agones.dev/sdk-own-name"), Some("node"));

    talk(&ready, "reserve").await;
    space.event("node", "Reserved").await;
    let seat = json!({"seats": {"action": "Increment", "amount": 1}});
    let server = space.allocate(json!({"metadata": {"annotations": {"map": "pier"}}, "counters": seat})).await;
    space
        .wait_for("node", "has seen its map", |server: &GameServer| {
            server.label("agones.dev/sdk-loaded") == Some("pier")
        })
        .await;

    assert_eq!(talk(&server, "join ada").await, "2 of 4: ada");
    assert_eq!(talk(&server, "join bo").await, "3 of 4: ada,bo");
    assert!(talk(&server, "join cy").await.contains("No available capacity"));
    assert_eq!(talk(&server, "leave ada").await, "2 of 4: bo");
    assert_eq!(talk(&server, "grow").await, "2 of 8: bo");
    let is_stored = |server: &GameServer| {
        json!([server.status.counters["seats"], server.status.lists["players"]])
            == json!([{"count": 2, "capacity": 8}, {"capacity": 6, "values": ["bo"]}])
    };
    assert_eq!(space.wait_for("node", "has the game's changes", is_stored).await.status.state, State::Allocated);

    talk(&server, "end").await;
    space.wait_gone(Kind::GameServer, "node").await;
}
