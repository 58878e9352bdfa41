//! The metrics of game servers, and of the nodes that they are on.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
    time::{Duration, Instant},
};

use prometheus::{GaugeVec, HistogramVec};
use stadion_api::{
    fleet::GameServerSet,
    game_server::{GameServer, State},
    meta::{Object, ObjectKey},
    names,
    pod::Node,
};
use stadion_runtime::metrics::{
    CappedCounter, CappedFamily, CappedHistogram, LATENCY_BUCKETS, counter, gauge, histogram,
    set_gauge,
};

use super::{matches, server_counts::ServerCounts};
use crate::caches::Caches;

/// How long the series of a deleted Fleet stay, so that their last values are scraped.
const DELETED_FLEET_RETENTION: Duration = Duration::from_secs(120);
/// Users choose the names of Fleets, so each counter and histogram by Fleet is capped.
pub(super) const MAX_SERIES: usize = 10_000;

// The labels of each capped family begin with the namespace and the Fleet, which pruning relies on.
const FLEET_LABELS: &[&str] = &["namespace", "fleet_name"];
/// `type` is the state.
const STATE_LABELS: &[&str] = &["namespace", "fleet_name", "type"];
const SERVER_LABELS: &[&str] = &["namespace", "fleet_name", "name"];
/// `type` is `none` or `error`, and `name` is the size of the batch.
const BATCH_LABELS: &[&str] = &["namespace", "fleet_name", "type", "name"];

struct ServerMetrics {
    servers: GaugeVec,
    state_changes: CappedCounter,
    state_durations: CappedHistogram,
    allocations: CappedCounter,
    creation_durations: CappedHistogram,
    players: GaugeVec,
    free_player_slots: GaugeVec,
    nodes: GaugeVec,
    servers_per_node: HistogramVec,
}

static METRICS: LazyLock<ServerMetrics> = LazyLock::new(|| ServerMetrics {
    servers: gauge(
        "agones_gameservers_count",
        "Servers in each state",
        STATE_LABELS,
    ),
    state_changes: capped_counter(
        "agones_gameservers_total",
        "Servers that entered each state",
        STATE_LABELS,
    ),
    state_durations: capped_histogram(
        "agones_gameserver_state_duration",
        "Seconds spent in each state",
        STATE_LABELS,
        &state_duration_buckets(),
    ),
    allocations: capped_counter(
        "agones_gameservers_allocations_total",
        "Servers that became Allocated",
        FLEET_LABELS,
    ),
    creation_durations: capped_histogram(
        "agones_gameserver_creation_duration",
        "Seconds to create a batch of servers",
        BATCH_LABELS,
        LATENCY_BUCKETS,
    ),
    players: gauge(
        "agones_gameserver_player_connected_total",
        "Players on a server",
        SERVER_LABELS,
    ),
    free_player_slots: gauge(
        "agones_gameserver_player_capacity_total",
        "Free player slots on a server",
        SERVER_LABELS,
    ),
    nodes: gauge(
        "agones_nodes_count",
        "Nodes with and without servers",
        &["empty"],
    ),
    servers_per_node: histogram(
        "agones_gameservers_node_count",
        "Servers on each node, sampled every 15 s",
        &[],
        &servers_per_node_buckets(),
    ),
});

pub(super) fn capped_counter(name: &str, help: &str, labels: &[&str]) -> CappedCounter {
    CappedFamily::new(MAX_SERIES, counter(name, help, labels))
}

fn capped_histogram(name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> CappedHistogram {
    CappedFamily::new(MAX_SERIES, histogram(name, help, labels, buckets))
}

/// The bounds double from one second to about four and a half hours.
fn state_duration_buckets() -> Vec<f64> {
    (0..15).map(|power| f64::from(1 << power)).collect()
}

/// Each bound is 0.00001 above a whole number. The bounds are label values, so must not change.
fn servers_per_node_buckets() -> Vec<f64> {
    let counts = (0..=16).chain([32]).chain((40..=120).step_by(10));
    counts
        .map(|count| f64::from(count * 100_000 + 1) / 100_000.0)
        .collect()
}

/// The value of the `fleet_name` label for a server or a set.
pub(super) fn fleet_name(object: &impl Object) -> &str {
    match object.label(names::FLEET_LABEL) {
        None | Some("") => "none",
        Some(name) => name,
    }
}

/// Records how long a set took to create a batch of `count` servers.
pub(crate) fn record_creations(set: &GameServerSet, count: usize, succeeded: bool, took: Duration) {
    // The size is rounded up to a power of two, to keep the series few.
    let batch_size = count.next_power_of_two().to_string();
    let error = if succeeded { "none" } else { "error" };
    METRICS
        .creation_durations
        .with_label_values(&[set.namespace(), fleet_name(set), error, &batch_size])
        .observe(took.as_secs_f64());
}

/// Counts each change of a server's state from now on, and how long the state before it lasted.
pub(super) fn count_state_changes(caches: &Caches) {
    let subscribed_at = jiff::Timestamp::now().as_second();
    let mut state_entered_at = HashMap::<ObjectKey, Instant>::new();

    caches
        .servers
        .subscribe(move |key, old, new| match (old, new) {
            (_, None) => {
                state_entered_at.remove(key);
            }
            // An older server has been in its state for an unknown time, so that is not measured.
            (None, Some(new)) if new.created_at().as_second() >= subscribed_at => {
                state_entered_at.insert(key.clone(), Instant::now());
            }
            (Some(old), Some(new)) if old.status.state != new.status.state => {
                let entered_at = state_entered_at.insert(key.clone(), Instant::now());
                record_state_change(old.status.state, entered_at, new);
            }
            _ => {}
        });
}

fn record_state_change(old_state: State, entered_at: Option<Instant>, server: &GameServer) {
    let namespace = server.namespace();
    let fleet = fleet_name(server);
    let new_state = server.status.state;

    let labels = [namespace, fleet, &new_state.to_string()];
    METRICS.state_changes.with_label_values(&labels).inc();
    if new_state == State::Allocated {
        let labels = [namespace, fleet];
        METRICS.allocations.with_label_values(&labels).inc();
    }
    if let Some(entered_at) = entered_at {
        METRICS
            .state_durations
            .with_label_values(&[namespace, fleet, &old_state.to_string()])
            .observe(entered_at.elapsed().as_secs_f64());
    }
}

/// Drops the series of Fleets that are gone with all their servers, once they have been scraped.
pub(super) fn prune_deleted_fleets(caches: &Caches, counts: &ServerCounts) {
    let mut existing: HashSet<_> = counts.by_fleet.keys().cloned().collect();
    existing.extend(caches.fleets.list().iter().map(|fleet| fleet.key()));

    let keep = |labels: &[String], changed_at: Instant| {
        let fleet = ObjectKey::new(&labels[0], &labels[1]);
        existing.contains(&fleet) || changed_at.elapsed() < DELETED_FLEET_RETENTION
    };
    METRICS.state_changes.retain(keep);
    METRICS.state_durations.retain(keep);
    METRICS.allocations.retain(keep);
    METRICS.creation_durations.retain(keep);
    matches::retain(keep);
}

/// Adds one observation for each node to the histogram of servers per node.
pub(super) fn sample_servers_per_node(caches: &Caches, counts: &ServerCounts) {
    for count in servers_per_node(caches, counts) {
        let histogram = METRICS.servers_per_node.with_label_values::<&str>(&[]);
        histogram.observe(count.into());
    }
}

/// Sets the gauges of servers, players and nodes, for one scrape.
pub(super) fn set_gauges(caches: &Caches, mut counts: ServerCounts) {
    // Zeros are reported too, so that an alert on an empty Fleet has a series to fire on.
    for fleet in caches.fleets.list() {
        counts.by_fleet.entry(fleet.key()).or_default();
    }
    for (fleet, in_states) in &counts.by_fleet {
        for state in State::ALL {
            let labels = [fleet.namespace(), fleet.name(), &state.to_string()];
            set_gauge(&METRICS.servers, &labels, in_states[state as usize]);
        }
    }

    if counts.with_players > 0 {
        for server in caches.servers.list() {
            set_player_gauges(&server);
        }
    }

    let per_node = servers_per_node(caches, &counts);
    let empty_nodes = per_node.iter().filter(|count| **count == 0).count();
    let used_nodes = per_node.len() - empty_nodes;
    set_gauge(&METRICS.nodes, &["true"], empty_nodes as u64);
    set_gauge(&METRICS.nodes, &["false"], used_nodes as u64);
}

fn set_player_gauges(server: &GameServer) {
    if let Some(players) = &server.status.players {
        let labels = [server.namespace(), fleet_name(server), server.name()];
        set_gauge(&METRICS.players, &labels, players.count);
        set_gauge(&METRICS.free_player_slots, &labels, players.available());
    }
}

/// How many servers each node has, leaving out the nodes that are set aside for the system.
fn servers_per_node(caches: &Caches, counts: &ServerCounts) -> Vec<u32> {
    let nodes = caches.nodes.list();
    nodes
        .iter()
        .filter(|node| !is_system_node(node))
        .map(|node| counts.by_node.get(node.name()).copied().unwrap_or(0))
        .collect()
}

pub(super) fn is_system_node(node: &Node) -> bool {
    let mut taints = node.spec.taints.iter();
    taints.any(|taint| taint.key.starts_with("agones.dev/"))
}
