//! Templates stay raw JSON, so that fields newer than our types pass through, and equal ones share memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Deref,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, value::RawValue};

use crate::{json, quantity::Quantity};

/// A Pod or GameServer template. `==` compares meaning, not spelling.
#[derive(Clone, Default)]
pub struct Template(Arc<Value>);

static INTERNED: Mutex<BTreeMap<Box<str>, Weak<Value>>> = Mutex::new(BTreeMap::new());

impl From<Value> for Template {
    fn from(value: Value) -> Self {
        Self(Arc::new(value))
    }
}

impl Deref for Template {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let mut interned = INTERNED.lock();
        if let Some(shared) = interned.get(raw.get()).and_then(Weak::upgrade) {
            return Ok(Self(shared));
        }
        let value = Arc::new(serde_json::from_str(raw.get()).map_err(D::Error::custom)?);
        // Sweeping each time the table doubles keeps it within twice the live templates.
        if interned.len().is_power_of_two() {
            interned.retain(|_, template| template.strong_count() > 0);
        }
        interned.insert(raw.into(), Arc::downgrade(&value));
        Ok(Self(value))
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || same_meaning("", &self.0, &other.0)
    }
}

/// Maps whose keys are the user's, so that an empty value still says something.
const USER_MAPS: [&str; 6] = ["labels", "annotations", "nodeSelector", "matchLabels", "counters", "lists"];
const QUANTITY_MAPS: [&str; 3] = ["requests", "limits", "overhead"];
const QUANTITIES: [&str; 2] = ["sizeLimit", "divisor"];
/// Fields where 0 or false differs from leaving the field out.
const ZERO_MATTERS: [&str; 14] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "capacity",
    "defaultMode",
    "enableServiceLinks",
    "fsGroup",
    "hostUsers",
    "mode",
    "priority",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
];

fn same_meaning(field: &str, left: &Value, right: &Value) -> bool {
    if left.is_object() || right.is_object() {
        let keys: BTreeSet<_> = [left, right].into_iter().filter_map(Value::as_object).flat_map(|o| o.keys()).collect();
        return keys.into_iter().all(|key| match (left.get(key), right.get(key)) {
            (Some(left), Some(right)) if QUANTITY_MAPS.contains(&field) => same_quantity(left, right),
            (None, _) | (_, None) if USER_MAPS.contains(&field) || QUANTITY_MAPS.contains(&field) => false,
            _ => same_meaning(key, &left[key], &right[key]),
        });
    }
    if left.is_array() || right.is_array() {
        let (left, right) = (json::items(left), json::items(right));
        return left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same_meaning("", left, right));
    }
    let says_nothing = |value: &Value| {
        value.is_null() || *value == "" || (!ZERO_MATTERS.contains(&field) && (*value == 0 || *value == false))
    };
    left == right
        || (says_nothing(left) && says_nothing(right))
        || (QUANTITIES.contains(&field) && same_quantity(left, right))
}

fn same_quantity(left: &Value, right: &Value) -> bool {
    left == right || Quantity::from_json(left).is_some_and(|left| Some(left) == Quantity::from_json(right))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spelling_does_not_make_templates_differ() {
        for (left, right) in [
            (json!({"metadata": {"creationTimestamp": null}, "ports": []}), json!({})),
            (json!({"health": {"disabled": false, "periodSeconds": 0}, "container": ""}), json!({"health": {}})),
            (json!({"limits": {"cpu": 1, "memory": "1Gi"}}), json!({"limits": {"cpu": "1000m", "memory": "1024Mi"}})),
        ] {
            assert_eq!(Template::from(left), Template::from(right));
        }
    }

    #[test]
    fn meaning_does() {
        for (left, right) in [
            (json!({"runAsUser": 0}), json!({})),
            (json!({"labels": {"canary": ""}}), json!({})),
            (json!({"counters": {"seats": {}}}), json!({})),
            (json!({"args": [""]}), json!({})),
            (json!({"env": [{"value": "1"}]}), json!({"env": [{"value": "1000m"}]})),
            (json!({"limits": {"cpu": "1"}}), json!({"limits": {"cpu": "1001m"}})),
        ] {
            assert_ne!(Template::from(left), Template::from(right));
        }
    }

    #[test]
    fn equal_text_shares_memory() {
        let read = || serde_json::from_str::<Template>(r#"{"spec": {"newerField": 1}}"#).unwrap();
        let (first, second) = (read(), read());
        assert!(Arc::ptr_eq(&first.0, &second.0));
        assert_eq!(json::encode(&first), json!({"spec": {"newerField": 1}}));
    }
}
