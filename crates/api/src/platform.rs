//! Clusters that have rules of their own.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    Generic,
    GkeAutopilot,
}

/// Asks Autopilot for host ports from a range, and carries its answer.
pub const HOST_PORTS_ANNOTATION: &str = "autopilot.gke.io/host-port-assignment";
pub const PRIMARY_CONTAINER_ANNOTATION: &str = "autopilot.gke.io/primary-container";
/// Sends a Pod through our webhook, after Autopilot's.
pub const PASSTHROUGH_LABEL: (&str, &str) = ("agones.dev/port", "autopilot-passthrough");
