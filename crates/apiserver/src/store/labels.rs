//! An object's labels in one allocation. A map would take several times the memory.

use serde::{Serialize, Serializer};
use serde_json::Value;
use stadion_api::json::str_or_empty;

/// One `key=value` line for each label. The syntax of labels allows neither `=` nor a newline.
#[derive(Debug)]
pub(crate) struct Labels(Box<str>);

impl Labels {
    pub fn from_json(labels: &Value) -> Self {
        let mut lines = String::new();
        for (key, value) in labels.as_object().into_iter().flatten() {
            lines.extend([key, "=", str_or_empty(value), "\n"]);
        }
        Self(lines.as_str().into())
    }

    pub fn get(&self, wanted_key: &str) -> Option<&str> {
        let (_, value) = self.iter().find(|(key, _)| *key == wanted_key)?;
        Some(value)
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once('='))
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
