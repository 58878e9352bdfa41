//! Calls to the API server. Writes are raw JSON, because whole typed objects would drop fields that we do not know.

use std::{borrow::Cow, marker::PhantomData, time::Duration};

use futures::{Stream, StreamExt};
use kube::{
    Api, Client,
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams},
    core::{Request, Status, request},
    runtime::{WatchStreamExt, watcher},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error as _, IgnoredAny},
};
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

use crate::{
    kinds::Kind,
    meta::{Key, Object, ObjectMeta},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    /// The server said no, so nothing changed.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// A write may or may not have landed.
    #[error("{0}")]
    Uncertain(String),
}

impl RemoteError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Uncertain(_) => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The object changed since it was read or, on creation, already exists.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Sending the same thing again cannot help.
    pub fn is_permanent(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 413 | 422))
    }
}

impl From<kube::Error> for RemoteError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code < 500 => Self::Refused(status),
            kube::Error::Api(status) => Self::Uncertain(status.message),
            other => Self::Uncertain(format!("no answer from the API server: {other}")),
        }
    }
}

/// One kind on one API server, with replies decoded as `K`.
pub struct Remote<K> {
    client: Client,
    kind: Kind,
    reply: PhantomData<fn() -> K>,
}

impl<K> Clone for Remote<K> {
    fn clone(&self) -> Self {
        Self { client: self.client.clone(), kind: self.kind, reply: PhantomData }
    }
}

impl<K: DeserializeOwned> Remote<K> {
    pub fn of_kind(client: &Client, kind: Kind) -> Self {
        Self { client: client.clone(), kind, reply: PhantomData }
    }

    pub fn decoding<T: DeserializeOwned>(&self) -> Remote<T> {
        Remote::of_kind(&self.client, self.kind)
    }

    /// Sends the request that `build` makes for this kind's collection in a namespace.
    pub async fn call<T: DeserializeOwned>(
        &self,
        namespace: &str,
        build: impl FnOnce(Request) -> Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<T, RemoteError> {
        let request = build(Request::new(self.kind.path(namespace)))
            .map_err(|error| RemoteError::Refused(Status::failure(&error.to_string(), "").with_code(400).boxed()))?;
        match tokio::time::timeout(CALL_TIMEOUT, self.client.request(request)).await {
            Ok(reply) => Ok(reply?),
            Err(_) => Err(RemoteError::Uncertain(format!("no answer from the API server in {CALL_TIMEOUT:?}"))),
        }
    }

    pub async fn get(&self, key: &Key) -> Result<Option<K>, RemoteError> {
        absent_as_none(self.call(key.namespace(), |to| to.get(key.name(), &GetParams::default())).await)
    }

    pub async fn list(&self, namespace: &str, params: &kube::api::ListParams) -> Result<Vec<K>, RemoteError> {
        #[derive(Deserialize)]
        struct List<K> {
            items: Vec<K>,
        }
        Ok(self.call::<List<K>>(namespace, |to| to.list(params)).await?.items)
    }

    pub async fn create(&self, namespace: &str, mut object: Value) -> Result<K, RemoteError> {
        object["apiVersion"] = self.kind.api_version().into();
        object["kind"] = self.kind.name().into();
        self.call(namespace, |to| to.create(&PostParams::default(), object.to_string().into())).await
    }

    /// Sends a merge patch. With a `resourceVersion` in it, it lands only on that version.
    pub async fn patch(&self, key: &Key, patch: &Value) -> Result<K, RemoteError> {
        self.call(key.namespace(), |to| to.patch(key.name(), &PatchParams::default(), &Patch::Merge(patch))).await
    }

    pub async fn patch_status(&self, key: &Key, patch: &Value) -> Result<K, RemoteError> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        self.call(key.namespace(), |to| to.patch_subresource("status", key.name(), &params, &patch)).await
    }

    /// Returns whether there was anything to delete.
    pub async fn delete(&self, key: &Key, params: &DeleteParams) -> Result<bool, RemoteError> {
        let reply = self.call::<IgnoredAny>(key.namespace(), |to| to.delete(key.name(), params)).await;
        Ok(absent_as_none(reply)?.is_some())
    }
}

fn absent_as_none<T>(reply: Result<T, RemoteError>) -> Result<Option<T>, RemoteError> {
    match reply {
        Err(error) if error.is_not_found() => Ok(None),
        reply => reply.map(Some),
    }
}

/// What a watch reports. A listing comes first, and again whenever the watch has lost its place.
#[derive(Debug)]
pub enum Seen<K> {
    ListStarted,
    Listed(K),
    /// An object that exists but could not be decoded.
    Unreadable(Key),
    ListEnded,
    Changed(K),
    Deleted {
        key: Key,
        revision: u64,
    },
}

impl<K: Object> Remote<K> {
    pub fn new(client: &Client) -> Self {
        Self::of_kind(client, K::KIND)
    }

    /// Lists and then watches for ever, retrying failures. An empty namespace means all of them.
    pub fn watch(&self, namespace: &str, config: watcher::Config) -> impl Stream<Item = Seen<K>> + Send + use<K> {
        let api: Api<Decoded<K>> = match namespace {
            "" => Api::all(self.client.clone()),
            namespace => Api::namespaced(self.client.clone(), namespace),
        };
        let mut failing = false;
        watcher(api, config).backoff(Reconnect::default()).filter_map(move |event| {
            // A listing that is about to fail announces itself too.
            let was_failing = failing;
            failing = event.is_err() || (was_failing && matches!(event, Ok(watcher::Event::Init)));
            std::future::ready(match event {
                Ok(event) => Some(Seen::from(event)),
                Err(error) => {
                    if !was_failing {
                        tracing::info!("the watch on {} will resume after: {error}", K::KIND.plural());
                    }
                    None
                }
            })
        })
    }
}

impl<K: Object> From<watcher::Event<Decoded<K>>> for Seen<K> {
    fn from(event: watcher::Event<Decoded<K>>) -> Self {
        use watcher::Event;
        let key = |metadata: &ObjectMeta| {
            Key::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
        };
        match event {
            Event::Init => Self::ListStarted,
            Event::InitApply(Decoded::Whole(object)) => Self::Listed(object),
            Event::InitDone => Self::ListEnded,
            Event::Apply(Decoded::Whole(object)) => Self::Changed(object),
            Event::InitApply(Decoded::Malformed(metadata)) | Event::Apply(Decoded::Malformed(metadata)) => {
                Self::Unreadable(key(&metadata))
            }
            Event::Delete(object) => {
                let metadata = kube::Resource::meta(&object);
                let revision = metadata.resource_version.as_deref().and_then(|version| version.parse().ok());
                Self::Deleted { key: key(metadata), revision: revision.unwrap_or(u64::MAX) }
            }
        }
    }
}

/// Pauses that double from 50 ms to 2 s, so that a restarted API server is noticed soon.
#[derive(Default)]
struct Reconnect {
    failures: u32,
    last_failure: Option<Instant>,
}

impl Iterator for Reconnect {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        let ceiling = (50u64 << self.failures.min(6)).min(2000);
        (self.failures, self.last_failure) = (self.failures.saturating_add(1), Some(Instant::now()));
        Some(Duration::from_millis(fastrand::u64(ceiling / 2..=ceiling)))
    }
}

impl kube::runtime::utils::Backoff for Reconnect {
    /// kube calls this at every event, even the one that opens a listing which then fails.
    fn reset(&mut self) {
        if self.last_failure.is_some_and(|at| at.elapsed() > Duration::from_secs(10)) {
            *self = Self::default();
        }
    }
}

/// Decoded on its own, so that one malformed object cannot stop a watch.
#[derive(Clone, Debug)]
enum Decoded<K> {
    Whole(K),
    Malformed(Box<ObjectMeta>),
}

impl<'de, K: Object> Deserialize<'de> for Decoded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct OnlyMetadata {
            metadata: Box<ObjectMeta>,
        }
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        serde_json::from_str(raw.get()).map(Self::Whole).or_else(|error| {
            let OnlyMetadata { metadata } = serde_json::from_str(raw.get()).map_err(D::Error::custom)?;
            tracing::warn!(namespace = metadata.namespace, name = metadata.name, "unreadable {}: {error}", K::KIND);
            Ok(Self::Malformed(metadata))
        })
    }
}

impl<K: Object> kube::Resource for Decoded<K> {
    type DynamicType = ();
    type Scope = kube::core::NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::KIND.name().into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::KIND.group().into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::KIND.plural().into()
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Whole(object) => object.metadata(),
            Self::Malformed(metadata) => metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Whole(object) => object.metadata_mut(),
            Self::Malformed(metadata) => metadata,
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::runtime::utils::Backoff;

    use super::*;

    #[test]
    fn listings_that_keep_failing_are_tried_ever_less_often() {
        let mut reconnect = Reconnect::default();
        let pauses = (0..10).map(|_| {
            reconnect.reset();
            reconnect.next()
        });
        assert!(pauses.fold(None, |_, pause| pause) >= Some(Duration::from_secs(1)));
    }
}
