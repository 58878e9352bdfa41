//! What users see of the control plane. Nothing here depends on the engine.

mod advisers;
mod allocation;
mod autoscaler;
mod fleets;
mod lifecycle;
mod rollouts;
#[path = "../support/mod.rs"]
mod support;
