//! The namespace, label selector and field selector of a list or a watch.

use stadion_api::{meta::ObjectKey, selector::LabelSelector};

use super::record::Record;

/// Selects among the objects of one kind. The default matches them all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// Empty for all namespaces.
    pub namespace: String,
    pub labels: LabelSelector,
    pub fields: Vec<FieldRequirement>,
}

/// One term of a field selector, such as `status.state=Ready`.
#[derive(Clone, Debug)]
pub(crate) struct FieldRequirement {
    pub path: String,
    pub value: String,
    /// False for the operator `!=`.
    pub must_equal: bool,
}

impl Filter {
    /// Matches every object in one namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..Self::default()
        }
    }

    pub fn matches(&self, record: &Record) -> bool {
        self.matches_namespace(&record.key)
            && self.labels.matches_with(|key| record.labels.get(key))
            && self.fields.iter().all(|field| field.matches(record))
    }

    pub fn matches_namespace(&self, key: &ObjectKey) -> bool {
        self.namespace.is_empty() || self.namespace == key.namespace()
    }

    /// The key of the only object that can match, if the filter fixes both a namespace and a name.
    /// The watch of an SDK server does.
    pub fn single_key(&self) -> Option<ObjectKey> {
        if self.namespace.is_empty() {
            return None;
        }
        let name = self
            .fields
            .iter()
            .find(|field| field.must_equal && field.path == "metadata.name")?;
        Some(ObjectKey::new(&self.namespace, &name.value))
    }
}

impl FieldRequirement {
    fn matches(&self, record: &Record) -> bool {
        let is_equal = record.selectable_field(&self.path) == Some(&self.value);
        is_equal == self.must_equal
    }
}
