//! The set controller's writes to GameServers.
//!
//! # Why a retried creation makes no second server
//!
//! A creation whose reply is lost may still have been stored, and until the watch shows it the set
//! looks one server short. So the controller chooses each name itself, and remembers the names that
//! are in doubt. The next reconcile uses those first. If the earlier attempt was stored, the new
//! one meets a conflict, and a live read brings the server into the cache.
//!
//! A removal that is in doubt is likewise tried again on the same server, before any other.

use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stadion_api::{
    admission::{self, AdmissionConfig},
    fleet::GameServerSet,
    game_server::{GameServer, Port, State},
    json,
    kinds::Kind,
    meta::{Object, ObjectKey},
    names, patch,
};
use stadion_planning::{
    fleet::server_options,
    game_server::terminations,
    set::{self, SetPlan, removal},
};
use stadion_runtime::{api_client::ApiClientError, events::Recorder};
use tokio::time::Instant;

use super::tracker::SetTracker;
use crate::{caches::Caches, host_ports::HostPorts, metrics};

type WriteResult = Result<(), ApiClientError>;

/// Creates, removes and marks a set's servers, and records Events about that on the set.
pub(super) struct ServerControl {
    pub caches: Arc<Caches>,
    pub events: Recorder,
    pub tracker: Arc<Mutex<SetTracker>>,
    /// `None` if another process assigns the host ports.
    pub host_ports: Option<HostPorts>,
    pub admission: AdmissionConfig,
    pub parallel_writes: usize,
}

impl ServerControl {
    /// Tries every write of the plan, and returns the first failure.
    pub async fn apply(&self, set: &GameServerSet, plan: SetPlan) -> WriteResult {
        let names = self.choose_names(set, plan.create);
        let (created, removed, marked) = tokio::join!(
            self.create_all(set, names),
            self.write_all(plan.remove, |server| self.remove(set, server)),
            self.write_all(plan.mark_overflow, |server| self.mark_overflow(set, server)),
        );
        created.and(removed).and(marked)
    }

    /// Tries `write` on every item, several at a time, and returns the first failure.
    async fn write_all<T, F>(&self, items: Vec<T>, write: impl FnMut(T) -> F) -> WriteResult
    where
        F: Future<Output = WriteResult>,
    {
        stream::iter(items)
            .map(write)
            .buffer_unordered(self.parallel_writes)
            .fold(Ok(()), |first, next| std::future::ready(first.and(next)))
            .await
    }

    /// Names `count` new servers: first with the names that are in doubt, then with fresh ones.
    fn choose_names(&self, set: &GameServerSet, count: usize) -> Vec<String> {
        let is_unused = |name: &String| {
            let key = ObjectKey::new(set.namespace(), name);
            self.caches.servers.get(&key).is_none()
        };

        let mut unconfirmed = self.take_unconfirmed_names(set);
        unconfirmed.retain(is_unused);
        // A name that is not needed now may still belong to a server that is not yet cached.
        let surplus = unconfirmed.split_off(count.min(unconfirmed.len()));
        self.add_unconfirmed_names(set, surplus);

        let prefix = format!("{}-", set.name());
        let fresh = std::iter::repeat_with(|| names::generate_name(&prefix)).filter(is_unused);
        unconfirmed.into_iter().chain(fresh).take(count).collect()
    }

    fn take_unconfirmed_names(&self, set: &GameServerSet) -> Vec<String> {
        let mut tracker = self.tracker.lock();
        std::mem::take(&mut tracker.state_mut(set.key()).unconfirmed_names)
    }

    fn add_unconfirmed_names(&self, set: &GameServerSet, names: impl IntoIterator<Item = String>) {
        let mut tracker = self.tracker.lock();
        tracker.state_mut(set.key()).unconfirmed_names.extend(names);
    }

    async fn create_all(&self, set: &GameServerSet, names: Vec<String>) -> WriteResult {
        let count = names.len();
        if count == 0 {
            return Ok(());
        }

        let started_at = Instant::now();
        let result = self.write_all(names, |name| self.create(set, name)).await;
        if result.is_ok() {
            self.events
                .normal(set, "SuccessfulCreate", "Created game servers");
        }
        metrics::record_creations(set, count, result.is_ok(), started_at.elapsed());
        result
    }

    async fn create(&self, set: &GameServerSet, name: String) -> WriteResult {
        let Err(error) = self.send_creation(set, &name).await else {
            return Ok(());
        };

        // Even if this attempt was refused, an earlier one under this name may have been stored.
        if !error.is_permanent() {
            self.add_unconfirmed_names(set, [name.clone()]);
        }
        if error.is_permanent() {
            // With each attempt's own name in it, the message would change the status each time,
            // and that change would cause the next attempt.
            let refusal = error.to_string().replace(&name, "NAME");
            let mut tracker = self.tracker.lock();
            let starts = &mut tracker.state_mut(set.key()).starts;
            starts.observe_refusal(&refusal);
        }
        if error.is_conflict() {
            let key = ObjectKey::new(set.namespace(), &name);
            self.caches.servers.refresh(&key).await?;
        } else if error.code().is_some() {
            self.events.warning(set, "FailedCreate", error.to_string());
        }
        Err(error)
    }

    /// Creates the server with its host ports if it can, which saves a later write.
    ///
    /// Otherwise the ports are left to the GameServer controller. That happens when none are free,
    /// and when the admission webhook of an older release refuses a server that has them.
    async fn send_creation(&self, set: &GameServerSet, name: &str) -> WriteResult {
        let key = ObjectKey::new(set.namespace(), name);
        let spec = &set.spec.template["spec"];

        if let Some(host_ports) = &self.host_ports
            && let Ok(requested) = json::decode::<Vec<Port>>(&spec["ports"])
            && let Ok(assigned) = host_ports.assign(&key, &requested, &spec["template"])
        {
            let server = set::with_ports(self.new_server(set, name), &assigned);
            let result = self.admit_and_create(&key, server).await;
            host_ports.release_if_absent(&key);
            match result {
                Ok(()) => return Ok(()),
                Err(error) if !error.is_permanent() => return Err(error),
                Err(_) => {}
            }
        }

        self.admit_and_create(&key, self.new_server(set, name))
            .await
    }

    /// The chart's webhooks skip the servers that this controller has admitted itself.
    async fn admit_and_create(&self, key: &ObjectKey, mut server: Value) -> WriteResult {
        if let Err(errors) = admission::admit_new_server(&mut server, self.admission) {
            let status = errors.into_status(Kind::GameServer, key.name());
            return Err(ApiClientError::Refused(status.boxed()));
        }
        self.caches.servers.create(key.namespace(), server).await?;
        Ok(())
    }

    /// Builds a server from the set's template.
    ///
    /// Neither the SDK server nor the standalone engine's node reads the Fleet, so the
    /// Fleet's options for them are copied onto the server, unless the template has its own.
    fn new_server(&self, set: &GameServerSet, name: &str) -> Value {
        let mut server = set::new_server(set, name);

        let fleet = set.label(names::FLEET_LABEL).and_then(|fleet_name| {
            let key = ObjectKey::new(set.namespace(), fleet_name);
            self.caches.fleets.get(&key)
        });
        for (option, value) in server_options::for_new_server(set, fleet.as_deref()) {
            json::set_default(&mut server["metadata"]["annotations"][option], value);
        }
        server
    }

    /// Moves the server to Shutdown, after which the GameServer controller deletes it.
    ///
    /// The patch is guarded by the version that was planned with, so an allocation since then wins.
    async fn remove(&self, set: &GameServerSet, server: Arc<GameServer>) -> WriteResult {
        let mut next = GameServer::clone(&server);
        terminations::terminate(&mut next, State::Shutdown, removal::reason(&server));
        let Some(patch) = patch::game_server_patch(&server, &next) else {
            return Ok(());
        };
        if let Err(error) = self.caches.servers.patch(&server.key(), &patch).await {
            if !error.is_permanent() {
                self.tracker.lock().mark_removal_unconfirmed(set, &server);
            }
            return Err(error);
        }

        let state = server.status.state;
        let message = format!("Deleted gameserver in state {state}: {}", server.name());
        self.events.normal(set, "SuccessfulDelete", message);
        Ok(())
    }

    /// Gives an Allocated server the labels and annotations of the set's `allocationOverflow`.
    async fn mark_overflow(&self, set: &GameServerSet, server: Arc<GameServer>) -> WriteResult {
        let patch = patch::guarded(&*server, json!({"metadata": set.spec.allocation_overflow}));
        self.caches.servers.patch(&server.key(), &patch).await?;
        Ok(())
    }
}
