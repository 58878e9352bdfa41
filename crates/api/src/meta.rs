//! What all objects share: a key, metadata, and the [`Object`] trait that reads them.

use std::{collections::BTreeMap, fmt, sync::Arc};

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{json::null_as_default, kinds::Kind};

/// Labels or annotations.
pub type StringMap = BTreeMap<String, String>;

/// The namespace and name of an object. A key is cheap to clone, and the keys of one namespace sort
/// together, by name.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey(Arc<str>);

impl ObjectKey {
    /// Creates a key. The namespace of a cluster-wide object is empty.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("/").into())
    }

    /// Returns the namespace.
    pub fn namespace(&self) -> &str {
        let (namespace, _) = self.split();
        namespace
    }

    /// Returns the name.
    pub fn name(&self) -> &str {
        let (_, name) = self.split();
        name
    }

    fn split(&self) -> (&str, &str) {
        self.0.split_once('/').expect("made with a slash")
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.trim_start_matches('/'))
    }
}

impl fmt::Debug for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A typed view of a stored object. Its accessors return an empty value for an absent field.
pub trait Object: Clone + fmt::Debug + serde::de::DeserializeOwned + Send + Sync + 'static {
    /// The kind that this type is a view of.
    const KIND: Kind;

    /// Returns the object's metadata.
    fn metadata(&self) -> &ObjectMeta;

    /// Returns the object's metadata, to change it.
    fn metadata_mut(&mut self) -> &mut ObjectMeta;

    /// Returns the copy that a cache keeps. A clone has none of the spare capacity that decoding
    /// leaves in vectors, which is a quarter of an object's memory.
    fn to_cached(&self) -> Self {
        self.clone()
    }

    /// Returns `metadata.name`.
    fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    /// Returns `metadata.namespace`.
    fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    /// Returns the namespace and name together.
    fn key(&self) -> ObjectKey {
        ObjectKey::new(self.namespace(), self.name())
    }

    /// Returns `metadata.uid`.
    fn uid(&self) -> &str {
        self.metadata().uid.as_deref().unwrap_or_default()
    }

    /// Returns `metadata.resourceVersion`.
    fn resource_version(&self) -> &str {
        self.metadata()
            .resource_version
            .as_deref()
            .unwrap_or_default()
    }

    /// Returns the resource version as a number, which grows with every write to a kind.
    fn revision(&self) -> u64 {
        self.resource_version().parse().unwrap_or_default()
    }

    /// Returns `metadata.creationTimestamp`.
    fn created_at(&self) -> jiff::Timestamp {
        self.metadata()
            .creation_timestamp
            .as_ref()
            .map(|time| time.0)
            .unwrap_or_default()
    }

    /// Returns all labels.
    fn labels(&self) -> &StringMap {
        self.metadata()
            .labels
            .as_ref()
            .unwrap_or(const { &StringMap::new() })
    }

    /// Returns all annotations.
    fn annotations(&self) -> &StringMap {
        self.metadata()
            .annotations
            .as_ref()
            .unwrap_or(const { &StringMap::new() })
    }

    /// Returns the value of one label.
    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    /// Returns the value of one annotation.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    /// Returns whether the object has a deletion timestamp.
    fn is_deleting(&self) -> bool {
        self.metadata().deletion_timestamp.is_some()
    }

    /// Returns the controlling owner, if it is of the given kind.
    fn controller(&self, kind: Kind) -> Option<&OwnerReference> {
        let mut owners = self.metadata().owner_references.iter().flatten();
        owners.find(|owner| owner.controller == Some(true) && owner.kind == kind.name())
    }

    /// Returns a reference that makes this object the controlling owner of another.
    fn as_controller(&self) -> OwnerReference {
        OwnerReference {
            api_version: Self::KIND.api_version().into(),
            kind: Self::KIND.name().into(),
            name: self.name().into(),
            uid: self.uid().into(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

/// Implements [`Object`] for a struct with a `metadata` field, given its variant of [`Kind`].
macro_rules! impl_object {
    ($type:ty, $kind:ident) => {
        impl $crate::meta::Object for $type {
            const KIND: $crate::kinds::Kind = $crate::kinds::Kind::$kind;

            fn metadata(&self) -> &$crate::meta::ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut $crate::meta::ObjectMeta {
                &mut self.metadata
            }
        }
    };
}
pub(crate) use impl_object;

impl_object!(k8s_openapi::api::core::v1::ConfigMap, ConfigMap);
impl_object!(k8s_openapi::api::coordination::v1::Lease, Lease);
impl_object!(k8s_openapi::api::core::v1::Secret, Secret);

/// Reads metadata and drops `managedFields`, which no controller reads and which is often larger
/// than the rest of the object.
pub(crate) fn without_managed_fields<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<ObjectMeta, D::Error> {
    let metadata = ObjectMeta::deserialize(deserializer)?;
    Ok(ObjectMeta {
        managed_fields: None,
        ..metadata
    })
}

/// The labels and annotations of a server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MetadataPatch {
    /// Labels, by key. Selectors can match them, and a value may have 63 characters.
    #[serde(
        skip_serializing_if = "StringMap::is_empty",
        deserialize_with = "null_as_default"
    )]
    pub labels: StringMap,
    /// Annotations, by key. They can hold longer text, and selectors cannot match them.
    #[serde(
        skip_serializing_if = "StringMap::is_empty",
        deserialize_with = "null_as_default"
    )]
    pub annotations: StringMap,
}

impl MetadataPatch {
    /// Copies all of an object's labels and annotations.
    pub fn from_object(object: &impl Object) -> Self {
        Self {
            labels: object.labels().clone(),
            annotations: object.annotations().clone(),
        }
    }

    /// Returns whether the patch sets nothing.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    /// Returns whether `object` already has everything that the patch sets.
    pub fn is_applied_to(&self, object: &impl Object) -> bool {
        self.labels
            .iter()
            .all(|(key, value)| object.label(key) == Some(value))
            && self
                .annotations
                .iter()
                .all(|(key, value)| object.annotation(key) == Some(value))
    }

    /// Returns whether the two patches set some key to different values.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        maps_conflict(&self.labels, &other.labels)
            || maps_conflict(&self.annotations, &other.annotations)
    }

    /// Adds the labels and annotations to `metadata`, overwriting those with the same keys.
    pub fn apply_to(&self, metadata: &mut ObjectMeta) {
        if !self.labels.is_empty() {
            metadata
                .labels
                .get_or_insert_default()
                .extend(self.labels.clone());
        }
        if !self.annotations.is_empty() {
            metadata
                .annotations
                .get_or_insert_default()
                .extend(self.annotations.clone());
        }
    }
}

fn maps_conflict(left: &StringMap, right: &StringMap) -> bool {
    left.iter()
        .any(|(key, value)| right.get(key).is_some_and(|other| other != value))
}
