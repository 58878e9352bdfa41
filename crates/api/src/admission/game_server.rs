//! Defaults and validation of GameServers, and of the GameServer spec in a template.

use std::net::IpAddr;

use serde_json::Value;

use super::{autopilot, config::AdmissionConfig};
use crate::{
    VERSION,
    field::FieldErrors,
    game_server::{
        EvictionSafe, GameServer, GameServerSpec, GameServerStatus, Health, Port, PortPolicy, State,
    },
    gates::FeatureGates,
    json,
    meta::{MetadataPatch, Object},
    names::{self, MAX_NAME_LENGTH},
    quantity::Quantity,
    syntax,
};

const DEFAULT_HEALTH: Health = Health {
    disabled: false,
    period_seconds: 5,
    failure_threshold: 3,
    initial_delay_seconds: 5,
};

/// Fills in a new server's spec, and gives it its first status and its finalizer.
pub(super) fn set_defaults(object: &mut Value, gates: FeatureGates) {
    let Ok(GameServer {
        metadata,
        mut spec,
        mut status,
    }) = json::decode(object)
    else {
        return;
    };
    if spec.template.is_null() {
        return;
    }

    set_spec_defaults(&mut spec);
    copy_spec_to_status(&spec, &mut status, gates);

    // A server that needs no host port from a range skips the PortAllocation state.
    let needs_ports = spec
        .ports
        .iter()
        .any(|port| port.port_policy.allocates_host_port());
    if object["status"]["state"].is_null() && !needs_ports {
        status.state = State::Creating;
    }

    let mut finalizers = metadata.finalizers.unwrap_or_default();
    if !finalizers.iter().any(|name| name == names::FINALIZER) {
        finalizers.push(names::FINALIZER.into());
    }

    object["metadata"]["finalizers"] = json::encode(&finalizers);
    object["metadata"]["annotations"][names::VERSION_ANNOTATION] = VERSION.into();
    object["spec"] = json::encode(&spec);
    object["status"] = json::encode(&status);
}

/// Whether a server that has yet to start has all of its defaults, and is valid.
pub fn is_admitted(server: &GameServer, config: AdmissionConfig) -> bool {
    let mut spec = server.spec.clone();
    let mut status = server.status.clone();
    set_spec_defaults(&mut spec);
    copy_spec_to_status(&spec, &mut status, config.gates);

    let mut errors = FieldErrors::default();
    validate(server, config, &mut errors);
    spec == server.spec && status == server.status && errors.into_result().is_ok()
}

/// Gives a stored server the status of a new one, for it to start again.
pub fn reset_status(server: &mut GameServer, gates: FeatureGates) {
    server.status = GameServerStatus::default();
    copy_spec_to_status(&server.spec, &mut server.status, gates);
}

fn copy_spec_to_status(spec: &GameServerSpec, status: &mut GameServerStatus, gates: FeatureGates) {
    status.eviction = spec.eviction;
    if spec.template["metadata"]["annotations"][names::SAFE_TO_EVICT_ANNOTATION] == "true" {
        status.eviction.safe = EvictionSafe::Always;
    }

    if gates.player_tracking {
        let capacity = spec.players.unwrap_or_default().initial_capacity;
        status.players.get_or_insert_default().capacity = capacity;
    }
    status.counters.extend(spec.counters.clone());
    status.lists.extend(spec.lists.clone());
}

/// Fills in the spec of a stored server, which an edit may have left without its defaults.
pub fn set_edited_spec_defaults(spec: &mut GameServerSpec) {
    let old_container = spec.container.clone();
    set_spec_defaults(spec);
    // If the only container has been renamed, its ports follow it.
    for port in &mut spec.ports {
        if port.container == old_container {
            port.container.clone_from(&spec.container);
        }
    }
}

/// Checks the spec of a stored server as if it were a new one's.
pub fn validate_edited_spec(
    server: &GameServer,
    config: impl Into<AdmissionConfig>,
) -> Result<(), FieldErrors> {
    let mut spec = server.spec.clone();
    set_edited_spec_defaults(&mut spec);
    clear_allocated_ports(&mut spec.ports);

    let mut errors = FieldErrors::default();
    validate_spec(
        "spec",
        &spec,
        server.dev_address(),
        config.into(),
        &mut errors,
    );
    errors.into_result()
}

pub(super) fn set_spec_defaults(spec: &mut GameServerSpec) {
    if let [only] = json::array_or_empty(&spec.template["spec"]["containers"]) {
        spec.container = json::str_or_empty(&only["name"]).into();
    }

    for port in &mut spec.ports {
        if port.range.is_empty() {
            port.range = names::DEFAULT_PORT_RANGE.into();
        }
        if port.container.is_empty() {
            port.container.clone_from(&spec.container);
        }
    }

    if !spec.health.disabled {
        set_health_defaults(&mut spec.health);
    }
}

fn set_health_defaults(health: &mut Health) {
    if health.period_seconds == 0 {
        health.period_seconds = DEFAULT_HEALTH.period_seconds;
    }
    if health.failure_threshold == 0 {
        health.failure_threshold = DEFAULT_HEALTH.failure_threshold;
    }
    if health.initial_delay_seconds == 0 {
        health.initial_delay_seconds = DEFAULT_HEALTH.initial_delay_seconds;
    }
}

/// Records what is wrong with a new server.
pub(super) fn validate(server: &GameServer, config: AdmissionConfig, errors: &mut FieldErrors) {
    validate_name(server.name(), errors);

    // A set creates its servers with their ports already allocated, which a user may not do. Such a
    // server is checked as it was before the allocation.
    let mut spec = server.spec.clone();
    if server.is_owned_by_set() && server.status.state == State::Creating {
        clear_allocated_ports(&mut spec.ports);
    }
    validate_spec("spec", &spec, server.dev_address(), config, errors);
}

/// Removes the numbers that Stadion has chosen, which a new server may not have.
pub fn clear_allocated_ports(ports: &mut [Port]) {
    for port in ports {
        if port.port_policy == PortPolicy::Passthrough && port.container_port == port.host_port {
            port.container_port = 0;
        }
        if port.port_policy.allocates_host_port() {
            port.host_port = 0;
        }
    }
}

/// Checks the name of a server, set or Fleet. Each becomes a label value, which limits its length.
pub(super) fn validate_name(name: &str, errors: &mut FieldErrors) {
    if name.len() > MAX_NAME_LENGTH {
        errors.too_long("metadata.name", MAX_NAME_LENGTH);
    }
}

/// Records what is wrong with the defaulted spec at `path`.
pub(super) fn validate_spec(
    path: &str,
    spec: &GameServerSpec,
    dev_address: Option<&str>,
    config: AdmissionConfig,
    errors: &mut FieldErrors,
) {
    validate_gated_fields(path, spec, config.gates, errors);

    if let Some(address) = dev_address {
        validate_dev_server(path, spec, address, errors);
    } else {
        validate_game_container(path, spec, errors);
        for (index, port) in spec.ports.iter().enumerate() {
            validate_port(&format!("{path}.ports[{index}]"), port, spec, errors);
        }
        validate_pod_resources(path, spec, errors);
        autopilot::validate_spec(path, spec, config, errors);
    }

    let metadata: MetadataPatch = json::decode(&spec.template["metadata"]).unwrap_or_default();
    syntax::validate_metadata(&format!("{path}.template.metadata"), &metadata, errors);
}

fn validate_gated_fields(
    path: &str,
    spec: &GameServerSpec,
    gates: FeatureGates,
    errors: &mut FieldErrors,
) {
    let mut forbid = |field: &str, gate: &str| {
        let detail = format!("Value cannot be set unless feature flag {gate} is enabled");
        errors.forbidden(format_args!("{path}.{field}"), &detail);
    };

    if spec.players.is_some() && !gates.player_tracking {
        forbid("players", "PlayerTracking");
    }
    if !spec.counters.is_empty() && !gates.counts_and_lists {
        forbid("counters", "CountsAndLists");
    }
    if !spec.lists.is_empty() && !gates.counts_and_lists {
        forbid("lists", "CountsAndLists");
    }
}

/// A development server runs outside Stadion, so the user must give its address and every port.
fn validate_dev_server(path: &str, spec: &GameServerSpec, address: &str, errors: &mut FieldErrors) {
    if address.parse::<IpAddr>().is_err() {
        let field = format_args!("metadata.annotations.{}", names::DEV_ADDRESS_ANNOTATION);
        errors.invalid(field, address, "must be a valid IP address");
    }

    for (index, port) in spec.ports.iter().enumerate() {
        if port.host_port == 0 {
            let field = format_args!("{path}.ports[{index}].hostPort");
            errors.required(field, names::DEV_ADDRESS_ANNOTATION);
        }
        if port.port_policy != PortPolicy::Static {
            let field = format_args!("{path}.ports[{index}].portPolicy");
            errors.required(field, "PortPolicy must be Static");
        }
    }
}

fn validate_game_container(path: &str, spec: &GameServerSpec, errors: &mut FieldErrors) {
    let containers = json::array_or_empty(&spec.template["spec"]["containers"]);

    if spec.container.is_empty() && containers.len() > 1 {
        let detail = "Container is required when using multiple containers in the pod template";
        errors.required(format_args!("{path}.container"), detail);
    }
    if !containers
        .iter()
        .any(|container| container["name"] == spec.container)
    {
        let detail = format!("Could not find a container named {}", spec.container);
        errors.invalid(format_args!("{path}.container"), &spec.container, &detail);
    }
}

fn validate_port(path: &str, port: &Port, spec: &GameServerSpec, errors: &mut FieldErrors) {
    match port.port_policy {
        PortPolicy::Dynamic | PortPolicy::Static if port.container_port == 0 => {
            let detail = "ContainerPort must be defined for Dynamic and Static PortPolicies";
            errors.required(format_args!("{path}.containerPort"), detail);
        }
        PortPolicy::Passthrough if port.container_port != 0 => {
            let detail = "ContainerPort cannot be specified with Passthrough PortPolicy";
            errors.required(format_args!("{path}.containerPort"), detail);
        }
        _ => {}
    }

    if port.host_port != 0 && port.port_policy.allocates_host_port() {
        let detail = "HostPort cannot be specified with a Dynamic or Passthrough PortPolicy";
        errors.forbidden(format_args!("{path}.hostPort"), detail);
    }

    if !spec.container.is_empty() && !has_long_running_container(spec, &port.container) {
        let detail = "Container must be empty or the name of a container in the pod template";
        errors.invalid(format_args!("{path}.container"), &port.container, detail);
    }
}

/// Returns whether `name` is a regular container, or an init container that keeps running.
fn has_long_running_container(spec: &GameServerSpec, name: &str) -> bool {
    let pod = &spec.template["spec"];
    let sidecars = json::array_or_empty(&pod["initContainers"])
        .iter()
        .filter(|container| container["restartPolicy"] == "Always");

    json::array_or_empty(&pod["containers"])
        .iter()
        .chain(sidecars)
        .any(|container| container["name"] == name)
}

fn validate_pod_resources(path: &str, spec: &GameServerSpec, errors: &mut FieldErrors) {
    for list in ["initContainers", "containers"] {
        let containers = json::array_or_empty(&spec.template["spec"][list]);
        for (index, container) in containers.iter().enumerate() {
            let path = format!("{path}.template.spec.{list}[{index}].resources");
            validate_resources(&path, &container["resources"], errors);
        }
    }
}

fn validate_resources(path: &str, resources: &Value, errors: &mut FieldErrors) {
    for section in ["limits", "requests"] {
        for (name, value) in json::entries(&resources[section]) {
            let amount = Quantity::from_json(value).unwrap_or(Quantity::ZERO);
            if amount < Quantity::ZERO {
                errors.negative(format_args!("{path}.{section}[{name}]"), as_written(value));
            }

            let limit = &resources["limits"][name];
            if Quantity::from_json(limit).is_some_and(|limit| amount > limit) {
                let limit = as_written(limit);
                let detail = format!("must be less than or equal to {name} limit of {limit}");
                errors.invalid(format_args!("{path}.{section}"), as_written(value), &detail);
            }
        }
    }
}

/// Returns a quantity's text, whether it is a JSON string or a number.
fn as_written(quantity: &Value) -> String {
    match quantity {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
