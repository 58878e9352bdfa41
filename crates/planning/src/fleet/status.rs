//! A Fleet's status, summed up from its sets.

use std::sync::Arc;

use jiff::Timestamp;
use stadion_api::{
    fleet::{Fleet, FleetStatus, GameServerSet},
    gates::FeatureGates,
    meta::Object,
    names,
};

use crate::{autoscale::size::FleetSize, fleet::progress, set::totals};

/// The status that the Fleet should have.
///
/// `new_allocations` counts the servers that became Allocated and are not yet in the stored status.
pub fn compute(
    fleet: &Fleet,
    size: FleetSize,
    sets: Vec<Arc<GameServerSet>>,
    new_allocations: i64,
    gates: FeatureGates,
    now: Timestamp,
) -> FleetStatus {
    let stored_allocations = fleet.status.as_ref().map_or(0, |status| status.allocations);
    FleetStatus {
        progress: progress::compute(fleet, size, sets.clone(), gates, now),
        totals: totals::sum_sets(sets.iter().map(|set| &set.status.totals)),
        allocations: stored_allocations.saturating_add(new_allocations),
        label_selector: format!("{}={}", names::FLEET_LABEL, fleet.name()),
    }
}

/// Whether `status` differs from the Fleet's stored one in nothing but its count of allocations.
pub fn changes_only_allocations(fleet: &Fleet, status: &FleetStatus) -> bool {
    fleet.status.as_ref().is_some_and(|stored| {
        let with_stored_count = FleetStatus {
            allocations: stored.allocations,
            ..status.clone()
        };
        with_stored_count == *stored
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set_with_replicas(replicas: i32) -> Arc<GameServerSet> {
        let mut set = GameServerSet::default();
        set.status.totals.replicas = replicas;
        Arc::new(set)
    }

    #[test]
    fn a_change_of_the_totals_is_more_than_a_change_of_the_allocations() {
        let fleet = json!({"metadata": {"name": "arena"}, "status": {"allocations": 40}});
        let fleet: Fleet = serde_json::from_value(fleet).unwrap();
        let mut status = fleet.status.clone().unwrap();

        status.allocations += 1;
        assert!(changes_only_allocations(&fleet, &status));

        status.totals.replicas += 1;
        assert!(!changes_only_allocations(&fleet, &status));
    }

    #[test]
    fn the_status_sums_the_sets_and_adds_to_the_stored_allocations() {
        let fleet = json!({"metadata": {"name": "arena"}, "status": {"allocations": 40}});
        let fleet = serde_json::from_value(fleet).unwrap();
        let sets = vec![set_with_replicas(2), set_with_replicas(3)];
        let new_allocations = 2;

        let size = FleetSize::default();
        let gates = FeatureGates::default();
        let status = compute(
            &fleet,
            size,
            sets,
            new_allocations,
            gates,
            Timestamp::UNIX_EPOCH,
        );
        assert_eq!(status.totals.replicas, 5);
        assert_eq!(status.allocations, 42);
        assert_eq!(status.label_selector, "agones.dev/fleet=arena");
    }
}
