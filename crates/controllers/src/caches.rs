//! The caches that every controller in the process shares: one watch for each kind.

use std::sync::Arc;

use kube::Client;
use stadion_api::{
    autoscaler::FleetAutoscaler,
    fleet::{Fleet, GameServerSet},
    game_server::GameServer,
    meta::{Object, ObjectKey},
    names,
    pod::{Node, Pod},
};
use stadion_planning::fleet::rollout;
use stadion_runtime::{api_client::WatchFilter, cache::Cache, tasks::Tasks};

/// The cache of each kind. Writes go through them too, so that a cache takes in each reply without
/// waiting for its watch.
pub(crate) struct Caches {
    pub servers: Cache<GameServer>,
    /// Only the Pods of game servers. Each has the same key as its server, and no labels.
    pub pods: Cache<Pod>,
    pub nodes: Cache<Node>,
    pub sets: Cache<GameServerSet>,
    pub fleets: Cache<Fleet>,
    pub autoscalers: Cache<FleetAutoscaler>,
}

impl Caches {
    /// Starts the watches, and returns once each has finished its first listing.
    pub async fn start(client: &Client, tasks: &mut Tasks) -> Self {
        let game_pods = format!("{}={}", names::ROLE_LABEL, names::GAME_SERVER_ROLE);
        let caches = Self {
            servers: Cache::start(client, WatchFilter::default(), tasks),
            pods: Cache::start(client, WatchFilter::default().labels(&game_pods), tasks),
            nodes: Cache::start(client, WatchFilter::default(), tasks),
            sets: Cache::start(client, WatchFilter::default(), tasks),
            fleets: Cache::start(client, WatchFilter::default(), tasks),
            autoscalers: Cache::start(client, WatchFilter::default(), tasks),
        };

        tokio::join!(
            caches.servers.wait_for_sync(),
            caches.pods.wait_for_sync(),
            caches.nodes.wait_for_sync(),
            caches.sets.wait_for_sync(),
            caches.fleets.wait_for_sync(),
            caches.autoscalers.wait_for_sync(),
        );
        caches
    }

    /// The old set that serves the Fleet's callers while its current set cannot, if there is one.
    pub fn stand_in(&self, fleet: &Fleet) -> Option<Arc<GameServerSet>> {
        let progress = &fleet.status.as_ref()?.progress;
        let set_named = |name| self.sets.get(&ObjectKey::new(fleet.namespace(), name));
        let last_working = set_named(&progress.last_working_set)?;
        let current = set_named(&progress.current_set);
        rollout::is_standing_in(fleet, &last_working, current.as_deref()).then_some(last_working)
    }

    /// The cached Fleet, unless it is being deleted.
    pub fn active_fleet(&self, key: &ObjectKey) -> Option<Arc<Fleet>> {
        self.fleets.get(key).filter(|fleet| !fleet.is_deleting())
    }
}
