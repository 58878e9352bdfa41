//! The GameServer state machine.

use serde_json::{Value, json};
use stadion_api::{
    admission::{self, AdmissionConfig},
    game_server::{GameServer, State},
    meta::Object,
    names,
    pod::{Node, Pod},
};
use stadion_planning::game_server::lifecycle::{
    ObservedState, Step, has_changed_since_admission, next_step, skipped_admission,
};

use crate::{at, decode, server};

pub fn node(addresses: &[(&str, &str)]) -> Node {
    let addresses: Vec<_> = addresses
        .iter()
        .map(|(kind, address)| json!({"type": kind, "address": address}))
        .collect();
    decode(json!({"status": {"addresses": addresses}}))
}

/// Returns a running Pod with a native sidecar, with `changes` made at their JSON pointers.
pub fn pod(server: &GameServer, changes: &[(&str, Value)]) -> Pod {
    let mut pod = json!({
        "metadata": {
            "ownerReferences": [server.as_controller()],
            "annotations": {},
            "deletionTimestamp": null,
        },
        "spec": {
            "nodeName": "node",
            "restartPolicy": "Never",
            "initContainers": [{"name": names::SIDECAR_CONTAINER}],
        },
        "status": {
            "phase": "Running",
            "reason": "",
            "message": "",
            "conditions": [],
            "containerStatuses": [
                {"name": "game", "containerID": "first", "state": {"running": {}}},
            ],
        },
    });
    for (pointer, value) in changes {
        *pod.pointer_mut(pointer).unwrap() = value.clone();
    }
    decode(pod)
}

#[derive(Clone, Copy, PartialEq)]
enum GracePeriod {
    Active,
    Over,
}

fn step_on(node: &Node, grace_period: GracePeriod, server: &GameServer, pod: Option<&Pod>) -> Step {
    next_step(ObservedState {
        server,
        pod,
        node: Some(node),
        in_address_grace_period: grace_period == GracePeriod::Active,
    })
}

pub fn step(server: &GameServer, pod: Option<&Pod>) -> Step {
    let node = node(&[("InternalIP", "10.0.0.1"), ("ExternalIP", "192.0.2.1")]);
    step_on(&node, GracePeriod::Over, server, pod)
}

pub fn updated(step: Step) -> GameServer {
    let Step::Update { server, .. } = step else {
        panic!("expected an update, not {step:?}")
    };
    *server
}

pub fn placed(state: State) -> GameServer {
    let starting = server("a", State::Starting, "");
    let mut server = updated(step(&starting, Some(&pod(&starting, &[]))));
    server.status.state = state;
    server
}

fn retired_as(step: Step) -> Option<State> {
    if let Step::Retire(retirement) = step {
        Some(retirement.state)
    } else {
        None
    }
}

pub const GAME_STATE: &str = "/status/containerStatuses/0/state";

pub fn exited(code: i32) -> (&'static str, Value) {
    (GAME_STATE, json!({"terminated": {"exitCode": code}}))
}

#[test]
fn a_server_goes_from_ports_to_ready() {
    assert_eq!(
        step(&server("a", State::PortAllocation, ""), None),
        Step::AssignPorts
    );
    let creating = server("a", State::Creating, "");
    assert_eq!(step(&creating, None), Step::CreatePod);
    let unplaced = ObservedState {
        server: &creating,
        pod: Some(&pod(&creating, &[])),
        node: None,
        in_address_grace_period: false,
    };
    assert_eq!(updated(next_step(unplaced)).status.state, State::Starting);

    let asking = server("a", State::RequestReady, "");
    let ready = updated(step(&asking, Some(&pod(&asking, &[]))));
    assert_eq!(
        (ready.status.state, ready.status.address.as_str()),
        (State::Ready, "192.0.2.1")
    );
    assert_eq!(step(&ready, Some(&pod(&ready, &[]))), Step::Noop);
}

#[test]
fn what_happens_to_the_pod_decides_how_a_server_ends() {
    let deleting = ("/metadata/deletionTimestamp", json!(at(0)));
    let legacy = ("/spec/initContainers", json!([]));
    for (state, changes, expected) in [
        (State::Allocated, vec![], None),
        (State::Allocated, vec![exited(0)], Some(State::Shutdown)),
        (
            State::Allocated,
            vec![exited(0), legacy],
            Some(State::Unhealthy),
        ),
        (State::Scheduled, vec![exited(3)], Some(State::Unhealthy)),
        (
            State::Scheduled,
            vec![exited(3), ("/spec/restartPolicy", json!("Always"))],
            None,
        ),
        (
            State::Ready,
            vec![("/status/reason", json!("Evicted"))],
            Some(State::Unhealthy),
        ),
        (State::Ready, vec![deleting.clone()], Some(State::Unhealthy)),
        (State::Allocated, vec![deleting], None),
        (
            State::Allocated,
            vec![("/spec/nodeName", json!("elsewhere"))],
            Some(State::Unhealthy),
        ),
        (
            State::Allocated,
            vec![("/metadata/ownerReferences", json!([]))],
            Some(State::Unhealthy),
        ),
    ] {
        let server = placed(state);
        assert_eq!(
            retired_as(step(&server, Some(&pod(&server, &changes)))),
            expected,
            "{state} with {changes:?}"
        );
    }
}

#[test]
fn a_restart_counts_only_after_ready() {
    let always = ("/spec/restartPolicy", json!("Always"));
    let asking = placed(State::RequestReady);
    let ready = updated(step(
        &asking,
        Some(&pod(&asking, std::slice::from_ref(&always))),
    ));
    assert_eq!(
        ready.annotation(names::READY_CONTAINER_ANNOTATION),
        Some("first")
    );
    let restarted = pod(
        &ready,
        &[
            always,
            ("/status/containerStatuses/0/containerID", json!("second")),
        ],
    );
    assert_eq!(
        retired_as(step(&ready, Some(&restarted))),
        Some(State::Unhealthy)
    );
}

#[test]
fn a_match_follows_its_nodes_address_but_not_a_brief_loss_of_the_public_one() {
    let server = placed(State::Allocated);
    let pod = pod(&server, &[]);

    let private = node(&[("InternalIP", "10.0.0.1")]);
    assert_eq!(
        step_on(&private, GracePeriod::Active, &server, Some(&pod)),
        Step::Noop
    );
    let after_grace_period = updated(step_on(&private, GracePeriod::Over, &server, Some(&pod)));
    assert_eq!(after_grace_period.status.address, "10.0.0.1");

    let public = node(&[("ExternalIP", "bogus"), ("ExternalIP", "192.0.2.2")]);
    let moved = updated(step_on(&public, GracePeriod::Active, &server, Some(&pod)));
    assert_eq!(
        (moved.status.state, moved.status.address.as_str()),
        (State::Allocated, "192.0.2.2")
    );
}

#[test]
fn the_finalizer_goes_only_after_the_pod() {
    let mut server = placed(State::Shutdown);
    assert_eq!(step(&server, None), Step::Delete);
    server.metadata.deletion_timestamp = Some(at(0).into());
    server.metadata.finalizers = Some(vec![names::LEGACY_FINALIZER.into()]);
    assert_eq!(step(&server, Some(&pod(&server, &[]))), Step::DeletePod);
    let terminating = pod(&server, &[("/metadata/deletionTimestamp", json!(at(0)))]);
    assert_eq!(step(&server, Some(&terminating)), Step::Noop);
    assert_eq!(step(&server, None), Step::RemoveFinalizer);
}

#[test]
fn a_deleted_server_without_our_finalizer_is_left_alone() {
    let mut server = placed(State::Ready);
    server.metadata.deletion_timestamp = Some(at(0).into());
    server.metadata.finalizers = Some(vec!["example.com/keep".into()]);
    assert_eq!(step(&server, Some(&pod(&server, &[]))), Step::Noop);
    assert_eq!(step(&server, None), Step::Noop);
}

#[test]
fn a_new_server_without_our_finalizer_and_version_has_skipped_admission() {
    let skipped = |state, finalizer: &str, version: Option<&str>| {
        let mut new = server("new", state, "");
        new.metadata.finalizers = Some(vec![finalizer.into()]);
        if let Some(version) = version {
            new.set_annotation("agones.dev/sdk-version", version);
        }
        skipped_admission(&new)
    };
    assert!(skipped(
        State::PortAllocation,
        "example.com/keep",
        Some("1.60.0")
    ));
    assert!(skipped(State::Creating, "agones.dev/controller", None));
    assert!(!skipped(
        State::Creating,
        "agones.dev/controller",
        Some("1.60.0")
    ));
    assert!(!skipped(State::Allocated, "example.com/keep", None));
}

#[test]
fn a_change_to_a_sets_server_after_its_admission_is_noticed() {
    let config = AdmissionConfig::default();
    let owner = json!({
        "apiVersion": "agones.dev/v1",
        "kind": "GameServerSet",
        "name": "arena-abcde",
        "uid": "1",
        "controller": true,
    });
    let containers = json!([{"name": "game"}, {"name": "proxy"}]);
    let mut admitted = json!({
        "metadata": {"name": "new", "ownerReferences": [owner]},
        "spec": {"container": "game", "template": {"spec": {"containers": containers}}},
    });
    admission::admit_new_server(&mut admitted, config).unwrap();
    let is_noticed = |field: &str, value: Value| {
        let mut changed = admitted.clone();
        changed["spec"][field] = value;
        has_changed_since_admission(&decode(changed), config)
    };

    assert!(!is_noticed("container", json!("proxy")));
    assert!(is_noticed("container", json!("absent")));
    assert!(is_noticed("ports", json!([{"containerPort": 7654}])));
    assert!(is_noticed("counters", json!({"seats": {"capacity": 4}})));
}

#[test]
fn an_sdk_server_that_keeps_stopping_retires_an_idle_server_and_no_match() {
    let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    for (state, restarts, sdk_state, expected) in [
        (State::Ready, 1, backing_off.clone(), Some(State::Unhealthy)),
        (
            State::Ready,
            0,
            json!({"terminated": {"exitCode": 137}}),
            None,
        ),
        (State::Ready, 1, json!({"running": {}}), None),
        (State::Reserved, 5, backing_off.clone(), None),
        (State::Allocated, 5, backing_off, None),
    ] {
        let server = placed(state);
        let mut pod = pod(&server, &[]);
        pod.status.init_container_statuses = decode(json!([
            {"name": names::SIDECAR_CONTAINER, "restartCount": restarts, "state": sdk_state},
        ]));
        assert_eq!(
            retired_as(step(&server, Some(&pod))),
            expected,
            "{state} after {restarts} restarts"
        );
    }
}
