//! Sets each autoscaled Fleet's size: on a timer, and at once when its number of matches changes.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use stadion_api::{
    autoscaler::{AutoscalerStatus, FleetAutoscaler},
    events::Recorder,
    fleet::Fleet,
    meta::{Key, Object, Time},
};
use stadion_planning::autoscale::{self, Decision};
use tokio::task::JoinSet;

use super::status_patch;
use crate::{
    Caches, Settings,
    queue::{Queue, Reconciler, Retry},
};

struct Controller {
    caches: Arc<Caches>,
    queue: Queue,
    events: Recorder,
}

fn fleet_key(autoscaler: &FleetAutoscaler) -> Key {
    Key::new(autoscaler.namespace(), &autoscaler.spec.fleet_name)
}

pub fn start(caches: &Arc<Caches>, settings: &Settings, events: &Recorder, tasks: &mut JoinSet<()>) {
    let queue = Queue::default();
    let by_fleet = caches.autoscalers.group_by(|autoscaler| Some(fleet_key(autoscaler)));
    let work = queue.clone();
    caches.autoscalers.subscribe(move |key, old, new| {
        let [old, new] = [old, new].map(|version| version.map(|autoscaler| (autoscaler.uid(), &autoscaler.spec)));
        if old != new {
            work.add(key);
        }
    });
    let work = queue.clone();
    caches.fleets.subscribe(move |key, old, new| {
        let demand = |fleet: &Arc<Fleet>| fleet.status.as_ref().map(|status| status.totals.allocated_replicas);
        if old.map(demand) != new.map(demand) {
            by_fleet.members(key).iter().for_each(|key| work.add(key));
        }
    });
    let events = events.with_source("fleetautoscaler-controller");
    let controller = Controller { caches: caches.clone(), queue: queue.clone(), events };
    tasks.spawn(queue.run(controller, settings.parallel_writes));
}

impl Reconciler for Controller {
    const PACE: Duration = Duration::from_millis(10);

    async fn reconcile(&self, key: &Key) -> Result<(), Retry> {
        let Some(autoscaler) = self.caches.autoscalers.get(key).filter(|found| !found.is_deleting()) else {
            return Ok(());
        };
        let spec = &autoscaler.spec;
        self.queue.add_after(key, Duration::from_secs(spec.sync.fixed_interval.seconds.max(1).into()));

        let last_scale_time = autoscaler.status.as_ref().and_then(|status| status.last_scale_time.clone());
        let mut status = AutoscalerStatus { last_scale_time, ..AutoscalerStatus::default() };
        match self.caches.fleets.get(&fleet_key(&autoscaler)) {
            Some(fleet) if fleet.is_deleting() => return Ok(()),
            Some(fleet) => self.scale(&autoscaler, &fleet, &mut status).await?,
            None => {
                self.events.warning(&*autoscaler, "FailedGetFleet", format!("No Fleet is named {}", spec.fleet_name))
            }
        }
        if let Some(patch) = status_patch(&*autoscaler, autoscaler.status.as_ref(), &status) {
            self.caches.autoscalers.patch_status(key, &patch).await?;
        }
        Ok(())
    }
}

impl Controller {
    async fn scale(
        &self,
        autoscaler: &FleetAutoscaler,
        fleet: &Fleet,
        status: &mut AutoscalerStatus,
    ) -> Result<(), Retry> {
        let totals = fleet.status.clone().unwrap_or_default().totals;
        let Decision { replicas, is_limited } = match autoscale::decide(&autoscaler.spec.policy, &totals) {
            Ok(decision) => decision,
            Err(error) => {
                let message =
                    format!("Error calculating desired fleet size on FleetAutoscaler {}: {error}", autoscaler.name());
                self.events.warning(autoscaler, "FleetAutoscaler", message);
                return Ok(());
            }
        };
        let (name, from) = (fleet.name(), fleet.spec.replicas);
        if replicas != from {
            let patch = json!({"metadata": {"uid": fleet.uid()}, "spec": {"replicas": replicas}});
            let scaled = self.caches.fleets.patch(&fleet.key(), &patch).await;
            scaled.inspect_err(|error| self.events.warning(autoscaler, "AutoScalingFleetError", error.to_string()))?;
            self.events.normal(
                autoscaler,
                "AutoScalingFleet",
                format!("Scaling fleet {name} from {from} to {replicas}"),
            );
            status.last_scale_time = Some(Time(Timestamp::now()));
        }
        if is_limited && (replicas != from || !autoscaler.status.as_ref().is_some_and(|old| old.scaling_limited)) {
            self.events.warning(
                autoscaler,
                "ScalingLimited",
                format!("The policy's limits hold fleet {name} at {replicas}"),
            );
        }
        status.current_replicas = totals.replicas;
        status.desired_replicas = replicas;
        status.able_to_scale = true;
        status.scaling_limited = is_limited;
        status.last_applied_policy = format!("{:?}", autoscaler.spec.policy.r#type);
        Ok(())
    }
}
