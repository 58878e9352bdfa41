//! Watch, cache, plan, write: the controllers and the allocator. They know only a `kube::Client`, never the engine.

pub mod allocator;
mod cache;
mod controllers;
mod queue;
pub mod tls;

use std::sync::Arc;

use kube::{Client, runtime::watcher};
use stadion_api::{
    autoscaler::FleetAutoscaler,
    events::Recorder,
    fleet::{Fleet, GameServerSet},
    game_server::GameServer,
    gates::Gates,
    names,
    pod::{Node, Pod},
};
use stadion_planning::{pod::PodSettings, ports::PortBook, set::Limits};
use tokio::task::JoinSet;

use crate::{allocator::Allocator, cache::Cache};

pub struct Settings {
    pub pods: PodSettings,
    pub ports: PortBook,
    pub host_ports: HostPorts,
    pub set_limits: Limits,
    /// How many writes each controller, and the allocator, may have under way.
    pub parallel_writes: usize,
}

impl Settings {
    pub fn new(gates: Gates, ports: PortBook) -> Self {
        Self {
            pods: PodSettings::new(gates),
            ports,
            host_ports: HostPorts::PerNode,
            set_limits: Limits::default(),
            parallel_writes: 64,
        }
    }
}

#[derive(Clone, Copy)]
pub enum HostPorts {
    /// Each node has its own ports, and the scheduler keeps equal numbers apart.
    PerNode,
    /// All servers share one host, where a number goes out once, and only if `is_free` finds nothing else on it.
    OneHost { is_free: fn(u16) -> bool },
}

/// One watch for each kind, shared by everything in the process.
struct Caches {
    servers: Cache<GameServer>,
    pods: Cache<Pod>,
    nodes: Cache<Node>,
    sets: Cache<GameServerSet>,
    fleets: Cache<Fleet>,
    autoscalers: Cache<FleetAutoscaler>,
}

/// Runs until it is dropped.
pub struct ControlPlane {
    allocator: Allocator,
    _tasks: JoinSet<()>,
}

impl ControlPlane {
    /// Returns once every server has been looked at, so that none which died meanwhile is handed out.
    pub async fn start(client: &Client, settings: Settings) -> Self {
        let mut tasks = JoinSet::new();
        let everything = watcher::Config::default;
        let game_pods = everything().labels(&format!("{}={}", names::ROLE_LABEL, names::GAME_SERVER_ROLE));
        let caches = Arc::new(Caches {
            servers: Cache::start(client, everything(), &mut tasks),
            pods: Cache::start(client, game_pods, &mut tasks),
            nodes: Cache::start(client, everything(), &mut tasks),
            sets: Cache::start(client, everything(), &mut tasks),
            fleets: Cache::start(client, everything(), &mut tasks),
            autoscalers: Cache::start(client, everything(), &mut tasks),
        });
        tokio::join!(
            caches.servers.filled(),
            caches.pods.filled(),
            caches.nodes.filled(),
            caches.sets.filled(),
            caches.fleets.filled(),
            caches.autoscalers.filled(),
        );

        let events = Recorder::start(client, "gameserver-controller");
        controllers::game_server::start(&caches, &settings, &events, &mut tasks).first_pass().await;
        controllers::set::start(&caches, &settings, &events, &mut tasks);
        controllers::fleet::start(&caches, &settings, &events, &mut tasks);
        controllers::autoscaler::start(&caches, &settings, &events, &mut tasks);
        let allocator = Allocator::start(&caches.servers, &settings, &events, &mut tasks);
        Self { allocator, _tasks: tasks }
    }

    pub fn allocator(&self) -> &Allocator {
        &self.allocator
    }
}
