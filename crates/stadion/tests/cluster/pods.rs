//! Games' Pods under a real kubelet, and under Kubernetes' policies, quotas and evictions.

use std::{collections::HashSet, time::Duration};

use http::{Method, StatusCode};
use kube::api::DeleteParams;
use serde_json::json;
use stadion_api::{
    game_server::{GameServer, State},
    history::FleetHistory,
    kinds::Kind,
    meta::Object,
    pod::Pod,
};
use stadion_test_support::{
    FakeNode, Output, TestNamespace, demo_game, fleet, game_server, send_to_game, tool,
    tool_with_input, until, with_option,
};
use tokio::time::sleep;

fn kubectl(ns: &TestNamespace, words: &str) -> Output {
    tool(&format!("kubectl -n {} {words}", ns.name))
}

#[tokio::test]
async fn the_webhooks_skip_only_the_servers_that_the_controller_has_admitted() {
    const AS_CONTROLLER: &str = "--as system:serviceaccount:agones-system:agones-controller";
    let ns = TestNamespace::new().await;
    let is_accepted = |user: &str| {
        let mut invalid = game_server("invalid", demo_game(&[]));
        invalid["spec"]["ports"][0]["container"] = "absent".into();
        invalid["metadata"]["finalizers"] = json!(["agones.dev/controller"]);
        let create = format!("kubectl -n {} create --dry-run=server -f - {user}", ns.name);
        tool_with_input(create.trim_end(), invalid.to_string()).succeeded
    };

    assert!(is_accepted(AS_CONTROLLER));
    assert!(!is_accepted(""));
}

#[tokio::test]
async fn a_game_runs_under_restricted_pod_security_and_sees_no_token() {
    let ns = TestNamespace::new().await;
    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    tool(&format!("kubectl label namespace {} {restricted}", ns.name)).success();
    let mut spec = demo_game(&[]);
    spec["ports"][0]["portPolicy"] = "None".into();
    spec["template"]["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });

    ns.create(game_server("hardened", spec)).await;
    ns.wait_for_state("hardened", State::Ready).await;

    // The image has no shell, but `stadion simulate` says whether it finds a service account.
    let as_game = kubectl(&ns, "exec hardened -c game -- /stadion simulate --nodes 0");
    assert!(as_game.failure().contains("this needs a service account"));
}

/// Starts a server with this `eviction.safe`, and returns the status of a request to evict it.
async fn eviction_status(ns: &TestNamespace, name: &str, safe: &str) -> StatusCode {
    let mut spec = demo_game(&[]);
    spec["eviction"] = json!({"safe": safe});
    ns.create(game_server(name, spec)).await;
    ns.wait_for_state(name, State::Ready).await;
    kubectl(
        ns,
        &format!("wait --for=condition=Ready pod/{name} --timeout=90s"),
    )
    .success();

    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name},
    });
    let path = format!("/{name}/eviction");
    let request = ns.http(Method::POST, Kind::Pod, &path, "application/json", eviction);
    let (status, _) = request.await;

    kubectl(ns, &format!("delete gameserver {name}")).success();
    status
}

#[tokio::test]
async fn eviction_is_refused_unless_the_server_allows_it() {
    // Only this namespace has the chart's PodDisruptionBudget.
    let ns = TestNamespace::default_of_cluster().await;

    let status = eviction_status(&ns, "evict-never", "Never").await;
    assert_eq!(status, StatusCode::TOO_MANY_REQUESTS);

    let status = eviction_status(&ns, "evict-always", "Always").await;
    assert_eq!(status, StatusCode::CREATED);
}

#[tokio::test]
async fn a_quota_is_named_and_waited_out_with_few_creations() {
    const SECONDS_OBSERVED: usize = 90;
    const MAX_CREATIONS: usize = 20;
    let ns = TestNamespace::new().await;
    kubectl(&ns, "create quota small --hard=pods=2").success();
    kubectl(&ns, "wait quota/small --for=jsonpath={.status.hard.pods}=2").success();

    ns.create(fleet("arena", 5, demo_game(&[]))).await;
    let mut created = HashSet::new();
    let mut last_refused = None;
    for _ in 0..SECONDS_OBSERVED {
        let servers = ns.list::<GameServer>().await;
        created.extend(servers.iter().map(Object::key));
        let is_refused = |server: &GameServer| server.status.state == State::Error;
        if let Some(refused) = servers.into_iter().find(is_refused) {
            last_refused = Some(refused);
        }
        sleep(Duration::from_secs(1)).await;
    }

    let refused = last_refused.unwrap();
    let event = ns.wait_for_event(refused.name(), "Error").await;
    assert!(event.contains("exceeded quota: small"));
    let creations = created.len();
    assert!(creations <= MAX_CREATIONS, "{creations} servers were made");

    kubectl(&ns, "delete quota small").success();
    ns.wait_for_fleet("arena", 5, 0).await;
}

/// One field of the status of a Pod's SDK server.
fn sidecar_status(ns: &TestNamespace, pod: &str, field: &str) -> String {
    let output = format!("jsonpath={{.status.initContainerStatuses[0].{field}}}");
    kubectl(ns, &format!("get pod {pod} -o {output}")).success()
}

async fn wait_for_sidecar(ns: &TestNamespace, pod: &str, restarts: u32) {
    let what = format!("the SDK server runs after {restarts} restarts");
    until(&what, async || {
        sidecar_status(ns, pod, "restartCount") == restarts.to_string()
            && !sidecar_status(ns, pod, "state.running").is_empty()
    })
    .await;
}

fn kill_sidecar(ns: &TestNamespace, pod: &str) {
    let container = sidecar_status(ns, pod, "containerID");
    let id = container.trim_start_matches("containerd://");
    tool(&format!("xtask/cluster kill {id}")).success();
}

#[tokio::test]
async fn a_killed_sdk_server_ends_no_match_even_if_no_ping_arrives_again() {
    /// After the second kill the kubelet waits 10 s, which is longer than the game may go without
    /// a ping.
    const KILLS: u32 = 2;
    const LONGER_THAN_HEALTH_TIMEOUT: Duration = Duration::from_secs(11);
    let ns = TestNamespace::new().await;
    let mut spec = demo_game(&["--no-reconnect"]);
    spec["health"] = json!({"initialDelaySeconds": 1, "periodSeconds": 2, "failureThreshold": 3});
    ns.create(game_server("playing", spec)).await;
    let playing = ns.allocate(json!({})).await;

    for restarts in 0..KILLS {
        wait_for_sidecar(&ns, "playing", restarts).await;
        kill_sidecar(&ns, "playing");
    }
    wait_for_sidecar(&ns, "playing", KILLS).await;
    sleep(LONGER_THAN_HEALTH_TIMEOUT).await;

    let stored: GameServer = ns.get("playing").await.unwrap();
    assert_eq!(stored.status.state, State::Allocated);

    // The game has lost its watch too, so it is not offered for another match.
    assert_eq!(send_to_game(&playing, "READY").await, "playing: READY");
    ns.wait_for_state("playing", State::Unhealthy).await;
}

#[tokio::test]
async fn a_game_that_runs_out_of_memory_is_on_record_for_those_who_may_read_logs() {
    const SIGKILL_EXIT_CODE: i32 = 137;
    let ns = TestNamespace::new().await;
    let mut spec = demo_game(&[]);
    spec["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "64Mi"}});
    ns.create(fleet("arena", 1, spec)).await;
    let playing = ns.allocate(json!({})).await;

    send_to_game(&playing, "LEAK").await;

    let has_termination = |history: &FleetHistory| !history.endings.is_empty();
    let history = ns
        .wait_for("arena", "has a termination", has_termination)
        .await;
    let termination = &history.endings[0];
    assert!(termination.out_of_memory, "{history:?}");
    assert_eq!(
        termination.exit_code,
        Some(SIGKILL_EXIT_CODE),
        "{history:?}"
    );

    kubectl(
        &ns,
        "create rolebinding viewer --clusterrole view --user viewer",
    )
    .success();
    let may_read =
        |user: &str| kubectl(&ns, &format!("get fleethistory arena --as {user}")).succeeded;
    until("a viewer may read the history", async || may_read("viewer")).await;
    let sdk_account = format!("system:serviceaccount:{}:agones-sdk", ns.name);
    assert!(!may_read(&sdk_account));
}

#[tokio::test]
async fn a_fleet_for_windows_is_told_that_it_cannot_run() {
    let ns = TestNamespace::new().await;
    let mut game = demo_game(&[]);
    game["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "windows"});

    ns.create(fleet("arena", 1, game)).await;

    let failure = ns.stadion("rollout status arena --timeout 90s").failure();
    assert!(failure.contains("Linux only"));
    let pods = ns.stadion("get pods -o yaml").success();
    assert!(pods.contains("stadion.dev/Supported"));
    let report = tool(concat!(env!("CARGO_BIN_EXE_stadion"), " doctor")).stdout;
    let finding = format!("Fleet {}/arena asks for Windows", ns.name);
    assert!(report.contains(&finding), "{report}");
}

#[tokio::test]
async fn attach_and_exec_reach_a_game_through_the_kubelet() {
    let ns = TestNamespace::new().await;
    let mut spec = demo_game(&["--console"]);
    spec["template"]["spec"]["containers"][0]["stdin"] = true.into();
    ns.create(game_server("world", spec)).await;
    ns.wait_for_state("world", State::Ready).await;
    kubectl(&ns, "wait --for=condition=Ready pod/world --timeout=90s").success();

    for line in ["save", "list"] {
        let mut attach = ns.command("attach world");
        Output::capture(&mut attach, format!("{line}\n").as_bytes()).success();
        until("the game has the line", async || {
            let log = ns.log("world", "game").await;
            log.contains(&format!("the console says {line:?}"))
        })
        .await;
    }

    // The image has no shell, but `stadion validate` reads its input and has exit codes.
    let mut exec = ns.command("exec -i world");
    exec.args([
        "--",
        "/stadion",
        "--detailed-exit-codes",
        "validate",
        "-f",
        "-",
    ]);
    let invalid = fleet("not_a_name", 1, demo_game(&[])).to_string();
    let output = Output::capture(&mut exec, invalid.as_bytes());
    assert_eq!(output.code, Some(6), "{}", output.stderr);
    assert!(output.stdout.contains("not_a_name"), "{}", output.stdout);
}

#[tokio::test]
async fn a_persistent_server_on_a_silent_node_gets_no_second_pod() {
    let ns = TestNamespace::new().await;
    let node = FakeNode::new(&ns, "203.0.113.1").await;
    ns.create(with_option(
        game_server("world", node.game()),
        "persistent",
        "true",
    ))
    .await;
    ns.wait_for_state("world", State::Scheduled).await;
    let pod_uid = async || ns.get::<Pod>("world").await.unwrap().uid().to_owned();
    let old_pod_uid = pod_uid().await;

    ns.stadion("rollout restart world").success();
    let stopping = ns
        .wait_for("world", "is being deleted", Pod::is_deleting)
        .await;
    assert_eq!(stopping.uid(), old_pod_uid);
    let waiting = ns.stadion("rollout status world --timeout 3s").failure();
    assert!(
        waiting.contains("Waiting for its old Pod to stop"),
        "{waiting}"
    );
    assert_eq!(pod_uid().await, old_pod_uid);

    // This is how a node confirms that the Pod has stopped.
    let confirm = async || {
        ns.delete(Kind::Pod, "world", DeleteParams::default().grace_period(0))
            .await
    };
    confirm().await;
    ns.wait_for("world", "is a new one", |pod: &Pod| {
        pod.uid() != old_pod_uid
    })
    .await;

    ns.delete(Kind::GameServer, "world", DeleteParams::default())
        .await;
    ns.wait_for("world", "is being deleted", Pod::is_deleting)
        .await;
    confirm().await;
}
