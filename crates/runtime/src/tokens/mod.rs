//! Checks bearer tokens against the hashes in the installation's Secret.
//!
//! [`Tokens`] follows the Secret, and turns a token into a [`Grant`]. Whoever turns a caller away
//! tells [`report_refusal`].
//!
//! No token is valid until the Secret has been read, or while reading it is forbidden. While the
//! API server is merely out of reach, the tokens that were last read stay valid.

mod grant;
mod refusals;
#[cfg(test)]
mod tests;

use std::{collections::hash_map::Entry, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use stadion_api::{backoff::Backoff, hash::HashMap, token};
use tokio::sync::watch;

pub use self::{
    grant::{Grant, TokenRefusal},
    refusals::{RefusalCause, register_refusals, report_refusal},
};
use crate::{
    api_client::{ApiClient, WatchEvent, WatchFilter, WatchStatus},
    tasks::Tasks,
};

/// The delays are short because a revocation goes unseen for as long as the watch is down.
const WATCH_BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(3));

/// Returns what is stored in place of `token`. A token is random, so the hash needs no salt.
pub fn hash(token: &str) -> String {
    format!("{:x}", Sha256::digest(token))
}

/// The tokens of an installation. Clones share them, and the default has none.
#[derive(Clone, Debug, Default)]
pub struct Tokens {
    grants_by_hash: Arc<RwLock<HashMap<String, Arc<Grant>>>>,
    /// Becomes true once the Secret has been read, or the API server has forbidden that.
    is_loaded: watch::Sender<bool>,
}

impl Tokens {
    /// Follows the Secret in `namespace` until `tasks` is dropped. Returns once it has been read or
    /// that is forbidden, so that a restart refuses no valid token.
    pub async fn start(client: &Client, namespace: &str, tasks: &mut Tasks) -> Self {
        let tokens = Self::default();
        let secrets = ApiClient::new(client);
        tasks.spawn("tokens", tokens.clone().follow(secrets, namespace.into()));

        let mut is_loaded = tokens.is_loaded.subscribe();
        let _ = is_loaded.wait_for(|is_loaded| *is_loaded).await;
        tokens
    }

    /// Returns what the holder of `token` may do at `now`.
    pub fn authenticate(&self, token: &str, now: Timestamp) -> Result<Arc<Grant>, TokenRefusal> {
        // The time that this lookup takes can tell a caller only about hashes, and not tokens.
        let hash = hash(token);
        let grant = self.grants_by_hash.read().get(&hash).cloned();
        let grant = grant.ok_or(TokenRefusal::Unknown)?;
        grant.check_expiry(now)?;
        Ok(grant)
    }

    /// Whether there is a token, even one that has expired.
    pub fn exists_any(&self) -> bool {
        !self.grants_by_hash.read().is_empty()
    }

    /// Makes the tokens in `secret` the only ones, and revokes each grant that is gone or changed.
    pub fn replace(&self, secret: &Secret) {
        let mut grants = self.grants_by_hash.write();
        let mut previous = std::mem::take(&mut *grants);

        for (name, record) in token::records(secret) {
            let Some(record) = record else { continue };
            let hash = record.sha256.clone();
            if grants.contains_key(&hash) {
                continue;
            }

            let grant = match previous.entry(hash.clone()) {
                Entry::Occupied(old) if old.get().is_from(name, &record) => old.remove(),
                _ => Arc::new(Grant::new(name, record)),
            };
            grants.insert(hash, grant);
        }

        for grant in previous.values() {
            grant.revoke();
        }
    }

    /// Keeps the tokens in step with the Secret. Never returns.
    async fn follow(self, secrets: ApiClient<Secret>, namespace: String) {
        let by_name = WatchFilter::default().fields(&format!("metadata.name={}", token::SECRET));
        let (status_tx, mut status) = watch::channel(WatchStatus::Connecting);
        let events = secrets.watch_with_status(&namespace, by_name, WATCH_BACKOFF, status_tx);
        let mut events = pin!(events);

        // A listing that finds no Secret leaves this empty.
        let mut listed = Secret::default();
        let mut was_forbidden = false;
        loop {
            tokio::select! {
                biased;
                Ok(()) = status.changed() => {
                    let status = status.borrow_and_update().clone();
                    self.apply_status(status, &mut was_forbidden);
                }
                Some(event) = events.next() => self.apply_event(event, &mut listed),
            }
        }
    }

    fn apply_event(&self, event: WatchEvent<Secret>, listed: &mut Secret) {
        match event {
            WatchEvent::ListStarted => *listed = Secret::default(),
            WatchEvent::Listed(secret) => *listed = secret,
            WatchEvent::ListEnded { .. } => {
                self.replace(listed);
                self.is_loaded.send_replace(true);
            }
            WatchEvent::Changed(secret) => self.replace(&secret),
            WatchEvent::Deleted { .. } | WatchEvent::Unreadable(_) => {
                self.replace(&Secret::default());
            }
        }
    }

    fn apply_status(&self, status: WatchStatus, was_forbidden: &mut bool) {
        match status {
            WatchStatus::Open => *was_forbidden = false,
            WatchStatus::Failed {
                message,
                is_forbidden: true,
            } => {
                if !*was_forbidden {
                    tracing::warn!("no token is accepted, as none can be read: {message}");
                }
                *was_forbidden = true;
                self.replace(&Secret::default());
                self.is_loaded.send_replace(true);
            }
            WatchStatus::Connecting | WatchStatus::Failed { .. } => {}
        }
    }
}
