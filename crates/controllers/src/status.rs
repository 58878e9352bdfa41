//! What the set, Fleet and autoscaler controllers share in writing a status.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use stadion_api::{json, meta::Object, patch};

/// The longest that a change waits for the write of a set's or a Fleet's status. Changes wait at all
/// because each such write costs the API server as much as an allocation.
pub(crate) const MAX_STATUS_DELAY: Duration = Duration::from_secs(1);

/// The guarded patch that brings an object's status up to date, or `None` if it already is.
///
/// The patch spells out every field, because the stored status may lack the zeros that decoding
/// filled in.
pub(crate) fn status_patch<S: Serialize + PartialEq>(
    object: &impl Object,
    stored: Option<&S>,
    desired: &S,
) -> Option<Value> {
    if stored == Some(desired) {
        return None;
    }
    let status = patch::replacement_patch(&json::encode(&stored), json::encode(desired));
    Some(patch::guarded(object, json!({"status": status})))
}
