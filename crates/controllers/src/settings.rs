//! What an installation may configure about its controllers.

use std::sync::Arc;

use stadion_api::{admission::AdmissionConfig, gates::FeatureGates, platform::Platform};
use stadion_planning::{
    game_server::{pod::PodSettings, ports::PortAllocator},
    set::SetLimits,
};
use stadion_runtime::match_sink::MatchSink;

use crate::selection::ControllerSelection;

const DEFAULT_PARALLEL_WRITES: usize = 64;

/// The settings of a [`ControllerManager`](crate::ControllerManager).
#[derive(Clone)]
pub struct ControllerSettings {
    /// How game Pods are built. It also holds the feature gates of every controller.
    pub pods: PodSettings,
    /// The ranges that host ports come from, with none of them yet in use.
    pub port_allocator: PortAllocator,
    /// Who chooses host ports, and where a number must be unique.
    pub host_port_mode: HostPortMode,
    /// How many servers a set may create, remove and have starting at once.
    pub set_limits: SetLimits,
    /// How many writes each controller, and the allocator, may have under way.
    pub parallel_writes: usize,
    /// Which controllers run in this process.
    pub controllers: ControllerSelection,
    /// What gets the start and the end of each match, besides the log.
    pub match_sinks: Vec<Arc<dyn MatchSink>>,
}

impl ControllerSettings {
    /// The settings that run every controller on a generic Kubernetes cluster.
    pub fn new(gates: FeatureGates, port_allocator: PortAllocator) -> Self {
        Self {
            pods: PodSettings::new(gates),
            port_allocator,
            host_port_mode: HostPortMode::PerNode,
            set_limits: SetLimits::default(),
            parallel_writes: DEFAULT_PARALLEL_WRITES,
            controllers: ControllerSelection::default(),
            match_sinks: Vec::new(),
        }
    }

    pub(crate) fn admission_config(&self) -> AdmissionConfig {
        let platform = match self.host_port_mode {
            HostPortMode::Autopilot => Platform::GkeAutopilot,
            HostPortMode::PerNode | HostPortMode::SingleHost { .. } => Platform::Generic,
        };
        AdmissionConfig {
            gates: self.pods.gates,
            platform,
        }
    }
}

/// Who chooses a server's host ports, and where a number must be unique.
#[derive(Clone, Copy)]
pub enum HostPortMode {
    /// Each node has its own ports, and the scheduler keeps Pods with equal numbers apart.
    PerNode,
    /// All servers share one host, so each number goes to one server at a time.
    SingleHost {
        /// Whether no other program on the host uses the port.
        is_free: fn(u16) -> bool,
    },
    /// GKE Autopilot chooses the numbers as it admits each Pod.
    Autopilot,
}
