//! Short builders for the objects that tests create. [`Builder::with`] sets anything that has no method.

mod node;
mod pod;
mod service;
mod workload;

use std::marker::PhantomData;

use kube::Resource;
pub use node::node;
pub use pod::pod;
pub(crate) use pod::{ready_condition, running_status};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use service::service;
pub use workload::{budget, daemon_set, deployment, stateful_set};

/// An object of kind `K`, for [`Scope::create`](crate::Scope::create).
#[derive(Clone, Debug)]
pub struct Builder<K> {
    json: Value,
    kind: PhantomData<K>,
}

/// An object of any kind that has only its name so far.
pub fn object<K>(name: &str) -> Builder<K> {
    Builder { json: json!({"metadata": {"name": name}}), kind: PhantomData }
}

impl<K> Builder<K> {
    /// Merges JSON into the object: `null` removes a key and a list replaces a list.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.json, patch);
        self
    }

    pub fn spec(self, spec: Value) -> Self {
        self.with(json!({"spec": spec}))
    }

    pub fn status(self, status: Value) -> Self {
        self.with(json!({"status": status}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn finalizer(mut self, name: &str) -> Self {
        push(&mut self.json["metadata"]["finalizers"], name.into());
        self
    }

    /// Makes `owner`, which exists, the object's controller.
    pub fn owned_by(mut self, owner: &impl Resource<DynamicType = ()>) -> Self {
        let owner = owner.controller_owner_ref(&()).expect("the owner has a name and a UID");
        push(&mut self.json["metadata"]["ownerReferences"], json!(owner));
        self
    }

    pub fn into_json(self) -> Value {
        self.json
    }

    /// The object as it would be sent, without the API server's defaults.
    pub fn build(self) -> K
    where
        K: DeserializeOwned,
    {
        serde_json::from_value(self.json).expect("the builder holds an object of its kind")
    }
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(patch) = patch else {
        *target = patch;
        return;
    };
    let mut fields = match target.take() {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    for (key, value) in patch {
        if value.is_null() {
            fields.remove(&key);
        } else {
            merge(fields.entry(key).or_insert(Value::Null), value);
        }
    }
    *target = Value::Object(fields);
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
