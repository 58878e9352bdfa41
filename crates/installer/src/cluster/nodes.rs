//! What the installer keeps on each Node: its address, labels and taints, and its cordon.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, NodeSystemInfo, Taint};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stadion_api::{json, options::ADDRESS, patch::merge_diff};

use super::Cluster;
use crate::{
    host::{Host, kubeadm::JOINING_TAINT},
    inventory::HostSpec,
};

// These keys have a prefix of their own, because the chart refuses unknown `stadion.dev/` keys on Nodes.

/// Lists the labels and taints that came from the inventory, so that they go when it drops them.
const FROM_INVENTORY_ANNOTATION: &str = "installer.stadion.dev/from-inventory";
/// Marks a cordon as the installer's, so that it never lifts one of a user's.
const CORDONED_ANNOTATION: &str = "installer.stadion.dev/cordoned";
/// Holds the boot id that a `reboot` found and the time, until it has finished with all its hosts.
pub const REBOOT_ANNOTATION: &str = "installer.stadion.dev/reboot-from";

const WORKER_LABEL: &str = "node-role.kubernetes.io/worker";
const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane";

#[derive(Default, Serialize, Deserialize)]
struct FromInventory {
    labels: Vec<String>,
    /// Each as `KEY:EFFECT`.
    taints: Vec<String>,
}

pub fn annotation<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    node.metadata
        .annotations
        .as_ref()?
        .get(key)
        .map(String::as_str)
}

pub fn is_named(node: &Node, name: &str) -> bool {
    node.metadata.name.as_deref() == Some(name)
}

fn has_condition(node: &Node, condition_type: &str) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == condition_type && condition.status == "True")
}

pub fn is_ready(node: &Node) -> bool {
    has_condition(node, "Ready")
}

/// Describes each resource that the Node's kubelet is short of. Such a Node is still Ready.
pub fn pressure_problems(node: &Node) -> Vec<String> {
    let name = node.metadata.name.as_deref().unwrap_or_default();
    let pressures = [
        ("DiskPressure", "disk space or inodes"),
        ("MemoryPressure", "memory"),
        ("PIDPressure", "process ids"),
    ];
    pressures
        .into_iter()
        .filter(|(condition, _)| has_condition(node, condition))
        .map(|(condition, resource)| {
            format!("{name} is short of {resource} ({condition}), so it evicts Pods and may refuse new ones")
        })
        .collect()
}

pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true)
}

/// Whether a command cordoned the Node, and has not finished with it.
pub fn is_cordoned_by_installer(node: &Node) -> bool {
    annotation(node, CORDONED_ANNOTATION).is_some()
}

/// Whether Pods that tolerate no taint can start on the Node.
pub fn takes_pods(node: &Node) -> bool {
    is_ready(node)
        && !is_cordoned(node)
        && taints(node)
            .iter()
            .all(|taint| taint.effect == "PreferNoSchedule")
}

pub fn system_info(node: &Node) -> NodeSystemInfo {
    node.status
        .as_ref()
        .and_then(|status| status.node_info.clone())
        .unwrap_or_default()
}

fn taints(node: &Node) -> &[Taint] {
    node.spec
        .as_ref()
        .and_then(|spec| spec.taints.as_deref())
        .unwrap_or_default()
}

fn taint_id(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

/// Whether the inventory gives the Node a new taint that evicts its Pods.
pub fn gains_evicting_taint(node: &Node, spec: &HostSpec) -> bool {
    let is_present = |taint: &Taint| {
        taints(node)
            .iter()
            .any(|old| taint_id(old) == taint_id(taint) && old.value == taint.value)
    };
    spec.taints
        .iter()
        .any(|taint| taint.effect == "NoExecute" && !is_present(taint))
}

/// Returns the patch that makes a Node what the inventory says, and returns it to service.
pub fn inventory_patch(node: &Node, spec: &HostSpec, public_address: &str) -> Option<Value> {
    let mut labels = spec.labels.clone();
    let mut wanted_taints = spec.taints.clone();
    if spec.is_worker {
        labels.insert(WORKER_LABEL.into(), String::new());
    } else {
        wanted_taints.push(Taint {
            key: CONTROL_PLANE_TAINT.into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        });
    }
    let before: FromInventory = annotation(node, FROM_INVENTORY_ANNOTATION)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let now = FromInventory {
        labels: labels.keys().cloned().collect(),
        taints: wanted_taints.iter().map(taint_id).collect(),
    };

    let mut wanted = node.clone();
    let node_labels = wanted.metadata.labels.get_or_insert_default();
    node_labels.retain(|key, _| !before.labels.contains(key));
    node_labels.extend(labels);

    let is_same =
        |old: &Taint, new: &Taint| taint_id(old) == taint_id(new) && old.value == new.value;
    let mut node_taints = taints(node).to_vec();
    node_taints.retain(|taint| {
        let id = taint_id(taint);
        let is_ours =
            taint.key == JOINING_TAINT || before.taints.contains(&id) || now.taints.contains(&id);
        !is_ours || wanted_taints.iter().any(|new| is_same(taint, new))
    });
    wanted_taints.retain(|new| !node_taints.iter().any(|old| is_same(old, new)));
    node_taints.extend(wanted_taints);

    let node_spec = wanted.spec.get_or_insert_default();
    node_spec.taints = Some(node_taints).filter(|taints| !taints.is_empty());
    if is_cordoned_by_installer(node) {
        node_spec.unschedulable = None;
    }

    let annotations: &mut BTreeMap<_, _> = wanted.metadata.annotations.get_or_insert_default();
    annotations.insert(ADDRESS.into(), public_address.into());
    annotations.insert(
        FROM_INVENTORY_ANNOTATION.into(),
        json::encode(&now).to_string(),
    );
    annotations.remove(CORDONED_ANNOTATION);
    annotations.remove(REBOOT_ANNOTATION);

    let mut patch = merge_diff(&json::encode(node), &json::encode(&wanted))?;
    // The list of taints is replaced whole, and Kubernetes adds and removes some of its own.
    patch["metadata"]["resourceVersion"] = json!(node.metadata.resource_version);
    Some(patch)
}

impl Cluster<'_> {
    pub async fn existing_node(&self, name: &str) -> Result<Node> {
        self.node(name).await?.context("it has no Node")
    }

    pub async fn delete_node(&self, name: &str) -> Result<()> {
        self.retry("the API", async || {
            self.kubectl(&["delete", "node", name, "--ignore-not-found"])
                .await
        })
        .await?;
        Ok(())
    }

    pub async fn annotate_node(&self, name: &str, key: &str, value: Option<&str>) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.retry("the API", async || self.patch_node(name, &patch).await)
            .await
    }

    pub async fn cordon(&self, name: &str) -> Result<()> {
        let patch = json!({
            "metadata": {"annotations": {CORDONED_ANNOTATION: "true"}},
            "spec": {"unschedulable": true},
        });
        self.retry("the API", async || match self.node(name).await? {
            Some(node) if !is_cordoned(&node) => self.patch_node(name, &patch).await,
            _ => Ok(()),
        })
        .await
    }

    /// Waits until the host's Node is Ready and `is_back`, and then lifts the installer's cordon.
    pub async fn return_to_service(
        &self,
        host: &Host<'_>,
        is_back: impl Fn(&NodeSystemInfo) -> bool,
    ) -> Result<()> {
        let patch = json!({
            "metadata": {"annotations": {CORDONED_ANNOTATION: null}},
            "spec": {"unschedulable": null},
        });
        let what = format!("{} to be Ready", host.name());
        let uncordon = self.retry(&what, async || {
            let node = self.existing_node(host.name()).await?;
            // For a while after a restart, the Node still shows the Ready from before it.
            ensure!(
                is_back(&system_info(&node)),
                "its kubelet has not reported yet"
            );
            ensure!(is_ready(&node), "its kubelet reports that it is not ready");
            if is_cordoned_by_installer(&node) {
                self.patch_node(host.name(), &patch).await?;
            }
            Ok(())
        });
        host.change_with("return to service", uncordon).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::{merge, tests::host_with_vars};

    fn patched(node: &Node, spec: &HostSpec) -> Node {
        let mut value = json::encode(node);
        merge(
            &mut value,
            &inventory_patch(node, spec, "203.0.113.1").unwrap(),
        );
        json::remove_nulls(&mut value);
        json::decode(&value).unwrap()
    }

    #[test]
    fn a_ready_node_that_is_short_of_disk_space_has_a_problem() {
        let node: Node = json::decode(&json!({
            "metadata": {"name": "host-1"},
            "status": {"conditions": [
                {"type": "MemoryPressure", "status": "False"},
                {"type": "DiskPressure", "status": "True"},
                {"type": "Ready", "status": "True"},
            ]},
        }))
        .unwrap();

        assert!(is_ready(&node));
        assert_eq!(
            pressure_problems(&node),
            [
                "host-1 is short of disk space or inodes (DiskPressure), so it evicts Pods and may refuse new ones"
            ]
        );
    }

    #[test]
    fn the_inventorys_labels_and_taints_come_and_go_and_a_users_stay() {
        let joined: Node = json::decode(&json!({
            "metadata": {"labels": {"own": "label"}},
            "spec": {"unschedulable": true, "taints": [
                {"key": JOINING_TAINT, "effect": "NoSchedule"},
                {"key": "own", "effect": "NoSchedule"},
            ]},
        }))
        .unwrap();
        let taint_ids = |node: &Node| taints(node).iter().map(taint_id).collect::<Vec<_>>();

        let custom = host_with_vars(
            "{kubernetes: {custom_labels: {disk: ssd}, custom_taints: ['gpu=1:NoExecute']}}",
        );
        assert!(gains_evicting_taint(&joined, &custom));
        let node = patched(&joined, &custom);
        assert_eq!(node.metadata.labels.as_ref().unwrap()["disk"], "ssd");
        assert_eq!(taint_ids(&node), ["own:NoSchedule", "gpu:NoExecute"]);
        assert_eq!(annotation(&node, ADDRESS), Some("203.0.113.1"));
        assert_eq!(inventory_patch(&node, &custom, "203.0.113.1"), None);
        assert!(!gains_evicting_taint(&node, &custom));

        let node = patched(&node, &host_with_vars("{}"));
        assert_eq!(
            Vec::from_iter(node.metadata.labels.as_ref().unwrap().keys()),
            [WORKER_LABEL, "own"]
        );
        assert_eq!(taint_ids(&node), ["own:NoSchedule"]);
        assert!(is_cordoned(&node));
    }
}
