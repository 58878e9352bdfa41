//! The scheduler and kubelets of a simulated cluster that grows to fit its Pods.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
};

use futures::StreamExt;
use parking_lot::Mutex;
use stadion_api::{
    meta::{Object, ObjectKey},
    names::ALL_NAMESPACES,
    pod::{Node, Pod, PodPhase, PodStatus},
};
use stadion_runtime::api_client::{ApiClient, WatchEvent, WatchFilter};
use tokio::{sync::Semaphore, task::JoinSet};

use super::nodes::{MAX_CONCURRENT_WRITES, PODS_PER_NODE, node_index, node_name, running_status};
use crate::{kubelet_client::KubeletClient, runtime::ports::HostPort};

/// The indexes of the nodes that take no new Pods, as they are cordoned or about to go.
#[derive(Clone, Default)]
pub struct DrainingNodes(Arc<Mutex<HashSet<usize>>>);

impl DrainingNodes {
    /// Keeps the set up to date, for ever.
    pub async fn watch(self, nodes: ApiClient<Node>) {
        let mut events = pin!(nodes.watch(ALL_NAMESPACES, WatchFilter::default()));
        while let Some(event) = events.next().await {
            if let WatchEvent::Listed(node) | WatchEvent::Changed(node) = event
                && let Some(index) = node_index(node.name())
            {
                let mut draining = self.0.lock();
                if node.is_draining() {
                    draining.insert(index);
                } else {
                    draining.remove(&index);
                }
            }
        }
    }

    fn contains(&self, index: usize) -> bool {
        self.0.lock().contains(&index)
    }
}

/// What the Pods on one node take up.
#[derive(Default)]
struct NodeUsage {
    pods: usize,
    ports: HashSet<HostPort>,
}

impl NodeUsage {
    fn has_room_for(&self, ports: &[HostPort]) -> bool {
        self.pods < PODS_PER_NODE && !ports.iter().any(|port| self.ports.contains(port))
    }
}

/// Where a Pod is, and what it takes up there.
struct Placement {
    pod_uid: String,
    node: usize,
    ports: Vec<HostPort>,
}

/// Binds each Pod to the first node with room, and reports it as running.
pub struct Scheduler {
    kubelet: KubeletClient,
    nodes: Vec<NodeUsage>,
    draining: DrainingNodes,
    placements: HashMap<ObjectKey, Placement>,
    /// The writes in flight. They run as tasks so that the watch never waits for one.
    writes: JoinSet<()>,
    write_permits: Arc<Semaphore>,
}

impl Scheduler {
    pub fn new(kubelet: KubeletClient, draining: DrainingNodes) -> Self {
        Self {
            kubelet,
            nodes: Vec::new(),
            draining,
            placements: HashMap::new(),
            writes: JoinSet::new(),
            write_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_WRITES)),
        }
    }

    pub async fn run(mut self, pods: ApiClient<Pod>) {
        let mut events = pin!(pods.watch(ALL_NAMESPACES, WatchFilter::default()));
        // The placed Pods that the current listing has not shown yet.
        let mut unlisted = HashSet::new();
        // The listing's new Pods, which wait until it is known what the nodes already hold.
        let mut unscheduled = Vec::new();

        while let Some(event) = events.next().await {
            match event {
                WatchEvent::ListStarted => unlisted = self.placements.keys().cloned().collect(),
                WatchEvent::Listed(pod) => {
                    unlisted.remove(&pod.key());
                    if pod.spec.node_name.is_empty() {
                        unscheduled.push(pod);
                    } else {
                        self.reconcile(pod);
                    }
                }
                WatchEvent::Unreadable(key) => {
                    unlisted.remove(&key);
                }
                WatchEvent::ListEnded { .. } => {
                    for key in unlisted.drain() {
                        self.release(&key);
                    }
                    for pod in unscheduled.drain(..) {
                        self.reconcile(pod);
                    }
                }
                WatchEvent::Changed(pod) => self.reconcile(pod),
                WatchEvent::Deleted { key, .. } => self.release(&key),
            }

            while let Some(result) = self.writes.try_join_next() {
                result.expect("a write does not panic");
            }
            // A busy watch is always ready, and must not starve the thread's other tasks.
            tokio::task::consume_budget().await;
        }
    }

    fn reconcile(&mut self, pod: Pod) {
        let kubelet = self.kubelet.clone();
        if pod.is_deleting() {
            self.spawn_write(async move { kubelet.finish_deletion(&pod).await });
            return;
        }

        let bound_node = node_index(&pod.spec.node_name);
        if bound_node.is_none() && !pod.spec.node_name.is_empty() {
            let status = PodStatus {
                message: format!("no node is named {:?}", pod.spec.node_name),
                ..PodStatus::default()
            };
            self.spawn_write(async move { kubelet.update_status(&pod, &status).await });
            return;
        }

        let key = pod.key();
        let placement = self.placements.get(&key);
        if placement.is_some_and(|placement| placement.pod_uid == pod.uid()) {
            return;
        }
        // An earlier Pod of this name may still be counted.
        self.release(&key);
        let node = node_name(self.place(&pod, bound_node));

        if pod.status.phase == PodPhase::Pending {
            self.spawn_write(async move {
                if bound_node.is_none() {
                    kubelet.bind(&pod, &node).await;
                }
                kubelet.update_status(&pod, &running_status(&pod)).await;
            });
        }
    }

    /// Counts the Pod on `bound_node`, or else on the first node with room, and returns that node.
    fn place(&mut self, pod: &Pod, bound_node: Option<usize>) -> usize {
        let ports: Vec<_> = pod
            .ports()
            .filter(|port| port.host_port != 0)
            .map(|port| HostPort {
                number: port.host_port,
                protocol: port.protocol,
            })
            .collect();
        let node = bound_node.unwrap_or_else(|| self.first_node_with_room(&ports));
        while self.nodes.len() <= node {
            self.add_node();
        }

        self.nodes[node].pods += 1;
        self.nodes[node].ports.extend(&ports);
        let placement = Placement {
            pod_uid: pod.uid().into(),
            node,
            ports,
        };
        self.placements.insert(pod.key(), placement);
        node
    }

    /// The result may be a node that has yet to be added.
    fn first_node_with_room(&self, ports: &[HostPort]) -> usize {
        let mut index = 0;
        loop {
            let has_room = self
                .nodes
                .get(index)
                .is_none_or(|node| node.has_room_for(ports));
            if has_room && !self.draining.contains(index) {
                return index;
            }
            index += 1;
        }
    }

    fn add_node(&mut self) {
        let kubelet = self.kubelet.clone();
        let name = node_name(self.nodes.len());
        self.writes
            .spawn(async move { kubelet.register_node(&name).await });
        self.nodes.push(NodeUsage::default());
    }

    fn release(&mut self, key: &ObjectKey) {
        if let Some(Placement { node, ports, .. }) = self.placements.remove(key) {
            self.nodes[node].pods -= 1;
            self.nodes[node].ports.retain(|port| !ports.contains(port));
        }
    }

    fn spawn_write(&mut self, write: impl Future<Output = ()> + Send + 'static) {
        let permits = self.write_permits.clone();
        self.writes.spawn(async move {
            let _permit = permits.acquire().await;
            write.await;
        });
    }
}
