//! Allocates game servers to matchmakers.
//!
//! A *front end* takes requests from callers. A *processor* chooses a server for each request and
//! writes the allocation to the API server. On Kubernetes they are separate Deployments, so that
//! any number of front ends can run without caching or watching GameServers. On one machine, or
//! with `ProcessorAllocator` off, they share a process, and the RPC between them is skipped.
//!
//! ```text
//!  gRPC, REST, GameServerAllocation
//!                │
//!            frontend ───────► rpc (client ──mTLS──► server)
//!                │ same process          │
//!                ▼                       │
//!             backend ◄──────────────────┘
//!              │   └──► multicluster ──► other clusters
//!              ▼             │
//!          processor ◄───────┘
//!           │  │  └──► demand ───────► Leases, read by the autoscalers
//!           │  └─────► idempotency ──► Leases, with the reservations of request ids
//!           ▼
//!      GameServers
//! ```
//!
//! Each process parses a request once, in `request.rs`, and passes the typed result along the
//! arrows. Which server suits a request is decided in [`stadion_planning::allocation`]. This crate
//! does the queueing, the writing and the networking around that decision.
//!
//! Two protocols keep allocation safe, and each is explained where it lives:
//!
//! - `processor/mod.rs`: how allocations are batched, and why no server is handed out twice.
//! - `idempotency/mod.rs`: why a retried request cannot take two servers.
//!
//! Start at [`Allocator`] for a front end, or at [`rpc::ProcessorService`] for a processor that
//! serves front ends in other processes.
//!
//! This crate is an unpublished part of the `stadion` binary, and has no stable API.

#![warn(missing_docs)]

mod backend;
mod demand;
mod error;
pub mod frontend;
mod grpc;
mod idempotency;
mod in_flight;
mod metrics;
mod multicluster;
mod processor;
mod request;
pub mod rpc;

pub use self::{
    error::AllocationError,
    frontend::Allocator,
    multicluster::{EndpointFailure, EndpointFailureKind, MultiClusterTimeouts, probe_endpoint},
};
