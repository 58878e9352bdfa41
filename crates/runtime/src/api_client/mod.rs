//! Calls and watches for one kind on the API server.
//!
//! [`ApiClient`] takes the place of `kube::Api`. It gives every call a deadline, obeys
//! `Retry-After`, and tells a write that was refused from one that may have been stored. Writes are
//! raw JSON, because a whole typed object would drop the fields that our types do not know.

mod error;
#[cfg(test)]
mod scripted_server;
#[cfg(test)]
mod tests;
pub(crate) mod transport;
mod watch;
mod watch_event;
mod watch_filter;
mod watch_status;

use std::marker::PhantomData;

use futures::Stream;
use kube::{
    Client,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams},
    core::{Request, request},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use stadion_api::{
    backoff::Backoff,
    kinds::Kind,
    meta::{Object, ObjectKey},
    names,
};

pub use self::{
    error::ApiClientError,
    transport::{CALL_TIMEOUT, with_deadline},
    watch::{WATCH_BACKOFF, WATCH_GRACE_PERIOD, WATCH_TIMEOUT_SECONDS},
    watch_event::WatchEvent,
    watch_filter::WatchFilter,
    watch_status::WatchStatus,
};
use self::{transport::Transport, watch_event::Header};

/// A client for one kind on one API server, which decodes replies as `K`.
///
/// Every call ends within [`CALL_TIMEOUT`]. After a reply with `Retry-After`, this client and its
/// clones send nothing until that time has passed, however soon their callers retry.
///
/// Where a method reads a collection, an empty namespace means all namespaces.
pub struct ApiClient<K> {
    transport: Transport,
    kind: Kind,
    reply_type: PhantomData<fn() -> K>,
}

// A derived `Clone` would require `K: Clone`.
impl<K> Clone for ApiClient<K> {
    fn clone(&self) -> Self {
        Self {
            transport: self.transport.clone(),
            kind: self.kind,
            reply_type: PhantomData,
        }
    }
}

impl<K: DeserializeOwned> ApiClient<K> {
    /// Creates a client whose reply type does not name a kind, such as `Value` or `IgnoredAny`.
    pub fn for_kind(client: &Client, kind: Kind) -> Self {
        Self {
            transport: Transport::new(client),
            kind,
            reply_type: PhantomData,
        }
    }

    /// Returns a clone of this client that decodes replies as `T`.
    pub fn decoding_as<T: DeserializeOwned>(&self) -> ApiClient<T> {
        ApiClient {
            transport: self.transport.clone(),
            kind: self.kind,
            reply_type: PhantomData,
        }
    }

    /// Sends the request that `build` makes from this kind's collection in `namespace`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        namespace: &str,
        build: impl FnOnce(Request) -> Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<T, ApiClientError> {
        let collection = Request::new(self.kind.collection_path(namespace));
        let request = build(collection)?;

        let reply = with_deadline(async {
            let body = self.transport.send(request).await?;
            transport::read_to_end(body).await
        })
        .await?;
        transport::decode(&reply)
    }

    /// Reads one object, or returns `None` if it does not exist.
    pub async fn get(&self, key: &ObjectKey) -> Result<Option<K>, ApiClientError> {
        let build = |collection: Request| collection.get(key.name(), &GetParams::default());
        not_found_as_none(self.call(key.namespace(), build).await)
    }

    /// Lists objects in one request. With a `limit` in `params`, that is only the first page.
    pub async fn list(
        &self,
        namespace: &str,
        params: &ListParams,
    ) -> Result<Vec<K>, ApiClientError> {
        #[derive(Deserialize)]
        struct List<K> {
            items: Vec<K>,
        }

        let build = |collection: Request| collection.list(params);
        let list: List<K> = self.call(namespace, build).await?;
        Ok(list.items)
    }

    /// Returns the revision that the store of this kind has reached.
    pub async fn store_revision(&self) -> Result<u64, ApiClientError> {
        // A list of one name in one namespace reads a single key, which need not exist.
        let one_name = ListParams::default().fields("metadata.name=none");
        let build = |collection: Request| collection.list(&one_name);
        let list: Header = self.call(names::DEFAULT_NAMESPACE, build).await?;
        list.metadata.revision()
    }

    /// Creates an object, after filling in its `apiVersion` and `kind`.
    pub async fn create(&self, namespace: &str, mut object: Value) -> Result<K, ApiClientError> {
        object["apiVersion"] = self.kind.api_version().into();
        object["kind"] = self.kind.name().into();

        let build = |collection: Request| {
            collection.create(&PostParams::default(), object.to_string().into())
        };
        self.call(namespace, build).await
    }

    /// Sends a JSON merge patch. If it names a `resourceVersion`, it applies only to that version.
    pub async fn patch(&self, key: &ObjectKey, patch: &Value) -> Result<K, ApiClientError> {
        let build = |collection: Request| {
            collection.patch(key.name(), &PatchParams::default(), &Patch::Merge(patch))
        };
        self.call(key.namespace(), build).await
    }

    /// Sends a JSON merge patch to the `status` subresource.
    pub async fn patch_status(&self, key: &ObjectKey, patch: &Value) -> Result<K, ApiClientError> {
        let params = PatchParams::default();
        let build = |collection: Request| {
            collection.patch_subresource("status", key.name(), &params, &Patch::Merge(patch))
        };
        self.call(key.namespace(), build).await
    }

    /// Deletes an object, and returns whether it existed.
    pub async fn delete(
        &self,
        key: &ObjectKey,
        params: &DeleteParams,
    ) -> Result<bool, ApiClientError> {
        let build = |collection: Request| collection.delete(key.name(), params);
        let reply = self.call::<IgnoredAny>(key.namespace(), build).await;
        Ok(not_found_as_none(reply)?.is_some())
    }
}

impl<K: Object> ApiClient<K> {
    /// Creates a client for the kind of `K`.
    pub fn new(client: &Client) -> Self {
        Self::for_kind(client, K::KIND)
    }

    /// Lists and then watches for ever, retrying failures. Of `filter`, only the selectors and the
    /// page size are used.
    ///
    /// The stream lists again whenever it has reason to think that it has missed a change. Two
    /// things can make a watch miss changes without any error.
    ///
    /// # A dead connection
    ///
    /// A quiet watch and a dead connection look the same. Each watch request therefore asks the API
    /// server to end it after [`WATCH_TIMEOUT_SECONDS`], and one that is still open
    /// [`WATCH_GRACE_PERIOD`] later is dead. Renewing a watch is cheap: it reuses the connection,
    /// starts from the bookmark that ended the last request, and reads no object.
    ///
    /// # A restored store
    ///
    /// A store that is restored from a backup uses its revisions a second time. kube-apiserver
    /// accepts a watch from a revision that it has not reached, and says nothing until it gets
    /// there. So the way in which a request ended decides how the watch goes on:
    ///
    /// | The request | What follows |
    /// |---|---|
    /// | ran for its full time, with an event or a bookmark | a renewal |
    /// | ended early, was throttled, or brought nothing | a revision check, and then a renewal |
    /// | failed, went silent, or brought an older revision | a listing |
    ///
    /// The revision check lists at most one object, to learn the store's revision. If that is older
    /// than the watch's, a listing follows.
    pub fn watch(
        &self,
        namespace: &str,
        filter: WatchFilter,
    ) -> impl Stream<Item = WatchEvent<K>> + Send + use<K> {
        self.watch_with_backoff(namespace, filter, WATCH_BACKOFF)
    }

    /// Like [`Self::watch`], with `backoff` in place of [`WATCH_BACKOFF`].
    pub fn watch_with_backoff(
        &self,
        namespace: &str,
        filter: WatchFilter,
        backoff: Backoff,
    ) -> impl Stream<Item = WatchEvent<K>> + Send + use<K> {
        let unread_status = tokio::sync::watch::Sender::new(WatchStatus::Connecting);
        self.watch_with_status(namespace, filter, backoff, unread_status)
    }

    /// Like [`Self::watch_with_backoff`], and tells `status` whether changes are arriving.
    pub fn watch_with_status(
        &self,
        namespace: &str,
        filter: WatchFilter,
        backoff: Backoff,
        status: tokio::sync::watch::Sender<WatchStatus>,
    ) -> impl Stream<Item = WatchEvent<K>> + Send + use<K> {
        // The watch gets a transport of its own, so that a throttled listing holds up no write.
        let transport = Transport::new(self.transport.client());
        watch::stream(transport, namespace, filter, backoff, status)
    }
}

fn not_found_as_none<T>(reply: Result<T, ApiClientError>) -> Result<Option<T>, ApiClientError> {
    match reply {
        Ok(object) => Ok(Some(object)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}
