//! What a watch reports, and how that is decoded from the API server's lists and events.
//!
//! A malformed object is reported on its own, and cannot stop the watch.

use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use stadion_api::{
    json::null_as_default,
    meta::{Object, ObjectKey},
};

use super::{error::ApiClientError, transport::decode};

/// What a watch reports. A listing comes first, and again whenever the watch has lost its place.
///
/// A listing is the truth even where its revisions are older than those seen before, because the
/// store may have been restored from a backup.
#[derive(Debug)]
pub enum WatchEvent<K> {
    /// A listing is about to be requested. This is sent again each time that a listing starts over.
    ListStarted,
    /// One object of the listing.
    Listed(K),
    /// An object exists but could not be decoded. This takes the place of `Listed` or `Changed`.
    Unreadable(ObjectKey),
    /// The listing is complete, so an object that it did not mention does not exist.
    ListEnded {
        /// The revision of the store that the listing shows.
        revision: u64,
    },
    /// An object was created or modified.
    Changed(K),
    /// An object was deleted.
    Deleted {
        /// The object that is gone.
        key: ObjectKey,
        /// The revision of the deletion.
        revision: u64,
    },
}

/// One page of a listing.
#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub metadata: Metadata,
    #[serde(default = "Vec::new", deserialize_with = "null_as_default")]
    #[serde(bound = "T: Deserialize<'de>")]
    pub items: Vec<T>,
}

/// Decodes a page in one pass. Only a page with a malformed object needs a pass for each object.
pub(super) fn decode_page<K: Object>(json: &[u8]) -> Result<Page<WatchEvent<K>>, ApiClientError> {
    if let Ok(Page { metadata, items }) = decode::<Page<K>>(json) {
        let items = items.into_iter().map(WatchEvent::Listed).collect();
        return Ok(Page { metadata, items });
    }

    let Page { metadata, items } = decode::<Page<&RawValue>>(json)?;
    let items = items.into_iter().map(decode_list_item);
    Ok(Page {
        metadata,
        items: items.collect::<Result<_, _>>()?,
    })
}

/// One line of a watch's reply, with its object still undecoded.
#[derive(Deserialize)]
pub(super) struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// What can be read of any object or list, however malformed the rest of it is.
#[derive(Deserialize)]
pub(super) struct Header {
    pub metadata: Metadata,
}

/// The fields that a watch needs from the metadata of an object or a list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    namespace: String,
    name: String,
    resource_version: String,
    r#continue: Option<String>,
}

impl Metadata {
    fn from_object(object: &RawValue) -> Result<Self, ApiClientError> {
        let header: Header = decode(object.get().as_bytes())?;
        Ok(header.metadata)
    }

    fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    pub fn revision(&self) -> Result<u64, ApiClientError> {
        let version = &self.resource_version;
        version.parse().map_err(|_| {
            ApiClientError::Uncertain(format!("the resourceVersion {version:?} is not a number"))
        })
    }

    /// Takes the token for the next page. The last page of a listing has none.
    pub fn take_continue_token(&mut self) -> Option<String> {
        self.r#continue.take().filter(|token| !token.is_empty())
    }
}

/// What one line of a watch's reply says.
pub(super) struct DecodedEvent<K> {
    /// The revision that the watch has reached with this line.
    pub revision: u64,
    /// `None` for a bookmark, which only advances the revision.
    pub event: Option<WatchEvent<K>>,
}

impl Event<'_> {
    /// Fails on an `ERROR` event, with the status that it carries.
    pub fn decode<K: Object>(&self) -> Result<DecodedEvent<K>, ApiClientError> {
        match self.r#type {
            "ADDED" | "MODIFIED" => decode_change(self.object),
            "DELETED" => {
                let metadata = Metadata::from_object(self.object)?;
                let revision = metadata.revision()?;
                let key = metadata.key();
                Ok(DecodedEvent {
                    revision,
                    event: Some(WatchEvent::Deleted { key, revision }),
                })
            }
            "BOOKMARK" => Ok(DecodedEvent {
                revision: Metadata::from_object(self.object)?.revision()?,
                event: None,
            }),
            "ERROR" => {
                let status: Box<Status> = decode(self.object.get().as_bytes())?;
                Err(kube::Error::Api(status).into())
            }
            other => Err(ApiClientError::Uncertain(format!(
                "an event has the unknown type {other:?}"
            ))),
        }
    }
}

fn decode_change<K: Object>(object: &RawValue) -> Result<DecodedEvent<K>, ApiClientError> {
    match serde_json::from_str::<K>(object.get()) {
        Ok(object) => Ok(DecodedEvent {
            revision: object.revision(),
            event: Some(WatchEvent::Changed(object)),
        }),
        Err(error) => {
            let metadata = Metadata::from_object(object)?;
            Ok(DecodedEvent {
                revision: metadata.revision()?,
                event: Some(report_unreadable(&metadata, &error)),
            })
        }
    }
}

/// Decodes one of the items of a [`Page`].
fn decode_list_item<K: Object>(item: &RawValue) -> Result<WatchEvent<K>, ApiClientError> {
    match serde_json::from_str(item.get()) {
        Ok(object) => Ok(WatchEvent::Listed(object)),
        Err(error) => Ok(report_unreadable(&Metadata::from_object(item)?, &error)),
    }
}

fn report_unreadable<K: Object>(metadata: &Metadata, error: &serde_json::Error) -> WatchEvent<K> {
    tracing::warn!(
        namespace = metadata.namespace,
        name = metadata.name,
        "unreadable {}: {error}",
        K::KIND
    );
    WatchEvent::Unreadable(metadata.key())
}
