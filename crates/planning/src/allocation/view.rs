//! The servers that match one query, kept in the order in which they are handed out.

use std::{cmp::Reverse, collections::BTreeSet};

use indexmap::IndexSet;
use stadion_api::{
    allocation::Selector,
    fleet::Priority,
    game_server::{GameServer, Scheduling},
    hash::HashMap,
    meta::{Key, Object},
};

use crate::order::{self, Load, NodeLoads, Room};

#[derive(PartialEq, Eq, Hash)]
pub struct Query {
    pub namespace: String,
    pub selector: Selector,
    pub scheduling: Scheduling,
    pub priorities: Vec<Priority>,
    /// Servers on draining nodes have views of their own, which are read last.
    pub is_draining: bool,
}

impl Query {
    fn admits(&self, server: &GameServer) -> bool {
        server.namespace() == self.namespace
            && super::matches(&self.selector, server)
            && server.is_draining() == self.is_draining
    }

    /// Where players are heeded, Packed fills the fullest server first.
    fn rooms(&self, server: &GameServer) -> Box<[Room]> {
        let rooms = order::rooms(server, &self.priorities);
        if self.scheduling != Scheduling::Packed || self.selector.players.is_none() {
            return rooms;
        }
        let slots = server.status.players.as_ref().map_or(Room::Lacks, |players| Room::Has(players.available()));
        [slots].into_iter().chain(rooms).collect()
    }

    /// Distributed pays no heed to nodes, so all its servers share one nameless group.
    fn node_of<'a>(&self, server: &'a GameServer) -> &'a str {
        if self.scheduling == Scheduling::Packed { &server.status.node_name } else { "" }
    }
}

pub struct View {
    pool: Pool,
    pub last_used: u64,
}

enum Pool {
    Shuffled(IndexSet<Key>),
    Ranked(Ranking),
}

impl View {
    pub fn new(query: &Query) -> Self {
        let is_random = query.scheduling == Scheduling::Distributed && query.priorities.is_empty();
        let pool = if is_random { Pool::Shuffled(IndexSet::new()) } else { Pool::Ranked(Ranking::default()) };
        Self { pool, last_used: 0 }
    }

    pub fn len(&self) -> usize {
        match &self.pool {
            Pool::Shuffled(keys) => keys.len(),
            Pool::Ranked(ranking) => ranking.len,
        }
    }

    pub fn best(&self, random: &mut fastrand::Rng) -> Option<&Key> {
        match &self.pool {
            Pool::Shuffled(keys) => keys.get_index(random.usize(..keys.len().max(1))),
            Pool::Ranked(ranking) => ranking.leaders.first().map(|(_, (_, key))| key),
        }
    }

    /// Follows a change of any server: even one that does not match changes its node's load.
    pub fn replace(
        &mut self,
        query: &Query,
        key: &Key,
        old: Option<&GameServer>,
        new: Option<&GameServer>,
        nodes: &NodeLoads,
    ) {
        for (server, is_entering) in [(old, false), (new, true)] {
            let Some(server) = server else { continue };
            let (is_member, node) = (query.admits(server), query.node_of(server));
            match &mut self.pool {
                Pool::Shuffled(keys) if is_member && is_entering => drop(keys.insert(key.clone())),
                Pool::Shuffled(keys) if is_member => drop(keys.swap_remove(key)),
                Pool::Shuffled(_) => {}
                Pool::Ranked(ranking) if is_member => {
                    let rank = (query.rooms(server), key.clone());
                    ranking.edit(node, nodes.of(node), |ranks| {
                        if is_entering { ranks.insert(rank) } else { ranks.remove(&rank) }
                    });
                }
                Pool::Ranked(ranking) => ranking.reweigh(node, nodes),
            }
        }
    }
}

type Rank = (Box<[Room]>, Key);

/// Two levels, so that a change in a node's load moves one entry and not each of its servers.
#[derive(Default)]
struct Ranking {
    groups: HashMap<String, (Load, BTreeSet<Rank>)>,
    /// The best server of each node, busiest node first.
    leaders: BTreeSet<(Reverse<Load>, Rank)>,
    len: usize,
}

impl Ranking {
    fn reweigh(&mut self, node: &str, nodes: &NodeLoads) {
        if self.groups.get(node).is_some_and(|(load, _)| *load != nodes.of(node)) {
            self.edit(node, nodes.of(node), |_| false);
        }
    }

    fn edit(&mut self, node: &str, load: Load, change: impl FnOnce(&mut BTreeSet<Rank>) -> bool) {
        let (node, (old_load, mut ranks)) =
            self.groups.remove_entry(node).unwrap_or_else(|| (node.into(), Default::default()));
        if let Some(leader) = ranks.first() {
            self.leaders.remove(&(Reverse(old_load), leader.clone()));
        }
        self.len -= ranks.len();
        change(&mut ranks);
        self.len += ranks.len();
        if let Some(leader) = ranks.first() {
            self.leaders.insert((Reverse(load), leader.clone()));
            self.groups.insert(node, (load, ranks));
        }
    }
}
