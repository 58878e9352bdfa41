//! The cached servers, by the request ids that their running matches have served.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use stadion_api::{game_server::GameServer, meta::ObjectKey};
use stadion_planning::allocation::request_ids;
use stadion_runtime::cache::Cache;

use super::RequestDigest;

/// A digest as a number, which takes half the memory of its text.
type DigestNumber = u128;

/// An id may be on several servers, because it can be used again once it has been forgotten.
#[derive(Clone, Default)]
pub(super) struct IdIndex(Arc<Mutex<BTreeSet<(DigestNumber, ObjectKey)>>>);

impl IdIndex {
    /// Returns an index that changes together with `servers`.
    pub fn subscribe(servers: &Cache<GameServer>) -> Self {
        let index = Self::default();
        let entries = index.0.clone();
        servers.subscribe(move |key, old, new| {
            let old = digests_on(old);
            let new = digests_on(new);
            let mut entries = entries.lock();
            for digest in old.difference(&new) {
                entries.remove(&(*digest, key.clone()));
            }
            for digest in new.difference(&old) {
                entries.insert((*digest, key.clone()));
            }
        });
        index
    }

    pub fn servers_with(&self, digest: &RequestDigest) -> Vec<ObjectKey> {
        let wanted = to_number(digest.as_str()).expect("a digest is hexadecimal");
        // No server has an empty namespace, and `/` sorts before every character that may begin one.
        let first = (wanted, ObjectKey::new("", ""));
        let mut servers = Vec::new();
        let entries = self.0.lock();
        for (digest, server) in entries.range(first..) {
            if *digest != wanted {
                break;
            }
            servers.push(server.clone());
        }
        servers
    }
}

fn digests_on(server: Option<&Arc<GameServer>>) -> BTreeSet<DigestNumber> {
    server
        .into_iter()
        .flat_map(|server| request_ids::of_running_match(server))
        .filter_map(to_number)
        .collect()
}

fn to_number(digest: &str) -> Option<DigestNumber> {
    DigestNumber::from_str_radix(digest, 16).ok()
}
