//! The Fleet controller: sizes each Fleet's sets, and sums them up in its status.
//!
//! A Fleet has one set for each template that still has servers. The Fleet's size comes from its
//! autoscalers if it has any, [`rollout::plan`] shares that size out among the sets, and
//! [`SetControl`] writes each share. [`RevisionRecorder`] keeps the templates whose sets are gone.

mod allocation_counter;
mod canary_events;
mod revisions;
mod set_patcher;
mod sets;

use std::{sync::Arc, time::Duration};

use kube::Client;
use stadion_api::{
    clock,
    fleet::{CanaryStatus, Fleet, GameServerSet},
    game_server::State,
    gates::FeatureGates,
    meta::{Object, ObjectKey},
    names,
};
use stadion_planning::{
    autoscale::size::FleetSize,
    fleet::{
        old_sets,
        rollout::{self, RolloutPlan},
        status,
    },
};
use stadion_runtime::{
    events::Recorder,
    queue::{ReconcileError, Reconciler, WorkQueue},
    tasks::Tasks,
};

use self::{
    allocation_counter::AllocationCounter, canary_events::CanaryEvents,
    revisions::RevisionRecorder, sets::SetControl,
};
use crate::{
    autoscaler_index::AutoscalerIndex, caches::Caches, settings::ControllerSettings,
    status::status_patch, time::time_until,
};

/// An empty set whose counts could not be recorded is tried again after this long.
const DELETION_RETRY_DELAY: Duration = Duration::from_secs(5);

struct FleetController {
    caches: Arc<Caches>,
    queue: WorkQueue,
    gates: FeatureGates,
    sets: SetControl,
    revisions: RevisionRecorder,
    canary_events: CanaryEvents,
    autoscalers: AutoscalerIndex,
    allocations: AllocationCounter,
}

/// Starts the controller on `tasks`.
pub(crate) fn start(
    client: &Client,
    caches: &Arc<Caches>,
    settings: &ControllerSettings,
    events: &Recorder,
    tasks: &mut Tasks,
) {
    let queue = WorkQueue::default();
    let events = events.with_source("fleet-controller");
    let controller = FleetController {
        caches: caches.clone(),
        queue: queue.clone(),
        gates: settings.pods.gates,
        sets: SetControl::new(caches, events.clone()),
        revisions: RevisionRecorder::new(client),
        canary_events: CanaryEvents::new(events),
        autoscalers: AutoscalerIndex::subscribe(caches),
        allocations: AllocationCounter::default(),
    };

    watch_fleets(caches, queue.clone());
    watch_sets(caches, queue.clone());
    watch_autoscalers(caches, queue.clone());
    watch_allocations(caches, controller.allocations.clone(), queue.clone());
    queue.start(controller, settings.parallel_writes, tasks);
}

fn watch_fleets(caches: &Caches, queue: WorkQueue) {
    caches.fleets.subscribe(move |key, _, _| queue.add(key));
}

fn watch_sets(caches: &Caches, queue: WorkQueue) {
    caches.sets.subscribe(move |_, old, new| {
        for set in old.into_iter().chain(new) {
            if let Some(fleet_key) = sets::owner_key(set) {
                queue.add(&fleet_key);
            }
        }
    });
}

fn watch_autoscalers(caches: &Caches, queue: WorkQueue) {
    caches.autoscalers.subscribe(move |_, old, new| {
        for autoscaler in old.into_iter().chain(new) {
            queue.add(&autoscaler.fleet_key());
        }
    });
}

fn watch_allocations(caches: &Caches, allocations: AllocationCounter, queue: WorkQueue) {
    caches.servers.subscribe(move |key, old, new| {
        if let (Some(old), Some(new)) = (old, new)
            && old.status.state != State::Allocated
            && new.status.state == State::Allocated
            && let Some(fleet_name) = new.label(names::FLEET_LABEL)
        {
            let fleet_key = ObjectKey::new(key.namespace(), fleet_name);
            allocations.add_one(&fleet_key);
            queue.add_after(&fleet_key, allocations.time_until_due(&fleet_key));
        }
    });
}

impl Reconciler for FleetController {
    const NAME: &str = "agones.dev.FleetController";
    const MIN_INTERVAL: Duration = Duration::from_millis(10);

    async fn reconcile(&self, key: &ObjectKey) -> Result<(), ReconcileError> {
        let Some(fleet) = self.caches.active_fleet(key) else {
            self.allocations.forget(key);
            self.revisions.forget(key);
            self.canary_events.forget(key);
            return Ok(());
        };
        self.sets.load_sets_of_canary(&fleet).await?;
        let size = self.autoscalers.fleet_size(&fleet);

        let sets = self.sets.list(&fleet);
        let plan = rollout::plan(&fleet, size, sets, self.gates, clock::now());
        if old_sets::empties_unrecorded_working_set(&fleet, &plan) {
            // The write of the status queues the Fleet again.
            let are_sets_scaled = false;
            self.write_status(&fleet, size, are_sets_scaled).await?;
            return self.scale_sets(&fleet, plan).await;
        }

        // The status is written even if the sets or the revisions could not be. The revisions come
        // before it, because a new template's status drops the verdict on the template before.
        let scaled = self.scale_sets(&fleet, plan).await;
        let recorded = self.revisions.record(&fleet, &self.sets.list(&fleet)).await;
        self.write_status(&fleet, size, scaled.is_ok()).await?;
        scaled?;
        Ok(recorded?)
    }
}

impl FleetController {
    /// Brings each set to its target, the old ones first. It stops at the first write that fails.
    async fn scale_sets(&self, fleet: &Fleet, plan: RolloutPlan) -> Result<(), ReconcileError> {
        if let Some(requeue_at) = plan.requeue_at {
            self.queue.add_after(&fleet.key(), time_until(requeue_at));
        }

        for (set, target) in &plan.old {
            if old_sets::is_obsolete(fleet, set, *target, plan.last_working_set.as_deref()) {
                self.delete_set(fleet, set).await?;
            } else {
                let spec = old_sets::desired_spec(fleet, set, *target);
                self.sets
                    .update(fleet, set, &spec, target.idle_limit)
                    .await?;
            }
        }

        let target = plan.current_target;
        let current_key = match &plan.current {
            Some(set) => {
                let spec = rollout::set_spec(fleet, target.replicas);
                self.sets
                    .update(fleet, set, &spec, target.idle_limit)
                    .await?;
                self.sets.save_server_options(fleet, set).await?;
                set.key()
            }
            None => self.sets.create(fleet, target.replicas).await?,
        };

        if let Some(previous) = old_sets::just_replaced(fleet, &plan) {
            self.sets
                .save_previous_template(&current_key, previous)
                .await?;
        }
        Ok(())
    }

    /// Deletes an obsolete set once its counts are recorded. If they cannot be for now, the set
    /// stays a little longer, and the rollout goes on.
    async fn delete_set(&self, fleet: &Fleet, set: &GameServerSet) -> Result<(), ReconcileError> {
        let sets = self.sets.list(fleet);
        if let Err(error) = self.revisions.record_matches(fleet, &sets, set).await {
            tracing::warn!(%error, set = set.name(), "cannot record the set's matches");
            self.queue.add_after(&fleet.key(), DELETION_RETRY_DELAY);
            return Ok(());
        }
        Ok(self.sets.delete_if_empty(fleet, set).await?)
    }

    /// Reads live the set of a canary that is about to be stored for the first time.
    ///
    /// After a restore, the cache of sets may hold one that is gone. A canary on that set would
    /// begin again on its replacement, and forget a pause or an abort.
    async fn confirm_set_of_new_canary(
        &self,
        fleet: &Fleet,
        canary: &CanaryStatus,
    ) -> Result<(), ReconcileError> {
        let status = fleet.status.as_ref();
        let stored = status.and_then(|status| status.progress.canary.as_ref());
        let name = &canary.new.set;
        if name.is_empty() || stored.is_some_and(|stored| stored.new.set == *name) {
            return Ok(());
        }

        let key = ObjectKey::new(fleet.namespace(), name);
        match self.caches.sets.refresh(&key).await? {
            Some(_) => Ok(()),
            None => Err(ReconcileError::Requeue),
        }
    }

    async fn write_status(
        &self,
        fleet: &Fleet,
        size: FleetSize,
        are_sets_scaled: bool,
    ) -> Result<(), ReconcileError> {
        let key = fleet.key();
        let sets = self.sets.list(fleet);
        let new_allocations = self.allocations.unstored(&key);
        let mut status =
            status::compute(fleet, size, sets, new_allocations, self.gates, clock::now());
        // Until the previous template is saved on the new set, only the stored name leads to it.
        if !are_sets_scaled {
            status.progress.current_set = old_sets::recorded_current_set(fleet).into();
        }

        if let Some(canary) = &status.progress.canary {
            self.confirm_set_of_new_canary(fleet, canary).await?;
        }

        // Without this wait, each write would queue the next for as long as allocations arrive.
        let delay = self.allocations.time_until_due(&key);
        if !delay.is_zero() && status::changes_only_allocations(fleet, &status) {
            self.queue.add_after(&key, delay);
        } else if let Some(patch) = status_patch(fleet, fleet.status.as_ref(), &status) {
            self.caches.fleets.patch_status(&key, &patch).await?;
            self.allocations.mark_stored(&key, new_allocations);
        }
        self.canary_events
            .observe(fleet, status.progress.canary.as_ref());
        Ok(())
    }
}
