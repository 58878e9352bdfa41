//! The defaults and rules of Stadion's kinds that a [`Schema`] cannot express.
//!
//! On Kubernetes, the admission webhooks call [`mutate`], [`validate`] and [`validate_options`]. On
//! one machine, the embedded API server calls them itself. A set's controller does so for its own
//! servers, with [`admit_new_server`]. Allocations are never stored, so the allocator checks them,
//! with [`decode_allocation`] and [`validate_allocation`].
//!
//! Clients match on the fields, words and order of the errors, so all three are part of the API.

mod allocation;
mod autopilot;
mod autoscaler;
mod config;
mod fleet;
mod game_server;
mod ignored_mounts;
mod options;
mod warnings;

use serde_json::Value;

pub use self::{
    allocation::{decode_allocation, validate_allocation},
    config::AdmissionConfig,
    game_server::{
        clear_allocated_ports, is_admitted, reset_status, set_edited_spec_defaults,
        validate_edited_spec,
    },
    options::validate_options,
    warnings::{ONE_MACHINE_VOLUME_TYPES, one_machine_warnings, template_change_warning, warnings},
};
use crate::{
    field::FieldErrors, game_server::GameServer, gates::FeatureGates, json, kinds::Kind,
    schema::Schema,
};

/// Defaults and validates a new server that already fits its schema.
pub fn admit_new_server(server: &mut Value, config: AdmissionConfig) -> Result<(), FieldErrors> {
    json::remove_nulls(server);
    let is_new = true;
    mutate(Kind::GameServer, server, is_new, config.gates);
    validate(Kind::GameServer, server, None, config)?;
    validate_options(Kind::GameServer, server, None)
}

/// Fills in defaults. An object that cannot be decoded is left alone, for the schema to refuse.
pub fn mutate(kind: Kind, object: &mut Value, is_new: bool, gates: FeatureGates) {
    if kind.is_built_in() {
        return;
    }
    let schema = Schema::for_kind(kind);
    if schema
        .validate(object)
        .is_err_and(|errors| errors.has_wrong_type())
    {
        return;
    }

    match kind {
        Kind::GameServer if is_new => {
            schema.prune_zero_values(object);
            game_server::set_defaults(object, gates);
        }
        Kind::Fleet if is_new || fleet::is_managed_declaratively(object) => {
            schema.prune_zero_values(object);
            fleet::set_defaults(object, is_new);
        }
        Kind::FleetAutoscaler => autoscaler::set_defaults(object),
        _ => {}
    }
}

/// Checks an object that already fits its schema. `old` is the version that it replaces, if any.
pub fn validate(
    kind: Kind,
    object: &Value,
    old: Option<&Value>,
    config: impl Into<AdmissionConfig>,
) -> Result<(), FieldErrors> {
    let config = config.into();
    let mut errors = FieldErrors::default();

    match kind {
        Kind::GameServer if old.is_none() => {
            game_server::validate(&json::decode(object)?, config, &mut errors);
        }
        Kind::GameServer => {
            // Only a persistent server's edits take effect. One that is invalid already is not
            // checked, so that it can always be updated.
            if let Ok(server) = json::decode::<GameServer>(object)
                && server.is_persistent()
                && let Some(Ok(old)) = old.map(json::decode)
                && validate_edited_spec(&old, config).is_ok()
            {
                validate_edited_spec(&server, config)?;
            }
        }
        Kind::GameServerSet => {
            let old = old.map(json::decode).transpose()?;
            fleet::validate_set(&json::decode(object)?, old.as_ref(), config, &mut errors)?;
        }
        Kind::Fleet => fleet::validate_fleet(&json::decode(object)?, config, &mut errors)?,
        Kind::FleetAutoscaler => {
            autoscaler::validate(&json::decode(object)?, config.gates, &mut errors);
        }
        _ => {}
    }

    errors.into_result()
}
