//! Rollouts with most of a fleet in play.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use stadion_api::{
    game_server::{GameServer, State},
    kinds::Kind,
    meta::Object,
};

use crate::support::{PaperNode, Space, demo_game, fleet, talk, until};

async fn roll_with_matches(space: &Space, size: i32, matches: usize) -> Vec<GameServer> {
    space.fleet_has("arena", size, 0).await;
    let playing = join_all((0..matches).map(|_| space.allocate(json!({})))).await;
    space.fleet_has("arena", size - matches as i32, matches as i32).await;
    space.patch(Kind::Fleet, "arena", json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})).await;
    playing
}

#[tokio::test]
async fn matches_survive_scaling_in_the_middle_of_a_rollout() {
    let space = Space::new().await;
    space.create(fleet("arena", 8, demo_game(&[]))).await;
    let playing = roll_with_matches(&space, 8, 6).await;
    let mut servers = Vec::new();
    for (replicas, ready) in [(3, 0), (0, 0), (10, 4)] {
        space.patch(Kind::Fleet, "arena", json!({"spec": {"replicas": replicas}})).await;
        servers = space.fleet_has("arena", ready, 6).await;
    }
    assert!(servers.iter().all(|server| (server.status.state == State::Ready) == server.label("version").is_some()));
    for server in playing {
        assert_eq!(talk(&server, "alive").await, format!("{}: alive", server.name()));
    }
}

#[tokio::test]
async fn a_build_that_withholds_ready_does_not_drain_the_fleet() {
    let space = Space::new().await;
    let node = PaperNode::new(&space, "192.0.2.1").await;
    space.create(fleet("arena", 40, node.game())).await;
    let is_old = |server: &GameServer| server.label("version").is_none();
    node.playing(is_old, roll_with_matches(&space, 40, 32)).await;

    let count =
        async |state| space.list::<GameServer>().await.iter().filter(|found| found.status.state == state).count();
    until("the new build has started", async || count(State::Scheduled).await > 0).await;
    for _ in 0..20 {
        assert!(count(State::Ready).await >= 6);
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    let is_done = async || space.list::<GameServer>().await.iter().filter(|server| is_old(server)).count() == 32;
    node.playing(|_| true, async { (until("the rollout ends", is_done).await, space.fleet_has("arena", 8, 32).await) })
        .await;
}
