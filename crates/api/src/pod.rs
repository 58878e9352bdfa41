//! Partial views of Pods and Nodes, with only what controllers and schedulers read.
//!
//! A cache holds thousands of Pods, and k8s-openapi's full types would make each of them much
//! larger. Every field here has the name and meaning that Kubernetes gives it.

#![expect(
    missing_docs,
    reason = "Kubernetes' API reference documents these fields"
)]

use serde::{Deserialize, Serialize};

use crate::{
    game_server::NodeAddress,
    json::{is_default, null_as_default},
    kinds::Kind,
    meta::{self, Object, ObjectMeta, Time, impl_object},
    names,
};

/// The parts of a Pod that Stadion reads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "meta::without_managed_fields")]
    pub metadata: ObjectMeta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

impl Object for Pod {
    const KIND: Kind = Kind::Pod;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    /// A cached Pod has no labels. They are large, and no controller reads them.
    fn to_cached(&self) -> Self {
        let mut cached = self.clone();
        cached.metadata.labels = None;
        cached
    }
}

impl Pod {
    /// Returns the status of the named container. Init containers are not searched.
    pub fn container_status(&self, name: &str) -> Option<&ContainerStatus> {
        self.status
            .container_statuses
            .iter()
            .find(|status| status.name == name)
    }

    /// Returns the ports of all containers, including init containers.
    pub fn ports(&self) -> impl Iterator<Item = &ContainerPort> {
        self.spec
            .init_containers
            .iter()
            .chain(&self.spec.containers)
            .flat_map(|container| &container.ports)
    }
}

/// Where a Pod runs, and which ports it holds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub restart_policy: RestartPolicy,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
}

/// When a Pod's containers are restarted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

/// A container's name and ports.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    pub ports: Vec<ContainerPort>,
}

/// A port of a container. A host port of 0 means none.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub container_port: u16,
    pub host_port: u16,
    pub protocol: TransportProtocol,
}

/// The protocol of a container's port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TransportProtocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

/// A Pod's status. On one machine, Stadion also writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: PodPhase,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(deserialize_with = "null_as_default")]
    pub conditions: Vec<Condition>,
    #[serde(rename = "podIPs", skip_serializing_if = "is_default")]
    pub pod_ips: Vec<PodIp>,
    #[serde(skip_serializing_if = "is_default")]
    pub init_container_statuses: Vec<ContainerStatus>,
    #[serde(skip_serializing_if = "is_default")]
    pub container_statuses: Vec<ContainerStatus>,
}

/// Where a Pod is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

impl PodPhase {
    /// Returns whether every container has exited for good.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// A status condition of a Pod or Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl Condition {
    /// Creates a condition without a reason or message.
    pub fn new(r#type: &str, is_true: bool) -> Self {
        let status = if is_true { "True" } else { "False" };
        Self {
            r#type: r#type.into(),
            status: status.into(),
            ..Self::default()
        }
    }
}

/// One of a Pod's IP addresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodIp {
    pub ip: String,
}

/// The status of one container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub restart_count: i32,
    pub image: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    #[serde(rename = "containerID", skip_serializing_if = "is_default")]
    pub container_id: String,
    pub state: ContainerState,
    #[serde(skip_serializing_if = "is_default")]
    pub last_state: ContainerState,
}

/// The state of a container. At most one of the three fields is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: Option<Box<Waiting>>,
    #[serde(skip_serializing_if = "is_default")]
    pub running: Option<Running>,
    #[serde(skip_serializing_if = "is_default")]
    pub terminated: Option<Box<Terminated>>,
}

impl ContainerState {
    /// Creates the state of a container that is not running yet.
    pub fn waiting(reason: &str, message: impl Into<String>) -> Self {
        let waiting = Waiting {
            reason: reason.into(),
            message: message.into(),
        };
        Self {
            waiting: Some(Box::new(waiting)),
            ..Self::default()
        }
    }

    /// Creates the state of a running container.
    pub fn running(since: jiff::Timestamp) -> Self {
        let running = Running {
            started_at: Some(Time(since)),
        };
        Self {
            running: Some(running),
            ..Self::default()
        }
    }

    /// Creates the state of a container that has exited.
    pub fn terminated(terminated: Terminated) -> Self {
        Self {
            terminated: Some(Box::new(terminated)),
            ..Self::default()
        }
    }
}

/// The state of a container that is not running yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

/// The state of a running container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    pub started_at: Option<Time>,
}

/// The state of a container that has exited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    pub exit_code: i32,
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

impl Terminated {
    /// The reason of a container that was killed for exceeding its memory.
    pub const OUT_OF_MEMORY: &str = "OOMKilled";

    /// Returns whether the container was killed for exceeding its memory.
    pub fn is_out_of_memory(&self) -> bool {
        self.reason == Self::OUT_OF_MEMORY
    }
}

/// The parts of a Node that Stadion reads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Node {
    #[serde(deserialize_with = "meta::without_managed_fields")]
    pub metadata: ObjectMeta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}
impl_object!(Node, Node);

/// The prefixes of the taints with which Kubernetes, node autoscalers and clouds announce that a
/// node is about to go away.
const TERMINATION_TAINTS: [&str; 7] = [
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/shutdown",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    names::DRAINING_LABEL,
];

/// The only way in which the kubelet reports a Spot machine's termination notice is this text, in
/// the message of a node condition.
const SHUTDOWN_MESSAGE: &str = "node is shutting down";

impl Node {
    /// Returns whether the node is cordoned or about to go away.
    pub fn is_draining(&self) -> bool {
        let is_shutting_down = |condition: &Condition| condition.message.contains(SHUTDOWN_MESSAGE);
        self.spec.unschedulable
            || self.spec.taints.iter().any(Taint::announces_termination)
            || self.status.conditions.iter().any(is_shutting_down)
    }
}

/// A Node's addresses and conditions.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub addresses: Vec<NodeAddress>,
    #[serde(deserialize_with = "null_as_default")]
    pub conditions: Vec<Condition>,
}

/// Whether a Node takes new Pods.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    #[serde(deserialize_with = "null_as_default")]
    pub taints: Vec<Taint>,
}

/// The key of a taint.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
}

impl Taint {
    fn announces_termination(&self) -> bool {
        TERMINATION_TAINTS
            .iter()
            .any(|prefix| self.key.starts_with(prefix))
    }
}
