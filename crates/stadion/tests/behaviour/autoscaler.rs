use serde_json::json;
use stadion_api::{
    autoscaler::{AutoscalerStatus, FleetAutoscaler},
    fleet::Fleet,
    kinds::Kind,
};

use crate::support::{Space, autoscaler, demo_game, fleet, talk};

async fn status(space: &Space, what: &str, check: impl Fn(&AutoscalerStatus) -> bool) -> AutoscalerStatus {
    space
        .wait_for("arena", what, |found: &FleetAutoscaler| found.status.as_ref().is_some_and(&check))
        .await
        .status
        .unwrap()
}

#[tokio::test]
async fn the_buffer_follows_matches_without_waiting_for_the_timer() {
    let space = Space::new().await;
    let mut hourly = autoscaler("arena", json!({"bufferSize": 2, "maxReplicas": 3}));
    hourly["spec"]["sync"] = json!({"type": "FixedInterval", "fixedInterval": {"seconds": 3600}});
    space.create(hourly).await;
    status(&space, "misses its fleet", |status| !status.able_to_scale).await;
    space.event("arena", "FailedGetFleet").await;

    space.create(fleet("arena", 0, demo_game(&[]))).await;
    space.fleet_has("arena", 2, 0).await;
    let first = space.allocate(json!({})).await;
    space.fleet_has("arena", 2, 1).await;
    let second = space.allocate(json!({})).await;
    let limited = status(&space, "is limited", |status| status.scaling_limited).await;
    assert_eq!((limited.desired_replicas, limited.last_applied_policy.as_str()), (3, "Buffer"));
    assert!(limited.able_to_scale && limited.last_scale_time.is_some());

    talk(&first, "EXIT").await;
    talk(&second, "EXIT").await;
    space.fleet_has("arena", 2, 0).await;
}

#[tokio::test]
async fn the_timer_undoes_a_manual_change() {
    let space = Space::new().await;
    space.create(fleet("arena", 0, demo_game(&[]))).await;
    let mut frequent = autoscaler("arena", json!({"bufferSize": "50%", "minReplicas": 1, "maxReplicas": 9}));
    frequent["spec"]["sync"] = json!({"type": "FixedInterval", "fixedInterval": {"seconds": 1}});
    space.create(frequent).await;
    space.fleet_has("arena", 1, 0).await;
    space.patch(Kind::Fleet, "arena", json!({"spec": {"replicas": 0}})).await;
    space.wait_for("arena", "is back at 1", |fleet: &Fleet| fleet.spec.replicas == 1).await;
}
