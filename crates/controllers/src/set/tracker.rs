//! What the set controller keeps in memory between reconciles.
//!
//! Each change of a server updates its set's running totals here, so that a reconcile need not
//! count the set's servers.

use std::{sync::Arc, time::Duration};

use stadion_api::{
    clock,
    fleet::{GameServerSet, SetStatus},
    game_server::{GameServer, State},
    gates::FeatureGates,
    hash::{HashMap, HashSet},
    meta::{Object, ObjectKey},
    pod::Pod,
};
use stadion_planning::{
    game_server::match_outcome::{self, PodState},
    set::{
        self, SetLimits, SetMembers, SetPlan, autoscaler_wait::AutoscalerWait,
        idle_tracker::IdleTracker, match_counter::MatchCounter, order::NodeLoads,
        recreate::RecreateWait, start_tracker::StartTracker,
    },
};
use stadion_runtime::{queue::WorkQueue, rate_limit::RateLimiter};
use tokio::time::Instant;

use super::status_limiter::StatusLimiter;
use crate::metrics;

/// The servers and the state of every set.
#[derive(Default)]
pub(super) struct SetTracker {
    /// The key is the set's uid, so that a new set does not inherit the servers of a namesake.
    members: HashMap<String, SetMembers>,
    node_loads: NodeLoads,
    states: HashMap<ObjectKey, SetState>,
    /// The Pods that are being deleted, whose matches count as neither succeeded nor failed.
    deleting_pods: HashSet<ObjectKey>,
    /// The servers whose match has been counted and plays on. Its game may set the label `failed`
    /// to `false` and back again, which must not count the match again.
    counted_matches: HashSet<ObjectKey>,
    /// Limits the status writes of all sets together.
    shared_status_limiter: RateLimiter,
}

/// What is remembered of one set, apart from its servers.
#[derive(Default)]
pub(super) struct SetState {
    pub starts: StartTracker,
    pub matches: MatchCounter,
    pub idle_servers: IdleTracker,
    /// The set's revision on which a write of its status last met a conflict.
    pub conflicted_revision: Option<u64>,
    /// The names of servers whose creation may have succeeded unseen. They are used again first.
    pub unconfirmed_names: Vec<String>,
    pub recreate_wait: RecreateWait,
    autoscaler_wait: AutoscalerWait,
    pub status_limiter: StatusLimiter,
}

impl SetTracker {
    pub fn state_mut(&mut self, set_key: ObjectKey) -> &mut SetState {
        self.states.entry(set_key).or_default()
    }

    /// Forgets the state of a deleted set. Its members are forgotten as each of them goes.
    pub fn forget(&mut self, set_key: &ObjectKey) {
        self.states.remove(set_key);
    }

    /// Takes in a change of a server, and queues the sets that it was and is a member of.
    /// `earliest_revision` is the lowest at which `old` can have been replaced.
    pub fn observe_server(
        &mut self,
        key: &ObjectKey,
        old: Option<&Arc<GameServer>>,
        new: Option<&Arc<GameServer>>,
        earliest_revision: u64,
        queue: &WorkQueue,
    ) {
        self.node_loads
            .update(old.map(Arc::as_ref), new.map(Arc::as_ref));

        if let Some(old) = old
            && let Some((set_name, set_uid)) = set::owning_set(old)
        {
            queue.add(&ObjectKey::new(key.namespace(), set_name));
            self.remove_member(set_uid, key);
        }

        if let Some(new) = new
            && let Some((set_name, set_uid)) = set::owning_set(new)
        {
            let set_key = ObjectKey::new(key.namespace(), set_name);
            let members = self.members.entry(set_uid.into()).or_default();
            members.insert(new.clone());
            if old.is_some_and(|old| old.status.state.is_starting()) {
                let state = self.state_mut(set_key.clone());
                state.starts.observe(new, clock::now());
            }
            if let Some(old) = old {
                self.count_match(&set_key, old, new, earliest_revision);
                let pod = self.pod_state(key);
                let state = self.state_mut(set_key.clone());
                state.idle_servers.observe(old, new, pod, clock::now());
            }
            queue.add(&set_key);
        }

        if new.is_none_or(|new| new.status.state != State::Allocated) {
            self.counted_matches.remove(key);
        }
    }

    /// Takes in a change of a Pod, or with `None` that it is gone.
    pub fn observe_pod(&mut self, key: &ObjectKey, pod: Option<&Pod>) {
        if pod.is_some_and(Object::is_deleting) {
            self.deleting_pods.insert(key.clone());
        } else {
            self.deleting_pods.remove(key);
        }
    }

    fn pod_state(&self, key: &ObjectKey) -> PodState {
        if self.deleting_pods.contains(key) {
            PodState::Deleting
        } else {
            PodState::Running
        }
    }

    fn count_match(
        &mut self,
        set_key: &ObjectKey,
        old: &GameServer,
        new: &GameServer,
        earliest_revision: u64,
    ) {
        // A restore of the store can put a server back to before its match, which ends no match.
        let is_later_version = old.uid() == new.uid() && new.revision() > old.revision();
        if !is_later_version || ![old.status.state, new.status.state].contains(&State::Allocated) {
            return;
        }
        if !match_outcome::is_outcome_visible(old, new) {
            return;
        }

        let key = new.key();
        if !self.counted_matches.contains(&key)
            && let Some(result) = match_outcome::decide(old, new, self.pod_state(&key))
        {
            self.counted_matches.insert(key);
            metrics::record_match(new, result.outcome);
            let state = self.state_mut(set_key.clone());
            state
                .matches
                .record(new, earliest_revision..=new.revision(), result);
        }
    }

    /// See [`SetMembers::has_live_server`].
    pub fn has_live_server(&self, set: &GameServerSet) -> bool {
        let members = self.members.get(set.uid());
        members.is_some_and(SetMembers::has_live_server)
    }

    pub fn servers_of(&self, set: &GameServerSet) -> Vec<Arc<GameServer>> {
        let members = self.members.get(set.uid()).into_iter();
        members.flat_map(SetMembers::servers).cloned().collect()
    }

    /// See [`SetMembers::mark_removal_unconfirmed`].
    pub fn mark_removal_unconfirmed(&mut self, set: &GameServerSet, server: &GameServer) {
        if let Some(members) = self.members.get_mut(set.uid()) {
            members.mark_removal_unconfirmed(server);
        }
    }

    fn remove_member(&mut self, set_uid: &str, server_key: &ObjectKey) {
        if let Some(members) = self.members.get_mut(set_uid) {
            members.remove(server_key);
            if members.is_empty() {
                self.members.remove(set_uid);
            }
        }
    }

    /// Plans one reconcile of the set.
    ///
    /// While servers are held back for the autoscaler, the set is queued for the end of that wait.
    /// Once the wait is over, they are added to the plan's `create`.
    pub fn plan(&mut self, set: &GameServerSet, limits: SetLimits, queue: &WorkQueue) -> SetPlan {
        let state = self.states.entry(set.key()).or_default();
        let no_members = SetMembers::default();
        let members = self.members.get(set.uid()).unwrap_or(&no_members);
        let backoff = state.starts.backoff();
        let mut plan = set::plan(
            set,
            members,
            &self.node_loads,
            backoff,
            limits,
            clock::now(),
        );

        if plan.create_unless_scaled_down == 0 {
            state.autoscaler_wait.reset();
            return plan;
        }
        match state
            .autoscaler_wait
            .remaining(set, Instant::now().into_std())
        {
            Duration::ZERO => plan.create += plan.create_unless_scaled_down,
            remaining => queue.add_after(&set.key(), remaining),
        }
        plan
    }

    /// Permits one write of the set's status, or fails with the time until it may be tried again.
    pub fn try_acquire_status_write(&mut self, set_key: &ObjectKey) -> Result<(), Duration> {
        let state = self.states.entry(set_key.clone()).or_default();
        state
            .status_limiter
            .try_acquire(&mut self.shared_status_limiter)
    }

    /// The status that the set should have.
    pub fn next_status(&mut self, set: &GameServerSet, gates: FeatureGates) -> SetStatus {
        let no_members = SetMembers::default();
        let members = self.members.get(set.uid()).unwrap_or(&no_members);
        let mut status = members.status(set, gates, clock::now());

        let state = self.state_mut(set.key());
        status.startup = state.starts.status(status.startup);
        status.matches = state.matches.next_status(set, clock::now());
        status.idle_failures = state.idle_servers.next_status(set, clock::now());
        status
    }
}
