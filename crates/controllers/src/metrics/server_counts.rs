//! Running counts of the servers on each node and in each Fleet.
//!
//! Counting a large cache afresh would keep a thread busy for long enough to delay allocations.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use stadion_api::{
    game_server::{GameServer, State},
    meta::{Object, ObjectKey},
};

use super::servers::fleet_name;
use crate::caches::Caches;

/// How many servers are in each state, indexed by `State as usize`.
pub(super) type StateCounts = [u32; State::ALL.len()];

/// Neither map has an entry without servers.
#[derive(Clone, Default)]
pub(super) struct ServerCounts {
    pub by_node: BTreeMap<String, u32>,
    /// The name in each key is the value of the label `fleet_name`.
    pub by_fleet: BTreeMap<ObjectKey, StateCounts>,
    /// How many servers track their players.
    pub with_players: u32,
}

impl ServerCounts {
    /// Returns counts that follow the cache of servers. No cache may be called under their lock.
    pub fn subscribe(caches: &Caches) -> Arc<Mutex<Self>> {
        let counts = Arc::new(Mutex::new(Self::default()));
        let updated = counts.clone();
        caches.servers.subscribe(move |_, old, new| {
            let mut counts = updated.lock();
            if let Some(new) = new {
                counts.add(new, 1);
            }
            if let Some(old) = old {
                counts.add(old, -1);
            }
        });
        counts
    }

    fn add(&mut self, server: &GameServer, change: i32) {
        let node = &server.status.node_name;
        let on_node = self.by_node.entry(node.clone()).or_default();
        *on_node = on_node.saturating_add_signed(change);
        if *on_node == 0 {
            self.by_node.remove(node);
        }

        let fleet = ObjectKey::new(server.namespace(), fleet_name(server));
        let in_fleet = self.by_fleet.entry(fleet.clone()).or_default();
        let in_state = &mut in_fleet[server.status.state as usize];
        *in_state = in_state.saturating_add_signed(change);
        if *in_fleet == StateCounts::default() {
            self.by_fleet.remove(&fleet);
        }

        if server.status.players.is_some() {
            self.with_players = self.with_players.saturating_add_signed(change);
        }
    }
}
