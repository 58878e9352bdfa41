//! Every decision, as pure functions of state and a given time. No client, no clock, no tasks.

pub mod address;
pub mod allocation;
pub mod autopilot;
pub mod autoscale;
pub mod brake;
pub mod breaker;
pub mod clusters;
pub mod endings;
pub mod expiry;
pub mod lifecycle;
pub mod order;
pub mod pod;
pub mod ports;
pub mod progress;
pub mod rollout;
pub mod sdk;
pub mod set;
pub mod tally;
