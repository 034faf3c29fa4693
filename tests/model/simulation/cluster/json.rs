//! Reads and patches JSON.

use jiff::Timestamp;
use serde_json::{Map, Value};

/// A field that is absent reads as empty.
pub(crate) trait Json {
    fn text(&self) -> &str;
    fn number(&self) -> i64;
    fn items(&self) -> &[Value];
    fn time(&self) -> Option<Timestamp>;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn number(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn time(&self) -> Option<Timestamp> {
        self.as_str()?.parse().ok()
    }
}

/// Applies an RFC 7386 merge patch.
pub(super) fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = Map::new().into();
    }
    let Value::Object(target) = target else { return };
    for (key, value) in fields {
        match value {
            Value::Null => drop(target.remove(&key)),
            _ => merge(target.entry(key).or_insert(Value::Null), value),
        }
    }
}

/// The merge patch that turns `old` into `new`.
pub(super) fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = (new.iter().filter(|(key, value)| old.get(*key) != Some(value)))
        .map(|(key, value)| (key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect::<Map<_, _>>().into()
}
