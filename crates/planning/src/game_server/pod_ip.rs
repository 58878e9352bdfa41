//! When the write of a starting server's Pod IP may be put off.
//!
//! A server that starts quickly is written again as soon as it is Ready, and that write carries the
//! Pod IP too. Waiting for it saves the API server one write for each start.

use std::time::Duration;

use stadion_api::{
    game_server::{GameServer, State},
    meta::Object,
};

const BASE_DELAY: Duration = Duration::from_secs(1);
const DELAY_PER_OTHER_SERVER: Duration = Duration::from_millis(200);
const MAX_DELAY: Duration = Duration::from_secs(10);

/// Whether the update from `server` to `next` may wait for a write that is needed anyway.
///
/// It may if the server belongs to a set, stays Scheduled, and keeps its address and labels.
pub fn can_defer_update(server: &GameServer, next: &GameServer) -> bool {
    server.status.state == State::Scheduled
        && next.status.state == State::Scheduled
        && server.is_owned_by_set()
        && server.status.address == next.status.address
        && server.labels() == next.labels()
}

/// How long such an update waits. The more other servers are queued or have an update waiting, the
/// longer it is, because every write then takes longer.
pub fn update_delay(other_servers: u32) -> Duration {
    (BASE_DELAY + DELAY_PER_OTHER_SERVER * other_servers).min(MAX_DELAY)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scheduled_server_of_a_set() -> GameServer {
        let owner = json!({
            "apiVersion": "agones.dev/v1",
            "kind": "GameServerSet",
            "name": "arena-abcde",
            "uid": "1",
            "controller": true,
        });
        let server = json!({
            "metadata": {"ownerReferences": [owner]},
            "status": {"state": "Scheduled", "address": "192.0.2.1"},
        });
        serde_json::from_value(server).unwrap()
    }

    #[test]
    fn an_update_of_state_address_or_labels_is_not_deferred() {
        let server = scheduled_server_of_a_set();
        assert!(can_defer_update(&server, &server));

        let mut ready = server.clone();
        ready.status.state = State::Ready;
        assert!(!can_defer_update(&server, &ready));

        let mut moved = server.clone();
        moved.status.address = "192.0.2.2".into();
        assert!(!can_defer_update(&server, &moved));

        let mut labelled = server.clone();
        labelled.set_label("map", Some("dust"));
        assert!(!can_defer_update(&server, &labelled));
    }

    #[test]
    fn a_server_without_a_set_is_updated_at_once() {
        let mut server = scheduled_server_of_a_set();
        server.metadata.owner_references = None;
        assert!(!can_defer_update(&server, &server));
    }

    #[test]
    fn the_delay_grows_with_the_other_servers_up_to_a_limit() {
        assert_eq!(update_delay(0), Duration::from_secs(1));
        assert_eq!(update_delay(5), Duration::from_secs(2));
        assert_eq!(update_delay(5000), Duration::from_secs(10));
    }
}
