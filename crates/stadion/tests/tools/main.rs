//! The real clients, unmodified: kubectl, Helm 3 and 4, Prometheus, Agones' Node.js SDK and a Teeworlds server.
//! They must be installed; `.ci/run` shows how.

mod chart;
mod dashboard;
mod kubectl;
mod node_sdk;
#[path = "../support/mod.rs"]
mod support;
mod teeworlds;
