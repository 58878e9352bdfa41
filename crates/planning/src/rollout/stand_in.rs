//! Which old set serves while the current one cannot, and with how many idle servers.

use std::{cmp::Reverse, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use stadion_api::{
    fleet::{GameServerSet, Starts},
    meta::Object,
};

use super::Counts;

/// How long a Fleet of one goes without its old server so that a new one can have its place. It covers a Pod's
/// default grace period and the scheduler's back-off.
const MAKE_ROOM_FOR: SignedDuration = SignedDuration::from_secs(45);

/// Whether the set's build has been seen to start. `last_working` is the name in the Fleet's status.
pub fn has_worked(set: &GameServerSet, last_working: &str) -> bool {
    let counts = Counts::of(set);
    counts.ready > 0 || counts.in_use > 0 || set.name() == last_working
}

/// Whether the set has Ready servers, or can be expected to make more. Under load, each is taken as soon as it starts.
pub fn is_working(set: &GameServerSet, last_working: &str) -> bool {
    set.status.totals.ready_replicas > 0 || (has_worked(set, last_working) && !set.status.starts.is_failing)
}

/// The position of the old set that is most likely to give Ready servers. `old` is sorted from newest to oldest.
///
/// The newest is not always the last that worked: `rollout undo` goes back to an older set.
pub fn choose(old: &[Arc<GameServerSet>], last_working: &str) -> Option<usize> {
    let is_still_starting = |set: &GameServerSet| set.spec.replicas > 0 && !set.status.starts.is_failing;
    let candidates = old.iter().enumerate().filter(|(_, set)| has_worked(set, last_working) || is_still_starting(set));
    let best = candidates.max_by_key(|(position, set)| {
        (is_working(set, last_working), has_worked(set, last_working), set.name() == last_working, Reverse(*position))
    });
    best.map(|(position, _)| position)
}

pub struct Need {
    /// The Fleet's size.
    pub size: i64,
    /// The part of that size which is not in use.
    pub idle: i64,
    /// `idle` less `maxUnavailable`.
    pub min_ready: i64,
}

/// How many idle servers the old sets keep, and until when if time alone ends that. `starts` is the current set's.
///
/// The old sets leave `maxUnavailable` places free, as the new servers may have nowhere else to run. They take those
/// back once the new build has had its room and failed. They keep their last idle server, unless it is the Fleet's only
/// server and the new one is waiting for its place, as with a Static port on one node.
pub fn idle_servers(need: &Need, starts: &Starts, now: Timestamp) -> (i64, Option<Timestamp>) {
    let at_least_one = need.min_ready.max(1).min(need.idle);
    let Some(since) = &starts.waiting_for_room_since else {
        return (if starts.is_failing { need.idle } else { at_least_one }, None);
    };
    match since.0.checked_add(MAKE_ROOM_FOR) {
        Ok(until) if need.size == 1 && now < until => (0, Some(until)),
        _ => (at_least_one, None),
    }
}
