//! What the store holds: a [`Record`] for each version of an object, and a [`Change`] for each
//! write.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use stadion_api::{
    json::{array_or_empty, str_or_empty},
    kinds::Kind,
    meta::ObjectKey,
};

use super::{compression::StoredJson, labels::Labels};

/// Names one object among those of all kinds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ObjectRef {
    pub kind: Kind,
    pub key: ObjectKey,
}

impl ObjectRef {
    /// `namespace` is empty for a kind that has no namespaces.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            key: ObjectKey::new(namespace, name),
        }
    }

    /// Names the Namespace object called `name`.
    pub fn namespace(name: &str) -> Self {
        Self::new(Kind::Namespace, "", name)
    }

    pub fn name(&self) -> &str {
        self.key.name()
    }
}

/// The kind that the `apiVersion` and `kind` fields of `object` name, if it is served here.
pub(crate) fn kind_of(object: &Value) -> Option<Kind> {
    Kind::from_type_meta(
        str_or_empty(&object["apiVersion"]),
        str_or_empty(&object["kind"]),
    )
}

pub(super) fn key_of(object: &Value) -> ObjectKey {
    let metadata = &object["metadata"];
    ObjectKey::new(
        str_or_empty(&metadata["namespace"]),
        str_or_empty(&metadata["name"]),
    )
}

/// One version of one object. It never changes.
///
/// The JSON is serialised once, for the data file and every reader. The other fields are copied out
/// of it, so that filters and the garbage collector need not parse it. [`summary`](super::summary)
/// lists them too.
#[derive(Debug)]
pub(crate) struct Record {
    pub kind: Kind,
    pub key: ObjectKey,
    /// The object's `resourceVersion`.
    pub revision: u64,
    json: StoredJson,
    pub uid: String,
    pub owners: Vec<OwnerReference>,
    pub labels: Labels,
    /// The finalizers that hold back the object's deletion. `None` unless it is being deleted.
    pending_finalizers: Option<Vec<String>>,
    /// The values of [`Kind::selectable_fields`], in the same order.
    selectable_fields: Box<[String]>,
}

impl Record {
    pub fn new(kind: Kind, object: &Value) -> Self {
        let json = serde_json::to_vec(object).expect("a Value is JSON");
        Self::with_json(kind, object, StoredJson::plain(&json))
    }

    /// Creates the record of an object that is already serialised.
    pub(super) fn with_json(kind: Kind, object: &Value, json: StoredJson) -> Self {
        let metadata = &object["metadata"];
        Self {
            kind,
            key: key_of(object),
            revision: str_or_empty(&metadata["resourceVersion"])
                .parse()
                .unwrap_or_default(),
            json,
            uid: str_or_empty(&metadata["uid"]).into(),
            owners: array_or_empty(&metadata["ownerReferences"])
                .iter()
                .map(OwnerReference::from_json)
                .collect(),
            labels: Labels::from_json(&metadata["labels"]),
            pending_finalizers: pending_finalizers(metadata),
            selectable_fields: kind
                .selectable_fields()
                .iter()
                .map(|path| string_at(object, path).into())
                .collect(),
        }
    }

    pub fn object_ref(&self) -> ObjectRef {
        ObjectRef {
            kind: self.kind,
            key: self.key.clone(),
        }
    }

    pub fn json(&self) -> Bytes {
        self.json.to_bytes()
    }

    /// The length of [`Self::json`], which is cheap to get.
    pub fn json_len(&self) -> usize {
        self.json.len()
    }

    /// Parses the record's JSON.
    pub fn to_object(&self) -> Value {
        serde_json::from_slice(&self.json()).expect("serialised from a Value")
    }

    /// Whether the object has a `deletionTimestamp`.
    pub fn is_deleting(&self) -> bool {
        self.pending_finalizers.is_some()
    }

    /// Whether the object is being deleted and still has `finalizer`.
    pub fn waits_for_finalizer(&self, finalizer: &str) -> bool {
        self.pending_finalizers
            .as_ref()
            .is_some_and(|pending| pending.iter().any(|name| name == finalizer))
    }

    /// The value that a field selector compares. `None` if the kind cannot be selected by `path`.
    pub(super) fn selectable_field(&self, path: &str) -> Option<&str> {
        match path {
            "metadata.name" => Some(self.key.name()),
            "metadata.namespace" => Some(self.key.namespace()),
            _ => {
                let known_paths = self.kind.selectable_fields();
                let index = known_paths.iter().position(|known| *known == path)?;
                Some(&self.selectable_fields[index])
            }
        }
    }
}

fn pending_finalizers(metadata: &Value) -> Option<Vec<String>> {
    let is_deleting = metadata.get("deletionTimestamp").is_some();
    if !is_deleting {
        return None;
    }
    let finalizers = array_or_empty(&metadata["finalizers"]).iter();
    Some(finalizers.map(|name| str_or_empty(name).into()).collect())
}

/// The string at a dotted path such as `status.state`, or "" if there is none.
fn string_at<'a>(object: &'a Value, path: &str) -> &'a str {
    str_or_empty(path.split('.').fold(object, |value, name| &value[name]))
}

/// One entry of an object's `metadata.ownerReferences`.
#[derive(Debug, PartialEq)]
pub(crate) struct OwnerReference {
    /// `None` for a kind that is not served here.
    pub kind: Option<Kind>,
    pub name: String,
    pub uid: String,
    /// Whether a foreground deletion of the owner waits for this dependent.
    pub block_owner_deletion: bool,
}

impl OwnerReference {
    fn from_json(reference: &Value) -> Self {
        Self {
            kind: kind_of(reference),
            name: str_or_empty(&reference["name"]).into(),
            uid: str_or_empty(&reference["uid"]).into(),
            block_owner_deletion: reference["blockOwnerDeletion"] == true,
        }
    }
}

/// What a write does to its object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    /// Creates or replaces the object.
    Put,
    /// Removes the object from the store.
    Delete,
}

/// One write.
#[derive(Debug)]
pub(crate) struct Change {
    /// The version that the write replaces. `None` for a creation.
    pub old: Option<Arc<Record>>,
    /// The new version. For a deletion, the object's last state under the deletion's revision.
    pub new: Arc<Record>,
    pub operation: Operation,
}

impl Change {
    pub fn is_deletion(&self) -> bool {
        self.operation == Operation::Delete
    }

    pub fn owners_before(&self) -> &[OwnerReference] {
        match &self.old {
            Some(old) => &old.owners,
            None => &[],
        }
    }

    pub fn owners_after(&self) -> &[OwnerReference] {
        match self.operation {
            Operation::Put => &self.new.owners,
            Operation::Delete => &[],
        }
    }

    /// Whether the change can give the garbage collector work: it creates or deletes the object,
    /// touches an object that is being deleted, or changes its owners.
    pub fn affects_ownership(&self) -> bool {
        self.old.is_none()
            || self.is_deletion()
            || self.new.is_deleting()
            || self.owners_before() != self.owners_after()
    }
}
