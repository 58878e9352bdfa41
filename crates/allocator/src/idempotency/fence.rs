//! Makes sure that a reserved write can no longer commit, by writing to its server first.

use serde_json::json;
use stadion_api::{game_server::GameServer, names};
use stadion_runtime::{api_client::ApiClientError, cache::Cache};

use super::table::Reservation;

/// Makes the reserved version stale, if it is not already.
pub(super) async fn fence(
    servers: &Cache<GameServer>,
    reservation: &Reservation,
) -> Result<(), ApiClientError> {
    // The version as the value makes each fence a change. A write that changed nothing would leave
    // the `resourceVersion` as it is.
    let version = reservation.revision.to_string();
    let annotations = json!({names::FENCE_ANNOTATION: version});
    let patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});

    match servers.patch(&reservation.server, &patch).await {
        Ok(_) => Ok(()),
        // Another write or a deletion came first, which made the version stale too.
        Err(error) if error.is_conflict() || error.is_not_found() => Ok(()),
        Err(error) => Err(error),
    }
}
