//! The GameServer state machine: the controller's next step for one server.
//!
//! | State | The server waits for |
//! |---|---|
//! | PortAllocation | Its host ports to be assigned |
//! | Creating | Its Pod to be created |
//! | Starting | Its Pod to get a node with a usable address |
//! | Scheduled | Its game to call Ready, which the SDK server writes as RequestReady |
//! | RequestReady | Its address and its game's container to be known |
//! | Ready | An allocation |
//!
//! A server skips the states that it would pass through at once. Allocated and Reserved are
//! written by the allocator and the SDK server, not from here. In any state that is not terminal,
//! a Pod that fails or goes missing [retires](Step::Retire) the server.

use stadion_api::{
    admission::{self, AdmissionConfig},
    game_server::{GameServer, State},
    kinds::Kind,
    meta::Object,
    names,
    pod::{Node, Pod, RestartPolicy},
};

pub use super::retirement::{Retirement, failed_init_container};
use super::{address, ports, retirement};
use crate::diagnosis::waiting;

/// What the controller sees of one server.
#[derive(Clone, Copy)]
pub struct ObservedState<'a> {
    /// The server to reconcile.
    pub server: &'a GameServer,
    /// The Pod with the server's name, whoever owns it.
    pub pod: Option<&'a Pod>,
    /// The node that the Pod runs on.
    pub node: Option<&'a Node>,
    /// Whether the node lost its public address so recently that the address may still come back.
    pub in_address_grace_period: bool,
}

/// What the controller should do next.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Nothing needs to change.
    Noop,
    /// Choose the server's host ports.
    AssignPorts,
    /// Create the server's Pod.
    CreatePod,
    /// Write a new version of the server.
    Update {
        /// The version to write.
        server: Box<GameServer>,
        /// The message of an Event to record after the write.
        event_message: Option<&'static str>,
    },
    /// End the server, because its game is over. The cache may be stale, so the controller must
    /// first confirm this with a live read of the Pod.
    Retire(Retirement),
    /// Delete the server, which is in Shutdown.
    Delete,
    /// Delete the Pod of a server that is being deleted, or of a persistent one whose game is over.
    DeletePod,
    /// Write this version of a persistent server, which starts it again. The controller must first
    /// confirm with a live read that the old Pod is gone.
    Restart(Box<GameServer>),
    /// Remove Stadion's finalizer. The controller must first confirm that the Pod is gone: by a
    /// live read, unless it has itself deleted the Pod.
    RemoveFinalizer,
}

/// Whether the Pod belongs to this server, and not to an earlier server of the same name.
pub fn owns_pod(server: &GameServer, pod: &Pod) -> bool {
    pod.controller(Kind::GameServer)
        .is_some_and(|owner| owner.uid == server.uid())
}

/// Whether the GameServer controller is responsible for removing this finalizer.
pub fn is_our_finalizer(name: &str) -> bool {
    name == names::FINALIZER || name == names::LEGACY_FINALIZER
}

fn has_our_finalizer(server: &GameServer) -> bool {
    server
        .metadata
        .finalizers
        .iter()
        .flatten()
        .any(|name| is_our_finalizer(name))
}

/// Whether a new server was stored without admission, as when the webhook configurations have been
/// deleted. Admission gives every server our finalizer and the version annotation.
pub fn skipped_admission(server: &GameServer) -> bool {
    let was_admitted =
        has_our_finalizer(server) && server.annotation(names::VERSION_ANNOTATION).is_some();
    is_new(server) && !was_admitted
}

/// Whether a set's new server lacks defaults or is invalid. A set admits its servers before it sends
/// them, so a user's mutating webhook may have changed one since.
pub fn has_changed_since_admission(server: &GameServer, config: AdmissionConfig) -> bool {
    is_new(server) && server.is_owned_by_set() && !admission::is_admitted(server, config)
}

fn is_new(server: &GameServer) -> bool {
    matches!(server.status.state, State::PortAllocation | State::Creating) && !server.is_deleting()
}

/// Decides what the controller should do next for a server.
pub fn next_step(observed: ObservedState) -> Step {
    let server = observed.server;
    let pod = observed.pod.filter(|pod| owns_pod(server, pod));
    if server.is_deleting() {
        return finalize(server, pod);
    }
    match server.status.state {
        State::Shutdown => return Step::Delete,
        State::Error | State::Unhealthy => return Step::Noop,
        _ => {}
    }
    if let Some(address) = server.dev_address() {
        return advance_development(server, address);
    }

    let Some(pod) = pod else {
        return match server.status.state {
            State::PortAllocation => Step::AssignPorts,
            State::Creating if ports::needs_assignment(&server.spec.ports) => Step::AssignPorts,
            State::Creating => Step::CreatePod,
            _ => Step::Retire(Retirement::missing_pod()),
        };
    };
    match retirement::check(server, pod) {
        Some(retirement) => Step::Retire(retirement),
        None => advance(observed, pod),
    }
}

/// A server that is being deleted keeps its finalizer until its Pod is gone.
fn finalize(server: &GameServer, pod: Option<&Pod>) -> Step {
    if !has_our_finalizer(server) {
        return Step::Noop;
    }
    match pod {
        Some(pod) if pod.is_deleting() => Step::Noop,
        Some(_) => Step::DeletePod,
        None => Step::RemoveFinalizer,
    }
}

/// A development server has no Pod to wait for, so it is Ready at once.
fn advance_development(server: &GameServer, address: &str) -> Step {
    let mut next = server.clone();
    address::place_development(&mut next, address);
    if matches!(
        server.status.state,
        State::PortAllocation | State::Creating | State::RequestReady
    ) {
        next.status.state = State::Ready;
    }
    update_if_changed(server, next)
}

/// Brings a server up to date with its healthy Pod and that Pod's node.
fn advance(observed: ObservedState, pod: &Pod) -> Step {
    let server = observed.server;
    let mut next = server.clone();
    if let Some(node) = observed.node {
        let addresses = address::node_addresses(node);
        let keeps_old_address = observed.in_address_grace_period
            && address::lost_public_address(&server.status.addresses, &addresses);
        if !keeps_old_address {
            address::place(&mut next, pod, &addresses);
        }
        next.set_label(names::DRAINING_LABEL, node.is_draining().then_some("true"));
    }
    waiting::sync(&mut next, pod);

    // Where a container can restart, only its id tells the process that called Ready from its
    // successor. Such a server must not become Ready until that id is recorded.
    let can_restart = pod.spec.restart_policy != RestartPolicy::Never;
    if can_restart && !server.status.state.is_starting() {
        record_ready_container(&mut next, pod);
    }
    let is_process_known =
        !can_restart || next.annotation(names::READY_CONTAINER_ANNOTATION).is_some();

    let is_placed = !next.status.address.is_empty();
    next.status.state = match server.status.state {
        state if state.is_starting() && is_placed => State::Scheduled,
        // For a set's server, Starting is worth a write only if the Pod is going to wait.
        State::Creating if server.is_owned_by_set() && !has_unmet_condition(pod) => State::Creating,
        state if state.is_starting() => State::Starting,
        State::RequestReady if is_placed && is_process_known => State::Ready,
        state => state,
    };
    update_if_changed(server, next)
}

fn has_unmet_condition(pod: &Pod) -> bool {
    pod.status
        .conditions
        .iter()
        .any(|condition| condition.status == "False")
}

/// Records the id of the game's running container, unless an id is recorded already.
fn record_ready_container(server: &mut GameServer, pod: &Pod) {
    if server
        .annotation(names::READY_CONTAINER_ANNOTATION)
        .is_none()
        && let Some(game) = pod.container_status(retirement::game_container(server, pod))
        && game.state.running.is_some()
    {
        server.set_annotation(names::READY_CONTAINER_ANNOTATION, &game.container_id);
    }
}

fn update_if_changed(server: &GameServer, next: GameServer) -> Step {
    if next.status == server.status
        && next.annotations() == server.annotations()
        && next.labels() == server.labels()
    {
        return Step::Noop;
    }
    let event_message = event_message(server, &next);
    Step::Update {
        server: Box::new(next),
        event_message,
    }
}

/// Describes a change for an Event. A set's server gets one Event for its whole start, which
/// spares the API server when many start at once.
fn event_message(server: &GameServer, next: &GameServer) -> Option<&'static str> {
    if next.is_draining() && !server.is_draining() {
        return Some("The server's node is being drained");
    }
    if next.status.state == server.status.state {
        let has_new_address = next.status.address != server.status.address;
        return has_new_address
            .then_some("The server's address changed, because its node's address did");
    }
    match next.status.state {
        State::Scheduled if !server.is_owned_by_set() => {
            Some("The server was placed on a node, and has an address and ports")
        }
        State::Ready if server.is_owned_by_set() => {
            Some("The server has started and is Ready for players")
        }
        State::Ready => Some("Ready for players"),
        _ => None,
    }
}
