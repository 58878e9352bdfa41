//! Finds the autoscalers that a change in unmet demand concerns.

use stadion_api::meta::Object;
use stadion_planning::autoscale::demand::{self, Unmet};

use super::{fleet_key, options};
use crate::{Caches, queue::Queue};

pub fn wake_for_demand(caches: &Caches, queue: &Queue, change: [&Unmet; 2]) {
    for autoscaler in caches.autoscalers.all() {
        let Some(fleet) = caches.fleets.get(&fleet_key(&autoscaler)) else { continue };
        let [before, after] = change.map(|unmet| demand::press(&fleet, unmet));
        let may_sleep = options(&autoscaler).idle_to_zero.is_some();
        if before.waiting != after.waiting || (may_sleep && before.is_asked_for != after.is_asked_for) {
            queue.add(&autoscaler.key());
        }
    }
}
