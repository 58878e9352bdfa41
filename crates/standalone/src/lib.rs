//! The engine for one machine: an embedded subset of the Kubernetes API, its store, and what runs its Pods.

pub mod account;
pub mod backup;
pub mod descriptors;
pub mod docker;
pub mod folder;
pub mod host;
mod registry;
pub mod runner;
pub mod server;
mod store;
pub mod supervisor;

pub use store::OpenError;
