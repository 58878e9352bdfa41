//! The real clients, unmodified: kubectl, Helm 3 and 4, Prometheus, and Agones' Node.js SDK. They must be installed; `.ci/run` shows how.

mod chart;
mod dashboard;
mod kubectl;
mod node_sdk;
#[path = "../support/mod.rs"]
mod support;
