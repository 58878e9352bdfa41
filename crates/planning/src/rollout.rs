//! How a Fleet divides its replicas between its current set and older ones.

use std::sync::Arc;

use serde_json::{Value, json};
use stadion_api::{
    fleet::{Fleet, GameServerSet, IntOrString, SetSpec, StrategyType, percentage},
    meta::Object,
    names,
};

use crate::set::child_metadata;

#[derive(Debug)]
pub struct Rollout {
    /// The set that has the Fleet's template, unless it must still be made.
    pub active: Option<Arc<GameServerSet>>,
    pub active_replicas: i32,
    /// Every other set, oldest first, with the size that it should have.
    pub old: Vec<(Arc<GameServerSet>, i32)>,
}

/// One set's numbers, wide enough to add without overflow.
#[derive(Clone, Copy, Default)]
struct Size {
    wanted: i64,
    present: i64,
    ready: i64,
    allocated: i64,
    in_use: i64,
    leaving: i64,
}

impl Size {
    fn of(set: &GameServerSet) -> Self {
        let totals = &set.status.totals;
        Self {
            wanted: set.spec.replicas.into(),
            present: totals.replicas.into(),
            ready: totals.ready_replicas.into(),
            allocated: totals.allocated_replicas.into(),
            in_use: i64::from(totals.allocated_replicas) + i64::from(totals.reserved_replicas),
            leaving: set.status.shutdown_replicas.into(),
        }
    }

    /// Whether the set has done what it was last told. It never removes servers in use.
    fn is_settled(self) -> bool {
        self.present == self.wanted.max(self.in_use)
    }
}

pub fn plan(fleet: &Fleet, mut sets: Vec<Arc<GameServerSet>>) -> Rollout {
    sets.retain(|set| !set.is_deleting());
    sets.sort_by(|left, right| (left.created(), left.name()).cmp(&(right.created(), right.name())));
    let active = sets.iter().position(|set| set.spec.template == fleet.spec.template).map(|index| sets.remove(index));
    let current = active.as_deref().map(Size::of).unwrap_or_default();
    let mut old: Vec<_> = sets.iter().map(|set| Size::of(set)).collect();
    let total = |measure: fn(&Size) -> i64| old.iter().map(measure).sum::<i64>();

    let desired = i64::from(fleet.spec.replicas);
    let room = (desired - total(|set| set.allocated)).max(0);
    let steps = &fleet.spec.strategy.rolling_update;
    let active_replicas = if total(|set| set.wanted) == 0 {
        (desired - total(|set| set.in_use)).max(0)
    } else if desired == 0 || fleet.spec.strategy.r#type == Some(StrategyType::Recreate) {
        old.iter_mut().for_each(|set| set.wanted = 0);
        room
    } else {
        let surge = share(&steps.max_surge, desired, 99);
        let wanted = if current.wanted >= room || !current.is_settled() {
            current.wanted.min(room)
        } else {
            (current.wanted + surge).min(room).min(desired + surge - total(|set| set.present)).max(current.wanted)
        };
        shrink_old(&mut old, current, desired, &steps.max_unavailable);
        wanted
    };
    let old = sets.into_iter().zip(old).map(|(set, size)| (set, size.wanted as i32)).collect();
    Rollout { active, active_replicas: active_replicas as i32, old }
}

/// A step as a number of servers, at least 1. `rounding` is 99 to round up and 0 to round down.
fn share(step: &IntOrString, of: i64, rounding: i64) -> i64 {
    match step {
        IntOrString::Int(count) => i64::from(*count),
        IntOrString::String(text) => (percentage(text).unwrap_or(25) * of + rounding) / 100,
    }
    .max(1)
}

/// Takes from the old sets as far as the Fleet keeps its floor of Ready servers.
///
/// The floor comes from the Fleet's size. Were it taken from the current Ready count, every cut would lower it.
fn shrink_old(old: &mut [Size], active: Size, desired: i64, max_unavailable: &IntOrString) {
    // The last cut must show in the counts before the next is made from them.
    if old.iter().any(|set| set.present > set.wanted.max(set.in_use)) {
        return;
    }
    let total = |measure: fn(&Size) -> i64| old.iter().map(measure).sum::<i64>();
    let idle = (desired - active.in_use - total(|set| set.in_use)).max(0);
    let floor = (idle - share(max_unavailable, idle, 0)).max(0);
    let mut spare_ready = (active.ready + total(|set| set.ready) - floor).max(0);
    // Old servers that are not Ready go first, but only while the old sets could still refill the floor.
    let mut spare = active.ready + total(|set| (set.wanted - set.in_use).max(0)) - floor;
    if spare < 0 {
        return;
    }
    for set in old.iter_mut() {
        let not_ready = (set.wanted - set.ready - set.in_use).min(spare).max(0);
        let ready =
            if set.is_settled() && set.leaving == 0 { spare_ready.min(set.ready).min(spare - not_ready) } else { 0 };
        spare -= not_ready + ready;
        spare_ready -= ready;
        set.wanted -= not_ready + ready;
        // It holds only matches, which it must not replace when they end.
        if set.wanted <= set.in_use {
            set.wanted = 0;
        }
    }
}

/// What the active set's spec should be. Only a change of template needs a new set.
pub fn set_spec(fleet: &Fleet, replicas: i32) -> SetSpec {
    let spec = &fleet.spec;
    SetSpec {
        replicas,
        allocation_overflow: spec.allocation_overflow.clone(),
        scheduling: spec.scheduling,
        priorities: spec.priorities.clone(),
        template: spec.template.clone(),
    }
}

pub fn new_set(fleet: &Fleet, name: &str, replicas: i32) -> Value {
    let mut set =
        json!({"metadata": child_metadata(fleet, &fleet.spec.template, name), "spec": set_spec(fleet, replicas)});
    set["metadata"]["labels"][names::FLEET_LABEL] = fleet.name().into();
    // The template's finalizers are for its servers. Nothing would remove them from a set.
    stadion_api::json::object_mut(&mut set["metadata"]).remove("finalizers");
    set
}
