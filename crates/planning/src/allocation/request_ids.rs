//! Records on a server the ids of the requests that its match has served.
//!
//! An id goes into the same write as its allocation, so neither can be stored without the other.
//! The allocator builds on that to answer a retried request with the same server.
//!
//! The ids are kept in one annotation, as `digest@second` entries separated by spaces, oldest
//! first.

use jiff::{SignedDuration, Timestamp};
use stadion_api::{
    game_server::{GameServer, State},
    meta::Object,
    names::REQUEST_IDS_ANNOTATION,
};

/// How long a request id is remembered.
pub const REQUEST_ID_TTL: SignedDuration = SignedDuration::from_mins(10);
const MAX_IDS_PER_SERVER: usize = 1000;

/// Whether the server's running match has served the request whose id has this digest.
///
/// A server whose match is over is no answer to a retry, because it may be someone else's next.
pub fn has_served(server: &GameServer, digest: &str, now: Timestamp) -> bool {
    is_in_match(server)
        && unexpired_entries(server, now).any(|entry| entry.split('@').next() == Some(digest))
}

/// Returns the digests that the server's running match has recorded, expired or not.
pub fn of_running_match(server: &GameServer) -> impl Iterator<Item = &str> {
    let annotation = server.annotation(REQUEST_IDS_ANNOTATION);
    annotation
        .filter(|_| is_in_match(server))
        .into_iter()
        .flat_map(|entries| entries.split(' '))
        .filter_map(|entry| entry.split('@').next())
}

fn is_in_match(server: &GameServer) -> bool {
    server.status.state == State::Allocated && !server.is_deleting()
}

/// Adds a request id's digest to the server, and drops the entries that are too old or too many.
pub fn record(server: &mut GameServer, digest: &str, now: Timestamp) {
    let newest = format!("{digest}@{}", now.as_second());
    let mut entries: Vec<_> = unexpired_entries(server, now).collect();
    entries.push(&newest);

    let excess = entries.len().saturating_sub(MAX_IDS_PER_SERVER);
    let annotation = entries[excess..].join(" ");
    server.set_annotation(REQUEST_IDS_ANNOTATION, annotation);
}

/// Removes all request ids from the server.
pub(super) fn clear(server: &mut GameServer) {
    if let Some(annotations) = &mut server.metadata.annotations {
        annotations.remove(REQUEST_IDS_ANNOTATION);
    }
}

fn unexpired_entries(server: &GameServer, now: Timestamp) -> impl Iterator<Item = &str> {
    let annotation = server
        .annotation(REQUEST_IDS_ANNOTATION)
        .unwrap_or_default();
    annotation.split(' ').filter(move |entry| {
        age_in_seconds(entry, now).is_some_and(|age| age <= REQUEST_ID_TTL.as_secs())
    })
}

/// Returns `None` if the entry is malformed.
fn age_in_seconds(entry: &str, now: Timestamp) -> Option<i64> {
    let (_, recorded_at) = entry.split_once('@')?;
    Some(now.as_second().saturating_sub(recorded_at.parse().ok()?))
}
