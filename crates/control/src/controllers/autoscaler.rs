//! Sets each autoscaled Fleet's size: on a timer, and at once when its demand changes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use stadion_api::{
    autoscaler::{AutoscalerStatus, FleetAutoscaler, Policy, PolicyType},
    events::Recorder,
    fleet::{Fleet, Totals},
    game_server::GameServer,
    gates::Gates,
    meta::{Key, Object, Time},
    names,
};
use stadion_planning::{
    autoscale::{self, Decision, Facts, PolicyError, Verdict},
    order::{self, NodeLoads},
};
use tokio::task::JoinSet;

use super::status_patch;
use crate::{
    Caches, Settings,
    advisers::{self, Advisers},
    cache::Groups,
    queue::{Queue, Reconciler, Retry},
};

/// Seats change hands far more often than servers do, so their changes gather for this long.
const SEAT_PACE: Duration = Duration::from_millis(250);
const FAILURE_PAUSE: Duration = Duration::from_secs(3);

struct Controller {
    caches: Arc<Caches>,
    queue: Queue,
    events: Recorder,
    gates: Gates,
    servers_by_fleet: Groups,
    nodes: Arc<Mutex<NodeLoads>>,
    /// Each with the version of the autoscaler whose spec it serves.
    advisers: Mutex<HashMap<Key, (Arc<FleetAutoscaler>, Advisers)>>,
}

/// The policy that gave a size, and the Fleet as it was judged.
struct Applied {
    name: String,
    decision: Decision,
    fleet: Arc<Fleet>,
}

fn fleet_key(autoscaler: &FleetAutoscaler) -> Key {
    Key::new(autoscaler.namespace(), &autoscaler.spec.fleet_name)
}

fn has_same_spec(left: &FleetAutoscaler, right: &FleetAutoscaler) -> bool {
    left.uid() == right.uid() && left.spec == right.spec
}

fn totals(fleet: &Fleet) -> Option<&Totals> {
    fleet.status.as_ref().map(|status| &status.totals)
}

pub fn start(caches: &Arc<Caches>, settings: &Settings, events: &Recorder, tasks: &mut JoinSet<()>) {
    let of_fleet = |server: &GameServer| Some(Key::new(server.namespace(), server.label(names::FLEET_LABEL)?));
    let controller = Controller {
        caches: caches.clone(),
        queue: Queue::default(),
        events: events.with_source("fleetautoscaler-controller"),
        gates: settings.pods.gates,
        servers_by_fleet: caches.servers.group_by(of_fleet),
        nodes: Arc::default(),
        advisers: Mutex::default(),
    };
    let nodes = controller.nodes.clone();
    caches.servers.subscribe(move |_, old, new| nodes.lock().replace(old.map(|old| &**old), new.map(|new| &**new)));
    let queue = controller.queue.clone();
    caches.autoscalers.subscribe(move |key, old, new| {
        if !old.zip(new).is_some_and(|(old, new)| has_same_spec(old, new)) {
            queue.add(key);
        }
    });
    follow_fleets(caches, controller.queue.clone());
    // No limit on workers: those that wait for a slow webhook must not hold up the others.
    tasks.spawn(controller.queue.clone().run(controller, usize::MAX));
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
        let Some(autoscaler) = self.caches.autoscalers.get(key).filter(|found| !found.is_deleting()) else {
            self.advisers.lock().remove(key);
            return Ok(());
        };
        let mut pause = Duration::from_secs(autoscaler.spec.sync.fixed_interval.seconds.max(1).into());
        let last_scale_time = autoscaler.status.as_ref().and_then(|status| status.last_scale_time.clone());
        let mut status = AutoscalerStatus { last_scale_time, ..AutoscalerStatus::default() };
        let outcome = self.evaluate(&autoscaler).await;

        // A webhook may have taken seconds, and its answer is no use to a policy that has changed since.
        let Some(autoscaler) = self.caches.autoscalers.get(key).filter(|now| has_same_spec(now, &autoscaler)) else {
            return Ok(());
        };
        if matches!(outcome, Some(Err(_))) {
            pause = pause.min(FAILURE_PAUSE);
        }
        self.queue.add_after(key, pause);
        match outcome {
            _ if self.caches.fleets.get(&fleet_key(&autoscaler)).is_some_and(|fleet| fleet.is_deleting()) => {
                return Ok(());
            }
            Some(Ok(applied)) => self.scale(&autoscaler, applied, &mut status).await?,
            Some(Err(reason)) => self.report_failure(&autoscaler, &reason),
            None => {
                let message = format!("No Fleet is named {}", autoscaler.spec.fleet_name);
                self.events.warning(&*autoscaler, "FailedGetFleet", message);
            }
        }
        if let Some(patch) = status_patch(&*autoscaler, autoscaler.status.as_ref(), &status) {
            self.caches.autoscalers.patch_status(key, &patch).await?;
        }
        Ok(())
    }
}

impl Controller {
    /// `None` if there is no Fleet to scale.
    async fn evaluate(&self, autoscaler: &Arc<FleetAutoscaler>) -> Option<Result<Applied, String>> {
        let kept = self.advisers.lock().remove(&autoscaler.key());
        let mut advisers =
            kept.filter(|(old, _)| has_same_spec(old, autoscaler)).map(|(_, kept)| kept).unwrap_or_default();
        let first_that_works = async {
            let mut failures = Vec::new();
            for (position, (name, policy)) in
                autoscale::attempts(&autoscaler.spec.policy, self.gates).into_iter().enumerate()
            {
                let fleet = self.caches.fleets.get(&fleet_key(autoscaler)).filter(|fleet| !fleet.is_deleting())?;
                match self.try_policy(policy, &fleet, &mut advisers, position).await {
                    Ok(decision) => return Some(Ok(Applied { name, decision, fleet })),
                    Err(reason) => failures.push(format!("{name}: {reason}")),
                }
            }
            Some(Err(failures.join("; ")))
        };
        let outcome = first_that_works.await;
        self.advisers.lock().insert(autoscaler.key(), (autoscaler.clone(), advisers));
        outcome
    }

    async fn try_policy(
        &self,
        policy: &Policy,
        fleet: &Fleet,
        advisers: &mut Advisers,
        position: usize,
    ) -> Result<Decision, String> {
        let review = || advisers::review(fleet, self.gates);
        let advice = match self.judge(policy, fleet).map_err(|error| error.to_string())? {
            Verdict::Size(decision) => return Ok(decision),
            Verdict::Webhook(endpoint) => advisers.ask_webhook(position, endpoint, review()).await?,
            Verdict::Wasm(plugin) => advisers.ask_plugin(position, plugin, review()).await?,
        };
        let replicas = advice.or(totals(fleet).map(|totals| totals.replicas)).unwrap_or(fleet.spec.replicas);
        Ok(Decision { replicas, is_limited: false })
    }

    fn judge<'a>(&self, policy: &'a Policy, fleet: &Fleet) -> Result<Verdict<'a>, PolicyError> {
        let idle_servers = || {
            let servers = self.servers_by_fleet.members(&fleet.key()).into_iter();
            let servers = servers.filter_map(|key| self.caches.servers.get(&key));
            let idle: Vec<_> =
                servers.filter(|server| !server.is_leaving() && !server.status.state.is_in_use()).collect();
            order::first_to_remove(
                idle.iter(),
                idle.len(),
                fleet.spec.scheduling,
                &fleet.spec.priorities,
                &self.nodes.lock(),
            )
        };
        autoscale::judge(
            policy,
            &Facts { fleet, gates: self.gates, now: Timestamp::now(), idle_servers: &idle_servers },
        )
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
        let Applied { name: policy, decision: Decision { replicas, is_limited }, fleet } = applied;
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
            status.last_scale_time = Some(Time(Timestamp::now()));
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
