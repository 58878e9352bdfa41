//! Sets each autoscaled Fleet's size: on a timer, and at once when its demand changes.

mod evaluate;
mod start_ups;
mod wake;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use stadion_api::{
    autoscaler::{AutoscalerStatus, FleetAutoscaler, PolicyType},
    clock,
    events::Recorder,
    fleet::{Fleet, Totals},
    hash::HashMap,
    meta::{Key, Object, Time},
    options::{AutoscalerOptions, Options},
    tasks::Tasks,
};
use stadion_planning::autoscale::{
    self, Decision,
    tuning::{self, Tuner},
};
use tokio::time::Instant;

use self::{
    evaluate::{Applied, Evaluator, Outcome},
    wake::wake_for_demand,
};
use super::status_patch;
use crate::{
    Caches, Settings,
    advisers::Advisers,
    demand::Demand,
    queue::{Queue, Reconciler, Retry},
    slips::Slips,
};

/// Seats change hands far more often than servers do, so their changes gather for this long.
const SEAT_PACE: Duration = Duration::from_millis(250);
const QUICK_RETRIES: u32 = 5;
const QUICK_RETRY: Duration = Duration::from_millis(200);
const SLOW_RETRY: Duration = Duration::from_secs(3);

struct Controller {
    caches: Arc<Caches>,
    queue: Queue,
    events: Recorder,
    evaluator: Evaluator,
    /// Each with the version of the autoscaler whose spec it is about.
    notes: Mutex<HashMap<Key, (Arc<FleetAutoscaler>, Notes)>>,
}

/// What is remembered of an autoscaler until its spec changes.
struct Notes {
    advisers: Advisers,
    tuner: Tuner,
    next_sync: Option<Instant>,
    failures: u32,
}

impl Notes {
    fn new(autoscaler: &FleetAutoscaler) -> Self {
        let is_asleep = autoscaler.status.as_ref().is_some_and(|status| status.last_applied_policy == tuning::ASLEEP);
        let tuner = Tuner::new(options(autoscaler), is_asleep, clock::now());
        Self { advisers: Advisers::default(), tuner, next_sync: None, failures: 0 }
    }
}

fn options(autoscaler: &FleetAutoscaler) -> AutoscalerOptions {
    AutoscalerOptions::of(autoscaler.annotations())
}

fn fleet_key(autoscaler: &FleetAutoscaler) -> Key {
    Key::new(autoscaler.namespace(), &autoscaler.spec.fleet_name)
}

fn has_same_spec(left: &FleetAutoscaler, right: &FleetAutoscaler) -> bool {
    left.uid() == right.uid() && left.spec == right.spec && options(left) == options(right)
}

fn totals(fleet: &Fleet) -> Option<&Totals> {
    fleet.status.as_ref().map(|status| &status.totals)
}

pub fn start(caches: &Arc<Caches>, settings: &Settings, slips: Slips, events: &Recorder, tasks: &mut Tasks) {
    let demand = Demand::default();
    let controller = Controller {
        caches: caches.clone(),
        queue: Queue::default(),
        events: events.with_source("fleetautoscaler-controller"),
        evaluator: Evaluator::new(caches, settings.pods.gates, demand.clone()),
        notes: Mutex::default(),
    };
    let queue = controller.queue.clone();
    caches.autoscalers.subscribe(move |key, old, new| {
        if !old.zip(new).is_some_and(|(old, new)| has_same_spec(old, new)) {
            queue.add(key);
        }
    });
    follow_fleets(caches, controller.queue.clone());
    let (known, queue) = (caches.clone(), controller.queue.clone());
    tasks.spawn(
        "watch of unmet demand",
        demand.follow(slips, move |before, after| wake_for_demand(&known, &queue, [before, after])),
    );
    // No limit on workers: those that wait for a slow webhook must not hold up the others.
    controller.queue.clone().start(controller, usize::MAX, tasks);
}

fn follow_fleets(caches: &Caches, queue: Queue) {
    let all = caches.autoscalers.group_by(|autoscaler| Some(fleet_key(autoscaler)));
    let eager =
        caches.autoscalers.group_by(|found| (!autoscale::asks_outside(&found.spec.policy)).then(|| fleet_key(found)));
    caches.fleets.subscribe(move |key, old, new| {
        let seats = |totals: &Totals| -> Vec<_> {
            totals.counters.values().chain(totals.lists.values()).map(|room| room.allocated_count).collect()
        };
        match [old, new].map(|version| version.map(|fleet| totals(fleet))) {
            [Some(Some(old)), Some(Some(new))] if old.allocated_replicas != new.allocated_replicas => {
                eager.members(key).iter().for_each(|key| queue.add(key));
            }
            [Some(Some(old)), Some(Some(new))] if seats(old) != seats(new) => {
                eager.members(key).iter().for_each(|key| queue.add_after(key, SEAT_PACE));
            }
            [Some(Some(_)), Some(Some(_))] | [Some(None), Some(None)] => {}
            _ => all.members(key).iter().for_each(|key| queue.add(key)),
        }
    });
}

impl Reconciler for Controller {
    const NAME: &str = "autoscaling.agones.dev.FleetAutoscalerController";
    const PACE: Duration = Duration::from_millis(10);

    async fn reconcile(&self, key: &Key) -> Result<(), Retry> {
        let kept = self.notes.lock().remove(key);
        let Some(judged) = self.caches.autoscalers.get(key).filter(|found| !found.is_deleting()) else { return Ok(()) };
        let mut notes =
            kept.filter(|(old, _)| has_same_spec(old, &judged)).map_or_else(|| Notes::new(&judged), |(_, notes)| notes);
        let later_sync = notes.next_sync.filter(|at| *at > Instant::now());
        let outcome =
            self.evaluator.evaluate(&judged, &mut notes.advisers, &mut notes.tuner, later_sync.is_some()).await;

        let interval = Duration::from_secs(judged.spec.sync.fixed_interval.seconds.max(1).into());
        notes.failures = if let Outcome::Failed(_) = outcome { notes.failures.saturating_add(1) } else { 0 };
        let mut next_sync = match notes.failures {
            0 => later_sync.unwrap_or(Instant::now() + interval),
            1..=QUICK_RETRIES => Instant::now() + QUICK_RETRY,
            _ => Instant::now() + SLOW_RETRY.min(interval),
        };
        if let Outcome::Applied(Applied { look_again_at: Some(at), .. }) = &outcome {
            next_sync = next_sync.min(Instant::now() + at.duration_since(clock::now()).try_into().unwrap_or_default());
        }
        self.queue.add_after(key, next_sync.saturating_duration_since(Instant::now()));
        notes.next_sync = matches!(outcome, Outcome::Applied(_) | Outcome::NotYet).then_some(next_sync);
        // A webhook may have taken seconds, and its answer is no use to a policy that has changed since.
        let Some(autoscaler) = self.caches.autoscalers.get(key).filter(|now| has_same_spec(now, &judged)) else {
            return Ok(());
        };
        let acted = self.act(&autoscaler, outcome).await;
        notes.next_sync.take_if(|_| acted.is_err());
        self.notes.lock().insert(key.clone(), (autoscaler, notes));
        acted
    }
}

impl Controller {
    async fn act(&self, autoscaler: &FleetAutoscaler, outcome: Outcome) -> Result<(), Retry> {
        let last_scale_time = autoscaler.status.as_ref().and_then(|status| status.last_scale_time.clone());
        let mut status = AutoscalerStatus { last_scale_time, ..AutoscalerStatus::default() };
        match outcome {
            _ if self.caches.fleets.get(&fleet_key(autoscaler)).is_some_and(|fleet| fleet.is_deleting()) => {
                return Ok(());
            }
            Outcome::NotYet => return Ok(()),
            Outcome::Applied(applied) => self.scale(autoscaler, applied, &mut status).await?,
            Outcome::Failed(reason) => self.report_failure(autoscaler, &reason),
            Outcome::NoFleet => {
                self.events.warning(
                    autoscaler,
                    "FailedGetFleet",
                    format!("No Fleet is named {}", autoscaler.spec.fleet_name),
                );
            }
        }
        if let Some(patch) = status_patch(autoscaler, autoscaler.status.as_ref(), &status) {
            self.caches.autoscalers.patch_status(&autoscaler.key(), &patch).await?;
        }
        Ok(())
    }

    fn report_failure(&self, autoscaler: &FleetAutoscaler, reason: &str) {
        let message =
            format!("Error calculating desired fleet size on FleetAutoscaler {}: {reason}", autoscaler.name());
        self.events.warning(autoscaler, "FleetAutoscaler", message);
        if autoscaler.spec.policy.r#type == PolicyType::Chain {
            self.events.warning(autoscaler, "ChainPolicy", "No entry of the chain applies");
        }
    }

    async fn scale(
        &self,
        autoscaler: &FleetAutoscaler,
        applied: Applied,
        status: &mut AutoscalerStatus,
    ) -> Result<(), Retry> {
        let Applied { name: policy, decision: Decision { replicas, is_limited }, fleet, .. } = applied;
        let (name, from, old) = (fleet.name(), fleet.spec.replicas, autoscaler.status.clone().unwrap_or_default());
        if replicas != from {
            let patch = json!({"metadata": {"uid": fleet.uid()}, "spec": {"replicas": replicas}});
            let scaled = self.caches.fleets.patch(&fleet.key(), &patch).await;
            scaled.inspect_err(|error| self.events.warning(autoscaler, "AutoScalingFleetError", error.to_string()))?;
            self.events.normal(
                autoscaler,
                "AutoScalingFleet",
                format!("Scaling fleet {name} from {from} to {replicas}"),
            );
            status.last_scale_time = Some(Time(clock::now()));
        }
        if is_limited && (replicas != from || !old.scaling_limited) {
            self.events.warning(
                autoscaler,
                "ScalingLimited",
                format!("The policy's limits hold fleet {name} at {replicas}"),
            );
        }
        if autoscaler.spec.policy.r#type == PolicyType::Chain && old.last_applied_policy != policy {
            self.events.normal(autoscaler, "ChainPolicy", format!("Now applying {policy}"));
        }
        status.current_replicas = totals(&fleet).map_or(0, |totals| totals.replicas);
        status.desired_replicas = replicas;
        status.able_to_scale = true;
        status.scaling_limited = is_limited;
        status.last_applied_policy = policy;
        Ok(())
    }
}
