//! The GameServer controller: takes each server from its creation to its deletion.
//!
//! A reconcile carries out one [`Step`], which [`lifecycle::next_step`] chooses from the server,
//! its Pod and its node. The write changes a cache, and that queues the server for its next step.
//!
//! The cache of Pods may lag, so a Pod can seem dead or missing when it is not. The steps that
//! cannot be undone are therefore chosen a second time from a live read of the Pod. They retire a
//! server, restart it, or remove its finalizer. The last needs no read if this process has deleted
//! the Pod, and its watch has then shown it go.
//!
//! The cache of servers may lag too, so a server can seem to be waiting for its Pod when it has
//! long since started, or gone. A server that may have had a Pod is therefore read live before it
//! gets another.
//!
//! A persistent server has one Pod after another, all of one name. So it is read live before its
//! Pod is deleted, as an outdated version could cost the next Pod its match.
//!
//! A step that would leave no trace of a match waits briefly for the [`MatchRecorder`].

mod ending;
mod nodes;
mod persistent;
mod pods;
mod probes;
mod stalls;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kube::Client;
use parking_lot::Mutex;
use serde_json::json;
use stadion_api::{
    admission::{self, AdmissionConfig},
    diagnosis::Cause,
    game_server::{GameServer, State},
    hash::HashMap,
    json,
    meta::{Object, ObjectKey},
    names,
    options::{FleetOptions, Options},
    patch,
    pod::Pod,
};
use stadion_planning::diagnosis::{refusal, waiting::WaitingReason};
use stadion_planning::game_server::{
    lifecycle::{self, ObservedState, Step},
    match_outcome, match_start, pod_ip,
    ports::PortError,
};
use stadion_runtime::{
    api_client::ApiClientError,
    events::Recorder,
    queue::{ReconcileError, Reconciler, WorkQueue},
    tasks::Tasks,
};
use tokio::time::Instant;

use self::{
    nodes::AddressGracePeriods,
    pods::{PodControl, PodCreation},
    probes::ProbeFailures,
    stalls::StallDetector,
};
use crate::{
    caches::Caches,
    history::HistoryController,
    host_ports::HostPorts,
    matches::{self, MatchRecorder},
    settings::ControllerSettings,
};

/// How often a Pod is read while it exists and its watch does not show it.
const UNWATCHED_POD_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// When each server's deferred update is due. See [`pod_ip`].
type UpdateDeadlines = Arc<Mutex<HashMap<ObjectKey, Instant>>>;

/// The servers that may have had a Pod: this process has asked for one, or has seen one go.
type PodHistory = Arc<Mutex<BTreeSet<ObjectKey>>>;

/// The servers that are being deleted, and whose cached Pod this process has deleted. Such a server
/// gets no other Pod.
type DeletedPods = Arc<Mutex<BTreeSet<ObjectKey>>>;

struct GameServerController {
    caches: Arc<Caches>,
    queue: WorkQueue,
    events: Recorder,
    admission: AdmissionConfig,
    host_ports: HostPorts,
    pods: PodControl,
    stalls: StallDetector,
    history: HistoryController,
    matches: MatchRecorder,
    probe_failures: ProbeFailures,
    grace_periods: AddressGracePeriods,
    update_deadlines: UpdateDeadlines,
    pod_history: PodHistory,
    deleted_pods: DeletedPods,
}

/// Starts the controller and the match recorder on `tasks`, and returns the controller's queue.
pub(crate) fn start(
    client: &Client,
    caches: &Arc<Caches>,
    settings: &ControllerSettings,
    host_ports: &HostPorts,
    history: HistoryController,
    events: &Recorder,
    tasks: &mut Tasks,
) -> WorkQueue {
    let queue = WorkQueue::default();
    let matches = matches::start(caches, &settings.match_sinks, &history, &queue, tasks);
    let controller = GameServerController {
        caches: caches.clone(),
        queue: queue.clone(),
        events: events.clone(),
        admission: settings.admission_config(),
        host_ports: host_ports.clone(),
        pods: PodControl::new(caches, settings, host_ports, events),
        history,
        matches,
        probe_failures: ProbeFailures::new(client),
        stalls: StallDetector::new(client, caches, &queue),
        grace_periods: AddressGracePeriods::default(),
        update_deadlines: UpdateDeadlines::default(),
        pod_history: PodHistory::default(),
        deleted_pods: DeletedPods::default(),
    };

    watch_servers(&controller);
    watch_pods(&controller);
    nodes::watch(caches, controller.grace_periods.clone(), queue.clone());
    queue.start(controller, settings.parallel_writes, tasks);
    queue
}

fn watch_servers(controller: &GameServerController) {
    let queue = controller.queue.clone();
    let update_deadlines = controller.update_deadlines.clone();
    let pod_history = controller.pod_history.clone();
    let deleted_pods = controller.deleted_pods.clone();
    controller.caches.servers.subscribe(move |key, _, new| {
        update_deadlines.lock().remove(key);
        if !new.is_some_and(|new| new.is_deleting()) {
            deleted_pods.lock().remove(key);
        }
        if new.is_some() {
            queue.add(key);
        } else {
            pod_history.lock().remove(key);
        }
    });
}

fn watch_pods(controller: &GameServerController) {
    let queue = controller.queue.clone();
    let pod_history = controller.pod_history.clone();
    controller.caches.pods.subscribe(move |key, _, new| {
        if new.is_none() {
            pod_history.lock().insert(key.clone());
        }
        queue.add(key);
    });
}

fn becomes_ready(server: &GameServer, next: &GameServer) -> bool {
    next.status.state == State::Ready && server.status.state != State::Ready
}

impl Reconciler for GameServerController {
    const NAME: &str = "agones.dev.GameServerController";
    const MIN_INTERVAL: Duration = Duration::ZERO;

    async fn reconcile(&self, key: &ObjectKey) -> Result<(), ReconcileError> {
        let Some(server) = self.caches.servers.get(key) else {
            self.pod_history.lock().remove(key);
            self.deleted_pods.lock().remove(key);
            return Ok(());
        };
        let cached_pod = self.caches.pods.get(key);
        if cached_pod.is_none() && self.needs_admission(&server) {
            return Ok(self.admit(&server).await?);
        }

        let mut step = self.next_step(&server, cached_pod.as_deref());
        if self.is_held(&server, &step) {
            return Ok(());
        }
        let needs_live_pod = match step {
            Step::Retire(_) | Step::Restart(_) => true,
            Step::RemoveFinalizer => !self.deleted_pods.lock().remove(key),
            _ => false,
        };
        if needs_live_pod {
            let live_pod = self.caches.pods.api_client().get(key).await?;
            step = self.next_step(&server, live_pod.as_ref());
            // If this Pod goes before the watch lists again, no event will ever tell of it.
            if cached_pod.is_none() && live_pod.is_some() {
                self.queue.add_after(key, UNWATCHED_POD_POLL_INTERVAL);
            }

            if self.is_held(&server, &step) {
                return Ok(());
            }
            if let (Step::Retire(retirement), Some(pod)) = (&mut step, &live_pod) {
                self.probe_failures.explain(retirement, &server, pod).await;
            }
        }

        match step {
            Step::Noop => self.report_stall(&server, cached_pod.as_deref()).await?,
            Step::AssignPorts => self.assign_ports(&server).await?,
            Step::CreatePod => self.create_pod(&server).await?,
            Step::Update {
                server: next,
                event_message,
            } => self.update(&server, next, event_message).await?,
            Step::Retire(retirement) => self.retire(&server, retirement).await?,
            Step::Delete => self.delete(&server).await?,
            Step::Restart(next) => self.restart(&server, &next).await?,
            Step::DeletePod if !server.is_deleting() => {
                self.delete_ended_pod(&server, cached_pod.as_deref())
                    .await?;
            }
            Step::DeletePod => {
                // The Pod's log goes with it.
                let pod = cached_pod.as_deref();
                self.history.capture_log_tail(&server, pod).await;
                self.pods.delete(&server, pod).await?;
                self.deleted_pods.lock().insert(key.clone());
            }
            Step::RemoveFinalizer => self.remove_finalizer(&server).await?,
        }
        Ok(())
    }
}

impl GameServerController {
    /// Chooses the step, and queues the server again for the end of any grace period of its node.
    fn next_step(&self, server: &GameServer, pod: Option<&Pod>) -> Step {
        let node_key = pod.and_then(nodes::node_key);
        let node = node_key.as_ref().and_then(|key| self.caches.nodes.get(key));
        let grace_left = node_key.and_then(|key| self.grace_periods.remaining(&key));
        if let Some(delay) = grace_left {
            self.queue.add_after(&server.key(), delay);
        }

        let observed = ObservedState {
            server,
            pod,
            node: node.as_deref(),
            in_address_grace_period: grace_left.is_some(),
        };
        if server.is_persistent() {
            return self.next_step_of_persistent(observed);
        }
        lifecycle::next_step(observed)
    }

    fn needs_admission(&self, server: &GameServer) -> bool {
        lifecycle::skipped_admission(server)
            || lifecycle::has_changed_since_admission(server, self.admission)
    }

    /// Does the work of the admission webhooks for a server that was stored without them: fills in
    /// its defaults, or fails it if they would have refused it.
    async fn admit(&self, server: &GameServer) -> Result<(), ApiClientError> {
        let mut object = json::encode(server);
        if let Err(errors) = admission::admit_new_server(&mut object, self.admission) {
            let reason = format!("The server is not valid: {errors}");
            return self.fail(server, Cause::CannotStart, reason).await;
        }
        // The object holds its `resourceVersion`, which guards the write.
        self.caches.servers.patch(&server.key(), &object).await?;
        Ok(())
    }

    async fn assign_ports(&self, server: &GameServer) -> Result<(), ReconcileError> {
        let key = server.key();
        let spec = &server.spec;
        let wanted = self.host_ports.with_published_numbers(server);
        let assigned = self.host_ports.assign(&key, &wanted, &spec.template);
        if self.host_ports.release_if_absent(&key) {
            return Ok(());
        }
        let ports = match assigned {
            Ok(ports) => ports,
            Err(error @ PortError::Exhausted(_)) => {
                let message = format!("The server is waiting for a port: {error}");
                self.events.warning(server, State::PortAllocation, message);
                self.store_waiting_reason(server, &WaitingReason::no_free_ports(&error))
                    .await?;
                return Err(ReconcileError::Requeue);
            }
            Err(error) => {
                return Ok(self
                    .fail(server, Cause::CannotStart, error.to_string())
                    .await?);
            }
        };

        let mut next = server.clone();
        next.spec.ports = ports;
        if server.is_persistent() {
            self.keep_ports(&mut next);
        }
        next.status.state = State::Creating;
        WaitingReason::remove_from(&mut next);
        self.write(server, &next).await?;
        self.events
            .normal(&next, State::PortAllocation, "Port allocated");
        Ok(())
    }

    async fn create_pod(&self, server: &GameServer) -> Result<(), ReconcileError> {
        let key = server.key();
        let is_first_pod = self.pod_history.lock().insert(key.clone());
        if !is_first_pod {
            // The read corrects an outdated cache, and that queues the server if it still exists.
            let live_server = self.caches.servers.refresh(&key).await?;
            if live_server.as_deref() != Some(server) {
                return Ok(());
            }
        }

        if let PodCreation::Refused(error) = self.pods.create(server).await? {
            let reason = format!("The Pod was refused: {error}");
            let cause = refusal::cause_of(server, &reason);
            self.fail(server, cause, reason).await?;
        }
        Ok(())
    }

    async fn update(
        &self,
        server: &GameServer,
        mut next: Box<GameServer>,
        event_message: Option<&'static str>,
    ) -> Result<(), ApiClientError> {
        if let Some(delay) = self.update_delay(server, &next) {
            self.queue.add_after(&server.key(), delay);
            return Ok(());
        }

        if next.status.state == State::Ready {
            self.clear_labels_of_last_match(&mut next);
        }
        if becomes_ready(server, &next) {
            match_start::mark_recorded(&mut next);
        }
        self.pods.copy_ready_container(server, &next).await?;
        self.write(server, &next).await?;

        if let Some(message) = event_message {
            self.events.normal(server, next.status.state, message);
        }
        Ok(())
    }

    /// How much longer this update should wait for another write to carry it, if at all.
    fn update_delay(&self, server: &GameServer, next: &GameServer) -> Option<Duration> {
        if !pod_ip::can_defer_update(server, next) {
            return None;
        }
        let other_queued_servers = self.queue.unfinished_count().saturating_sub(1);
        let mut deadlines = self.update_deadlines.lock();
        let deferred_servers = u32::try_from(deadlines.len()).unwrap_or(u32::MAX);
        let delay = pod_ip::update_delay(other_queued_servers.saturating_add(deferred_servers));
        let deadline = *deadlines
            .entry(server.key())
            .or_insert(Instant::now() + delay);

        let remaining = deadline.checked_duration_since(Instant::now());
        remaining.filter(|remaining| !remaining.is_zero())
    }

    /// Keeps the next match of a server that is Ready again from counting as claimed or failed
    /// already. `claimed` is cleared only if the Fleet has the option that reads it, because a game
    /// may otherwise use that label for its own ends.
    fn clear_labels_of_last_match(&self, server: &mut GameServer) {
        let fleet = server
            .fleet_key()
            .and_then(|key| self.caches.fleets.get(&key));
        let options = fleet
            .map(|fleet| FleetOptions::from_annotations(fleet.annotations()))
            .unwrap_or_default();
        if options.claim_timeout.is_some() {
            server.set_label(names::CLAIMED_LABEL, None);
        }
        match_outcome::forget_failure(server, &options.canary);
    }

    /// Stores why a server's start has stalled, though its Pod shows no fault.
    async fn report_stall(
        &self,
        server: &GameServer,
        pod: Option<&Pod>,
    ) -> Result<(), ApiClientError> {
        if let Some(pod) = pod
            && let Some(waiting) = self.stalls.check(server, pod).await
        {
            self.store_waiting_reason(server, &waiting).await?;
        }
        Ok(())
    }

    async fn store_waiting_reason(
        &self,
        server: &GameServer,
        waiting: &WaitingReason,
    ) -> Result<(), ApiClientError> {
        let mut next = server.clone();
        waiting.store_on(&mut next);
        self.write(server, &next).await
    }

    /// Stores the difference between `server` and `next`, guarded by the version of `server`.
    async fn write(&self, server: &GameServer, next: &GameServer) -> Result<(), ApiClientError> {
        let Some(mut patch) = patch::game_server_patch(server, next) else {
            return Ok(());
        };
        // Once `managedFields` is cleared, Kubernetes stops tracking who set each field, which
        // makes every later write of this server cheaper.
        if server.is_owned_by_set() && server.status.state <= State::Creating {
            patch["metadata"]["managedFields"] = json!([{}]);
        }
        self.caches.servers.patch(&server.key(), &patch).await?;
        Ok(())
    }
}
