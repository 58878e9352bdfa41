//! Feature gates, written as one query string: `A=true&B=false`.

use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gates {
    pub counts_and_lists: bool,
    pub sidecar_containers: bool,
    pub player_tracking: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self { counts_and_lists: true, sidecar_containers: true, player_tracking: false }
    }
}

/// Names that Agones knows, accepted so that existing settings keep working.
const WITHOUT_EFFECT: [&str; 12] = [
    "AutopilotPassthroughPort",
    "DisableResyncOnSDKServer",
    "Example",
    "FleetAutoscaleRequestMetaData",
    "GKEAutopilotExtendedDurationPods",
    "PlayerAllocationFilter",
    "PortPolicyNone",
    "PortRanges",
    "ProcessorAllocator",
    "RollingUpdateFix",
    "ScheduledAutoscaler",
    "WasmAutoscaler",
];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum GateError {
    #[error("{0:?} is not a feature gate")]
    Unknown(String),
    #[error("feature gate {0} must be true or false, not {1:?}")]
    NotBoolean(String, String),
}

impl FromStr for Gates {
    type Err = GateError;

    fn from_str(query: &str) -> Result<Self, GateError> {
        let mut gates = Self::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let gate = match name {
                "CountsAndLists" => &mut gates.counts_and_lists,
                "SidecarContainers" => &mut gates.sidecar_containers,
                "PlayerTracking" => &mut gates.player_tracking,
                _ if WITHOUT_EFFECT.contains(&name) => &mut false,
                _ => return Err(GateError::Unknown(name.into())),
            };
            *gate = match value {
                "1" | "t" | "T" | "true" | "True" | "TRUE" => true,
                "0" | "f" | "F" | "false" | "False" | "FALSE" => false,
                _ => return Err(GateError::NotBoolean(name.into(), value.into())),
            };
        }
        Ok(gates)
    }
}

impl fmt::Display for Gates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { counts_and_lists, sidecar_containers, player_tracking } = self;
        write!(f, "CountsAndLists={counts_and_lists}&PlayerTracking={player_tracking}")?;
        write!(f, "&SidecarContainers={sidecar_containers}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gates_survive_being_handed_on() {
        let gates: Gates = "PlayerTracking=true&CountsAndLists=0&PortRanges=false".parse().unwrap();
        assert_eq!(gates, Gates { counts_and_lists: false, sidecar_containers: true, player_tracking: true });
        assert_eq!(gates.to_string().parse(), Ok(gates));
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!("Counts=true".parse::<Gates>(), Err(GateError::Unknown("Counts".into())));
        assert_eq!("Example=yes".parse::<Gates>(), Err(GateError::NotBoolean("Example".into(), "yes".into())));
    }
}
