//! Multi-cluster allocation: tries the clusters that the namespace's policies name, until one has a server.

use std::{
    collections::HashMap,
    net::Ipv6Addr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::http::uri::Authority;
use kube::{Client, runtime::watcher};
use parking_lot::Mutex;
use stadion_api::{
    allocation::{AllocationSpec, AllocationState, AllocationStatus},
    allocation_policy::{AllocationPolicy, Connection},
    meta::{Key, Object},
    remote::Remote,
};
use stadion_planning::clusters;
use tokio::{task::JoinSet, time::Instant};
use tonic::Code;

use super::{
    AllocationError, forward,
    peer::{Failure, Peer, Target},
    service::means_no_server,
};
use crate::cache::Cache;

/// While every cluster is down, a request looks again this often, with pauses that double.
const ROUNDS: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const FORGET_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
pub struct RemoteTimeouts {
    pub per_call: Duration,
    /// Over all the endpoints of one cluster.
    pub per_cluster: Duration,
}

impl Default for RemoteTimeouts {
    fn default() -> Self {
        Self { per_call: Duration::from_secs(10), per_cluster: Duration::from_secs(30) }
    }
}

struct Known {
    peer: Arc<Peer>,
    last_used: Instant,
    _task: JoinSet<()>,
}

pub struct Clusters {
    client: Client,
    /// Watched from the first multi-cluster request on: most installations never send one.
    policies: OnceLock<(Cache<AllocationPolicy>, JoinSet<()>)>,
    peers: Mutex<HashMap<Target, Known>>,
}

/// Why a cluster gave no outcome.
#[derive(Default)]
struct Misses {
    reasons: Vec<String>,
    /// Then trying again could take a second server.
    may_have_acted: bool,
}

impl Clusters {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), policies: OnceLock::new(), peers: Mutex::default() }
    }

    /// `here` allocates in a namespace of this installation.
    pub async fn allocate<F: Future<Output = Result<AllocationStatus, AllocationError>>>(
        &self,
        namespace: &str,
        mut spec: AllocationSpec,
        (deadline, timeouts): (Instant, RemoteTimeouts),
        here: impl Fn(String, AllocationSpec) -> F,
    ) -> Result<AllocationStatus, AllocationError> {
        let selector = std::mem::take(&mut spec.multi_cluster_setting).policy_selector;
        let mut policies = self.policies().await.all();
        policies.retain(|policy| policy.namespace() == namespace && selector.matches(policy.labels()));
        let order = clusters::order(policies.iter().map(|policy| &**policy), &mut fastrand::Rng::new());
        if order.is_empty() {
            return Err(AllocationError::NoCluster("no multi-cluster allocation policy is specified".into()));
        }
        let mut round = 1;
        loop {
            let (mut last_outcome, mut misses) = (None, Misses::default());
            for cluster in &order {
                let outcome = if cluster.allocation_endpoints.is_empty() {
                    let outcome = here(cluster.namespace.clone(), spec.clone()).await;
                    outcome.inspect_err(|error| misses.note("this cluster", error, true)).ok()
                } else {
                    self.ask(cluster, namespace, &spec, (deadline, timeouts), &mut misses).await
                };
                match outcome {
                    Some(status) if status.state == AllocationState::Allocated => return Ok(status),
                    outcome => last_outcome = outcome.or(last_outcome),
                }
            }
            let next_round = Instant::now() + FIRST_PAUSE * (1 << (round - 1));
            if last_outcome.is_some() || misses.may_have_acted || round == ROUNDS || next_round >= deadline {
                let failure =
                    || AllocationError::NoCluster(format!("no cluster answered: {}", misses.reasons.join("; ")));
                return last_outcome.ok_or_else(failure);
            }
            tokio::time::sleep_until(next_round).await;
            round += 1;
        }
    }

    async fn policies(&self) -> &Cache<AllocationPolicy> {
        let (policies, _) = self.policies.get_or_init(|| {
            let mut tasks = JoinSet::new();
            (Cache::start(&self.client, watcher::Config::default(), &mut tasks), tasks)
        });
        policies.filled().await;
        policies
    }

    /// Tries one cluster's endpoints in order.
    async fn ask(
        &self,
        cluster: &Connection,
        policy_namespace: &str,
        spec: &AllocationSpec,
        (deadline, timeouts): (Instant, RemoteTimeouts),
        misses: &mut Misses,
    ) -> Option<AllocationStatus> {
        let (request, deadline) =
            (forward::request(&cluster.namespace, spec), deadline.min(Instant::now() + timeouts.per_cluster));
        for endpoint in &cluster.allocation_endpoints {
            let address = with_port(endpoint);
            let peer = self.peer(Target {
                address: address.clone(),
                secret: (!cluster.secret_name.is_empty()).then(|| Key::new(policy_namespace, &cluster.secret_name)),
                server_ca: cluster.server_ca.clone().unwrap_or_default().0,
            });
            let without_server = |state| Some(AllocationStatus::without_server(state));
            match peer.allocate(&request, deadline.min(Instant::now() + timeouts.per_call)).await {
                // An allocator that is set to answer "none" with 200.
                Ok(response) if response.game_server_name.is_empty() => {
                    return without_server(AllocationState::UnAllocated);
                }
                Ok(response) => return Some(forward::status(response, address)),
                Err(Failure::Answered(status)) if means_no_server(&status) => {
                    return without_server(AllocationState::UnAllocated);
                }
                Err(Failure::Answered(status)) if status.code() == Code::Aborted => {
                    return without_server(AllocationState::Contention);
                }
                Err(Failure::Answered(status)) => misses.note(&address, status.message(), true),
                Err(Failure::NoAnswer(reason)) => misses.note(&address, reason, true),
                Err(Failure::Skipped(reason)) => misses.note(&address, reason, false),
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        None
    }

    fn peer(&self, target: Target) -> Arc<Peer> {
        let mut peers = self.peers.lock();
        peers.retain(|known_target, known| *known_target == target || known.last_used.elapsed() < FORGET_AFTER);
        let known = peers.entry(target).or_insert_with_key(|target| {
            let (peer, mut task) = (Arc::new(Peer::new(target.clone())), JoinSet::new());
            task.spawn(peer.clone().keep_in_touch(Remote::new(&self.client)));
            Known { peer, last_used: Instant::now(), _task: task }
        });
        known.last_used = Instant::now();
        known.peer.clone()
    }
}

impl Misses {
    fn note(&mut self, place: &str, reason: impl std::fmt::Display, was_sent: bool) {
        self.reasons.push(format!("{place}: {reason}"));
        self.may_have_acted |= was_sent;
    }
}

fn with_port(endpoint: &str) -> String {
    let endpoint = endpoint.trim().trim_start_matches("https://").trim_end_matches('/');
    match endpoint.parse::<Authority>() {
        _ if endpoint.parse::<Ipv6Addr>().is_ok() => format!("[{endpoint}]:443"),
        Ok(authority) if authority.port().is_none() => format!("{endpoint}:443"),
        _ => endpoint.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_endpoint_without_a_port_gets_443() {
        let given = ["eu.example", "10.0.0.1:8443", "fd00::1", "[fd00::1]", "[fd00::1]:9", "https://eu.example/"];
        let dialled =
            ["eu.example:443", "10.0.0.1:8443", "[fd00::1]:443", "[fd00::1]:443", "[fd00::1]:9", "eu.example:443"];
        assert_eq!(given.map(super::with_port), dialled);
    }
}
