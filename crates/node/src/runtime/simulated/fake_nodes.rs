//! The simulated runtime on real Kubernetes: a fixed number of fake nodes, on which the real
//! scheduler places Pods.
//!
//! The nodes are tainted with [`RUNTIME_LABEL`], so only Pods that tolerate it land there.

use std::time::Duration;

use futures::{StreamExt, future::join_all};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Client, api::DeleteParams};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use stadion_api::{
    kinds::Kind,
    meta::{Object, ObjectKey},
    names::ALL_NAMESPACES,
    pod::{Pod, PodPhase},
};
use stadion_runtime::api_client::{ApiClient, ApiClientError, WatchEvent, WatchFilter};

use super::{
    games,
    nodes::{MAX_CONCURRENT_WRITES, PODS_PER_NODE, is_simulated_node, node_name, running_status},
};
use crate::kubelet_client::{KubeletClient, RUNTIME_LABEL, SIMULATED_RUNTIME};

const LEASE_NAMESPACE: &str = "kube-node-lease";
const LEASE_DURATION_SECONDS: u32 = 40;
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);

/// Simulates `count` nodes until `stop` completes, and then deletes them.
///
/// `public_address` is the address that the nodes give to players.
pub async fn run(
    client: &Client,
    count: usize,
    public_address: &str,
    stop: impl Future<Output = ()>,
) -> Result<(), ApiClientError> {
    let kubelet = KubeletClient::new(client, SIMULATED_RUNTIME, public_address);
    let leases = ApiClient::<IgnoredAny>::for_kind(client, Kind::Lease);
    let names: Vec<_> = (0..count).map(node_name).collect();
    let overrides = taint_and_capacity();

    let simulate = async {
        join_all(
            names
                .iter()
                .map(|name| kubelet.register_node_with(name, &overrides)),
        )
        .await;
        tokio::join!(
            send_heartbeats(&leases, &names),
            run_pods(client, &kubelet),
            games::run(ApiClient::new(client))
        )
    };
    tokio::select! {
        _ = simulate => {}
        () = stop => {}
    }

    for name in &names {
        kubelet.delete_node(name).await?;
        let lease = ObjectKey::new(LEASE_NAMESPACE, name);
        leases.delete(&lease, &DeleteParams::default()).await?;
    }
    Ok(())
}

/// The capacity is so large that only the number of Pods, and their ports, fill a node.
fn taint_and_capacity() -> Value {
    let capacity = json!({"cpu": "1000", "memory": "1000Gi", "pods": PODS_PER_NODE.to_string()});
    let taint = json!({"key": RUNTIME_LABEL, "value": SIMULATED_RUNTIME, "effect": "NoSchedule"});
    json!({
        "spec": {"taints": [taint]},
        "status": {"capacity": capacity, "allocatable": capacity},
    })
}

/// Renews each node's Lease, without which Kubernetes takes the node for dead.
async fn send_heartbeats(leases: &ApiClient<IgnoredAny>, node_names: &[String]) {
    loop {
        for name in node_names {
            let key = ObjectKey::new(LEASE_NAMESPACE, name);
            let lease = json!({
                "metadata": {"name": name},
                "spec": {
                    "holderIdentity": name,
                    "leaseDurationSeconds": LEASE_DURATION_SECONDS,
                    "renewTime": MicroTime(Timestamp::now()),
                },
            });
            if leases.patch(&key, &lease).await.is_err()
                && let Err(error) = leases.create(LEASE_NAMESPACE, lease).await
            {
                tracing::warn!(node = name, "no heartbeat was sent: {error}");
            }
        }
        tokio::time::sleep(HEARTBEAT_PERIOD).await;
    }
}

async fn run_pods(client: &Client, kubelet: &KubeletClient) {
    ApiClient::new(client)
        .watch(ALL_NAMESPACES, WatchFilter::default())
        .for_each_concurrent(MAX_CONCURRENT_WRITES, |event| reconcile_pod(kubelet, event))
        .await;
}

async fn reconcile_pod(kubelet: &KubeletClient, event: WatchEvent<Pod>) {
    let (WatchEvent::Listed(pod) | WatchEvent::Changed(pod)) = event else {
        return;
    };
    if !is_simulated_node(&pod.spec.node_name) {
        return;
    }

    if pod.is_deleting() {
        // The call that finishes a deletion sets the grace period to 0, and needs no second one.
        if pod.metadata.deletion_grace_period_seconds != Some(0) {
            kubelet.finish_deletion(&pod).await;
        }
    } else if pod.status.phase == PodPhase::Pending {
        kubelet.update_status(&pod, &running_status(&pod)).await;
    }
}
