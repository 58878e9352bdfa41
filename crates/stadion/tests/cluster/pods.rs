use serde_json::json;
use stadion_api::{game_server::State, kinds::Kind};

use crate::support::{Space, demo_game, game_server, tool};

#[tokio::test]
async fn a_game_runs_under_restricted_pod_security_and_sees_no_token() {
    let space = Space::new().await;
    tool(&format!("kubectl label namespace {} pod-security.kubernetes.io/enforce=restricted", space.name)).success();
    let mut spec = demo_game(&[]);
    spec["ports"][0]["portPolicy"] = "None".into();
    spec["template"]["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    space.create(game_server("hardened", spec)).await;
    space.server_in("hardened", State::Ready).await;

    // The image has no shell, but our own program tells whether it can use a service account.
    let as_game = tool(&format!("kubectl -n {} exec hardened -c game -- /stadion simulate --nodes 0", space.name));
    assert!(as_game.failure().contains("this needs a service account"));
}

#[tokio::test]
async fn eviction_is_refused_unless_the_server_allows_it() {
    let space = Space::of_cluster().await;
    for (name, safe, code) in [("evict-never", "Never", 429), ("evict-always", "Always", 201)] {
        let mut spec = demo_game(&[]);
        spec["eviction"] = json!({"safe": safe});
        space.create(game_server(name, spec)).await;
        space.server_in(name, State::Ready).await;
        tool(&format!("kubectl wait --for=condition=Ready pod/{name} --timeout=90s")).success();
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let path = format!("/{name}/eviction");
        assert_eq!(
            space.http(http::Method::POST, Kind::Pod, &path, "application/json", eviction).await.0,
            code,
            "{safe}"
        );
        tool(&format!("kubectl delete gameserver {name}")).success();
    }
}

#[test]
fn each_account_may_do_only_its_own_job() {
    for (account, action, is_allowed) in [
        ("agones-system:agones-processor", "patch gameservers -A", true),
        ("agones-system:agones-processor", "delete gameservers -A", false),
        ("agones-system:agones-allocator", "patch gameservers -A", false),
        ("agones-system:agones-allocator", "get secret/stadion-allocator-authority -n agones-system", false),
        ("agones-system:agones-extensions", "create pods -A", false),
        ("agones-system:agones-controller", "list secrets -n default", false),
        ("default:agones-sdk", "patch gameservers -n default", true),
        ("default:agones-sdk", "patch gameservers -n agones-system", false),
    ] {
        let answer = tool(&format!("kubectl auth can-i {action} --as system:serviceaccount:{account}")).out;
        assert_eq!(answer.trim(), if is_allowed { "yes" } else { "no" }, "{account}: {action}");
    }
}
