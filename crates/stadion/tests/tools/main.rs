//! The real clients, unmodified: kubectl and Agones' Node.js SDK. Both must be installed; `.ci/run` shows how.

mod kubectl;
mod node_sdk;
#[path = "../support/mod.rs"]
mod support;
