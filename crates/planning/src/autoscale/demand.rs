//! Requests that found no server, as the Fleets that could serve them see it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stadion_api::{
    allocation::AllocationSpec,
    fleet::Fleet,
    game_server::State,
    json,
    meta::{Object, StringMap},
    names,
    selector::LabelSelector,
};

/// Requests of one shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    pub namespace: String,
    /// Those of their selectors that a new server could meet.
    pub selectors: Vec<LabelSelector>,
    /// What each takes of a counter or a list, where it says so.
    pub seats: BTreeMap<String, i64>,
}

impl Shape {
    /// `None` if no new server could help it.
    pub fn of(namespace: &str, request: &AllocationSpec) -> Option<Self> {
        let for_ready = request.selectors_in_order().filter(|selector| selector.game_server_state == State::Ready);
        let selectors: Vec<_> = for_ready.map(|selector| of_template(&selector.labels)).collect();
        let increments = request.counters.iter().filter(|(_, wish)| wish.action.as_deref() == Some("Increment"));
        let counters = increments.map(|(key, wish)| (key.clone(), wish.amount.unwrap_or_default()));
        let lists = request.lists.iter().map(|(key, wish)| (key.clone(), wish.add_values.len() as i64));
        let seats = counters.chain(lists).collect();
        (!selectors.is_empty()).then(|| Self { namespace: namespace.into(), selectors, seats })
    }
}

/// Leaves out the labels that games set as they run, unless that would match every Fleet.
fn of_template(selector: &LabelSelector) -> LabelSelector {
    let mut rest = selector.clone();
    rest.match_labels.retain(|key, _| !key.starts_with(names::SDK_PREFIX));
    rest.match_expressions.retain(|rule| !rule.key.starts_with(names::SDK_PREFIX));
    if rest == LabelSelector::default() { selector.clone() } else { rest }
}

/// Each shape that lately found no server, with how many such requests wait now.
pub type Unmet = [(Shape, u32)];

/// The Fleet as its policy should see it, with waiting requests as if they had been served.
pub struct Pressed {
    pub fleet: Fleet,
    pub waiting: i32,
    /// A request that it could serve waits, or was lately turned away.
    pub is_asked_for: bool,
}

pub fn press(fleet: &Fleet, unmet: &Unmet) -> Pressed {
    let mut labels: StringMap = json::decode(&fleet.spec.template["metadata"]["labels"]).unwrap_or_default();
    labels.insert(names::FLEET_LABEL.into(), fleet.name().into());
    let could_serve = |shape: &Shape| {
        shape.namespace == fleet.namespace() && shape.selectors.iter().any(|selector| selector.matches(&labels))
    };
    let mut pressed = Pressed { fleet: fleet.clone(), waiting: 0, is_asked_for: false };
    for (shape, count) in unmet.iter().filter(|(shape, _)| could_serve(shape)) {
        let count = i32::try_from(*count).unwrap_or(i32::MAX);
        (pressed.waiting, pressed.is_asked_for) = (pressed.waiting.saturating_add(count), true);
        let Some(status) = &mut pressed.fleet.status else { continue };
        let totals = &mut status.totals;
        totals.allocated_replicas = totals.allocated_replicas.saturating_add(count);
        for (key, room) in totals.counters.iter_mut().chain(&mut totals.lists) {
            let seats = shape.seats.get(key).copied().unwrap_or(1).saturating_mul(count.into());
            room.count = room.count.saturating_add(seats);
            room.allocated_count = room.allocated_count.saturating_add(seats);
        }
    }
    pressed
}
