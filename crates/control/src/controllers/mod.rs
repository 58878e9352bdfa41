//! Each controller reads the caches, asks `stadion_planning` what to do, and writes that.

pub mod autoscaler;
pub mod fleet;
pub mod game_server;
pub mod set;

use serde::Serialize;
use serde_json::{Value, json};
use stadion_api::{json, meta::Object, patch};

/// The guarded patch that brings an object's status up to date, or `None` if it is.
///
/// It spells out every field, as the stored status may lack the zeros that decoding filled in.
fn status_patch<S: Serialize + PartialEq>(object: &impl Object, stored: Option<&S>, wanted: &S) -> Option<Value> {
    (stored != Some(wanted)).then(|| {
        let status = patch::replacing(&json::encode(&stored), json::encode(wanted));
        patch::guarded(object, json!({"status": status}))
    })
}
