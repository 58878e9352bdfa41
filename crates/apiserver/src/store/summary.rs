//! Parses only those fields of an object that a [`Record`](super::Record) copies out of it.
//!
//! An engine reads every stored object as it starts. Building each in full would take most of the
//! time of a restart.

use serde::Deserialize;
use serde_json::{Map, Value};

/// The identity and metadata of an object, and the selectable fields of every durable kind.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Summary {
    api_version: Value,
    kind: Value,
    metadata: Metadata,
    r#type: Value,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: Value,
    name: Value,
    uid: Value,
    resource_version: Value,
    labels: Value,
    owner_references: Value,
    deletion_timestamp: Value,
    finalizers: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    state: Value,
    node_name: Value,
    phase: Value,
}

/// Returns the object in `json`, without most of the fields that a record does not read.
pub(super) fn parse(json: &str) -> serde_json::Result<Value> {
    // A restored backup was not validated, so one of its objects may have any shape.
    let Ok(summary) = serde_json::from_str::<Summary>(json) else {
        return serde_json::from_str(json);
    };

    let metadata = object([
        ("namespace", summary.metadata.namespace),
        ("name", summary.metadata.name),
        ("uid", summary.metadata.uid),
        ("resourceVersion", summary.metadata.resource_version),
        ("labels", summary.metadata.labels),
        ("ownerReferences", summary.metadata.owner_references),
        ("deletionTimestamp", summary.metadata.deletion_timestamp),
        ("finalizers", summary.metadata.finalizers),
    ]);
    let status = object([
        ("state", summary.status.state),
        ("nodeName", summary.status.node_name),
        ("phase", summary.status.phase),
    ]);
    Ok(object([
        ("apiVersion", summary.api_version),
        ("kind", summary.kind),
        ("metadata", metadata),
        ("type", summary.r#type),
        ("spec", object([("nodeName", summary.spec.node_name)])),
        ("status", status),
    ]))
}

/// Builds an object of those fields that are not null.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let mut object = Map::new();
    for (name, value) in fields {
        if !value.is_null() {
            object.insert(name.into(), value);
        }
    }
    object.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stadion_api::kinds::Kind;

    use super::*;
    use crate::store::{Record, compression::StoredJson};

    #[test]
    fn the_summary_of_every_durable_kind_gives_the_same_record_as_the_whole_object() {
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "owner", "uid": "2"});
        for kind in Kind::ALL.into_iter().filter(|kind| *kind != Kind::Event) {
            let mut object = json!({"metadata": {
                "namespace": "games",
                "name": "a",
                "uid": "1",
                "resourceVersion": "7",
                "labels": {"map": "harbor"},
                "ownerReferences": [owner],
                "deletionTimestamp": "2027-01-01T00:00:00Z",
                "finalizers": ["orphan"],
            }});
            for path in kind.selectable_fields() {
                let field = path
                    .split('.')
                    .fold(&mut object, |value, name| &mut value[name]);
                *field = json!(path);
            }
            let json = object.to_string();

            let record_of = |object| Record::with_json(kind, object, StoredJson::plain(b""));
            let summary = parse(&json).unwrap();
            assert_eq!(
                format!("{:?}", record_of(&summary)),
                format!("{:?}", record_of(&object))
            );
        }
    }

    #[test]
    fn an_object_of_an_unusual_shape_is_parsed_in_full() {
        let object = json!({"kind": "Pod", "spec": null, "status": "odd"});
        assert_eq!(parse(&object.to_string()).unwrap(), object);
    }
}
