//! The GameServerSet controller: keeps each set at its size.
//!
//! The [`SetTracker`] follows the servers and plans from them, [`ServerControl`] carries the plan
//! out, and the reconcile ends by writing the set's status.

mod recreate;
mod servers;
mod status_limiter;
mod tracker;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use stadion_api::{
    fleet::GameServerSet,
    gates::FeatureGates,
    meta::{Object, ObjectKey},
};
use stadion_planning::set::{SetLimits, SetPlan};
use stadion_runtime::{
    api_client::ApiClientError,
    events::Recorder,
    queue::{ReconcileError, Reconciler, WorkQueue},
    tasks::Tasks,
};

use self::{servers::ServerControl, tracker::SetTracker};
use crate::{
    caches::Caches, host_ports::HostPorts, settings::ControllerSettings, status::status_patch,
    time::time_until,
};

/// How often a set looks whether the servers that its `Recreate` strategy waits for have gone.
const RECREATE_POLL_INTERVAL: Duration = Duration::from_millis(250);

struct SetController {
    caches: Arc<Caches>,
    queue: WorkQueue,
    tracker: Arc<Mutex<SetTracker>>,
    servers: ServerControl,
    gates: FeatureGates,
    limits: SetLimits,
}

/// Starts the controller on `tasks`. `host_ports` is `None` if another process assigns them.
pub(crate) fn start(
    caches: &Arc<Caches>,
    settings: &ControllerSettings,
    host_ports: Option<HostPorts>,
    events: &Recorder,
    tasks: &mut Tasks,
) {
    let queue = WorkQueue::default();
    let events = events.with_source("gameserverset-controller");
    let tracker = Arc::new(Mutex::new(SetTracker::default()));
    let controller = SetController {
        caches: caches.clone(),
        queue: queue.clone(),
        tracker: tracker.clone(),
        servers: ServerControl {
            caches: caches.clone(),
            events,
            tracker: tracker.clone(),
            host_ports,
            admission: settings.admission_config(),
            parallel_writes: settings.parallel_writes,
        },
        gates: settings.pods.gates,
        limits: settings.set_limits,
    };

    watch_pods(caches, tracker.clone());
    watch_servers(caches, tracker, queue.clone());
    watch_sets(caches, queue.clone());
    queue.start(controller, settings.parallel_writes, tasks);
}

fn watch_servers(caches: &Caches, tracker: Arc<Mutex<SetTracker>>, queue: WorkQueue) {
    caches
        .servers
        .subscribe_with_earliest_revision(move |key, old, new, earliest| {
            tracker
                .lock()
                .observe_server(key, old, new, earliest, &queue);
        });
}

fn watch_pods(caches: &Caches, tracker: Arc<Mutex<SetTracker>>) {
    caches.pods.subscribe(move |key, _, new| {
        tracker.lock().observe_pod(key, new.map(Arc::as_ref));
    });
}

fn watch_sets(caches: &Caches, queue: WorkQueue) {
    caches.sets.subscribe(move |key, _, _| queue.add(key));
}

impl Reconciler for SetController {
    const NAME: &str = "agones.dev.GameServerSetController";
    const MIN_INTERVAL: Duration = Duration::from_millis(10);

    async fn reconcile(&self, key: &ObjectKey) -> Result<(), ReconcileError> {
        let Some(mut set) = self.caches.sets.get(key) else {
            self.tracker.lock().forget(key);
            return Ok(());
        };

        let mut plan = self.plan(&set);
        if self.needs_live_read(&set, &plan) {
            let Some(live_set) = self.caches.sets.refresh(key).await? else {
                return Ok(());
            };
            plan = self.plan(&live_set);
            set = live_set;
        }
        if let Some(requeue_at) = plan.requeue_at {
            self.queue.add_after(key, time_until(requeue_at));
        }

        // The status is written even if some of the plan's writes failed.
        let applied = self.servers.apply(&set, plan).await;
        self.write_status(&set).await?;
        Ok(applied?)
    }
}

impl SetController {
    fn plan(&self, set: &GameServerSet) -> SetPlan {
        let mut plan = self.tracker.lock().plan(set, self.limits, &self.queue);
        if recreate::must_wait(&self.caches, &self.tracker, set, plan.create > 0) {
            plan.create = 0;
            self.queue.add_after(&set.key(), RECREATE_POLL_INTERVAL);
        }
        plan
    }

    /// Whether the cached set is too uncertain a basis for `plan`.
    fn needs_live_read(&self, set: &GameServerSet, plan: &SetPlan) -> bool {
        // The servers of a deleted set may be seen to go before the set is, and must not be
        // replaced.
        if plan.create > 0 {
            return true;
        }

        // A conflict has shown that this version is outdated. With an outdated size, this
        // controller would go on removing the servers that another leader creates.
        let conflicted_revision = self.tracker.lock().state_mut(set.key()).conflicted_revision;
        !plan.remove.is_empty() && conflicted_revision == Some(set.revision())
    }

    /// Writes the status if it has changed, or queues the set for when the rate limit allows that.
    async fn write_status(&self, set: &GameServerSet) -> Result<(), ApiClientError> {
        let key = set.key();
        let status = self.tracker.lock().next_status(set, self.gates);
        let Some(patch) = status_patch(set, Some(&set.status), &status) else {
            return Ok(());
        };

        let permit = self.tracker.lock().try_acquire_status_write(&key);
        if let Err(delay) = permit {
            self.queue.add_after(&key, delay);
            return Ok(());
        }
        let written = self.caches.sets.patch_status(&key, &patch).await;
        let mut tracker = self.tracker.lock();
        let state = tracker.state_mut(key);
        // A write that may have been stored must not count its idle servers' failures again.
        if !matches!(written, Err(ApiClientError::Refused(_))) {
            state.idle_servers.confirm_write();
        }
        match &written {
            Ok(_) => {
                state.matches.confirm_write();
                state.status_limiter.mark_stored();
            }
            Err(error) if error.is_conflict() => state.conflicted_revision = Some(set.revision()),
            Err(_) => {}
        }
        written?;
        Ok(())
    }
}
