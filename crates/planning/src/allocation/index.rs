//! Finds the best server for a request without scanning.
//!
//! The first request of its kind builds a [`View`]: the servers that match, in order. Every change of a server then
//! updates the views, so later requests read the answer off the top. Building a view reads only the servers that
//! share its rarest label or list value, which keeps one-off requests ("the match that holds player 7") cheap too.

use std::{hash::BuildHasher, sync::Arc};

use indexmap::IndexMap;
use stadion_api::{
    allocation::AllocationSpec,
    game_server::{GameServer, State},
    hash::{HashMap, HashSet, Seeded},
    meta::{Key, Object},
    names::DRAINING_LABEL,
};

use super::view::{Query, View};
use crate::order::NodeLoads;

const MAX_VIEWS: usize = 256;
/// All views together hold about this many entries for each server, at most.
const ENTRIES_PER_SERVER: usize = 8;

#[derive(Hash)]
enum Trait<'a> {
    Any,
    Label(&'a str, &'a str),
    ListValue(&'a str, &'a str),
}

pub struct Index {
    servers: HashMap<Key, Arc<GameServer>>,
    /// By the hash of a namespace, state and trait. A collision only adds servers that then fail to match.
    by_trait: HashMap<u64, HashSet<Key>>,
    hasher: Seeded,
    nodes: NodeLoads,
    views: IndexMap<Query, View>,
    picks: u64,
    random: fastrand::Rng,
}

impl Index {
    pub fn new(seed: u64) -> Self {
        Self {
            servers: HashMap::default(),
            by_trait: HashMap::default(),
            hasher: Seeded::default(),
            nodes: NodeLoads::default(),
            views: IndexMap::new(),
            picks: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Records a server's newest version, or that it is gone.
    pub fn set(&mut self, key: &Key, server: Option<Arc<GameServer>>) {
        let new = server.filter(|server| super::is_candidate(server));
        let old = match &new {
            Some(new) => self.servers.insert(key.clone(), new.clone()),
            None => self.servers.remove(key),
        };
        let (old, new) = (old.as_deref(), new.as_deref());
        if old.map(std::ptr::from_ref) == new.map(std::ptr::from_ref) {
            return;
        }
        self.retag(key, old, new);
        self.nodes.replace(old, new);
        for (query, view) in &mut self.views {
            view.replace(query, key, old, new, &self.nodes);
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<GameServer>> {
        self.servers.get(key)
    }

    /// The server that the request should get. It stays a candidate until [`Self::set`] says otherwise.
    pub fn pick(&mut self, namespace: &str, request: &AllocationSpec) -> Option<Arc<GameServer>> {
        let tries = request.selectors_in_order().flat_map(|selector| [(selector, false), (selector, true)]);
        tries.into_iter().find_map(|(selector, is_draining)| {
            let query = Query {
                namespace: namespace.into(),
                selector: selector.clone(),
                scheduling: request.scheduling,
                priorities: request.priorities.clone(),
                is_draining,
            };
            let position = self.views.get_index_of(&query).or_else(|| self.build_view(query))?;
            self.picks += 1;
            let view = &mut self.views[position];
            view.last_used = self.picks;
            view.best(&mut self.random).map(|key| self.servers[key].clone())
        })
    }

    /// The same, as if the `excluded` servers were gone.
    pub fn pick_but<'a>(
        &mut self,
        excluded: impl Iterator<Item = &'a Key>,
        namespace: &str,
        request: &AllocationSpec,
    ) -> Option<Arc<GameServer>> {
        let aside: Vec<_> = excluded.map(|key| (key, self.servers.get(key).cloned())).collect();
        aside.iter().for_each(|(key, _)| self.set(key, None));
        let picked = self.pick(namespace, request);
        aside.into_iter().for_each(|(key, server)| self.set(key, server));
        picked
    }

    /// Returns the new view's position, or `None` if some trait that it needs is on no server.
    fn build_view(&mut self, query: Query) -> Option<usize> {
        let selector = &query.selector;
        let labels = selector.labels.match_labels.iter().map(|(key, value)| Trait::Label(key, value));
        let values = selector.lists.iter().filter(|(_, list)| !list.contains_value.is_empty());
        let values = values.map(|(key, list)| Trait::ListValue(key, &list.contains_value));
        let groups = labels
            .chain(values)
            .chain([if query.is_draining { Trait::Label(DRAINING_LABEL, "true") } else { Trait::Any }])
            .map(|wanted| self.by_trait.get(&self.tag(&query.namespace, selector.game_server_state, wanted)));
        let rarest = groups.min_by_key(|group| group.map(HashSet::len))??;

        let mut view = View::new(&query);
        for key in rarest {
            view.replace(&query, key, None, Some(&self.servers[key]), &self.nodes);
        }
        self.evict_views();
        Some(self.views.insert_full(query, view).0)
    }

    fn evict_views(&mut self) {
        let budget = ENTRIES_PER_SERVER * self.servers.len() + 10_000;
        while self.views.len() >= MAX_VIEWS || self.views.values().map(View::len).sum::<usize>() > budget {
            let stalest = (0..self.views.len()).min_by_key(|position| self.views[*position].last_used);
            self.views.swap_remove_index(stalest.unwrap_or_default());
        }
    }

    fn retag(&mut self, key: &Key, old: Option<&GameServer>, new: Option<&GameServer>) {
        let (before, after) = (self.tags(old), self.tags(new));
        for tag in before.iter().filter(|tag| after.binary_search(tag).is_err()) {
            if self.by_trait.get_mut(tag).is_some_and(|group| group.remove(key) && group.is_empty()) {
                self.by_trait.remove(tag);
            }
        }
        for tag in after.iter().filter(|tag| before.binary_search(tag).is_err()) {
            self.by_trait.entry(*tag).or_default().insert(key.clone());
        }
    }

    /// Sorted.
    fn tags(&self, server: Option<&GameServer>) -> Vec<u64> {
        let Some(server) = server else { return Vec::new() };
        let labels = server.labels().iter().map(|(key, value)| Trait::Label(key, value));
        let lists = server.status.lists.iter();
        let values = lists.flat_map(|(key, list)| list.values.iter().map(move |value| Trait::ListValue(key, value)));
        let traits = labels.chain(values).chain([Trait::Any]);
        let mut tags: Vec<_> = traits.map(|found| self.tag(server.namespace(), server.status.state, found)).collect();
        tags.sort_unstable();
        tags
    }

    fn tag(&self, namespace: &str, state: State, found: Trait) -> u64 {
        self.hasher.hash_one((namespace, state, found))
    }
}
